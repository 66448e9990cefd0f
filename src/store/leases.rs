//! Taking a job from the queue, keeping it, and giving it back.

use std::ops::Deref;
use std::time::Duration;

use anyhow::{Context, Result};
use sqlx::Any;
use sqlx::any::AnyArguments;
use sqlx::query::Query;

use super::{Class, Job, Store, Tx};

/// The right to write in a job's name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WritePermit {
    /// The job's id, which is the same for every attempt.
    pub job: String,
    /// What the job's row must still hold, where other workers could take the job over.
    fence: Option<i64>,
}

impl WritePermit {
    /// Permits a job that is in no queue, on a database that no other process can open.
    pub fn exclusive(job: String) -> Self {
        Self { job, fence: None }
    }
}

/// The right to work on a queued job, until another worker takes it over.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease(WritePermit);

impl Deref for Lease {
    type Target = WritePermit;

    fn deref(&self) -> &WritePermit {
        &self.0
    }
}

/// The error of a write whose lease has ended.
#[derive(Debug, thiserror::Error)]
#[error("another worker has taken over this job")]
pub struct LeaseLost;

/// A job that a worker has taken from the queue.
#[derive(Debug, Clone)]
pub struct LeasedJob {
    pub lease: Lease,
    /// From 1. A crash uses up an attempt; a shutdown or an outage does not.
    pub attempt: u32,
    /// Why the last attempt failed, unless it crashed.
    pub error: Option<String>,
    /// The time since the job first had to wait for an outage to end.
    pub waited: Duration,
    event: String,
}

impl LeasedJob {
    /// Reads what the job is to do.
    pub fn job(&self) -> Result<Job> {
        serde_json::from_str(&self.event).context("reading the stored event")
    }
}

/// Whether a worker should go on with its job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeaseState {
    Held,
    /// By a command, or by a later job that supersedes it.
    Cancelled,
    Lost,
}

/// How one attempt at a job has ended.
#[derive(Debug, Clone, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum AttemptEnd {
    Done,
    Retry {
        error: String,
        after: Duration,
    },
    /// As `Retry`, but the attempt is not counted, since GitHub or AWS was down.
    Outage {
        after: Duration,
    },
    Failed {
        error: String,
    },
    /// For the next worker, as if this attempt had not been made.
    HandedBack,
}

