//! Answers to the planner's questions, all fetched at once.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use futures::future::join_all;
use jiff::Timestamp;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::session::Session;
use super::{CachedSchema, seconds_setting};
use crate::aws::{AwsError, Cloud, poll_interval};
use crate::catalog::NESTED_STACK;
use crate::files;
use crate::graph::{Graph, Node, Site};
use crate::model::{Digest, Problem};
use crate::package::{self, Bucket, Package};
use crate::planner::live::{Condition, Contents, Definition, Inventory, Stack};
use crate::planner::queries::{Facts, Question, Told};
use crate::template::{Lookup, Template};

const SCHEMA_LIFE: Duration = Duration::from_secs(6 * 60 * 60);

type Learn = Box<dyn FnOnce(&mut Facts) + Send>;

pub async fn answer(
    session: &Session<'_>,
    graph: &Graph,
    questions: BTreeSet<Question>,
    facts: &mut Facts,
) {
    for learn in join_all(questions.into_iter().map(|question| ask(session, graph, question))).await
    {
        learn(facts);
    }
}

async fn ask(session: &Session<'_>, graph: &Graph, question: Question) -> Learn {
    match question {
        Question::Package(member) => {
            let package = build_package(session, &graph.nodes[&member]).await;
            Box::new(|facts| drop(facts.packages.insert(member, package)))
        }
        Question::Stack(site, name) => {
            let stack =
                at(session, &site, |cloud| resting_stack(session, graph, cloud, &name)).await;
            Box::new(|facts| drop(facts.stacks.insert((site, name), stack)))
        }
        Question::Definition { member, stack_id } => {
            let node = &graph.nodes[&member];
            let definition =
                at(session, &node.site(), |cloud| definition(cloud, node, stack_id)).await;
            Box::new(|facts| drop(facts.definitions.insert(member, definition)))
        }
        Question::Inventory { member, stack_id } => {
            let site = graph.nodes[&member].site();
            let inventory = at(session, &site, |cloud| inventory(cloud, stack_id)).await;
            Box::new(|facts| drop(facts.inventories.insert(member, inventory)))
        }
        Question::UnchangedSince(site, lookup) => {
            let since = at(session, &site, |cloud| unchanged_since(session, cloud, &lookup)).await;
            Box::new(|facts| drop(facts.unchanged_since.insert((site, lookup), since)))
        }
        Question::Exports(site) => {
            let exports = at(session, &site, |cloud| async move { cloud.exports().await }).await;
            Box::new(|facts| drop(facts.exports.insert(site, exports)))
        }
        Question::Importers(site, export) => {
            let name = &export;
            let importers =
                at(session, &site, |cloud| async move { cloud.importers(name).await }).await;
            Box::new(|facts| drop(facts.importers.insert((site, export), importers)))
        }
        Question::Ssm(site, path) => {
            let name = &path;
            let value =
                at(session, &site, |cloud| async move { cloud.ssm_parameter(name).await }).await;
            Box::new(|facts| drop(facts.ssm.insert((site, path), value)))
        }
        Question::Schema(site, resource_type) => {
            let schema = schema(session, &site, &resource_type).await;
            Box::new(|facts| {
                schema.inspect(|schema| facts.schemas.add_live(&resource_type, schema));
                facts.schemas_asked.insert(resource_type);
            })
        }
    }
}

