//! Taking a job from the queue, keeping it, and giving it back.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use derive_more::{Deref, From};
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;

use super::sql::{Bind, SqlBindings, Statement, decode};
use super::{Class, Job, JobKind, Store, Tx};

/// A job is not charged for this many stops of its server, since another job may be the cause. After
/// them it runs in a process of its own, where it cannot be.
const FREE_CRASHES: i64 = 2;

/// The right to write in a job's name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Debug, Clone, PartialEq, Eq, Deref, Serialize, Deserialize)]
pub struct Lease(WritePermit);

/// Two values: the job's id and the fence.
impl Bind for Lease {
    fn bind(&self, statement: Statement) -> Statement {
        statement.bind(self.job.as_str()).bind(self.fence)
    }
}

/// The store as one job writes to it: that job's journal, and its hold on the locks.
pub struct JobStore {
    pub(super) store: Store,
    pub(super) permit: WritePermit,
}

impl JobStore {
    pub fn new(store: &Store, permit: &WritePermit) -> Self {
        Self { store: store.clone(), permit: permit.clone() }
    }

    /// Runs one statement under the job's permit.
    pub(super) async fn write(&self, sql: &'static str, values: SqlBindings<'_>) -> Result<()> {
        self.store.write(&self.permit, vec![self.store.statement(sql, values)]).await
    }
}

/// The error of a write whose lease has ended.
#[derive(Debug, thiserror::Error)]
#[error("another worker has taken over this job")]
pub struct LeaseLost;

/// The jobs that one kind of worker takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, From)]
pub enum Lane {
    Of(Class),
    /// Those of any class that read a fork which nobody has vetted.
    Forks,
}

impl Lane {
    pub const ALL: [Self; 4] =
        [Self::Of(Class::Quick), Self::Of(Class::Plan), Self::Of(Class::Apply), Self::Forks];

    /// Its name in logs and metrics.
    pub fn name(&self) -> &str {
        match self {
            Self::Of(class) => class.as_ref(),
            Self::Forks => "fork",
        }
    }

    fn condition(self) -> String {
        match self {
            Self::Of(_) => format!("class = '{}' AND is_fork = 0", self.name()),
            Self::Forks => "is_fork = 1".to_owned(),
        }
    }
}

/// A job that a worker has taken from the queue.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LeasedJob {
    pub lease: Lease,
    /// From 1. A shutdown, an outage and the first crashes use up no attempt.
    pub attempt: u32,
    /// Whether it is in [`Lane::Forks`].
    pub is_fork: bool,
    /// Whether its server has stopped so often while it ran that it may be the cause.
    pub is_suspect: bool,
    /// Why the last attempt failed, unless it crashed.
    pub error: Option<String>,
    /// The time since the job first had to wait for an outage to end.
    pub waited: Duration,
    event: String,
}

