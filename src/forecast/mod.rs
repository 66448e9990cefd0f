//! The most that a change may do, computed without asking CloudFormation.

mod compare;
mod diff;
mod documented;
mod echoes;
mod hazards;
mod movement;
mod names;
mod omissions;
mod outputs;
mod placeholders;
mod removals;
mod rereads;
mod rules;
pub mod sam;
#[cfg(test)]
mod tests;

pub use documented::loses_deletion_protection;
pub use echoes::Prover;
pub use hazards::hazards;
pub use movement::Movement;
pub use names::{Named, passed_names, physical_names};
pub use omissions::add_omissions;
pub use outputs::{OutputPredictions, Prediction, offered_values, predict_outputs};
pub use placeholders::{doubt_placeholders, lists_only_placeholders, may_pass_placeholders};
pub use removals::removals;
pub use rereads::{Reread, RereadingStack};
pub use rules::{deletion_fate, is_cluster_member, replacement_fate};

use crate::catalog::Schemas;
use crate::model::{Action, Address, Entry, Fate, Problem};
use crate::template::{EvaluatedStack, GapKind, StackInputs};
use diff::{Diff, removal};

/// The most that a change may do, with what is wrong with it.
#[derive(Debug, Clone)]
pub struct Forecast {
    /// Sorted by address. `None` where the resources cannot be listed.
    pub entries: Option<Vec<Entry>>,
    pub problems: Vec<Problem>,
}

/// Forecasts the change from `before`, which is `None` for a new stack, to `after`.
pub fn forecast(before: Option<&StackInputs>, after: &StackInputs, schemas: &Schemas) -> Forecast {
    let retagged = before.is_some_and(|before| before.tags != after.tags);
    let (before, after) = (before.map(StackInputs::evaluate).unwrap_or_default(), after.evaluate());
    if let Some(problem) = why_unlisted(&before, &after) {
        return Forecast { entries: None, problems: vec![problem] };
    }
    let mut entries = Diff::of(&before, &after, schemas, retagged).into_entries();
    account_for_children(&before, &mut entries);
    let problems =
        entries.iter().filter_map(|entry| changed_type(&before, &after, entry)).collect();
    Forecast { entries: Some(entries), problems }
}

/// Whether CloudFormation may update the stack at all, rather than find no changes.
pub fn may_update(before: &StackInputs, after: &StackInputs, schemas: &Schemas) -> bool {
    Diff::of(&before.evaluate(), &after.evaluate(), schemas, before.tags != after.tags).stirred
}

/// The `delete` entries, with their fates, of deleting a whole stack.
pub fn deletion(before: &StackInputs) -> Option<Vec<Entry>> {
    let before = before.evaluate();
    why_unlisted(&before, &EvaluatedStack::default()).is_none().then(|| {
        let mut entries: Vec<_> = before.resources.iter().map(|(at, it)| removal(at, it)).collect();
        account_for_children(&before, &mut entries);
        entries
    })
}

/// Says that there is no forecast, because of this problem with the new side.
pub fn no_forecast(problem: &Problem) -> Problem {
    Problem { message: because(problem, ""), ..problem.clone() }
}

fn because(problem: &Problem, whose: &str) -> String {
    format!("The resources {whose}cannot be listed, so there is no forecast. {}", problem.message)
}

/// A deployed child that cannot be read stands in the way only if it stays.
fn why_unlisted(before: &EvaluatedStack, after: &EvaluatedStack) -> Option<Problem> {
    if let Some(gap) = after.gaps.last() {
        return Some(no_forecast(&gap.problem));
    }
    let gap = before.gaps.iter().rfind(|gap| match &gap.kind {
        GapKind::Child(address) => after.resources.contains_key(address),
        _ => true,
    })?;
    Some(Problem::note(because(&gap.problem, "of the deployed stack ")))
}

/// A nested stack that is removed but retained keeps all that it holds. Where it is deleted and
/// its template is not at hand, nobody knows what goes with it.
fn account_for_children(before: &EvaluatedStack, entries: &mut [Entry]) {
    let is_kept =
        |it: &&Entry| it.action == Action::Delete && it.certain && it.fate == Some(Fate::Retained);
    let kept: Vec<Address> = entries.iter().filter(is_kept).map(|it| it.address.clone()).collect();
    for entry in entries.iter_mut().filter(|entry| entry.action == Action::Delete) {
        if entry.address.ancestors().any(|parent| kept.binary_search(&parent).is_ok()) {
            entry.fate = Some(Fate::Retained);
        }
        let is_unread = |kind: &GapKind| matches!(kind, GapKind::Child(it) if *it == entry.address);
        entry.opaque =
            entry.fate != Some(Fate::Retained) && before.gaps.iter().any(|it| is_unread(&it.kind));
    }
}

fn changed_type(before: &EvaluatedStack, after: &EvaluatedStack, entry: &Entry) -> Option<Problem> {
    let (was, is) = (before.resources.get(&entry.address)?, after.resources.get(&entry.address)?);
    (was.resource_type != is.resource_type).then(|| {
        let message = format!(
            "Update of resource type is not permitted: `{}` is deployed as `{}`. Give it a new logical id.",
            entry.address, was.resource_type
        );
        let problem = if entry.certain { Problem::error(message) } else { Problem::warning(message) };
        problem.at(&is.file, is.line)
    })
}
