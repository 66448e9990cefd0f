//! The work of one attempt at a job, under its budget, and what is to become of the job after it.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use tracing::{error, warn};

use super::apart::{self, Exit};
use super::outage::{self, Outage};
use super::{Role, Service, web};
use crate::aws;
use crate::budget::{self, Budget, Halt, Overrun};
use crate::pull::{self, JobContext, Misplaced, is_github_outage};
use crate::store::{AttemptEnd, Class, JobStore, LeaseLost, LeaseState, LeasedJob, WritePermit};

const MAX_BACKOFF: Duration = Duration::from_mins(10);

/// What failed a job is often GitHub itself, so the report of it has attempts of its own.
const REPORT_ATTEMPTS: u32 = 12;

/// What the steps of one attempt share.
#[derive(Clone)]
pub struct Attempt {
    pub service: Arc<Service>,
    pub leased: LeasedJob,
    pub cancel: CancellationToken,
}

impl Attempt {
    /// Returns `None` where the lease is lost.
    pub async fn work(self) -> Option<AttemptEnd> {
        let (settings, leased) = (&self.service.settings.jobs, &self.leased);
        let attempt = leased.attempt;
        let retry =
            |error| AttemptEnd::Retry { error, after: backoff(settings.retry_delay, attempt) };
        let mut overrun = None;
        let error = if attempt > settings.attempts {
            leased.error.as_deref().unwrap_or("the server stopped during each attempt").to_owned()
        } else {
            let error = match catch_panic(self.run_or_refuse()).await {
                Ok(end) => return end,
                Err(error) => error,
            };
            if error.is::<LeaseLost>() {
                return None;
            }
            if let Some(wait) = self.wait_out(&error).await {
                return Some(wait);
            }
            warn!("Attempt {attempt} of {} failed: {error:#}", settings.attempts);
            overrun = error.downcast_ref().copied();
            if attempt < settings.attempts && overrun.is_none() {
                return Some(retry(format!("{error:#}")));
            }
            format!("{error:#}")
        };

        if let Err(unreported) = catch_panic(self.give_up(&error, overrun)).await {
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
        let outage = if is_github_outage(error) {
            match self.probe_github().await {
                Err(error) if is_github_outage(&error) => Outage::GitHub,
                Ok(()) | Err(_) => Outage::PartOfGitHub,
            }
        } else {
            aws::outage::seen().filter(|_| self.applies()).map(|_| Outage::Aws)?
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

    /// Runs the job where it belongs. If it passes its budget, runs it once more to refuse the commit.
    async fn run_or_refuse(&self) -> Result<Option<AttemptEnd>> {
        let Self { service, leased, .. } = self;
        let overrun = if service.role == Role::Server && (leased.is_fork || leased.is_suspect) {
            match apart::delegate(service, leased).await? {
                Exit::Reported(end) => return Ok(end),
                Exit::Overran(overrun) => overrun,
            }
        } else {
            match self.run_within_budget(None).await {
                Ok(end) => return Ok(Some(end)),
                Err(error) => error.downcast()?,
            }
        };
        if service.role == Role::ForksJob {
            apart::leave_to_server(overrun);
        }
        warn!(resource = ?overrun.resource, "The job has passed its budget");
        self.run_within_budget(Some(overrun)).await.map(Some)
    }

    async fn run_within_budget(&self, overrun: Option<Overrun>) -> Result<AttemptEnd> {
        let Service { settings, memory, .. } = &*self.service;
        // An apply lasts as long as CloudFormation does.
        let time = if self.applies() { Duration::MAX } else { settings.budget.time };
        match budget::within(Budget { time, ..settings.budget }, memory, self.run(overrun)).await {
            Ok(Err(error)) if error.is::<Misplaced>() => Ok(AttemptEnd::Moved),
            Ok(ran) => ran.map(|()| AttemptEnd::Done),
            Err(Halt::Overrun(overrun)) => Err(overrun.into()),
            Err(Halt::Crowded) => {
                Ok(AttemptEnd::PutOff { after: spread(settings.jobs.retry_delay) })
            }
        }
    }

    fn applies(&self) -> bool {
        let route = self.leased.job().ok().and_then(|job| pull::route(&job));
        route.is_some_and(|route| route.class == Class::Apply)
    }

    async fn run(&self, overrun: Option<Overrun>) -> Result<()> {
        let Some(job) = self.prepare().await? else { return Ok(()) };
        let job = JobContext { overrun, ..job };
        // A job that was cancelled while it waited must know before it does anything.
        match self.service.store.lease_state(&self.leased.lease).await? {
            LeaseState::Held => {}
            LeaseState::Cancelled => self.cancel.cancel(),
            LeaseState::Lost => return Err(LeaseLost.into()),
        }
        self.service.store.name_repository(&job.job.repository).await?;
        // On the heap, since it is large and each layer around it would copy it onto the stack.
        pull::handle(&job).boxed().await.map(drop)
    }

    async fn give_up(&self, error: &str, overrun: Option<Overrun>) -> Result<()> {
        let Some(job) = self.prepare().await? else { return Ok(()) };
        pull::give_up(&JobContext { overrun, ..job }, error).boxed().await
    }

    /// Builds what a job works with. Returns `None` where the repository was taken off the list after
    /// the job was stored.
    async fn prepare(&self) -> Result<Option<JobContext>> {
        let Self { service, leased, cancel } = self;
        let job = leased.job()?;
        let name = &job.repository.full_name;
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
            overrun: None,
            job,
        }))
    }
}

/// The panic's own text goes to the log only: nobody has checked that it is fit for a comment.
async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(ended) => ended,
        Err(why) if budget::is_stop(&*why) => resume_unwind(why),
        Err(_) => Err(anyhow!("stackgate has a bug: its log shows where it panicked")),
    }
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
        let error = catch_panic::<()>(async { panic!("hunter2") }).await.unwrap_err();
        assert_eq!(error.to_string(), "stackgate has a bug: its log shows where it panicked");
    }
}
