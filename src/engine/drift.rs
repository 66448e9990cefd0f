//! Drift: a plan of everything, then CloudFormation's detection on each deployed stack.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use futures::future::join_all;
use futures::{StreamExt, stream};

use super::fetch::parse_deployed;
use super::session::EngineSession;
use super::{Checkout, Engine, Run, Selection};
use crate::aws::{AwsClients, AwsError, Children, nested_stacks, walk_nested};
use crate::graph::EnvironmentRegion;
use crate::masking::drift::{Suspects, mask};
use crate::model::drift::{self, Drift, Drifted, MemberDrift};
use crate::model::{Action, Activity, Address, MemberPlan, Problem};
use crate::planner::context::{Members, Purpose};
use crate::planner::live::{Condition, LiveStack};
use crate::planner::queries::Fetched;

/// Each detection reads every resource of its stack, out of the account's own quotas.
const DETECTIONS_AT_ONCE: usize = 8;

impl Engine {
    /// Covers the members of `environments`. As with a plan, trouble with a member
    /// is in the result, and `Err` is a failure of the journal.
    pub async fn drift(
        &self,
        tree: &Checkout,
        environments: &BTreeSet<String>,
        run: &Run,
    ) -> Result<Drift> {
        let plan = self.plan(tree, &Selection::default(), run).await?;
        let session = EngineSession::begin(self, tree, run, Purpose::Plan).await?;
        let members =
            plan.members.into_iter().filter(|member| environments.contains(&member.environment));
        let examined: Vec<_> = members.map(|member| examine(&session, member)).collect();
        let members = stream::iter(examined).buffered(DETECTIONS_AT_ONCE).collect().await;
        let cancelled =
            run.cancel.is_cancelled().then(|| Problem::error("The check was cancelled."));
        Ok(Drift { members, problems: plan.problems.into_iter().chain(cancelled).collect() })
    }
}

async fn examine(session: &EngineSession<'_>, mut plan: MemberPlan) -> MemberDrift {
    plan.problems.retain(Problem::is_error);
    let mut member = MemberDrift { plan, resources: Vec::new(), applied_from: None };
    if !session.tree.limits.contains_key(&member.plan.environment)
        && !session.run.cancel.is_cancelled()
    {
        session.stage(&member.plan.name, Activity::DetectingDrift);
        if let Err(error) = detect_all(session, &mut member).await
            && !member.plan.problems.iter().any(|it| it.message == error.to_string())
        {
            member
                .plan
                .problems
                .push(Problem::error(format!("Drift could not be detected: {error:#}")));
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
        if let Some(reason) = clients.detect_drift(&stack.id).await? {
            let whose = if address.is_root() { String::new() } else { format!(" of `{address}`") };
            let reason = suspects.reason(&reason);
            let message = format!("Some resources{whose} could not be checked for drift. {reason}");
            member.plan.problems.push(Problem::error(message));
        }
        let found = drifted(&clients, &stack, &suspects).await?.into_iter();
        member
            .resources
            .extend(found.map(|it| Drifted { address: address.child(&it.address), ..it }));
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
    let is_unmade = |it: &LiveStack| {
        address.is_root() && matches!(it.condition(), Condition::Empty | Condition::FailedCreate)
    };
    let Some(stack) = clients.stack(&id).await?.filter(|it| !is_unmade(it)) else {
        return Ok(Default::default());
    };
    let children = nested_stacks(&clients.resources(&stack.id).await?);
    Ok((Some(stack), children))
}

async fn drifted(
    clients: &AwsClients,
    stack: &LiveStack,
    suspects: &Suspects,
) -> Result<Vec<Drifted>, AwsError> {
    let mut resources = clients.drifted(&stack.id).await?;
    if resources.iter().any(|resource| !resource.differences.is_empty()) {
        let template = parse_deployed(&stack.id, &clients.template(&stack.id).await?);
        mask(&mut resources, template.map(Arc::new), suspects);
    }
    Ok(resources)
}

/// Warns where a plan touches a resource that the last detection found to have drifted. It starts
/// no detection, and asks nothing about a stack that is not marked as drifted.
pub(super) async fn warn(session: &EngineSession<'_>, fetched: &Fetched, members: &mut Members) {
    let warn = async |plan: &mut MemberPlan| {
        let site = EnvironmentRegion::of(plan);
        let entries = &plan.spec()?.entries;
        let stack = fetched
            .stacks
            .get(&(site.clone(), plan.stack.name.clone()))?
            .as_ref()
            .ok()?
            .as_ref()?;
        if !stack.drifted || entries.iter().all(|entry| entry.action < Action::Update) {
            return None;
        }
        let warnings = match session.clients(&site).await.ok()?.drifted(&stack.id).await {
            Ok(drifted) => drift::warnings(entries, &drifted),
            Err(error) => vec![Problem::warning(format!(
                "The stack has drifted, but where is not known: {error}"
            ))],
        };
        plan.problems.extend(warnings);
        Some(())
    };
    let warnings: Vec<_> = members.values_mut().map(|member| warn(&mut member.plan)).collect();
    join_all(warnings).await;
}
