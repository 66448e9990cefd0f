//! Whether a resource that was given a secret can hand it back, through `Ref` or an attribute.
//!
//! There are three rules, from the narrowest to the widest. The more it costs to mask a harmless
//! value, and the more is known, the narrower the rule.

use std::collections::BTreeSet;

use crate::catalog::is_custom;
use crate::forecast::offered_values;
use crate::model::Address;
use crate::template::{EvaluatedStack, Origin, Property, StackInputs, Value};

/// Returns the names of a side's outputs and SSM parameters that are made from a secret.
///
/// Digests bind this rule, and what it masks is masked in every stack downstream. So it follows
/// only the properties that a resource is likely to return: an attribute may repeat the property of
/// its name, a `Ref` may be a name, and a custom resource or a nested stack may return anything.
pub fn published_secrets(side: &StackInputs) -> BTreeSet<String> {
    let stack = side.with_includes().as_ref().unwrap_or(side).evaluate();
    let secret = offered_values(&stack).filter(|(_, value)| returns_a_secret(&stack, value));
    secret.map(|(name, _)| name.to_owned()).collect()
}

fn returns_a_secret(stack: &EvaluatedStack, value: &Value) -> bool {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![value]);
    while let Some(value) = pending.pop() {
        if value.is_secret() {
            return true;
        }
        let origins = value.unknowns().into_iter().map(|it| &it.origin);
        for origin in origins.filter(|it| seen.insert(*it)) {
            let Some(resource) = origin.resource().and_then(|it| stack.resources.get(it)) else {
                continue;
            };
            let noun = resource.resource_type.rsplit("::").next();
            let returns = |name: &str| {
                is_custom(&resource.resource_type)
                    || matches!(origin, Origin::Attribute(_, it) if it == name || it.starts_with("Outputs."))
                    || name == "Name"
                    || noun == name.strip_suffix("Name")
            };
            let returned = resource.properties.iter().filter(|(name, _)| returns(name));
            pending.extend(returned.map(|(_, it)| &it.value));
        }
    }
    false
}

/// The resources that hold a secret, or that read a holder, however indirectly.
///
/// This is the rule for what AWS says about a change: its values and its reasons.
pub(super) struct Holders {
    pub addresses: BTreeSet<Address>,
    is_secret: fn(&Value) -> bool,
}

impl Holders {
    pub fn of(stack: &EvaluatedStack, is_secret: fn(&Value) -> bool) -> Self {
        let mut holders = Self { addresses: BTreeSet::new(), is_secret };
        loop {
            let known = holders.addresses.len();
            for (address, resource) in &stack.resources {
                if !holders.addresses.contains(address)
                    && resource.properties.values().any(|property| holders.reach(property))
                {
                    holders.addresses.insert(address.clone());
                }
            }
            if holders.addresses.len() == known {
                return holders;
            }
        }
    }

    /// Whether the property is a secret, or reads a holder.
    pub fn reach(&self, property: &Property) -> bool {
        let mut read = property.reads.iter().filter_map(Origin::resource);
        (self.is_secret)(&property.value) || read.any(|it| self.addresses.contains(it))
    }
}

/// Whether a property of a deployed stack may hold a secret, where `masked` names the parameters
/// that may.
///
/// This is the rule for drift, which knows none of the stack's inputs. So any resource may hand
/// back any secret of its stack.
pub(super) fn may_repeat_any(property: &Property, masked: &BTreeSet<String>) -> bool {
    property.value.is_secret()
        || property.references.iter().any(|origin| match origin {
            Origin::Parameter(name) => masked.contains(name),
            other => other.resource().is_some() && !masked.is_empty(),
        })
}
