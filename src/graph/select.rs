//! Which members a change touches, and what it leaves behind.

use std::collections::{BTreeMap, BTreeSet};

use super::MemberNode;
use crate::config::{self, Config, Member};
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
        node.files().iter().any(|file| changes.touches(file)) || !config.same_in(&node.member, base)
    };
    nodes.iter().filter(differs).map(|node| node.name().clone()).collect()
}

/// Changed files that no member is made from.
pub fn unclaimed<'a>(nodes: &[MemberNode], changes: &'a Changes) -> impl Iterator<Item = &'a str> {
    let claimed: BTreeSet<String> = nodes.iter().flat_map(MemberNode::files).collect();
    changes.paths().filter(move |path| {
        let folders = path.match_indices('/').map(|(at, _)| &path[..at]);
        !folders.chain([*path]).any(|prefix| claimed.contains(prefix))
    })
}

/// A warning for each stack that the base manages and the new config no longer names.
pub fn abandoned(config: &Config, base: &Config) -> Vec<Problem> {
    let mut by_stack: BTreeMap<&str, Vec<&Member>> = BTreeMap::new();
    config
        .members
        .values()
        .for_each(|member| by_stack.entry(&member.stack).or_default().push(member));
    let agree = |a: &Option<String>, b: &Option<String>| a.is_none() || b.is_none() || a == b;
    let still_named = |old: &Member| {
        let was = &base.environments[&old.environment];
        let mut homes = by_stack
            .get(old.stack.as_str())
            .into_iter()
            .flatten()
            .map(|new| &config.environments[&new.environment]);
        homes.any(|is| agree(&was.account, &is.account) && agree(&was.region, &is.region))
    };
    let warning = |old: &Member| {
        let fix = "To delete it, keep a component that names it, with `destroy: true`.";
        match config.members.get(&old.name) {
            Some(new) => Problem::warning(format!(
                "`{}` no longer names stack `{}` where it is deployed. That stack is left as it is. {fix}",
                new.name, old.stack
            ))
            .at(config::FILE, new.line),
            None => Problem::warning(format!("`{}` was removed. Its stack `{}` is left as it is. {fix}", old.name, old.stack))
                .in_file(config::FILE),
        }
    };
    base.members
        .values()
        .filter(|old| !old.destroy && !still_named(old))
        .map(|old| warning(old))
        .collect()
}
