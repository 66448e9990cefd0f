//! Which members a change touches, and what it leaves behind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::MemberNode;
use crate::config::{self, Config, Member, ParameterValue, Setting, Unset};
use crate::files::Changes;
use crate::model::{MemberName, Problem};

/// The members whose own files or resolved configuration differ from the base.
pub fn touched(
    nodes: &[MemberNode],
    config: &Config,
    base: &Config,
    changes: &Changes,
) -> BTreeSet<MemberName> {
    let differs = |node: &&MemberNode| {
        crate::budget::checkpoint();
        let declares = |name: &str| node.declares(name).unwrap_or(!node.member.destroy);
        node.files().iter().any(|file| changes.touches(file))
            || !config.same_for(&node.member, base, declares)
    };
    nodes.iter().filter(differs).map(|node| node.name().clone()).collect()
}

/// Changed files that no member is made from.
pub fn unclaimed<'a>(nodes: &[MemberNode], changes: &'a Changes) -> impl Iterator<Item = &'a str> {
    let files: BTreeSet<String> = nodes.iter().flat_map(MemberNode::files).collect();
    let files = files.iter().inspect(|_| crate::budget::checkpoint());
    let claimed: BTreeSet<&str> = files.flat_map(|file| changes.affecting(file)).collect();
    changes.paths().filter(move |path| !claimed.contains(path))
}

/// A warning for each setting that the base has and the new config leaves out, where that keeps it.
pub fn kept_settings(config: &Config, base: &Config) -> Vec<Problem> {
    let mut kept = BTreeMap::<_, Vec<_>>::new();
    for member in config.members.values().filter(|member| !member.destroy) {
        let Some(old) = base.member_of(&member.environment, member.name.local()) else { continue };
        let environment = &config.environments[&member.environment];
        for (setting, why) in &member.unset {
            if matches!(why, Unset::LeftOut(_))
                && setting.is_on(&old.settings)
                && !member.clears(*setting, environment)
            {
                kept.entry((member.line, *setting)).or_default().push(&member.name);
            }
        }
    }
    let warning = |((line, setting), members): ((u32, Setting), Vec<&MemberName>)| {
        let (names, empty) = (members.iter().join("`, `"), setting.empty());
        Problem::warning(format!(
            "`{setting}` was removed from `{names}`, and stays as it is deployed. To clear it, write \
             `{setting}: {empty}`. Once `version: 2` is merged, leaving it out clears it too."
        ))
        .at(config::FILE, line)
    };
    kept.into_iter().map(warning).collect()
}

/// The parameters of each member that took a value from a stack of someone else's in the base.
pub fn once_foreign(config: &Config, base: &Config) -> BTreeMap<MemberName, BTreeSet<String>> {
    let is_foreign = |it: &ParameterValue| {
        // Nothing is known of the secrets in an assembly that is not at hand.
        matches!(it, ParameterValue::StackOutput { .. } | ParameterValue::Export(_))
            || matches!(it, ParameterValue::Output { member, .. } if base.members[member].stands_for().is_some())
    };
    let rewired = |(name, member): (&MemberName, &Arc<Member>)| {
        let Member { environment, component, .. } = &**member;
        let old =
            base.member_of(environment, name.local()).or(base.app_of(environment, component))?;
        let now = |name: &String| member.parameters.get(name).map(|it| by_component(&it.value));
        let gone = (old.values()).filter(|(name, was, it)| {
            is_foreign(it) && now(name) != Some(by_component(&was.value))
        });
        Some((name.clone(), gone.map(|(name, ..)| name.clone()).collect()))
    };
    config.members.iter().filter_map(rewired).collect()
}

/// A value as a version without its assemblies has it, which knows no stack of an app.
fn by_component(value: &ParameterValue) -> ParameterValue {
    let mut value = value.clone();
    for item in value.items_mut() {
        if let ParameterValue::Output { member, .. } | ParameterValue::Stack(member) = item {
            *member = member.whole();
        }
    }
    value
}

/// A warning for each stack that the base manages and the new config no longer names.
pub fn abandoned(config: &Config, base: &Config) -> Vec<Problem> {
    let by_stack = config.members.values().into_group_map_by(|member| &member.stack);
    let agree = |a: &Option<String>, b: &Option<String>| a.is_none() || b.is_none() || a == b;
    let still_named = |old: &Member| {
        // What becomes of each of an app's stacks is told from what is deployed.
        if old.stands_for().is_some() {
            return config.app_of(&old.environment, &old.component).is_some();
        }
        let was = &base.environments[&old.environment];
        let stand_ins = by_stack.get(&String::new()).into_iter().flatten();
        let namesakes = by_stack.get(&old.stack).into_iter().flatten();
        let namesakes = namesakes.chain(stand_ins.filter(|it| it.may_be(&old.stack)));
        let mut homes = namesakes.map(|new| &config.environments[&new.environment]);
        homes.any(|is| agree(&was.account, &is.account) && agree(&was.region, &is.region))
    };
    let warning = |old @ Member { name, stack, .. }: &Member| {
        let fix = "To delete it, keep a component that names it, with `destroy: true`.";
        match config.members.get(name) {
            _ if let Some(app) = old.stands_for() => Problem::warning(format!(
                "`{name}` is no longer a CDK app. Its stacks ({}) are left as they are. To delete one, \
                 add a component with its `stack` and `destroy: true`.",
                app.stacks
            ))
            .in_file(config::FILE),
            Some(new) => Problem::warning(format!(
                "`{name}` no longer names stack `{stack}` where it is deployed. That stack is left as it is. {fix}"
            ))
            .at(config::FILE, new.line),
            None => Problem::warning(format!("`{name}` was removed. Its stack `{stack}` is left as it is. {fix}"))
                .in_file(config::FILE),
        }
    };
    let left = base.members.values().filter(|old| !old.destroy && !still_named(old));
    left.map(|old| warning(old)).collect()
}
