//! A push, any other change to the pull request, and `/plan`.

use anyhow::Result;

use crate::gate::{PublishedPlan, Stage};
use crate::model::{Plan, PullNumber};
use crate::pull::approvals::catch_up;
use crate::pull::commits::Commits;
use crate::pull::planning::{self, named, not_in_assembly, plan_and_publish};
use crate::pull::publish::refresh;

use crate::pull::{JobContext, JobResult, PullRequest, Reply, Trigger, trust};
use crate::render;

/// Plans a pull request that has changed, unless its latest plan still holds.
pub async fn changed(pull: &mut PullRequest<'_>) -> Result<JobResult> {
    // A host that keeps no plans has one only from a failed attempt at this same job.
    if !pull.is_open() || (pull.current_plan().is_some() && pull.cx.host.keeps_plans()) {
        return refresh(pull).await;
    }
    replan(pull).await
}

/// Plans an open pull request, whatever was planned before.
pub async fn replan(pull: &mut PullRequest<'_>) -> Result<JobResult> {
    if !pull.is_open() {
        return Ok(JobResult::Noted);
    }
    let commits = Commits::fetch(pull).await?;
    plan_and_publish(pull, &commits).await
}

/// Handles a `/plan NAME…` that was said at the time `at`.
pub async fn command(pull: &mut PullRequest<'_>, at: i64, names: &[String]) -> Result<JobResult> {
    if pull.stage() == Stage::Closed {
        return pull.comments.refuse("Not planned: the pull request is closed.").await;
    }
    catch_up(pull).await?;
    let commits = Commits::fetch(pull).await?;
    match named(commits.subject(), names) {
        Ok(members) => pull.stored.select(members.unwrap_or_default()),
        Err(why) => return pull.comments.refuse(format!("Not planned: {why}")).await,
    }
    // A host that keeps the latest plan knows which was last. Another has only the times to go by.
    let (keeps_plans, latest) = (pull.cx.host.keeps_plans(), pull.stored.latest());
    let is_last = |plan: &PublishedPlan, shown: &[&PublishedPlan]| match keeps_plans {
        true => latest.is_some_and(|latest| latest.commit == plan.commit),
        false => shown.iter().all(|other| other.at <= plan.at),
    };
    let head = pull.head.sha.clone();
    if pull.is_fork() && trust::vouches_for(pull.stored.published(), &head, at, is_last) {
        pull.stored.vet(head);
    }
    let result = plan_and_publish(pull, &commits).await?;
    let commit = commits.subject().id.short();
    let answer = match pull.current_plan() {
        None => "The plan was cancelled, or a newer one has taken its place.".to_owned(),
        Some(_) if pull.is_unvetted() => format!(
            "`{commit}` is from a fork and had not been checked when you asked, so it was only \
             checked offline. Read it, then say `/plan` again."
        ),
        Some(latest) if latest.plan.awaits_build => render::plan_status(&latest.plan),
        Some(latest) if let Some(why) = not_in_assembly(commits.subject(), names, &latest.plan) => {
            format!("Planned `{commit}`, but {why}")
        }
        Some(latest) => format!("Planned `{commit}`. {}", render::plan_status(&latest.plan)),
    };
    pull.comments.answer(Reply::new(answer), result).await
}

/// Plans a pull request, and writes nothing to GitHub. Returns `None` unless it is open.
pub async fn preview(cx: &JobContext, number: PullNumber) -> Result<Option<(JobResult, Plan)>> {
    let pull = &PullRequest::read(cx, cx.key(number), &Trigger::Replan).await?;
    if !pull.is_open() {
        return Ok(None);
    }
    let (plan, _) = planning::plan(pull, &Commits::fetch(pull).await?).await?;
    Ok(Some((planning::result(&plan), plan)))
}

/// Plans a pull request for the `/apply` that comes next, which shows the plan with its answer.
pub async fn prepare(cx: &JobContext, number: PullNumber) -> Result<JobResult> {
    let pull = &mut PullRequest::read(cx, cx.key(number), &Trigger::Replan).await?;
    if pull.stage() == Stage::Closed {
        return Ok(JobResult::Noted);
    }
    let commits = Commits::fetch(pull).await?;
    planning::plan_unseen(pull, &commits).await
}
