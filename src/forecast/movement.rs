//! Whether a resource's `Ref` or attribute may get another value.

use std::collections::BTreeMap;

use crate::catalog::{
    Clause, Effect, Fact, SAM_LAYER, Schemas, Test, is_custom, is_module, is_sam,
};
use crate::model::{Action, Entry};
use crate::template::{EvaluatedStack, Origin, Resource};

/// A change, as seen by whatever reads its resources.
pub struct Movement<'a> {
    after: &'a EvaluatedStack,
    entries: BTreeMap<&'a str, &'a Entry>,
    schemas: &'a Schemas,
}

impl<'a> Movement<'a> {
    /// `entries` must be all that the change does.
    pub fn new(
        after: &'a EvaluatedStack,
        entries: impl IntoIterator<Item = &'a Entry>,
        schemas: &'a Schemas,
    ) -> Self {
        let entries = entries.into_iter().map(|entry| (entry.address.as_str(), entry)).collect();
        Self { after, entries, schemas }
    }

    /// Returns the entry at an address.
    pub fn entry(&self, address: &str) -> Option<&'a Entry> {
        self.entries.get(address).copied()
    }

    /// Whether any entry's address starts with `start` and is not `except`.
    pub(super) fn has_entry_like(&self, start: &str, except: &str) -> bool {
        let mut alike = self.entries.range(start..).take_while(|(it, _)| it.starts_with(start));
        alike.any(|(it, _)| *it != except)
    }

    /// Whether the value may move. One that comes from no resource does not.
    pub fn moves(&self, origin: &Origin) -> bool {
        let Some(address) = origin.resource() else { return false };
        let is_in_place =
            |it: &Entry| it.action == Action::Update && it.milder.is_empty() && !it.opaque;
        if address.ancestors().filter_map(|it| self.entry(&it)).any(|it| !is_in_place(it))
            || self.generated_from(origin).is_some_and(|stem| self.has_entry_like(stem, address))
        {
            return true;
        }
        match (self.entry(address), origin) {
            (None, _) => false,
            (Some(entry), _) if !is_in_place(entry) => true,
            (Some(entry), Origin::Attribute(_, name)) => !is_fixed(self.schemas, entry, name),
            (Some(entry), _) => says(entry, "Ref", Effect::Moves),
        }
    }

    /// A transform names what it makes after what it was made from: `Api.Stage` is `ApiProdStage`,
    /// and a layer is `Layer` with a hash. This gives the start of such names.
    fn generated_from<'o>(&self, origin: &'o Origin) -> Option<&'o str> {
        let address = origin.resource()?;
        let Some(Resource { resource_type, .. }) = self.after.resources.get(address) else {
            return address.split('.').next();
        };
        let is_part = matches!(origin, Origin::Attribute(_, name) if name != "Arn");
        let is_generated = resource_type == SAM_LAYER
            || is_module(resource_type)
            || (is_sam(resource_type) && is_part);
        is_generated.then_some(address.as_str())
    }
}

/// Whether the catalogue has a row with this effect for an attribute, which this update may meet.
pub(super) fn says(entry: &Entry, attribute: &str, effect: Effect) -> bool {
    let may_hold = |it: &Clause| {
        it.test != Test::Differs
            || entry.attributes.is_empty()
            || entry.attributes.contains(it.path[0])
    };
    let mut rows = Fact::of(&entry.resource_type).filter(|row| row.conditions.iter().all(may_hold));
    rows.any(|row| row.effect == effect && row.is_about(attribute))
}

/// Whether an attribute keeps its value through this update in place.
pub(super) fn is_fixed(schemas: &Schemas, entry: &Entry, attribute: &str) -> bool {
    let resource_type = entry.resource_type.as_str();
    let says = |effect| says(entry, attribute, effect);
    let Some(schema) = schemas.get(resource_type).filter(|_| !is_custom(resource_type)) else {
        return false;
    };
    let noun = resource_type.rsplit("::").next().unwrap_or_default();
    match attribute.strip_prefix(noun).unwrap_or(attribute) {
        _ if says(Effect::Moves) || says(Effect::AlwaysMoves) => false,
        // The path is part of the ARN of an IAM user or group, and can change in place.
        "Arn" | "ARN" => !entry
            .attributes
            .iter()
            .any(|it| it == "Path" || it == "Name" || it.strip_prefix(noun) == Some("Name")),
        "Id" => true,
        _ => {
            schema.create_only.contains(attribute)
                || (schema.identifier.contains(attribute) && !entry.attributes.contains(attribute))
                || says(Effect::Fixed)
        }
    }
}
