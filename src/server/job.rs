//! One attempt at one job: its lease, its cancellation, and what becomes of it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span, error, info, instrument, warn};

use super::outage::{self, Outage};
use super::{Service, in_time, web};
use crate::aws;
use crate::pull::{self, JobContext, is_github_outage};
use crate::store::{
    AttemptEnd, Class, JobStore, Lease, LeaseLost, LeaseState, LeasedJob, WritePermit,
};

const MAX_BACKOFF: Duration = Duration::from_mins(10);

/// What failed a job is often GitHub itself, so the report of it has attempts of its own.
const REPORT_ATTEMPTS: u32 = 12;

/// What the steps of one attempt share.
#[derive(Clone)]
struct Attempt {
    service: Arc<Service>,
    leased: LeasedJob,
    cancel: CancellationToken,
}

/// Makes one attempt at a leased job, and stores how it ended.
// The span is at the error level, so that its fields are on every line that is logged at all.
#[instrument(name = "job", level = "error", skip_all, fields(
    delivery = leased.lease.job, repository, pull, attempt = leased.attempt
))]
pub async fn attend(service: Arc<Service>, class: Class, leased: LeasedJob, expires: Instant) {
    let attempt = Attempt { service, leased, cancel: CancellationToken::new() };
    let (service, lease, started) = (&attempt.service, &attempt.leased.lease, Instant::now());
    let ending = supervise(&attempt, expires).await;
    // If this fails the lease runs out and the job is run again, which is safe.
    if let Some(ending) = &ending
        && let Err(error) = in_time(service.store.release(lease, ending)).await
    {
        warn!("Could not store how the job ended: {error:#}");
    }
    let (result, took) = (ending.map_or("lost", Into::into), started.elapsed());
    service.metrics.attempt(class, result, took);
    let (class, seconds) = (class.as_ref(), took.as_secs_f64());
    info!(class, result, seconds, "Job {} ended: {result}", lease.job);
}

