//! Where a CDK stack's assets are, where they go, and publishing them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use tokio::sync::OnceCell;

use super::session::EngineSession;
use crate::aws::AwsClients;
use crate::config::Config;
use crate::graph::MemberNode;
use crate::model::Digest;
use crate::package::assets::{Assembly, Asset, Bootstrap, Destination, Target};

/// Someone else may add the same key at the same time, and then delete it.
const ATTEMPTS: usize = 3;

/// Describes the assembly in the folder `root`.
pub fn assembly(config: &Config, root: &str) -> Assembly {
    let build = config.builds.iter().find(|it| it.holds(root) && it.path != root);
    Assembly { root: root.to_owned(), build: build.map(|it| it.path.clone()) }
}

/// Says where a member's assets go, if it is a CDK stack.
pub fn target(config: &Config, node: &MemberNode) -> Option<Target> {
    let own = node.member.cdk.as_ref()?;
    let beside = config.members.values().filter(|it| it.environment == node.member.environment);
    let stacks = beside.filter_map(|it| it.cdk.as_ref()).filter(|it| it.root == own.root);
    let manifests = stacks.flat_map(|it| &it.asset_manifests);
    Some(Target {
        bootstrap: Bootstrap {
            qualifier: node.environment.cdk_qualifier.clone(),
            account: node.key.account.clone(),
            region: node.key.region.clone(),
        },
        neighbours: manifests.filter(|it| !own.asset_manifests.contains(it)).cloned().collect(),
    })
}

/// What one run has seen to be in place, so that stacks which share an asset send it once.
#[derive(Default)]
pub struct Published {
    assets: Once<Placed>,
    /// By bucket and key.
    uploads: Once<(String, String)>,
}

type Once<K> = Mutex<BTreeMap<K, Arc<OnceCell<()>>>>;

impl Published {
    /// Lets one member `send` an object while the others that need it wait. Each of those then runs
    /// its own `send`, which finds the object in place, if its role may see it.
    pub async fn after_the_first<F: Future<Output = Result<()>>>(
        &self,
        bucket: &str,
        key: &str,
        send: impl Fn() -> F,
    ) -> Result<()> {
        let uploads = || self.uploads.lock().unwrap_or_else(PoisonError::into_inner);
        let cell = uploads().entry((bucket.to_owned(), key.to_owned())).or_default().clone();
        let mut sent = None;
        cell.get_or_init(async || sent = Some(send().await)).await;
        match sent {
            Some(result) => result,
            None => send().await,
        }
    }
}

/// A destination, with the contents that it has.
type Placed = (Destination, Option<Digest>);

/// Sees that each asset's destination holds its contents, or fails. It is safe to repeat.
pub async fn publish(
    session: &EngineSession<'_>,
    clients: &AwsClients,
    assets: &[Asset],
) -> Result<()> {
    let all = assets.iter().map(async |asset| {
        let copies = || session.published.assets.lock().unwrap_or_else(PoisonError::into_inner);
        let cell = copies().entry((asset.destination.clone(), asset.digest())).or_default().clone();
        cell.get_or_try_init(|| publish_one(session, clients, asset)).await.copied()
    });
    try_join_all(Vec::from_iter(all)).await.map(drop)
}

async fn publish_one(
    session: &EngineSession<'_>,
    clients: &AwsClients,
    asset: &Asset,
) -> Result<()> {
    for _ in 0..ATTEMPTS {
        if let Some(stored) = clients.stored_asset(&asset.destination, None).await? {
            ensure!(Some(stored.digest) == asset.digest(), asset.conflict(&stored));
            return Ok(());
        }
        if clients.add_asset(asset, &session.tree.files).await? {
            return Ok(());
        }
    }
    bail!("`{}` was not published, since others kept writing to it.", asset.destination)
}
