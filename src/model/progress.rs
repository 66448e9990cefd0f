//! What the engine reports while it works. The events of an apply are stored in this form.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Address, MemberName, MemberPlan};

/// One step of a member's plan or apply.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProgressEvent {
    Stage {
        member: MemberName,
        stage: Activity,
    },
    Resource {
        member: MemberName,
        address: Address,
        status: String,
        reason: Option<String>,
    },
    /// The member's last event of an apply.
    Finished(Box<MemberPlan>),
}

/// What the engine is doing with a member. It is stored as the words that people read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Activity {
    /// The apply has not reached the member.
    Waiting,
    /// Its stack is in another operation, with this status.
    WaitingForStack(String),
    CreatingChangeSet,
    Planned,
    /// Its change set is ready, and is kept until the members before it are applied.
    Ready,
    /// Its CDK code and images are being uploaded.
    Publishing,
    /// The resource at this address is being snapshotted.
    Snapshotting(Address),
    Executing,
    Cancelling,
    DeletingStack,
    DeletingFailedStack,
    DetectingDrift,
    DriftChecked,
    /// The words of an event that was read back from the store, which are only ever shown.
    Stored(String),
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Waiting => "waiting",
            Self::WaitingForStack(status) => return write!(f, "waiting for {status} to end"),
            Self::CreatingChangeSet => "creating a change set",
            Self::Planned => "planned",
            Self::Ready => "waiting for its turn",
            Self::Snapshotting(address) => return write!(f, "taking a snapshot of {address}"),
            Self::Publishing => "publishing its assets",
            Self::Executing => "executing",
            Self::Cancelling => "cancelling",
            Self::DeletingStack => "deleting the stack",
            Self::DeletingFailedStack => "deleting the failed stack",
            Self::DetectingDrift => "detecting drift",
            Self::DriftChecked => "checked",
            Self::Stored(words) => words,
        })
    }
}

impl From<String> for Activity {
    fn from(words: String) -> Self {
        Self::Stored(words)
    }
}

impl From<Activity> for String {
    fn from(activity: Activity) -> Self {
        activity.to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stage_is_stored_as_its_words() {
        let stored = json!({"stage": {"member": "app", "stage": "taking a snapshot of Table"}});
        let stage = Activity::Snapshotting("Table".into());
        assert_eq!(json!(ProgressEvent::Stage { member: "app".into(), stage }), stored);
        assert_eq!(json!(ProgressEvent::deserialize(&stored).unwrap()), stored);
    }
}
