//! The pure decision whether a member may be applied now, with every reason why not.

use std::collections::BTreeSet;

use crate::config::Config;
use crate::plan::{Digest, MemberPlan, Plan};

/// Leave to apply. Only the gate makes one.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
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
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Cleared {
    member: MemberPlan,
    within_forecast: bool,
    snapshots: BTreeSet<String>,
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
}

/// For `stackgate apply`, where running the command is the approval. The reasons are sentences.
pub fn authorize_saved(
    plan: &Plan,
    config: &Config,
    destructive: bool,
) -> Result<Authorization, Vec<String>> {
    todo!()
}
