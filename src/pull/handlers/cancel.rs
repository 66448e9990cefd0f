//! `/cancel`.

use anyhow::Result;

use crate::github::{Client, Comment};
use crate::model::Login;
use crate::pull::{Command, JobResult, PullRequest, Reply};
use crate::store::AuditEntry;

/// Stops the plans and applies that were asked for before the command.
pub async fn command(pull: &PullRequest<'_>, by: &Login) -> Result<JobResult> {
    let cx = pull.cx;
    let answer = if cx.host.cancel(cx, pull.key).await? {
        pull.store.audit(AuditEntry::new(by, "cancelled")).await?;
        "Cancelling: nothing more will start, and running updates will roll back. A stack that is \
         being created or deleted cannot be stopped."
    } else {
        "Nothing is running, so there is nothing to cancel."
    };
    pull.comments.answer(Reply::new(answer), JobResult::Noted).await
}

/// Finds a person with write access who has said `/cancel` since the comment `after`.
pub async fn canceller(client: &Client, comments: &[Comment], after: i64) -> Result<Option<Login>> {
    for comment in comments.iter().filter(|it| it.id > after) {
        if Command::parse(&comment.body) == Some(Ok(Command::Cancel))
            && let Some(user) = comment.user.as_ref().filter(|user| !user.is_bot())
            && client.permission(&user.actor()).await?.can_write()
        {
            return Ok(Some(user.actor()));
        }
    }
    Ok(None)
}
