//! A JSON document in a git ref, which changes atomically: a ref is created only once, and moves
//! only from the commit that was read.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::warn;

use crate::github::{self, Client};
use crate::model::CommitSha;

const FILE: &str = "state.json";

/// A lost race means that another run got through, so this many are not lost by chance.
const MAX_RACES: usize = 20;

/// How long to wait before offering a commit again, where GitHub refused it for no clear reason.
const REFUSAL_PAUSES: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];

/// The document in one ref under `refs/stackgate/`.
pub struct GitRefDocument<T> {
    client: Client,
    /// Without `refs/`.
    name: String,
    /// What was last read or written, which saves requests.
    last: Mutex<Option<DocumentVersion<T>>>,
}

#[derive(Clone)]
struct DocumentVersion<T> {
    /// `None` where there is no such ref.
    commit: Option<CommitSha>,
    content: T,
}

impl<T: Serialize + DeserializeOwned + Default + Clone + PartialEq> GitRefDocument<T> {
    pub fn new(client: &Client, name: &str) -> Self {
        Self { client: client.clone(), name: format!("stackgate/{name}"), last: Mutex::default() }
    }

    /// Keeps what `change` makes of the document, and returns its result. It is called again
    /// whenever another run has written in between.
    pub async fn update<R>(&self, change: impl Fn(&mut T) -> R) -> Result<R> {
        // A write proves that the last version was still current. Without a write, only a read does.
        let mut guess = self.last().clone();
        for _ in 0..MAX_RACES {
            let (before, is_current) = match guess.take() {
                Some(last) => (last, false),
                None => (self.read_version().await?, true),
            };
            let mut after = before.content.clone();
            let result = change(&mut after);
            let is_kept = match after == before.content {
                true => is_current,
                false => self.swap(before.commit, after).await?,
            };
            if is_kept {
                return Ok(result);
            }
        }
        bail!("refs/{} keeps changing", self.name)
    }

    /// Reads the document. Whoever could spoil it could as well delete it, so one that cannot be
    /// understood counts as empty.
    pub async fn read(&self) -> Result<T> {
        Ok(self.read_version().await?.content)
    }

    async fn read_version(&self) -> Result<DocumentVersion<T>> {
        let commit = self.client.ref_target(&self.name).await?;
        let same = self.last().clone().filter(|last| last.commit == commit);
        let content = match (same, &commit) {
            (Some(last), _) => last.content,
            (None, None) => T::default(),
            (None, Some(commit)) => {
                let file = self.client.read_file(commit, FILE).await?.unwrap_or_default();
                serde_json::from_slice(&file).unwrap_or_else(|error| {
                    warn!("Ignoring refs/{}, which cannot be read: {error}", self.name);
                    T::default()
                })
            }
        };
        Ok(self.last().insert(DocumentVersion { commit, content }).clone())
    }

    /// Writes the document. Returns false where the ref is no longer at `parent`.
    async fn swap(&self, parent: Option<CommitSha>, content: T) -> Result<bool> {
        let text = serde_json::to_string_pretty(&content)?;
        let write = async {
            let commit = self.client.commit_file(parent.as_ref(), FILE, &text).await?;
            anyhow::Ok(self.offer(parent.as_ref(), &commit).await?.then_some(commit))
        };
        let commit = write.await.with_context(|| {
            format!("writing refs/{}, which needs the permission `contents: write`", self.name)
        })?;
        let is_written = commit.is_some();
        *self.last() = is_written.then_some(DocumentVersion { commit, content });
        Ok(is_written)
    }

    /// Moves the ref from `parent` to `commit`. Returns false where another run has moved it.
    async fn offer(&self, parent: Option<&CommitSha>, commit: &CommitSha) -> Result<bool> {
        let (Self { client, name, .. }, mut pauses) = (self, REFUSAL_PAUSES.into_iter());
        loop {
            let moved = match parent {
                None => client.create_ref(name, commit).await.map_err(Into::into),
                Some(parent) => client.move_ref(name, parent, commit).await,
            };
            let Err(error) = moved else { return Ok(true) };
            // The ref itself says whether the race was lost, or only the answer.
            let now = client.ref_target(name).await?;
            if now.as_ref() != parent {
                return Ok(now.as_ref() == Some(commit));
            }
            // That read may have lagged, or GitHub may have stumbled.
            let is_denied = error.downcast_ref().and_then(github::Error::status) == Some(403);
            match pauses.next().filter(|_| !is_denied) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Err(error),
            }
        }
    }

    fn last(&self) -> MutexGuard<'_, Option<DocumentVersion<T>>> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
