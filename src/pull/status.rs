//! Where a plan stands, as statuses and as the text around it in the comment. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::command::Approve;
use super::{Command, names};
use crate::gate::{self, ApplyTiming, Facts, Reason, Refusal, Stage, Tally};
use crate::github::StatusState;
use crate::model::{Login, MemberName, Plan, StackKey, Status, any_error};
use crate::render::{self, NextStep};

/// The name of the status that says whether the plan succeeded.
pub const PLAN: &str = "stackgate/plan";
/// The name of the status that says whether the pull request may be merged.
pub const APPLY: &str = "stackgate/apply";
pub const NOT_APPLIED: &str = "Merged, but not applied";
pub const UNLOCKED: &str = "Unlocked after it was applied. Say /apply again";
const UNVETTED: &str = "From a fork, so checked offline only. Someone with write access says /plan";

/// What someone should do next.
pub struct Next {
    pub summary: String,
    reasons: Vec<String>,
    pub commands: Vec<Command>,
}

impl Next {
    /// Writes it out for the plan comment.
    pub fn shown(self) -> NextStep {
        let commands = self.commands.iter().map(Command::to_string).collect();
        NextStep { summary: self.summary, reasons: self.reasons, commands }
    }
}

/// A plan, with everything that decides whether it may be applied.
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

/// Whether any of the plan could not be made. A member that failed in an apply was planned well.
pub fn planning_failed(plan: &Plan) -> bool {
    any_error(&plan.problems)
        || plan.members.iter().any(|m| m.spec().is_none() && m.status() != Status::Checked)
}

impl PlanStatus {
    /// The state and text of [`PLAN`].
    pub fn plan_status(&self) -> (StatusState, String) {
        if self.plan.awaits_build {
            (StatusState::Pending, render::plan_status(&self.plan))
        } else if planning_failed(&self.plan) {
            (StatusState::Failure, render::plan_status(&self.plan))
        } else if let Some(waiting) = self.waiting() {
            (StatusState::Pending, waiting)
        } else {
            (StatusState::Success, render::plan_status(&self.plan))
        }
    }

    /// [`Self::apply_status`], which after a merge also says that an `/apply` is owed.
    pub fn owed_apply_status(&self) -> (StatusState, String) {
        let (state, text) = self.apply_status();
        (state, if self.owes_apply() { format!("{NOT_APPLIED}. Say /apply. {text}") } else { text })
    }

    /// Whether it is merged, and has changes that are still to be applied.
    pub fn owes_apply(&self) -> bool {
        self.facts.stage == Stage::Merged && !self.members_due(&ApplyTiming::Now).is_empty()
    }

