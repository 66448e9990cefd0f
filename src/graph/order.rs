//! Dependency order.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use petgraph::graph::DiGraph;
use petgraph::visit::{Topo, Walker};

use crate::model::{Edge, MemberName};

/// The edges that lead to each member.
pub type Edges = BTreeMap<MemberName, Vec<Edge>>;

/// Members that wait for each other, each with the edge that it waits by.
#[derive(Debug)]
pub struct Cycle(pub Vec<(MemberName, Edge)>);

impl Cycle {
    /// Describes the cycle, and how to break it.
    pub fn message(&self) -> String {
        let names = self.0.iter().chain(self.0.first()).map(|(member, _)| member).join(" -> ");
        let reasons = self.0.iter().map(|(it, edge)| format!("`{it}` {}", edge.reason)).join("; ");
        let fix = "Remove one of these links, or make the change in two pull requests.";
        format!("Dependency cycle: {names} ({reasons}). {fix}")
    }
}

/// Sorts members so that upstream ones come first. Edges from members that are not keys are
/// ignored.
pub fn order(edges: &Edges) -> Result<Vec<MemberName>, Cycle> {
    let mut graph = DiGraph::<&MemberName, ()>::new();
    let nodes: BTreeMap<_, _> = edges.keys().map(|name| (name, graph.add_node(name))).collect();
    // The edge that is added last is followed first, so this takes dependents by name.
    for (member, upstream) in edges.iter().rev() {
        for from in upstream.iter().filter_map(|edge| nodes.get(&edge.from)) {
            graph.add_edge(*from, nodes[member], ());
        }
    }
    let sorted: Vec<_> = Topo::new(&graph).iter(&graph).map(|node| graph[node].clone()).collect();
    let placed = BTreeSet::from_iter(&sorted);
    let stuck = |member: &MemberName| edges.contains_key(member) && !placed.contains(member);
    match edges.keys().find(|member| stuck(member)) {
        None => Ok(sorted),
        Some(start) => Err(cycle_from(start, edges, stuck)),
    }
}

/// Every member that is stuck waits for another that is, so following them must come round.
fn cycle_from<'a>(
    mut member: &'a MemberName,
    edges: &'a Edges,
    stuck: impl Fn(&MemberName) -> bool,
) -> Cycle {
    let mut path: Vec<(MemberName, Edge)> = Vec::new();
    while let Some(edge) = edges[member].iter().find(|edge| stuck(&edge.from)) {
        if let Some(start) = path.iter().position(|(seen, _)| seen == member) {
            return Cycle(path.split_off(start));
        }
        path.push((member.clone(), edge.clone()));
        member = &edge.from;
    }
    Cycle(path)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::model::EdgeKind;

    fn edge(from: &str) -> Edge {
        Edge { from: from.into(), kind: EdgeKind::DependsOn, reason: format!("needs {from}") }
    }

    #[test]
    fn every_member_comes_after_its_upstreams() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let mut names: Vec<String> = (0..12).map(|n| format!("m{n}")).collect();
            names.shuffle(&mut rng);
            let upstream = |at: usize| {
                names[..at].iter().filter(|_| rng.random_bool(0.3)).map(|n| edge(n)).collect()
            };
            let edges: Edges =
                names.iter().map(|name| name.as_str().into()).zip((0..12).map(upstream)).collect();

            let sorted = order(&edges).unwrap();
            assert_eq!(sorted.len(), 12);
            for (at, member) in sorted.iter().enumerate() {
                assert!(edges[member].iter().all(|edge| sorted[..at].contains(&edge.from)));
            }
        }
    }

    #[test]
    fn a_cycle_is_printed_without_what_only_leads_to_it() {
        let edges =
            [("a", "b"), ("b", "c"), ("c", "b")].map(|(to, from)| (to.into(), vec![edge(from)]));
        let message = order(&edges.into()).unwrap_err().message();
        assert!(
            message.starts_with("Dependency cycle: b -> c -> b (`b` needs c; `c` needs b)."),
            "{message}"
        );
    }
}
