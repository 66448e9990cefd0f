//! The physical names that a stack's resources hold.

use std::collections::BTreeMap;

use super::rules::{deletion_fate, replacement_fate};
use crate::catalog::{Schema, name_property};
use crate::model::{Address, Fate, Problem, StackSettings};
use crate::template::{EvaluatedStack, Origin, Property, Resource, Unknown};

/// A resource that has a custom name.
pub struct Named<'a> {
    pub address: &'a Address,
    pub resource: &'a Resource,
    property: &'static str,
    pub name: &'a Property,
    /// A second resource of that name is sure to be refused.
    pub is_unique: bool,
}

/// Lists the custom-named resources whose names are known and may be shown, by type and name.
pub fn physical_names(stack: &EvaluatedStack) -> BTreeMap<(&str, String), Named<'_>> {
    let is_fixed = |it: &Unknown| matches!(&it.origin, Origin::Pseudo(_));
    let resources = stack.resources.iter().filter(|_| stack.is_as_written());
    let named = resources.filter_map(|(address, resource)| {
        let (property, is_unique) = name_property(&resource.resource_type)?;
        let name = resource.properties.get(property).filter(|Property { value, .. }| {
            !value.is_secret()
                && value.text() != Some("")
                && value.unknowns().into_iter().all(is_fixed)
        })?;
        // A pseudo parameter that is not known differs from one nested stack to the next.
        let stack = if name.value.is_known() { Address::default() } else { address.parent() };
        let key =
            (resource.resource_type.as_str(), stack.child(&name.value.to_string()).to_string());
        Some((key, Named { address, resource, property, name, is_unique }))
    });
    named.collect()
}

impl Named<'_> {
    /// Whether the stack imports it, and so creates nothing of that name.
    pub fn is_imported(&self, settings: &StackSettings) -> bool {
        settings.imports.contains_key(self.address.as_str())
    }

    /// Whether the resource outlives its place in the stack, which becomes `after`.
    pub fn is_retained(&self, after: &EvaluatedStack) -> bool {
        let successor = after.resources.get(self.address);
        Fate::Retained == successor.map_or(deletion_fate(self.resource), replacement_fate)
    }

    /// Makes a problem at the name's line, which is an error if the clash is sure.
    pub fn clash(&self, how: &str) -> Problem {
        let Self { address, resource, name, .. } = self;
        let message = format!("`{address}` takes the name `{}`, {how}", name.value);
        let is_sure = self.is_unique && resource.condition.is_none();
        if is_sure { Problem::error(message) } else { Problem::warning(message) }
            .at(&resource.file, name.line)
    }
}

/// Finds the names that pass to another logical id within one stack. CloudFormation creates before
/// it deletes, so the name is still taken.
pub fn passed_names(
    before: &EvaluatedStack,
    after: &EvaluatedStack,
    settings: &StackSettings,
) -> Vec<Problem> {
    let (held, wanted) = (physical_names(before), physical_names(after));
    let passed = wanted.iter().filter_map(|(key, new)| {
        let old = held.get(key).filter(|old| old.address != new.address)?;
        // One that stays in the stack may let go of its name first, unless a replacement ends it.
        let is_gone = !after.resources.contains_key(old.address);
        let holds_on = Schema::bundled(key.0)
            .is_some_and(|it| it.create_only.contains(old.property) && !it.deletes_first);
        (!new.is_imported(settings) && (is_gone || holds_on)).then(|| {
            new.clash(&format!(
                "which `{0}` still has when CloudFormation creates it. To keep the resource, keep \
                 the logical id `{0}`.",
                old.address
            ))
        })
    });
    passed.collect()
}
