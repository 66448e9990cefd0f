//! From a change set's resource changes to entries.

use aws_sdk_cloudformation::types::{self as sdk, ResourceChange, ResourceTargetDefinition};

use crate::model::{Action, Address, Entry, Fate};

/// Converts one resource change. `stack` is the address of the stack that it is in.
pub fn entry(stack: &Address, change: &ResourceChange) -> Entry {
    let said = change.action().map_or("", sdk::ChangeAction::as_str);
    let replacement = change.replacement().map_or("", sdk::Replacement::as_str);
    let (action, certain, understood) = match (said, replacement) {
        ("Add", _) => (Action::Create, true, true),
        ("Remove", _) => (Action::Delete, true, true),
        ("Import", _) => (Action::Import, true, true),
        ("Modify", "True") => (Action::Replace, true, true),
        ("Modify" | "Dynamic", "True" | "Conditional") => (Action::Replace, false, true),
        ("Modify", "False") | ("SyncWithActual", "False" | "") => (Action::Update, true, true),
        ("Dynamic", "False" | "") => (Action::Update, false, true),
        (_, "False" | "") => (Action::Update, false, false),
        _ => (Action::Replace, false, false),
    };
    let address = stack.child(change.logical_resource_id().unwrap_or_default());
    let mut entry = Entry::new(address, change.resource_type().unwrap_or_default(), action);
    entry.certain = certain;
    entry.opaque = !understood;
    let targets = change.details().iter().filter_map(|detail| detail.target());
    if matches!(action, Action::Update | Action::Replace) {
        entry.attributes = targets.clone().filter_map(attribute).collect();
    }
    if action == Action::Replace {
        let forcing = targets
            .filter(|it| it.requires_recreation().is_some_and(|when| when.as_str() != "Never"));
        entry.forced_by = forcing.filter_map(attribute).collect();
        entry.milder.extend((!certain).then_some(Action::Update));
    }
    if entry.destroys_or_replaces() {
        entry.fate = fate(change);
    }
    entry
}

/// The property that changes, or else the attribute, such as `Metadata`.
fn attribute(target: &ResourceTargetDefinition) -> Option<String> {
    let name = target.name().filter(|name| !name.is_empty());
    name.or(target.attribute().map(|attribute| attribute.as_str())).map(str::to_owned)
}

/// What becomes of the old resource. Returns `None` where CloudFormation does not say.
fn fate(change: &ResourceChange) -> Option<Fate> {
    match change.policy_action()?.as_str() {
        "" => None,
        "Retain" | "ReplaceAndRetain" => Some(Fate::Retained),
        "Snapshot" | "ReplaceAndSnapshot" => Some(Fate::Snapshotted),
        _ => Some(Fate::Deleted),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cloudformation_says_maps_to_entries() {
        use Action::*;
        for (case, said, replacement, expected) in [
            ("an add is never a replacement", "Add", Some("True"), (Create, true, false)),
            ("remove", "Remove", None, (Delete, true, false)),
            ("import", "Import", None, (Import, true, false)),
            ("in place", "Modify", Some("False"), (Update, true, false)),
            ("replaced", "Modify", Some("True"), (Replace, true, false)),
            ("conditional", "Modify", Some("Conditional"), (Replace, false, false)),
            ("dynamic", "Dynamic", None, (Update, false, false)),
            ("dynamic replacement", "Dynamic", Some("True"), (Replace, false, false)),
            ("a modify that does not say", "Modify", None, (Update, false, true)),
            ("a new replacement value", "Modify", Some("Perhaps"), (Replace, false, true)),
            ("a new action", "Teleport", None, (Update, false, true)),
        ] {
            let change = ResourceChange::builder()
                .action(said.into())
                .set_replacement(replacement.map(Into::into));
            let entry = entry(&"Child".into(), &change.logical_resource_id("R").build());
            assert_eq!((entry.action, entry.certain, entry.opaque), expected, "{case}");
            assert_eq!(entry.address.as_str(), "Child/R");
        }
    }
}
