//! What a resource's type says about replacing it, and about what is left afterwards.

use std::collections::BTreeSet;

use super::compare::Differs;
use crate::catalog::{
    CLUSTER_PROPERTY, Schema, has_snapshot_policy, is_db_instance, snapshots_by_default,
};
use crate::model::Fate;
use crate::template::{Origin, Resource, Value};

/// Whether a property that changes replaces the resource. Without a rule, it may. `differs_at` says
/// whether the part of the property at a path changes.
pub(super) fn replaces(
    schema: Option<&Schema>,
    property: &str,
    changed: Differs,
    differs_at: impl Fn(&[&str]) -> Differs,
) -> Differs {
    let Some(schema) = schema.filter(|schema| schema.properties.contains(property)) else {
        return Differs::Maybe;
    };
    let under = |paths: &BTreeSet<String>| {
        Differs::worst(paths.iter().map(|path| match path.split('/').collect::<Vec<_>>()[..] {
            [name] if name == property => changed,
            [name, ref rest @ ..] if name == property => differs_at(rest).min(changed),
            _ => Differs::No,
        }))
    };
    under(&schema.create_only)
        .max(under(&schema.conditional).doubted())
        .max(Differs::maybe(!schema.updatable))
}

/// Whether a resource is surely an instance of a database cluster, which holds the data for it.
pub fn is_cluster_member(resource: &Resource) -> bool {
    fn is_filled(value: &Value) -> bool {
        match value {
            Value::If(parts) => parts[1..].iter().all(is_filled),
            Value::Concat(parts) => parts.iter().any(is_filled),
            Value::Unknown(unknown) => !matches!(unknown.origin, Origin::Parameter(_)),
            _ => value.expose().is_some_and(|text| !text.is_empty()),
        }
    }
    is_db_instance(&resource.resource_type)
        && resource.property(CLUSTER_PROPERTY).is_some_and(is_filled)
}

/// Says what becomes of a resource that is removed from its stack.
pub fn deletion_fate(resource: &Resource) -> Fate {
    let snapshots =
        snapshots_by_default(&resource.resource_type, resource.property(CLUSTER_PROPERTY));
    let default = if snapshots { Fate::Snapshotted } else { Fate::Deleted };
    fate(resource, resource.attribute("DeletionPolicy"), default)
}

/// Says what becomes of the old resource in a replacement.
pub fn replacement_fate(resource: &Resource) -> Fate {
    fate(resource, resource.attribute("UpdateReplacePolicy"), Fate::Deleted)
}

fn fate(resource: &Resource, policy: Option<&Value>, default: Fate) -> Fate {
    match policy {
        None | Some(Value::Absent) => default,
        Some(Value::If(parts)) => {
            fate(resource, Some(&parts[1]), default).max(fate(resource, Some(&parts[2]), default))
        }
        Some(policy) => match policy.expose() {
            Some("Retain" | "RetainExceptOnCreate") => Fate::Retained,
            Some("Snapshot") if has_snapshot_policy(&resource.resource_type) => Fate::Snapshotted,
            _ => Fate::Deleted,
        },
    }
}
