//! The plan of a member with `destroy: true`.

use std::collections::BTreeMap;

use super::cluster_members;
use super::deployed::Ground;
use crate::forecast::{Outlook, deletion, outlook, removals};
use crate::graph::Node;
use crate::masking::Secrets;
use crate::model::{MemberPlan, Operation, Problem};
use crate::planner::changes;
use crate::planner::context::{Context, Draft};
use crate::planner::queries::Halt;
use crate::review::review;
use crate::template::Side;

pub fn destroy(
    cx: &Context,
    node: &Node,
    ground: &Ground,
    plan: &mut MemberPlan,
    secrets: &mut Secrets,
) -> Result<Draft, Halt> {
    let mut spec = ground
        .spec(node, if ground.stack.is_some() { Operation::Destroy } else { Operation::Nothing });
    let tainted = &cx.taint(node.name()).parameters;
    let before = ground.side(node, BTreeMap::new(), |name| tainted.contains(name));
    let mut gone = Outlook { outputs: Some(BTreeMap::new()), ..Outlook::default() };
    if let Some(before) = &before {
        secrets.add(before);
        gone.secret = outlook(None, before, None, &Default::default()).secret;
        secrets.outputs.clone_from(&gone.secret);
    }
    if ground.definition.is_some() {
        let expanded = ground.expanded(cx, node, before.as_ref())?;
        let foreseen = before.as_ref().and_then(deletion);
        spec.entries = match foreseen.filter(|entries| entries.iter().all(|it| !it.opaque)) {
            Some(entries) => entries,
            None => {
                let deployed = expanded.as_ref().map(Side::evaluate).unwrap_or_default();
                removals(ground.inventory(cx, node)?, &deployed, "")
            }
        };
        plan.cluster_members = cluster_members(expanded.as_ref(), &spec.entries);
        plan.review = review(before.as_ref(), None, &spec.entries, &BTreeMap::new());
    }
    if let Some(stack) = ground.stack {
        spec.outputs = changes::outputs(&stack.outputs, &gone, secrets);
        if stack.termination_protection && spec.settings.termination_protection != Some(false) {
            plan.problems.push(node.here(Problem::error(format!(
                "Stack `{}` has termination protection. To delete it, also set `termination_protection: false`.",
                node.key.name
            ))));
        }
    }
    let draft = Draft {
        changes: spec.has_changes(),
        stack: ground.stack.cloned(),
        before,
        outlook: gone,
        ..Draft::default()
    };
    plan.spec = Some(spec);
    Ok(draft)
}
