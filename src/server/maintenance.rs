//! Upkeep that runs on a timer. One replica runs it each time, and each task is safe to run twice.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::sleep;
use tracing::{info, warn};

use super::Service;
use super::intake::IntakeResult;
use crate::engine::PendingChangeSet;
use crate::github::{Delivery, Event};
use crate::notify::Courier;
use crate::store::{TaskRun, millis};

/// A delivery can show in GitHub's log late, and GitHub's clock is not the database's.
const OVERLAP: Duration = Duration::from_mins(5);

const SWEEPS_AT_ONCE: usize = 8;

/// Runs every task on its timer, and never returns.
pub async fn run(service: &Service) {
    tokio::join!(
        repeat(service, "deliveries", |run| fetch_missed(service, run)),
        repeat(service, "janitor", |_| sweep(service)),
        repeat(service, "retention", |run| prune(service, run)),
        super::drift::schedule(service),
        send_notifications(service),
        prune_held_answers(service),
    );
}

/// Every replica does this, for its own memory.
async fn prune_held_answers(Service { answers, store, settings, .. }: &Service) {
    loop {
        sleep(settings.upkeep_interval).await;
        if let Err(error) = answers.prune(store).await {
            warn!("Could not drop CloudFormation's old answers from memory: {error:#}");
        }
    }
}

async fn send_notifications(Service { store, settings, .. }: &Service) {
    let (poll, retry_delay) = (settings.jobs.poll, settings.jobs.retry_delay);
    Courier { store, receivers: &settings.receivers, poll, retry_delay }.run().await;
}

async fn repeat(service: &Service, name: &str, task: impl AsyncFn(TaskRun) -> Result<()>) {
    let interval = service.settings.upkeep_interval;
    // A start may follow a crash, so it does not wait for the interval.
    let mut gap = Duration::ZERO;
    loop {
        let attempt = async {
            let Some(run) = service.store.begin_task(name, gap).await? else { return Ok(()) };
            task(run).await?;
            service.store.finish_task(name, run).await?;
            service.metrics.chore(name, "done");
            anyhow::Ok(())
        };
        if let Err(error) = attempt.await {
            service.metrics.chore(name, "failed");
            warn!(chore = name, "The {name} chore failed, and will run again: {error:#}");
        }
        gap = interval;
        sleep(interval).await;
    }
}

/// GitHub never sends a failed delivery again. Reading the payload, rather than asking for a
/// redelivery, keeps the order, and works while the way in is still broken.
async fn fetch_missed(service: &Service, run: TaskRun) -> Result<()> {
    let since = Timestamp::from_millisecond(run.done_until - millis(OVERLAP))?;
    for delivery in unanswered(service.app.deliveries_since(since).await?) {
        let id = &delivery.guid;
        if service.store.has_delivery(id).await? {
            continue;
        }
        let Some(payload) = service.app.payload(&delivery).await? else { continue };
        let event = Event::parse(&delivery.event, payload.as_bytes()).unwrap_or_else(|error| {
            warn!(delivery = id, "Skipped missed delivery {id}: {error:#}");
            None
        });
        if service.accept(id, event.map(Into::into)).await? == IntakeResult::Queued {
            info!(delivery = id, "Fetched missed delivery {id}");
            service.metrics.recovered_webhook();
        } else {
            service.store.note_delivery(id).await?;
        }
    }
    Ok(())
}

/// Finds the deliveries of which no attempt succeeded, oldest first, in a log that is newest first.
fn unanswered(log: Vec<Delivery>) -> Vec<Delivery> {
    let answered = log.iter().filter(|it| (200..300).contains(&it.status_code));
    let mut seen: BTreeSet<_> = answered.map(|it| it.guid.clone()).collect();
    log.into_iter().rev().filter(|it| seen.insert(it.guid.clone())).collect()
}

/// One change set that cannot be deleted does not keep the others.
async fn sweep(service: &Service) -> Result<()> {
    let pending = service.store.abandoned_change_sets().await?;
    let sweeps = stream::iter(pending).map(|pending| sweep_one(service, pending));
    sweeps.buffer_unordered(SWEEPS_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
}

async fn sweep_one(service: &Service, pending: PendingChangeSet) -> Result<()> {
    let PendingChangeSet { change_set, stack, .. } = &pending;
    let swept = service.engine.sweep(&pending).await;
    swept.with_context(|| format!("deleting change set {change_set} of {stack}"))?;
    info!(change_set, stack, "Deleted change set {change_set}, which a job had left");
    service.store.forget_change_set(change_set).await
}

async fn prune(service: &Service, run: TaskRun) -> Result<()> {
    let before = run.now - millis(service.settings.retention);
    service.store.prune_plans(before).await?;
    service.store.prune_answers().await?;
    let unsent = service.store.prune_notifications(before).await?;
    if unsent > 0 {
        warn!(unsent, "Dropped {unsent} notifications that were not accepted within `retention`");
    }
    service.store.prune_jobs(before).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delivery_is_missed_when_no_attempt_succeeded() {
        let log = [("d", 503), ("b", 202), ("a", 0), ("c", 202), ("b", 0), ("a", 401)];
        let log = log.map(|(guid, status_code)| Delivery {
            id: 0,
            guid: guid.to_owned(),
            delivered_at: Timestamp::UNIX_EPOCH,
            status_code,
            event: "push".to_owned(),
        });
        let missed: Vec<_> = unanswered(log.into()).into_iter().map(|it| it.guid).collect();
        assert_eq!(missed, ["a", "d"]);
    }
}
