//! How far a member has come, from the offline check to the end of its apply.

use serde::{Deserialize, Serialize};

use super::{MemberName, Outcome, Spec};

/// The state of one member of a plan. Each state holds just what exists by then.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub enum MemberState {
    /// It was validated offline only: AWS was not asked.
    Checked,
    /// It could not be planned. The member's problems say why.
    PlanFailed,
    /// It was not planned, because these upstream members could not be.
    PlanBlocked {
        by: Vec<MemberName>,
    },
    Planned(Spec),
    /// Its execution is recorded and has not ended. The outcome has only the snapshots.
    Executing {
        spec: Spec,
        outcome: Outcome,
    },
    /// It was not started, because these upstream members were not applied.
    Blocked {
        spec: Spec,
        by: Vec<MemberName>,
    },
    /// What was approved no longer describes it. The spec is the new plan, to be approved, and the
    /// outcome has the differences.
    Paused {
        spec: Spec,
        outcome: Outcome,
    },
    /// Applying it failed, before or during its execution.
    Failed {
        spec: Spec,
        outcome: Outcome,
    },
    Applied {
        spec: Spec,
        outcome: Outcome,
    },
}

/// A member's state in one word, as people and the JSON are told it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Checked,
    Planned,
    Failed,
    Blocked,
    Applied,
    Paused,
}

impl MemberState {
    pub(super) fn status(&self) -> Status {
        match self {
            Self::Checked => Status::Checked,
            Self::Planned(_) | Self::Executing { .. } => Status::Planned,
            Self::PlanFailed | Self::Failed { .. } => Status::Failed,
            Self::PlanBlocked { .. } | Self::Blocked { .. } => Status::Blocked,
            Self::Paused { .. } => Status::Paused,
            Self::Applied { .. } => Status::Applied,
        }
    }

    pub(super) fn spec(&self) -> Option<&Spec> {
        match self {
            Self::Checked | Self::PlanFailed | Self::PlanBlocked { .. } => None,
            Self::Planned(spec)
            | Self::Executing { spec, .. }
            | Self::Blocked { spec, .. }
            | Self::Paused { spec, .. }
            | Self::Failed { spec, .. }
            | Self::Applied { spec, .. } => Some(spec),
        }
    }

    pub(super) fn outcome(&self) -> Option<&Outcome> {
        match self {
            Self::Checked
            | Self::PlanFailed
            | Self::PlanBlocked { .. }
            | Self::Planned(_)
            | Self::Blocked { .. } => None,
            Self::Executing { outcome, .. }
            | Self::Paused { outcome, .. }
            | Self::Failed { outcome, .. }
            | Self::Applied { outcome, .. } => Some(outcome),
        }
    }

    pub(super) fn blocked_by(&self) -> &[MemberName] {
        match self {
            Self::PlanBlocked { by } | Self::Blocked { by, .. } => by,
            _ => &[],
        }
    }
}

/// The form in which a state is stored, as four fields of its member.
#[derive(Serialize, Deserialize)]
struct Stored {
    status: Status,
    blocked_by: Vec<MemberName>,
    spec: Option<Spec>,
    outcome: Option<Outcome>,
}

impl From<MemberState> for Stored {
    fn from(state: MemberState) -> Self {
        let (spec, outcome) = (state.spec().cloned(), state.outcome().cloned());
        Self { status: state.status(), blocked_by: state.blocked_by().to_vec(), spec, outcome }
    }
}

impl TryFrom<Stored> for MemberState {
    type Error = &'static str;

    fn try_from(
        Stored { status, blocked_by: by, spec, outcome }: Stored,
    ) -> Result<Self, Self::Error> {
        let (is_reached, outcome) = (outcome.is_some(), outcome.unwrap_or_default());
        Ok(match (status, spec) {
            (Status::Checked, None) => Self::Checked,
            (Status::Failed, None) => Self::PlanFailed,
            (Status::Blocked, None) => Self::PlanBlocked { by },
            (Status::Planned, Some(spec)) if is_reached => Self::Executing { spec, outcome },
            (Status::Planned, Some(spec)) => Self::Planned(spec),
            (Status::Blocked, Some(spec)) => Self::Blocked { spec, by },
            (Status::Paused, Some(spec)) => Self::Paused { spec, outcome },
            (Status::Failed, Some(spec)) => Self::Failed { spec, outcome },
            (Status::Applied, Some(spec)) => Self::Applied { spec, outcome },
            (Status::Checked, Some(_))
            | (Status::Planned | Status::Paused | Status::Applied, None) => {
                return Err("a member's status does not fit its spec");
            }
        })
    }
}
