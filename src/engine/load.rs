//! From a tree's files to the graph of its members.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use futures::future::join_all;
use itertools::Itertools;

use super::session::EngineSession;
use super::{Checkout, Engine, assets, left_out, objects, summaries};
use crate::budget::{block_in_place, spawn_blocking};
use crate::config::{CdkApp, Member};
use crate::planner::context::Purpose;

use crate::graph::{Graph, MemberNode, Restriction};
use crate::model::{MemberName, Problem, StackKey, any_error};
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
        let check = self.is_for_check.then(|| (tree.clone(), cache.clone()));
        let node = move |member: &Arc<Member>| {
            let environment = tree.config.environments[&member.environment].clone();
            let account = environment.account().unwrap_or_default().to_owned();
            let region = environment.region.clone().or(ambient_region.clone()).unwrap_or_default();
            let node = MemberNode {
                key: StackKey { account, region, name: member.stack.clone() },
                // A stand-in has no stack to ask about.
                limit: tree.limits.get(&member.environment).cloned().or_else(|| {
                    Some(Restriction::Forbidden(no_assembly(member, member.stands_for()?)))
                }),
                bundle: None,
                member: member.clone(),
                environment,
                evaluations: evaluations.clone(),
                summary: None,
            };
            let load = || bundle(&node, &tree, &cache, &Objects::new());
            MemberNode { bundle: (!member.destroy).then(load), ..node }
        };
        if let Some((tree, cache)) = check {
            return Ok(block_in_place(|| summaries::nodes(&tree, &cache, node)));
        }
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
    if let Some(app) = member.stands_for() {
        // Where the assembly is there and cannot be used, the member's own problems say why.
        let is_absent = !any_error(&member.problems) && tree.files.stat(&member.template).is_err();
        let is_unsaid = is_absent && tree.limits.contains_key(&member.environment);
        let problems = Vec::from_iter(is_unsaid.then(|| Problem::error(no_assembly(member, app))));
        return Err(Broken { problems, files: BTreeSet::new(), unread: None, is_absent });
    }
    let inputs = |template: Arc<Template>| {
        let alone = MemberNode { bundle: Some(Ok(Bundle::bare(template.clone()))), ..node.clone() };
        alone.offline_side(&tree.config).unwrap_or_else(|| node.inputs(template))
    };
    let (paths, sources) = (&member.urls.paths, &environment.template_sources[..]);
    let urls = Urls { paths, environment: &environment.name, sources, objects };
    let origins = Origins { files: &*tree.files, cache, urls, inputs: &inputs };
    if let Some(stack) = &member.cdk {
        let assembly = assets::assembly(&tree.config, &stack.root);
        return origins.load_cdk(&member.template, &assembly, &stack.asset_manifests);
    }
    match &member.urls.root {
        Some(object) => origins.load_object(object),
        None => origins.load_path(&member.template),
    }
}

/// Says why a stand-in cannot be planned.
fn no_assembly(member: &Member, CdkApp { root, .. }: &CdkApp) -> String {
    match any_error(&member.problems) {
        true => format!("No stack of the assembly in `{root}` is used until that is mended."),
        false => format!(
            "`{root}` holds no cloud assembly. Run `cdk synth`. For a pull request, merge a build \
             that makes it, under `builds`."
        ),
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
        skip_unneeded_profiles(session, &mut nodes, seeds)?;
        let reachable = nodes.iter_mut().filter(|node| node.limit.is_none());
        let open = reachable.filter(|it| it.key.region.is_empty() || it.key.account.is_empty());
        let by_environment = open.into_group_map_by(|node| node.member.environment.clone());
        let placed = by_environment.into_values().map(|nodes| place(session, nodes));
        join_all(Vec::from_iter(placed)).await;
    }
    let accounts = chosen(session, seeds).map(|it| left_out::accounts_needed(&nodes, it));
    let is_needed =
        |it: &MemberNode| accounts.as_ref().is_none_or(|all| all.contains(&it.key.account));
    let downloads = objects::read_templates(session, &mut nodes, is_needed).await;
    downloads.tell_neighbours(session, &mut nodes, seeds);
    block_in_place(|| Graph::new(session.tree.config.clone(), nodes))
}

/// The members that a run is confined to, if no other can join them.
fn chosen<'a>(
    session: &EngineSession<'a>,
    seeds: &'a BTreeSet<MemberName>,
) -> Option<&'a BTreeSet<MemberName>> {
    let has_profiles = || {
        let mut environments = session.tree.config.environments.values();
        environments.any(|it| session.engine.credentials.profile(it).is_some())
    };
    session.only.or_else(|| (session.purpose == Purpose::Apply && has_profiles()).then_some(seeds))
}

/// Fills in the account and region of one environment's members.
async fn place(session: &EngineSession<'_>, nodes: Vec<&mut MemberNode>) {
    let Some(first) = nodes.first() else { return };
    let profile = session.engine.credentials.profile(&first.environment);
    let region = session.engine.aws().await.default_region(profile).await.unwrap_or_default();
    for node in nodes {
        if node.key.region.is_empty() {
            node.key.region.clone_from(&region);
        }
        if node.key.account.is_empty() {
            match session.clients(&node.site()).await {
                Ok(clients) => node.key.account.clone_from(&clients.account),
                Err(error) => node.limit = Some(Restriction::Forbidden(error.to_string())),
            }
        }
    }
}

/// Where no member can join those that were chosen, keeps the profiles of the rest from being asked
/// for their accounts, which may prompt for a password.
fn skip_unneeded_profiles(
    session: &EngineSession<'_>,
    nodes: &mut [MemberNode],
    seeds: &BTreeSet<MemberName>,
) -> Result<(), Problem> {
    let source = session.engine.credentials;
    let profile = |node: &MemberNode| source.profile(&node.environment).map(str::to_owned);
    let is_open = |node: &MemberNode| node.key.account.is_empty();
    let matters = nodes.iter().any(is_open) && nodes.iter().any(|node| profile(node).is_some());
    let Some(chosen) = chosen(session, seeds).filter(|_| matters) else { return Ok(()) };
    let offline = block_in_place(|| Graph::new(session.tree.config.clone(), nodes.to_vec()))?;
    let needed = left_out::profiles_needed(&offline, chosen, source, session.purpose);
    for node in nodes.iter_mut().filter(|node| is_open(node) && !needed.contains(&profile(node))) {
        node.limit = Some(Restriction::Offline(String::new()));
    }
    Ok(())
}
