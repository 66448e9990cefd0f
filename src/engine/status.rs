//! What is deployed now, and who applied it. It only reads, and waits for no running operation.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::future::join_all;
use jiff::Timestamp;

use super::session::EngineSession;
use super::{Checkout, Engine, Run, Selection, fetch, load, strays};
use crate::aws::{AwsClients, StackEvent};
use crate::graph::{Graph, MemberNode, Restriction};
use crate::masking::{DeployedOutputs, Taints, shown_outputs};
use crate::model::deployment::{Deployment, Deployments, PastOperation, StackState};
use crate::model::{MASK, MemberName, Problem, Trace};
use crate::planner::context::Purpose;
use crate::planner::live::{Condition, Definition, LiveStack};
use crate::template::{Given, StackInputs};

/// One member's stack before its outputs are masked.
struct StackReading {
    deployment: Deployment,
    outputs: BTreeMap<String, String>,
    side: Option<StackInputs>,
}

impl Engine {
    /// Reads the stacks of the selected members. As with a plan, trouble with a member is in the
    /// result.
    pub async fn status(
        &self,
        tree: &Checkout,
        selection: &Selection,
        run: &Run,
    ) -> Result<Deployments> {
        let mut session = EngineSession::begin(self, tree, run, Purpose::Plan).await?;
        let all = || tree.config.members.keys().cloned().collect();
        let chosen: BTreeSet<MemberName> = selection.only.clone().unwrap_or_else(all);
        session.only = selection.only.as_ref();
        let read = async {
            let graph = load::graph(&session, self.nodes(tree).await?, &chosen).await?;
            let (apps, names) = (Vec::from_iter(&tree.config.apps), Vec::from_iter(chosen.clone()));
            let listed = strays::list(&session, &graph, &apps, &names);
            let (members, listed) = tokio::join!(read_all(&session, &graph, &chosen), listed);
            anyhow::Ok(Deployments { members, problems: strays::warnings(&listed, |_| false) })
        };
        let cancelled = || Err(Problem::error("It was cancelled.").into());
        Ok(match run.cancel.run_until_cancelled(read).await.unwrap_or_else(cancelled) {
            Ok(deployments) => deployments,
            Err(error) => Deployments { members: Vec::new(), problems: vec![error.downcast()?] },
        })
    }
}

async fn read_all(
    session: &EngineSession<'_>,
    graph: &Graph,
    chosen: &BTreeSet<MemberName>,
) -> Vec<Deployment> {
    // Other people's stacks are not read here, so whatever is taken from one may be a secret.
    let taints = Taints::of(graph, &|_, _, _| true);
    let environment = |name| &graph.nodes[name].member.environment;
    // Any stack of the same environment may once have passed a secret to one that is shown.
    let environments: BTreeSet<_> = chosen.iter().map(environment).collect();
    let offers_secrets = |name| taints.member(name).offers_secrets();
    let nodes = graph.nodes.iter().filter(|(name, _)| {
        chosen.contains(name) || (environments.contains(environment(name)) && offers_secrets(name))
    });
    let readings = join_all(Vec::from_iter(nodes.map(|(_, node)| read(session, node)))).await;
    let unread = readings.iter().map(|it| &it.deployment);
    let unread = unread.filter(|it| it.state == StackState::Unknown && offers_secrets(&it.name));
    let in_doubt: BTreeSet<_> = unread.map(|it| &it.environment).collect();
    let stacks =
        readings.iter().map(|StackReading { deployment, outputs, side }| DeployedOutputs {
            node: &graph.nodes[&deployment.name],
            outputs,
            side: side.clone().filter(|_| !in_doubt.contains(&deployment.environment)),
        });
    let shown = shown_outputs(graph, &taints, &Vec::from_iter(stacks));
    let both = readings.into_iter().zip(shown);
    let all = both.map(|(reading, outputs)| Deployment { outputs, ..reading.deployment });
    all.filter(|deployment| chosen.contains(&deployment.name)).collect()
}

async fn read(session: &EngineSession<'_>, node: &MemberNode) -> StackReading {
    let deployment = Deployment {
        name: node.name().clone(),
        environment: node.member.environment.clone(),
        component: node.member.component.clone(),
        stack: node.key.clone(),
        state: StackState::Unknown,
        outputs: BTreeMap::new(),
        applied: None,
        attempted: None,
        problems: Vec::new(),
    };
    let mut reading = StackReading { deployment, outputs: BTreeMap::new(), side: None };
    let filled = match &node.limit {
        Some(Restriction::Offline(why) | Restriction::Forbidden(why)) => Err(why.clone()),
        None => fill(session, node, &mut reading).await.map_err(|error| format!("{error:#}")),
    };
    if node.member.stands_for().is_some() {
        reading
            .deployment
            .problems
            .extend(node.member.problems.iter().filter(|it| it.is_error()).cloned());
    }
    reading.deployment.problems.extend(filled.err().map(Problem::error));
    reading
}

