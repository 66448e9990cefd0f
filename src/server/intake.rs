//! Turning a delivery that is known to come from GitHub into a stored job.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use tokio::sync::{mpsc, oneshot};
use tracing::{debug, info};

use super::{Service, in_time};

use crate::pull;
use crate::store::{Job, NewJob, Store};

/// Bounds how long one transaction keeps other writers waiting.
const MAX_BATCH: usize = 64;

/// What became of a delivery.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum IntakeResult {
    Queued,
    Duplicate,
    Ignored,
    /// The repository is not one that this server works for.
    Unlisted,
}

impl Service {
    /// Queues a job, unless there is nothing to do for it. It returns only once the job is on disk.
    pub(super) async fn accept(&self, delivery: &str, job: Option<Job>) -> Result<IntakeResult> {
        let Some(job) = job.filter(|job| job.installation.is_some()) else {
            return Ok(IntakeResult::Ignored);
        };
        let (repository, pull) = (job.repository.full_name.clone(), job.pull().map(|it| it.0));
        if !self.settings.access.allows(&repository) {
            info!(delivery, repository, pull, "Ignored {repository}: it is not in `repositories`");
            return Ok(IntakeResult::Unlisted);
        }
        let Some(route) = pull::route(&job) else { return Ok(IntakeResult::Ignored) };
        if !self.intake.store(NewJob { id: delivery.to_owned(), job, route }).await? {
            debug!(delivery, repository, pull, "Dropped delivery {delivery}: it is a repeat");
            return Ok(IntakeResult::Duplicate);
        }
        info!(delivery, repository, pull, "Queued delivery {delivery}");
        self.work.notify_one();
        Ok(IntakeResult::Queued)
    }
}

type StoredNotice = oneshot::Sender<Result<bool, Arc<anyhow::Error>>>;

/// The writer of new jobs. Deliveries that arrive during one commit share the next, so a burst costs
/// few syncs of the disk.
pub struct Intake(mpsc::Sender<(NewJob, StoredNotice)>);

impl Intake {
    pub fn start(store: Store) -> Self {
        let (sender, mut receiver) = mpsc::channel::<(NewJob, StoredNotice)>(MAX_BATCH);
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while receiver.recv_many(&mut batch, MAX_BATCH).await > 0 {
                let (jobs, answers): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
                let stored = in_time(store.enqueue(&jobs)).await.map_err(Arc::new);
                for (index, answer) in answers.into_iter().enumerate() {
                    // The sender may have hung up, which changes nothing.
                    let _ = answer.send(stored.as_ref().map(|new| new[index]).map_err(Arc::clone));
                }
            }
        });
        Self(sender)
    }

    /// Stores a job. Returns false for a delivery that was stored before.
    async fn store(&self, job: NewJob) -> Result<bool> {
        let (answer, answered) = oneshot::channel();
        self.0.send((job, answer)).await.ok().context("the intake has stopped")?;
        answered.await?.map_err(|error| anyhow!("storing a delivery: {error:#}"))
    }
}
