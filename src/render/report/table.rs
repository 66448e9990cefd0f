//! One row for each member.

use std::collections::BTreeSet;

use super::{Tone, effects, risk, shown};
use crate::model::prose::code;
use crate::model::{
    Counts, Entry, MemberName, MemberPlan, MemberState, Operation, Plan, Spec, Status,
};
use crate::render::Live;
use crate::render::escape::Text;

/// One member's row in the summary table.
#[derive(Debug)]
pub struct Row {
    pub tone: Tone,
    /// As code.
    pub member: Text,
    pub name: Text,
    pub component: Text,
    pub status: Text,
    /// The first clause of `status`, for where there is little room.
    pub short_status: Text,
    /// Create, update, replace and delete: as planned, or once it is applied, as it happened.
    pub counts: [String; 4],
}

impl Row {
    pub(super) fn new(member: &MemberPlan, live: Option<&Live>) -> Self {
        let counts = match member.spec().map(Spec::counts) {
            _ if member.status() == Status::Applied => effects::counts(member)
                .map_or(["?"; 4].map(str::to_owned), |it| it.map(|n| n.to_string())),
            Some(Some(_)) => cells(Counts::of(&shown::entries_of(member))),
            Some(None) => ["?"; 4].map(str::to_owned),
            None => ["-"; 4].map(str::to_owned),
        };
        let running = live.and_then(|live| live.describe(&member.name));
        let tone = if running.is_some() { Tone::Busy } else { tone(member) };
        let status = running.unwrap_or_else(|| status(member));
        Self {
            tone,
            member: code(member.name.as_str()).into(),
            name: member.name.as_str().into(),
            component: (&member.component).into(),
            status: status.join("; ").into(),
            short_status: status.first().map(Text::from).unwrap_or_default(),
            counts,
        }
    }
}

pub(super) fn totals(plan: &Plan) -> [String; 4] {
    let (applied, open): (Vec<_>, Vec<_>) =
        plan.members.iter().partition(|member| member.status() == Status::Applied);
    let specs = || open.iter().filter_map(|member| member.spec());
    let mut sum = Counts::of(&Vec::from_iter(open.iter().flat_map(|it| shown::entries_of(it))));
    let ([create, update, replace, delete], unread) = effects::sum(&applied);
    sum.create.most += create;
    sum.update.most += update;
    sum.replace.most += replace;
    sum.delete.most += delete;
    let more = if unread > 0 || specs().any(|spec| spec.counts().is_none()) { " + ?" } else { "" };
    cells(sum).map(|cell| cell + more)
}

/// Explains `≤` and inputs that are not known yet, where the table has them.
pub(super) fn legend(plan: &Plan) -> String {
    let open = || plan.members.iter().filter(|member| member.pending().is_some());
    let is_doubtful = open().flat_map(shown::entries_of).any(|entry| !entry.certain);
    let has_holes = open().filter_map(MemberPlan::spec).any(Spec::has_holes);
    let bound = is_doubtful.then_some("≤ means at most: the apply may do less.");
    let holes = has_holes.then_some(
        "A stack with inputs from another has holes: values that are known only once that one is \
         applied. Its row is a forecast, and anything more pauses the apply.",
    );
    let retains = open().flat_map(shown::entries_of).any(|entry| shown::is_left_behind(&entry));
    let retained =
        retains.then_some("Delete counts all that leaves a stack, even where it is retained.");
    Vec::from_iter(bound.into_iter().chain(holes).chain(retained)).join(" ")
}

fn cells(counts: Counts) -> [String; 4] {
    [counts.create, counts.update, counts.replace, counts.delete].map(|count| count.to_string())
}

pub(super) fn tone(member: &MemberPlan) -> Tone {
    match (member.status(), member.spec()) {
        (Status::Failed, _) => Tone::Bad,
        (Status::Paused, _) => Tone::Warn,
        (Status::Applied, _) => Tone::Good,
        (Status::Planned, Some(spec)) if spec.operation == Operation::Destroy => Tone::Bad,
        (Status::Planned, Some(spec)) if spec.has_changes() => {
            let tone = |entry: &Entry| match Tone::of(entry.action) {
                _ if shown::is_left_behind(entry) => Tone::Warn,
                tone if risk::is_risky(member, entry) => tone.max(Tone::Warn),
                tone => tone.min(Tone::Busy),
            };
            shown::entries_of(member).iter().map(tone).max().unwrap_or(Tone::Busy)
        }
        _ => Tone::Quiet,
    }
}

/// Says in a few clauses where a member stands.
fn status(member: &MemberPlan) -> Vec<String> {
    match &member.state {
        MemberState::Checked => vec!["checked offline".to_owned()],
        MemberState::PlanFailed | MemberState::Failed { .. } => vec!["failed".to_owned()],
        MemberState::PlanBlocked { by } | MemberState::Blocked { by, .. } => {
            vec![format!("blocked by {}", names(by))]
        }
        MemberState::Applied { .. } => vec!["applied".to_owned()],
        MemberState::Paused { .. } => {
            vec!["paused".to_owned(), "needs another approval".to_owned()]
        }
        MemberState::Planned(spec) | MemberState::Executing { spec, .. } => planned(spec),
    }
}

fn planned(spec: &Spec) -> Vec<String> {
    let operation = match spec.operation {
        Operation::Nothing => Some("no changes"),
        Operation::Recreate => Some("deletes the failed stack first"),
        Operation::Destroy => Some("deletes the stack"),
        Operation::Settings => Some("stack settings only"),
        Operation::Update if spec.entries.is_empty() && !spec.has_holes() => {
            Some("outputs or settings only")
        }
        Operation::Create | Operation::Update => None,
    };
    let mut clauses: Vec<_> = ["planned"].into_iter().chain(operation).map(str::to_owned).collect();
    let upstream: BTreeSet<_> = spec.holes().map(|(_, hole)| &hole.from).collect();
    if !upstream.is_empty() {
        clauses.push(format!("inputs from {}", names(upstream)));
        clauses.push("re-checked on apply".to_owned());
    }
    clauses
}

fn names<'a>(members: impl IntoIterator<Item = &'a MemberName>) -> String {
    members.into_iter().map(MemberName::as_str).collect::<Vec<_>>().join(", ")
}
