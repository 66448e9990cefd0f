//! The changes that need `--destructive`, and those that a snapshot makes safe.

use std::collections::BTreeSet;

use super::rules::{Rule, Rules};
use crate::catalog::{NESTED_STACK, SnapshotKind, has_snapshot_policy, holds_data};
use crate::config::OnReplace;
use crate::model::{Action, Entry, Fate, MemberPlan, Operation, Spec};

/// As [`holds_data`], for one of a member's entries. An instance of a cluster holds none itself.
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

/// What is destructive about a member's spec, each as a clause. `created` holds stack ids.
pub fn risks(
    member: &MemberPlan,
    spec: &Spec,
    rules: &Rules,
    created: &BTreeSet<String>,
) -> Vec<String> {
    let mut risks = Vec::new();
    let foreign = spec.deployed.as_ref().is_some_and(|stack| !created.contains(&stack.stack_id));
    if foreign && !rules.is_named() {
        risks.push(format!(
            "takes over the stack `{}`, which the default branch does not name",
            spec.stack.name
        ));
    }
    if spec.operation == Operation::Destroy {
        risks.push(format!("deletes the stack `{}`", spec.stack.name));
    }
    let entries = spec.entries.iter();
    risks.extend(
        entries.filter_map(|entry| rules.iter().find_map(|rule| risk(member, entry, rule))),
    );
    risks
}

fn risk(member: &MemberPlan, entry: &Entry, rule: Rule) -> Option<String> {
    let Entry { address, resource_type, action, .. } = entry;
    let verb = if entry.certain { format!("{action}s") } else { format!("may {action}") };
    let clause = format!("{verb} `{address}` (`{resource_type}`)");
    if entry.opaque {
        let unsaved = match rule.on_replace() {
            OnReplace::SnapshotFirst => ", so `snapshot-first` cannot snapshot what it may delete",
            OnReplace::Block | OnReplace::Allow => "",
        };
        return Some(format!("does something to `{address}` that cannot be read{unsaved}"));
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
        let policy = if *action == Action::Delete { "Deletion" } else { "UpdateReplace" };
        let keep = if has_snapshot_policy(resource_type) { "Snapshot" } else { "Retain" };
        return Some(format!(
            "{clause}, which `snapshot-first` cannot snapshot (`{policy}Policy: {keep}` would \
             keep its data)"
        ));
    }
    let deletes = *action == Action::Delete
        && entry_holds_data(member, entry)
        && entry.fate != Some(Fate::Retained);
    let replaces = entry.may(Action::Replace) && rule.on_replace() == OnReplace::Block && !free;
    (deletes || replaces).then_some(clause)
}

/// The addresses to snapshot first.
pub fn snapshots(spec: &Spec, rules: &Rules) -> BTreeSet<String> {
    let wanted = rules.iter().any(|rule| rule.on_replace() == OnReplace::SnapshotFirst);
    let at_risk =
        |entry: &&Entry| keeps_no_copy(entry) && SnapshotKind::of(&entry.resource_type).is_some();
    spec.entries.iter().filter(|_| wanted).filter(at_risk).map(|e| e.address.clone()).collect()
}
