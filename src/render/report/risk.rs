//! The first lines of a plan: what can hurt, and what else will really happen.

use std::cmp::Reverse;

use itertools::Itertools;

use super::fold::{Foldable, fold, stacks};
use super::{Tone, cause, listed, shown};
use crate::catalog::Holds;
use crate::impact::{holds, impact_of};
use crate::model::impact::{Assessment, Impact, Protection, StackSetChange};
use crate::model::prose::{and_list, code};
use crate::model::review::{CauseOrigin, SourceLine};
use crate::model::{Action, Entry, EntrySource, Fate, MemberPlan, Operation, Plan, Spec, Status};
use crate::render::escape::Text;

/// One thing that a plan does. It reads as `verb what. fate advice`.
#[derive(Debug, Clone)]
pub struct RiskLine {
    /// `Bad` where data is, or may be, lost.
    pub tone: Tone,
    certain: bool,
    pub verb: Text,
    pub what: Text,
    /// What follows the names of the stacks, until it is joined to `what`.
    why: Text,
    pub fate: &'static str,
    pub advice: Text,
    pub place: SourceLine,
}

/// The lines at the top of a plan, each kind with the worst first.
#[derive(Debug, Default)]
pub struct TopLines {
    /// What is destroyed, replaced or not known.
    pub risks: Vec<RiskLine>,
    /// The protections that are taken away.
    pub protections: Vec<RiskLine>,
    /// What is restarted, rolled, deployed or imported, and needs no more than an ordinary review.
    pub notable: Vec<RiskLine>,
}

impl RiskLine {
    fn new(member: &MemberPlan, tone: Tone, verb: &str, what: impl AsRef<str>) -> Self {
        let place = SourceLine { file: member.template.clone(), line: 1 };
        let (verb, what, [why, advice]) = (verb.into(), what.into(), Default::default());
        Self { tone, certain: true, verb, what, why, fate: "", advice, place }
    }

    fn about(member: &MemberPlan, entry: &Entry, tone: Tone, verb: &str) -> Self {
        let line = Self::new(member, tone, verb, format!("{} in", named(member, entry)));
        let place = member.review.resources.get(&entry.address).and_then(|it| it.place.clone());
        Self { certain: entry.certain, place: place.unwrap_or(line.place.clone()), ..line }
    }

    pub fn is_grave(&self) -> bool {
        self.tone == Tone::Bad
    }

    pub fn plain(&self) -> String {
        let first = format!("{} {}.", self.verb.plain(), self.what.plain());
        [&first, self.fate, self.advice.plain()].into_iter().filter(|it| !it.is_empty()).join(" ")
    }
}

impl Foldable for RiskLine {
    fn texts(&mut self) -> Vec<&mut Text> {
        vec![&mut self.why, &mut self.advice]
    }
}

impl TopLines {
    /// Gathers the lines of the members that are still to be applied.
    pub fn new(plan: &Plan) -> Self {
        let (mut risks, mut protections, mut notable) = (Vec::new(), Vec::new(), Vec::new());
        for member in plan.members.iter().filter(|member| member.status() != Status::Applied) {
            let Some(spec) = member.spec() else { continue };
            let own = |line| (member, line);
            let (risky, calm): (Vec<_>, Vec<_>) =
                shown::entries_of(member).into_iter().partition(|entry| is_risky(member, entry));
            risks.extend(stack_risk(member, spec).map(own));
            risks.extend(risky.iter().map(|entry| own(entry_risk(plan, member, entry))));
            protections.extend(unprotected(member, spec).map(own));
            notable.extend(notable_lines(member, spec, &calm).map(own));
        }
        let [risks, protections, notable] = [risks, protections, notable].map(|lines| {
            let named = fold(lines).into_iter().map(|(members, line)| RiskLine {
                what: format!("{} {}{}", line.what.plain(), stacks(&members), line.why.plain())
                    .into(),
                ..line
            });
            named.sorted_by_key(|line| Reverse((line.tone, line.certain))).collect()
        });
        Self { risks, protections, notable }
    }

    /// The risks and the lost protections.
    pub fn warnings(&self) -> impl Iterator<Item = &RiskLine> {
        self.risks.iter().chain(&self.protections)
    }
}

/// Whether an entry gets a line of its own among the risks.
pub(super) fn is_risky(member: &MemberPlan, entry: &Entry) -> bool {
    let needs_flag = member.impacts.destructive.contains(&entry.address);
    let assessment = member.impacts.of(&entry.address);
    impact_of(entry, assessment) >= Impact::Removal
        || (needs_flag && (entry.destroys_or_replaces() || assessment.stack_set.is_some()))
}

fn resource(entry: &Entry) -> String {
    format!("{} ({})", code(&entry.address), code(&entry.resource_type))
}

fn named(member: &MemberPlan, entry: &Entry) -> String {
    resource(entry) + &shown::constructs(member, [&entry.address])
}

