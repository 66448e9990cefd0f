//! A push, any other change to the pull request, and `/plan`.

use anyhow::Result;

use crate::gate::{PublishedPlan, Stage};
use crate::model::{Plan, PullNumber};
use crate::pull::approvals::catch_up;
use crate::pull::commits::Commits;
use crate::pull::planning::{self, named, not_in_assembly, plan_and_publish};
use crate::pull::publish::refresh;
use crate::pull::trigger::CommandComment;
use crate::pull::{JobContext, JobResult, PullRequest, Reply, Trigger, issue, trust};
use crate::render;
use crate::store::AuditEntry;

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
    if !pull.is_open() || issue::is_idle(pull) {
        return Ok(JobResult::Noted);
    }
    let commits = Commits::fetch(pull).await?;
    plan_and_publish(pull, &commits).await
}

/// Handles `/plan NAME…`.
pub async fn command(
    pull: &mut PullRequest<'_>,
    said: &CommandComment,
    names: &[String],
) -> Result<JobResult> {
    if pull.stage() == Stage::Closed {
        return pull.comments.refuse(format!("Not planned: the {} is closed.", pull.noun())).await;
    }
    catch_up(pull).await?;
    // First, since it decides which budget the commit is read under.
    vet(pull, said);
    let commits = Commits::fetch(pull).await?;
    let chosen = named(commits.subject(), names).and_then(|members| match pull.is_issue() {
        true => issue::plannable(pull, &commits, members),
        false => Ok((members.unwrap_or_default(), None)),
    });
    let (members, left_out) = match chosen {
        Ok(chosen) => chosen,
        Err(why) => return pull.comments.refuse(format!("Not planned: {why}")).await,
    };
    if pull.is_issue() {
        let asked = AuditEntry::new(&said.sender.actor(), "asked for a plan");
        pull.store.audit(asked.noting(names.join(" "))).await?;
    }
    pull.stored.ask(said.sender.actor(), members);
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
    pull.comments.answer(Reply::new(answer).then(left_out), result).await
}

/// Lets a fork's head be planned against AWS, if whoever said `/plan` had been shown it.
fn vet(pull: &mut PullRequest<'_>, said: &CommandComment) {
    // A host that keeps the latest plan knows which was last. Another has only the times to go by.
    let (keeps_plans, latest) = (pull.cx.host.keeps_plans(), pull.stored.latest());
    let is_last = |plan: &PublishedPlan, shown: &[&PublishedPlan]| match keeps_plans {
        true => latest.is_some_and(|latest| latest.commit == plan.commit),
        false => shown.iter().all(|other| other.at <= plan.at),
    };
    let head = pull.head.sha.clone();
    // Vouching for a fork takes someone who has read it.
    let may_vouch = pull.is_fork() && !said.sender.is_bot();
    // This job's own refusal has made the head's plan the latest, whichever was when it was asked.
    let was_unvetted = pull.cx.overrun.is_some_and(|it| it.is_forks);
    if may_vouch
        && !was_unvetted
        && trust::vouches_for(pull.stored.published(), &head, said.at, is_last)
    {
        pull.stored.vet(head);
    }
}

/// Plans a pull request, and writes nothing to GitHub. Returns `None` unless it is open.
pub async fn preview(cx: &JobContext, number: PullNumber) -> Result<Option<(JobResult, Plan)>> {
    let pull = &PullRequest::read(cx, cx.key(number), &Trigger::Replan).await?;
    if !pull.is_open() {
        return Ok(None);
    }
    let plan = planning::plan(pull, &Commits::fetch(pull).await?).await?.plan;
    Ok(Some((planning::result(&plan), plan)))
}

/// Plans a pull request for the `/apply` that comes next, which shows the plan with its answer.
pub async fn prepare(cx: &JobContext, number: PullNumber) -> Result<JobResult> {
    let pull = &mut PullRequest::read(cx, cx.key(number), &Trigger::Replan).await?;
    if pull.stage() == Stage::Closed || issue::is_idle(pull) {
        return Ok(JobResult::Noted);
    }
    let commits = Commits::fetch(pull).await?;
    planning::plan_unseen(pull, &commits).await
}
