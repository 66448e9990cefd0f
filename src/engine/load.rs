//! From a tree's files to the graph of its members.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use tokio::task::{block_in_place, spawn_blocking};

use super::session::EngineSession;
use super::{Checkout, Engine, objects};
use crate::config::Member;

use crate::graph::{Graph, MemberNode, Restriction};
use crate::model::{MemberName, Problem, StackKey};
use crate::package::{Broken, Bundle, Objects, Origins, TemplateCache, Urls};
use crate::template::{Evaluations, Template};

impl Engine {
    /// Loads every member with its templates, placed as far as the config and `AWS_REGION` tell.
    /// Offline.
    pub async fn nodes(&self, tree: &Checkout) -> Result<Vec<MemberNode>> {
        let (tree, cache) = (tree.clone(), self.templates.clone());
        let ambient_region =
            std::env::var("AWS_REGION").or_else(|_| std::env::var("AWS_DEFAULT_REGION")).ok();
        let (evaluations, config) = (Evaluations::default(), tree.config.clone());
        let node = move |member: &Arc<Member>| {
            let environment = tree.config.environments[&member.environment].clone();
            let account = environment.account().unwrap_or_default().to_owned();
            let region = environment.region.clone().or(ambient_region.clone()).unwrap_or_default();
            let node = MemberNode {
                key: StackKey { account, region, name: member.stack.clone() },
                limit: tree.limits.get(&member.environment).cloned(),
                bundle: None,
                member: member.clone(),
                environment,
                evaluations: evaluations.clone(),
            };
            let load = || bundle(&node, &tree, &cache, &Objects::new());
            MemberNode { bundle: (!member.destroy).then(load), ..node }
        };
        Ok(spawn_blocking(move || config.members.values().map(node).collect()).await?)
    }
}

/// Loads a member's templates, from the repository and from the `objects` that have been read.
pub fn bundle(
    node: &MemberNode,
    tree: &Checkout,
    cache: &TemplateCache,
    objects: &Objects,
) -> Result<Bundle, Broken> {
    let MemberNode { member, environment, .. } = node;
    let inputs = |template: Arc<Template>| {
        let alone = MemberNode { bundle: Some(Ok(Bundle::bare(template.clone()))), ..node.clone() };
        alone.offline_side(&tree.config).unwrap_or_else(|| node.inputs(template))
    };
    let (paths, sources) = (&member.urls.paths, &environment.template_sources[..]);
    let urls = Urls { paths, environment: &environment.name, sources, objects };
    let origins = Origins { files: &*tree.files, cache, urls, inputs: &inputs };
    match &member.urls.root {
        Some(object) => origins.load_object(object),
        None => origins.load_path(&member.template),
    }
}

/// Links the members. It first asks AWS for the accounts and regions that are still open, if any of
/// `seeds` is planned there, and for the templates that are in S3.
pub async fn graph(
    session: &EngineSession<'_>,
    mut nodes: Vec<MemberNode>,
    seeds: &BTreeSet<MemberName>,
) -> Result<Graph, Problem> {
    if nodes.iter().any(|node| node.limit.is_none() && seeds.contains(node.name())) {
        let ambient_region = session.engine.aws().await.region().unwrap_or_default();
        for node in nodes.iter_mut().filter(|node| node.limit.is_none()) {
            if node.key.region.is_empty() {
                node.key.region.clone_from(&ambient_region);
            }
            if node.key.account.is_empty() {
                match session.clients(&node.site()).await {
                    Ok(clients) => node.key.account.clone_from(&clients.account),
                    Err(error) => node.limit = Some(Restriction::Forbidden(error.to_string())),
                }
            }
        }
    }
    let downloads = objects::read_templates(session, &mut nodes).await;
    downloads.tell_neighbours(session, &mut nodes, seeds);
    block_in_place(|| Graph::new(session.tree.config.clone(), nodes))
}
