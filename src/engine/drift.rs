//! Drift: a plan of everything, then CloudFormation's detection on each deployed stack.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::future::join_all;
use futures::{StreamExt, stream};

use super::fetch::parse_deployed;
use super::session::EngineSession;
use super::{Checkout, Engine, Run, Selection, strays};
use crate::aws::{AwsClients, AwsError, Children, DriftResults, nested_stacks, walk_nested};
use crate::masking::drift::{Suspects, mask};
use crate::model::drift::{self, Drift, Drifted, MemberDrift};
use crate::model::{Action, Activity, Address, MemberPlan, Problem};
use crate::planner::context::{Members, Planned, Purpose};
use crate::planner::live::LiveStack;

/// Each detection reads every resource of its stack, out of the account's own quotas.
const DETECTIONS_AT_ONCE: usize = 8;

impl Engine {
    /// Covers the selected members of `environments`. As with a plan, trouble with a member
    /// is in the result, and `Err` is a failure of the journal.
    pub async fn drift(
        &self,
        tree: &Checkout,
        selection: &Selection,
        environments: &BTreeSet<String>,
        run: &Run,
    ) -> Result<Drift> {
        let plan = self.plan(tree, selection, run).await?;
        let session = EngineSession::begin(self, tree, run, Purpose::Plan).await?;
        let members = plan.members.into_iter().filter(|it| environments.contains(&it.environment));
        let examined: Vec<_> = members.map(|member| examine(&session, member)).collect();
        let members = stream::iter(examined).buffered(DETECTIONS_AT_ONCE).collect().await;
        let cancelled =
            run.cancel.is_cancelled().then(|| Problem::error("The check was cancelled."));
        // A plan's warnings are about applying it.
        let errors = plan.problems.into_iter().filter(Problem::is_error);
        let mut listed = plan.app_stacks;
        listed.retain(|environment, _| environments.contains(environment));
        let errors = errors.chain(strays::warnings(&listed, |_| false));
        Ok(Drift { members, problems: errors.chain(cancelled).collect() })
    }
}

async fn examine(session: &EngineSession<'_>, mut plan: MemberPlan) -> MemberDrift {
    plan.problems.retain(Problem::is_error);
    let mut member = MemberDrift { plan, resources: Vec::new(), applied_from: None };
    let is_restricted = session.tree.limits.contains_key(&member.plan.environment);
    let is_stand_in = member.plan.stack.name.is_empty();
    if !is_restricted && !is_stand_in && !session.run.cancel.is_cancelled() {
        session.stage(&member.plan.name, Activity::DetectingDrift);
        if let Err(error) = detect_all(session, &mut member).await
            && !member.plan.problems.iter().any(|it| it.message == error.to_string())
        {
            let message = format!("Drift could not be detected: {error:#}");
            member.plan.problems.push(Problem::error(message));
        }
        session.stage(&member.plan.name, Activity::DriftChecked);
    }
    member.resources.sort_by(|a, b| a.address.cmp(&b.address));
    member
}

/// A detection skips nested stacks, so each gets its own.
async fn detect_all(session: &EngineSession<'_>, member: &mut MemberDrift) -> Result<()> {
    let clients = session.clients_for(&member.plan).await?;
    let read = |address, id| stack_and_children(&clients, address, id);
    let stacks = walk_nested(&member.plan.stack.name, read).await?;
    let mut above: BTreeMap<Address, Suspects> = BTreeMap::new();
    for (address, stack) in stacks {
        let Some(stack) = stack else { continue };
        let mut suspects = match above.get(&address.parent()) {
            Some(parent) => parent.of_child(stack.parameters.keys()),
            None => Suspects::of(&member.plan, stack.parameters.keys()),
        };
        suspects.add(stack.no_echo_parameters());
        let trouble = clients.detect_drift(&stack.id).await?;
        let DriftResults { drifted, unchecked } = clients.drift_results(&stack.id).await?;
        if let Some(reason) = trouble.filter(|_| unchecked.is_empty()) {
            let whose = if address.is_root() { String::new() } else { format!(" of `{address}`") };
            let reason = suspects.reason(&reason);
            let message = format!("Some resources{whose} could not be checked for drift. {reason}");
            member.plan.problems.push(Problem::error(message));
        }
        member.plan.problems.extend(unchecked.iter().map(|(id, reason)| {
            let (address, reason) = (address.child(id), suspects.reason(reason));
            Problem::error(format!("`{address}` could not be checked for drift. {reason}"))
        }));
        let found = masked(&clients, &stack.id, drifted, &suspects).await?.into_iter();
        let found = found.map(|it| Drifted { address: address.child(&it.address), ..it });
        member.resources.extend(found);
        above.insert(address, suspects);
    }
    Ok(())
}

/// Reads a stack, unless it is deleted or was never created, and which stacks are nested in it.
async fn stack_and_children(
    clients: &AwsClients,
    address: Address,
    id: String,
) -> Result<(Option<LiveStack>, Children), AwsError> {
    let stack = clients.stack(&id).await?.filter(|it| !(address.is_root() && it.is_unmade()));
    let Some(stack) = stack else { return Ok(Default::default()) };
    let children = nested_stacks(&clients.resources(&stack.id).await?);
    Ok((Some(stack), children))
}

async fn masked(
    clients: &AwsClients,
    id: &str,
    mut resources: Vec<Drifted>,
    suspects: &Suspects,
) -> Result<Vec<Drifted>> {
    if resources.iter().any(|resource| !resource.differences.is_empty()) {
        mask(&mut resources, parse_deployed(id, &clients.template(id).await?), suspects);
    }
    Ok(resources)
}

/// Warns where a plan touches a resource that the last detection found to have drifted. It starts
/// no detection, and asks nothing about a stack that is not marked as drifted.
pub(super) async fn warn(session: &EngineSession<'_>, members: &mut Members) {
    let warn = async |Planned { plan, analysis, .. }: &mut Planned| {
        let (entries, stack) = (&plan.spec()?.entries, analysis.stack.as_ref()?);
        if entries.iter().all(|entry| entry.action < Action::Update) {
            return None;
        }
        let warnings = match session.clients_for(plan).await.ok()?.drift_results(&stack.id).await {
            Ok(results) => drift::warnings(entries, &results.drifted),
            Err(error) => vec![Problem::warning(format!(
                "The stack has drifted, but where is not known: {error}"
            ))],
        };
        plan.problems.extend(warnings);
        Some(())
    };
    // Each of these takes tens of kilobytes, even if it ends at once.
    let drifted = members.values_mut().filter(|it| it.analysis.stack.iter().any(|it| it.drifted));
    join_all(Vec::from_iter(drifted.map(warn))).await;
}
