//! A JSON document in a git ref, which changes atomically: a ref is created only once, and moves
//! only to a child of the commit that was read.

use std::marker::PhantomData;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::warn;

use crate::github::Client;
use crate::model::CommitSha;

const FILE: &str = "state.json";

/// A lost race means that another run got through, so this many are not lost by chance.
const MAX_RACES: usize = 20;

/// The document in one ref under `refs/stackgate/`.
pub struct GitRefDocument<T> {
    client: Client,
    /// Without `refs/`.
    name: String,
    content: PhantomData<fn(T)>,
}

impl<T: Serialize + DeserializeOwned + Default + Clone + PartialEq> GitRefDocument<T> {
    pub fn new(client: &Client, name: &str) -> Self {
        Self { client: client.clone(), name: format!("stackgate/{name}"), content: PhantomData }
    }

    /// Keeps what `change` makes of the document, and returns its result. It is called again
    /// whenever another run has written in between.
    pub async fn update<R>(&self, change: impl Fn(&mut T) -> R) -> Result<R> {
        for _ in 0..MAX_RACES {
            let (parent, before) = self.read().await?;
            let mut after = before.clone();
            let result = change(&mut after);
            if after == before || self.swap(parent, &after).await? {
                return Ok(result);
            }
        }
        bail!("refs/{} keeps changing", self.name)
    }

    /// Reads the document, with its commit. Whoever could spoil it could as well delete it, so one
    /// that cannot be understood counts as empty.
    pub async fn read(&self) -> Result<(Option<CommitSha>, T)> {
        let Some(commit) = self.client.ref_target(&self.name).await? else {
            return Ok((None, T::default()));
        };
        let file = self.client.read_file(&commit, FILE).await?.unwrap_or_default();
        let document = serde_json::from_slice(&file).unwrap_or_else(|error| {
            warn!("Ignoring refs/{}, which cannot be read: {error}", self.name);
            T::default()
        });
        Ok((Some(commit), document))
    }

    /// Writes the document. Returns false where the ref is no longer at `parent`.
    async fn swap(&self, parent: Option<CommitSha>, document: &T) -> Result<bool> {
        let Self { client, name, .. } = self;
        let writing =
            || format!("writing refs/{name}, which needs the permission `contents: write`");
        let content = serde_json::to_string_pretty(document)?;
        let commit =
            client.commit_file(parent.as_ref(), FILE, &content).await.with_context(writing)?;
        let moved = match parent {
            None => client.create_ref(name, &commit).await,
            Some(_) => client.fast_forward(name, &commit).await,
        };
        let Err(error) = moved else { return Ok(true) };
        // The ref itself says whether a request that got no answer had its effect.
        match client.ref_target(name).await? {
            now if now == parent => Err(error).with_context(writing),
            now => Ok(now == Some(commit)),
        }
    }
}
