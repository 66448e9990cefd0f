//! Outputs and exports of stacks that someone else manages, which parameters take as values.
//!
//! Such a stack's files are not here to trace, so all that it offers counts as secret if it has any
//! `NoEcho` parameter.

use std::collections::BTreeSet;

use super::live::LiveStack;
use super::queries::{Halt, Queries};
use crate::graph::{Graph, MemberNode};
use crate::masking::Taints;
use crate::template::Lookup;

/// The name of the stack that has a lookup's value. Returns `None` for an export that none makes.
pub fn stack_name<'a>(
    queries: &Queries<'a>,
    reader: &MemberNode,
    lookup: &'a Lookup,
) -> Result<Option<&'a String>, Halt> {
    Ok(match lookup {
        Lookup::StackOutput { stack, .. } => Some(stack),
        Lookup::Export(name) => queries.exporters(reader.site())?.get(name),
        Lookup::Ssm(_) => None,
    })
}

/// The name of the output behind a lookup.
pub fn output_name<'a>(stack: &'a LiveStack, lookup: &'a Lookup) -> Option<&'a String> {
    match lookup {
        Lookup::StackOutput { output, .. } => Some(output),
        Lookup::Export(name) => stack.exports.get(name),
        Lookup::Ssm(_) => None,
    }
}

/// Whether a value is to be masked. One that is not there may have been, where it is still deployed.
pub fn is_secret(
    graph: &Graph,
    queries: &Queries,
    taints: &Taints,
    reader: &MemberNode,
    lookup: &Lookup,
) -> Result<bool, Halt> {
    let Some(name) = stack_name(queries, reader, lookup)? else { return Ok(true) };
    let Some(stack) = queries.stack_now_at(reader.site(), name)? else { return Ok(true) };
    // It may be a member's after all, but a pull request can name any stack, so that unmasks nothing.
    let member = graph.members_on(&reader.beside(name)).first();
    let is_published =
        |member| output_name(stack, lookup).is_none_or(|it| taints.publishes(member, it));
    Ok(stack.no_echo_parameters().next().is_some() || member.is_some_and(is_published))
}

/// Asks about each such stack whose values can reach a member of an environment, through however
/// many other members. Returns whether all the answers are in.
pub fn fetch_all(graph: &Graph, queries: &Queries, environment: &str) -> bool {
    let members = graph.nodes.values().filter(|node| node.member.environment == environment);
    let mut waiting = Vec::from_iter(members.map(|node| node.name()));
    let (mut seen, mut is_complete) = (BTreeSet::from_iter(waiting.iter().copied()), true);
    while let Some(name) = waiting.pop() {
        let (node, edges) = (&graph.nodes[name], graph.edges[name].iter());
        let upstreams = edges.filter(|edge| edge.blocks_planning()).map(|edge| &edge.from);
        waiting.extend(upstreams.filter(|from| seen.insert(from)));
        for lookup in graph.foreign.get(name).into_iter().flatten().filter(|_| node.limit.is_none())
        {
            let read = |name: &String| queries.stack_now_at(node.site(), name);
            let stack = stack_name(queries, node, lookup).and_then(|it| it.map(read).transpose());
            is_complete &= !matches!(stack, Err(Halt::Waiting));
        }
    }
    is_complete
}
