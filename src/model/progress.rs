//! What the engine reports while it works. The events of an apply are stored in this form.

use serde::{Deserialize, Serialize};

use super::{MemberName, MemberPlan};

/// One step of a member's plan or apply.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProgressEvent {
    /// In words, such as `creating a change set` or `executing`.
    Stage {
        member: MemberName,
        stage: String,
    },
    Resource {
        member: MemberName,
        address: String,
        status: String,
        reason: Option<String>,
    },
    /// The member's last event of an apply.
    Finished(Box<MemberPlan>),
}