impl Store {
    /// Leases the oldest job of a repository and class that is first in its queue, or whose holder
    /// has gone quiet.
    pub async fn lease(
        &self,
        class: Class,
        repository_id: i64,
        term: Duration,
    ) -> Result<Option<LeasedJob>> {
        // The search takes no lock. Whoever moves the fence first has the job, and the loser looks again.
        while let Some((job, fence)) = self.next_free(class, repository_id).await? {
            let taken = sqlx::query_as::<_, (i64, Option<String>, i64, String)>(self.timed(
                "UPDATE jobs
                 SET state = 'running', fence = fence + 1, attempts = attempts + 1,
                     free_at = {now} + $3
                 WHERE id = $1 AND fence = $2 AND finished_at IS NULL AND free_at <= {now}
                 RETURNING attempts, error, COALESCE({now} - outage_since, 0), event",
            ));
            // `fetch_all` runs the statement to its end, which is where SQLite commits.
            match taken.bind(&job).bind(fence).bind(millis(term)).fetch_all(self.writer()).await {
                Ok(mut rows) => {
                    let Some((attempts, error, waited, event)) = rows.pop() else { continue };
                    let lease = Lease(WritePermit { job, fence: Some(fence + 1) });
                    return Ok(Some(LeasedJob {
                        lease,
                        attempt: attempts.try_into()?,
                        error,
                        waited: Duration::from_millis(waited.max(0).unsigned_abs()),
                        event,
                    }));
                }
                // Another replica has just started another job of this queue.
                Err(sqlx::Error::Database(error)) if error.is_unique_violation() => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }

    async fn next_free(&self, class: Class, repository_id: i64) -> Result<Option<(String, i64)>> {
        let next = sqlx::query_as(self.timed(
            "SELECT id, fence FROM jobs AS job
             WHERE class = $1 AND repository_id = $2 AND finished_at IS NULL AND free_at <= {now}
               AND (state = 'running' OR (
                   NOT EXISTS (
                       SELECT 1 FROM jobs AS other
                       WHERE other.repository_id = job.repository_id AND other.queue = job.queue
                         AND other.state = 'running')
                   AND NOT EXISTS (
                       SELECT 1 FROM jobs AS other
                       WHERE other.repository_id = job.repository_id AND other.queue = job.queue
                         AND other.finished_at IS NULL AND other.arrival <= job.arrival
                         AND (other.arrival < job.arrival OR other.id < job.id))))
             ORDER BY arrival LIMIT 1",
        ));
        Ok(next.bind(class.as_str()).bind(repository_id).fetch_optional(self.pool()).await?)
    }

    /// The repositories that may have a job of `class` to lease.
    pub async fn waiting_repositories(&self, class: Class) -> Result<Vec<i64>> {
        let waiting = sqlx::query_scalar(self.timed(
            "SELECT DISTINCT repository_id FROM jobs
             WHERE class = $1 AND finished_at IS NULL AND free_at <= {now}",
        ));
        Ok(waiting.bind(class.as_str()).fetch_all(self.pool()).await?)
    }

    /// Starts a transaction that commits only under `permit`, or fails with [`LeaseLost`]. It locks
    /// the job's row, so nobody can take the job over until it ends.
    pub async fn fenced(&self, permit: &WritePermit) -> Result<Tx> {
        let mut tx = self.begin().await?;
        let Some(fence) = permit.fence else { return Ok(tx) };
        let held = sqlx::query(
            "UPDATE jobs SET fence = $2 WHERE id = $1 AND fence = $2 AND state = 'running'",
        );
        match held.bind(&permit.job).bind(fence).execute(&mut *tx).await?.rows_affected() {
            0 => Err(LeaseLost.into()),
            _ => Ok(tx),
        }
    }

    /// Runs one statement under `permit`.
    pub(super) async fn write(
        &self,
        permit: &WritePermit,
        query: Query<'_, Any, AnyArguments>,
    ) -> Result<()> {
        let mut tx = self.fenced(permit).await?;
        query.execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// Extends the lease to `term` from now. False if it is lost.
    pub async fn renew(&self, lease: &Lease, term: Duration) -> Result<bool> {
        let renewal = sqlx::query(self.timed(
            "UPDATE jobs SET free_at = {now} + $3 WHERE id = $1 AND fence = $2 AND state = 'running'",
        ));
        let renewal = renewal.bind(&lease.job).bind(lease.fence).bind(millis(term));
        Ok(renewal.execute(self.writer()).await?.rows_affected() == 1)
    }

    /// Reads whether the lease is still held, and its job still wanted.
    pub async fn lease_state(&self, lease: &Lease) -> Result<LeaseState> {
        let cancelled = sqlx::query_scalar::<_, i64>(
            "SELECT CASE WHEN class = 'plan' AND EXISTS (
                 SELECT 1 FROM jobs AS later
                 WHERE later.repository_id = job.repository_id AND later.queue = job.queue
                   AND later.finished_at IS NULL AND later.supersedes = 1 AND later.id <> job.id
             ) THEN 1 ELSE cancelled END
             FROM jobs AS job WHERE id = $1 AND fence = $2 AND state = 'running'",
        );
        Ok(match cancelled.bind(&lease.job).bind(lease.fence).fetch_optional(self.pool()).await? {
            None => LeaseState::Lost,
            Some(0) => LeaseState::Held,
            Some(_) => LeaseState::Cancelled,
        })
    }

    /// Stores how the attempt ended. It does nothing if the lease is lost.
    pub async fn release(&self, lease: &Lease, ending: &AttemptEnd) -> Result<()> {
        let (state, error, wait, refund) = match ending {
            AttemptEnd::Done => ("done", "", Duration::ZERO, 0),
            AttemptEnd::Retry { error, after } => ("queued", error.as_str(), *after, 0),
            AttemptEnd::Outage { after } => ("queued", "", *after, 1),
            AttemptEnd::Failed { error } => ("failed", error.as_str(), Duration::ZERO, 0),
            AttemptEnd::HandedBack => ("queued", "", Duration::ZERO, 1_i64),
        };
        sqlx::query(self.timed(
            "UPDATE jobs
             SET state = $3, error = COALESCE(NULLIF($4, ''), error), free_at = {now} + $5,
                 attempts = attempts - $6, finished_at = CASE WHEN $3 <> 'queued' THEN {now} END,
                 outage_since = COALESCE(outage_since, CASE WHEN $7 = 1 THEN {now} END)
             WHERE id = $1 AND fence = $2 AND state = 'running'",
        ))
        .bind(&lease.job)
        .bind(lease.fence)
        .bind(state)
        // PostgreSQL's text cannot hold a NUL.
        .bind(error.replace('\0', "?"))
        .bind(millis(wait))
        .bind(refund)
        .bind(i64::from(matches!(ending, AttemptEnd::Outage { .. })))
        .execute(self.writer())
        .await?;
        Ok(())
    }
}

/// Converts a duration to the unit of [`Store::now`].
pub fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
