//! Where a plan stands, as statuses and as the words around it in the comment. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::reply::names;
use crate::gate::{self, ApplyTiming, Facts, Reason, Refusal, Stage, Tally};
use crate::github::StatusState;
use crate::model::{MemberName, Plan, StackKey, Status, any_error};
use crate::render::{self, NextStep};

pub const PLAN: &str = "stackgate/plan";
pub const APPLY: &str = "stackgate/apply";
pub const UNLOCKED: &str = "Unlocked after it was applied. Say /apply again";
const UNVETTED: &str = "From a fork, so checked offline only. Someone with write access says /plan";

pub struct PlanStatus {
    pub plan: Plan,
    pub facts: Facts,
    /// Of the members that have changes to apply.
    pub tallies: BTreeMap<MemberName, Tally>,
    /// From a fork, and waiting for `/plan`.
    pub unvetted: bool,
    /// Otherwise what waits for the merge needs an `/apply` after it.
    pub merge_applies: bool,
    /// The stacks that another pull request has applied since this plan, with that pull request.
    pub stale: BTreeMap<StackKey, String>,
    /// The stacks that another pull request applied and did not merge.
    pub diverged: BTreeMap<StackKey, String>,
    /// The stacks that this pull request applied and no longer holds.
    pub unlocked: BTreeSet<StackKey>,
}

/// A member that failed while it was applied was planned well.
pub fn planning_failed(plan: &Plan) -> bool {
    any_error(&plan.problems)
        || plan.members.iter().any(|m| m.spec().is_none() && m.status() != Status::Checked)
}

impl PlanStatus {
    pub fn plan_status(&self) -> (StatusState, String) {
        if planning_failed(&self.plan) {
            (StatusState::Failure, render::plan_status(&self.plan))
        } else if let Some(waiting) = self.waiting() {
            (StatusState::Pending, waiting)
        } else {
            (StatusState::Success, render::plan_status(&self.plan))
        }
    }

    pub fn apply_status(&self) -> (StatusState, String) {
        let mut text = render::apply_status(&self.plan);
        if planning_failed(&self.plan)
            || self.plan.members.iter().any(|m| m.status() == Status::Failed)
        {
            return (StatusState::Failure, text);
        }
        let unlocked = (!self.unlocked.is_empty()).then(|| UNLOCKED.to_owned());
        let unplanned = gate::unplanned_change(&self.plan, &self.facts)
            .filter(|_| self.facts.stage != Stage::Closed);
        if let Some(waiting) = self.waiting().or(unlocked).or(unplanned.map(str::to_owned)) {
            return (StatusState::Pending, waiting);
        }
        let after_merge = self.members_whose(|timing| *timing == ApplyTiming::AfterMerge).len();
        let elsewhere =
            self.members_whose(|timing| matches!(timing, ApplyTiming::Elsewhere(_))).len();
        for (count, when) in [(after_merge, "after the merge"), (elsewhere, "from another branch")]
        {
            if count > 0 {
                text = format!("{text}; {count} to apply {when}");
            }
        }
        let due = !self.members_whose(|timing| *timing == ApplyTiming::Now).is_empty();
        // A status is the commit's, so a stacked pull request must not turn it green for the next.
        let held = due || (elsewhere > 0 && !self.base_applies());
        (if held { StatusState::Pending } else { StatusState::Success }, text)
    }

    fn waiting(&self) -> Option<String> {
        if self.unvetted {
            return Some(UNVETTED.to_owned());
        }
        let (stack, by) = self.stale.first_key_value().filter(|_| self.is_open())?;
        Some(format!("Stale: {by} has applied {} since. Say /plan", stack.name))
    }

    fn is_open(&self) -> bool {
        matches!(self.facts.stage, Stage::Open | Stage::Draft)
    }

    fn base_applies(&self) -> bool {
        let Facts { rules, base_branch, default_branch, .. } = &self.facts;
        base_branch == default_branch
            || rules.environments.values().any(|it| it.branch.as_ref() == Some(base_branch))
    }

    fn members_whose(&self, test: impl Fn(&ApplyTiming) -> bool) -> BTreeSet<MemberName> {
        let members = self.plan.members.iter();
        let members = members.filter(|member| test(&gate::timing(member, &self.plan, &self.facts)));
        members.map(|member| member.name.clone()).collect()
    }

    pub fn notices(&self) -> Vec<String> {
        if !self.is_open() {
            return Vec::new();
        }
        let stale = self.stale.iter().map(|(stack, by)| {
            format!("This plan is stale: {by} has applied `{}` since it was made.", stack.name)
        });
        let diverged = self.diverged.iter().map(|(stack, by)| {
            format!(
                "`{}` is diverged by {by}, which applied it and was not merged. This plan may undo \
                 that.",
                stack.name
            )
        });
        let unlocked = (!self.unlocked.is_empty()).then(|| {
            let stacks = names(self.unlocked.iter().map(|stack| &stack.name));
            format!("This pull request applied {stacks}, and no longer holds the lock.")
        });
        stale.chain(diverged).chain(unlocked).collect()
    }

