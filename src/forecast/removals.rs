//! What goes with a stack that is deleted, from AWS's own list of its resources.

use super::diff::ancestors;
use super::rules::deletion_fate;
use crate::model::{Action, Entry, Fate};
use crate::planner::live::Inventory;
use crate::template::{EvaluatedStack, GapKind};

/// A `delete` entry for each resource in the stack at `parent`, at any depth, sorted by address.
/// `deployed` gives their policies, and a resource whose policy it does not tell counts as deleted.
pub fn removals(inventory: &Inventory, deployed: &EvaluatedStack, parent: &str) -> Vec<Entry> {
    let is_believed =
        !deployed.gaps.iter().any(|gap| matches!(gap.kind, GapKind::Rewritten | GapKind::TooLarge));
    let policy = |address: &str| {
        deployed.resources.get(address).filter(|_| is_believed).map_or(Fate::Deleted, deletion_fate)
    };
    let is_inside = |address: &str| parent.is_empty() || ancestors(address).any(|it| it == parent);
    let resources = inventory.values().flat_map(|stack| &stack.resources);
    let mut entries: Vec<_> = resources
        .filter(|(address, _)| is_inside(address))
        .map(|(address, resource_type)| {
            let mut holders = ancestors(address).filter(|it| is_inside(it));
            let is_kept = holders.any(|it| policy(it) == Fate::Retained);
            let fate = Some(if is_kept { Fate::Retained } else { policy(address) });
            Entry { fate, ..Entry::new(address, resource_type, Action::Delete) }
        })
        .collect();
    entries.sort_by(|a, b| a.address.cmp(&b.address));
    entries
}
