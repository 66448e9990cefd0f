//! A push, any other change to the pull request, and `/plan`.

use anyhow::Result;

use crate::gate::Stage;
use crate::model::{Plan, PullNumber};
use crate::pull::approvals::catch_up;
use crate::pull::commits::Commits;
use crate::pull::planning::{self, named, plan_and_publish};
use crate::pull::publish::refresh;
use crate::pull::trigger::CommandComment;
use crate::pull::{
    Comments, JobContext, JobResult, PullSnapshot, Reply, StoredPull, Trigger, snapshot, trust,
};
use crate::render;

/// Plans a pull request that has changed, unless its latest plan still holds.
pub async fn changed(
    pull: &PullSnapshot<'_>,
    comments: &mut Comments<'_>,
    stored: &mut StoredPull<'_>,
) -> Result<JobResult> {
    if !pull.is_open() || stored.current(pull).is_some() {
        return refresh(pull, comments, stored).await;
    }
    replan(pull, comments, stored).await
}

/// Plans an open pull request, whatever was planned before.
pub async fn replan(
    pull: &PullSnapshot<'_>,
    comments: &mut Comments<'_>,
    stored: &mut StoredPull<'_>,
) -> Result<JobResult> {
    if !pull.is_open() {
        return Ok(JobResult::Noted);
    }
    let commits = Commits::fetch(pull, stored).await?;
    plan_and_publish(pull, comments, stored, &commits).await
}

/// Handles `/plan NAME…`.
pub async fn command(
    pull: &PullSnapshot<'_>,
    comments: &mut Comments<'_>,
    stored: &mut StoredPull<'_>,
    said: &CommandComment,
    names: &[String],
) -> Result<JobResult> {
    if pull.stage() == Stage::Closed {
        return comments.refuse("Not planned: the pull request is closed.").await;
    }
    catch_up(pull, comments, stored).await?;
    let commits = Commits::fetch(pull, stored).await?;
    match named(commits.subject(), names) {
        Ok(members) => stored.select(members.unwrap_or_default()),
        Err(why) => return comments.refuse(format!("Not planned: {why}")).await,
    }
    let vouches = trust::vouches_for(stored.published(), &pull.head.sha, said.at, |plan, shown| {
        pull.cx.host.was_shown_last(plan, shown, stored.latest())
    });
    if vouches && pull.is_fork() {
        stored.vet(&pull.head.sha);
    }
    let result = plan_and_publish(pull, comments, stored, &commits).await?;
    let commit = commits.subject().id.short();
    let answer = match stored.current(pull) {
        None => "The plan was cancelled, or a newer one has taken its place.".to_owned(),
        Some(_) if stored.is_unvetted(pull) => format!(
            "`{commit}` is from a fork and had not been checked when you asked, so it was only \
             checked offline. Read it, then say `/plan` again."
        ),
        Some(latest) => format!("Planned `{commit}`. {}", render::plan_status(&latest.plan)),
    };
    comments.answer(Reply::new(answer), result).await
}

/// Plans a pull request, and writes nothing to GitHub. Returns `None` unless it is open.
pub async fn preview(cx: &JobContext, number: PullNumber) -> Result<Option<(JobResult, Plan)>> {
    let (pull, _, stored) = &snapshot::open(cx, number, &Trigger::Replan).await?;
    if !pull.is_open() {
        return Ok(None);
    }
    let plan = planning::plan(pull, stored, &Commits::fetch(pull, stored).await?).await?;
    Ok(Some((planning::result(&plan), plan)))
}
