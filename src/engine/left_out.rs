//! What a plan of chosen members says about the others, and whose credentials it leaves alone.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::CredentialSource;
use crate::catalog::{SSM_PARAMETER, cdk};
use crate::config::ParameterValue;
use crate::graph::{Graph, MemberNode};
use crate::model::prose::{code, short_list};
use crate::model::{Edge, EdgeKind, MemberName, Plan, Problem, Spec};
use crate::planner::context::Purpose;
use crate::planner::promotion::awaited;

const NAMES_SHOWN: usize = 5;

/// Warns of the members outside `only` that a whole plan would have taken in.
pub fn warnings(graph: &Graph, plan: &Plan, only: &BTreeSet<MemberName>) -> Vec<Problem> {
    let changing = plan.members.iter().filter(|member| member.pending().is_some());
    let earlier = awaited(graph, changing);
    let may_move = |edge: &Edge| {
        plan.member(&edge.from).and_then(|it| it.pending()).is_some_and(|it| moves(it, edge.kind))
    };
    let readers = graph.edges.iter().filter(|(_, edges)| edges.iter().any(may_move));
    let warning = |names: Vec<&MemberName>, why: &str| {
        let outside = names.into_iter().filter(|name| !only.contains(name)).sorted().dedup();
        let names = outside.map(|name| code(name.as_str())).collect_vec();
        let list = short_list(&names, NAMES_SHOWN, ", ", " and ");
        (!names.is_empty()).then(|| Problem::warning(format!("`--only` leaves out {list}{why}")))
    };
    let unchecked = ", which `after` puts first. Whether that is applied has not been checked.";
    let stale = ", whose inputs this plan may change. Plan that after the apply.";
    let readers = readers.map(|(name, _)| name).collect();
    warning(earlier.iter().collect(), unchecked)
        .into_iter()
        .chain(warning(readers, stale))
        .collect()
}

/// Whether applying a spec may change any value that other stacks can read.
pub fn moves_shared_values(spec: &Spec) -> bool {
    moves(spec, EdgeKind::Output) || moves(spec, EdgeKind::Ssm)
}

/// Whether applying a spec may change a value that others read through an edge of this kind.
fn moves(spec: &Spec, kind: EdgeKind) -> bool {
    match kind {
        EdgeKind::Output | EdgeKind::Import | EdgeKind::StackOutput => !spec.outputs.is_empty(),
        EdgeKind::Ssm => spec
            .entries
            .iter()
            .any(|it| [SSM_PARAMETER, cdk::EXPORT_WRITER].contains(&&*it.resource_type)),
        _ => false,
    }
}

/// Lists the accounts whose templates can bear on `chosen`: their own, and each that the config ties
/// to one of those by an `{output:}`.
pub fn accounts_needed(nodes: &[MemberNode], chosen: &BTreeSet<MemberName>) -> BTreeSet<String> {
    let account = BTreeMap::from_iter(nodes.iter().map(|node| (node.name(), &node.key.account)));
    let mut ties = BTreeSet::new();
    for node in nodes {
        for (_, _, value) in node.member.values() {
            if let ParameterValue::Output { member, .. } = value
                && let Some(&other) = account.get(member)
            {
                ties.extend([(&node.key.account, other), (other, &node.key.account)]);
            }
        }
    }
    let mut needed = BTreeSet::from_iter(chosen.iter().filter_map(|it| account.get(it).copied()));
    while let Some((_, next)) = ties.iter().find(|(a, b)| needed.contains(a) && !needed.contains(b))
    {
        needed.insert(next);
    }
    needed.into_iter().cloned().collect()
}

/// Lists the profiles that work on `seeds` alone can need: their own, those of the members that they
/// take a value from and, since an apply checks on them, those of the members that take one of theirs.
/// `None` stands for the credentials that are in no named profile.
pub fn profiles_needed(
    graph: &Graph,
    seeds: &BTreeSet<MemberName>,
    source: CredentialSource,
    purpose: Purpose,
) -> BTreeSet<Option<String>> {
    let mut members: BTreeSet<_> = seeds.iter().collect();
    for (name, edges) in &graph.edges {
        for Edge { from, .. } in edges.iter().filter(|edge| edge.kind == EdgeKind::Output) {
            members.extend(seeds.contains(name).then_some(from));
            members.extend((purpose == Purpose::Apply && seeds.contains(from)).then_some(name));
        }
    }
    let nodes = members.into_iter().filter_map(|name| graph.nodes.get(name));
    nodes.map(|node| source.profile(&node.environment).map(str::to_owned)).collect()
}