async fn at<T, F>(session: &Session<'_>, site: &Site, call: impl FnOnce(Arc<Cloud>) -> F) -> Told<T>
where
    F: Future<Output = Result<T, AwsError>>,
{
    call(session.cloud(site).await?).await.map_err(|error| error.to_string())
}

async fn build_package(
    session: &Session<'_>,
    node: &Arc<Node>,
) -> Result<Arc<Package>, Vec<Problem>> {
    let bucket = match (&node.limit, &node.environment.artifact_bucket) {
        (None, Some(name)) => Some(session.engine.aws().await.bucket(name, &node.key.region)),
        (None, None) => None,
        // Nothing is uploaded, and the rest of the package is still worth checking.
        (Some(_), _) => Some(Bucket {
            name: "bucket".to_owned(),
            url: "https://s3.amazonaws.com/bucket".to_owned(),
        }),
    };
    let (files, node) = (session.tree.files.clone(), node.clone());
    let packaged = spawn_blocking(move || match &node.bundle {
        Some(Ok(bundle)) => package::package(&*files, bundle, bucket.as_ref()).map(Arc::new),
        _ => Err(Vec::new()),
    });
    packaged
        .await
        .unwrap_or_else(|error| Err(vec![Problem::error(format!("Packaging failed: {error}"))]))
}

/// How long a stack or a database that is in an operation is waited for.
pub fn busy_limit() -> Duration {
    seconds_setting("STACKGATE_BUSY_WAIT_SECONDS", 600)
}

/// Waits for a running operation to end, up to a limit.
async fn resting_stack(
    session: &Session<'_>,
    graph: &Graph,
    cloud: Arc<Cloud>,
    name: &str,
) -> Result<Option<Arc<Stack>>, AwsError> {
    let (started, limit) = (Instant::now(), busy_limit());
    let key = crate::model::StackKey {
        account: cloud.account.clone(),
        region: cloud.region.clone(),
        name: name.to_owned(),
    };
    let mut said = String::new();
    loop {
        let stack = cloud.stack(name).await?;
        let busy = stack.as_ref().filter(|stack| stack.condition() == Condition::Busy);
        match busy.filter(|_| started.elapsed() < limit && !session.run.cancel.is_cancelled()) {
            None => return Ok(stack.map(Arc::new)),
            Some(stack) if stack.status != said => {
                said.clone_from(&stack.status);
                graph
                    .members_on(&key)
                    .iter()
                    .for_each(|member| session.stage(member, format!("waiting for {said} to end")));
            }
            Some(_) => {}
        }
        sleep(poll_interval(started.elapsed())).await;
    }
}

async fn definition(
    cloud: Arc<Cloud>,
    node: &Node,
    stack_id: String,
) -> Result<Arc<Definition>, AwsError> {
    let mut definition = Definition::default();
    if node.member.settings.stack_policy.is_some() {
        definition.stack_policy = cloud.stack_policy(&stack_id).await?;
    }
    let mut level = vec![(String::new(), stack_id)];
    while !level.is_empty() {
        let read =
            join_all(level.iter().map(|(_, stack_id)| template_and_children(&cloud, stack_id)))
                .await;
        for ((address, _), read) in std::mem::take(&mut level).into_iter().zip(read) {
            let (text, template, children) = read?;
            let prefix = if address.is_empty() { String::new() } else { format!("{address}/") };
            level.extend(
                children
                    .into_iter()
                    .map(|(logical_id, stack_id)| (format!("{prefix}{logical_id}"), stack_id)),
            );
            definition.texts.insert(address.clone(), text);
            if address.is_empty() {
                definition.template = template;
            } else {
                definition.children.extend(template.map(|template| (address, template)));
            }
        }
    }
    Ok(Arc::new(definition))
}

type Children = Vec<(String, String)>;

async fn template_and_children(
    cloud: &Cloud,
    stack_id: &str,
) -> Result<(Digest, Option<Arc<Template>>, Children), AwsError> {
    let text = cloud.template(stack_id).await?;
    let template = Template::parse("the deployed template", text.as_bytes()).ok().map(Arc::new);
    let nests = |kind: &&str| [NESTED_STACK, "AWS::Serverless::Application"].contains(kind);
    let mut children = Vec::new();
    if template.as_ref().is_some_and(|template| template.resource_types().iter().any(nests)) {
        let nested = cloud
            .resources(stack_id)
            .await?
            .into_iter()
            .filter(|resource| resource.resource_type == NESTED_STACK);
        children.extend(
            nested.filter_map(|resource| Some((resource.logical_id, resource.physical_id?))),
        );
    }
    Ok((Digest::of_bytes(text), template, children))
}

async fn inventory(cloud: Arc<Cloud>, stack_id: String) -> Result<Inventory, AwsError> {
    let (mut inventory, mut level) = (Inventory::new(), vec![(String::new(), stack_id)]);
    while !level.is_empty() {
        let read = join_all(level.iter().map(|(at, id)| contents(&cloud, at, id))).await;
        for ((address, _), read) in std::mem::take(&mut level).into_iter().zip(read) {
            let (contents, children) = read?;
            inventory.insert(address, contents);
            level.extend(children);
        }
    }
    Ok(inventory)
}

/// What one stack holds, with the address and id of each of its nested stacks.
async fn contents(
    cloud: &Cloud,
    address: &str,
    stack_id: &str,
) -> Result<(Contents, Children), AwsError> {
    // A nested stack may have been deleted by hand.
    let Some(stack) = cloud.stack(stack_id).await? else { return Ok(Default::default()) };
    let text = cloud.processed_template(stack_id).await?;
    let mut contents = Contents {
        processed: Template::parse("the deployed template", text.as_bytes()).ok().map(Arc::new),
        read_inputs_at: stack.read_inputs_at(),
        ..Contents::default()
    };
    let mut children = Children::new();
    for resource in cloud.resources(stack_id).await? {
        let address = files::child(address, &resource.logical_id);
        let child = resource.physical_id.filter(|_| resource.resource_type == NESTED_STACK);
        children.extend(child.map(|stack_id| (address.clone(), stack_id)));
        contents.resources.insert(address, resource.resource_type);
    }
    Ok((contents, children))
}

async fn unchanged_since(
    session: &Session<'_>,
    cloud: Arc<Cloud>,
    lookup: &Lookup,
) -> Result<Option<Timestamp>, AwsError> {
    match lookup {
        Lookup::Ssm(name) => cloud.ssm_unchanged_since(name).await,
        Lookup::StackOutput { stack, output, role: None, .. } => {
            let stack = cloud.stack(stack).await?.filter(|it| it.condition() == Condition::Stable);
            Ok(stack.and_then(|stack| session.output_unchanged_since(&stack, output)))
        }
        Lookup::StackOutput { role: Some(_), .. } | Lookup::Export(_) => Ok(None),
    }
}

/// Without a live schema the bundled rules serve, so a failure here is no failure of the plan.
async fn schema(session: &Session<'_>, site: &Site, resource_type: &str) -> Option<Arc<str>> {
    let cache = || session.engine.schemas.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (site.region.clone(), resource_type.to_owned());
    if let Some(cached) = cache().get(&key).filter(|cached| cached.read.elapsed() < SCHEMA_LIFE) {
        return cached.schema.clone();
    }
    let schema = match session.cloud(site).await.ok()?.schema(resource_type).await {
        Ok(schema) => schema.map(Arc::from),
        Err(error) if error.is_refusal() => None,
        // An outage is not remembered, or it would change forecasts for hours.
        Err(_) => return None,
    };
    cache().insert(key, CachedSchema { read: Instant::now(), schema: schema.clone() });
    schema
}
