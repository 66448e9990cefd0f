//! The descriptions of the two commit statuses.

use super::escape::plain;
use super::report::{findings, shown};
use crate::model::prose::{clip, counted};
use crate::model::{Entry, MemberPlan, Operation, Plan, Spec, Status};

const STATUS_CHARACTERS: usize = 140;

/// Makes any sentence fit a status. GitHub refuses characters of four bytes there.
pub fn status_text(sentence: &str) -> String {
    let narrow = plain(sentence).replace('`', "").replace(|c: char| c.len_utf8() == 4, "?");
    clip(&narrow, STATUS_CHARACTERS)
}

/// The description of `stackgate/plan`. Every number counts members.
pub fn plan_status(plan: &Plan) -> String {
    if let Some(error) = plan.problems.iter().find(|problem| problem.is_error()) {
        return status_text(&error.to_string());
    }
    if plan.members.is_empty() {
        return "No component is touched".to_owned();
    }
    let specs = |test: fn(&Spec) -> bool| {
        plan.members.iter().filter_map(|member| member.spec()).filter(|s| test(s)).count()
    };
    let unplanned = |status| count(plan, |m| m.status() == status && m.spec().is_none());
    let members = counted(plan.members.len(), "member");
    let mut text = if unplanned(Status::Checked) == plan.members.len() {
        format!("{members}: checked offline only")
    } else {
        format!(
            "{members}: {} to change, {} to destroy or replace{}",
            specs(Spec::has_changes),
            count(plan, destroys),
            tail(&[
                (specs(Spec::has_holes), "with holes"),
                (unplanned(Status::Failed), "failed"),
                (unplanned(Status::Blocked), "blocked"),
                (unplanned(Status::Checked), "checked offline only"),
            ]),
        )
    };
    text.extend(findings::blocking(plan).map(|it| format!("; {it}")));
    if let Some(error) = plan.members.iter().flat_map(|m| &m.problems).find(|p| p.is_error()) {
        text = format!("{text}. {error}");
    }
    status_text(&text)
}

/// The description of `stackgate/apply`.
pub fn apply_status(plan: &Plan) -> String {
    if plan.problems.iter().any(|problem| problem.is_error()) {
        let why = if plan.awaits_build { "it waits for a build" } else { "the plan failed" };
        return format!("Nothing can be applied: {why}");
    }
    let with = |status| count(plan, |member| member.status() == status);
    let due = count(plan, |m| m.status() == Status::Applied || !m.is_settled());
    let due = due - with(Status::Checked);
    let rest = tail(&[
        (with(Status::Failed), "failed"),
        (with(Status::Paused), "paused"),
        (with(Status::Blocked), "blocked"),
        (with(Status::Checked), "checked offline only"),
    ]);
    match due {
        0 if plan.members.is_empty() => "No component is touched".to_owned(),
        0 => format!("Nothing to apply{rest}"),
        _ => format!("{} of {} applied{rest}", with(Status::Applied), counted(due, "member")),
    }
}

fn destroys(member: &MemberPlan) -> bool {
    let is_lost = |it: &Entry| it.destroys_or_replaces() && !shown::is_left_behind(it);
    member.spec().is_some_and(|spec| spec.operation == Operation::Destroy)
        || shown::entries_of(member).iter().any(is_lost)
}

fn count(plan: &Plan, test: impl Fn(&MemberPlan) -> bool) -> usize {
    plan.members.iter().filter(|member| test(member)).count()
}

fn tail(parts: &[(usize, &str)]) -> String {
    let parts: Vec<_> =
        parts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("; {n} {what}")).collect();
    parts.concat()
}
