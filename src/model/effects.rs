//! What an execution really did, as its events tell. This is also the stored form: add fields with
//! `#[serde(default)]`.

use serde::{Deserialize, Serialize};

use super::{Action, Address};

/// What an execution did to the resources of a stack and of its nested stacks.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effects {
    /// The changes that lasted, sorted by address. What a rollback undid is not among them.
    pub changes: Vec<ResourceChange>,
    /// The resources that a clean-up phase failed to delete. They exist, but in no stack.
    pub orphans: Vec<Leftover>,
    /// The resources that left the stack and were kept by a policy.
    pub retained: Vec<Leftover>,
    pub unapproved_replacements: Vec<UnapprovedReplacement>,
    /// Why CloudFormation did not take the request to cancel the update.
    pub cancel_error: Option<String>,
    /// Why some or all of the events could not be read. The lists may then lack anything.
    pub events_error: Option<String>,
}

/// A change that was made to one resource.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceChange {
    pub address: Address,
    #[serde(rename = "type")]
    pub resource_type: String,
    pub action: Action,
    /// Whether the executed plan foresaw it.
    pub planned: bool,
}

/// A resource that has left its stack and still exists.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leftover {
    pub address: Address,
    #[serde(rename = "type")]
    pub resource_type: String,
    pub physical_id: Option<String>,
    /// What CloudFormation said of it.
    pub reason: Option<String>,
}

/// A replacement that CloudFormation began although the gate had not allowed it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnapprovedReplacement {
    pub address: Address,
    #[serde(rename = "type")]
    pub resource_type: String,
    pub result: ReplacementResult,
}

/// How far a replacement came.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReplacementResult {
    /// The stack still has the old resource.
    Stopped,
    /// The update was stopped, but only after the old resource was deleted.
    DeletedFirst,
    Completed,
}

impl Effects {
    /// How many resources were created, updated, replaced and deleted.
    pub fn counts(&self) -> [usize; 4] {
        [Action::Create, Action::Update, Action::Replace, Action::Delete]
            .map(|action| self.changes.iter().filter(|change| change.action == action).count())
    }

    pub fn unplanned(&self) -> impl Iterator<Item = &ResourceChange> {
        self.changes.iter().filter(|change| !change.planned)
    }
}

impl UnapprovedReplacement {
    /// What happened and how to go on, for a replacement that has not been completed.
    pub fn explain(&self) -> String {
        let Self { address, resource_type, .. } = self;
        format!(
            "CloudFormation began to replace `{address}` (`{resource_type}`), which was not \
             approved. To let it, add `{resource_type}` to the environment's `replace_freely` (for \
             a pull request, on the default branch), or give the resource a new logical id, so \
             that the plan shows the change."
        )
    }
}
