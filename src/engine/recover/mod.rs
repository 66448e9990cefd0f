//! Finishing a rollback that has failed: finding what is stuck, and having CloudFormation go on.

mod stuck;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::time::{Instant, sleep};
use tracing::info;

use super::session::EngineSession;
use super::{Checkout, Engine, Run, load, status};
use crate::aws::{AwsClients, AwsError, StackEvent, poll_interval, walk_nested};
use crate::config::{Config, STACK};
use crate::gate::ClearedRecovery;
use crate::graph::{EnvironmentRegion, Graph, MemberNode, Restriction};
use crate::masking::{Secrets, Taints};
use crate::model::prose::{code, short_list};
use crate::model::recovery::{FailedRollback, ROLLBACK_FAILED, RecoveryEnd};
use crate::model::{MemberName, Problem};
use crate::planner::context::Purpose;
use crate::planner::live::LiveStack;

/// How long the events may lack a continuation that CloudFormation has accepted.
const START_LIMIT: Duration = Duration::from_secs(120);
const NAMES_SHOWN: usize = 12;

impl Engine {
    /// Reads the failed rollback of the member that `name` names. `proposed` is the version whose
    /// update may have failed, and is read only for what it makes secret. An error is a [`Problem`]
    /// that says why there is none, or else a failure of the journal.
    pub async fn failed_rollback(
        &self,
        tree: &Checkout,
        name: &str,
        proposed: Option<&Checkout>,
        run: &Run,
    ) -> Result<FailedRollback> {
        let mut session = EngineSession::begin(self, tree, run, Purpose::Plan).await?;
        let stack = name.split_once(':').map(|(_, stack)| stack);
        let name = only_member(&tree.config, name)?;
        let chosen = BTreeSet::from([name.clone()]);
        session.only = Some(&chosen);
        let mut nodes = self.nodes(tree).await?;
        if let Some(node) = nodes.iter_mut().find(|it| *it.name() == name) {
            name_stack(node, stack, tree)?;
        }
        let graph = load::graph(&session, nodes, &chosen).await?;
        let proposed = match proposed {
            Some(tree) => Some(self.graph(tree).await?),
            None => None,
        };
        let versions = [Some(&graph)].into_iter().chain(proposed.as_ref().map(Option::as_ref));
        let examined = examine(&session, &graph.nodes[&name], &Vec::from_iter(versions)).await;
        Ok(examined.map_err(|error| Problem::error(format!("{error:#}")))?)
    }

    /// Continues the rollback, and follows it to its end. `resumed` says that an earlier attempt may
    /// have sent the request with this `token`. After an error the rollback may be running.
    pub async fn recover(
        &self,
        tree: &Checkout,
        cleared: &ClearedRecovery,
        token: &str,
        resumed: bool,
        run: &Run,
    ) -> Result<RecoveryEnd> {
        let session = EngineSession::begin(self, tree, run, Purpose::Apply).await?;
        let (rollback, skip) =
            (&cleared.recovery().rollback, cleared.recovery().resources_to_skip());
        let FailedRollback { member, environment, stack, stack_id, .. } = rollback;
        let site =
            EnvironmentRegion { environment: environment.clone(), region: stack.region.clone() };
        let look = async {
            let clients = session.clients(&site).await?;
            let has_begun = latest_event(&clients, rollback).await?.is_some();
            // The list was approved for the stack as it was, so it is never sent to one that has moved.
            ensure!(resumed || !has_begun, "someone else has begun an operation on its stack.");
            anyhow::Ok((clients, has_begun))
        };
        let (clients, has_begun) = match look.await {
            Err(error) if !resumed => return Ok(RecoveryEnd::Failed(format!("{error:#}"))),
            found => found?,
        };
        if !has_begun {
            info!(%member, stack = stack_id, token, ?skip, "Continuing the rollback of `{member}`");
            match clients.continue_rollback(stack_id, skip, token).await {
                Ok(()) => {}
                Err(error) if error.is_repeat() => {}
                Err(error) if !error.is_refusal() => return Err(error.into()),
                // The refusal may be of a repeat, whose first sending had taken effect.
                Err(_) if has_moved(&clients, rollback).await? => {}
                Err(error) if error.is("AccessDenied") => {
                    let fix = "The apply role of the latest `deploy/aws/roles.yaml` allows it.";
                    return Ok(RecoveryEnd::Failed(format!("{error}. {fix}")));
                }
                Err(error) => return Ok(RecoveryEnd::Failed(error.to_string())),
            }
        }
        let status = follow(&clients, rollback).await?;
        info!(%member, stack = stack_id, token, status, "The rollback of `{member}` ended");
        Ok(match status.as_str() {
            ROLLBACK_FAILED => {
                RecoveryEnd::StillStuck(read(&clients, rollback.clone()).await?.into())
            }
            "UPDATE_ROLLBACK_COMPLETE" => RecoveryEnd::Recovered(status),
            _ => RecoveryEnd::Failed(format!("another operation has left it in `{status}`.")),
        })
    }
}

