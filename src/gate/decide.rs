//! From a plan and the facts to an authorization, or to every reason against one.

use std::collections::BTreeSet;

use super::approvers::tally;
use super::coverage::Coverage;

use super::order::{pending_upstreams, waits};
use super::rules::{Rules, owners};
use super::{Authorization, Cleared, Facts, Reason, Refusal, Stage};
use crate::config::{ApplyWhen, Config, FILE, Member};
use crate::impact::Risk;
use crate::model::{
    Login, MemberName, MemberPlan, MemberState, Plan, Spec, Status, ValueHash, any_error,
};

/// When a pull request is to apply a member.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ApplyTiming {
    /// It is applied, or has no changes.
    Done,
    Now,
    AfterMerge,
    /// Its environment applies from this other branch.
    Elsewhere(String),
    /// It was only checked offline.
    Offline,
}

/// Says when the pull request is to apply a member.
pub fn timing(member: &MemberPlan, plan: &Plan, facts: &Facts) -> ApplyTiming {
    match own_timing(member, facts) {
        ApplyTiming::Now if waits_for_merge(member, plan, facts) => ApplyTiming::AfterMerge,
        timing => timing,
    }
}

fn own_timing(member: &MemberPlan, facts: &Facts) -> ApplyTiming {
    if member.is_settled() {
        return ApplyTiming::Done;
    }
    let rules = Rules::of(member, facts).filter(|_| member.status() != Status::Checked);
    let Some(rules) = rules else { return ApplyTiming::Offline };
    let environments = || rules.iter().map(|rule| rule.environment);
    let mut branches = environments().map(|e| e.branch.as_ref().unwrap_or(&facts.default_branch));
    if let Some(branch) = branches.find(|branch| **branch != facts.base_branch) {
        return ApplyTiming::Elsewhere(branch.clone());
    }
    let after_merge = environments().any(|e| e.apply == ApplyWhen::AfterMerge);
    if after_merge && facts.stage != Stage::Merged && facts.issue.is_none() {
        ApplyTiming::AfterMerge
    } else {
        ApplyTiming::Now
    }
}

/// Whether an upstream of the member applies after the merge. The member must then wait too, or it
/// would block the merge for ever.
fn waits_for_merge(member: &MemberPlan, plan: &Plan, facts: &Facts) -> bool {
    if !facts.rules.environments.values().any(|e| e.apply == ApplyWhen::AfterMerge) {
        return false;
    }
    let (mut seen, mut queue) = (BTreeSet::new(), vec![member]);
    while let Some(next) = queue.pop() {
        if own_timing(next, facts) == ApplyTiming::AfterMerge {
            return true;
        }
        queue.extend(pending_upstreams(next, plan).filter(|upstream| seen.insert(&upstream.name)));
    }
    false
}

/// Why members that cannot be applied for want of rules must hold the status back, as a sentence.
/// An environment that is simply not merged yet does not.
pub fn unplanned_change(plan: &Plan, facts: &Facts) -> Option<&'static str> {
    const BROKEN: &str = "The default branch's config is broken. Repair it, then say /plan";
    if has_lost_its_rules(plan, facts) {
        let lost =
            "The default branch no longer has its environment. Update the branch, or say /plan";
        return Some(if facts.rules_broken { BROKEN } else { lost });
    }
    let is_dropped = |owner: &Member| {
        let mut files = owner.files.iter().chain([&owner.template]);
        let is_it =
            |m: &MemberPlan| m.environment == owner.environment && owner.may_be(&m.stack.name);
        files.any(|path| facts.changes.touches(path)) && !plan.members.iter().any(is_it)
    };
    let mut offline = plan.members.iter().filter(|member| member.status() == Status::Checked);
    offline.find_map(|member| {
        let mut namesakes = owners(&member.stack.name, &facts.rules).into_iter();
        if facts.rules_broken && facts.changes.paths().any(|path| path != FILE) {
            Some(BROKEN)
        } else if facts.stage == Stage::Merged {
            None
        } else if facts.rules.environments.contains_key(&member.environment) {
            Some("It was checked offline only. Say /plan")
        } else if namesakes.any(is_dropped) {
            Some("It changes a stack and renames its environment. Merge the new name first")
        } else {
            None
        }
    })
}