/// Fills in as much as can be read.
async fn fill(
    session: &EngineSession<'_>,
    node: &MemberNode,
    reading: &mut StackReading,
) -> Result<()> {
    let clients = session.clients(&node.site()).await?;
    let stack = clients.stack(&node.key.name).await?;
    let Some(stack) = stack.filter(|stack| stack.condition() != Condition::Empty) else {
        reading.deployment.state = StackState::NotDeployed;
        return Ok(());
    };
    reading.deployment.state = StackState::Deployed(stack.status.clone());
    reading.outputs.clone_from(&stack.outputs);
    let events = clients.events_back_to(&stack.id, is_completion);
    let (events, side) = tokio::join!(events, deployed_side(&clients, node, &stack));
    let side = side.map(|side| reading.side = side);
    (reading.deployment.applied, reading.deployment.attempted) = last_operations(&events?);
    side
}

/// Reads what the stack's outputs are made from, if it has any.
async fn deployed_side(
    clients: &AwsClients,
    node: &MemberNode,
    stack: &LiveStack,
) -> Result<Option<StackInputs>> {
    if stack.outputs.is_empty() {
        return Ok(None);
    }
    deployed_inputs(clients, node, stack).await
}

/// Reads what the stack was made from. Returns `None` where its template cannot be parsed.
pub(super) async fn deployed_inputs(
    clients: &AwsClients,
    node: &MemberNode,
    stack: &LiveStack,
) -> Result<Option<StackInputs>> {
    let Definition { template, children, .. } = fetch::definition(clients, node, &stack.id).await?;
    let given = |text: &str| if text == MASK { Given::Masked } else { Given::Known(text.into()) };
    let parameters = stack.parameters.iter().map(|(name, it)| (name.clone(), given(&it.value)));
    let (parameters, tags) = (parameters.collect(), stack.tags.clone());
    Ok(template.map(|template| StackInputs { parameters, children, tags, ..node.inputs(template) }))
}

/// Whether an event says that the stack has become what an operation asked for.
pub(super) fn is_completion(event: &StackEvent) -> bool {
    let completed = ["CREATE_COMPLETE", "UPDATE_COMPLETE", "IMPORT_COMPLETE"];
    event.of_stack && completed.contains(&event.status.as_str())
}

/// Finds the last operation that completed, and the latest one if that has not. `events` are oldest
/// first. A token is read where an operation began, since a cancellation brings its own.
pub(super) fn last_operations(
    events: &[StackEvent],
) -> (Option<PastOperation>, Option<PastOperation>) {
    let starts = ["CREATE", "UPDATE", "IMPORT", "DELETE"];
    let is_start = |event: &&StackEvent| {
        let verb = event.status.strip_suffix("_IN_PROGRESS");
        event.of_stack && verb.is_some_and(|verb| starts.contains(&verb))
    };
    let operation = |named_by: &StackEvent, latest: &StackEvent| PastOperation {
        at: Timestamp::from_millisecond(latest.millis).ok().filter(|_| latest.millis > 0),
        trace: named_by.token.as_deref().and_then(Trace::of_token),
    };
    let end = events.iter().rposition(is_completion);
    let (until, since) = events.split_at(end.map_or(0, |end| end + 1));
    let applied = until.last().map(|end| operation(end, end));
    let attempt = since.iter().rfind(is_start).zip(since.last());
    (applied, attempt.map(|(start, latest)| operation(start, latest)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{PullNumber, Starter};

    #[test]
    fn only_an_operation_that_completed_has_applied_the_stack() {
        // Each event is a status and the pull request in its token. `0` is someone else's token.
        let created = "CREATE_IN_PROGRESS 1, CREATE_COMPLETE 1";
        for (case, later, applied, attempted) in [
            ("created", "", 1, None),
            ("updated", "UPDATE_IN_PROGRESS 2, UPDATE_COMPLETE 2", 2, None),
            ("updated by hand", "UPDATE_IN_PROGRESS 0, UPDATE_COMPLETE 0", 0, None),
            ("running", "UPDATE_IN_PROGRESS 2", 1, Some(2)),
            (
                "cancelled",
                "UPDATE_IN_PROGRESS 2, UPDATE_ROLLBACK_IN_PROGRESS 0, UPDATE_ROLLBACK_COMPLETE 0",
                1,
                Some(2),
            ),
        ] {
            let event = |text: &str| {
                let (status, pull) = text.split_once(' ')?;
                let token = (pull != "0").then(|| format!("stackgate-pr{pull}-0123456789abcdef"));
                let status = status.to_owned();
                Some(StackEvent { status, token, of_stack: true, ..StackEvent::default() })
            };
            let events =
                Vec::from_iter(format!("{created}, {later}").split(", ").filter_map(event));
            let pull = |it: PastOperation| match it.trace.map(|trace| trace.starter) {
                Some(Starter::PullRequest(PullNumber(number))) => number,
                _ => 0,
            };
            let found = last_operations(&events);
            assert_eq!(
                (found.0.map(pull), found.1.map(pull)),
                (Some(applied), attempted),
                "{case}"
            );
        }
    }
}