    /// The state and text of [`APPLY`].
    pub fn apply_status(&self) -> (StatusState, String) {
        let mut text = render::apply_status(&self.plan);
        if self.plan.awaits_build {
            return (StatusState::Pending, text);
        }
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
        let after_merge = self.members_due(&ApplyTiming::AfterMerge).len();
        let elsewhere =
            self.members_whose(|timing| matches!(timing, ApplyTiming::Elsewhere(_))).len();
        for (count, when) in [(after_merge, "after the merge"), (elsewhere, "from another branch")]
        {
            if count > 0 {
                text = format!("{text}; {count} to apply {when}");
            }
        }
        let due = !self.members_due(&ApplyTiming::Now).is_empty();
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

    /// The members that are to be applied at that time.
    pub fn members_due(&self, when: &ApplyTiming) -> BTreeSet<MemberName> {
        self.members_whose(|timing| timing == when)
    }

    fn members_whose(&self, test: impl Fn(&ApplyTiming) -> bool) -> BTreeSet<MemberName> {
        let members = self.plan.members.iter();
        let members = members.filter(|member| test(&gate::timing(member, &self.plan, &self.facts)));
        members.map(|member| member.name.clone()).collect()
    }

    /// Sentences on what other pull requests, and `/unlock`, have done to the stacks.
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

    /// The approvals that count, by person.
    pub fn approvals(&self) -> Vec<render::ShownApproval> {
        let mut members: BTreeMap<&Login, BTreeSet<MemberName>> = BTreeMap::new();
        for (member, tally) in &self.tallies {
            for login in &tally.approvers {
                members.entry(login).or_default().insert(member.clone());
            }
        }
        let approval = |(login, members): (&Login, BTreeSet<MemberName>)| render::ShownApproval {
            destructive: members.iter().any(|name| self.tallies[name].destructive.contains(login)),
            overrides: members.iter().any(|name| self.tallies[name].overriders.contains(login)),
            login: login.to_string(),
            members,
        };
        members.into_iter().map(approval).collect()
    }

    /// Says what to do next. Returns `None` where nothing is left to do.
    pub fn next(&self) -> Option<Next> {
        let say = |summary: &str, command: Option<Command>| Next {
            summary: summary.to_owned(),
            reasons: Vec::new(),
            commands: Vec::from_iter(command),
        };
        let plan = Some(Command::Plan(Vec::new()));
        Some(match () {
            () if self.facts.stage == Stage::Closed => match self.facts.issue {
                Some(_) if self.tallies.is_empty() => return None,
                Some(_) => say("The issue is closed.", None),
                None => say("The pull request is closed.", None),
            },
            () if self.plan.awaits_build && self.unvetted => {
                say("Read it, then have it planned.", plan)
            }
            () if self.plan.awaits_build => {
                say("It is planned when the build ends. If that goes unheard, plan it.", plan)
            }
            () if planning_failed(&self.plan) && self.tallies.is_empty() => say(
                match self.is_open() && self.facts.issue.is_none() {
                    true => "Fix the errors and push. If the cause was elsewhere, plan again.",
                    false => {
                        "Fix the errors in a new pull request. If the cause was elsewhere, plan again."
                    }
                },
                plan,
            ),
            () if self.unvetted => say(
                "This is from a fork, so AWS was not asked. Someone with write access can read it, \
                 and then have it planned.",
                plan,
            ),
            () if self.waiting().is_some() => say("Plan again before approving.", plan),
            () if !self.tallies.is_empty() => self.next_to_apply(),
            () if self.unlocked.is_empty() || !self.is_open() => return None,
            () => say("Apply again, to take the locks back.", Some(Command::Apply(Vec::new()))),
        })
    }

    fn next_to_apply(&self) -> Next {
        let due = self.members_due(&ApplyTiming::Now);
        let after_merge = self.members_due(&ApplyTiming::AfterMerge);
        let named = (due.is_empty() && !after_merge.is_empty()).then_some(&after_merge);
        // Naming those without write access would let any stranger's review cost an edit.
        let mut facts = self.facts.clone();
        facts.approvals.retain(|it| self.facts.people.get(&it.login).is_some_and(|it| it.writes));
        let mut refusals = gate::authorize(&self.plan, named, &facts).err().unwrap_or_default();
        refusals.retain(|refusal| refusal.reason != Reason::AfterMerge);
        if named.is_none() {
            // They must be approved before the merge, though `/apply` leaves them out.
            let tallies = (!after_merge.is_empty()).then(|| gate::tallies(&self.plan, &facts));
            for (member, tally) in tallies.iter().flatten().filter(|it| after_merge.contains(it.0))
            {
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
        let apply = (refusals.is_empty() && named.is_none()).then(|| Command::Apply(Vec::new()));
        let commands = [
            self.approve_command(&refusals),
            self.override_command(&refusals),
            apply,
            self.ready_command(&refusals),
        ];
        Next {
            summary,
            reasons: refusals.iter().map(Refusal::to_string).collect(),
            commands: commands.into_iter().flatten().collect(),
        }
    }

    /// The `/approve` that would answer these refusals, if any wants an approval.
    pub fn approve_command(&self, refusals: &[Refusal]) -> Option<Command> {
        let mut reasons = refusals.iter().map(|refusal| &refusal.reason);
        let destructive = reasons.clone().any(|reason| matches!(reason, Reason::Destructive(_)));
        let approve = Approve {
            digest: self.plan.digest().short().to_string(),
            destructive,
            overrides: false,
            names: Vec::new(),
        };
        reasons.any(Reason::wants_approval).then_some(Command::Approve(approve))
    }

    /// The `/approve` with which an owner would lift the findings among these refusals.
    pub fn override_command(&self, refusals: &[Refusal]) -> Option<Command> {
        let digest = self.plan.digest().short();
        let approve = Approve { digest, destructive: false, overrides: true, names: Vec::new() };
        refusals.iter().any(|it| it.reason.wants_override()).then_some(Command::Approve(approve))
    }

    /// Whether a finding that nobody has overridden stands in the way of some member.
    pub fn is_blocked_by_findings(&self) -> bool {
        let mut missing = self.tallies.values().flat_map(|tally| &tally.missing);
        missing.any(|reason| matches!(reason, Reason::Findings { .. }))
    }

    /// The narrower `/apply` that the gate would let through.
    pub fn ready_command(&self, refusals: &[Refusal]) -> Option<Command> {
        let mut ready =
            self.members_whose(|timing| *timing == ApplyTiming::Now && !refusals.is_empty());
        while !ready.is_empty() {
            let Err(refusals) = gate::authorize(&self.plan, Some(&ready), &self.facts) else {
                return Some(Command::Apply(self.shortest_names(&ready)));
            };
            for refusal in refusals {
                ready.remove(&refusal.member?);
            }
        }
        None
    }

    /// An environment stands for its members where all of them are meant.
    fn shortest_names(&self, meant: &BTreeSet<MemberName>) -> Vec<String> {
        let pending = || self.plan.members.iter().filter(|member| !member.is_settled());
        let whole =
            |name: &str| pending().all(|m| m.environment != name || meant.contains(&m.name));
        let shortest: BTreeSet<_> = (pending().filter(|member| meant.contains(&member.name)))
            .map(|m| if whole(&m.environment) { &m.environment } else { m.name.as_str() })
            .collect();
        shortest.into_iter().map(str::to_owned).collect()
    }
}
