//! What a plan's entries will really do. It is stored beside the spec, and no digest binds it: add
//! fields with defaults.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Address, Entry};

/// Stands for the stack as a whole among the addresses that need `--destructive`.
pub const WHOLE_STACK: &str = "(stack)";

/// How much one entry can hurt. The variants go from mildest to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Impact {
    /// CloudFormation lists it, but every value that it reads provably stays.
    Echo,
    /// It creates, imports or updates in place.
    Change,
    /// It replaces what is replaced by design.
    Routine,
    /// It is in place, but restarts or rolls something.
    Interruption,
    /// It deletes something that holds no data, or leaves it behind.
    Removal,
    Replacement,
    /// It may delete or replace something that is not known to hold no data, or cannot be read.
    DataLoss,
}

/// All that is known of what one member's plan does, beyond its spec.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Impacts {
    /// An entry that has none is taken at its word.
    pub entries: BTreeMap<Address, Assessment>,
    /// The protections of the stack as a whole that are taken away.
    pub unprotects: Vec<Protection>,
    /// The addresses that need `--destructive`, under the rules that it was last judged by.
    pub destructive: BTreeSet<Address>,
}

/// What one entry does. All but its `judgement` follows from the templates, whatever the rules.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assessment {
    /// What is left of the entry after all that the templates prove.
    pub proved: Remainder,
    /// What is left of it if AWS's documentation is believed as well.
    pub documented: Remainder,
    /// What the documentation says of the `documented` entry.
    pub behaviour: Option<Behaviour>,
    /// It is an instance of a database cluster, which holds its data.
    pub in_cluster: bool,
    /// It is a custom resource whose provider does not change.
    pub keeps_provider: bool,
    /// The other half, where a delete and a create are one new version under a hashed logical id.
    pub counterpart: Option<Address>,
    pub unprotects: Vec<Protection>,
    /// The templates do not say what it is on both sides, so `unprotects` is what may be lost.
    pub is_unwritten: bool,
    pub stack_set: Option<StackSetChange>,
    pub judgement: Option<Judgement>,
}

/// What an environment's rules make of an [`Assessment`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Judgement {
    pub impact: Impact,
    /// The rules believe the documentation where CloudFormation says "conditional".
    pub is_settled: bool,
}

/// The part of an entry that may really happen.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Remainder {
    #[default]
    All,
    /// It has fewer attributes than are listed, or is surely not replaced.
    Part(Box<Entry>),
    Nothing,
}

/// What the documentation says that a change does, for people to read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Behaviour {
    pub impact: Impact,
    /// A verb phrase that reads on into the resource's name, such as `Restarts`.
    pub lead: String,
    /// A sentence, or empty.
    pub detail: String,
}

/// Something that keeps a resource or a stack from being deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Protection {
    #[display("the `DeletionPolicy`")]
    DeletionPolicy,
    #[display("the `UpdateReplacePolicy`")]
    UpdateReplacePolicy,
    #[display("the deletion protection")]
    Deletion,
    #[display("the termination protection")]
    Termination,
    #[display("the stack policy")]
    StackPolicy,
}

/// What an edit of a `StackSet` resource does to the stacks that it deploys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StackSetChange {
    /// Its instances afterwards, in words such as `6 stack instances`.
    pub instances: String,
    /// Whether instances may be taken out of it, which deletes their stacks.
    pub drops_instances: bool,
    /// The forecast for each instance. `None` where there can be none.
    pub entries: Option<Vec<(Entry, Assessment)>>,
}

impl Remainder {
    /// Returns what may happen of the `listed` entry, or `None` where that is an echo.
    pub fn of<'a>(&'a self, listed: &'a Entry) -> Option<&'a Entry> {
        match self {
            Self::All => Some(listed),
            Self::Part(part) => Some(part),
            Self::Nothing => None,
        }
    }
}

impl Assessment {
    /// Returns what may happen of the `listed` entry under the rules that it was judged by.
    pub fn expected<'a>(&'a self, listed: &'a Entry) -> Option<&'a Entry> {
        let is_settled = self.judgement.is_some_and(|it| it.is_settled);
        if is_settled { &self.documented } else { &self.proved }.of(listed)
    }
}

impl Impacts {
    /// Returns the assessment of the entry at an address.
    pub fn of(&self, address: &Address) -> &Assessment {
        static NONE: std::sync::LazyLock<Assessment> = std::sync::LazyLock::new(Default::default);
        self.entries.get(address).unwrap_or(&NONE)
    }

    /// Lists what may happen of the `listed` entries, which leaves echoes out.
    pub fn expected(&self, listed: &[Entry]) -> Vec<Entry> {
        listed.iter().filter_map(|entry| self.of(&entry.address).expected(entry)).cloned().collect()
    }
}
