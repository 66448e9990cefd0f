//! What one member takes away from others: exports in use, outputs, SSM parameters, a whole stack.
//!
//! CloudFormation finds these only while executing. Here they fail the plan, or turn the order round
//! so that a stack lets go of something before it is taken away.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::context::{MemberAnalysis, Members, Planned};
use super::promotion;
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
    for (name, planned) in members.iter().filter(|(_, planned)| planned.has_changes()) {
        let Some(spec) = planned.plan.spec() else { continue };
        let (node, analysis) = (&graph.nodes[name], &planned.analysis);
        let upstream = Upstream { graph, queries, members, node, analysis, spec };
        findings.insert(name.clone(), upstream.findings());
    }
    for (name, (problems, releases)) in findings {
        for release in &releases {
            let needs_it = members[&release.from].analysis.moved_by.contains(&name);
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
    promotion::add_edges(graph, members);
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
        let (mut problems, mut releases) = (self.lost_values(), Vec::new());
        for export in self.analysis.stack.iter().flat_map(|stack| stack.exports.keys()) {
            let Some((what, certain)) = self.disturbance(export) else { continue };
            let importers = match self.queries.importers(self.node, export) {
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
                let problem = if certain { Problem::error } else { Problem::warning };
                problems.push(self.located(problem(message)));
            }
        }
        (problems, releases)
    }

    fn located(&self, problem: Problem) -> Problem {
        let member = &self.node.member;
        if member.destroy { self.node.here(problem) } else { problem.in_file(&member.template) }
    }

    /// What happens to a deployed export, and whether that is certain.
    fn disturbance(&self, export: &str) -> Option<(&'static str, bool)> {
        let stack = self.analysis.stack.as_ref()?;
        let predictions = self.analysis.predicted.outputs.as_ref()?;
        let Some(output) = self.analysis.refs.exports.get(export) else {
            return Some(("be removed", !self.spec.has_holes() && !self.analysis.refs.incomplete));
        };
        let live = stack.export(export)?;
        let changes = match predictions.get(output)? {
            Prediction::Known(value) => !reads_as(value, live),
            Prediction::Unchanged => stack.outputs.get(output)? != live,
            Prediction::Unknown => return Some(("change", self.surely_moves(output))),
        };
        changes.then_some(("change", true))
    }

    /// Whether the output rests on a resource that is certain to be new.
    fn surely_moves(&self, output: &str) -> bool {
        let new = |it: &&Entry| it.certain && matches!(it.action, Action::Create | Action::Replace);
        let entries: Vec<Entry> = self.spec.entries.iter().filter(new).cloned().collect();
        let can_tell = !entries.is_empty() && !self.spec.has_holes();
        let Some(after) = self.analysis.after.as_ref().filter(|_| can_tell) else { return false };
        let (before, schemas) = (self.analysis.before.as_ref(), &self.queries.fetched.schemas);
        let predictions = predict_outputs(before, after, Some(&entries), schemas).outputs;
        predictions.is_some_and(|predictions| predictions.get(output) == Some(&Prediction::Unknown))
    }

    /// The member of this plan that is that stack, or its parent, and no longer imports the export.
    fn dropped_by(&self, stack: &str, export: &str) -> Option<&MemberName> {
        let drops = |(_, planned): &(&MemberName, &Planned)| {
            let (key, analysis) = (&planned.plan.stack, &planned.analysis);
            let mut children = analysis.before.iter().flat_map(|before| before.children.keys());
            let is_it = key.name == stack
                || children.any(|child| stack.starts_with(&format!("{}-{child}-", key.name)));
            let (lookup, refs) = (Lookup::Export(export.to_owned()), &analysis.refs);
            // An import that neither side shows is in a part that cannot be read, and may stay there.
            let was_seen =
                |before: &StackInputs| before.evaluate().refs.reads.contains_key(&lookup);
            is_it
                && *key == self.node.beside(&key.name)
                && planned.has_changes()
                && !refs.reads.contains_key(&lookup)
                && ((refs.unread.is_empty() && !refs.has_unnamed_import)
                    || analysis.before.as_ref().is_some_and(was_seen))
        };
        self.members.iter().find(drops).map(|(name, _)| name)
    }

    /// A problem for each deployed output, export or SSM parameter that goes while another member reads it.
    fn lost_values(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let readers = self.graph.nodes.values().filter(|reader| !reader.member.destroy);
        let mut report = |kind: &str, name: &str, reads: fn(&Self, &MemberNode, &str) -> bool| {
            for reader in readers.clone().filter(|it| reads(self, it, name)).map(|it| it.name()) {
                problems.push(self.located(Problem::error(format!(
                    "{kind} `{name}` would be removed, but `{reader}` reads it. Keep it, or change `{reader}` too."
                ))));
            }
        };
        for (name, _) in self.spec.outputs.iter().filter(|(_, change)| change.after.is_none()) {
            report("Output", name, Self::needs_output);
        }
        let refs = &self.analysis.refs;
        let exports = self.analysis.stack.iter().flat_map(|stack| stack.exports.keys());
        for name in exports.filter(|name| !refs.exports.contains_key(*name) && !refs.incomplete) {
            report("Export", name, Self::needs_export);
        }
        for name in self.spec.entries.iter().filter_map(|entry| self.lost_ssm_parameter(entry)) {
            report("SSM parameter", &name, Self::needs_ssm_parameter);
        }
        problems
    }

    /// The name of the deployed SSM parameter that is certain to go with this entry.
    fn lost_ssm_parameter(&self, entry: &Entry) -> Option<String> {
        let goes = entry.resource_type == SSM_PARAMETER
            && entry.destroys_or_replaces()
            && entry.certain
            && entry.fate != Some(Fate::Retained)
            && (entry.action == Action::Delete || !self.spec.has_holes());
        let before = self.analysis.before.as_ref().filter(|_| goes)?.evaluate();
        let name = before.resources.get(&entry.address)?.property("Name")?.text()?;
        (!self.analysis.refs.ssm_writes.contains(name)).then(|| name.to_owned())
    }

    fn needs_output(&self, reader: &MemberNode, name: &str) -> bool {
        let member = self.node.name();
        let value = ParameterValue::Output { member: member.clone(), output: name.to_owned() };
        let is_it = |lookup: &Lookup| {
            matches!(lookup, Lookup::StackOutput { output, .. } if output == name)
                && self.graph.producer(reader, lookup).is_some_and(|from| from.name() == member)
        };
        reader.member.values().any(|(_, _, it)| *it == value)
            || self.graph.refs[reader.name()].reads.keys().any(is_it)
    }

    /// Whether a member takes this stack's export as a parameter, and no other member makes it.
    fn needs_export(&self, reader: &MemberNode, name: &str) -> bool {
        let foreign = self.graph.foreign.get(reader.name());
        foreign.is_some_and(|it| it.contains(&Lookup::Export(name.to_owned())))
            && reader.beside(name) == self.node.beside(name)
    }

    /// Whether another member reads this stack's SSM parameter, and no third one writes it.
    fn needs_ssm_parameter(&self, reader: &MemberNode, name: &str) -> bool {
        let (lookup, value) = (Lookup::Ssm(name.to_owned()), ParameterValue::Ssm(name.to_owned()));
        let reads = self.graph.refs[reader.name()].reads.contains_key(&lookup)
            || reader.member.values().any(|(_, _, it)| *it == value);
        reads
            && reader.name() != self.node.name()
            && reader.beside(name) == self.node.beside(name)
            && self.graph.producer(reader, &lookup).is_none_or(|it| it.name() == self.node.name())
    }
}