fn stack_risk(member: &MemberPlan, spec: &Spec) -> Option<RiskLine> {
    let (stack, line) =
        (code(&spec.stack.name), |tone, verb, what| RiskLine::new(member, tone, verb, what));
    let line = match spec.operation {
        Operation::Destroy => line(Tone::Bad, "Destroys", format!("the whole stack {stack} of")),
        Operation::Recreate => RiskLine {
            why: " first".into(),
            ..line(Tone::Warn, "Deletes", format!("the failed stack {stack} of"))
        },
        _ if spec.source == EntrySource::None
            && spec.has_changes()
            && spec.operation != Operation::Settings =>
        {
            RiskLine {
                why: " until the stacks before it are applied".into(),
                advice: "A second approval will follow.".into(),
                ..line(Tone::Warn, "Cannot list", "the changes of".to_owned())
            }
        }
        _ => return None,
    };
    Some(RiskLine { certain: !spec.has_holes(), ..line })
}

fn entry_risk(plan: &Plan, member: &MemberPlan, entry: &Entry) -> RiskLine {
    let assessment = member.impacts.of(&entry.address);
    if let Some(change) = assessment.stack_set.as_ref().filter(|_| entry.action == Action::Update) {
        return stack_set(member, entry, change);
    }
    let verb = match (entry.action, entry.certain) {
        _ if entry.opaque => "Cannot tell what happens to",
        (Action::Delete, true) if shown::is_left_behind(entry) => "Leaves behind",
        (Action::Delete, false) if shown::is_left_behind(entry) => "May leave behind",
        (Action::Delete, true) => "Destroys",
        (Action::Delete, false) => "May destroy",
        (_, true) => "Replaces",
        (_, false) => "May replace",
    };
    let why = match cause::because(plan, member, entry) {
        Some(because) if entry.forced_by.len() <= 1 => format!(" because {because}"),
        because if !entry.forced_by.is_empty() => {
            let because = because.map(|because| format!(": {because}")).unwrap_or_default();
            format!(", forced by {}{because}", listed(&entry.forced_by))
        }
        _ => String::new(),
    };
    let (tone, fate) = fate(entry, assessment);
    let advice = rename(member, entry).or_else(|| documented(member, entry, assessment));
    let (why, advice) = (why.into(), advice.unwrap_or_default().into());
    RiskLine { why, fate, advice, ..RiskLine::about(member, entry, tone, verb) }
}

fn fate(entry: &Entry, assessment: &Assessment) -> (Tone, &'static str) {
    let may_lose = impact_of(entry, assessment) == Impact::DataLoss;
    match entry.fate.unwrap_or(Fate::Deleted) {
        _ if entry.opaque => (Tone::Bad, "Treat it as destructive."),
        Fate::Retained if entry.action == Action::Delete => {
            (Tone::Busy, "It is retained, outside the stack.")
        }
        Fate::Retained => (Tone::Busy, "The old resource is retained, outside the stack."),
        _ if !may_lose
            || assessment.documented.of(entry).is_none_or(|it| !it.destroys_or_replaces()) =>
        {
            (Tone::Warn, "")
        }
        Fate::Snapshotted => (Tone::Warn, "Its data is kept only as a snapshot."),
        Fate::Deleted if holds(entry, assessment) == Holds::Unknown => {
            (Tone::Warn, "It is not known whether it holds data.")
        }
        Fate::Deleted if entry.certain => (Tone::Bad, "Its data is lost."),
        Fate::Deleted => (Tone::Bad, "Its data may be lost."),
    }
}

fn rename(member: &MemberPlan, entry: &Entry) -> Option<String> {
    let rename = member.review.renames.iter().find(|rename| rename.from == entry.address)?;
    Some(format!(
        "This looks like a rename to {}{}, which starts afresh: keep the old logical id to keep the \
         resource.",
        code(&rename.to),
        shown::constructs(member, [&rename.to])
    ))
}

/// What the documentation adds to a replacement that the rules ask about.
fn documented(member: &MemberPlan, entry: &Entry, assessment: &Assessment) -> Option<String> {
    let detail = assessment.behaviour.as_ref().map_or("", |it| &it.detail);
    let lead = match assessment.documented.of(entry).map(|it| it.action) {
        _ if !entry.may(Action::Replace)
            || !member.impacts.destructive.contains(&entry.address) =>
        {
            ""
        }
        None => "By AWS's documentation, nothing that it reads changes.",
        Some(Action::Update) => "By AWS's documentation, it is updated in place.",
        Some(_) => "",
    };
    Some(format!("{lead} {detail}").trim().to_owned())
}