impl LeasedJob {
    /// Reads what the job is to do.
    pub fn job(&self) -> Result<Job> {
        let job: Job = serde_json::from_str(&self.event).context("reading the stored event")?;
        let is_event = matches!(job.kind, JobKind::GitHub(_));
        ensure!(job.sender.is_some() || !is_event, "an event has no sender");
        Ok(job)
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
#[derive(Debug, Clone, PartialEq, Eq, strum::IntoStaticStr, Serialize, Deserialize)]
#[strum(serialize_all = "kebab-case")]
pub enum AttemptEnd {
    /// The job is over.
    Done,
    /// It failed, and is tried again after a wait.
    Retry { error: String, after: Duration },
    /// As `Retry`, but the attempt is not counted, since GitHub or AWS was down.
    Outage { after: Duration },
    /// It failed for the last time.
    Failed { error: String },
    /// For the next worker, as if this attempt had not been made.
    HandedBack,
    /// As `HandedBack`, into [`Lane::Forks`] or out of it.
    Moved,
    /// As `HandedBack`, after a wait, since other jobs needed the memory.
    PutOff { after: Duration },
}

impl Store {
    /// Leases the oldest job of a repository and lane that is first in its queue, or whose holder
    /// has gone quiet.
    pub async fn lease(&self, lane: Lane, repo: i64, term: Duration) -> Result<Option<LeasedJob>> {
        // The search takes no lock. Whoever moves the fence first has the job, and the loser looks again.
        while let Some((job, fence)) = self.next_free(lane, repo).await? {
            let take = self.statement(
                AssertSqlSafe(format!(
                    "UPDATE jobs
                     SET state = 'running', fence = fence + 1, free_at = {{now}} + $3,
                         crashes = crashes + CASE WHEN state = 'running' THEN 1 ELSE 0 END,
                         attempts = attempts
                             + CASE WHEN state = 'running' AND crashes < $4 THEN 0 ELSE 1 END
                     WHERE id = $1 AND fence = $2 AND finished_at IS NULL AND free_at <= {{now}}
                       AND {}
                     RETURNING attempts, crashes, error, COALESCE({{now}} - outage_since, 0), event",
                    lane.condition()
                )),
                &[&job, &fence, &millis(term), &FREE_CRASHES],
            );
            // `fetch_all` runs the statement to its end, which is where SQLite commits.
            let taken: Option<(i64, i64, _, _, _)> = match take.fetch_all(&self.writer).await {
                // Another replica has just started another job of this queue.
                Err(sqlx::Error::Database(error)) if error.is_unique_violation() => None,
                rows => decode(rows?)?.pop(),
            };
            if let Some((attempts, crashes, error, waited, event)) = taken {
                let lease = Lease(WritePermit { job, fence: Some(fence + 1) });
                let (attempt, waited) = (attempts.try_into()?, duration(waited));
                let (is_fork, is_suspect) = (lane == Lane::Forks, crashes >= FREE_CRASHES);
                let job = LeasedJob { lease, attempt, is_fork, is_suspect, error, waited, event };
                return Ok(Some(job));
            }
        }
        Ok(None)
    }

    async fn next_free(&self, lane: Lane, repository_id: i64) -> Result<Option<(String, i64)>> {
        let sql = format!(
            "SELECT id, fence FROM jobs AS job
             WHERE {} AND repository_id = $1 AND finished_at IS NULL AND free_at <= {{now}}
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
            lane.condition()
        );
        Ok(self.rows(AssertSqlSafe(sql), &[&repository_id]).await?.pop())
    }

    /// The repositories that may have a job in `lane` to lease.
    pub async fn waiting_repositories(&self, lane: Lane) -> Result<Vec<i64>> {
        let sql = format!(
            "SELECT DISTINCT repository_id FROM jobs
             WHERE {} AND finished_at IS NULL AND free_at <= {{now}}",
            lane.condition()
        );
        Ok(self.rows(AssertSqlSafe(sql), &[]).await?.into_iter().map(|(id,)| id).collect())
    }

    /// Starts a transaction that commits only under `permit`, or fails with [`LeaseLost`]. It locks
    /// the job's row, so nobody can take the job over until it ends.
    pub(super) async fn fenced(&self, permit: &WritePermit) -> Result<Tx> {
        let mut tx = self.begin().await?;
        let Some(fence) = permit.fence else { return Ok(tx) };
        let sql = "UPDATE jobs SET fence = $2 WHERE id = $1 AND fence = $2 AND state = 'running'";
        let held = self.statement(sql, &[&permit.job, &fence]).execute(&mut *tx).await?;
        if held.rows_affected() == 0 { Err(LeaseLost.into()) } else { Ok(tx) }
    }

    /// Runs the statements under `permit`, all or none.
    pub(super) async fn write(&self, permit: &WritePermit, writes: Vec<Statement>) -> Result<()> {
        let mut tx = self.fenced(permit).await?;
        for statement in writes {
            statement.execute(&mut *tx).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Extends the lease to `term` from now. False if it is lost.
    pub async fn renew(&self, lease: &Lease, term: Duration) -> Result<bool> {
        let sql = "UPDATE jobs SET free_at = {now} + $3
                   WHERE id = $1 AND fence = $2 AND state = 'running'";
        Ok(self.run(sql, &[lease, &millis(term)]).await? == 1)
    }

    /// Reads whether the lease is still held, and its job still wanted.
    pub async fn lease_state(&self, lease: &Lease) -> Result<LeaseState> {
        let sql = "SELECT CASE WHEN class = 'plan' AND EXISTS (
                 SELECT 1 FROM jobs AS later
                 WHERE later.repository_id = job.repository_id AND later.queue = job.queue
                   AND later.finished_at IS NULL AND later.supersedes = 1 AND later.id <> job.id
             ) THEN 1 ELSE cancelled END
             FROM jobs AS job WHERE id = $1 AND fence = $2 AND state = 'running'";
        Ok(match self.rows::<(i64,)>(sql, &[lease]).await?.pop() {
            None => LeaseState::Lost,
            Some((0,)) => LeaseState::Held,
            Some(_) => LeaseState::Cancelled,
        })
    }

    /// Stores how the attempt ended. It does nothing if the lease is lost.
    pub async fn release(&self, lease: &Lease, ending: &AttemptEnd) -> Result<()> {
        let (state, error, wait, refund) = match ending {
            AttemptEnd::Done => ("done", "", Duration::ZERO, 0),
            AttemptEnd::Retry { error, after } => ("queued", error.as_str(), *after, 0),
            AttemptEnd::Outage { after } | AttemptEnd::PutOff { after } => {
                ("queued", "", *after, 1)
            }
            AttemptEnd::Failed { error } => ("failed", error.as_str(), Duration::ZERO, 0),
            AttemptEnd::HandedBack | AttemptEnd::Moved => ("queued", "", Duration::ZERO, 1_i64),
        };
        let sql = "UPDATE jobs
             SET state = $3, error = COALESCE(NULLIF($4, ''), error), free_at = {now} + $5,
                 attempts = attempts - $6, finished_at = CASE WHEN $3 <> 'queued' THEN {now} END,
                 outage_since = COALESCE(outage_since, CASE WHEN $7 = 1 THEN {now} END),
                 is_fork = CASE WHEN $8 = 1 THEN 1 - is_fork ELSE is_fork END
             WHERE id = $1 AND fence = $2 AND state = 'running'";
        // PostgreSQL's text cannot hold a NUL.
        let error = error.replace('\0', "?");
        let outage = i64::from(matches!(ending, AttemptEnd::Outage { .. }));
        let moved = i64::from(*ending == AttemptEnd::Moved);
        let values: SqlBindings = &[lease, &state, &error, &millis(wait), &refund, &outage, &moved];
        self.run(sql, values).await.map(drop)
    }
}

/// Converts a duration to the unit of [`Store::now`].
pub fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

/// The reverse of [`millis`]. A clock that was set back gives no time.
pub(super) fn duration(millis: i64) -> Duration {
    Duration::from_millis(millis.max(0).unsigned_abs())
}
