//! The last check before an execution: a member's new plan against the one that the gate cleared.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};

use crate::gate::Cleared;
use crate::model::{Difference, MemberPlan, MemberState, Outcome, ValueHash, covers};

/// Holds a new plan to its approval. `left` has the values that this apply has left so far. Where
/// the plan may not be executed, this breaks with the member as it is to be published instead.
pub fn compare(
    cleared: &Cleared,
    now: &MemberPlan,
    left: &BTreeSet<ValueHash>,
) -> ControlFlow<MemberPlan> {
    let (Some(approved), Some(spec)) = (cleared.member().spec(), now.spec()) else {
        return Break(now.clone());
    };
    let mut held = spec.clone();
    // While it is still a forecast, the approved one stands: newer schemas void no approval.
    if spec.has_holes() && approved.has_holes() {
        (held.source, held.entries) = (approved.source, approved.entries.clone());
    }
    let trusted = cleared.trusted_values(left);
    let covered = covers(approved, &held, &now.provenance, &trusted);
    let mut differences = covered.err().unwrap_or_default();
    // No digest binds the impacts, so they are worked out again for what is to be executed.
    if differences.is_empty() && !spec.has_holes() {
        let unallowed = cleared.unallowed(now).into_iter();
        differences
            .extend(unallowed.map(|it| format!("it {it}, which no `--destructive` allowed")));
    }
    // The policies have judged this plan afresh, with any holes filled.
    if differences.is_empty() {
        differences.extend(cleared.not_overridden(now).map(|finding| {
            format!("it has a finding of {} that nobody has overridden", finding.title())
        }));
    }
    let is_filled = approved.has_holes() && !spec.has_holes();
    if is_filled && spec.has_changes() && !cleared.within_forecast() {
        let why = "its inputs are known now, and its environment has `holes: reapprove`";
        differences.push(why.to_owned());
    }
    if differences.is_empty() { Continue(()) } else { Break(paused(now.clone(), differences)) }
}

/// Pauses a member for these differences. One that could not be planned stays failed.
pub fn paused(member: MemberPlan, differences: Vec<Difference>) -> MemberPlan {
    let outcome = Outcome { differences, ..Outcome::default() };
    member.advance(|spec| MemberState::Paused { spec, outcome })
}
