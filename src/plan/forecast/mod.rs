//! The most that a change may do, computed without asking CloudFormation.

use std::collections::BTreeMap;

use super::Entry;
use crate::problem::Problem;
use crate::template::{Schemas, Side};

#[derive(Debug, Clone)]
pub struct Forecast {
    /// Sorted by address. `None` where the resources cannot be listed.
    pub entries: Option<Vec<Entry>>,
    pub problems: Vec<Problem>,
}

pub fn forecast(before: Option<&Side>, after: &Side, schemas: &Schemas) -> Forecast {
    todo!()
}

/// The `delete` entries, with their fates, of deleting a whole stack.
pub fn deletion(before: &Side) -> Option<Vec<Entry>> {
    todo!()
}

/// What a value that other stacks read will be once the change is applied.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Prospect {
    /// Computed from literals and parameters.
    Known(String),
    /// Not computable, but the deployed value stays.
    Unchanged,
    /// A hole.
    Unknown,
}

#[derive(Debug, Clone, Default)]
pub struct Outlook {
    /// Every output that may exist afterwards. `None` where they cannot be listed.
    pub outputs: Option<BTreeMap<String, Prospect>>,
    /// The values of the SSM parameters that the stack writes, by name.
    pub ssm: BTreeMap<String, Prospect>,
    /// Outputs and SSM names, of either side, whose values are made from a `NoEcho` value.
    pub secret: std::collections::BTreeSet<String>,
}

/// `entries` are a forecast's or a real change set's; `None` is "anything may change".
pub fn outlook(
    before: Option<&Side>,
    after: &Side,
    entries: Option<&[Entry]>,
    schemas: &Schemas,
) -> Outlook {
    todo!()
}

/// What CloudFormation would find only while executing, such as a custom-named resource that is
/// replaced under the same name: an error where it is certain, else a warning.
pub fn hazards(before: &Side, after: &Side, entries: &[Entry]) -> Vec<Problem> {
    todo!()
}
