//! From a tree's files to the graph of its members.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use tokio::task::{block_in_place, spawn_blocking};

use super::session::EngineSession;
use super::{Checkout, Engine};
use crate::config::Member;
use crate::graph::{EnvironmentRegion, Graph, MemberNode, Restriction};
use crate::model::{MemberName, Problem, StackKey};
use crate::package;
use crate::template::Evaluations;

/// Loads every member with its templates, placed as far as the config and `AWS_REGION` tell.
pub async fn nodes(engine: &Engine, tree: &Checkout) -> Result<Vec<MemberNode>> {
    let (tree, cache) = (tree.clone(), engine.templates.clone());
    let ambient_region =
        std::env::var("AWS_REGION").or_else(|_| std::env::var("AWS_DEFAULT_REGION")).ok();
    let nodes = spawn_blocking(move || {
        let evaluations = Evaluations::default();
        let node = |member: &Arc<Member>| {
            let environment = tree.config.environments[&member.environment].clone();
            MemberNode {
                key: StackKey {
                    account: environment.account().unwrap_or_default().to_owned(),
                    region: environment
                        .region
                        .clone()
                        .or(ambient_region.clone())
                        .unwrap_or_default(),
                    name: member.stack.clone(),
                },
                limit: tree.limits.get(&member.environment).cloned(),
                bundle: (!member.destroy)
                    .then(|| package::load(&*tree.files, &member.template, &cache)),
                member: member.clone(),
                environment,
                evaluations: evaluations.clone(),
            }
        };
        tree.config.members.values().map(node).collect()
    });
    Ok(nodes.await?)
}

/// Asks AWS for the accounts and regions that are still open, if any of `seeds` is planned there.
pub async fn graph(
    session: &EngineSession<'_>,
    mut nodes: Vec<MemberNode>,
    seeds: &BTreeSet<MemberName>,
) -> Result<Graph, Problem> {
    if nodes.iter().any(|node| node.limit.is_none() && seeds.contains(node.name())) {
        let ambient_region = session.engine.aws().await.region().unwrap_or_default();
        let mut accounts: BTreeMap<EnvironmentRegion, Result<String, String>> = BTreeMap::new();
        for node in nodes.iter_mut().filter(|node| node.limit.is_none()) {
            if node.key.region.is_empty() {
                node.key.region.clone_from(&ambient_region);
            }
            if node.key.account.is_empty() {
                let site = node.site();
                if !accounts.contains_key(&site) {
                    accounts.insert(
                        site.clone(),
                        session.clients(&site).await.map(|clients| clients.account.clone()),
                    );
                }
                match &accounts[&site] {
                    Ok(account) => node.key.account.clone_from(account),
                    Err(error) => node.limit = Some(Restriction::Forbidden(error.clone())),
                }
            }
        }
    }
    block_in_place(|| Graph::new(session.tree.config.clone(), nodes))
}
