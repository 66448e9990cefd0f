//! What goes with a stack that is deleted, from AWS's own list of its resources.

use super::rules::deletion_fate;
use crate::model::{Action, Address, Entry, Fate};
use crate::template::EvaluatedStack;

/// A `delete` entry for each of `resources`, given with their types, that is inside `parent`.
/// `deployed` gives their policies, and a resource whose policy it does not tell counts as deleted.
pub fn removals<'a>(
    resources: impl IntoIterator<Item = (&'a Address, &'a String)>,
    deployed: &EvaluatedStack,
    parent: &Address,
) -> Vec<Entry> {
    let is_believed = deployed.is_as_written();
    let policy = |address: &Address| {
        deployed.resources.get(address).filter(|_| is_believed).map_or(Fate::Deleted, deletion_fate)
    };
    let mut entries: Vec<_> = resources
        .into_iter()
        .filter(|(address, _)| address.is_inside(parent))
        .map(|(address, resource_type)| {
            let mut holders = address.ancestors().filter(|it| it.is_inside(parent));
            let is_kept = holders.any(|it| policy(&it) == Fate::Retained);
            let fate = Some(if is_kept { Fate::Retained } else { policy(address) });
            Entry { fate, ..Entry::new(address.clone(), resource_type, Action::Delete) }
        })
        .collect();
    entries.sort_by(|a, b| a.address.cmp(&b.address));
    entries
}
