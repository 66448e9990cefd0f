//! One member's plan, from what was fetched and the plans of the members before it.

mod assets;
mod basis;
mod change;
mod deployed;
mod destroy;
mod inherited;
mod moved;
mod nested;
mod sam;
mod scratch;
mod unlisted;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::context::{Context, MemberAnalysis, Planned, Purpose};
use super::inputs::{self, Lookups, Resolved};
use super::queries::{ChangeSetRequest, Halt, gather};
use super::upstream::assigned_reading;
use super::{cdk, changes, offline, reuse};
use crate::forecast::{RereadingStack, passed_names};
use crate::graph::MemberNode;
use crate::model::{
    EdgeKind, Input, MemberName, MemberState, Operation, Spec, StackKey, ValueOrigin, any_error,
};
use crate::package::Package;
use crate::template::StackInputs;
use change::MemberChange;
use deployed::DeployedState;

/// Fills in `planned`. Its problems may include errors, which the caller takes as a failure.
pub fn plan_member(cx: &Context, node: &MemberNode, planned: &mut Planned) -> Result<(), Halt> {
    let deployed = DeployedState::read(cx, node);
    cx.await_foreign(node)?;
    if node.member.destroy {
        return destroy::destroy(deployed?, planned);
    }
    let Planned { plan, secrets, .. } = planned;
    let upstream = plan.edges.iter().filter(|edge| edge.blocks_planning());
    let upstream = gather(upstream.map(|edge| cx.changing(&edge.from)));
    let mut deployed = deployed?;
    let package = cx.queries.package(node.name()).ok_or(Halt::Waiting)?;
    let package = package.as_ref().map_err(|problems| Halt::Failed(problems.clone()))?;
    // AWS is asked about these together with the inputs.
    let assets = assets::plan(&deployed, &package.assets);
    upstream?;

    let mut parameters =
        inputs::parameters(cx, node, &package.template, &deployed.previous, &mut plan.problems)?;
    plan.inherited_secrets = inherited::hide(&mut deployed, &mut parameters)?;
    for (name, value) in &mut parameters {
        // A value that is deployed as `NoEcho` may be the very one that is now given without it.
        let was_no_echo = deployed.previous.get(name).is_some_and(Option::is_none);
        if was_no_echo || package.template.parameters()[name].no_echo {
            value.hide();
        }
    }
    let operation = match (deployed.stack, deployed.definition) {
        (None, _) => Operation::Create,
        (Some(_), None) => Operation::Recreate,
        (Some(_), Some(_)) => Operation::Update,
    };
    let mut spec = Spec { template: package.digest, ..deployed.spec(operation) };
    let tags = spec.settings.tags.as_ref().or(deployed.settings.tags.as_ref());
    let mut after = StackInputs {
        parameters: parameters.iter().map(|(name, value)| (name.clone(), value.given())).collect(),
        tags: tags.cloned().unwrap_or_default(),
        children: package.children.clone(),
        assembled: node.assembled(),
        ..node.inputs(package.template.clone())
    };
    let mut lookups = inputs::lookups(cx, node, &mut after)?;
    // This has the bootstrap's version too, which CloudFormation reads like any other value.
    let looked_up = cx.queries.fetched.keeps_answers.then(|| reuse::looked_up(&lookups)).flatten();
    let live = deployed.stack.map(Arc::as_ref);
    let bootstrap_moved =
        cdk::set_bootstrap_aside(node, live, &mut after, &mut lookups, &mut plan.problems);
    let assets = assets?;
    plan.problems.extend(assets.problems);
    let mut before = deployed.side(lookups.deployed());
    before.iter().chain([&after]).for_each(|side| secrets.add(side));
    secrets.add_unread(&after);

    (spec.parameters, plan.provenance.parameters) = stored(&node.key, &parameters);
    (spec.lookups, plan.provenance.lookups) = stored(&node.key, &lookups.resolved(secrets));
    plan.provenance
        .parameters
        .extend(parameters.iter().flat_map(|(name, it)| it.item_origins(name)));
    spec.settings.capabilities = after.capabilities();
    plan.parameters = offline::shown(&after);
    let lists =
        parameters.iter().filter_map(|(name, it)| Some((name.clone(), it.shown_with_holes()?)));
    plan.parameters.extend(lists);
    plan.problems.extend(after.check());
    plan.problems.extend(offline::unread_wiring(cx, node, &lookups.refs));
    plan.problems.extend(deployed.cleared_later());
    plan.problems.extend(inputs::perhaps_mangled(cx, node, &parameters));
    plan.problems.extend(lookups.problems(&node.member.template));
    let passed =
        |before: &StackInputs| passed_names(&before.evaluate(), &after.evaluate(), &spec.settings);
    plan.problems.extend(before.iter().flat_map(passed));
    let transfers = cx.transfers.get(node.name());
    plan.problems.extend(transfers.iter().flat_map(|it| it.problems.clone()));
    let waits = transfers.map_or(&[][..], |it| &it.waits);
    // `depends_on` would put the deletion of a whole stack last.
    plan.edges.retain(|edge| {
        edge.kind != EdgeKind::DependsOn || waits.iter().all(|it| it.from != edge.from)
    });
    plan.edges.extend_from_slice(waits);
    if any_error(&plan.problems) {
        return Err(Halt::Failed(Vec::new()));
    }

    let proposal = propose(&deployed, &spec, package, &parameters);
    let request = match proposal.clone() {
        _ if spec.has_holes() || !waits.is_empty() => None,
        scratch if scratch.scratch => {
            let (name, fetched) = (&node.key.name, cx.queries.fetched);
            scratch::true_to_name(scratch, name, &after, &lookups.refs, fetched)
        }
        real => Some(real),
    };
    let request = request.map(|it| nested::flat_after_failure(it, &after, cx.queries.fetched));
    let request = request.map(|it| basis::with_basis(it, &deployed, &after, looked_up));
    let expanded = deployed.expanded(before.as_ref())?;
    // What a change set leaves out is the same in both templates, so the new one can stand in.
    let readers = match expanded.as_ref().or(deployed.definition.map(|_| &after)) {
        Some(side) => moved::readers(&deployed, side, &lookups, before.as_mut())?,
        None => RereadingStack::default(),
    };
    let change = MemberChange {
        deployed: &deployed,
        before: before.as_ref(),
        after: &after,
        expanded: expanded.as_ref(),
        readers: &readers,
        bootstrap_moved,
        trial: None,
    };
    let trial = if request.is_none() { change.trial(proposal, &spec, secrets)? } else { None };
    let change = MemberChange { trial: trial.as_ref(), ..change };
    let predicted = change.describe(&mut spec, request.as_ref(), plan, secrets)?;

    plan.review.assets = if spec.has_changes() { assets.changes } else { Vec::new() };
    plan.state = MemberState::Planned(spec);
    let (stack, moved_by) = (deployed.stack.cloned(), moved_by(cx, node, &lookups));
    // It was made before `before` forgot the values that may have moved.
    let expanded = expanded.map(|side| match &before {
        Some(before) => StackInputs { lookups: before.lookups.clone(), ..side },
        None => side,
    });
    let (after, refs) = (Some(after), lookups.refs);
    let assets = assets.to_publish;
    planned.analysis = MemberAnalysis {
        stack,
        before,
        after,
        expanded,
        refs,
        predicted,
        moved_by,
        request,
        assets,
    };
    Ok(())
}

