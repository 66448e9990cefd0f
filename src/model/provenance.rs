//! Where a member's known inputs were read, and what earlier applies left to be read.
//!
//! None of this is in the digest. It decides whether a value may fill a hole: see [`super::covers`].

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Digest, Hole, LookupKey, MemberPlan, MemberState, SharedValue, Spec, StackKey};

/// A hash of one value together with the stack and the name under which it is offered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ValueHash(Digest);

impl ValueHash {
    pub fn new(stack: &StackKey, name: &SharedValue, value: &str) -> Self {
        Self(Digest::of("stackgate.value.v1", &(stack, name, value)))
    }

    /// The hash of each of a stack's outputs.
    pub fn of_outputs(stack: &StackKey, outputs: &BTreeMap<String, String>) -> BTreeSet<Self> {
        let hash = |(name, value): (&String, &String)| {
            Self::new(stack, &SharedValue::Output(name.clone()), value)
        };
        outputs.iter().map(hash).collect()
    }
}

/// The member and the name that one known input was read from, with the value that was found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueOrigin {
    /// The hole that the input would be if its value were not known.
    pub source: Hole,
    pub value: ValueHash,
    /// The value is not deployed yet, but follows from the source's own plan.
    #[serde(default)]
    pub is_computed: bool,
}

impl ValueOrigin {
    pub fn new(source: &Hole, value: &str) -> Self {
        let value = ValueHash::new(&source.stack, &source.reads, value);
        Self { source: source.clone(), value, is_computed: false }
    }
}

/// The origin of each input that comes from another member, keyed as in [`Spec`]. Each item of a
/// list has its own, under [`Self::item_key`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    pub parameters: BTreeMap<String, ValueOrigin>,
    pub lookups: BTreeMap<LookupKey, ValueOrigin>,
}

impl Provenance {
    /// The key of one item of a list parameter. No parameter can have it as its name.
    pub fn item_key(parameter: &str, index: usize) -> String {
        format!("{parameter}[{index}]")
    }
    /// The origins of parameters and lookups alike.
    pub fn origins(&self) -> impl Iterator<Item = &ValueOrigin> {
        self.parameters.values().chain(self.lookups.values())
    }
}

/// The record of one member's successful apply: what was executed, and the values that it left.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub spec: Spec,
    pub provenance: Provenance,
    pub values: BTreeSet<ValueHash>,
}

impl Receipt {
    /// Adds the receipts of one apply's members, unless an earlier attempt has added them.
    pub fn add_all(receipts: &mut Vec<Self>, members: &[MemberPlan]) {
        let mut new: Vec<_> = members.iter().filter_map(Self::of).collect();
        new.retain(|receipt| !receipts.contains(receipt));
        receipts.extend(new);
    }

    /// Returns `None` unless the member was applied and left something for others to read.
    fn of(member: &MemberPlan) -> Option<Self> {
        let MemberState::Applied { spec, outcome } = &member.state else { return None };
        let receipt = Self {
            spec: spec.clone(),
            provenance: member.provenance.clone(),
            values: outcome.values.clone(),
        };
        (!receipt.values.is_empty()).then_some(receipt)
    }
}