/// A stack is deleted after the stacks that depend on it, not before.
fn reverse_deletions(graph: &Graph, members: &mut Members) {
    let destroyed = |name: &MemberName| graph.nodes[name].member.destroy;
    let mut reversed = Vec::new();
    for (name, member) in members.iter_mut() {
        let forward = |edge: &Edge| !matches!(edge.kind, EdgeKind::After | EdgeKind::Release);
        let turns = |edge: &mut Edge| forward(edge) && (destroyed(name) || destroyed(&edge.from));
        let turned = member.plan.edges.extract_if(.., turns).filter(|edge| destroyed(&edge.from));
        reversed.extend(turned.map(|edge| (edge.from, name.clone())));
    }
    for (name, from) in reversed {
        let Some(member) = members.get_mut(&name) else { continue };
        if !member.plan.depends_on().contains(&from) {
            let reason = format!("is deleted after `{from}`, which depends on it");
            member.plan.edges.push(Edge { from, kind: EdgeKind::Release, reason });
        }
    }
}

fn spread_failures(graph: &Graph, members: &mut Members) {
    let stopped = |it: &Planned| matches!(it.plan.status(), Status::Failed | Status::Blocked);
    let sorted = loop {
        crate::budget::checkpoint();
        for member in members.values_mut().filter(|member| any_error(&member.plan.problems)) {
            member.withdraw(MemberState::PlanFailed);
        }
        let edges = |it: &Planned| if stopped(it) { Vec::new() } else { it.plan.edges.clone() };
        let edges: Edges = members.iter().map(|(name, it)| (name.clone(), edges(it))).collect();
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
        let blocking = upstream.filter(|edge| members.get(&edge.from).is_some_and(stopped));
        let by = blocking.map(|edge| edge.from.clone()).dedup().collect_vec();
        let Some(member) = members.get_mut(&name) else { continue };
        if member.plan.spec().is_some() && !by.is_empty() {
            member.withdraw(MemberState::PlanBlocked { by });
        }
    }
}
