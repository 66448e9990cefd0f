//! The plan of a member with `destroy: true`.

use std::collections::BTreeMap;

use super::deployed::DeployedState;
use super::inherited;
use crate::forecast::{OutputPredictions, deletion, removals};
use crate::impact::assess;
use crate::masking::published_secrets;
use crate::model::{Address, MemberState, Operation, Problem};
use crate::planner::context::Planned;
use crate::planner::queries::Halt;
use crate::planner::{changes, live};
use crate::review::review;
use crate::template::StackInputs;

/// Plans the deletion of a member's stack.
pub fn destroy(mut deployed: DeployedState, planned: &mut Planned) -> Result<(), Halt> {
    let (node, Planned { plan, analysis, secrets }) = (deployed.node, planned);
    let operation = if deployed.stack.is_some() { Operation::Destroy } else { Operation::Nothing };
    let mut spec = deployed.spec(operation);
    plan.inherited_secrets = inherited::hide(&mut deployed, &mut BTreeMap::new())?;
    let before = deployed.side(BTreeMap::new());
    let gone = OutputPredictions { outputs: Some(BTreeMap::new()), ..OutputPredictions::default() };
    if let Some(before) = &before {
        secrets.add(before);
        secrets.outputs = published_secrets(before);
    }
    if deployed.definition.is_some() {
        let expanded = deployed.expanded(before.as_ref())?;
        let foreseen = before.as_ref().and_then(deletion);
        spec.entries = match foreseen.filter(|entries| entries.iter().all(|it| !it.opaque)) {
            Some(entries) => entries,
            None => {
                let stack = expanded.as_ref().map(StackInputs::evaluate).unwrap_or_default();
                removals(live::resources(deployed.inventory()?), &stack, &Address::default())
            }
        };
        plan.impacts = assess([before.as_ref(), None, expanded.as_ref()], &spec.entries);
        plan.review = review(before.as_ref(), None, &spec.entries, &BTreeMap::new());
        analysis.expanded = expanded;
    }
    if let Some(stack) = deployed.stack {
        spec.outputs = changes::outputs(&stack.outputs, &gone, secrets);
        if stack.termination_protection && spec.settings.termination_protection != Some(false) {
            plan.problems.push(node.here(Problem::error(format!(
                "Stack `{}` has termination protection. To delete it, also set `termination_protection: false`.",
                node.key.name
            ))));
        }
    }
    deployed.impact_rules().judge(&spec, &mut plan.impacts);
    analysis.stack = deployed.stack.cloned();
    analysis.before = before;
    analysis.predicted = gone;
    plan.state = MemberState::Planned(spec);
    Ok(())
}
