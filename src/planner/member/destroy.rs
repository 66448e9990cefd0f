//! The plan of a member with `destroy: true`.

use std::collections::BTreeMap;

use super::deployed::DeployedState;
use super::inherited;
use crate::forecast::{OutputPredictions, cluster_members, deletion, removals};
use crate::graph::MemberNode;
use crate::masking::{Secrets, published_secrets};
use crate::model::{Address, MemberPlan, MemberState, Operation, Problem};
use crate::planner::context::{Context, MemberAnalysis};
use crate::planner::queries::Halt;
use crate::planner::{changes, live};
use crate::review::review;
use crate::template::StackInputs;

/// Plans the deletion of a member's stack.
pub fn destroy(
    cx: &Context,
    node: &MemberNode,
    mut deployed_state: DeployedState,
    plan: &mut MemberPlan,
    secrets: &mut Secrets,
) -> Result<MemberAnalysis, Halt> {
    let mut spec = deployed_state.spec(
        node,
        if deployed_state.stack.is_some() { Operation::Destroy } else { Operation::Nothing },
    );
    plan.inherited_secrets = inherited::hide(cx, node, &mut deployed_state, &mut BTreeMap::new())?;
    let before = deployed_state.side(cx, node, BTreeMap::new());
    let gone = OutputPredictions { outputs: Some(BTreeMap::new()), ..OutputPredictions::default() };
    if let Some(before) = &before {
        secrets.add(before);
        secrets.outputs = published_secrets(before);
    }
    if deployed_state.definition.is_some() {
        let expanded = deployed_state.expanded(cx, node, before.as_ref())?;
        let foreseen = before.as_ref().and_then(deletion);
        spec.entries = match foreseen.filter(|entries| entries.iter().all(|it| !it.opaque)) {
            Some(entries) => entries,
            None => {
                let deployed = expanded.as_ref().map(StackInputs::evaluate).unwrap_or_default();
                removals(
                    live::resources(deployed_state.inventory(cx, node)?),
                    &deployed,
                    &Address::default(),
                )
            }
        };
        plan.cluster_members = cluster_members(expanded.as_ref(), &spec.entries);
        plan.review = review(before.as_ref(), None, &spec.entries, &BTreeMap::new());
    }
    if let Some(stack) = deployed_state.stack {
        spec.outputs = changes::outputs(&stack.outputs, &gone, secrets);
        if stack.termination_protection && spec.settings.termination_protection != Some(false) {
            plan.problems.push(node.here(Problem::error(format!(
                "Stack `{}` has termination protection. To delete it, also set `termination_protection: false`.",
                node.key.name
            ))));
        }
    }
    let analysis = MemberAnalysis {
        has_changes: spec.has_changes(),
        stack: deployed_state.stack.cloned(),
        before,
        predicted: gone,
        published_secrets: secrets.outputs.clone(),
        ..MemberAnalysis::default()
    };
    plan.state = MemberState::Planned(spec);
    Ok(analysis)
}
