//! An emergency: one listed person stands in for the approvals and overrides of one plan, in one
//! apply. Every other rule of the gate holds.

use std::collections::BTreeSet;

use super::rules::Rules;
use super::{Approval, Facts, Person, Reason, Tally};
use crate::model::{Plan, Spec};

/// What `/apply DIGEST --emergency` puts before the gate.
#[derive(Debug, Clone)]
pub struct Emergency {
    /// The start of the digest that the command names, in lower-case hex.
    pub digest: String,
    /// What `/approve` would make of the same digest and flag.
    pub approval: Approval,
    /// Whoever gave the command, as they are now.
    pub person: Person,
}

impl Emergency {
    /// The reason against it, where the plan is not the one that it names.
    pub(super) fn mismatch(&self, plan: &Plan) -> Option<Reason> {
        let now = plan.digest();
        (!now.hex().starts_with(&self.digest)).then(|| Reason::EmergencyOutdated(now.short()))
    }

    /// Takes the place of the count of a member's approvals.
    pub(super) fn tally(&self, spec: &Spec, rules: &Rules, facts: &Facts) -> Tally {
        let login = &self.approval.login;
        let mut missing = Vec::new();
        for environment in rules.iter().map(|rule| rule.environment) {
            let listed = &environment.emergency;
            if login.is_bot() || !self.person.writes || !self.person.is_one_of(login, listed) {
                let reason = Reason::NotInEmergency {
                    login: login.clone(),
                    environment: environment.name.clone(),
                    listed: listed.clone(),
                    notes: facts.notes_on_teams(listed),
                };
                missing.extend((!missing.contains(&reason)).then_some(reason));
            }
        }
        let digest = spec.digest();
        let mut risks = rules.risks(spec, &facts.created);
        risks.retain(|risk| !self.approval.allows(&digest, Some(&risk.address())));
        missing.extend((!risks.is_empty()).then_some(Reason::DestructiveEmergency(risks)));
        // The plan's digest binds its findings, so these are the ones that the person saw.
        let approvers = BTreeSet::from([login.clone()]);
        Tally { overriders: approvers.clone(), approvers, needed: 1, missing, ..Tally::default() }
    }
}

/// The teams whose membership an emergency on this plan turns on.
pub fn emergency_teams(plan: &Plan, facts: &Facts) -> BTreeSet<String> {
    let pending = plan.members.iter().filter(|member| !member.is_settled());
    let rules = Vec::from_iter(pending.filter_map(|member| Rules::of(member, facts)));
    let names = rules.iter().flat_map(Rules::iter).flat_map(|rule| &rule.environment.emergency);
    names.filter(|name| name.contains('/')).cloned().collect()
}
