//! The first line: where things stand, and what the plan does.

use super::{Tone, TopLines, effects, findings, shown};
use crate::model::effects::{Effects, ReplacementResult};
use crate::model::prose::counted;
use crate::model::{EntrySource, MemberPlan, Operation, Plan, Spec, Status};

pub(super) fn headline(plan: &Plan, applying: bool, top: &TopLines) -> (Tone, String) {
    let (mut tone, mut text) = overall(plan, applying, top);
    let all = || plan.members.iter().filter_map(|it| it.outcome()?.effects.as_ref());
    let unapproved = all().flat_map(|it| &it.unapproved_replacements);
    let unapproved = unapproved.filter(|it| it.result != ReplacementResult::Stopped).count();
    for (count, noun, state, least) in [
        (unapproved, "replacement", "not approved", Tone::Bad),
        (all().flat_map(Effects::unplanned).count(), "change", "not in the plan", Tone::Warn),
        (all().flat_map(|it| &it.orphans).count(), "orphan", "left", Tone::Warn),
    ] {
        if count > 0 {
            text += &format!("; {} {state}", counted(count, noun));
            tone = tone.max(least);
        }
    }
    if let Some(findings) = findings::blocking(plan).filter(|_| !applying) {
        (tone, text) = (tone.max(Tone::Warn), format!("{text}; {findings}"));
    }
    (tone, text)
}

fn overall(plan: &Plan, applying: bool, top: &TopLines) -> (Tone, String) {
    let any = |status| plan.members.iter().any(|member| member.status() == status);
    let all = |status| plan.members.iter().all(|member| member.status() == status);
    let (settled, open): (Vec<_>, Vec<_>) = plan.members.iter().partition(|m| m.is_settled());
    let ahead = stakes(&open);
    let apply_failed = open.iter().any(|m| m.status() == Status::Failed && m.spec().is_some());
    let tones = top.warnings().map(|risk| risk.tone.max(Tone::Warn));
    let worry = tones.chain((marked(&open) > 0).then_some(Tone::Warn)).max();

    if applying {
        (Tone::Busy, format!("Applying: {}", progress(plan)))
    } else if plan.awaits_build {
        (Tone::Busy, "Not planned yet".to_owned())
    } else if apply_failed {
        (Tone::Bad, format!("Apply failed: {}", progress(plan)))
    } else if any(Status::Paused) {
        (Tone::Warn, format!("Apply paused: {ahead}"))
    } else if plan.failed() && open.iter().all(|member| member.spec().is_none()) {
        (Tone::Bad, "Plan failed".to_owned())
    } else if plan.failed() && (any(Status::Failed) || !any(Status::Blocked)) {
        (Tone::Bad, format!("Plan failed in part: {ahead}"))
    } else if plan.members.is_empty() {
        (Tone::Quiet, "No component is touched".to_owned())
    } else if all(Status::Checked) {
        (Tone::Quiet, format!("Checked offline: {}, no errors", counted(open.len(), "stack")))
    } else if open.is_empty() && any(Status::Applied) {
        applied(&settled)
    } else if open.is_empty() {
        (Tone::Quiet, "Plan: no changes".to_owned())
    } else if any(Status::Applied) {
        (worry.unwrap_or(Tone::Good), format!("Applied in part: {ahead}"))
    } else {
        (worry.unwrap_or(Tone::Good), format!("Plan: {ahead}"))
    }
}

fn progress(plan: &Plan) -> String {
    let applied = plan.members.iter().filter(|m| m.status() == Status::Applied).count();
    let open = plan.members.iter().filter(|member| !member.is_settled()).count();
    format!("{applied} of {} applied", counted(applied + open, "stack"))
}

/// Counts what the events showed, and never what was only planned.
fn applied(members: &[&MemberPlan]) -> (Tone, String) {
    let (sum, unread) = effects::sum(members);
    let counts = sum.iter().zip(["created", "updated", "replaced", "destroyed"]);
    let counts =
        counts.filter(|(count, _)| **count > 0).map(|(count, done)| format!("{count} {done}"));
    let counts = Vec::from_iter(counts).join(", ");
    let unknown = format!("the events of {} were not read", counted(unread, "stack"));
    let (tone, text) = match (unread, counts.is_empty()) {
        (0, true) => (Tone::Good, "no resource was created, changed or destroyed".to_owned()),
        (0, false) => (Tone::Good, counts),
        (_, true) => (Tone::Warn, format!("no counts, since {unknown}")),
        _ => (Tone::Warn, format!("at least {counts}; {unknown}")),
    };
    (
        tone,
        format!(
            "Applied: {text}{}{}",
            whole_stacks(members, "destroyed"),
            marks(members, "flagged")
        ),
    )
}

/// Counts resources. What cannot be counted is named, so that a zero never reassures falsely.
fn stakes(members: &[&MemberPlan]) -> String {
    let specs = || members.iter().filter_map(|member| member.spec());
    let entries = Vec::from_iter(members.iter().flat_map(|member| shown::entries_of(member)));
    let unlisted = specs()
        .filter(|spec| spec.source == EntrySource::None || spec.entries.iter().any(|e| e.opaque))
        .count();
    let mut text = match shown::tally(&entries) {
        tally if !tally.is_empty() => tally,
        _ if unlisted > 0 || specs().any(Spec::has_holes) => "no known resource changes".to_owned(),
        _ if specs()
            .any(|spec| matches!(spec.operation, Operation::Update | Operation::Settings)) =>
        {
            "only outputs or settings change".to_owned()
        }
        _ => "no resource changes".to_owned(),
    };
    text += &whole_stacks(members, "to destroy");
    let unprotected = |it: &&MemberPlan| {
        it.impacts.unprotects.len()
            + it.impacts.entries.values().map(|it| it.unprotects.len()).sum::<usize>()
    };
    match members.iter().map(unprotected).sum() {
        0 => {}
        lost => text += &format!("; {} to remove", counted(lost, "protection")),
    }
    if unlisted > 0 {
        text += &format!("; {} not fully known", counted(unlisted, "stack"));
    }
    text + &marks(members, "to check")
}

fn whole_stacks(members: &[&MemberPlan], destroyed: &str) -> String {
    let specs = members.iter().filter_map(|member| member.spec());
    match specs.filter(|spec| spec.operation == Operation::Destroy).count() {
        0 => String::new(),
        stacks => format!("; {} {destroyed}", counted(stacks, "whole stack")),
    }
}

fn marks(members: &[&MemberPlan], state: &str) -> String {
    match marked(members) {
        0 => String::new(),
        changes => format!("; {} {state}", counted(changes, "security change")),
    }
}

fn marked(members: &[&MemberPlan]) -> usize {
    let changes = members.iter().flat_map(|member| &member.review.security);
    changes.filter(|change| !change.marks.is_empty()).count()
}
