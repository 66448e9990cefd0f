//! Whether a member that was not asked for must be planned, because one of its inputs moves.

use super::context::{Context, Purpose};
use super::inputs::{self, Resolved};
use super::queries::{Halt, gather};
use super::upstream::{self, NextValue, assigned_reading};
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
    let assigned = node.member.values().filter_map(|(name, _, value)| {
        let (from, reading) = assigned_reading(cx, node, value)?;
        Some(reading.and_then(|it| {
            let has_value = matches!(it.next, NextValue::Value(_));
            Ok(it.moves() || (has_value && lags(cx, node, name, from)?))
        }))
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
fn lags(cx: &Context, node: &MemberNode, parameter: &str, from: &MemberName) -> Result<bool, Halt> {
    if cx.changing(from)?.is_some() {
        return Ok(false);
    }
    let deployed = cx.queries.stack_of(node)?.and_then(|stack| stack.parameters.get(parameter));
    let Some(deployed) = deployed.filter(|it| it.value != MASK) else { return Ok(false) };
    let value = inputs::assigned(cx, node, &node.member.parameters[parameter])?;
    let text = value.as_ref().and_then(Resolved::text);
    Ok(text.is_some_and(|text| !reads_as(text.expose(), &deployed.value)))
}
