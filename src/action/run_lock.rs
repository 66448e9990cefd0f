//! The lock that keeps one pull request's runs apart. A workflow's `concurrency` would drop all but one of
//! those that wait.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::memory::PullRecord;
use super::pace;
use super::ref_document::GitRefDocument;
use super::runner::RunId;
use crate::github::Client;
use crate::model::PullNumber;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    #[serde(rename = "turn")]
    holder: Option<RunId>,
    #[serde(flatten)]
    memory: PullRecord,
}

/// One run's sole right to work on a pull request, with what earlier runs have left.
pub struct RunLock {
    document: GitRefDocument<Record>,
    run: RunId,
    pub memory: PullRecord,
}

impl RunLock {
    /// Takes the lock. It waits for as long as the holder's workflow run goes on, unless cancelled.
    pub async fn take(
        client: &Client,
        number: PullNumber,
        run: RunId,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let (document, mut pauses) = (document_of(client, number), pace::pauses());
        let mut pause = async || {
            let sleep = tokio::time::sleep(pauses.next().unwrap_or_default());
            let slept = cancel.run_until_cancelled(sleep).await;
            slept.context("the run was cancelled while it waited for its turn, so it did nothing")
        };
        let (mut over, mut awaited) = (None, None);
        loop {
            let claim = |record: &mut Record| {
                if let Some(holder) = record.holder.filter(|it| *it != run && Some(*it) != over) {
                    return Err(holder);
                }
                record.holder = Some(run);
                Ok(record.memory.clone())
            };
            let holder = match document.update(claim).await? {
                Ok(memory) => return Ok(Self { document, run, memory }),
                Err(holder) => holder,
            };
            // The ref and the run are looked at in turn: a run may go on after it has let go.
            if awaited.replace(holder) == Some(holder) {
                pause().await?;
            }
            if is_running(client, holder).await? {
                info!("Waiting for run {}, which works on #{number}", holder.id);
                pause().await?;
            } else {
                over = Some(holder);
                // It has probably written since the last read.
                document.read().await?;
            }
        }
    }

    /// Stores what the next run finds if this one is killed.
    pub async fn leave(&self, memory: &PullRecord) -> Result<()> {
        if *memory == self.memory {
            return Ok(());
        }
        self.document.update(|record| record.memory = memory.clone()).await
    }

    /// Stores the memory, and releases the lock.
    pub async fn end(self) -> Result<()> {
        let release = |record: &mut Record| {
            record.holder.take_if(|holder| *holder == self.run);
            record.memory = self.memory.clone();
        };
        self.document.update(release).await
    }
}

fn document_of(client: &Client, number: PullNumber) -> GitRefDocument<Record> {
    GitRefDocument::new(client, &format!("pulls/{number}"))
}

/// Whether some run is working on the pull request.
pub async fn is_taken(client: &Client, number: PullNumber) -> Result<bool> {
    match document_of(client, number).read().await?.holder {
        Some(holder) => is_running(client, holder).await,
        None => Ok(false),
    }
}

async fn is_running(client: &Client, run: RunId) -> Result<bool> {
    let running = client.is_running(run.id, run.attempt).await;
    running.context("looking at another run, which needs the permission `actions: read`")
}