/// The inputs as the digest binds them, and the origins of those that come from another member.
fn stored<K: Ord + Clone + AsRef<str>>(
    stack: &StackKey,
    inputs: &BTreeMap<K, Resolved>,
) -> (BTreeMap<K, Input>, BTreeMap<K, ValueOrigin>) {
    let bound = inputs.iter().map(|(name, it)| (name.clone(), it.input(stack, name.as_ref())));
    let origins = inputs.iter().filter_map(|(name, it)| Some((name.clone(), it.origin()?)));
    (bound.collect(), origins.collect())
}

fn moved_by(cx: &Context, node: &MemberNode, lookups: &Lookups) -> BTreeSet<MemberName> {
    let looked_up = lookups.readings.iter().filter(|(_, reading)| reading.moves());
    let looked_up = looked_up.filter_map(|(it, _)| Some(cx.graph.producer(node, it)?.name()));
    let assigned = node.member.values().filter_map(|(_, _, value)| {
        let (from, reading) = assigned_reading(cx, node, value)?;
        reading.ok()?.moves().then_some(from)
    });
    looked_up.chain(assigned).cloned().collect()
}

fn propose(
    deployed: &DeployedState,
    spec: &Spec,
    package: &Arc<Package>,
    parameters: &BTreeMap<String, Resolved>,
) -> ChangeSetRequest {
    let template = deployed.definition.and_then(|definition| definition.template.as_ref());
    let managed = |id: &str| template.is_some_and(|template| template.resource_type(id).is_some());
    let imports = spec.settings.imports.iter().filter(|(id, _)| !managed(id));
    let imports = imports.filter_map(|(id, import)| {
        Some((id.clone(), package.template.resource_type(id)?.to_owned(), import.clone()))
    });
    let parameters = parameters.iter().filter_map(|(name, it)| Some((name.clone(), it.request()?)));
    let made = deployed.definition.and(deployed.stack).map(Arc::as_ref);
    ChangeSetRequest {
        member: deployed.node.name().clone(),
        key: spec.digest(),
        basis: None,
        updates: spec.operation == Operation::Update,
        scratch: spec.operation == Operation::Recreate
            || (spec.operation == Operation::Create && deployed.cx.purpose == Purpose::Plan),
        exists: deployed.exists,
        package: package.clone(),
        parameters: parameters.collect(),
        settings: changes::settings_to_send(&spec.settings, made),
        imports: imports.collect(),
        nested_failure: None,
        is_trial: false,
    }
}
