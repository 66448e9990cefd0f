//! What one member takes away from others: exports in use, outputs, SSM parameters, a whole stack.
//!
//! CloudFormation finds these only while executing. Here they fail the plan, or turn the order round
//! so that a stack lets go of something before it is taken away.

use std::collections::BTreeMap;

use super::context::{MemberAnalysis, Members, Planned};
use super::queries::{Halt, Queries};
use crate::catalog::SSM_PARAMETER;
use crate::config::ParameterValue;
use crate::forecast::{Prediction, predict_outputs};
use crate::graph::{Edges, Graph, MemberNode, order};
use crate::model::{
    Action, Edge, EdgeKind, Entry, Fate, MemberName, MemberState, Problem, Spec, Status, any_error,
    reads_as,
};
use crate::template::{Lookup, StackInputs};

/// Gives each member its final edges, and fails or blocks those that cannot be applied.
pub fn settle(graph: &Graph, queries: &Queries, members: &mut Members) {
    let mut findings = BTreeMap::new();
    for (name, planned) in members.iter() {
        if let (Some(analysis), Some(spec)) =
            (planned.analysis.as_ref().filter(|analysis| analysis.has_changes), planned.plan.spec())
        {
            let upstream =
                Upstream { graph, queries, members, node: &graph.nodes[name], analysis, spec };
            findings.insert(name.clone(), upstream.findings());
        }
    }
    for (name, (problems, releases)) in findings {
        for release in &releases {
            let needs_it = members[&release.from]
                .analysis
                .as_ref()
                .is_some_and(|analysis| analysis.moved_by.contains(&name));
            if let Some(importer) = members.get_mut(&release.from).filter(|_| !needs_it) {
                importer.plan.edges.retain(|edge| edge.from != name);
            }
        }
        if let Some(member) = members.get_mut(&name) {
            member.plan.edges.extend(releases);
            member.plan.problems.extend(problems);
        }
    }
    reverse_deletions(graph, members);
    spread_failures(graph, members);
}

struct Upstream<'a> {
    graph: &'a Graph,
    queries: &'a Queries<'a>,
    members: &'a Members,
    node: &'a MemberNode,
    analysis: &'a MemberAnalysis,
    spec: &'a Spec,
}

