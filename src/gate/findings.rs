//! The policies' findings that stand in the way of a member, and who has overridden them.

use std::collections::{BTreeMap, BTreeSet};

use super::rules::{Rules, claims};
use super::{Approval, Facts, Reason, Tally};
use crate::config::{Config, Environment};
use crate::model::{Finding, Login, MemberName, MemberPlan, Plan};

/// Lists the environments whose policies hold for a member's stack in one version of the default
/// branch, whichever environment a pull request puts that stack in.
pub fn policing<'a>(member: &'a MemberPlan, config: &'a Config) -> Vec<&'a Environment> {
    if config.environments.values().all(|it| it.policies.is_empty()) {
        return Vec::new();
    }
    let rules = match Rules::in_config(member, config, None) {
        Some(rules) => Vec::from_iter(rules.iter()),
        None => claims(&member.stack, config, None),
    };
    let environments = rules.into_iter().map(|rule| rule.environment);
    environments.filter(|it| !it.policies.is_empty()).collect()
}

/// Adds a reason to the tally for the blocking findings that no owner has overridden. `given` has the
/// approvals that extend to the member as it is now.
pub(super) fn weigh(member: &MemberPlan, given: &[&Approval], facts: &Facts, tally: &mut Tally) {
    let mut standing = BTreeMap::<_, Vec<&Finding>>::new();
    for finding in member.blocking_findings() {
        let lifts = |it: &&&Approval| {
            it.overrides(finding) && objection(&it.login, finding, facts, tally).is_none()
        };
        match given.iter().find(lifts) {
            Some(approval) => {
                tally.overriders.insert(approval.login.clone());
                tally.overridden.insert(finding.id);
            }
            None => standing.entry(&finding.owners).or_default().push(finding),
        }
    }
    for (owners, findings) in standing {
        let tried = given.iter().filter(|it| !it.overrides.is_empty()).map(|it| {
            let why = objection(&it.login, findings[0], facts, tally);
            let why = why.unwrap_or("overrode only the findings of an earlier plan");
            format!(" `{}` {why}.", it.login)
        });
        let notes = BTreeSet::from_iter(tried.chain(facts.notes_on_teams(owners)));
        tally.missing.push(Reason::Findings {
            findings: findings.into_iter().map(Finding::title).collect(),
            owners: owners.clone(),
            notes: Vec::from_iter(notes),
        });
    }
}

/// Marks the findings that are overridden, so that what is shown of them is what the gate goes by.
pub fn mark_overridden(plan: &mut Plan, tallies: &BTreeMap<MemberName, Tally>) {
    for member in &mut plan.members {
        let Some(tally) = tallies.get(&member.name) else { continue };
        member
            .findings
            .iter_mut()
            .for_each(|it| it.is_overridden = tally.overridden.contains(&it.id));
    }
}

/// Why a person cannot override a finding.
fn objection(
    login: &Login,
    finding: &Finding,
    facts: &Facts,
    tally: &Tally,
) -> Option<&'static str> {
    if let Some(why) = tally.discounted.get(login) {
        Some(why)
    } else if !facts.is_one_of(login, &finding.owners) {
        Some("is not an owner of the policy")
    } else {
        (!tally.approvers.contains(login)).then_some("is not among its approvers")
    }
}
