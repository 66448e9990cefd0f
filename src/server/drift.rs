//! The schedule of drift checks. Each check is a job, with the leases and retries of any other.

use anyhow::Result;
use jiff::Timestamp;
use tokio::time::sleep;
use tracing::warn;

use super::Service;
use crate::store::{Job, JobKind, millis};

const TASK: &str = "drift";

/// Queues each round of checks when it is due. It returns at once where no schedule is set.
pub async fn schedule(service: &Service) {
    let Some(interval) = service.settings.drift_interval else { return };
    let mut queued = None;
    loop {
        let round = Timestamp::now().as_millisecond() / millis(interval).max(1);
        if queued != Some(round) {
            match queue(service, round).await {
                Ok(()) => queued = Some(round),
                Err(error) => warn!(
                    chore = TASK,
                    "Drift checks were not queued, and will be tried again: {error:#}"
                ),
            }
            service.metrics.chore(TASK, if queued == Some(round) { "done" } else { "failed" });
        }
        sleep(interval.min(service.settings.upkeep_interval)).await;
    }
}

/// A job is named after its round, so that neither a restart nor another replica repeats it.
/// One installation that cannot be listed does not keep the others waiting.
async fn queue(service: &Service, round: i64) -> Result<()> {
    let mut outcome = Ok(());
    for installation in service.app.active_installations().await? {
        outcome = outcome.and(queue_installation(service, installation, round).await);
    }
    outcome
}

async fn queue_installation(service: &Service, installation: i64, round: i64) -> Result<()> {
    let repositories = service.app.repositories(installation).await?.into_iter();
    for repository in repositories.filter(|it| service.settings.access.allows(&it.full_name)) {
        let id = format!("drift-{}-{round}", repository.id);
        let installation = Some(installation);
        let job = Job { repository, installation, sender: None, kind: JobKind::Drift };
        service.accept(&id, Some(job)).await?;
    }
    Ok(())
}
