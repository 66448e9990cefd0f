//! Answers to the planner's queries, all fetched at once.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::join_all;
use jiff::Timestamp;
use tracing::{info, warn};

use super::session::EngineSession;
use super::{CachedSchema, assets};
use crate::aws::{
    AwsClients, AwsError, ChangeSet, Children, Polling, StackEvent, nested_stacks, walk_nested,
};
use crate::budget::spawn_blocking;
use crate::catalog::{NESTED_STACK, SAM_APPLICATION};
use crate::config::Setting;
use crate::graph::{EnvironmentRegion, Graph, MemberNode};
use crate::model::{Activity, Address, Digest, Problem, StackKey};
use crate::package::assets::with_assets;
use crate::package::{self, Bucket, Package};
use crate::planner::live::{Condition, Contents, Definition, LiveStack};
use crate::planner::queries::{Fetched, Query};
use crate::template::{Lookup, Template};

const SCHEMA_LIFE: Duration = Duration::from_secs(6 * 60 * 60);

/// Where the uploads of a member that AWS is not asked about are said to be.
const PLACEHOLDER_URL: &str = "https://s3.amazonaws.com/bucket";

/// Adds one answer to what has been fetched.
type Learn = Box<dyn FnOnce(&mut Fetched) + Send>;

/// Asks AWS all of the queries at once, and adds the answers to `fetched`.
pub async fn answer(
    session: &EngineSession<'_>,
    graph: &Graph,
    queries: BTreeSet<Query>,
    fetched: &mut Fetched,
) {
    // A query that is being answered takes tens of kilobytes, so none is begun before its turn.
    let in_turn = async |query: &Query| {
        let _turn = match query {
            Query::Package(_) => Some(session.packagers.acquire().await),
            _ => None,
        };
        Box::pin(ask(session, graph, query.clone())).await
    };
    let answers = join_all(queries.iter().map(in_turn)).await;
    for (query, answer) in queries.into_iter().zip(answers) {
        match answer {
            Ok(learn) => learn(fetched),
            Err(error) => drop(fetched.failures.insert(query, error.to_string())),
        }
    }
}

async fn ask(session: &EngineSession<'_>, graph: &Graph, query: Query) -> Result<Learn> {
    Ok(match query {
        Query::Package(member) => {
            let package = build_package(session, &graph.nodes[&member]).await;
            Box::new(|fetched| drop(fetched.packages.insert(member, package)))
        }
        Query::Stack(site, name) => {
            let stack = resting_stack(session, graph, &site, &name).await?.map(Arc::new);
            Box::new(|fetched| drop(fetched.stacks.insert((site, name), stack)))
        }
        Query::StackNow(site, name) => {
            let stack = session.clients(&site).await?.stack(&name).await?.map(Arc::new);
            Box::new(|fetched| drop(fetched.stacks_now.insert((site, name), stack)))
        }
        Query::Definition(member, stack_id) => {
            let node = &graph.nodes[&member];
            let read = definition(&*session.clients(&node.site()).await?, node, &stack_id).await?;
            Box::new(|fetched| drop(fetched.definitions.insert(member, read)))
        }
        Query::Inventory(member, stack_id) => {
            let clients = session.clients(&graph.nodes[&member].site()).await?;
            let inventory = walk_nested(&stack_id, |at, id| contents(&clients, at, id)).await?;
            Box::new(|fetched| drop(fetched.inventories.insert(member, inventory)))
        }
        Query::UnchangedSince(site, lookup) => {
            let since = unchanged_since(session, &*session.clients(&site).await?, &lookup).await?;
            Box::new(move |fetched| _ = fetched.unchanged_since.insert((site, lookup), since))
        }
        Query::Exports(site) => {
            let exports = session.clients(&site).await?.exports().await?;
            Box::new(|fetched| drop(fetched.exports.insert(site, exports)))
        }
        Query::Exporters(site) => {
            let exporters = session.clients(&site).await?.exporters().await?;
            Box::new(|fetched| drop(fetched.exporters.insert(site, exporters)))
        }
        Query::Importers(site, export) => {
            let importers = session.clients(&site).await?.importers(&export).await?;
            Box::new(|fetched| drop(fetched.importers.insert((site, export), importers)))
        }
        Query::Ssm(site, name) => {
            let value = session.clients(&site).await?.ssm_parameter(&name).await?;
            Box::new(|fetched| drop(fetched.ssm.insert((site, name), value)))
        }
        Query::Asset(query) => {
            let (site, at, expected) = &query;
            let stored = session.clients(site).await?.stored_asset(at, *expected).await?;
            Box::new(|fetched| drop(fetched.assets.insert(query, stored.map(Arc::new))))
        }
        Query::Schema(site, resource_type) => {
            let schema = schema(session, &site, &resource_type).await;
            Box::new(|fetched| {
                schema.inspect(|schema| fetched.schemas.add_live(&resource_type, schema));
                fetched.schemas_asked.insert(resource_type);
            })
        }
    })
}

