//! The changes that need `--destructive`, and those that a snapshot makes safe.

use std::collections::BTreeSet;
use std::fmt;

use super::rules::{Rule, Rules};
use crate::catalog::{NESTED_STACK, SnapshotKind, has_snapshot_policy, holds_data};
use crate::config::OnReplace;
use crate::model::{Action, Address, Entry, Fate, MemberPlan, Operation, Spec};

/// Something in a member's plan that needs `--destructive`. It is shown as a clause that reads on
/// from the member's name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Risk {
    /// The stack with this name exists, and is not one of the default branch's members.
    TakesOver(String),
    DeletesStack(String),
    /// What happens to the resource at `address` cannot be read.
    Opaque {
        address: Address,
        on_replace: OnReplace,
    },
    /// Data may be lost, and `snapshot-first` cannot snapshot this type.
    NoSnapshot(Entry),
    /// A resource is replaced under `on_replace: block`, or one that holds data is deleted.
    Destroys(Entry),
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let does = |Entry { address, resource_type, action, certain, .. }: &Entry| {
            let verb = if *certain { format!("{action}s") } else { format!("may {action}") };
            format!("{verb} `{address}` (`{resource_type}`)")
        };
        match self {
            Self::TakesOver(stack) => {
                write!(f, "takes over the stack `{stack}`, which the default branch does not name")
            }
            Self::DeletesStack(stack) => write!(f, "deletes the stack `{stack}`"),
            Self::Opaque { address, on_replace } => {
                let unsaved = match on_replace {
                    OnReplace::SnapshotFirst => {
                        ", so `snapshot-first` cannot snapshot what it may delete"
                    }
                    OnReplace::Block | OnReplace::Allow => "",
                };
                write!(f, "does something to `{address}` that cannot be read{unsaved}")
            }
            Self::NoSnapshot(entry) => write!(
                f,
                "{}, which `snapshot-first` cannot snapshot (`{}Policy: {}` would keep its data)",
                does(entry),
                if entry.action == Action::Delete { "Deletion" } else { "UpdateReplace" },
                if has_snapshot_policy(&entry.resource_type) { "Snapshot" } else { "Retain" },
            ),
            Self::Destroys(entry) => f.write_str(&does(entry)),
        }
    }
}

/// Whether an entry's resource holds data. An instance of a database cluster holds none itself.
pub fn entry_holds_data(member: &MemberPlan, entry: &Entry) -> bool {
    holds_data(&entry.resource_type) && !member.cluster_members.contains(&entry.address)
}

/// Whether the entry may delete or replace its resource, with no copy kept by CloudFormation.
fn keeps_no_copy(entry: &Entry) -> bool {
    let kept = match entry.fate {
        Some(Fate::Retained) => true,
        Some(Fate::Snapshotted) => has_snapshot_policy(&entry.resource_type),
        Some(Fate::Deleted) | None => false,
    };
    entry.destroys_or_replaces() && !kept
}

/// Lists what is destructive about a member's spec. `created` has the ids of the stacks that the
/// pull request itself created.
pub fn risks(
    member: &MemberPlan,
    spec: &Spec,
    rules: &Rules,
    created: &BTreeSet<String>,
) -> Vec<Risk> {
    let mut risks = Vec::new();
    let foreign = spec.deployed.as_ref().is_some_and(|stack| !created.contains(&stack.stack_id));
    if foreign && !rules.is_named() {
        risks.push(Risk::TakesOver(spec.stack.name.clone()));
    }
    if spec.operation == Operation::Destroy {
        risks.push(Risk::DeletesStack(spec.stack.name.clone()));
    }
    let entries = spec.entries.iter();
    risks.extend(
        entries.filter_map(|entry| rules.iter().find_map(|rule| risk(member, entry, rule))),
    );
    risks
}

fn risk(member: &MemberPlan, entry: &Entry, rule: Rule) -> Option<Risk> {
    let Entry { address, resource_type, action, .. } = entry;
    if entry.opaque {
        return Some(Risk::Opaque { address: address.clone(), on_replace: rule.on_replace() });
    }
    let free = rule.environment.replace_freely.contains(resource_type);
    // What a deleted nested stack holds has entries of its own.
    let is_listed_inside = resource_type == NESTED_STACK && *action == Action::Delete;
    let unprotected = entry_holds_data(member, entry)
        && keeps_no_copy(entry)
        && SnapshotKind::of(resource_type).is_none()
        && !is_listed_inside;
    if rule.on_replace() == OnReplace::SnapshotFirst
        && unprotected
        && (!free || *action == Action::Delete)
    {
        return Some(Risk::NoSnapshot(entry.clone()));
    }
    let deletes = *action == Action::Delete
        && entry_holds_data(member, entry)
        && entry.fate != Some(Fate::Retained);
    let replaces = entry.may(Action::Replace) && rule.on_replace() == OnReplace::Block && !free;
    (deletes || replaces).then(|| Risk::Destroys(entry.clone()))
}

/// The addresses to snapshot first.
pub fn snapshots(spec: &Spec, rules: &Rules) -> BTreeSet<Address> {
    let wanted = rules.iter().any(|rule| rule.on_replace() == OnReplace::SnapshotFirst);
    let at_risk =
        |entry: &&Entry| keeps_no_copy(entry) && SnapshotKind::of(&entry.resource_type).is_some();
    spec.entries.iter().filter(|_| wanted).filter(at_risk).map(|e| e.address.clone()).collect()
}
