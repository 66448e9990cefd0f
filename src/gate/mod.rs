//! The pure decision whether a member may be applied now, with every reason why not.

mod approvers;
mod codeowners;
mod command;
mod decide;
mod destructive;
mod facts;
mod history;
mod refusal;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use approvers::{Tally, tally, teams_named};
pub use codeowners::CodeOwners;
pub use command::{Command, Misuse};
pub use decide::{Turn, authorize, authorize_saved, turn, unplanned_change};
pub use destructive::holds_data;
pub use facts::{Facts, Person, Place, Push, Stage};
pub use history::{Approval, Published, Stance, Word, reviewed, standing};
pub use refusal::{Reason, Refusal, remedy};

use crate::plan::{Digest, MemberPlan};

/// Leave to apply. Only the gate makes one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Authorization {
    members: Vec<Cleared>,
    trusted: BTreeSet<Digest>,
}

impl Authorization {
    pub fn members(&self) -> &[Cleared] {
        &self.members
    }

    /// The states that this pull request's earlier applies left: see [`crate::plan::covers`].
    pub fn trusted(&self) -> &BTreeSet<Digest> {
        &self.trusted
    }
}

/// A member with changes, whose spec was approved.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cleared {
    member: MemberPlan,
    within_forecast: bool,
    snapshots: BTreeSet<String>,
    approvers: BTreeSet<String>,
}

impl Cleared {
    pub fn member(&self) -> &MemberPlan {
        &self.member
    }

    /// False under `holes: reapprove`: the member pauses once its holes are filled.
    pub fn within_forecast(&self) -> bool {
        self.within_forecast
    }

    /// The addresses to snapshot before they are replaced or deleted.
    pub fn snapshots(&self) -> &BTreeSet<String> {
        &self.snapshots
    }

    /// The people whose approvals counted.
    pub fn approvers(&self) -> &BTreeSet<String> {
        &self.approvers
    }
}