async fn build_package(
    session: &EngineSession<'_>,
    node: &Arc<MemberNode>,
) -> Result<Arc<Package>, Vec<Problem>> {
    let target = assets::target(&session.tree.config, node);
    let bootstrap_bucket = target.as_ref().map(|it| it.bootstrap.bucket());
    let bucket = match (&node.limit, bootstrap_bucket.or(node.environment.artifact_bucket.clone()))
    {
        (None, Some(name)) => Some(session.engine.aws().await.bucket(&name, &node.key.region)),
        (None, None) => None,
        // Nothing is uploaded, and the rest of the package is still worth checking.
        (Some(_), _) => Some(Bucket { name: "bucket".into(), url: PLACEHOLDER_URL.into() }),
    };
    let (files, cache, node) = (session.tree.files.clone(), session.uploads.clone(), node.clone());
    let packaged = spawn_blocking(move || match &node.bundle {
        Some(Ok(bundle)) => {
            let package = package::package_with(&*files, bundle, bucket.as_ref(), &cache)?;
            Ok(Arc::new(match &target {
                Some(target) => with_assets(package, &*files, bundle, target, &cache)?,
                None => package,
            }))
        }
        _ => Err(Vec::new()),
    });
    packaged.await.map_err(|error| vec![Problem::error(format!("Packaging failed: {error}"))])?
}

/// Waits for a running operation to end, up to a limit.
async fn resting_stack(
    session: &EngineSession<'_>,
    graph: &Graph,
    site: &EnvironmentRegion,
    name: &str,
) -> Result<Option<LiveStack>> {
    let clients = session.clients(site).await?;
    let polling = Polling::for_up_to(session.engine.limits.busy);
    let (account, region) = (clients.account.clone(), clients.region.clone());
    let members = graph.members_on(&StackKey { account, region, name: name.to_owned() });
    let mut said = String::new();
    loop {
        let stack = clients.stack(name).await?;
        let busy = stack.as_ref().filter(|stack| stack.condition() == Condition::Busy);
        if let Some(stack) = busy.filter(|stack| stack.status != said) {
            said.clone_from(&stack.status);
            for member in members {
                session.stage(member, Activity::WaitingForStack(said.clone()));
            }
        }
        if busy.is_none() || session.run.cancel.is_cancelled() || !polling.pause().await {
            return Ok(stack);
        }
    }
}

/// Reads the templates that a stack and its nested stacks were made from.
pub async fn definition(
    clients: &AwsClients,
    node: &MemberNode,
    stack_id: &str,
) -> Result<Definition> {
    let mut definition = Definition::default();
    let sets_policy = node.member.settings.stack_policy.is_some()
        || node.member.asks_to_clear(Setting::StackPolicy);
    let policy =
        async { if sets_policy { clients.stack_policy(stack_id).await } else { Ok(None) } };
    let stacks = walk_nested(stack_id, |_, id| async move {
        let (read, children) = template_and_children(clients, id.clone()).await?;
        Ok(((id, read), children))
    });
    let (policy, stacks) = tokio::try_join!(policy, stacks)?;
    definition.stack_policy = policy;
    for (address, (id, (text, template))) in stacks {
        definition.nested_ids.extend((!address.is_root()).then_some(id));
        definition.texts.insert(address.clone(), text);
        definition.children.extend(template.map(|template| (address, template)));
    }
    definition.template = definition.children.remove("");
    Ok(definition)
}

/// Parses a template that CloudFormation returned. The log gets only the line of a failure, since
/// the parser's message can quote the text.
pub fn parse_deployed(stack_id: &str, text: &str) -> Option<Arc<Template>> {
    let parsed = Template::parse("the deployed template", text.as_bytes()).map(Arc::new);
    parsed.inspect_err(|it| warn!(line = it.line, "Cannot parse the template of `{stack_id}`")).ok()
}

