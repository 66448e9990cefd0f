//! A member's entries as people are told of them: what may really happen, and each thing once.

use crate::catalog::cdk;
use crate::impact::impact_of;
use crate::model::impact::{Impact, Impacts, StackSetChange};
use crate::model::prose::{code, short_list};
use crate::model::{Action, Address, Counts, Entry, Fate, MemberPlan};

/// Leaves echoes out, and makes one replacement of a new version's create and delete.
pub fn entries(listed: &[Entry], impacts: &Impacts) -> Vec<Entry> {
    let mut entries = impacts.expected(listed);
    entries.retain_mut(|entry| match (entry.action, &impacts.of(&entry.address).counterpart) {
        (Action::Delete, Some(_)) => impacts.destructive.contains(&entry.address),
        (Action::Create, Some(old)) if !impacts.destructive.contains(old) => {
            entry.action = Action::Replace;
            true
        }
        _ => true,
    });
    entries
}

/// Returns the [`entries`] of a member, which has none without a spec.
pub fn entries_of(member: &MemberPlan) -> Vec<Entry> {
    member.spec().map(|spec| entries(&spec.entries, &member.impacts)).unwrap_or_default()
}

/// Says in one line which entries are echoes, if any are.
pub fn echoes(listed: &[Entry], impacts: &Impacts) -> Option<String> {
    let listed = listed.iter().filter(|it| it.resource_type != cdk::ANALYTICS);
    let echoes = listed.filter(|it| impacts.of(&it.address).expected(it).is_none());
    let names = super::listed(echoes.map(|entry| &entry.address));
    (!names.is_empty()).then(|| {
        format!("Unchanged, though CloudFormation lists them, since what they read stays the same: {names}")
    })
}

/// Says which constructs made these resources, as `` at `Orders` ``. It is empty where CDK made none.
pub fn constructs<'a>(
    member: &MemberPlan,
    addresses: impl IntoIterator<Item = &'a Address>,
) -> String {
    let paths = addresses.into_iter().filter_map(|it| member.review.constructs.get(it));
    let paths = super::listed(paths);
    if paths.is_empty() { paths } else { format!(" at {paths}") }
}

/// Whether the resource leaves its stack, and goes on existing.
pub fn is_left_behind(entry: &Entry) -> bool {
    entry.action == Action::Delete && entry.fate == Some(Fate::Retained)
}

/// Says what happens to a resource, such as `is replaced`.
pub fn happens(entry: &Entry) -> String {
    let done = if is_left_behind(entry) { "left behind" } else { entry.action.past() };
    format!("{} {done}", if entry.certain { "is" } else { "may be" })
}

/// Says what a change does in each instance of a stack set, and names the worst of it.
pub fn in_each_instance(change: &StackSetChange) -> String {
    let Some(inside) = &change.entries else {
        return "What it does in each cannot be read.".to_owned();
    };
    let (mut entries, mut worst) = (Vec::new(), Vec::new());
    for (listed, assessment) in inside {
        let Some(entry) = assessment.expected(listed) else { continue };
        if entry.destroys_or_replaces() || impact_of(listed, assessment) >= Impact::Interruption {
            let (address, resource_type) = (code(&entry.address), code(&entry.resource_type));
            worst.push(format!("{address} ({resource_type}) {}", happens(entry)));
        }
        entries.push(entry.clone());
    }
    match tally(&entries) {
        tally if tally.is_empty() => "No resource changes in those that it has.".to_owned(),
        tally if worst.is_empty() => format!("In each: {tally}."),
        tally => format!("In each: {tally}. {}.", short_list(&worst, 5, "; ", "; and ")),
    }
}

/// Counts entries in words, such as `3 to create, ≤5 to update`. It is empty where there are none.
pub fn tally(entries: &[Entry]) -> String {
    let (left, others): (Vec<_>, Vec<_>) = entries.iter().partition(|it| is_left_behind(it));
    let Counts { create, update, replace, delete } = Counts::of(others);
    let imports = entries.iter().filter(|entry| entry.action == Action::Import).count();
    let counts = [
        (create, "create"),
        (update, "update"),
        (replace, "replace"),
        (delete, "destroy"),
        (Counts::of(left).delete, "leave behind"),
    ];
    let parts =
        counts.iter().filter(|it| it.0.most > 0).map(|(count, verb)| format!("{count} to {verb}"));
    let imports = (imports > 0).then(|| format!("{imports} to import"));
    Vec::from_iter(parts.chain(imports)).join(", ")
}
