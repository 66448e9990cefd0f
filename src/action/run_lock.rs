//! The lock that keeps one pull request's runs apart. A workflow's `concurrency` would drop all but one of
//! those that wait.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tracing::info;

use super::memory::PullRecord;
use super::pause;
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
    /// Takes the lock. It waits for as long as the holder's workflow run goes on.
    pub async fn take(client: &Client, number: PullNumber, run: RunId) -> Result<Self> {
        let (document, start) = (document_of(client, number), Instant::now());
        let mut over = None;
        loop {
            let claim = |record: &mut Record| {
                if let Some(holder) = record.holder.filter(|it| *it != run && Some(*it) != over) {
                    return Err(holder);
                }
                record.holder = Some(run);
                Ok(record.memory.clone())
            };
            match document.update(claim).await? {
                Ok(memory) => return Ok(Self { document, run, memory }),
                Err(holder) if !is_running(client, holder).await? => over = Some(holder),
                Err(holder) => {
                    info!("Waiting for run {}, which works on #{number}", holder.id);
                    pause(start).await;
                }
            }
        }
    }

    /// Stores what the next run finds if this one is killed.
    pub async fn leave(&self, memory: &PullRecord) -> Result<()> {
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
    match document_of(client, number).read().await?.1.holder {
        Some(holder) => is_running(client, holder).await,
        None => Ok(false),
    }
}

async fn is_running(client: &Client, run: RunId) -> Result<bool> {
    let running = client.is_running(run.id, run.attempt).await;
    running.context("looking at another run, which needs the permission `actions: read`")
}
