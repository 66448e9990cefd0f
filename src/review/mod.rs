//! What a reviewer needs beyond the list of entries: values, causes, security changes, renames.
//! It is for display only, and no digest binds it.

mod causes;
mod diff;
mod renames;
mod security;
mod sides;
#[cfg(test)]
pub mod tests;
mod tree;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::catalog::Schemas;
use crate::forecast::Movement;
use crate::model::review::{Detail, PropertyChange, Review, SourceLine};
use crate::model::{Action, Address, Entry};
use crate::template::StackInputs;
use sides::Sides;

// A review is stored with each plan, so its size is bounded.
const CHANGES_PER_RESOURCE: usize = 60;
const VALUE_BYTES: usize = 256 * 1024;
const SECURITY_CHANGES: usize = 300;

/// A resource as the values view of a change set has it: `BeforeContext` and `AfterContext`.
/// It may hold `NoEcho` values in clear.
#[derive(Clone, Default)]
pub struct Reported {
    pub before: Option<serde_json::Value>,
    pub after: Option<serde_json::Value>,
}

/// Makes the review of what a change may really do. `after` is `None` where the stack is deleted. `reported` is by
/// address, and empty for a forecast.
pub fn review(
    before: Option<&StackInputs>,
    after: Option<&StackInputs>,
    entries: &[Entry],
    reported: &BTreeMap<Address, Reported>,
) -> Review {
    if entries.is_empty() {
        return Review::default();
    }
    let (stack, schemas) =
        (after.map(StackInputs::evaluate).unwrap_or_default(), Schemas::default());
    let sides = Sides::new(before, after, Movement::new(&stack, entries, &schemas));
    let (mut pairs, mut security) = (Vec::new(), Vec::new());
    for entry in entries {
        let pair = sides.pair(entry, reported.get(&entry.address));
        security.extend(security::changes(entry, pair.as_ref()));
        pairs.extend(pair.map(|pair| (entry, pair)));
    }
    let mut review = Review {
        renames: renames::renames(&pairs),
        feeds: sides.after.as_ref().map(|after| causes::feeds(&sides, after)).unwrap_or_default(),
        security,
        ..Review::default()
    };
    review.security.sort_by_key(|change| change.marks.is_empty());
    review.security_omitted = review.security.len().saturating_sub(SECURITY_CHANGES);
    review.security.truncate(SECURITY_CHANGES);

    for entry in entries {
        let causes = causes::causes(&sides, entry);
        let detail = Detail { place: place(&sides, entry), causes, ..Detail::default() };
        review.resources.insert(entry.address.clone(), detail);
    }
    // The values of replacements and updates explain most, so they get the room first.
    pairs.sort_by_key(|(entry, _)| (entry.action == Action::Delete, Reverse(entry.action)));
    let mut room = VALUE_BYTES;
    for (entry, pair) in pairs {
        let pair = pair.listed(entry, sides.reported(entry, reported.get(&entry.address)));
        let detail = review.resources.entry(entry.address.clone()).or_default();
        keep(detail, entry, diff::diff(&pair.before, &pair.after), &mut room);
    }
    review
}

fn keep(detail: &mut Detail, entry: &Entry, mut changes: Vec<PropertyChange>, room: &mut usize) {
    changes.sort_by_key(|change| !entry.forced_by.contains(change.attribute()));
    for change in changes {
        let values = change.before.iter().chain(&change.after);
        let bytes = change.path.len() + values.map(String::len).sum::<usize>();
        if detail.changes.len() < CHANGES_PER_RESOURCE && bytes <= *room {
            *room -= bytes;
            detail.changes.push(change);
        } else {
            detail.omitted += 1;
        }
    }
}

/// A deleted resource has no line left, so it gets the head of the section that it was in.
fn place(sides: &Sides, entry: &Entry) -> Option<SourceLine> {
    let after = sides.after.as_ref()?;
    if let Some(resource) = after.stack.resources.get(&entry.address) {
        let forcing = entry.forced_by.iter().find_map(|name| resource.properties.get(name));
        let line = forcing.map_or(resource.line, |property| property.line);
        return Some(SourceLine { file: resource.file.clone(), line });
    }
    let parent = after.side.children.get(&entry.address.parent());
    let template = parent.unwrap_or(&after.side.template);
    Some(SourceLine {
        file: template.file().to_owned(),
        line: template.root().field("Resources")?.line,
    })
}