/// Whether a member with changes was planned in an environment that the default branch has lost since.
pub fn has_lost_its_rules(plan: &Plan, facts: &Facts) -> bool {
    let mut pending = plan.members.iter().filter(|it| it.pending().is_some());
    pending.any(|member| Rules::of(member, facts).is_none())
}

/// Clears all of the `named` members, or refuses with every reason. With no names, it takes the
/// members that are due now.
pub fn authorize(
    plan: &Plan,
    named: Option<&BTreeSet<MemberName>>,
    facts: &Facts,
) -> Result<Authorization, Vec<Refusal>> {
    let mut refusals: Vec<Refusal> = [
        (facts.stage == Stage::Draft, Reason::Draft),
        (facts.stage == Stage::Closed, Reason::Closed),
        (any_error(&plan.problems), Reason::Broken),
    ]
    .into_iter()
    .filter_map(|(holds, reason)| holds.then_some(Refusal { member: None, reason }))
    .collect();
    let outdated = facts.emergency.as_ref().and_then(|emergency| emergency.mismatch(plan));
    if let Some(reason) = outdated {
        return Err(vec![Refusal { member: None, reason }]);
    }
    let (chosen, coverage) = (choose(plan, named, facts), Coverage::new(plan, facts));
    let mut members = Vec::new();
    for member in plan.members.iter().filter(|member| chosen.contains(&member.name)) {
        match clear(member, plan, &chosen, &coverage, facts) {
            Ok(cleared) => members.push(cleared),
            Err(reasons) => refusals.extend(reasons.into_iter().map(|why| why.of(&member.name))),
        }
    }
    if refusals.is_empty() { Ok(Authorization { members }) } else { Err(refusals) }
}

fn choose<'a>(
    plan: &'a Plan,
    named: Option<&BTreeSet<MemberName>>,
    facts: &Facts,
) -> BTreeSet<&'a MemberName> {
    let pending = || plan.members.iter().filter(|member| !member.is_settled());
    if let Some(named) = named {
        return pending().map(|member| &member.name).filter(|name| name.is_among(named)).collect();
    }
    let due: BTreeSet<_> =
        pending().filter(|m| timing(m, plan, facts) == ApplyTiming::Now).map(|m| &m.name).collect();
    // Where it is nobody's turn, each member gives its reason.
    if due.is_empty() { pending().map(|member| &member.name).collect() } else { due }
}

/// Clears one member, or gives every reason against it.
fn clear(
    member: &MemberPlan,
    plan: &Plan,
    chosen: &BTreeSet<&MemberName>,
    coverage: &Coverage,
    facts: &Facts,
) -> Result<Cleared, Vec<Reason>> {
    let mut reasons = Vec::from_iter(match timing(member, plan, facts) {
        ApplyTiming::Done | ApplyTiming::Now => None,
        ApplyTiming::AfterMerge => Some(Reason::AfterMerge),
        ApplyTiming::Elsewhere(branch) => Some(Reason::Branch(branch)),
        ApplyTiming::Offline => return Err(vec![Reason::Offline]),
    });
    let (Some(spec), Some(rules)) = (member.spec(), Rules::of(member, facts)) else {
        return Err(vec![Reason::Unplanned]);
    };
    let tally = match &facts.emergency {
        Some(emergency) => emergency.tally(spec, &rules, facts),
        None => tally(member, spec, plan, coverage, facts),
    };
    reasons.extend(tally.missing);
    // With no approval needed, `/apply` itself is the approval, of what its writer could see.
    if tally.needed == 0 && tally.approvers.is_empty() && facts.unseen.contains(&member.name) {
        reasons.push(Reason::Unseen);
    }
    let branch_of = |first: &MemberName| match own_timing(plan.member(first)?, facts) {
        ApplyTiming::Elsewhere(branch) => Some(branch),
        ApplyTiming::Done | ApplyTiming::Now | ApplyTiming::AfterMerge | ApplyTiming::Offline => {
            None
        }
    };
    reasons.extend(waits(member, &rules, plan, chosen, branch_of));
    reasons.extend(behind(member, &rules, facts));
    let is_unlisted =
        |bot: &&Login| rules.iter().any(|it| !it.environment.automation.contains(bot.as_str()));
    reasons.extend(facts.applying_bot.iter().find(is_unlisted).cloned().map(Reason::Unautomated));
    reasons.extend(facts.locked.get(&member.stack).cloned().map(Reason::Locked));
    if !reasons.is_empty() {
        return Err(reasons);
    }
    let (approvers, source_values) = (tally.approvers, Some(source_values(spec, plan)));
    Ok(Cleared {
        approvers,
        overriders: tally.overriders,
        source_values,
        ..cleared(member, spec, &rules)
    })
}