fn only_member(config: &Config, name: &str) -> Result<MemberName, Problem> {
    let list = |names: Vec<&MemberName>| {
        let names = Vec::from_iter(names.into_iter().map(|name| code(name.as_str())));
        short_list(&names, NAMES_SHOWN, ", ", " and ")
    };
    let mut found = config.named(name);
    if found.is_empty() {
        found.extend(
            config.members.values().filter(|it| it.stack == name).map(|it| it.name.clone()),
        );
    }
    Err(Problem::error(match Vec::from_iter(&found)[..] {
        [only] => return Ok(only.clone()),
        [] => format!(
            "{} is not among the stacks that can be recovered here, which are: {}.",
            code(name),
            list(config.members.keys().collect())
        ),
        _ => format!(
            "{} is several stacks. Name one of {}.",
            code(name),
            list(found.iter().collect())
        ),
    }))
}

/// Gives the stand-in of a CDK app the `stack` that the command names, which its `stacks` allow. A
/// rollback needs no template, so it can be continued where the assembly has expired.
fn name_stack(node: &mut MemberNode, stack: Option<&str>, tree: &Checkout) -> Result<(), Problem> {
    if node.member.stands_for().is_none() {
        return Ok(());
    }
    // CloudFormation would take a stack's id too, but locks and rules go by its name.
    let Some(stack) = stack.filter(|it| (STACK.accepts)(it)) else {
        let app = node.name();
        return Err(Problem::error(format!(
            "`{app}` is a CDK app whose assembly is not at hand. Name its stack, as in `{app}:STACK`."
        )));
    };
    node.key.name = stack.to_owned();
    node.limit = tree.limits.get(&node.member.environment).cloned();
    Ok(())
}

async fn examine(
    session: &EngineSession<'_>,
    node: &MemberNode,
    versions: &[Option<&Graph>],
) -> Result<FailedRollback> {
    if let Some(Restriction::Offline(why) | Restriction::Forbidden(why)) = &node.limit {
        bail!("{why}");
    }
    let (clients, name) = (session.clients(&node.site()).await?, &node.key.name);
    let stack = clients.stack(name).await?;
    let stack = stack.with_context(|| format!("the stack `{name}` does not exist."))?;
    ensure!(!stack.is_nested, "`{name}` is a nested stack. Recover the stack that holds it.");
    ensure!(
        stack.status == ROLLBACK_FAILED,
        "the stack `{name}` is `{}`, and only one in `{ROLLBACK_FAILED}` has a rollback to continue.",
        stack.status
    );
    let rollback = FailedRollback {
        member: match node.member.stands_for() {
            Some(_) => node.name().with_stack(name),
            None => node.name().clone(),
        },
        environment: node.member.environment.clone(),
        component: node.member.component.clone(),
        stack: node.key.clone(),
        secret_holders: secret_holders(&clients, &stack, node, versions).await,
        stack_id: stack.id,
        ..FailedRollback::default()
    };
    Ok(read(&clients, rollback).await?)
}

