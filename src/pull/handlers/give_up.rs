//! A job that has failed for the last time.

use anyhow::Result;
use tracing::warn;

use super::{apply_end, apply_reply, emergency, recover};
use crate::engine::{Execution, Journal, Step};
use crate::gate::Stage;
use crate::github::{EventKind, StatusState};
use crate::model::{Failure, MemberPlan, Outcome};
use crate::pull::lag::ReadLag;
use crate::pull::publish::show_not_applied;
use crate::pull::stored::ApplyCertainty;
use crate::pull::{Command, is_github_outage, notifications, statuses};
use crate::pull::{JobContext, JobResult, PLAN, PullRequest, Reply, Trigger};
use crate::store::{ApplyEnd, Class, JobKind, LatestPlan};

/// Tells the pull request of the failure. It uses neither git nor AWS, since either may be failing.
pub async fn give_up(cx: &JobContext, error: &str) -> Result<()> {
    let Some((number, trigger)) = &Trigger::of(&cx.job) else { return Ok(()) };
    let mut unseen_head = None;
    let pull = &mut match PullRequest::read(cx, cx.key(*number), trigger).await {
        // That may be the very failure that is to be told.
        Err(error) if error.is::<ReadLag>() => {
            if let JobKind::GitHub(EventKind::Pull { head, .. }) = &cx.job.kind {
                unseen_head = Some(head);
            }
            PullRequest::read_once(cx, cx.key(*number), trigger).await?
        }
        read => read?,
    };
    if let Some(record) = pull.store.recovery_record().await? {
        return recover::abandon(pull, record, error).await;
    }
    let (class, failed) = (trigger.route(*number).class, (StatusState::Error, error));
    let (mut shown, mut members, mut review) = (Ok(()), Vec::new(), None);
    let recovers =
        matches!(trigger, Trigger::Command(it) if matches!(it.command, Ok(Command::Recover(_))));
    let next = match pull.store.apply_record().await? {
        Some(mut record) => {
            let end = match record.end.take() {
                Some(end) => end,
                None => abandoned(cx.journal().executions().await?),
            };
            apply_end::store(pull, &mut record, &end, ApplyCertainty::InDoubt).await?;
            review = emergency::conclude(pull, &mut record, &end).await.unwrap_or_else(|error| {
                Some(format!("This was an emergency, so have someone review it. Its issue could not be written: {error}"))
            });
            shown = match pull.is_merged() {
                true => show_not_applied(pull, error).await,
                false => statuses::set_apply(pull, failed).await,
            };
            members = end.members;
            "Say `/plan` to see what is deployed now, then `/apply` to go on."
        }
        None if pull.stage() == Stage::Closed => {
            "If this pull request still holds locks, `/unlock` releases them."
        }
        None if class == Class::Plan => {
            shown = pull.statuses().set(unseen_head.unwrap_or(&pull.head.sha), PLAN, failed).await;
            "Say `/plan` to try again."
        }
        None if class == Class::Apply && !recovers => {
            if matches!(trigger, Trigger::Command(_)) || pull.stored.state().after_merge {
                notifications::not_applied(pull, &format!("stackgate has given up: {error}"))
                    .await?;
            }
            let settled = |it: &LatestPlan| it.plan.members.iter().all(MemberPlan::is_settled);
            if matches!(trigger, Trigger::Merged(_) | Trigger::Built(_))
                && !pull.current_plan().is_some_and(settled)
            {
                shown = show_not_applied(pull, error).await;
            }
            "Nothing was applied. Once the cause is fixed, say `/apply`."
        }
        None if matches!(trigger, Trigger::Command(_)) => {
            "Once the cause is fixed, repeat the command."
        }
        None => "Once the cause is fixed, say `/plan`.",
    };
    let when = if cx.overrun.is_some() { "" } else { " after several attempts" };
    let reply = Reply::new(format!("stackgate has given up{when}: {error}"));
    let reply = reply.list(members.iter().map(apply_reply::line)).then(Some(next)).then(review);
    pull.comments.answer(reply, JobResult::Failed).await?;
    match shown {
        // The status may be green still, so it is worth waiting for. The reply is not repeated.
        Err(error) if pull.is_merged() && is_github_outage(&error) => return Err(error),
        Err(error) => warn!("Could not set the status of a job that keeps failing: {error:#}"),
        Ok(()) => {}
    }
    Ok(())
}

fn abandoned(mut executions: Vec<Execution>) -> ApplyEnd {
    executions
        .sort_by_key(|execution| (execution.member.name.clone(), execution.step != Step::Apply));
    executions.dedup_by_key(|execution| execution.member.name.clone());
    let member = |execution: Execution| {
        if execution.finished && execution.step == Step::Apply {
            return execution.member;
        }
        let reason = "stackgate stopped watching it, so it may still be running".to_owned();
        let outcome = Outcome {
            executed: true,
            stack_id: Some(execution.stack_id),
            failure: Some(Failure { address: None, reason, stack_status: None }),
            ..Outcome::default()
        };
        execution.member.finished(outcome)
    };
    ApplyEnd { members: executions.into_iter().map(member).collect(), ..ApplyEnd::default() }
}