/// Runs a job and keeps its lease. Returns `None` where the lease is lost. Neither that nor a
/// shutdown cancels the job, which would cancel its updates in AWS: its future is dropped, and the
/// next attempt goes on from the journal.
async fn supervise(attempt: &Attempt, expires: Instant) -> Option<AttemptEnd> {
    let Attempt { service, leased, cancel } = attempt;
    // A task of its own, so that a job which keeps a thread busy does not hold up its heartbeat.
    let work = aws::outage::watching(attempt.clone().work());
    let mut work = AbortOnDropHandle::new(tokio::spawn(work.in_current_span()));
    let ending = tokio::select! {
        biased;
        ended = &mut work => return ended.ok().flatten(),
        () = keep_lease(service, &leased.lease, expires) => None,
        () = watch(service, &leased.lease, cancel) => None,
        () = service.out_of_grace() => Some(AttemptEnd::HandedBack),
    };
    work.abort();
    // Nobody may start on the job while it still runs here.
    work.await.unwrap_or(ending)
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

impl Attempt {
    async fn work(self) -> Option<AttemptEnd> {
        let (settings, leased) = (&self.service.settings.jobs, &self.leased);
        let attempt = leased.attempt;
        let retry =
            |error| AttemptEnd::Retry { error, after: backoff(settings.retry_delay, attempt) };
        let error = if attempt > settings.attempts {
            leased.error.as_deref().unwrap_or("the server stopped during each attempt").to_owned()
        } else {
            let Err(error) = catch_panic(self.run()).await else {
                return Some(AttemptEnd::Done);
            };
            if error.is::<LeaseLost>() {
                return None;
            }
            if let Some(wait) = self.wait_out(&error).await {
                return Some(wait);
            }
            warn!("Attempt {attempt} of {} failed: {error:#}", settings.attempts);
            if attempt < settings.attempts {
                return Some(retry(format!("{error:#}")));
            }
            format!("{error:#}")
        };

        if let Err(unreported) = catch_panic(self.give_up(&error)).await {
            warn!("Could not report the failure: {unreported:#}");
            // The last attempt itself stays counted, or it would be made again.
            if attempt > settings.attempts
                && is_github_outage(&unreported)
                && let Some(wait) = self.wait_out(&unreported).await
            {
                return Some(wait);
            }
            if attempt < settings.attempts + REPORT_ATTEMPTS {
                return Some(retry(error));
            }
        }
        error!("Gave up on job {}: {error}", leased.lease.job);
        Some(AttemptEnd::Failed { error })
    }

    /// Decides whether to wait for an outage to end. Returns `None` where the failure counts as an
    /// attempt: it is the job's own, or has lasted too long.
    async fn wait_out(&self, error: &anyhow::Error) -> Option<AttemptEnd> {
        let Self { service, leased, cancel } = self;
        let applies = pull::route(&leased.job().ok()?)?.class == Class::Apply;
        let outage = if is_github_outage(error) {
            match self.probe_github().await {
                Err(error) if is_github_outage(&error) => Outage::GitHub,
                Ok(()) | Err(_) => Outage::PartOfGitHub,
            }
        } else {
            aws::outage::seen().filter(|_| applies).map(|_| Outage::Aws)?
        };
        let settings = &service.settings.jobs;
        let state = if cancel.is_cancelled() { LeaseState::Cancelled } else { LeaseState::Held };
        if leased.waited >= outage.patience(settings.outage_limit, state) {
            return None;
        }
        warn!(?outage, "Waiting for an outage to end: {error:#}");
        Some(AttemptEnd::Outage {
            after: spread(outage::pause(leased.waited, settings.retry_delay)),
        })
    }

    async fn probe_github(&self) -> Result<()> {
        let Some(job) = self.prepare().await? else { return Ok(()) };
        Ok(job.client.repository().await.map(drop)?)
    }

    async fn run(&self) -> Result<()> {
        let Some(job) = self.prepare().await? else { return Ok(()) };
        // A job that was cancelled while it waited must know before it does anything.
        match self.service.store.lease_state(&self.leased.lease).await? {
            LeaseState::Held => {}
            LeaseState::Cancelled => self.cancel.cancel(),
            LeaseState::Lost => return Err(LeaseLost.into()),
        }
        self.service.store.name_repository(&job.job.repository).await?;
        pull::handle(&job).await.map(drop)
    }

    async fn give_up(&self, error: &str) -> Result<()> {
        let Some(job) = self.prepare().await? else { return Ok(()) };
        pull::give_up(&job, error).await
    }

    /// Builds what a job works with. Returns `None` where the repository was taken off the list after
    /// the job was stored.
    async fn prepare(&self) -> Result<Option<JobContext>> {
        let Self { service, leased, cancel } = self;
        let job = leased.job()?;
        let name = &job.repository.full_name;
        Span::current().record("repository", name).record("pull", job.pull().map(|it| it.0));
        if !service.settings.access.allows(name) {
            warn!("Dropped a job of {name}: it is no longer in `repositories`");
            return Ok(None);
        }
        let installation = job.installation.context("the job names no installation")?;
        Ok(Some(JobContext {
            host: service.clone(),
            client: service.app.client(installation, &job.repository).await?,
            store: service.store.clone(),
            permit: WritePermit::clone(&leased.lease),
            locks: Arc::new(JobStore::new(&service.store, &leased.lease)),
            engine: service.engine.clone(),
            git: service.git.clone(),
            artifacts: service.artifacts.clone(),
            cancel: cancel.clone(),
            roles: service.settings.access.roles(name)?,
            pages: web::address(&service.settings),
            receivers: service.settings.receivers.clone(),
            job,
        }))
    }
}

/// The panic's own text goes to the log only: nobody has checked that it is fit for a comment.
async fn catch_panic(work: impl Future<Output = Result<()>>) -> Result<()> {
    let caught = AssertUnwindSafe(work).catch_unwind().await;
    caught.unwrap_or_else(|_| Err(anyhow!("stackgate has a bug: its log shows where it panicked")))
}

/// Triples with each attempt.
fn backoff(first: Duration, attempt: u32) -> Duration {
    let full = first.saturating_mul(3_u32.saturating_pow(attempt.saturating_sub(1)));
    spread(full.min(MAX_BACKOFF))
}

/// Takes off up to a fifth, so that jobs which failed together spread out.
fn spread(pause: Duration) -> Duration {
    pause.mul_f64(rand::random_range(0.8..=1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_backoff_triples_up_to_ten_minutes() {
        for (attempt, most) in [(1, 5.), (2, 15.), (5, 405.), (6, 600.), (1000, 600.)] {
            let seconds = backoff(Duration::from_secs(5), attempt).as_secs_f64();
            assert!((most * 0.8..=most).contains(&seconds), "attempt {attempt}: {seconds}");
        }
    }

    #[tokio::test]
    async fn a_panic_becomes_an_error_without_its_text() {
        let error = catch_panic(async { panic!("hunter2") }).await.unwrap_err();
        assert_eq!(error.to_string(), "stackgate has a bug: its log shows where it panicked");
    }
}
