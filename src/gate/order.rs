//! What must be applied before a member: its upstreams, and what it comes `after`.

use std::collections::BTreeSet;

use super::Reason;
use super::rules::Rules;
use crate::config::{Member, Version};
use crate::model::{MemberName, MemberPlan, Plan, Spec};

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
    let unplanned: BTreeSet<_> = (named.iter())
        .filter(|first| !first.destroy && !planned.contains(&(&first.environment, &first.stack)))
        .map(|first| &first.name)
        .collect();
    let unplanned = unplanned.into_iter().cloned().map(Reason::TwinUnplanned);
    let pending = pending.into_iter().cloned().map(|first| match other_branch_of(&first) {
        Some(branch) => Reason::WaitsElsewhere { first, branch },
        None => Reason::Waits(first),
    });
    pending.chain(unplanned).collect()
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
    let is_twin = |other: &&MemberPlan| {
        let comes_first = rules.iter().any(|it| it.environment.after.contains(&other.environment));
        (comes_first && other.component == member.component)
            || named.iter().any(|twin| is(other, twin))
    };
    plan.members.iter().filter(|it| it.name != member.name).filter(is_twin).collect()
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
            let earlier = rule.environment.after.iter();
            twins.extend(
                earlier.filter_map(|it| rule.config.member_of(it, component)).map(|it| &**it),
            );
        }
    }
    twins
}

/// A twin is known by its stack, since a pull request can give it another name.
fn is(planned: &MemberPlan, twin: &Member) -> bool {
    planned.environment == twin.environment && planned.stack.name == twin.stack
}
