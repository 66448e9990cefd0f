//! A worker's hold on one job: its lease, its cancellation, and the record of how it ended.

use std::sync::Arc;

use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span, error_span, info, warn};

use super::attempt::Attempt;
use super::{Service, in_time};
use crate::store::{AttemptEnd, Lane, Lease, LeaseState, LeasedJob};
use crate::{aws, budget};

/// Makes one attempt at a leased job, and stores how it ended.
pub async fn attend(service: Arc<Service>, lane: Lane, leased: LeasedJob, expires: Instant) {
    let span = span(&leased);
    let attempt = Attempt { service, leased, cancel: CancellationToken::new() };
    see_through(&attempt, lane, expires).instrument(span).await;
}

/// Makes one attempt in a job's own process. Its server keeps the lease, and stores the end.
pub async fn attend_alone(service: Arc<Service>, leased: LeasedJob) -> Option<AttemptEnd> {
    let span = span(&leased);
    let attempt = Attempt { service, leased, cancel: CancellationToken::new() };
    supervise(&attempt, std::future::pending()).instrument(span).await
}

/// It is at the error level, so that its fields are on every line that is logged at all.
fn span(leased: &LeasedJob) -> Span {
    let (delivery, attempt, job) = (&leased.lease.job, leased.attempt, leased.job().ok());
    let repository = job.as_ref().map(|job| &job.repository.full_name);
    let pull = job.as_ref().and_then(|job| job.pull()).map(|it| it.0);
    error_span!("job", delivery, repository, pull, attempt)
}

async fn see_through(attempt: &Attempt, lane: Lane, expires: Instant) {
    let (service, lease, started) = (&attempt.service, &attempt.leased.lease, Instant::now());
    let ending = supervise(attempt, keep_lease(service, lease, expires)).await;
    // If this fails the lease runs out and the job is run again, which is safe.
    if let Some(ending) = &ending
        && let Err(error) = in_time(service.store.release(lease, ending)).await
    {
        warn!("Could not store how the job ended: {error:#}");
    }
    let (result, took) = (ending.map_or("lost", Into::into), started.elapsed());
    service.metrics.attempt(lane, result, took);
    let (class, seconds) = (lane.name(), took.as_secs_f64());
    info!(class, result, seconds, "Job {} ended: {result}", lease.job);
}

/// Runs a job for as long as its lease is `kept`. Returns `None` where the lease is lost. Neither that nor a
/// shutdown cancels the job, which would cancel its updates in AWS: its future is dropped, and the
/// next attempt goes on from the journal.
async fn supervise(attempt: &Attempt, kept: impl Future<Output = ()>) -> Option<AttemptEnd> {
    let Attempt { service, leased, cancel } = attempt;
    // A task of its own, so that a job which keeps a thread busy does not hold up its heartbeat.
    let (work, dropped) = (aws::outage::watching(attempt.clone().work()), CancellationToken::new());
    let stop = dropped.clone();
    let work = async move { budget::until(&stop, work).await };
    let mut work = AbortOnDropHandle::new(tokio::spawn(work.in_current_span()));
    let ending = tokio::select! {
        biased;
        ended = &mut work => return ended.ok().flatten().flatten(),
        () = kept => None,
        () = watch(service, &leased.lease, cancel) => None,
        () = service.out_of_grace() => Some(AttemptEnd::HandedBack),
    };
    // The one ends it where it computes, and the other where it waits.
    dropped.cancel();
    work.abort();
    // Nobody may start on the job while it still runs here.
    work.await.ok().flatten().unwrap_or(ending)
}

/// Returns once the lease is lost, or has run out because the database could not be reached.
async fn keep_lease(service: &Service, lease: &Lease, mut expires: Instant) {
    let term = service.settings.jobs.lease;
    let mut pause = term / 3;
    loop {
        sleep(pause).await;
        let asked = Instant::now();
        match timeout_at(expires, service.store.renew(lease, term)).await {
            Ok(Ok(true)) => (expires, pause) = (asked + term, term / 3),
            Ok(Err(error)) if Instant::now() + term / 10 < expires => {
                warn!("Could not renew the lease: {error:#}");
                pause = term / 10;
            }
            _ => return,
        }
    }
}

/// Passes on a cancellation, whichever replica stored it. Returns once the lease is lost.
async fn watch(service: &Service, lease: &Lease, cancel: &CancellationToken) {
    let mut cancellations = service.store.cancellations();
    loop {
        let _ = tokio::time::timeout(service.settings.jobs.poll, cancellations.changed()).await;
        match service.store.lease_state(lease).await {
            Ok(LeaseState::Lost) => return,
            Ok(LeaseState::Cancelled) if !cancel.is_cancelled() => {
                info!("Job {} is cancelled or superseded", lease.job);
                cancel.cancel();
            }
            // Trouble with the database is `keep_lease`'s to report and to act on.
            Ok(_) | Err(_) => {}
        }
    }
}
