//! Finds the deployed parameters that hold another stack's secret, which CloudFormation shows in
//! clear.

use std::collections::{BTreeMap, BTreeSet};

use super::deployed::DeployedState;
use crate::graph::MemberNode;
use crate::masking::{InputText, is_any, published_secrets};
use crate::planner::context::Context;
use crate::planner::inputs::Resolved;
use crate::planner::queries::{Halt, SsmValue, gather};
use crate::template::Secret;

/// Makes those parameters secret, and the new `parameters` that keep them. Returns the ones that
/// the config no longer links to a secret, which are known by their values.
pub fn hide(
    deployed: &mut DeployedState,
    parameters: &mut BTreeMap<String, Resolved>,
) -> Result<BTreeSet<String>, Halt> {
    let (cx, node) = (deployed.cx, deployed.node);
    let mut unlinked = BTreeSet::new();
    for (name, was) in &mut deployed.previous {
        let Some(was) = was else { continue };
        let is_kept = matches!(parameters.get(name), Some(Resolved::Previous(_)));
        let is = parameters.get(name).and_then(Resolved::text).filter(|_| !is_kept);
        let is_linked = cx.taints().member(node.name()).parameters.contains(name);
        let changes = is.is_none_or(|is| is.expose() != was.expose());
        if is.is_some_and(InputText::is_secret) || is_linked {
            was.hide();
        } else if changes && is_offered(cx, node, name, was)? {
            was.hide();
            parameters.get_mut(name).filter(|_| is_kept).into_iter().for_each(Resolved::hide);
            unlinked.insert(name.clone());
        }
    }
    Ok(unlinked)
}

/// Whether a value is a secret that a stack of the same environment offers. Where one of those
/// cannot be read the plan fails, since a guess either way would show a secret or move the digest.
fn is_offered(cx: &Context, node: &MemberNode, name: &str, text: &InputText) -> Result<bool, Halt> {
    if let Some(approved) = cx.queries.fetched.inherited_secrets.get(node.name()) {
        return Ok(approved.contains(name));
    }
    if cx.queries.fetched.once_foreign.get(node.name()).is_some_and(|it| it.contains(name)) {
        return Ok(true);
    }
    let environment = &node.member.environment;
    let mut offered = cx.offered_secrets.borrow_mut();
    let offered = offered.entry(environment.clone()).or_insert_with(|| {
        let members = cx.graph.nodes.values().filter(|it| it.member.environment == *environment);
        Ok(gather(members.map(|member| offered_by(cx, member)))?.concat())
    });
    offered.as_ref().map(|secrets| is_any(text, secrets)).map_err(Halt::clone)
}

/// The deployed values of a member's secret outputs and SSM parameters. The files tell which those
/// are, and so does the deployed template where the files may have changed.
fn offered_by(cx: &Context, node: &MemberNode) -> Result<Vec<Secret>, Halt> {
    let taint = cx.taints().member(node.name());
    let mut names = taint.published.clone();
    let is_seed = cx.seeds.contains(node.name());
    if node.limit.is_some() || (!taint.offers_secrets() && !is_seed) {
        return Ok(Vec::new());
    }
    // A seed is waited for anyway. Another pull request's apply must not hold this plan up.
    let stack = if is_seed { cx.queries.stack_of(node)? } else { cx.queries.stack_now(node)? };
    let Some(stack) = stack.filter(|stack| !stack.is_unmade()) else { return Ok(Vec::new()) };
    names.extend(stack.outputs.keys().filter(|it| cx.taints().publishes(node.name(), it)).cloned());
    let mut written = cx.graph.refs[node.name()].ssm_writes.clone();
    if is_seed
        && stack.no_echo_parameters().next().is_some()
        && let Some(side) = DeployedState::of(cx, node, Some(stack))?.side(BTreeMap::new())
    {
        names.extend(published_secrets(&side));
        written.extend(side.evaluate().refs.ssm_writes.clone());
    }
    let stored = gather(names.intersection(&written).map(|name| cx.queries.ssm(node, name)))?;
    let stored = stored.into_iter().filter_map(|value| match value {
        SsmValue::Plain(text) => Some(text),
        SsmValue::Secure | SsmValue::Missing => None,
    });
    let outputs = names.iter().filter_map(|name| stack.outputs.get(name));
    Ok(outputs.chain(stored).map(|text| text.as_str().into()).collect())
}
