//! What is deployed where, and who applied it: the result of `stackgate status`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{MemberName, Problem, Shown, StackKey, Trace, any_error};

/// The stacks of the selected members, as they are now.
#[derive(Debug, Default)]
pub struct Deployments {
    /// Sorted by name.
    pub members: Vec<Deployment>,
    pub problems: Vec<Problem>,
}

impl Deployments {
    /// Whether anything could not be read.
    pub fn failed(&self) -> bool {
        any_error(&self.problems) || self.members.iter().any(|it| any_error(&it.problems))
    }
}

/// One member's stack, as it is now.
#[derive(Debug)]
pub struct Deployment {
    pub name: MemberName,
    pub environment: String,
    pub component: String,
    pub stack: StackKey,
    pub state: StackState,
    pub outputs: BTreeMap<String, Shown>,
    /// The last operation that completed.
    pub applied: Option<PastOperation>,
    /// The latest operation, if that has failed or is still running.
    pub attempted: Option<PastOperation>,
    pub problems: Vec<Problem>,
}

/// Whether a stack exists, and in which of CloudFormation's statuses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StackState {
    /// AWS could not be asked, which never means that there is no stack.
    Unknown,
    NotDeployed,
    Deployed(String),
}

/// An operation on a stack, as its events tell it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastOperation {
    /// The time of its latest event.
    pub at: Option<Timestamp>,
    /// `None` where it was not started by stackgate.
    pub trace: Option<Trace>,
}