/// Reads a change set's processed template. A plan can do without one, and then proves less.
pub async fn processed(clients: &AwsClients, change_set: &ChangeSet) -> Option<Arc<Template>> {
    let ChangeSet { arn, stack_id } = change_set;
    let text = clients.change_set_template(arn).await;
    let text =
        text.inspect_err(|error| warn!("Cannot read the template of `{arn}`: {error}")).ok()?;
    // Where a transform has failed, the template comes back as it was sent.
    parse_deployed(stack_id, &text).filter(|template| template.transforms().is_empty())
}

async fn template_and_children(
    clients: &AwsClients,
    stack_id: String,
) -> Result<((Digest, Option<Arc<Template>>), Children), AwsError> {
    let text = clients.template(&stack_id).await?;
    let template = parse_deployed(&stack_id, &text);
    let nests = |kind: &&str| [NESTED_STACK, SAM_APPLICATION].contains(kind);
    let mut children = Vec::new();
    if template.as_ref().is_some_and(|template| template.resource_types().iter().any(nests)) {
        children = nested_stacks(&clients.resources(&stack_id).await?);
    }
    Ok(((Digest::of_bytes(text), template), children))
}

/// Reads what one stack holds, and which stacks are nested in it.
async fn contents(
    clients: &AwsClients,
    address: Address,
    stack_id: String,
) -> Result<(Contents, Children), AwsError> {
    // A nested stack may have been deleted by hand.
    let Some(stack) = clients.stack(&stack_id).await? else { return Ok(Default::default()) };
    let text = clients.processed_template(&stack_id).await?;
    let processed = parse_deployed(&stack_id, &text);
    let read_inputs_at = read_inputs_at(clients, &stack).await?;
    let listed = clients.resources(&stack_id).await?;
    let children = nested_stacks(&listed);
    let resources = listed.into_iter().map(|it| (address.child(&it.logical_id), it.resource_type));
    Ok((Contents { resources: resources.collect(), processed, read_inputs_at }, children))
}

/// When the stack's last update that completed began, or else when the stack was created.
async fn read_inputs_at(
    clients: &AwsClients,
    stack: &LiveStack,
) -> Result<Option<Timestamp>, AwsError> {
    if let Some(time) = stack.read_inputs_at() {
        return Ok(Some(time));
    }
    // This is given the events newest first.
    let is_its_start = |seen_end: &AtomicBool, event: &StackEvent| {
        let is = |status| event.of_stack && event.status == status;
        seen_end.fetch_or(is("UPDATE_COMPLETE"), Ordering::Relaxed) && is("UPDATE_IN_PROGRESS")
    };
    let [paging, searching] = [false; 2].map(AtomicBool::new);
    let events = clients.events_back_to(&stack.id, |it| is_its_start(&paging, it)).await?;
    let start = events.iter().rfind(|it| is_its_start(&searching, it));
    Ok(start.and_then(|it| Timestamp::from_millisecond(it.millis).ok()).or(stack.created))
}

async fn unchanged_since(
    session: &EngineSession<'_>,
    clients: &AwsClients,
    lookup: &Lookup,
) -> Result<Option<Timestamp>, AwsError> {
    match lookup {
        Lookup::Ssm(name) => clients.ssm_unchanged_since(name).await,
        Lookup::StackOutput { stack, output, role: None, .. } => {
            let stack =
                clients.stack(stack).await?.filter(|it| it.condition() == Condition::Stable);
            Ok(stack.and_then(|stack| session.output_unchanged_since(&stack, output)))
        }
        Lookup::StackOutput { role: Some(_), .. } | Lookup::Export(_) => Ok(None),
    }
}

/// Fetches a type's live schema. Without one the bundled rules serve, so a failure here does not
/// fail the plan.
async fn schema(
    session: &EngineSession<'_>,
    site: &EnvironmentRegion,
    resource_type: &str,
) -> Option<Arc<str>> {
    let cache = || session.engine.schemas.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (site.region.clone(), resource_type.to_owned());
    if let Some(cached) = cache().get(&key).filter(|cached| cached.read.elapsed() < SCHEMA_LIFE) {
        return cached.schema.clone();
    }
    let read = session.clients(site).await.ok()?.schema(resource_type).await;
    let schema = match read.inspect_err(|it| info!("No live schema of `{resource_type}`: {it}")) {
        Ok(schema) => schema.map(Arc::from),
        Err(error) if error.is_refusal() => None,
        // An outage is not remembered, or it would change forecasts for hours.
        Err(_) => return None,
    };
    cache().insert(key, CachedSchema { read: Instant::now(), schema: schema.clone() });
    schema
}
