//! What came of an apply, as the job's result and as the reply to `/apply`.

use crate::engine::ApplyOutcome;
use crate::gate::{Reason, Refusal};
use crate::model::{Failure, MemberPlan, Status};
use crate::pull::status::PlanStatus;
use crate::pull::urgent::Recover;
use crate::pull::{Command, JobResult, Reply, names};
use crate::render::report::{Surprise, surprises};
use crate::store::ApplyEnd;

/// The result of an apply that has ended.
pub fn result(end: &ApplyEnd) -> JobResult {
    if end.members.is_empty() {
        return JobResult::Refused;
    }
    match end.verdict {
        ApplyOutcome::Applied => JobResult::Applied,
        ApplyOutcome::Paused => JobResult::Paused,
        ApplyOutcome::PlanChanged => JobResult::Refused,
        ApplyOutcome::Failed | ApplyOutcome::PlanningFailed => JobResult::Failed,
    }
}

/// The result of an apply that the gate turned down. As with [`ApplyOutcome::PlanningFailed`], a member
/// that could not be planned is a failure, and no judgement on the change.
pub fn turned_down(refusals: &[Refusal]) -> JobResult {
    let failed = refusals.iter().any(|refusal| refusal.reason == Reason::Unplanned);
    if failed { JobResult::Failed } else { JobResult::Refused }
}

/// Says in a sentence or two how an apply ended.
pub fn headline(end: &ApplyEnd) -> String {
    let applied = end.members.iter().filter(|member| member.is_settled()).count();
    let first = match end.verdict {
        ApplyOutcome::PlanChanged => {
            "Not applied: the plan is no longer what was approved.".to_owned()
        }
        ApplyOutcome::PlanningFailed => {
            "Not applied: it could not be planned again. Once the cause is fixed, say `/apply`."
                .to_owned()
        }
        _ if end.members.is_empty() => "Not applied.".to_owned(),
        ApplyOutcome::Applied => format!("Applied {}.", names(end.members.iter().map(|m| &m.name))),
        ApplyOutcome::Paused | ApplyOutcome::Failed => {
            format!("Applied {applied} of {}.", end.members.len())
        }
    };
    [Some(first), end.stopped.clone()].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// A sentence for each member that did not simply apply, and for each thing that was not planned.
pub fn details(end: &ApplyEnd) -> Vec<String> {
    let has_run = !matches!(end.verdict, ApplyOutcome::PlanChanged | ApplyOutcome::PlanningFailed);
    let notable = end.members.iter().filter(|member| match member.status() {
        Status::Applied => member.outcome().is_some_and(|it| !it.snapshots.is_empty()),
        Status::Planned => has_run && !member.is_settled(),
        Status::Checked | Status::Failed | Status::Blocked | Status::Paused => true,
    });
    let surprises = end.members.iter().flat_map(surprises).map(Surprise::sentence);
    notable.map(line).chain(surprises).collect()
}

/// Says what an apply did, and what to do next.
pub fn report(end: &ApplyEnd, status: &PlanStatus) -> Reply {
    let is_stuck = |it: &&MemberPlan| {
        it.outcome().and_then(|it| it.failure.as_ref()).is_some_and(Failure::is_stuck)
    };
    let recover = end
        .members
        .iter()
        .find(is_stuck)
        .map(|it| Recover { name: it.name.to_string(), skip: Vec::new() });
    let command =
        recover.map(Command::Recover).or_else(|| status.next()?.commands.into_iter().next());
    let names_apply = end.verdict == ApplyOutcome::PlanningFailed
        || matches!(command, Some(Command::Approve(_) | Command::Apply(_)));
    let remind = status.owes_apply() && !names_apply;
    let next = command.map(|command| match command {
        Command::Approve(_) => {
            format!("Read the plan comment. To go on, say `{command}`, then `/apply`.")
        }
        Command::Recover(_) => format!("The rollback failed too. To finish it, say `{command}`."),
        _ => format!("To go on, say `{command}`."),
    });
    Reply::new(headline(end))
        .list(details(end))
        .then(next)
        .then(remind.then_some("It is merged, so the rest needs an `/apply`."))
}

/// What became of a member, as a sentence.
pub fn line(member: &MemberPlan) -> String {
    let (name, outcome) = (&member.name, member.outcome().cloned().unwrap_or_default());
    let error = member.problems.iter().find(|problem| problem.is_error());
    let what = match (member.status(), outcome.failure) {
        (Status::Applied, _) => "is applied".to_owned(),
        (Status::Paused, _) => format!("is paused: {}", outcome.differences.join("; ")),
        (Status::Blocked, _) => format!("is blocked by {}", names(member.blocked_by())),
        (Status::Failed, Some(Failure { address, reason, stack_status })) => format!(
            "failed{}{}: {reason}",
            address.map(|address| format!(" at `{address}`")).unwrap_or_default(),
            stack_status.map(|status| format!(" and is in `{status}`")).unwrap_or_default(),
        ),
        (Status::Failed, None) => {
            format!("failed: {}", error.map(|it| it.to_string()).unwrap_or_default())
        }
        (Status::Planned | Status::Checked, _) => "was not started".to_owned(),
    };
    let snapshots = outcome.snapshots.iter();
    let snapshots: String =
        snapshots.map(|it| format!(" `{}` has the snapshot `{}`.", it.address, it.id)).collect();
    format!("`{name}` {}.{snapshots}", what.trim_end_matches('.'))
}

/// Says why the gate refused, and what to do about it.
pub fn refusal(status: &PlanStatus, refusals: &[Refusal]) -> Reply {
    let approve = status.approve_command(refusals);
    let ready = status.ready_command(refusals);
    let overtaken = refusals.iter().any(|it| matches!(it.reason, Reason::Overtaken(_)));
    let again = status.owes_apply() && approve.is_none() && !overtaken;
    Reply::new("Not applied.")
        .list(refusals)
        .then(again.then_some("It is merged, so once that is dealt with, say `/apply`."))
        .then(
            approve.map(|command| format!("To approve this plan, say `{command}`. Then `/apply`.")),
        )
        .then(
            status.override_command(refusals).map(|it| format!("An owner overrides with `{it}`.")),
        )
        .then(ready.map(|command| format!("`{command}` would apply what is ready.")))
}
