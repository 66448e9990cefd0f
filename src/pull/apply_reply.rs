//! What came of an apply, as the job's result and as the reply to `/apply`.

use super::JobResult;
use super::reply::{Reply, names};
use super::standing::PlanStatus;
use crate::engine::ApplyOutcome;
use crate::gate::{Reason, Refusal};
use crate::model::{Failure, MemberPlan, Status};
use crate::render::report::{Surprise, surprises};
use crate::store::ApplyEnd;

pub fn done(end: &ApplyEnd) -> JobResult {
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

pub fn report(end: &ApplyEnd, standing: &PlanStatus) -> Reply {
    let applied = end.members.iter().filter(|member| member.is_settled()).count();
    let (first, has_run) = match end.verdict {
        ApplyOutcome::PlanChanged => {
            ("Not applied: the plan is no longer what was approved.".to_owned(), false)
        }
        ApplyOutcome::PlanningFailed => (
            "Not applied: it could not be planned again. Once the cause is fixed, say `/apply`."
                .to_owned(),
            false,
        ),
        _ if end.members.is_empty() => ("Not applied.".to_owned(), false),
        ApplyOutcome::Applied => {
            (format!("Applied {}.", names(end.members.iter().map(|m| &m.name))), true)
        }
        ApplyOutcome::Paused | ApplyOutcome::Failed => {
            (format!("Applied {applied} of {}.", end.members.len()), true)
        }
    };
    let first = [Some(first), end.stopped.clone()].into_iter().flatten().collect::<Vec<_>>();
    let notable = end.members.iter().filter(|member| match member.status() {
        Status::Applied => member.outcome().is_some_and(|it| !it.snapshots.is_empty()),
        Status::Planned => has_run && !member.is_settled(),
        Status::Checked | Status::Failed | Status::Blocked | Status::Paused => true,
    });
    let surprises = end.members.iter().flat_map(surprises).map(Surprise::sentence);
    let next = standing.next().and_then(|next| next.commands.into_iter().next()).map(|command| {
        match command.starts_with("/approve") {
            true => format!("Read the plan comment. To go on, say `{command}`, then `/apply`."),
            false => format!("To go on, say `{command}`."),
        }
    });
    Reply::new(first.join(" ")).list(notable.map(line).chain(surprises)).then(next)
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
