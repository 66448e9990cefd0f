//! A merge, which applies the members that were waiting for it.

use std::collections::BTreeSet;

use anyhow::Result;

use super::apply::{self, ApplyRequest, CANCELLED};
use crate::config::ApplyWhen;
use crate::gate::{self, ApplyTiming, Facts, Stage};
use crate::github::StatusState;
use crate::model::Login;
use crate::pull::commits::Commits;
use crate::pull::outage::outage_of_aws;
use crate::pull::publish::{refresh, show_not_applied};
use crate::pull::status::{NOT_APPLIED, planning_failed};
use crate::pull::{JobResult, PullRequest, Reply, locks, names, notifications, statuses};

/// Applies what was left for the merge, or says why it has not.
pub async fn merged(pull: &mut PullRequest<'_>, by: &Login) -> Result<JobResult> {
    if let Some(record) = pull.store.apply_record().await? {
        return apply::carry_out(pull, record).await;
    }
    let Some(at) = pull.merged_at.filter(|_| !pull.comments.has_answered()) else {
        return refresh(pull).await;
    };
    let was_owed = pull.stored.state().after_merge;
    if was_owed {
        // First, since what follows may have to wait for git or AWS.
        let text = format!("{NOT_APPLIED} yet");
        statuses::set_apply(pull, (StatusState::Pending, &text)).await?;
    }
    let commits = Commits::fetch(pull).await?;

    let mut environments = commits.rules.config.environments.values();
    if !was_owed && !environments.any(|it| it.apply == ApplyWhen::AfterMerge) {
        return refresh(pull).await;
    }
    let Some(status) = apply::fresh_status(pull, &commits, at.as_second()).await? else {
        locks::release_if_closed(pull).await?;
        show_not_applied(pull, "It was cancelled").await?;
        let reply = Reply::new(CANCELLED).then(Some("To go on, say `/apply`."));
        return pull.comments.answer(reply, JobResult::Refused).await;
    };
    // The end of the build brings a job that comes here again.
    if status.plan.awaits_build {
        return refresh(pull).await;
    }
    if let Some(outage) = outage_of_aws(pull).filter(|_| planning_failed(&status.plan)) {
        pull.stored.invalidate_plan().await?;
        return Err(outage);
    }
    let (plan, open) = (&status.plan, Facts { stage: Stage::Open, ..status.facts.clone() });
    let waiting: BTreeSet<_> = (plan.members.iter())
        .filter(|member| gate::timing(member, plan, &open) == ApplyTiming::AfterMerge)
        .map(|member| member.name.clone())
        .collect();
    if waiting.is_empty() {
        refresh(pull).await?;
        let is_stuck = gate::unplanned_change(plan, &status.facts).is_some();
        let is_owed = pull.stored.state().after_merge && status.owes_apply();
        if planning_failed(plan) || is_stuck || is_owed {
            let next = format!("{NOT_APPLIED}. Do what the plan comment says, then say `/apply`.");
            notifications::merge_not_applied(pull, "The plan comment says why.").await?;
            pull.comments.answer(Reply::new(next), JobResult::Noted).await?;
        }
        return Ok(JobResult::Noted);
    }
    pull.stored.owe_apply();
    if !pull.cx.host.applies_on_merge() {
        let reply = Reply::new(format!("Merged. Say `/apply` to apply {}.", names(waiting)));
        // Said once, though the merge and the end of each build all come here.
        pull.comments.say("merged", reply).await?;
        return refresh(pull).await;
    }
    let request = ApplyRequest { by: by.clone(), chosen: Some(waiting), commits, status };
    apply::authorize(pull, request).await
}
