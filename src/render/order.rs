//! The order in which a plan's members are applied.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::graph::{Edges, order};
use crate::model::prose::clip;
use crate::model::{MemberName, MemberPlan, Plan};

/// Past this a Mermaid picture is a tangle.
const MERMAID_EDGES: usize = 60;

/// The order in which a plan's members are applied. Each is named by its position in the plan.
pub struct Order {
    /// From the member that goes first.
    pub edges: BTreeSet<(usize, usize)>,
    /// Each holds the members that wait only for earlier ones. Empty where there is a cycle.
    pub steps: Vec<Vec<usize>>,
}

impl Order {
    pub fn new(plan: &Plan) -> Self {
        let position = |name: &MemberName| plan.members.iter().position(|m| m.name == *name);
        let mut edges = BTreeSet::new();
        for (to, member) in plan.members.iter().enumerate() {
            edges.extend(member.depends_on().into_iter().filter_map(position).map(|at| (at, to)));
        }
        let upstream: Edges =
            plan.members.iter().map(|it| (it.name.clone(), it.edges.clone())).collect();
        let mut depths = vec![0; plan.members.len()];
        let mut steps: Vec<Vec<usize>> = Vec::new();
        for at in order(&upstream).unwrap_or_default().iter().filter_map(position) {
            let depth = depths[at];
            for &(_, next) in edges.range((at, 0)..(at + 1, 0)) {
                depths[next] = depths[next].max(depth + 1);
            }
            steps.resize(steps.len().max(depth + 1), Vec::new());
            steps[depth].push(at);
        }
        steps.iter_mut().for_each(|step| step.sort_unstable());
        Self { edges, steps }
    }

    /// Lists the plan's members in this order, or by name where there is a cycle.
    pub fn members<'a>(&self, plan: &'a Plan) -> impl Iterator<Item = &'a MemberPlan> {
        let ordered = self.steps.iter().flatten().copied().chain(0..plan.members.len());
        ordered.unique().map(|at| &plan.members[at])
    }

    /// The lines of a flowchart; none where there is nothing, or too much, to draw.
    pub fn mermaid(&self, plan: &Plan) -> Vec<String> {
        if self.edges.len() > MERMAID_EDGES {
            return Vec::new();
        }
        let node = |at: usize| {
            let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_/. ".contains(c);
            let label = plan.members[at].name.as_str().replace(|c| !is_safe(c), "?");
            format!("m{at}[\"{}\"]", clip(&label, 60))
        };
        self.edges.iter().map(|&(from, to)| format!("{} --> {}", node(from), node(to))).collect()
    }
}