/// The terms on which a member is applied, whichever way it was approved.
fn cleared(member: &MemberPlan, spec: &Spec, rules: &Rules) -> Cleared {
    let impact_rules = rules.impact_rules();
    Cleared {
        // An earlier apply may have left it failed, blocked or paused.
        member: member.clone().advance(MemberState::Planned),
        within_forecast: rules.trusts_forecasts(),
        snapshots: impact_rules.snapshots(&spec.entries),
        approvers: BTreeSet::new(),
        overriders: BTreeSet::new(),
        source_values: Some(BTreeSet::new()),
        destructive: Some(
            impact_rules.risks(spec, &member.impacts).iter().map(Risk::address).collect(),
        ),
        replacement_rules: impact_rules,
    }
}

/// Why applying would undo or break something that the base branch has gained.
fn behind(member: &MemberPlan, rules: &Rules, facts: &Facts) -> Option<Reason> {
    let branch = facts.base_branch.clone();
    let reason = if rules.is_among(&facts.behind.members) {
        Reason::Behind(branch.clone())
    } else {
        Reason::Linked {
            branch: branch.clone(),
            other: facts.behind.links.get(&member.name)?.clone(),
        }
    };
    Some(match facts.stage {
        _ if facts.issue.is_some() => Reason::BranchMoved(branch),
        Stage::Merged => Reason::Overtaken(branch),
        Stage::Draft | Stage::Open | Stage::Closed => reason,
    })
}

/// The values that the sources of a member's holes left, where they are applied already.
fn source_values(spec: &Spec, plan: &Plan) -> BTreeSet<ValueHash> {
    let sources = spec.holes().filter_map(|(_, hole)| plan.member(&hole.from));
    let applied = sources.filter(|source| source.status() == Status::Applied);
    applied.flat_map(MemberPlan::outcome).flat_map(|outcome| &outcome.values).copied().collect()
}

/// Judges each member that is still to be applied by the rules that count, so that what is shown of
/// it is what the gate goes by.
pub fn judge(plan: &mut Plan, facts: &Facts) {
    for member in &mut plan.members {
        let (Some(spec), Some(rules)) = (member.pending(), Rules::of(member, facts)) else {
            continue;
        };
        let mut impacts = member.impacts.clone();
        rules.impact_rules().judge(spec, &mut impacts);
        impacts.destructive = rules.risks(spec, &facts.created).iter().map(Risk::address).collect();
        member.impacts = impacts;
    }
}

/// Clears a saved plan for `stackgate apply`, where running the command is the approval.
/// `destructive` has the members whose destructive changes it allows, and `overridden` those whose
/// findings it lifts.
pub fn authorize_saved(
    plan: &Plan,
    config: &Config,
    destructive: &BTreeSet<MemberName>,
    overridden: &BTreeSet<MemberName>,
) -> Result<Authorization, Vec<Refusal>> {
    let (mut members, mut refusals) = (Vec::new(), Vec::new());
    if any_error(&plan.problems) {
        refusals.push(Refusal { member: None, reason: Reason::Broken });
    }
    for member in plan.members.iter().filter(|member| !member.is_settled()) {
        let name = &member.name;
        let (Some(spec), Some(rules)) = (member.spec(), Rules::in_config(member, config, None))
        else {
            refusals.push(Reason::UnplannedSaved.of(name));
            continue;
        };
        let risks = rules.risks(spec, &BTreeSet::new());
        if !risks.is_empty() && !destructive.contains(name) {
            refusals.push(Reason::DestructiveSaved(risks).of(name));
        }
        let findings = Vec::from_iter(member.blocking_findings().map(|it| it.title()));
        if !findings.is_empty() && !overridden.contains(name) {
            refusals.push(Reason::FindingsSaved(findings).of(name));
        }
        members.push(cleared(member, spec, &rules));
    }
    if refusals.is_empty() { Ok(Authorization { members }) } else { Err(refusals) }
}
