//! What a nested stack's change set overstates.
//!
//! CloudFormation plans a child before it knows the values that the parent takes from resources or
//! imports. It gives the child a placeholder for each, which differs from the deployed value, and so
//! it lists every reader as changed.

use std::collections::BTreeSet;

use super::diff::Diff;
use crate::catalog::{NESTED_STACK, Schemas, is_nested_stack};
use crate::model::{Action, Address, Entry};
use crate::template::{EvaluatedStack, Lookup, Origin, Property};

/// Whether a nested stack may be given a placeholder.
pub fn may_pass_placeholders(stack: &EvaluatedStack) -> bool {
    !stack.gaps.is_empty() || stack.resources.keys().any(|it| passed(stack, it).next().is_some())
}

/// The origins of the placeholders that the nested stack at this address is given.
fn passed<'a>(stack: &'a EvaluatedStack, address: &Address) -> impl Iterator<Item = &'a Origin> {
    let child = stack.resources.get(address).filter(|it| is_nested_stack(&it.resource_type));
    let reads = child.and_then(|it| it.properties.get("Parameters")).map(|it| &it.references);
    reads.into_iter().flatten().filter(|origin| match origin {
        Origin::Ref(_) | Origin::Attribute(..) => true,
        Origin::Lookup(lookup) => !matches!(lookup, Lookup::Ssm(_)),
        Origin::Parameter(_) | Origin::Pseudo(_) => false,
    })
}

/// The origins of the placeholders that a property of the resource at this address reads.
pub(super) fn placeholders<'a>(
    stack: &'a EvaluatedStack,
    address: &Address,
    property: &Property,
) -> Vec<&'a Origin> {
    let mut origins = Vec::new();
    for parent in address.ancestors() {
        origins
            .extend(passed(stack, &parent).filter(|it| property.reads.binary_search(it).is_ok()));
    }
    origins
}

/// Whether a property in a nested stack reads an SSM parameter. Only the child's change set can tell
/// whether that has moved, since its deployed value is not read.
pub(super) fn may_move_unseen(address: &Address, property: &Property) -> bool {
    address.ancestors().next().is_some()
        && property.reads.iter().any(|it| matches!(it, Origin::Lookup(Lookup::Ssm(_))))
}

/// Finds the entries that may be listed for placeholders alone: each of the attributes that `names`
/// gives reads a placeholder, or another such entry.
fn suspects<'e>(
    after: &EvaluatedStack,
    entries: &'e [Entry],
    names: impl Fn(&Entry) -> &BTreeSet<String>,
) -> BTreeSet<&'e Address> {
    let mut found = BTreeSet::new();
    loop {
        let is_explained = |entry: &Entry, name: &String| {
            let resource = after.resources.get(&entry.address);
            resource.and_then(|it| it.field(name)).is_some_and(|property| {
                let mut read = property.reads.iter().filter_map(Origin::resource);
                !may_move_unseen(&entry.address, property)
                    && (read.any(|it| found.contains(it))
                        || !placeholders(after, &entry.address, property).is_empty())
            })
        };
        let is_suspect = |entry: &&Entry| {
            !names(entry).is_empty() && names(entry).iter().all(|name| is_explained(entry, name))
        };
        let next = BTreeSet::from_iter(entries.iter().filter(is_suspect).map(|it| &it.address));
        if next.len() == found.len() {
            return found;
        }
        found = next;
    }
}

/// Makes each replacement uncertain that may rest on placeholders alone, unless the templates are
/// sure of it too. Whether it is an echo is then proved as for any other entry.
pub fn doubt_placeholders(before: &EvaluatedStack, after: &EvaluatedStack, entries: &mut [Entry]) {
    let is_sure = |entry: &Entry| entry.action == Action::Replace && entry.certain;
    let doubted = suspects(after, entries, |entry| &entry.forced_by);
    let mut doubted: BTreeSet<Address> = doubted.into_iter().cloned().collect();
    if doubted.is_empty() {
        return;
    }
    for local in Diff::of(before, after, &Schemas::default(), false).into_entries() {
        if is_sure(&local) {
            doubted.remove(&local.address);
        }
    }
    let is_edited = |entry: &Entry| {
        let [was, is] = [before, after].map(|it| it.resources.get(&entry.address));
        entry.forced_by.iter().any(|name| {
            let [was, is] = [was, is].map(|it| Some(&it?.field(name)?.value));
            was != is
        })
    };
    let is_doubted = |it: &Entry| is_sure(it) && doubted.contains(&it.address) && !is_edited(it);
    for entry in entries.iter_mut().filter(|it| is_doubted(it)) {
        entry.certain = false;
        entry.milder.insert(Action::Update);
    }
}

/// Whether a change set lists nothing but the readers of placeholders, and its nested stacks as such.
pub fn lists_only_placeholders(after: &EvaluatedStack, entries: &[Entry]) -> bool {
    let suspects = suspects(after, entries, |entry| &entry.attributes);
    entries.iter().all(|entry| {
        let reads_child = |name: &String| {
            let property = after.resources.get(&entry.address).and_then(|it| it.field(name));
            let mut read = property.into_iter().flat_map(|it| &it.references);
            read.any(|it| matches!(it, Origin::Attribute(_, name) if name.starts_with("Outputs.")))
        };
        suspects.contains(&entry.address)
            || (entry.resource_type == NESTED_STACK && entry.action == Action::Update)
            || (!entry.attributes.is_empty() && entry.attributes.iter().all(reads_child))
    })
}
