//! Which members a change touches, and what it leaves behind.

use std::collections::BTreeSet;

use itertools::Itertools;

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
    let by_stack = config.members.values().into_group_map_by(|member| &member.stack);
    let agree = |a: &Option<String>, b: &Option<String>| a.is_none() || b.is_none() || a == b;
    let still_named = |old: &Member| {
        let was = &base.environments[&old.environment];
        let namesakes = by_stack.get(&old.stack).into_iter().flatten();
        let mut homes = namesakes.map(|new| &config.environments[&new.environment]);
        homes.any(|is| agree(&was.account, &is.account) && agree(&was.region, &is.region))
    };
    let warning = |Member { name, stack, .. }: &Member| {
        let fix = "To delete it, keep a component that names it, with `destroy: true`.";
        match config.members.get(name) {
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
