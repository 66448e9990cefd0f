//! Whether a member that was not asked for must be planned, because one of its inputs moves.

use super::context::{Context, Purpose};
use super::queries::{Halt, gather};
use super::upstream::{self, NextValue, Reading, assigned_reading};
use crate::config::Dependents;
use crate::graph::MemberNode;
use crate::model::{EdgeKind, MASK, MemberName, reads_as};

/// Whether an input that the member takes from a selected one moves, or is a hole.
pub fn is_affected(cx: &Context, node: &MemberNode) -> Result<bool, Halt> {
    let mut edges = cx.graph.edges[node.name()].iter();
    let follows =
        edges.any(|edge| edge.kind != EdgeKind::After && cx.members.contains_key(&edge.from));
    if !follows || cx.purpose == Purpose::Apply || node.member.destroy {
        return Ok(false);
    }
    if cx.graph.config.dependents == Dependents::Always {
        return Ok(true);
    }
    if node.limit.is_some() {
        return Ok(false);
    }
    let assigned = node.member.parameters.iter().filter_map(|(name, assignment)| {
        let (from, reading) = assigned_reading(cx, node, &assignment.value)?;
        Some(reading.and_then(|it| Ok(it.moves() || lags(cx, node, name, from, &it)?)))
    });
    let reads = cx.graph.refs[node.name()].reads.keys();
    let is_selected = |from: &MemberNode| cx.selected(from).is_some();
    let reads = reads.filter(|lookup| cx.graph.producer(node, lookup).is_some_and(is_selected));
    let moves = assigned.chain(reads.map(|lookup| Ok(upstream::lookup(cx, node, lookup)?.moves())));
    // A failed member moves nothing.
    let moves = moves.filter(|moves| !matches!(moves, Err(Halt::Blocked(_))));
    Ok(gather(moves)?.contains(&true))
}

/// Whether `from` has been applied already, and the member still has the value from before.
fn lags(
    cx: &Context,
    node: &MemberNode,
    parameter: &str,
    from: &MemberName,
    reading: &Reading,
) -> Result<bool, Halt> {
    let NextValue::Value(value) = &reading.next else { return Ok(false) };
    if cx.changing(from)?.is_some() {
        return Ok(false);
    }
    let deployed = cx.queries.stack_of(node)?.and_then(|stack| stack.parameters.get(parameter));
    Ok(deployed.is_some_and(|it| it.value != MASK && !reads_as(value.expose(), &it.value)))
}
