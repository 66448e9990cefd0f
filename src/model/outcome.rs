//! What an apply did with a member. This is also the stored form: add fields with `#[serde(default)]`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::effects::Effects;
use super::{Address, Shown, ValueHash};

/// What an apply did with a member.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// Whether the stack was touched, successfully or not.
    pub executed: bool,
    pub stack_id: Option<String>,
    pub seconds: u64,
    pub outputs: BTreeMap<String, Shown>,
    /// The outputs that are new or have another value.
    pub moved: BTreeSet<String>,
    /// The values that a successful apply left for others to read: see [`super::covers`].
    #[serde(default)]
    pub values: BTreeSet<ValueHash>,
    pub snapshots: Vec<Snapshot>,
    /// What the events showed. `None` where nothing was executed, or they were never looked at.
    #[serde(default)]
    pub effects: Option<Effects>,
    pub failure: Option<Failure>,
    /// Why it is paused: how it differs from what was approved.
    pub differences: Vec<String>,
}

/// A copy of a resource's data that stackgate took before executing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub address: Address,
    pub id: String,
}

/// Why a member's apply failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The first resource that failed, followed into nested stacks.
    pub address: Option<Address>,
    pub reason: String,
    /// The stack's status afterwards.
    pub stack_status: Option<String>,
}

impl Failure {
    /// A failure after which the stack's status is not known.
    pub fn new(address: Option<Address>, reason: String) -> Self {
        Self { address, reason, stack_status: None }
    }

    /// Whether its rollback failed too, so that the stack takes no change until it is recovered.
    pub fn is_stuck(&self) -> bool {
        self.stack_status.as_deref() == Some(super::recovery::ROLLBACK_FAILED)
    }
}
