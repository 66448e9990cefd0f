//! The pure decision whether a member may be applied now, with every reason why not.

mod approvers;
mod codeowners;
mod coverage;
mod decide;
mod emergency;
mod facts;
mod findings;
mod history;
mod issue;
mod order;
mod ownership;
mod path_pattern;
mod recovery;
mod refusal;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use approvers::{CODEOWNERS, Tally, tallies, teams_named};
pub use codeowners::CodeOwners;
pub use decide::{
    ApplyTiming, authorize, authorize_saved, has_lost_its_rules, judge, timing, unplanned_change,
};
pub use emergency::{Emergency, emergency_teams};
pub use facts::{Behind, Facts, MemberIdentity, Person, Push, Stage};
pub use findings::{mark_overridden, policing};
pub use history::{
    Approval, ApprovalEvent, ApprovalKind, FlagLimits, PublishedPlan, reviewed, standing,
};
pub use issue::IssueFacts;
pub use ownership::Ownership;
pub use recovery::{ClearedRecovery, authorize_own_recovery, authorize_recovery, recovery_teams};
pub use refusal::{Reason, Refusal, remedy};

use crate::impact::{ImpactRules, Risk};
use crate::model::{Address, Finding, Login, MemberPlan, ValueHash};

/// The gate's permission to apply these members. Only the gate can make one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Authorization {
    members: Vec<Cleared>,
}

impl Authorization {
    pub fn members(&self) -> &[Cleared] {
        &self.members
    }
}

/// A member with changes, whose spec was approved.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cleared {
    member: MemberPlan,
    within_forecast: bool,
    snapshots: BTreeSet<Address>,
    approvers: BTreeSet<Login>,
    /// What the applied sources of its holes left. `None` in a record from a release whose gate did
    /// not check that a hole's source was approved with it.
    #[serde(default)]
    source_values: Option<BTreeSet<ValueHash>>,
    #[serde(default)]
    replacement_rules: ImpactRules,
    /// The addresses that `--destructive` allowed. `None` in a record from a release that did not
    /// judge a plan again before executing it.
    #[serde(default)]
    destructive: Option<BTreeSet<Address>>,
    /// The owners whose overrides lifted its findings.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    overriders: BTreeSet<Login>,
}

impl Cleared {
    pub fn member(&self) -> &MemberPlan {
        &self.member
    }

    /// Whether it may run once its holes are filled. Under `holes: reapprove` it pauses instead.
    pub fn within_forecast(&self) -> bool {
        self.within_forecast
    }

    /// The values that may fill its holes, given those that this apply has `left` so far.
    pub fn trusted_values(&self, left: &BTreeSet<ValueHash>) -> BTreeSet<ValueHash> {
        self.source_values.as_ref().map(|earlier| earlier | left).unwrap_or_default()
    }

    /// The rules that it was cleared under, on what may be replaced or deleted.
    pub fn impact_rules(&self) -> &ImpactRules {
        &self.replacement_rules
    }

    /// Lists what needs `--destructive` in a new plan of the member, and was not allowed.
    pub fn unallowed(&self, now: &MemberPlan) -> Vec<Risk> {
        let (Some(allowed), Some(spec)) = (&self.destructive, now.spec()) else {
            return Vec::new();
        };
        let mut risks = self.replacement_rules.risks(spec, &now.impacts);
        risks.retain(|risk| !allowed.contains(&risk.address()));
        risks
    }

    /// Lists the blocking findings of a new plan of the member that it was not cleared with.
    pub fn not_overridden<'p>(&self, now: &'p MemberPlan) -> impl Iterator<Item = &'p Finding> {
        let lifted = BTreeSet::from_iter(self.member.blocking_findings().map(|it| it.id));
        now.blocking_findings().filter(move |finding| !lifted.contains(&finding.id))
    }

    /// The owners whose overrides lifted its findings.
    pub fn overriders(&self) -> &BTreeSet<Login> {
        &self.overriders
    }

    /// The addresses to snapshot before they are replaced or deleted.
    pub fn snapshots(&self) -> &BTreeSet<Address> {
        &self.snapshots
    }

    /// The people whose approvals counted.
    pub fn approvers(&self) -> &BTreeSet<Login> {
        &self.approvers
    }
}
