//! Drift: a plan of everything, then CloudFormation's detection on each deployed stack.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use futures::future::join_all;
use futures::{StreamExt, stream};

use super::session::EngineSession;
use super::{Checkout, Engine, Run, Selection};
use crate::aws::{AwsClients, AwsError};
use crate::catalog::NESTED_STACK;
use crate::graph::EnvironmentRegion;
use crate::masking::drift::mask;
use crate::model::drift::{self, Drift, Drifted, MemberDrift};
use crate::model::{Action, MASK, MemberPlan, Problem, Shown};
use crate::planner::context::{Members, Purpose};
use crate::planner::live::{Condition, LiveStack};
use crate::planner::queries::Fetched;
use crate::template::Template;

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

fn site_of(member: &MemberPlan) -> EnvironmentRegion {
    EnvironmentRegion {
        environment: member.environment.clone(),
        region: member.stack.region.clone(),
    }
}

async fn examine(session: &EngineSession<'_>, mut plan: MemberPlan) -> MemberDrift {
    plan.problems.retain(Problem::is_error);
    let mut member = MemberDrift { plan, resources: Vec::new(), applied_from: None };
    if !session.tree.limits.contains_key(&member.plan.environment)
        && !session.run.cancel.is_cancelled()
    {
        session.stage(&member.plan.name, "detecting drift");
        if let Err(error) = detect_all(session, &mut member).await
            && !member.plan.problems.iter().any(|it| it.message == error.to_string())
        {
            member
                .plan
                .problems
                .push(Problem::error(format!("Drift could not be detected: {error:#}")));
        }
        session.stage(&member.plan.name, "checked");
    }
    member.resources.sort_by(|a, b| a.address.cmp(&b.address));
    member
}

/// A detection skips nested stacks, so each gets its own.
async fn detect_all(session: &EngineSession<'_>, member: &mut MemberDrift) -> Result<()> {
    let clients = session.clients(&site_of(&member.plan)).await.map_err(|error| anyhow!(error))?;
    let root = clients.stack(&member.plan.stack.name).await?;
    let Some(root) =
        root.filter(|it| !matches!(it.condition(), Condition::Empty | Condition::FailedCreate))
    else {
        return Ok(());
    };
    let planned = member.plan.parameters.iter().filter(|(_, shown)| **shown == Shown::Masked);
    let mut pending =
        vec![(String::new(), root, planned.map(|(name, _)| name.clone()).collect::<BTreeSet<_>>())];
    while let Some((prefix, stack, mut masked)) = pending.pop() {
        masked.extend(
            stack
                .parameters
                .iter()
                .filter(|(_, it)| it.value == MASK)
                .map(|(name, _)| name.clone()),
        );
        if let Some(reason) = clients.detect_drift(&stack.id).await? {
            let whose =
                prefix.strip_suffix('/').map_or(String::new(), |child| format!(" of `{child}`"));
            let message = format!("Some resources{whose} could not be checked for drift. {reason}");
            member.plan.problems.push(Problem::error(message));
        }
        let found = drifted(&clients, &stack, &masked).await?.into_iter();
        member
            .resources
            .extend(found.map(|it| Drifted { address: format!("{prefix}{}", it.address), ..it }));
        for resource in clients.resources(&stack.id).await? {
            let Some(id) = resource.physical_id.filter(|_| resource.resource_type == NESTED_STACK)
            else {
                continue;
            };
            let Some(child) = clients.stack(&id).await? else { continue };
            // Any parameter of a child may have been given its parent's secret.
            let inherited =
                child.parameters.keys().filter(|_| !masked.is_empty()).cloned().collect();
            pending.push((format!("{prefix}{}/", resource.logical_id), child, inherited));
        }
    }
    Ok(())
}

async fn drifted(
    clients: &AwsClients,
    stack: &LiveStack,
    masked: &BTreeSet<String>,
) -> Result<Vec<Drifted>, AwsError> {
    let mut resources = clients.drifted(&stack.id).await?;
    if resources.iter().any(|resource| !resource.differences.is_empty()) {
        let template =
            Template::parse("the deployed template", clients.template(&stack.id).await?.as_bytes());
        mask(&mut resources, template.ok(), masked);
    }
    Ok(resources)
}

/// Warns where a plan touches a resource that the last detection found to have drifted. It starts
/// no detection, and asks nothing about a stack that is not marked as drifted.
pub(super) async fn warn(session: &EngineSession<'_>, fetched: &Fetched, members: &mut Members) {
    let warn = async |plan: &mut MemberPlan| {
        let site = site_of(plan);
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
