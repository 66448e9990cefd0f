//! The protections that a change takes away.

use serde_json::Value as Json;

use crate::catalog::{Effect, Fact};
use crate::forecast::{Prover, deletion_fate, loses_deletion_protection, replacement_fate};
use crate::model::impact::Protection;
use crate::model::{Action, Entry, Fate, StackSettings};
use crate::template::Resource;

/// Lists the protections that one resource loses, or may lose.
pub fn of_resource(prover: &Prover, entry: &Entry) -> Vec<Protection> {
    if !entry.may(Action::Update) && !entry.may(Action::Replace) {
        return Vec::new();
    }
    let written =
        prover.before.resources.get(&entry.address).zip(prover.after.resources.get(&entry.address));
    let is_believed = prover.before.is_as_written() && prover.after.is_as_written();
    let weakens = |name: &str, fate: fn(&Resource) -> Fate| match written {
        Some((was, is)) if fate(is) > fate(was) => true,
        // A policy that is not known counts as `Delete`, which the deployed one may not have been.
        Some((was, is)) if is_believed => {
            was.attribute(name).is_some_and(|it| !it.is_known())
                && fate(is) != Fate::Retained
                && entry.attributes.contains(name)
        }
        // What is written explains the entry, whatever a macro does.
        Some((was, is)) if fate(is) < fate(was) => false,
        Some(_) | None => entry.attributes.contains(name),
    };
    let all = [
        (Protection::DeletionPolicy, weakens("DeletionPolicy", deletion_fate)),
        (Protection::UpdateReplacePolicy, weakens("UpdateReplacePolicy", replacement_fate)),
        (
            Protection::Deletion,
            match written {
                Some((was, is)) if loses_deletion_protection(was, is) => true,
                _ if prover.sides(entry).is_some() => false,
                _ => entry.attributes.iter().any(|name| {
                    let is_edited = written.is_some_and(|(was, is)| {
                        is.resource_type == entry.resource_type
                            && was.property(name) != is.property(name)
                    });
                    !is_edited && Fact::says(&entry.resource_type, name, Effect::Protects)
                }),
            },
        ),
    ];
    all.into_iter().filter_map(|(protection, is_lost)| is_lost.then_some(protection)).collect()
}

/// Lists the protections that a stack loses when its settings become `effective`.
pub fn of_stack(deployed: &StackSettings, effective: &StackSettings) -> Vec<Protection> {
    let is_on = |settings: &StackSettings| settings.termination_protection == Some(true);
    let policies = deployed.stack_policy.as_ref().zip(effective.stack_policy.as_ref());
    let all = [
        (Protection::Termination, is_on(deployed) && !is_on(effective)),
        (Protection::StackPolicy, policies.is_some_and(|(was, is)| may_loosen(was, is))),
    ];
    all.into_iter().filter_map(|(protection, is_lost)| is_lost.then_some(protection)).collect()
}

/// Whether a new stack policy may allow an update that the old one did not. It cannot where it keeps
/// every denial and gains no other statement, or where the old one allowed everything.
fn may_loosen(was: &str, is: &str) -> bool {
    let [was, is] = [was, is].map(|policy| {
        let policy: Json = serde_json::from_str(policy).unwrap_or_default();
        let statements = &policy["Statement"];
        statements.as_array().cloned().unwrap_or_else(|| vec![statements.clone()])
    });
    let denies = |statement: &&Json| statement["Effect"] == "Deny";
    let is_all = |value: &Json, all: &str| *value == all || *value == serde_json::json!([all]);
    let allowed_all = was.iter().filter(|it| !denies(it)).any(|it| {
        is_all(&it["Action"], "Update:*")
            && is_all(&it["Resource"], "*")
            && it["Condition"].is_null()
    });
    was.iter().filter(denies).any(|denial| !is.contains(denial))
        || (!allowed_all && is.iter().filter(|it| !denies(it)).any(|grant| !was.contains(grant)))
}
