//! The lines of the audit log that say what stackgate made of what people did. Pure.

use std::collections::BTreeSet;

use super::approvals::why_not;
use super::status::PlanStatus;
use crate::gate::{ApprovalEvent, ApprovalKind, Authorization, Cleared, Facts, PublishedPlan};
use crate::model::prose::{clip, code};
use crate::model::{Digest, MemberName, MemberPlan, Spec, StackKey, Status};
use crate::store::{ApplyRecord, AuditEntry, NOT_COUNTED};

const REASON_CHARACTERS: usize = 500;

/// A line for each member that an approval names, and for which the gate does not count it.
pub fn uncounted(
    event: &ApprovalEvent,
    published: &[PublishedPlan],
    status: &PlanStatus,
) -> Vec<AuditEntry> {
    let ApprovalKind::Approve { digests, .. } = &event.stance else { return Vec::new() };
    let members = published.iter().flat_map(|plan| &plan.members);
    let members: BTreeSet<_> = members.filter(|(_, digest)| digests.contains(digest)).collect();
    let line = |(name, digest): (&MemberName, &Digest)| {
        // An approval of an earlier plan of a stack that was applied may well have counted for that.
        let member = status.plan.member(name)?;
        let was_applied = status.facts.receipts.iter().any(|it| it.spec.stack == member.stack);
        if was_applied && member.digest() != Some(*digest) {
            return None;
        }
        let why = why_not(status.tallies.get(name)?, &event.login)?;
        let entry = AuditEntry::by_stackgate(NOT_COUNTED).of(name, Some(*digest));
        Some(entry.noting(clip(&why.to_string(), REASON_CHARACTERS)))
    };
    members.into_iter().filter_map(line).collect()
}

/// A line for each cleared member whose digest is not the one that an approver approved, since
/// they approved a forecast of it.
pub fn matched_forecasts(authorization: &Authorization, facts: &Facts) -> Vec<AuditEntry> {
    let line = |cleared: &Cleared| {
        let (member, digest) = (cleared.member(), cleared.member().digest()?);
        let counted = facts.approvals.iter().filter(|it| cleared.approvers().contains(&it.login));
        let (exact, earlier): (Vec<_>, Vec<_>) =
            counted.partition(|it| it.digests.contains(&digest));
        let earlier = earlier.iter().filter(|it| exact.iter().all(|other| other.login != it.login));
        let approved = BTreeSet::from_iter(earlier.flat_map(|it| &it.digests));
        let forecasts = facts.specs.iter().filter(|it| it.stack == member.stack && it.has_holes());
        let forecasts = forecasts.map(Spec::digest).filter(|it| approved.contains(it));
        let forecasts = Vec::from_iter(forecasts.map(|it| code(it.short())));
        let entry = AuditEntry::by_stackgate("matched").of(&member.name, Some(digest));
        let detail = format!("within the approved forecast {}", forecasts.join(" or "));
        (!forecasts.is_empty()).then(|| entry.noting(detail))
    };
    authorization.members().iter().filter_map(line).collect()
}

/// The line for what became of one member of an apply. `stopped` is why the apply ended early.
pub fn ending(record: &ApplyRecord, member: &MemberPlan, stopped: Option<&str>) -> AuditEntry {
    let outcome = member.outcome().cloned().unwrap_or_default();
    let mut clauses = vec![format!("commit {}", record.commit)];
    clauses.extend(outcome.snapshots.iter().map(|it| format!("snapshot {}", it.id)));
    let mut cleared = record.authorization.members().iter().map(Cleared::member);
    let cleared = cleared.find(|it| it.name == member.name).and_then(MemberPlan::digest);
    let forecast = cleared.filter(|it| outcome.executed && Some(*it) != member.digest());
    clauses.extend(forecast.map(|it| format!("within the approved forecast {}", code(it.short()))));

    let entry = match member.status() {
        Status::Applied => AuditEntry::new(&record.login, "applied"),
        Status::Failed => {
            let left = outcome.failure.and_then(|failure| failure.stack_status);
            clauses.extend(left.map(|status| format!("left as {}", code(status))));
            clauses.extend((!outcome.executed).then(|| "nothing was executed".to_owned()));
            AuditEntry::new(&record.login, "failed to apply")
        }
        Status::Paused => {
            clauses.push(clip(&outcome.differences.join("; "), REASON_CHARACTERS));
            AuditEntry::by_stackgate("paused")
        }
        Status::Blocked | Status::Planned | Status::Checked => {
            let blockers = member.blocked_by().iter().map(|it| code(it.as_str()));
            clauses.extend(blockers.map(|name| format!("blocked by {name}")));
            clauses.extend(stopped.map(|why| format!("stopped early: {why}")));
            AuditEntry::by_stackgate("did not apply")
        }
    };
    entry.of(&member.name, member.digest()).noting(clauses.join(", "))
}

/// Names stacks, for a line about their locks.
pub fn stack_names(stacks: &BTreeSet<StackKey>) -> String {
    Vec::from_iter(stacks.iter().map(|stack| stack.name.as_str())).join(", ")
}