    pub fn approvals(&self) -> Vec<render::ShownApproval> {
        let mut members: BTreeMap<&String, BTreeSet<MemberName>> = BTreeMap::new();
        for (member, tally) in &self.tallies {
            for login in &tally.approvers {
                members.entry(login).or_default().insert(member.clone());
            }
        }
        let approval = |(login, members): (&String, BTreeSet<MemberName>)| render::ShownApproval {
            destructive: members.iter().any(|name| self.tallies[name].destructive.contains(login)),
            login: login.clone(),
            members,
        };
        members.into_iter().map(approval).collect()
    }

    /// `None` where nothing is left to do.
    pub fn next(&self) -> Option<NextStep> {
        let say = |summary: &str, command: Option<&str>| NextStep {
            summary: summary.to_owned(),
            commands: command.map(str::to_owned).into_iter().collect(),
            ..NextStep::default()
        };
        Some(match () {
            () if self.facts.stage == Stage::Closed => say("The pull request is closed.", None),
            () if planning_failed(&self.plan) && self.tallies.is_empty() => say(
                match self.is_open() {
                    true => "Fix the errors and push. If the cause was elsewhere, plan again.",
                    false => {
                        "Fix the errors in a new pull request. If the cause was elsewhere, plan again."
                    }
                },
                Some("/plan"),
            ),
            () if self.unvetted => say(
                "This is from a fork, so AWS was not asked. Someone with write access can read it, \
                 and then have it planned.",
                Some("/plan"),
            ),
            () if self.waiting().is_some() => say("Plan again before approving.", Some("/plan")),
            () if !self.tallies.is_empty() => self.next_to_apply(),
            () if self.unlocked.is_empty() || !self.is_open() => return None,
            () => say("Apply again, to take the locks back.", Some("/apply")),
        })
    }

    fn next_to_apply(&self) -> NextStep {
        let due = self.members_whose(|timing| *timing == ApplyTiming::Now);
        let after_merge = self.members_whose(|timing| *timing == ApplyTiming::AfterMerge);
        let named = (due.is_empty() && !after_merge.is_empty()).then_some(&after_merge);
        let mut refusals =
            gate::authorize(&self.plan, named, &self.facts).err().unwrap_or_default();
        refusals.retain(|refusal| refusal.reason != Reason::AfterMerge);
        if named.is_none() {
            // They must be approved before the merge, though `/apply` leaves them out.
            for (member, tally) in self.tallies.iter().filter(|(it, _)| after_merge.contains(it)) {
                refusals.extend(tally.missing.iter().map(|reason| reason.clone().of(member)));
            }
        }
        let merge = if self.merge_applies { "merging applies it" } else { "merge, then `/apply`" };
        let summary = match (gate::remedy(&refusals), named.is_some()) {
            (None, false) => "Ready to apply.".to_owned(),
            (None, true) => format!("Ready: {merge}."),
            (Some(remedy), false) => format!("Before `/apply`, it needs {remedy}."),
            (Some(remedy), true) => format!("It needs {remedy}. After that, {merge}."),
        };
        let apply = (refusals.is_empty() && named.is_none()).then(|| "/apply".to_owned());
        let commands = [self.approve_command(&refusals), apply, self.ready_command(&refusals)];
        NextStep {
            summary,
            reasons: refusals.iter().map(Refusal::to_string).collect(),
            commands: commands.into_iter().flatten().collect(),
        }
    }

    pub fn approve_command(&self, refusals: &[Refusal]) -> Option<String> {
        let mut reasons = refusals.iter().map(|refusal| &refusal.reason);
        let destructive = reasons.clone().any(|reason| matches!(reason, Reason::Destructive(_)));
        let flag = if destructive { " --destructive" } else { "" };
        (reasons.any(Reason::wants_approval))
            .then(|| format!("/approve {}{flag}", self.plan.digest().short()))
    }

    /// The narrower `/apply` that the gate would let through.
    pub fn ready_command(&self, refusals: &[Refusal]) -> Option<String> {
        let mut ready =
            self.members_whose(|timing| *timing == ApplyTiming::Now && !refusals.is_empty());
        while !ready.is_empty() {
            let Err(refusals) = gate::authorize(&self.plan, Some(&ready), &self.facts) else {
                return Some(format!("/apply {}", self.shortest_names(&ready).join(" ")));
            };
            for refusal in refusals {
                ready.remove(&refusal.member?);
            }
        }
        None
    }

    /// An environment stands for its members where all of them are meant.
    fn shortest_names(&self, meant: &BTreeSet<MemberName>) -> Vec<&str> {
        let pending = || self.plan.members.iter().filter(|member| !member.is_settled());
        let whole =
            |name: &str| pending().all(|m| m.environment != name || meant.contains(&m.name));
        let words: BTreeSet<_> = (pending().filter(|member| meant.contains(&member.name)))
            .map(|m| if whole(&m.environment) { &m.environment } else { m.name.as_str() })
            .collect();
        words.into_iter().collect()
    }
}
