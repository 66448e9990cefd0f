//! What must be applied before a member: its upstreams, and what it comes `after`.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Reason;
use super::rules::{Rules, owners};
use crate::config::{Member, Version, twins_among};
use crate::model::{AppStacks, MemberName, MemberPlan, Plan, Spec};

/// The members that it depends on and that still have changes.
pub(super) fn pending_upstreams<'a>(
    member: &'a MemberPlan,
    plan: &'a Plan,
) -> impl Iterator<Item = &'a MemberPlan> {
    let upstreams = member.depends_on().into_iter().filter_map(|name| plan.member(name));
    upstreams.filter(|upstream| !upstream.is_settled())
}

/// Gives a reason for each member that must go first, and that this apply would not put first.
pub(super) fn waits(
    member: &MemberPlan,
    rules: &Rules,
    plan: &Plan,
    chosen: &BTreeSet<&MemberName>,
    other_branch_of: impl Fn(&MemberName) -> Option<String>,
) -> Vec<Reason> {
    let (whole, mut named) = whole_environments(rules);
    named.extend(named_twins(member, rules));
    let planned =
        BTreeSet::from_iter(plan.members.iter().map(|it| (&it.environment, &it.stack.name)));
    let earlier =
        plan.members.iter().filter(|it| whole.contains(&it.environment) && it.name != member.name);
    let ordered = member.depends_on();
    let pending: BTreeSet<_> = pending_upstreams(member, plan)
        .chain(earlier.chain(twins(member, rules, plan)).filter(|first| !first.is_settled()))
        .map(|first| &first.name)
        .filter(|first| !(chosen.contains(first) && ordered.contains(first)))
        .collect();
    // Were a member that the plan lacks taken as absent, a pull request could drop its own rule.
    let (apps, named): (Vec<&Member>, Vec<_>) =
        named.into_iter().partition(|it| it.stands_for().is_some());
    let unplanned: BTreeSet<_> = (named.iter())
        .filter(|first| !first.destroy && !planned.contains(&(&first.environment, &first.stack)))
        .map(|first| &first.name)
        .collect();
    let unplanned = unplanned.into_iter().cloned().map(Reason::TwinUnplanned);
    let pending = pending.into_iter().cloned().map(|first| match other_branch_of(&first) {
        Some(branch) => Reason::WaitsElsewhere { first, branch },
        None => Reason::Waits(first),
    });
    let mut reasons = Vec::from_iter(pending.chain(unplanned));
    for app in &apps {
        let has_twin = |it: &MemberPlan| is(it, app) && it.path_in_stage == member.path_in_stage;
        if whole.contains(&app.environment) || !plan.members.iter().any(has_twin) {
            let reason = gap_in_app(app, &apps, rules, plan);
            reasons.extend(reason.filter(|it| !reasons.contains(it)));
        }
    }
    reasons
}

/// Says what the plan lacks of an earlier environment's app. The default branch's assembly is not at
/// hand, so what is deployed under its names stands for it. `apps` are all that the member waits for.
fn gap_in_app(app: &Member, apps: &[&Member], rules: &Rules, plan: &Plan) -> Option<Reason> {
    // It need not have a stack in each of several regions.
    let mut homes = apps.iter().filter(|it| it.component == app.component);
    if !homes.any(|home| plan.members.iter().any(|it| is(it, home))) {
        return Some(Reason::AppUnplanned(app.name.clone()));
    }
    let Some(AppStacks::Listed { members, strays }) = plan.app_stacks.get(&app.environment) else {
        return Some(Reason::AppUnlisted(app.name.clone()));
    };
    let is_here = |environment: &String| *environment == app.environment;
    let planned = plan.members.iter().filter(|it| is_here(&it.environment));
    let planned = BTreeSet::from_iter(planned.map(|it| &it.stack.name));
    // A stack of another component is waited for as that.
    let is_accounted_for = |stack: &&String| {
        let mut others = rules.iter().flat_map(|rule| owners(stack, rule.config));
        planned.contains(stack) || others.any(|it| is_here(&it.environment) && it.app.is_none())
    };
    let mut deployed = strays.iter().chain(members).filter(|stack| app.may_be(stack));
    let stack = deployed.find(|stack| !is_accounted_for(stack))?;
    Some(Reason::LeftApp { app: app.name.clone(), stack: stack.clone() })
}

/// The environments that version 2 waits for as a whole, with the default branch's members of them.
fn whole_environments<'a>(rules: &Rules<'a>) -> (BTreeSet<&'a String>, Vec<&'a Member>) {
    let (mut environments, mut members) = (BTreeSet::new(), Vec::new());
    for rule in rules.iter().filter(|rule| rule.environment.version == Version::Two) {
        let after = BTreeSet::from_iter(&rule.environment.after);
        members.extend(
            rule.config
                .members
                .values()
                .map(|it| &**it)
                .filter(|it| after.contains(&it.environment)),
        );
        environments.extend(after);
    }
    (environments, members)
}

/// The plan's twins of this member, in the environments that it comes `after`.
pub(super) fn twins<'a>(member: &MemberPlan, rules: &Rules, plan: &'a Plan) -> Vec<&'a MemberPlan> {
    let named = named_twins(member, rules);
    let is_named = |other: &MemberPlan, by_app: bool| {
        named.iter().any(|twin| twin.stands_for().is_some() == by_app && is(other, twin))
    };
    let is_kin = |other: &&MemberPlan| {
        let comes_first = rules.iter().any(|it| it.environment.after.contains(&other.environment));
        (comes_first && other.component == member.component) || is_named(other, true)
    };
    let others = || plan.members.iter().filter(|it| it.name != member.name);
    let kin = others().filter(is_kin).into_group_map_by(|it| &it.environment).into_values();
    let path = member.path_in_stage.as_deref();
    let twins = kin.flat_map(|kin| twins_among(kin, path, |it| it.path_in_stage.as_deref()));
    twins.chain(others().filter(|it| is_named(it, false))).unique_by(|it| &it.name).collect()
}

/// Whether a twin still tries out what it did when it was `approved` beside `member`: the same
/// template, and the parameters that the two had in common.
pub(super) fn still_tries_out(approved: &Spec, twin: &Spec, member: &Spec) -> bool {
    let shared = approved
        .parameters
        .iter()
        .filter(|(name, value)| value.is_known() && member.parameters.get(*name) == Some(value));
    twin.template == approved.template
        && shared.into_iter().all(|(name, value)| twin.parameters.get(name) == Some(value))
}

/// The twins that the default branch gives the member, under its name there or in the pull request.
fn named_twins<'a>(member: &MemberPlan, rules: &Rules<'a>) -> Vec<&'a Member> {
    let mut twins = Vec::new();
    for rule in rules.iter() {
        for component in
            rule.owner.map(|owner| &owner.component).into_iter().chain([&member.component])
        {
            let path =
                rule.owner.and_then(Member::path_in_stage).or(member.path_in_stage.as_deref());
            for environment in &rule.environment.after {
                let kin = rule.config.members_of(environment, component);
                twins.extend(
                    twins_among(kin, path, |it| it.path_in_stage()).into_iter().map(|it| &**it),
                );
            }
        }
    }
    twins
}

/// A twin is known by its stack, since a pull request can give it another name.
fn is(planned: &MemberPlan, twin: &Member) -> bool {
    planned.environment == twin.environment && twin.may_be(&planned.stack.name)
}