impl Upstream<'_> {
    fn findings(&self) -> (Vec<Problem>, Vec<Edge>) {
        let (mut problems, mut releases) = (self.lost_outputs(), Vec::new());
        problems.extend(self.lost_ssm_parameters());
        for export in self.analysis.stack.iter().flat_map(|stack| stack.exports.keys()) {
            let Some((what, certain)) = self.disturbance(export) else { continue };
            let importers = match self.queries.importers(self.node.site(), export) {
                Ok(importers) => importers,
                Err(Halt::Failed(errors)) => {
                    problems.extend(errors);
                    continue;
                }
                Err(_) => continue,
            };
            let mut remaining = Vec::new();
            for stack in importers {
                match self.dropped_by(stack, export) {
                    Some(from) => {
                        let reason = format!("waits for `{from}` to stop importing `{export}`");
                        releases.push(Edge { from: from.clone(), kind: EdgeKind::Release, reason });
                    }
                    None => remaining.push(format!("`{stack}`")),
                }
            }
            if !remaining.is_empty() {
                let message = format!(
                    "Export `{export}` {} {what}, which CloudFormation refuses while it is imported by {}. \
                     Remove those imports first, or keep the export and add one with another name.",
                    if certain { "would" } else { "may" },
                    remaining.join(", ")
                );
                problems.push(self.located(if certain {
                    Problem::error(message)
                } else {
                    Problem::warning(message)
                }));
            }
        }
        (problems, releases)
    }

    fn located(&self, problem: Problem) -> Problem {
        if self.node.member.destroy {
            self.node.here(problem)
        } else {
            problem.in_file(&self.node.member.template)
        }
    }

    /// What happens to a deployed export, and whether that is certain.
    fn disturbance(&self, export: &str) -> Option<(&'static str, bool)> {
        let (stack, predictions) =
            (self.analysis.stack.as_ref()?, self.analysis.predicted.outputs.as_ref()?);
        let Some(output) = self.analysis.refs.exports.get(export) else {
            return Some(("be removed", !self.spec.has_holes() && !self.analysis.refs.incomplete));
        };
        let live = stack.export(export)?;
        match predictions.get(output)? {
            Prediction::Known(value) => (!reads_as(value, live)).then_some(("change", true)),
            Prediction::Unchanged => {
                (stack.outputs.get(output)? != live).then_some(("change", true))
            }
            Prediction::Unknown => Some(("change", self.surely_moves(output))),
        }
    }

    /// Whether the output rests on a resource that is certain to be new.
    fn surely_moves(&self, output: &str) -> bool {
        let new = |entry: &&Entry| {
            entry.certain && matches!(entry.action, Action::Create | Action::Replace)
        };
        let entries: Vec<Entry> = self.spec.entries.iter().filter(new).cloned().collect();
        let Some(after) =
            self.analysis.after.as_ref().filter(|_| !entries.is_empty() && !self.spec.has_holes())
        else {
            return false;
        };
        let predictions = predict_outputs(
            self.analysis.before.as_ref(),
            after,
            Some(&entries),
            &self.queries.fetched.schemas,
        )
        .outputs;
        predictions.is_some_and(|predictions| predictions.get(output) == Some(&Prediction::Unknown))
    }

    /// The member of this plan that is that stack, or its parent, and no longer imports the export.
    fn dropped_by(&self, stack: &str, export: &str) -> Option<&MemberName> {
        let drops = |(_, planned): &(&MemberName, &Planned)| {
            let (key, Some(analysis)) = (&planned.plan.stack, &planned.analysis) else {
                return false;
            };
            let mut children = analysis.before.iter().flat_map(|before| before.children.keys());
            let is_it = key.name == stack
                || children.any(|child| stack.starts_with(&format!("{}-{child}-", key.name)));
            is_it
                && *key == self.node.beside(&key.name)
                && analysis.has_changes
                && !analysis.refs.reads.contains_key(&Lookup::Export(export.to_owned()))
        };
        self.members.iter().find(drops).map(|(name, _)| name)
    }

    /// Deployed outputs that go while another member takes them.
    fn lost_outputs(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let goes = |output: &String| {
            self.spec.outputs.get(output).is_some_and(|change| change.after.is_none())
        };
        if !self.spec.outputs.keys().any(goes) {
            return problems;
        }
        for reader in self.graph.nodes.values().filter(|reader| !reader.member.destroy) {
            let assigned = reader.member.parameters.values().filter_map(|assignment| {
                match &assignment.value {
                    ParameterValue::Output { member, output } if member == self.node.name() => {
                        Some(output)
                    }
                    _ => None,
                }
            });
            let is_ours = |lookup| {
                self.graph
                    .producer(reader, lookup)
                    .is_some_and(|from| from.name() == self.node.name())
            };
            let looked_up =
                self.graph.refs[reader.name()].reads.keys().filter_map(|lookup| match lookup {
                    Lookup::StackOutput { output, .. } if is_ours(lookup) => Some(output),
                    _ => None,
                });
            problems.extend(assigned.chain(looked_up).filter(|output| goes(output)).map(|output| {
                let reader = reader.name();
                self.located(Problem::error(format!(
                    "Output `{output}` would be removed, but `{reader}` reads it. Keep it, or change `{reader}` too."
                )))
            }));
        }
        problems
    }

    /// Deployed SSM parameters that go while another member reads them, and no member writes them.
    fn lost_ssm_parameters(&self) -> Vec<Problem> {
        let Some(before) = self.analysis.before.as_ref().map(StackInputs::evaluate) else {
            return Vec::new();
        };
        let goes = |entry: &&Entry| {
            entry.resource_type == SSM_PARAMETER
                && entry.destroys_or_replaces()
                && entry.certain
                && entry.fate != Some(Fate::Retained)
                && (entry.action == Action::Delete || !self.spec.has_holes())
        };
        let lost = (self.spec.entries.iter().filter(goes))
            .filter_map(|entry| before.resources.get(&entry.address)?.property("Name")?.text())
            .filter(|name| !self.analysis.refs.ssm_writes.contains(*name));
        let mut problems = Vec::new();
        for name in lost {
            let (lookup, value) =
                (Lookup::Ssm(name.to_owned()), ParameterValue::Ssm(name.to_owned()));
            let is_stranded = |reader: &MemberNode| {
                let reads = self.graph.refs[reader.name()].reads.contains_key(&lookup)
                    || reader.member.parameters.values().any(|it| it.value == value);
                let writer = self.graph.producer(reader, &lookup);
                reads
                    && !reader.member.destroy
                    && reader.name() != self.node.name()
                    && reader.beside(name) == self.node.beside(name)
                    && writer.is_none_or(|it| it.name() == self.node.name())
            };
            problems.extend(self.graph.nodes.values().filter(|it| is_stranded(it)).map(|reader| {
                let reader = reader.name();
                self.located(Problem::error(format!(
                    "SSM parameter `{name}` would be removed, but `{reader}` reads it. Keep it, or change `{reader}` too."
                )))
            }));
        }
        problems
    }
}

