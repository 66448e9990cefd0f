//! What one run leaves for the next. Any writer can rewrite it, so a plan here is believed only
//! because it hashes to its digest, and the rest gives a writer nothing that a command would not.
//!
//! So there is no record of the stacks that the pull request created, nor of the states that it
//! left them in. Either would stand in for an approval.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::gate::PublishedPlan;
use crate::model::{CommitSha, Digest, FindingIds, MemberName, Plan, StackKey};
use crate::store::{IssueRecord, PullState};

/// An approval of an older plan has to be given again.
const MAX_PLANS: usize = 100;

/// What the Action keeps of a pull request between runs.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PullRecord {
    /// Oldest first.
    plans: Vec<ShownPlan>,
    selected: BTreeSet<MemberName>,
    executed: BTreeSet<StackKey>,
    vetted: Option<CommitSha>,
    /// It can only add authors and spend approvals: the comments and the stacks say those too.
    #[serde(skip_serializing_if = "Option::is_none")]
    issue: Option<IssueRecord>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct ShownPlan {
    /// With `findings`, all that the plan's digest is made from. That itself is never read from here.
    members: BTreeMap<MemberName, Option<Digest>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    findings: FindingIds,
    commit: CommitSha,
    at: Option<i64>,
}

impl PullRecord {
    pub fn state(&self) -> PullState {
        let Self { selected, executed, vetted, issue, .. } = self.clone();
        PullState { selected, executed, vetted, issue, ..PullState::default() }
    }

    pub fn published(&self) -> impl Iterator<Item = PublishedPlan> {
        self.plans.iter().map(|ShownPlan { members, findings, commit, at }| PublishedPlan {
            digest: Plan::digest_of(members, findings),
            findings: findings.clone(),
            commit: commit.clone(),
            members: members.iter().filter_map(|(name, it)| Some((name.clone(), (*it)?))).collect(),
            at: *at,
        })
    }

    pub fn keep_state(&mut self, state: PullState) {
        self.selected = &state.selected | &state.applying;
        (self.executed, self.vetted, self.issue) = (state.executed, state.vetted, state.issue);
    }

    /// This record as it would be if every change of the plan had been executed.
    pub fn after_applying(&self, plan: &Plan) -> Self {
        let mut memory = self.clone();
        memory.selected.extend(plan.members.iter().map(|member| member.name.clone()));
        let changing = plan.members.iter().filter(|member| !member.is_settled());
        memory.executed.extend(changing.map(|member| member.stack.clone()));
        memory
    }

    pub fn add_plan(&mut self, plan: &Plan, shown: &PublishedPlan) {
        let (members, commit) = (plan.member_digests(), shown.commit.clone());
        let new = ShownPlan { members, findings: plan.finding_ids(), commit, at: shown.at };
        if !self.plans.iter().any(|old| ShownPlan { at: new.at, ..old.clone() } == new) {
            self.plans.push(new);
        }
        self.plans.drain(..self.plans.len().saturating_sub(MAX_PLANS));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_the_oldest_plan_is_forgotten() {
        let row = "Plans of a pull request that the Action remembers";
        testkit::limits::cuts(row, 100, |count| {
            let (mut record, plan) = (PullRecord::default(), Plan::default());
            for nth in 0..count {
                let (digest, commit) = (plan.digest(), nth.to_string().as_str().into());
                let (members, findings, at) = Default::default();
                record.add_plan(&plan, &PublishedPlan { digest, commit, members, findings, at });
            }
            record.published().next().unwrap().commit.to_string().parse().unwrap()
        });
    }
}