/// Finds the resources that may hold a secret, as the stack is deployed or in a version of its files.
/// Where that cannot be told, as of a version that is `None`, it is all of them.
async fn secret_holders(
    clients: &AwsClients,
    stack: &LiveStack,
    node: &MemberNode,
    versions: &[Option<&Graph>],
) -> BTreeSet<String> {
    let all = || [String::new()].into();
    let is_unread = |it: &Arc<MemberNode>| it.lacks_templates() && node.name().is_within(it.name());
    let is_read = |it: &Graph| !it.nodes.is_empty() && !it.nodes.values().any(is_unread);
    if node.lacks_templates() || !versions.iter().all(|it| it.is_some_and(is_read)) {
        return all();
    }
    let Some(deployed) = status::deployed_inputs(clients, node, stack).await.ok().flatten() else {
        return all();
    };
    let mut secrets = Secrets::default();
    for &graph in versions.iter().flatten() {
        // Other people's stacks are not read here, so whatever is taken from one may be a secret.
        let taints = Taints::of(graph, &|_, _, _| true);
        let is_same = |it: &&Arc<MemberNode>| it.name() == node.name() || it.key == node.key;
        for version in graph.nodes.values().filter(is_same) {
            for side in [deployed.clone()].into_iter().chain(version.offline_side(&graph.config)) {
                secrets.unread.extend(taints.secret_readers(graph, version, side));
            }
        }
    }
    secrets.unread
}

/// Fills in what the stack's events show now.
async fn read(clients: &AwsClients, rollback: FailedRollback) -> Result<FailedRollback, AwsError> {
    let events = clients.events_back_to(&rollback.stack_id, stuck::begins_update).await?;
    let update = stuck::latest_update(&events);
    let since = update.first().map_or(0, |event| event.millis);
    let failures = walk_nested(&rollback.stack_id, |address, id| async move {
        let failures = match address.is_root() {
            true => stuck::failures(update),
            false => {
                let mut events = clients.events_back_to(&id, |it| it.millis < since).await?;
                events.retain(|event| event.millis >= since);
                stuck::failures(&events)
            }
        };
        let children = stuck::children(&failures);
        Ok((failures, children))
    });
    let mut stuck = stuck::resources(&failures.await?);
    let mut secrets = Secrets::default();
    secrets.unread.clone_from(&rollback.secret_holders);
    stuck.iter_mut().for_each(|it| it.reason = secrets.reason(Some(&it.address), &it.reason));
    let id = |event: Option<&StackEvent>| event.map(|it| it.id.clone()).unwrap_or_default();
    let last_event = id(update.iter().rfind(|event| event.of_stack));
    Ok(FailedRollback { update_event: id(update.first()), last_event, stuck, ..rollback })
}

/// The stack's own latest event, if it has had one since the rollback was read.
async fn latest_event(
    clients: &AwsClients,
    rollback: &FailedRollback,
) -> Result<Option<StackEvent>, AwsError> {
    let events = clients.events_back_to(&rollback.stack_id, |event| event.of_stack).await?;
    let latest = events.into_iter().rfind(|event| event.of_stack);
    Ok(latest.filter(|event| event.id != rollback.last_event))
}

async fn has_moved(clients: &AwsClients, rollback: &FailedRollback) -> Result<bool, AwsError> {
    let stack = clients.stack(&rollback.stack_id).await?;
    Ok(stack.is_none_or(|it| it.status != ROLLBACK_FAILED)
        || latest_event(clients, rollback).await?.is_some())
}

/// Waits until the stack is at rest, and returns its status. The events decide, since the status
/// is the same before a continuation has begun and after it has failed.
async fn follow(clients: &AwsClients, rollback: &FailedRollback) -> Result<String, AwsError> {
    let started = Instant::now();
    loop {
        match latest_event(clients, rollback).await? {
            Some(event) if !event.is_in_progress() => return Ok(event.status),
            None if started.elapsed() > START_LIMIT => return Err(AwsError::no_sign_of_execution()),
            Some(_) | None => sleep(poll_interval(started.elapsed())).await,
        }
    }
}
