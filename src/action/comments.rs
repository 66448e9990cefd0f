//! The commands that a run reads from the pull request, beside its own.

use anyhow::Result;

use tracing::{info, warn};

use super::jobs::Jobs;
use crate::gate::Command;
use crate::github::Client;

/// Cancels the run if someone with write access has said `/cancel` after the comment `since`.
pub async fn heed_cancel(jobs: &Jobs<'_>, since: i64) {
    if jobs.cancel.is_cancelled() {
        return;
    }
    match canceller(jobs.client, jobs.number, since).await {
        Ok(Some(login)) => {
            info!("Cancelled by {login}");
            jobs.cancel.cancel();
        }
        Ok(None) => {}
        Err(error) => warn!("Could not look for a `/cancel`: {error:#}"),
    }
}

async fn canceller(client: &Client, number: i64, since: i64) -> Result<Option<String>> {
    let mut cancels = client.comments(number).await?;
    cancels.retain(|comment| Command::parse(&comment.body) == Some(Ok(Command::Cancel)));
    for user in cancels.into_iter().filter(|it| it.id > since).filter_map(|it| it.user) {
        if !user.is_bot() && client.permission(&user.login).await?.can_write() {
            return Ok(Some(user.login));
        }
    }
    Ok(None)
}
