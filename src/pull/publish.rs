//! Showing the latest plan: its comment, its two statuses and its check run.

use anyhow::{Context, Result};
use tracing::warn;

use super::comments::plan_comment;
use super::commits::Commits;
use super::status::{APPLY, NOT_APPLIED, Next, PLAN, PlanStatus};
use super::{JobResult, PullRequest, approvals, facts, locks, statuses};
use crate::gate::{ApplyTiming, PublishedPlan};
use crate::github::StatusState;
use crate::model::{CommitSha, Plan};
use crate::render::{self, NextStep, PullContext};
use crate::store::Standing;

/// Shows the current plan as things stand now, without planning.
pub async fn refresh(pull: &mut PullRequest<'_>) -> Result<JobResult> {
    locks::release_if_closed(pull).await?;
    if pull.current_plan().is_some() {
        let commits = Commits::fetch(pull).await?;
        publish(pull, &commits).await?;
    }
    Ok(JobResult::Noted)
}

/// Asks the gate where the latest plan stands, and shows that.
pub async fn publish(pull: &mut PullRequest<'_>, commits: &Commits) -> Result<PlanStatus> {
    let status = facts::gather(pull, commits).await?;
    let latest = pull.stored.latest().context("there is no plan to publish")?;
    let (plan, commit) = (&status.plan, &latest.commit.clone());
    let context = PullContext {
        notices: status.notices(),
        next: status.next().map(Next::shown),
        approvals: status.approvals(),
        previous: latest.previous.as_ref().filter(|_| !plan.awaits_build),
        ..plan_comment::frame(pull, latest)
    };
    let has_content = !(plan.members.is_empty() && plan.problems.is_empty());
    let has_comment = has_content || pull.comments.plan().is_some();
    let body = has_comment.then(|| render::comment(plan, &context));
    let standing = standing(&context);
    pull.stored.show_standing(standing);
    pull.stored.show_destructive(plan);
    approvals::audit_uncounted(pull, &status).await?;
    if pull.is_open() {
        let waiting = status.members_due(&ApplyTiming::AfterMerge);
        pull.stored.expect_merge(&commits.rules.id, &waiting);
    }
    // A suite that GitHub has opened for the App stays queued until it has a run.
    let needs_check =
        (has_content || pull.cx.is_of_app()) && !plan.awaits_build && !pull.stored.state().reported;
    let statuses = pull.statuses();
    let check = async {
        // It only repeats the statuses, so a token without that permission loses nothing else.
        if needs_check && let Err(error) = statuses.post_check_run(commit, &status).await {
            warn!("Could not post the check run: {error:#}");
        }
    };
    let (planned, applied) = (status.plan_status(), status.owed_apply_status());
    let (shown, plan_set, apply_set, ()) = tokio::join!(
        show(pull, plan, commit, body),
        statuses.set(commit, PLAN, (planned.0, &planned.1)),
        statuses.set(commit, APPLY, (applied.0, &applied.1)),
        check,
    );
    shown.and(plan_set).and(apply_set)?;
    for other in statuses::apply_commits(pull).iter().filter(|other| *other != commit) {
        statuses.set(other, APPLY, (applied.0, &applied.1)).await?;
    }
    let explained = approvals::explain_reviews(pull, &status).await?;
    pull.stored.finish_publishing(explained).await?;
    Ok(status)
}

fn standing(context: &PullContext) -> Standing {
    let next = context.next.clone().unwrap_or_default();
    Standing {
        notices: context.notices.clone(),
        next: next.summary,
        reasons: next.reasons,
        commands: next.commands,
        approvers: context.approvals.iter().map(|approval| approval.login.clone()).collect(),
    }
}

/// The plan is stored as published first, since people may see it even if we hear no answer.
async fn show(
    pull: &mut PullRequest<'_>,
    plan: &Plan,
    commit: &CommitSha,
    body: Option<String>,
) -> Result<()> {
    let published = PublishedPlan::of(plan, commit, None);
    pull.stored.record_published(plan, published.clone()).await?;
    let at = Some(match body {
        Some(body) => plan_comment::write(pull, body).await?,
        None => jiff::Timestamp::now().as_second(),
    });
    pull.stored.record_published(plan, PublishedPlan { at, ..published }).await
}

/// Says in the statuses and the comment that a merge's apply will not happen by itself: the head
/// was green, and the comment said that merging applies it. This uses neither git nor AWS.
pub async fn show_not_applied(pull: &mut PullRequest<'_>, why: &str) -> Result<()> {
    pull.stored.owe_apply();
    pull.stored.save().await?;
    let text = format!("{NOT_APPLIED}. Say /apply. {why}");
    let set = statuses::set_apply(pull, (StatusState::Error, &text)).await;
    super::comments::restore::restore(pull).await?;
    if let Some(latest) = pull.stored.latest().filter(|_| pull.comments.plan().is_some()) {
        let (summary, commands) = (format!("{NOT_APPLIED}."), vec!["/apply".to_owned()]);
        let next = Some(NextStep { summary, commands, ..NextStep::default() });
        let context = PullContext { next, ..plan_comment::frame(pull, latest) };
        let (body, standing) = (render::comment(&latest.plan, &context), standing(&context));
        pull.stored.show_standing(standing);
        plan_comment::write(pull, body).await?;
    }
    set
}
