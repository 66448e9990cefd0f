//! A deployed stack, as CloudFormation describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::recovery::ROLLBACK_FAILED;
use crate::model::{Address, Digest, MASK, Rollback};
use crate::template::Template;

/// A deployed stack. It has no `Debug`, since its parameters and outputs may hold secrets.
#[derive(Clone, Default)]
pub struct LiveStack {
    pub id: String,
    /// Another stack made it, and updates it.
    pub is_nested: bool,
    pub status: String,
    /// It may quote a secret.
    pub status_reason: String,
    pub parameters: BTreeMap<String, DeployedValue>,
    pub outputs: BTreeMap<String, String>,
    /// Output name by export name.
    pub exports: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    pub service_role: Option<String>,
    pub termination_protection: bool,
    pub notification_arns: BTreeSet<String>,
    /// It names no alarm as composite, since that is no part of the stack's fingerprint.
    pub rollback: Rollback,
    pub composite_alarms: BTreeSet<String>,
    /// The last drift detection, if there was one, found drift.
    pub drifted: bool,
    pub created: Option<Timestamp>,
    /// When its last operation began.
    pub updated: Option<Timestamp>,
}

/// The value of one parameter of a deployed stack.
#[derive(Clone, Serialize)]
pub struct DeployedValue {
    pub value: String,
    /// Of an SSM-typed parameter: what was read when the stack was deployed.
    pub resolved: Option<String>,
}

/// What a stack's status means for planning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    /// Only a change set has been made for it.
    Empty,
    /// Its first creation failed, so it can only be deleted.
    FailedCreate,
    Stable,
    Busy,
    /// An update failed, and so did its rollback, which can be continued.
    RollbackFailed,
    Stuck {
        remedy: &'static str,
    },
}

impl LiveStack {
    pub fn condition(&self) -> Condition {
        let stuck = |remedy| Condition::Stuck { remedy };
        match self.status.as_str() {
            "REVIEW_IN_PROGRESS" => Condition::Empty,
            "ROLLBACK_COMPLETE" => Condition::FailedCreate,
            "CREATE_COMPLETE"
            | "UPDATE_COMPLETE"
            | "UPDATE_ROLLBACK_COMPLETE"
            | "IMPORT_COMPLETE"
            | "IMPORT_ROLLBACK_COMPLETE" => Condition::Stable,
            status if status.ends_with("_IN_PROGRESS") => Condition::Busy,
            ROLLBACK_FAILED => Condition::RollbackFailed,
            "CREATE_FAILED" | "UPDATE_FAILED" => stuck("Run `aws cloudformation rollback-stack`"),
            "DELETE_FAILED" | "ROLLBACK_FAILED" => stuck(
                "Run `aws cloudformation delete-stack`, with `--retain-resources` for what cannot be deleted",
            ),
            _ => stuck(
                "Read its events in the CloudFormation console and bring it to a stable status",
            ),
        }
    }

    /// Returns the logical ids that its status blames, if it names any.
    pub fn failed_resources(&self) -> Option<&str> {
        let rest = self.status_reason.strip_prefix("The following resource(s) failed to ")?;
        let ids = rest.split_once(": [")?.1.split_once(']')?.0;
        ids.chars().all(|c| c.is_ascii_alphanumeric() || ", ".contains(c)).then_some(ids)
    }

    pub fn is_busy(&self) -> bool {
        self.condition() == Condition::Busy
    }

    /// Whether it has never been created: it is empty, or its first creation failed.
    pub fn is_unmade(&self) -> bool {
        matches!(self.condition(), Condition::Empty | Condition::FailedCreate)
    }

    /// When it read the values that it now holds, if its last operation read them. An import reads
    /// none, and a rollback puts back what an earlier operation read.
    pub fn read_inputs_at(&self) -> Option<Timestamp> {
        let has_read = matches!(self.status.as_str(), "CREATE_COMPLETE" | "UPDATE_COMPLETE");
        self.updated.or(self.created).filter(|_| has_read)
    }

    /// Returns the names of the parameters whose values CloudFormation masks.
    pub fn no_echo_parameters(&self) -> impl Iterator<Item = &String> {
        self.parameters.iter().filter(|(_, it)| it.value == MASK).map(|(name, _)| name)
    }

    /// Returns the value of one of its exports.
    pub fn export(&self, name: &str) -> Option<&String> {
        self.outputs.get(self.exports.get(name)?)
    }
}

/// What a deployed stack was made from.
#[derive(Debug, Clone, Default)]
pub struct Definition {
    /// Of each template's text, by address. The stack's own has the address `""`.
    pub texts: BTreeMap<Address, Digest>,
    /// `None` where CloudFormation took a template that cannot be read here.
    pub template: Option<Arc<Template>>,
    pub children: BTreeMap<Address, Arc<Template>>,
    /// The ids of its nested stacks, at any depth.
    pub nested_ids: Vec<String>,
    /// Read only where the config sets or clears one.
    pub stack_policy: Option<String>,
}

impl Definition {
    /// Hashes the deployed templates, parameters and settings.
    pub fn fingerprint(&self, stack: &LiveStack) -> Digest {
        let settings = (
            &stack.tags,
            &stack.service_role,
            stack.termination_protection,
            &stack.notification_arns,
            &stack.rollback,
            &self.stack_policy,
        );
        Digest::of("stackgate.deployed.v1", &(&self.texts, &stack.parameters, settings))
    }
}

/// What a deployed stack and its nested stacks really hold, by the address of each stack. The
/// stack's own address is `""`.
pub type Inventory = BTreeMap<Address, Contents>;

/// Every resource of an inventory, with its type.
pub fn resources(inventory: &Inventory) -> impl Iterator<Item = (&Address, &String)> {
    inventory.values().flat_map(|stack| &stack.resources)
}

/// One stack of an [`Inventory`].
#[derive(Debug, Clone, Default)]
pub struct Contents {
    /// The type of each resource, by address.
    pub resources: BTreeMap<Address, String>,
    /// The template after its transforms, macros and modules. `None` where it cannot be read here.
    pub processed: Option<Arc<Template>>,
    /// The earliest time at which the stack may have read the values that it now holds.
    pub read_inputs_at: Option<Timestamp>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_logical_ids_are_taken_from_the_reason_for_a_status() {
        for (reason, expected) in [
            ("The following resource(s) failed to update: [Db, Cache]. ", Some("Db, Cache")),
            ("The following resource(s) failed to update: [pass=word]", None),
            ("Parameter [hunter2] is invalid", None),
        ] {
            let stack = LiveStack { status_reason: reason.to_owned(), ..LiveStack::default() };
            assert_eq!(stack.failed_resources(), expected);
        }
    }
}
