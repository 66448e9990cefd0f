//! What the policies found. The same finding in several stacks is said once.

use indexmap::IndexMap;

use super::{Note, Tone, listed};
use crate::model::prose::{code, counted};
use crate::model::{Finding, FindingKind, Level, MemberPlan, Plan, Status};

/// One finding, with the members that have it.
pub struct FindingLine<'a> {
    pub finding: &'a Finding,
    /// It must be fixed or overridden before an apply.
    pub stops: bool,
    members: Vec<&'a str>,
}

impl<'a> FindingLine<'a> {
    /// Lists the findings that are new or not yet judged, those that stop an apply first.
    pub fn all(plan: &'a Plan) -> Vec<Self> {
        let mut lines = IndexMap::new();
        for member in &plan.members {
            for finding in member.findings.iter().filter(|it| !is_old(it)) {
                let Finding { kind, rule, level, address, message, file, line, .. } = finding;
                let stops = stops(member, finding);
                let key = (stops, *kind as u8, *level as u8, rule, address, message, file, line);
                let line = lines.entry(key).or_insert(Self { finding, stops, members: Vec::new() });
                line.members.push(member.name.as_str());
            }
        }
        let mut lines = Vec::from_iter(lines.into_values());
        lines.sort_by_key(|it| (!it.stops, !it.finding.new));
        lines
    }

    /// Says what was found, with `place` after the names of the stacks.
    pub fn sentence(&self, place: &str) -> String {
        let Finding { kind, rule, address, message, .. } = self.finding;
        let verb = match kind {
            FindingKind::Violation => "fails",
            FindingKind::Broken => "cannot be run",
            FindingKind::Unjudged => "cannot be judged",
            FindingKind::Pending => "is not yet judged",
        };
        let address =
            if address.is_root() { String::new() } else { format!(" for {}", code(address)) };
        format!("{} {verb}{address} in {}{place}: {message}", code(rule), listed(&self.members))
    }

    fn note(&self) -> Note {
        let Finding { level, new, file, line, .. } = self.finding;
        let (tone, label) = match level {
            _ if !new => (Tone::Quiet, "Policy"),
            Level::Block if self.stops => (Tone::Bad, "Blocking policy"),
            Level::Block => (Tone::Warn, "Overridden policy"),
            Level::Warn => (Tone::Warn, "Policy warning"),
        };
        let line = line.map(|it| format!(":{it}")).unwrap_or_default();
        let place = file.as_ref().map(|file| format!(" at {}", code(format!("{file}{line}"))));
        Note { tone, label, text: self.sentence(&place.unwrap_or_default()).into() }
    }
}

fn is_old(finding: &Finding) -> bool {
    !finding.new && finding.kind != FindingKind::Pending
}

fn stops(member: &MemberPlan, finding: &Finding) -> bool {
    finding.blocks() && !finding.is_overridden && member.status() != Status::Applied
}

/// The notes on findings that stop an apply, and those on the rest.
pub(super) fn notes(plan: &Plan) -> (Vec<Note>, Vec<Note>) {
    let lines = FindingLine::all(plan);
    let notes = |stops| lines.iter().filter(move |it| it.stops == stops).map(FindingLine::note);
    (notes(true).collect(), notes(false).chain(plan.members.iter().filter_map(deployed)).collect())
}

/// One line for all that a stack has already.
fn deployed(member: &MemberPlan) -> Option<Note> {
    let old = Vec::from_iter(member.findings.iter().filter(|it| is_old(it)));
    let rules = indexmap::IndexSet::<&str>::from_iter(old.iter().map(|it| it.rule.as_str()));
    let text = format!(
        "{} already has {} of {}. Only a new one blocks.",
        code(member.name.as_str()),
        counted(old.len(), "finding"),
        listed(rules),
    );
    (!old.is_empty()).then(|| Note { tone: Tone::Quiet, label: "Policy", text: text.into() })
}

/// Counts the findings that stop an apply, such as `2 blocking findings`.
pub fn blocking(plan: &Plan) -> Option<String> {
    let each = plan.members.iter().map(|it| it.findings.iter().filter(|f| stops(it, f)).count());
    Some(each.sum()).filter(|count| *count > 0).map(|count| counted(count, "blocking finding"))
}
