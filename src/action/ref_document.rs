//! A JSON document in a git ref, which changes atomically: a ref is created only once, and moves
//! only to a child of the commit that was read.

use std::marker::PhantomData;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::warn;

use crate::github::{Client, Error};

const FILE: &str = "state.json";

/// A lost race means that another run got through, so this many are not lost by chance.
const MAX_RACES: usize = 20;

pub struct GitRefDocument<T> {
    client: Client,
    /// Without `refs/`.
    name: String,
    content: PhantomData<fn(T)>,
}

#[derive(Deserialize)]
struct Object {
    sha: String,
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

    /// With its commit. Whoever could spoil the document could as well delete it, so one that
    /// cannot be understood counts as empty.
    pub async fn read(&self) -> Result<(Option<String>, T)> {
        let Some(commit) = self.commit().await? else { return Ok((None, T::default())) };
        let document = serde_json::from_slice(&self.file(&commit).await?).unwrap_or_else(|error| {
            warn!("Ignoring refs/{}, which cannot be read: {error}", self.name);
            T::default()
        });
        Ok((Some(commit), document))
    }

    async fn commit(&self) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Ref {
            object: Object,
        }

        let route = self.client.route(format!("/git/ref/{}", self.name));
        Ok(self.client.api().find::<Ref>(&route).await?.map(|found| found.object.sha))
    }

    async fn file(&self, commit: &str) -> Result<Vec<u8>> {
        #[derive(Deserialize)]
        struct Tree {
            tree: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            path: String,
            sha: String,
        }
        #[derive(Deserialize)]
        struct Blob {
            content: String,
        }

        let (api, route) = (self.client.api(), |tail| self.client.route(tail));
        let Tree { tree } = api.get(&route(format!("/git/trees/{commit}"))).await?;
        let Some(file) = tree.iter().find(|entry| entry.path == FILE) else {
            return Ok(Vec::new());
        };
        let Blob { content } = api.get(&route(format!("/git/blobs/{}", file.sha))).await?;
        Ok(BASE64_STANDARD.decode(content.replace('\n', ""))?)
    }

    /// False where the ref is no longer at `parent`.
    async fn swap(&self, parent: Option<String>, document: &T) -> Result<bool> {
        let writing =
            || format!("writing refs/{}, which needs the permission `contents: write`", self.name);
        let commit = self.new_commit(parent.as_slice(), document).await.with_context(writing)?;
        let Err(error) = self.point_at(&commit, parent.is_none()).await else { return Ok(true) };
        // The ref itself says whether a request that got no answer had its effect.
        match self.commit().await? {
            now if now == parent => Err(error).with_context(writing),
            now => Ok(now == Some(commit)),
        }
    }

    async fn new_commit(&self, parents: &[String], document: &T) -> Result<String> {
        let content = serde_json::to_string_pretty(document)?;
        let file = json!({"path": FILE, "mode": "100644", "type": "blob", "content": content});
        let (api, route) = (self.client.api(), |tail| self.client.route(tail));
        let tree: Object = api.post_again(&route("/git/trees"), &json!({"tree": [file]})).await?;
        let commit = json!({"message": "Update", "tree": tree.sha, "parents": parents});
        Ok(api.post_again::<Object>(&route("/git/commits"), &commit).await?.sha)
    }

    async fn point_at(&self, commit: &str, is_new: bool) -> Result<IgnoredAny, Error> {
        let (api, refs) = (self.client.api(), self.client.route("/git/refs"));
        if is_new {
            let body = json!({"ref": format!("refs/{}", self.name), "sha": commit});
            return api.post_again(&refs, &body).await;
        }
        api.patch(&format!("{refs}/{}", self.name), &json!({"sha": commit, "force": false})).await
    }
}