/// A stack is deleted after the stacks that depend on it, not before.
fn reverse_deletions(graph: &Graph, members: &mut Members) {
    let destroyed = |name: &MemberName| graph.nodes[name].member.destroy;
    let mut reversed = Vec::new();
    for (name, member) in members.iter_mut() {
        let forward = |edge: &mut Edge| !matches!(edge.kind, EdgeKind::After | EdgeKind::Release);
        let turned = member
            .plan
            .edges
            .extract_if(.., |edge| forward(edge) && (destroyed(name) || destroyed(&edge.from)));
        reversed.extend(
            turned.filter(|edge| destroyed(&edge.from)).map(|edge| (edge.from, name.clone())),
        );
    }
    for (name, from) in reversed {
        if let Some(member) =
            members.get_mut(&name).filter(|member| !member.plan.depends_on().contains(&from))
        {
            let reason = format!("is deleted after `{from}`, which depends on it");
            member.plan.edges.push(Edge { from, kind: EdgeKind::Release, reason });
        }
    }
}

fn spread_failures(graph: &Graph, members: &mut Members) {
    let stopped =
        |planned: &Planned| matches!(planned.plan.status(), Status::Failed | Status::Blocked);
    let sorted = loop {
        for member in members.values_mut().filter(|member| any_error(&member.plan.problems)) {
            member.withdraw(MemberState::PlanFailed);
        }
        let edges = |planned: &Planned| {
            if stopped(planned) { Vec::new() } else { planned.plan.edges.clone() }
        };
        let edges: Edges =
            members.iter().map(|(name, planned)| (name.clone(), edges(planned))).collect();
        match order(&edges) {
            Ok(sorted) => break sorted,
            Err(cycle) => {
                let name = &cycle.0[0].0;
                let problem = graph.nodes[name].here(Problem::error(cycle.message()));
                members.entry(name.clone()).and_modify(|member| member.plan.problems.push(problem));
            }
        }
    };
    for name in sorted {
        let upstream = members[&name].plan.edges.iter().filter(|edge| edge.blocks_planning());
        let mut by: Vec<_> = upstream
            .map(|edge| edge.from.clone())
            .filter(|from| members.get(from).is_some_and(stopped))
            .collect();
        by.dedup();
        if let Some(member) =
            members.get_mut(&name).filter(|member| member.analysis.is_some() && !by.is_empty())
        {
            member.withdraw(MemberState::PlanBlocked { by });
        }
    }
}
