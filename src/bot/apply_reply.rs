//! What came of an apply, as the job's result and as the reply to `/apply`.

use super::Done;
use super::reply::{Reply, names};
use super::standing::Standing;
use crate::plan::{Failure, MemberPlan, Status};
use crate::store::ApplyEnd;

pub fn done(end: &ApplyEnd) -> Done {
    let any = |status| end.members.iter().any(|member| member.status == status);
    match () {
        () if end.refused || end.members.is_empty() => Done::Refused,
        () if any(Status::Failed) => Done::Failed,
        () if any(Status::Paused) => Done::Paused,
        () if end.members.iter().all(MemberPlan::is_settled) => Done::Applied,
        () => Done::Failed,
    }
}

pub fn report(end: &ApplyEnd, standing: &Standing) -> Reply {
    let applied = end.members.iter().filter(|member| member.is_settled()).count();
    let first = match end.members.len() {
        _ if end.refused => "Not applied: the plan is no longer what was approved.".to_owned(),
        0 => "Not applied.".to_owned(),
        all if all == applied => format!("Applied {}.", names(end.members.iter().map(|m| &m.name))),
        all => format!("Applied {applied} of {all}."),
    };
    let first = [Some(first), end.stopped.clone()].into_iter().flatten().collect::<Vec<_>>();
    let notable = end.members.iter().filter(|member| match member.status {
        Status::Applied => member.outcome.as_ref().is_some_and(|it| !it.snapshots.is_empty()),
        Status::Planned => !end.refused && !member.is_settled(),
        _ => true,
    });
    let next = standing.next().and_then(|next| next.commands.into_iter().next()).map(|command| {
        match command.starts_with("/approve") {
            true => format!("Read the plan comment. To go on, say `{command}`, then `/apply`."),
            false => format!("To go on, say `{command}`."),
        }
    });
    Reply::new(first.join(" ")).list(notable.map(line)).then(next)
}

/// What became of a member, as a sentence.
pub fn line(member: &MemberPlan) -> String {
    let (name, outcome) = (&member.name, member.outcome.clone().unwrap_or_default());
    let error = member.problems.iter().find(|problem| problem.is_error());
    let what = match (member.status, outcome.failure) {
        (Status::Applied, _) => "is applied".to_owned(),
        (Status::Paused, _) => format!("is paused: {}", outcome.differences.join("; ")),
        (Status::Blocked, _) => format!("is blocked by {}", names(&member.blocked_by)),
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
