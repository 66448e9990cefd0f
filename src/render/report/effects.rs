//! What an execution's events told, in words.

use super::{Note, Tone, listed};
use crate::model::effects::{Effects, Leftover, ReplacementResult};
use crate::model::prose::code;
use crate::model::{Action, Address, MemberPlan};

/// Something about an execution that its plan would not lead one to expect.
pub struct Surprise {
    tone: Tone,
    label: &'static str,
    /// What follows the label, which names the member.
    text: String,
}

impl Surprise {
    pub fn sentence(self) -> String {
        format!("{} {}", self.label, self.text)
    }

    pub(super) fn note(self) -> Note {
        Note { tone: self.tone, label: self.label, text: self.text.into() }
    }
}

/// The member's unapproved replacements, orphans, unplanned changes and unread events.
pub fn surprises(member: &MemberPlan) -> Vec<Surprise> {
    let Some(outcome) = member.outcome() else { return Vec::new() };
    let Some(effects) = &outcome.effects else { return Vec::new() };
    let mut all = Vec::new();
    let mut add = |tone, label, text: String| {
        let text = format!("in {}: {text}", code(member.name.as_str()));
        all.push(Surprise { tone, label, text });
    };
    for replacement in &effects.unapproved_replacements {
        let (what, why) = (code(&replacement.address), replacement.explain());
        let text = match replacement.result {
            ReplacementResult::Stopped => {
                let is_said = outcome.failure.as_ref().is_some_and(|it| it.reason.contains(&why));
                if is_said { continue } else { why }
            }
            ReplacementResult::DeletedFirst => format!(
                "CloudFormation deleted {what} in order to replace it, before the update could be \
                 stopped. A rollback does not bring its data back."
            ),
            ReplacementResult::Completed => format!(
                "{what} ({}) was replaced. The update could not be cancelled in time{}",
                code(&replacement.resource_type),
                ending(effects.cancel_error.as_deref()),
            ),
        };
        add(Tone::Bad, "Not approved", text);
    }
    for orphan in &effects.orphans {
        let (what, end) = (leftover(orphan), ending(orphan.reason.as_deref()));
        let text = format!("{what} could not be deleted, and still exists outside any stack{end}");
        add(Tone::Warn, "Orphan", text);
    }
    let is_said =
        |address: &Address| effects.unapproved_replacements.iter().any(|it| it.address == *address);
    for change in effects.unplanned().filter(|change| !is_said(&change.address)) {
        let (what, kind) = (code(&change.address), code(&change.resource_type));
        add(
            Tone::Warn,
            "Not in the plan",
            format!("{what} ({kind}) was {}.", change.action.past()),
        );
    }
    if let Some(error) = &effects.events_error {
        let end = ending(Some(error));
        add(Tone::Warn, "Result unknown", format!("its events could not all be read{end}"));
    }
    all
}

/// The changes by action, the worst first, and what was retained.
pub(super) fn facts(effects: &Effects) -> Vec<String> {
    let actions = [Action::Delete, Action::Replace, Action::Update, Action::Create, Action::Import];
    let changes = actions.into_iter().filter_map(|action| {
        let of_action = effects.changes.iter().filter(|change| change.action == action);
        let names = listed(of_action.map(|change| &change.address));
        (!names.is_empty()).then(|| format!("{} {names}", action.past()))
    });
    let retained = effects.retained.iter();
    changes
        .chain(retained.map(|it| format!("retained outside the stack: {}", leftover(it))))
        .collect()
}

/// What the member's execution did. `None` where it was executed, but not all of that is known.
pub(super) fn counts(member: &MemberPlan) -> Option<[usize; 4]> {
    let Some(outcome) = member.outcome().filter(|outcome| outcome.executed) else {
        return Some([0; 4]);
    };
    outcome.effects.as_ref().filter(|it| it.events_error.is_none()).map(Effects::counts)
}

/// The sum of the members' [`counts`], and how many members have none.
pub(super) fn sum(members: &[&MemberPlan]) -> ([usize; 4], usize) {
    let known: Vec<_> = members.iter().filter_map(|member| counts(member)).collect();
    let sum = std::array::from_fn(|column| known.iter().map(|counts| counts[column]).sum());
    (sum, members.len() - known.len())
}

fn leftover(Leftover { address, resource_type, physical_id, .. }: &Leftover) -> String {
    let id = physical_id.as_ref().map(|id| format!(", physical id {}", code(id)));
    format!("{} ({}{})", code(address), code(resource_type), id.unwrap_or_default())
}

/// Ends a sentence, with a reason if there is one.
fn ending(reason: Option<&str>) -> String {
    reason.map_or(".".to_owned(), |reason| format!(": {}.", reason.trim_end_matches('.')))
}
