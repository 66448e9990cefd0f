//! How an apply ended. The terminal, the service and the Action all take it from here.

use serde::{Deserialize, Serialize};

use crate::model::{MemberPlan, Status};

/// How an apply ended as a whole.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ApplyOutcome {
    Applied,
    /// A member needs another approval, and none failed.
    Paused,
    /// A member failed, or was never started.
    #[default]
    Failed,
    /// Nothing was executed, because a member's new plan is not the one that was approved.
    PlanChanged,
    /// Nothing was executed, because a member could not be planned again, as when AWS is down. That
    /// says nothing about the approved plan.
    PlanningFailed,
}

impl ApplyOutcome {
    /// The verdict on an apply whose first comparison with the approved plan stopped it.
    pub fn of_refusal(members: &[MemberPlan]) -> Self {
        if any(members, Status::Paused) { Self::PlanChanged } else { Self::PlanningFailed }
    }

    /// The verdict on any other apply.
    pub fn of_run(members: &[MemberPlan]) -> Self {
        if members.iter().all(MemberPlan::is_settled) {
            Self::Applied
        } else if any(members, Status::Paused) && !any(members, Status::Failed) {
            Self::Paused
        } else {
            Self::Failed
        }
    }
}

fn any(members: &[MemberPlan], status: Status) -> bool {
    members.iter().any(|member| member.status() == status)
}
