//! One member's plan, from what was fetched and the plans of the members before it.

mod change;
mod deployed;
mod destroy;
mod inherited;
mod moved;
mod scratch;
mod unlisted;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::context::{Context, MemberAnalysis, Purpose};
use super::inputs::{self, Lookups, Resolved};
use super::queries::{ChangeSetRequest, Halt, gather};
use super::upstream::assigned_reading;
use super::{changes, offline};
use crate::forecast::{RereadingStack, cluster_members};
use crate::graph::MemberNode;
use crate::masking::Secrets;
use crate::model::{
    EntrySource, MemberName, MemberPlan, MemberState, Operation, Provenance, Spec, ValueOrigin,
    any_error,
};
use crate::package::Package;
use crate::template::StackInputs;
use change::MemberChange;
use deployed::DeployedState;

/// Fills in `plan`. Its problems may include errors, which the caller takes as a failure.
pub fn plan_member(
    cx: &Context,
    node: &MemberNode,
    plan: &mut MemberPlan,
    secrets: &mut Secrets,
) -> Result<MemberAnalysis, Halt> {
    let deployed_state = DeployedState::read(cx, node);
    if node.member.destroy {
        return destroy::destroy(cx, node, deployed_state?, plan, secrets);
    }
    let upstream = plan
        .edges
        .iter()
        .filter(|edge| edge.blocks_planning())
        .map(|edge| cx.analysis_of(&edge.from));
    let upstream = gather(upstream);
    let mut deployed_state = deployed_state?;
    let package = cx.queries.package(node.name()).ok_or(Halt::Waiting)?;
    let package = package.as_ref().map_err(|problems| Halt::Failed(problems.clone()))?;
    upstream?;

    let mut parameters = inputs::parameters(
        cx,
        node,
        &package.template,
        &deployed_state.previous,
        &mut plan.problems,
    )?;
    plan.inherited_secrets = inherited::hide(cx, node, &mut deployed_state, &mut parameters)?;
    for (name, value) in &mut parameters {
        // A value that is deployed as `NoEcho` may be the very one that is now given without it.
        let was_no_echo = deployed_state.previous.get(name).is_some_and(Option::is_none);
        if was_no_echo || package.template.parameters()[name].no_echo {
            value.hide();
        }
    }
    let operation = match (deployed_state.stack, deployed_state.definition) {
        (None, _) => Operation::Create,
        (Some(_), None) => Operation::Recreate,
        (Some(_), Some(_)) => Operation::Update,
    };
    let mut spec = Spec { template: package.digest, ..deployed_state.spec(node, operation) };
    let mut after = StackInputs {
        parameters: parameters.iter().map(|(name, value)| (name.clone(), value.given())).collect(),

        tags: spec
            .settings
            .tags
            .as_ref()
            .or(deployed_state.settings.tags.as_ref())
            .cloned()
            .unwrap_or_default(),
        children: package.children.clone(),
        ..node.inputs(package.template.clone())
    };
    let lookups = inputs::lookups(cx, node, &mut after)?;
    let mut before = deployed_state.side(cx, node, lookups.deployed());
    before.iter().chain([&after]).for_each(|side| secrets.add(side));
    secrets.add_unread(&after);

    spec.parameters =
        parameters.iter().map(|(n, value)| (n.clone(), value.input(&node.key, n))).collect();
    let looked_up = lookups.resolved(secrets);
    spec.lookups = looked_up
        .iter()
        .map(|(n, value)| (n.clone(), value.input(&node.key, n.as_ref())))
        .collect();

    plan.provenance = Provenance { parameters: origins(&parameters), lookups: origins(&looked_up) };
    spec.settings.capabilities = after.capabilities();
    plan.parameters = offline::shown(&after);
    plan.problems.extend(after.check());
    plan.problems.extend(inputs::perhaps_mangled(cx, node, &parameters));
    plan.problems.extend(lookups.problems(&node.member.template));
    if any_error(&plan.problems) {
        return Err(Halt::Failed(Vec::new()));
    }

    let request = propose(cx.purpose, node, &deployed_state, &spec, package, &parameters);
    let request = match request {
        _ if spec.has_holes() => None,
        scratch if scratch.scratch => {
            let (name, fetched) = (&node.key.name, cx.queries.fetched);
            scratch::true_to_name(scratch, name, &after, &lookups.refs, fetched)
        }
        real => Some(real),
    };
    let expanded = deployed_state.expanded(cx, node, before.as_ref())?;
    // What a change set leaves out is the same in both templates, so the new one can stand in.
    let readers = match expanded.as_ref().or(deployed_state.definition.map(|_| &after)) {
        Some(side) => moved::readers(cx, node, &deployed_state, side, &lookups, before.as_mut())?,
        None => RereadingStack::default(),
    };
    let change = MemberChange {
        cx,
        node,
        deployed_state: &deployed_state,
        before: before.as_ref(),
        after: &after,
        expanded: expanded.as_ref(),
        readers: &readers,
    };
    let predicted = change.describe(&mut spec, request.as_ref(), plan, secrets)?;
    plan.cluster_members = cluster_members(expanded.as_ref(), &spec.entries);
    let analysis = MemberAnalysis {
        has_changes: spec.has_changes(),
        stack: deployed_state.stack.cloned(),
        entries: (spec.source != EntrySource::None).then(|| spec.entries.clone()),
        moved_by: moved_by(cx, node, &lookups),
        refs: lookups.refs,
        before,
        after: Some(after),
        predicted,
        published_secrets: secrets.outputs.clone(),
        request,
    };
    plan.state = MemberState::Planned(spec);
    Ok(analysis)
}

fn origins<K: Ord + Clone>(inputs: &BTreeMap<K, Resolved>) -> BTreeMap<K, ValueOrigin> {
    inputs.iter().filter_map(|(name, value)| Some((name.clone(), value.origin()?))).collect()
}

fn moved_by(cx: &Context, node: &MemberNode, lookups: &Lookups) -> BTreeSet<MemberName> {
    let looked_up = lookups.readings.iter().filter(|(_, reading)| reading.moves());
    let looked_up = looked_up
        .filter_map(|(lookup, _)| cx.graph.producer(node, lookup))
        .map(|from| from.name().clone());
    let assigned = node.member.parameters.values().filter_map(|assignment| {
        let (from, reading) = assigned_reading(cx, node, &assignment.value)?;
        reading.ok()?.moves().then(|| from.clone())
    });
    looked_up.chain(assigned).collect()
}

fn propose(
    purpose: Purpose,
    node: &MemberNode,
    deployed_state: &DeployedState,
    spec: &Spec,
    package: &Arc<Package>,
    parameters: &BTreeMap<String, Resolved>,
) -> ChangeSetRequest {
    let managed = |id: &str| {
        deployed_state
            .definition
            .and_then(|d| d.template.as_ref())
            .is_some_and(|t| t.resource_type(id).is_some())
    };
    let imports = spec.settings.imports.iter().filter(|(id, _)| !managed(id));
    let imports = imports.filter_map(|(id, import)| {
        Some((id.clone(), package.template.resource_type(id)?.to_owned(), import.clone()))
    });
    ChangeSetRequest {
        member: node.name().clone(),
        key: spec.digest(),
        updates: spec.operation == Operation::Update,
        scratch: spec.operation == Operation::Recreate
            || (spec.operation == Operation::Create && purpose == Purpose::Plan),
        exists: deployed_state.exists,
        package: package.clone(),
        parameters: parameters
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), value.request()?)))
            .collect(),
        settings: changes::effective_settings(&spec.settings, &deployed_state.settings),
        imports: imports.collect(),
    }
}
