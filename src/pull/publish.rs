//! Showing the latest plan: its comment, its two statuses and its check run.

use anyhow::{Context, Result};
use tracing::warn;

use super::comments::plan_comment;
use super::commits::Commits;
use super::status::{APPLY, NOT_APPLIED, Next, PLAN, PlanStatus};
use super::{Comments, JobResult, PullSnapshot, StoredPull, approvals, facts, locks, statuses};
use crate::gate::{ApplyTiming, PublishedPlan};
use crate::github::StatusState;
use crate::model::Plan;
use crate::render::{self, NextStep, PullContext};

/// Shows the current plan as things stand now, without planning.
pub async fn refresh(
    pull: &PullSnapshot<'_>,
    comments: &mut Comments<'_>,
    stored: &mut StoredPull<'_>,
) -> Result<JobResult> {
    locks::release_if_closed(pull, stored).await?;
    if stored.current(pull).is_some() {
        let commits = Commits::fetch(pull, stored).await?;
        publish(pull, comments, stored, &commits).await?;
    }
    Ok(JobResult::Noted)
}

/// Asks the gate where the latest plan stands, and shows that.
pub async fn publish(
    pull: &PullSnapshot<'_>,
    comments: &mut Comments<'_>,
    stored: &mut StoredPull<'_>,
    commits: &Commits,
) -> Result<PlanStatus> {
    let status = facts::gather(pull, stored, commits).await?;
    let latest = stored.latest().context("there is no plan to publish")?;
    let (plan, commit) = (&status.plan, &latest.commit.clone());
    let context = PullContext {
        notices: status.notices(),
        next: status.next().map(Next::shown),
        approvals: status.approvals(),
        previous: latest.previous.as_ref(),
        ..plan_comment::frame(pull, latest)
    };
    let has_content = !(plan.members.is_empty() && plan.problems.is_empty());
    let body = (has_content || comments.plan().is_some()).then(|| render::comment(plan, &context));
    if pull.is_open() {
        stored.expect_merge(&commits.rules.id, &status.members_due(&ApplyTiming::AfterMerge));
    }
    let needs_check = has_content && !stored.state().reported;
    let check = async {
        // It only repeats the statuses, so a token without that permission loses nothing else.
        if needs_check && let Err(error) = statuses::post_check_run(pull, commit, &status).await {
            warn!("Could not post the check run: {error:#}");
        }
    };
    let (planned, applied) = (status.plan_status(), status.owed_apply_status());
    let (shown, plan_set, apply_set, ()) = tokio::join!(
        show(comments, stored, plan, PublishedPlan::of(plan, commit, None), body),
        statuses::set(pull, commit, PLAN, (planned.0, &planned.1)),
        statuses::set(pull, commit, APPLY, (applied.0, &applied.1)),
        check,
    );
    shown.and(plan_set).and(apply_set)?;
    for other in statuses::apply_commits(pull, stored).iter().filter(|other| *other != commit) {
        statuses::set(pull, other, APPLY, (applied.0, &applied.1)).await?;
    }
    let explained = approvals::explain_reviews(comments, stored, &status).await?;
    stored.finish_publishing(explained).await?;
    Ok(status)
}

/// The plan is stored as published first, since people may see it even if we hear no answer.
async fn show(
    comments: &mut Comments<'_>,
    stored: &mut StoredPull<'_>,
    plan: &Plan,
    published: PublishedPlan,
    body: Option<String>,
) -> Result<()> {
    stored.record_published(plan, published.clone()).await?;
    let at = Some(match body {
        Some(body) => plan_comment::write(comments, stored, body).await?,
        None => jiff::Timestamp::now().as_second(),
    });
    stored.record_published(plan, PublishedPlan { at, ..published }).await
}

/// Says in the statuses and the comment that a merge's apply will not happen by itself: the head
/// was green, and the comment said that merging applies it. This uses neither git nor AWS.
pub async fn show_not_applied(
    pull: &PullSnapshot<'_>,
    comments: &mut Comments<'_>,
    stored: &mut StoredPull<'_>,
    why: &str,
) -> Result<()> {
    stored.owe_apply();
    stored.save().await?;
    let text = format!("{NOT_APPLIED}. Say /apply. {why}");
    let set = statuses::set_apply(pull, stored, (StatusState::Error, &text)).await;
    super::comments::restore::restore(pull.trigger, comments, stored).await?;
    if let Some(latest) = stored.latest().filter(|_| comments.plan().is_some()) {
        let (summary, commands) = (format!("{NOT_APPLIED}."), vec!["/apply".to_owned()]);
        let next = Some(NextStep { summary, commands, ..NextStep::default() });
        let context = PullContext { next, ..plan_comment::frame(pull, latest) };
        let body = render::comment(&latest.plan, &context);
        plan_comment::write(comments, stored, body).await?;
    }
    set
}
