//! A new logical id is a delete and a create to CloudFormation, however alike the two are.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::sides::Pair;
use super::tree::{Fields, ValueTree};
use crate::catalog::{Effect, Fact};
use crate::model::review::Rename;
use crate::model::{Action, Entry};

/// The share of their values that two resources must have in common, in percent.
const ALIKE: usize = 50;

/// Pairs the deletes and creates that look like one resource under a new logical id.
pub fn renames(pairs: &[(&Entry, Pair)]) -> Vec<Rename> {
    let with = |action, side: fn(&Pair) -> &Fields| -> Vec<_> {
        // A hashed logical id is meant to change.
        let is_hashed =
            |it: &Entry| Fact::of(&it.resource_type).any(|fact| fact.effect == Effect::HashedId);
        let pairs = pairs.iter().filter(|(entry, _)| entry.action == action && !is_hashed(entry));
        pairs.map(|(entry, pair)| (*entry, leaves(side(pair)))).collect()
    };
    let created = with(Action::Create, |pair| &pair.after);
    let mut candidates = Vec::new();
    for (old, was) in with(Action::Delete, |pair| &pair.before) {
        for (new, is) in created.iter().filter(|(new, _)| new.resource_type == old.resource_type) {
            let shared = 200 * was.intersection(is).count();
            let likeness = shared.checked_div(was.len() + is.len()).unwrap_or(100);
            if likeness >= ALIKE {
                candidates.push((Reverse(likeness), &old.address, &new.address));
            }
        }
    }
    candidates.sort();
    let mut taken = BTreeSet::new();
    let mut renames = Vec::new();
    for (_, from, to) in candidates {
        if !taken.contains(from) && !taken.contains(to) {
            taken.extend([from, to]);
            renames.push(Rename { from: from.clone(), to: to.clone() });
        }
    }
    renames
}

fn leaves(fields: &Fields) -> BTreeSet<String> {
    fn walk(path: &str, tree: &ValueTree, leaves: &mut BTreeSet<String>) {
        for one in tree.each() {
            match one {
                ValueTree::Map(fields) => {
                    fields.iter().for_each(|(key, it)| walk(&format!("{path}.{key}"), it, leaves));
                }
                leaf => drop(leaves.insert(format!("{path}={}", leaf.label()))),
            }
        }
    }
    let mut leaves = BTreeSet::new();
    fields.iter().for_each(|(name, tree)| walk(name, tree, &mut leaves));
    leaves
}
