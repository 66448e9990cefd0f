//! The first line: where things stand, and what is destroyed and replaced.

use super::{Risk, Tone};
use crate::plan::{Counts, MemberPlan, Operation, Plan, Source, Status};
use crate::render::status::counted;

pub(super) fn headline(plan: &Plan, applying: bool, risks: &[Risk]) -> (Tone, String) {
    let any = |status| plan.members.iter().any(|member| member.status == status);
    let all = |status| plan.members.iter().all(|member| member.status == status);
    let (settled, open): (Vec<_>, Vec<_>) = plan.members.iter().partition(|m| m.is_settled());
    let ahead = stakes(&open, "to destroy", "to replace");
    let apply_failed = open.iter().any(|m| m.status == Status::Failed && m.spec.is_some());
    let tones = risks.iter().map(|risk| risk.tone.max(Tone::Warn));
    let worry = tones.chain((marked(&open) > 0).then_some(Tone::Warn)).max();

    if applying {
        (Tone::Busy, format!("Applying: {}", progress(plan)))
    } else if apply_failed {
        (Tone::Bad, format!("Apply failed: {}", progress(plan)))
    } else if any(Status::Paused) {
        (Tone::Warn, format!("Apply paused: {ahead}"))
    } else if plan.failed() && open.iter().all(|member| member.spec.is_none()) {
        (Tone::Bad, "Plan failed".to_owned())
    } else if plan.failed() && (any(Status::Failed) || !any(Status::Blocked)) {
        (Tone::Bad, format!("Plan failed in part: {ahead}"))
    } else if plan.members.is_empty() {
        (Tone::Quiet, "No component is touched".to_owned())
    } else if all(Status::Checked) {
        (Tone::Quiet, format!("Checked offline: {}, no errors", counted(open.len(), "member")))
    } else if open.is_empty() && any(Status::Applied) {
        (Tone::Good, format!("Applied: {}", stakes(&settled, "destroyed", "replaced")))
    } else if open.is_empty() {
        (Tone::Quiet, "Plan: no changes".to_owned())
    } else if any(Status::Applied) {
        (worry.unwrap_or(Tone::Good), format!("Applied in part: {ahead}"))
    } else {
        (worry.unwrap_or(Tone::Good), format!("Plan: {ahead}"))
    }
}

fn progress(plan: &Plan) -> String {
    let applied = plan.members.iter().filter(|m| m.status == Status::Applied).count();
    let open = plan.members.iter().filter(|member| !member.is_settled()).count();
    format!("{applied} of {} applied", counted(applied + open, "member"))
}

/// Counts resources. What cannot be counted is named, so that a zero never reassures falsely.
fn stakes(members: &[&MemberPlan], destroyed: &str, replaced: &str) -> String {
    let specs = || members.iter().filter_map(|member| member.spec.as_ref());
    let counts = Counts::of(specs().flat_map(|spec| &spec.entries));
    let mut text = format!("{} {destroyed}, {} {replaced}", counts.delete, counts.replace);
    let stacks = specs().filter(|spec| spec.operation == Operation::Destroy).count();
    if stacks > 0 {
        text += &format!("; {} {destroyed}", counted(stacks, "whole stack"));
    }
    let unlisted = specs()
        .filter(|spec| spec.source == Source::None || spec.entries.iter().any(|e| e.opaque))
        .count();
    if unlisted > 0 {
        text += &format!("; {} not fully known", counted(unlisted, "member"));
    }
    if marked(members) > 0 {
        text += &format!("; {} marked", counted(marked(members), "security change"));
    }
    text
}

fn marked(members: &[&MemberPlan]) -> usize {
    let changes = members.iter().flat_map(|member| &member.review.security);
    changes.filter(|change| !change.marks.is_empty()).count()
}
