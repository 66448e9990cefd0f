//! Whether a failed rollback may be continued. Anyone who may give commands can have it tried again.
//! Skipping a resource leaves it unlike its template, so that needs a destructive approval.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::approvers::{count_for_stack, teams_of};
use super::rules::Rules;
use super::{Facts, Reason, Refusal};
use crate::model::recovery::Recovery;
use crate::model::{Login, MemberPlan};

/// The gate's permission to continue a rollback. Only the gate can make one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClearedRecovery {
    recovery: Recovery,
    approvers: BTreeSet<Login>,
}

impl ClearedRecovery {
    pub fn recovery(&self) -> &Recovery {
        &self.recovery
    }

    /// The people whose approvals of the skipping counted.
    pub fn approvers(&self) -> &BTreeSet<Login> {
        &self.approvers
    }
}

/// Clears a recovery, or gives every reason against it. Whoever asks for it is [`Facts::author`].
pub fn authorize_recovery(
    recovery: &Recovery,
    facts: &Facts,
) -> Result<ClearedRecovery, Vec<Refusal>> {
    let member = member_of(recovery);
    let Some(rules) = Rules::of(&member, facts) else {
        return Err(vec![Reason::Offline.of(&member.name)]);
    };
    let (mut reasons, mut approvers) = (Vec::new(), BTreeSet::new());
    if !recovery.skip.is_empty() {
        let digest = recovery.digest();
        let given =
            Vec::from_iter(facts.approvals.iter().filter(|it| it.digests.contains(&digest)));
        let (tally, counted) = count_for_stack(&member, &rules, &given, facts);
        let is_allowed = counted.iter().all(|given| given.iter().any(|it| it.destructive));
        (reasons, approvers) = (tally.missing, tally.approvers);
        reasons.extend((!is_allowed).then_some(Reason::Skipping));
    }
    reasons.extend(facts.locked.get(&member.stack).cloned().map(Reason::Locked));
    if !reasons.is_empty() {
        return Err(reasons.into_iter().map(|reason| reason.of(&member.name)).collect());
    }
    Ok(ClearedRecovery { recovery: recovery.clone(), approvers })
}

/// Clears a recovery for `stackgate recover`, where running the command is the approval.
pub fn authorize_own_recovery(
    recovery: &Recovery,
    destructive: bool,
) -> Result<ClearedRecovery, Refusal> {
    if !recovery.skip.is_empty() && !destructive {
        return Err(Reason::SkippingInTerminal.of(&recovery.rollback.member));
    }
    Ok(ClearedRecovery { recovery: recovery.clone(), approvers: BTreeSet::new() })
}

/// The teams whose membership the gate will ask about.
pub fn recovery_teams(recovery: &Recovery, facts: &Facts) -> BTreeSet<String> {
    teams_of([&member_of(recovery)], facts)
}

fn member_of(Recovery { rollback, .. }: &Recovery) -> MemberPlan {
    let (name, stack) = (rollback.member.clone(), rollback.stack.clone());
    MemberPlan::new(name, &rollback.environment, &rollback.component, stack)
}
