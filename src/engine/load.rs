//! From a tree's files to the graph of its members.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use tokio::task::{block_in_place, spawn_blocking};

use super::session::EngineSession;
use super::{Checkout, Engine};
use crate::config::Member;
use crate::graph::{Graph, MemberNode, Restriction};
use crate::model::{MemberName, Problem, StackKey};
use crate::package;
use crate::template::Evaluations;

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
            let load = || package::load(&*tree.files, &member.template, &cache);
            MemberNode {
                key: StackKey { account, region, name: member.stack.clone() },
                limit: tree.limits.get(&member.environment).cloned(),
                bundle: (!member.destroy).then(load),
                member: member.clone(),
                environment,
                evaluations: evaluations.clone(),
            }
        };
        Ok(spawn_blocking(move || config.members.values().map(node).collect()).await?)
    }
}

/// Asks AWS for the accounts and regions that are still open, if any of `seeds` is planned there.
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
    block_in_place(|| Graph::new(session.tree.config.clone(), nodes))
}
