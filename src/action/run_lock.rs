//! The runs of one pull request take turns. A workflow's `concurrency` would drop all but one of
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

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    turn: Option<RunId>,
    #[serde(flatten)]
    memory: PullRecord,
}

pub struct RunLock {
    cell: GitRefDocument<Record>,
    run: RunId,
    pub memory: PullRecord,
}

impl RunLock {
    /// Waits for as long as the holder's workflow run goes on.
    pub async fn take(client: &Client, number: i64, run: RunId) -> Result<Self> {
        let (cell, start) = (cell(client, number), Instant::now());
        let mut over = None;
        loop {
            let claim = |record: &mut Record| {
                if let Some(holder) = record.turn.filter(|it| *it != run && Some(*it) != over) {
                    return Err(holder);
                }
                record.turn = Some(run);
                Ok(record.memory.clone())
            };
            match cell.update(claim).await? {
                Ok(memory) => return Ok(Self { cell, run, memory }),
                Err(holder) if !is_running(client, holder).await? => over = Some(holder),
                Err(holder) => {
                    info!("Waiting for run {}, which works on #{number}", holder.id);
                    pause(start).await;
                }
            }
        }
    }

    /// What the next run finds if this one is killed.
    pub async fn leave(&self, memory: &PullRecord) -> Result<()> {
        self.cell.update(|record| record.memory = memory.clone()).await
    }

    pub async fn end(self) -> Result<()> {
        let release = |record: &mut Record| {
            record.turn.take_if(|holder| *holder == self.run);
            record.memory = self.memory.clone();
        };
        self.cell.update(release).await
    }
}

fn cell(client: &Client, number: i64) -> GitRefDocument<Record> {
    GitRefDocument::new(client, &format!("pulls/{number}"))
}

pub async fn is_taken(client: &Client, number: i64) -> Result<bool> {
    match cell(client, number).read().await?.1.turn {
        Some(holder) => is_running(client, holder).await,
        None => Ok(false),
    }
}

async fn is_running(client: &Client, run: RunId) -> Result<bool> {
    #[derive(Deserialize)]
    struct Progress {
        status: Option<String>,
        run_attempt: u32,
    }

    let found =
        client.api().find::<Progress>(&client.route(format!("/actions/runs/{}", run.id))).await;
    let found =
        found.context("looking at another run, which needs the permission `actions: read`")?;
    Ok(found.is_some_and(|it| {
        it.run_attempt == run.attempt && it.status.as_deref() != Some("completed")
    }))
}