fn stack_set(member: &MemberPlan, entry: &Entry, change: &StackSetChange) -> RiskLine {
    let each = shown::in_each_instance(change);
    let (tone, fate) = match impact_of(entry, member.impacts.of(&entry.address)) {
        Impact::DataLoss if change.drops_instances => {
            (Tone::Bad, "Others may be deleted, with their data.")
        }
        Impact::DataLoss => (Tone::Bad, "Data may be lost."),
        Impact::Removal | Impact::Replacement => (Tone::Warn, ""),
        Impact::Echo | Impact::Change | Impact::Routine | Impact::Interruption => (Tone::Busy, ""),
    };
    let line = RiskLine::about(member, entry, tone, "Rolls out");
    RiskLine { why: format!(" to {}", change.instances).into(), fate, advice: each.into(), ..line }
}

fn unprotected<'a>(member: &'a MemberPlan, spec: &'a Spec) -> impl Iterator<Item = RiskLine> {
    let verb = |protection: &Protection, is_sure: bool| match protection {
        _ if !is_sure => "May remove",
        Protection::Deletion | Protection::Termination => "Turns off",
        Protection::DeletionPolicy | Protection::UpdateReplacePolicy | Protection::StackPolicy => {
            "Weakens"
        }
    };
    let of_stack = member.impacts.unprotects.iter();
    let of_stack = of_stack
        .map(move |it| RiskLine::new(member, Tone::Warn, verb(it, true), format!("{it} of")));
    let of_resources = spec.entries.iter().flat_map(move |entry| {
        let assessment = member.impacts.of(&entry.address);
        let inside = assessment.stack_set.iter().flat_map(|it| it.entries.iter().flatten());
        let inside = inside.flat_map(move |(inner, it)| {
            let what = format!("{} in each instance of {}", resource(inner), code(&entry.address));
            it.unprotects.iter().map(move |it| (it, what.clone()))
        });
        let all = assessment.unprotects.iter().map(|it| (it, named(member, entry))).chain(inside);
        all.map(move |(it, what)| RiskLine {
            what: format!("{it} of {what} in").into(),
            ..RiskLine::about(member, entry, Tone::Warn, verb(it, !assessment.is_unwritten))
        })
    });
    of_stack.chain(of_resources)
}

/// One line for all the resources of a type to which the same thing happens.
fn notable_lines(
    member: &MemberPlan,
    spec: &Spec,
    entries: &[Entry],
) -> impl Iterator<Item = RiskLine> {
    let (mut lines, mut alike) = (Vec::new(), indexmap::IndexMap::<_, Vec<_>>::new());
    for entry in entries {
        let assessment = member.impacts.of(&entry.address);
        let impact = impact_of(entry, assessment);
        let said = assessment.behaviour.as_ref().filter(|it| it.impact == impact);
        let said = said.map(|it| (it.lead.as_str(), it.detail.as_str()));
        let freely = (entry.action == Action::Replace).then_some(match entry.certain {
            true => ("Replaces", "The environment lists its type in `replace_freely`."),
            false => ("May replace", "The environment lists its type in `replace_freely`."),
        });
        if let Some(change) = &assessment.stack_set {
            lines.push(stack_set(member, entry, change));
        } else if let Some(import) = spec
            .settings
            .imports
            .get(entry.address.as_str())
            .filter(|_| entry.action == Action::Import)
        {
            let names = import
                .identifier
                .iter()
                .map(|(key, value)| format!("{} is {}", code(key), code(value)));
            let advice =
                format!("It is the existing resource whose {}.", and_list(&names.collect_vec()));
            lines.push(RiskLine {
                advice: advice.into(),
                ..RiskLine::about(member, entry, Tone::Busy, "Imports")
            });
        } else if let Some(said) = said.or(freely) {
            alike.entry((impact, said, &entry.resource_type)).or_default().push(entry);
        }
    }
    let interrupted = entries
        .iter()
        .filter(|it| impact_of(it, member.impacts.of(&it.address)) == Impact::Interruption);
    let causes = interrupted
        .filter_map(|it| member.review.resources.get(&it.address))
        .flat_map(|it| &it.causes);
    let rolling = Vec::from_iter(causes.filter_map(|cause| match &cause.origin {
        CauseOrigin::Resource(address) => Some(address.clone()),
        CauseOrigin::Parameter(_) | CauseOrigin::Lookup(_) => None,
    }));
    alike.sort_by(|a, _, b, _| b.0.cmp(&a.0));
    lines.extend(alike.into_iter().map(|((impact, (lead, detail), resource_type), entries)| {
        let what = format!(
            "{} ({}){} in",
            listed(entries.iter().map(|it| &it.address)),
            code(resource_type),
            shown::constructs(member, entries.iter().map(|it| &it.address))
        );
        let tone = if impact == Impact::Interruption { Tone::Busy } else { Tone::Quiet };
        // What it does alone would contradict the line of the resource that it rolls.
        let detail =
            if entries.iter().all(|it| rolling.contains(&it.address)) { "" } else { detail };
        let is_sure = entries.iter().all(|it| it.certain);
        let why = if is_sure { "" } else { ", if what it reads changes" };
        RiskLine {
            advice: detail.into(),
            why: why.into(),
            ..RiskLine::new(member, tone, lead, what)
        }
    }));
    lines.into_iter()
}
