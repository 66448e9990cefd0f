//! `after` in version 2: a member with changes waits for all of the earlier environments.
//!
//! The graph has only the edge from a member's twin. The others are added once it is known which
//! members have changes, since there is one for each pair of them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::context::Members;
use crate::config::Version;
use crate::graph::{Graph, MemberNode};
use crate::model::{Edge, MemberName, MemberPlan, MemberState, Problem, Status};

/// The most pairs of an earlier and a later member that one plan puts in order.
const MAX_PAIRS: usize = 250_000;

/// The environments that a member waits for as a whole.
fn earlier(node: &MemberNode) -> &[String] {
    match node.environment.version {
        Version::One => &[],
        Version::Two => &node.environment.after,
    }
}

/// The members that must be planned too, since only a plan shows whether one differs from the files.
pub fn awaited<'a>(
    graph: &Graph,
    changing: impl Iterator<Item = &'a MemberPlan>,
) -> Vec<MemberName> {
    let (mut environments, mut twins) = (BTreeSet::new(), Vec::new());
    for plan in changing {
        environments.extend(earlier(&graph.nodes[&plan.name]));
        twins
            .extend(plan.edges.iter().filter(|it| !it.blocks_planning()).map(|it| it.from.clone()));
    }
    let members = graph.nodes.values().filter(|it| environments.contains(&it.member.environment));
    members.map(|node| node.name().clone()).chain(twins).collect()
}

/// Puts each member that may change after all those of its earlier environments that are not settled.
pub fn add_edges(graph: &Graph, members: &mut Members) {
    let pending = members.values().map(|it| &it.plan).filter(|plan| !plan.is_settled());
    let pending: BTreeMap<_, _> = pending
        .map(|it| (it.environment.clone(), it.name.clone()))
        .into_group_map()
        .into_iter()
        .collect();
    let firsts =
        |name: &MemberName| earlier(&graph.nodes[name]).iter().filter_map(|it| pending.get(it));
    let pairs: usize = pending.values().flatten().flat_map(firsts).map(Vec::len).sum();
    for name in pending.values().flatten().filter(|name| firsts(name).next().is_some()) {
        let Some(member) = members.get_mut(name) else { continue };
        if pairs <= MAX_PAIRS {
            let known = BTreeSet::from_iter(member.plan.depends_on().into_iter().cloned());
            let new = firsts(name).flatten().filter(|first| !known.contains(first));
            member.plan.edges.extend(new.cloned().map(Edge::after));
        } else if member.plan.status() != Status::Checked {
            member.plan.problems.push(graph.nodes[name].here(Problem::error(format!(
                "`after` would put more than {MAX_PAIRS} pairs of stacks in order. Apply the earlier \
                 environments first, then plan again."
            ))));
            member.withdraw(MemberState::PlanFailed);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use testkit::limits::{holds, numbered};

    use super::*;
    use crate::config::{Config, FILE};
    use crate::model::{Action, Entry};
    use crate::planner::context::Planned;
    use crate::render::tests::plans;
    use crate::source::in_memory;

    #[test]
    fn the_limit_on_pairs() {
        let row = "Pairs of a changed stack and one that it waits for by `after`";
        let refusal = "stackgate.yml:…more than 250000 pairs…Apply the earlier environments first";
        holds(row, 250_000, refusal, |pairs| {
            let component = |name, environments| {
                format!(
                    " {name}: {{template: t, stack: '${{env}}-{name}', environments: {environments}}}\n"
                )
            };
            let text = format!(
                "version: 2\nenvironments: {{a: , b: {{after: a}}, c: , d: {{after: c}}}}\ncomponents:\n{}{}",
                numbered(500, &component("c#", "[a, b]")),
                numbered(pairs - 500 * 500, &component("extra", "[c, d]")),
            );
            let config = Config::load(&*in_memory(&[(FILE, &text)])).unwrap().unwrap();
            let (mut graph, mut members) = (Graph::default(), Members::new());
            for (name, member) in &config.members {
                let mut plan =
                    plans::listing(name.as_str(), vec![Entry::new("R", "T", Action::Update)]);
                plan.environment.clone_from(&member.environment);
                let node = MemberNode {
                    member: member.clone(),
                    environment: config.environments[&member.environment].clone(),
                    key: plan.stack.clone(),
                    limit: None,
                    bundle: None,
                    evaluations: Default::default(),
                    summary: Default::default(),
                };
                graph.nodes.insert(name.clone(), Arc::new(node));
                let (analysis, secrets) = Default::default();
                members.insert(name.clone(), Planned { plan, analysis, secrets });
            }
            add_edges(&graph, &mut members);
            let (earlier, later) = (&members[&"a/c0".into()].plan, &members[&"b/c0".into()].plan);
            assert_eq!(earlier.status(), Status::Planned);
            match later.status() {
                Status::Planned if later.edges.len() == 500 => Ok(()),
                _ => Err(later.problems[0].clone()),
            }
        });
    }
}
