//! One resource's change, and how changes are counted.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Address;

/// What is done to a resource. The variants go from mildest to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Import,
    Create,
    Update,
    Replace,
    Delete,
}

impl Action {
    /// Returns the past participle, such as `replaced`.
    pub fn past(self) -> &'static str {
        match self {
            Self::Import => "imported",
            Self::Create => "created",
            Self::Update => "updated",
            Self::Replace => "replaced",
            Self::Delete => "deleted",
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Import => "import",
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
        })
    }
}

/// What becomes of a resource that is replaced or removed. In order from mildest to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Retained,
    Snapshotted,
    Deleted,
}

/// One resource's change in a plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub address: Address,
    #[serde(rename = "type")]
    pub resource_type: String,
    /// The worst action that is possible.
    pub action: Action,
    pub certain: bool,
    /// Top-level property names, or words such as `Metadata`. Creates and deletes have none.
    pub attributes: BTreeSet<String>,
    /// Milder actions that may be taken instead. An uncertain entry may also come to nothing.
    pub milder: BTreeSet<Action>,
    /// The attributes that force, or may force, the replacement.
    pub forced_by: BTreeSet<String>,
    /// Set where the resource is, or may be, replaced or deleted.
    pub fate: Option<Fate>,
    /// What happens is not known: a child stack that cannot be read, or a value that this release
    /// does not know. The gate takes it as destructive.
    pub opaque: bool,
}

impl Entry {
    /// A certain entry with no attributes.
    pub fn new(
        address: impl Into<Address>,
        resource_type: impl Into<String>,
        action: Action,
    ) -> Self {
        Self {
            address: address.into(),
            resource_type: resource_type.into(),
            action,
            certain: true,
            attributes: BTreeSet::new(),
            milder: BTreeSet::new(),
            forced_by: BTreeSet::new(),
            fate: None,
            opaque: false,
        }
    }

    pub fn may(&self, action: Action) -> bool {
        self.action == action || self.milder.contains(&action)
    }

    pub fn destroys_or_replaces(&self) -> bool {
        self.action >= Action::Replace
    }
}

/// How many entries have one action. It is shown as `n`, or as `≤n` where some of them are
/// uncertain.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Count {
    pub most: usize,
    pub uncertain: bool,
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.uncertain { "≤" } else { "" }, self.most)
    }
}

/// The columns of the plan's table. Each entry counts once, as its worst action, and imports count
/// in no column.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub create: Count,
    pub update: Count,
    pub replace: Count,
    pub delete: Count,
}

impl Counts {
    pub fn of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let mut counts = Self::default();
        for entry in entries {
            let count = match entry.action {
                Action::Import => continue,
                Action::Create => &mut counts.create,
                Action::Update => &mut counts.update,
                Action::Replace => &mut counts.replace,
                Action::Delete => &mut counts.delete,
            };
            count.most += 1;
            count.uncertain |= !entry.certain;
        }
        counts
    }
}
