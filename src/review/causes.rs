//! Why a resource changes although it was not edited, and what feeds other stacks.

use std::collections::{BTreeMap, BTreeSet};

use super::sides::Sides;
use crate::forecast::offered_values;
use crate::masking::MaskedSide;
use crate::model::review::{Cause, CauseOrigin};
use crate::model::{Action, Address, Entry};
use crate::template::{self, Given, Lookup, Property, StackInputs, Value, ssm_references};

const KEPT: usize = 4;

/// Lists what makes an entry's attributes change, the most telling first.
pub fn causes(sides: &Sides, entry: &Entry) -> Vec<Cause> {
    let (Some(before), Some(after)) = (&sides.before, &sides.after) else { return Vec::new() };
    let Some(resource) = after.resource(entry) else { return Vec::new() };
    // Only what forces a replacement explains it.
    let attributes = match entry.action {
        Action::Replace if !entry.forced_by.is_empty() => &entry.forced_by,
        _ => &entry.attributes,
    };
    let mut causes = Vec::new();
    for attribute in attributes {
        let Some(Property { reads, value, .. }) = resource.field(attribute) else { continue };
        let mut reads = BTreeSet::from_iter(reads.iter().cloned());
        value.any(&mut |part| {
            let names = ssm_references(part.text().unwrap_or_default());
            reads.extend(names.map(|it| template::Origin::Lookup(Lookup::Ssm(it.to_owned()))));
            false
        });

        let is_nameable = |origin: &CauseOrigin| {
            !matches!(origin, CauseOrigin::Lookup(_)) || !after.may_name_a_secret(&reads)
        };
        let origins = reads.iter().filter_map(|it| moved(sides, &before.side, &after.side, it));
        let origins = origins.filter(is_nameable);
        causes.extend(origins.map(|origin| Cause { attribute: attribute.clone(), origin }));
    }
    // An attribute of a resource that is updated in place seldom really moves. A reference to a
    // new resource is an edit, which needs no explaining.
    let action = |cause: &Cause| match &cause.origin {
        CauseOrigin::Resource(address) => sides.action(address),
        CauseOrigin::Parameter(_) | CauseOrigin::Lookup(_) => None,
    };
    causes.retain(|cause| action(cause) != Some(Action::Create));
    causes.sort_by_key(|cause| {
        action(cause).map_or(1, |it| if it == Action::Replace { 0 } else { 2 })
    });
    causes.dedup();
    causes.truncate(KEPT);
    causes
}

fn moved(
    sides: &Sides,
    before: &StackInputs,
    after: &StackInputs,
    read: &template::Origin,
) -> Option<CauseOrigin> {
    match read {
        template::Origin::Parameter(name) => {
            differs(parameter(before, name).as_ref(), parameter(after, name).as_ref())
                .then(|| CauseOrigin::Parameter(name.clone()))
        }
        template::Origin::Lookup(lookup) => {
            let (Lookup::Export(name)
            | Lookup::Ssm(name)
            | Lookup::StackOutput { output: name, .. }) = lookup;
            differs(before.lookups.get(lookup), after.lookups.get(lookup))
                .then(|| CauseOrigin::Lookup(name.clone()))
        }
        _ => read
            .resource()
            .filter(|_| sides.moves(read))
            .map(|it| CauseOrigin::Resource(it.clone())),
    }
}

fn parameter(side: &StackInputs, name: &str) -> Option<Given> {
    let default = || side.template.parameters().get(name)?.default.clone().map(Given::Known);
    side.parameters.get(name).cloned().or_else(default)
}

fn differs(before: Option<&Given>, after: Option<&Given>) -> bool {
    let is = after.and_then(Given::expose);
    matches!(after, Some(Given::Unknown { .. }))
        || (is.is_some() && before == Some(&Given::Kept))
        || before.and_then(Given::expose).zip(is).is_some_and(|(was, is)| was != is)
}

/// Lists the changing resources under each output and SSM parameter.
pub fn feeds(sides: &Sides, after: &MaskedSide) -> BTreeMap<String, BTreeSet<Address>> {
    let under = |value: &Value| -> BTreeSet<Address> {
        let origins = value.unknowns().into_iter().map(|unknown| &unknown.origin);
        origins.filter(|it| sides.moves(it)).filter_map(|it| it.resource().cloned()).collect()
    };
    let feeds = offered_values(&after.stack).map(|(name, value)| (name.to_owned(), under(value)));
    feeds.filter(|(_, addresses)| !addresses.is_empty()).collect()
}
