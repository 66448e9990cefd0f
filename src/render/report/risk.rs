//! What can hurt: destroys, replacements, likely renames and security changes.

use std::cmp::Reverse;

use super::{Tone, cause, listed};
use crate::gate::entry_holds_data;
use crate::model::prose::code;
use crate::model::review::SourceLine;
use crate::model::{Action, Entry, EntrySource, Fate, MemberPlan, Operation, Plan, Spec, Status};
use crate::render::escape::Text;

/// A change that can hurt. It reads as `verb what. fate advice`.
#[derive(Debug)]
pub struct RiskLine {
    /// `Bad` where data is, or may be, lost.
    pub tone: Tone,
    certain: bool,
    pub verb: &'static str,
    pub what: Text,
    pub fate: &'static str,
    pub advice: Text,
    pub place: SourceLine,
}

impl RiskLine {
    pub fn is_grave(&self) -> bool {
        self.tone == Tone::Bad
    }

    pub fn plain(&self) -> String {
        let text =
            format!("{} {}. {} {}", self.verb, self.what.plain(), self.fate, self.advice.plain());
        text.replace("  ", " ").trim_end().to_owned()
    }
}

/// One row of the table of security changes.
#[derive(Debug)]
pub struct Security {
    pub tone: Tone,
    pub sign: char,
    pub resource: Text,
    pub kind: Text,
    pub rule: Text,
    pub marks: Text,
}

/// The risks of the members that are still to be applied, the worst first.
pub(super) fn risks(plan: &Plan) -> Vec<RiskLine> {
    let mut risks = Vec::new();
    for member in plan.members.iter().filter(|member| member.status() != Status::Applied) {
        let Some(spec) = member.spec() else { continue };
        risks.extend(stack_risk(member, spec));
        let risky = spec.entries.iter().filter(|e| e.destroys_or_replaces() || e.opaque);
        risks.extend(risky.map(|entry| entry_risk(plan, member, entry)));
    }
    risks.sort_by_key(|risk| Reverse((risk.tone, risk.certain)));
    risks
}

fn stack_risk(member: &MemberPlan, spec: &Spec) -> Option<RiskLine> {
    let (name, stack) = (code(member.name.as_str()), code(&spec.stack.name));
    let (tone, verb, what, advice) = match spec.operation {
        Operation::Destroy => {
            (Tone::Bad, "Destroys", format!("the whole stack {stack} of {name}"), "")
        }
        Operation::Recreate => {
            (Tone::Warn, "Deletes", format!("the failed stack {stack} of {name} first"), "")
        }
        _ if spec.source == EntrySource::None && spec.has_holes() => (
            Tone::Warn,
            "Cannot list",
            format!("the changes of {name} until its inputs are known"),
            "A second approval will follow.",
        ),
        _ => return None,
    };
    let (certain, place) = (!spec.has_holes(), top_of(member));
    Some(RiskLine {
        tone,
        certain,
        verb,
        what: what.into(),
        fate: "",
        advice: advice.into(),
        place,
    })
}

fn top_of(member: &MemberPlan) -> SourceLine {
    SourceLine { file: member.template.clone(), line: 1 }
}

fn entry_risk(plan: &Plan, member: &MemberPlan, entry: &Entry) -> RiskLine {
    let verb = match (entry.action, entry.certain) {
        _ if entry.opaque => "Cannot tell what happens to",
        (Action::Delete, true) => "Destroys",
        (Action::Delete, false) => "May destroy",
        (_, true) => "Replaces",
        (_, false) => "May replace",
    };
    let mut what = format!(
        "{} ({}) in {}",
        code(&entry.address),
        code(&entry.resource_type),
        code(member.name.as_str())
    );
    match cause::because(plan, member, entry) {
        Some(because) if entry.forced_by.len() <= 1 => what += &format!(" because {because}"),
        because if !entry.forced_by.is_empty() => {
            what += &format!(", forced by {}", listed(&entry.forced_by));
            what.extend(because.map(|because| format!(": {because}")));
        }
        _ => {}
    }
    let (tone, fate) = fate(member, entry);
    let place = member.review.resources.get(&entry.address).and_then(|d| d.place.clone());
    RiskLine {
        tone,
        certain: entry.certain,
        verb,
        what: what.into(),
        fate,
        advice: rename(member, entry).unwrap_or_default().into(),
        place: place.unwrap_or_else(|| top_of(member)),
    }
}

fn fate(member: &MemberPlan, entry: &Entry) -> (Tone, &'static str) {
    match entry.fate.unwrap_or(Fate::Deleted) {
        _ if entry.opaque => (Tone::Bad, "Treat it as destructive."),
        Fate::Retained => (Tone::Busy, "The old resource is retained, outside the stack."),
        _ if member.cluster_members.contains(&entry.address) => (Tone::Warn, ""),
        Fate::Snapshotted => (Tone::Warn, "Its data is kept only as a snapshot."),
        Fate::Deleted if !entry_holds_data(member, entry) => (Tone::Warn, ""),
        Fate::Deleted if entry.certain => (Tone::Bad, "Its data is lost."),
        Fate::Deleted => (Tone::Bad, "Its data may be lost."),
    }
}

fn rename(member: &MemberPlan, entry: &Entry) -> Option<String> {
    let rename = member.review.renames.iter().find(|rename| rename.from == entry.address)?;
    Some(format!(
        "This looks like a rename to {}, which starts afresh: keep the old logical id to keep the \
         resource.",
        code(&rename.to)
    ))
}

pub(super) fn security(plan: &Plan) -> Vec<Security> {
    let changes = plan.members.iter().flat_map(|m| m.review.security.iter().map(move |c| (m, c)));
    let mut rows: Vec<_> = changes
        .map(|(member, change)| Security {
            tone: if change.marks.is_empty() { Tone::Quiet } else { Tone::Bad },
            sign: if change.added { '+' } else { '−' },
            resource: format!("{} in {}", code(&change.address), code(member.name.as_str())).into(),
            kind: (&change.kind).into(),
            rule: (&change.rule).into(),
            marks: change.marks.join(", ").into(),
        })
        .collect();
    rows.sort_by_key(|row| Reverse(row.tone));
    rows
}
