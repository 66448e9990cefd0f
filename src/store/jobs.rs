//! Putting work in the queue.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use sqlx::AssertSqlSafe;
use tokio::sync::watch;

use super::sql::{bind, decode};
use super::{Job, JobKind, Store, Tx, WritePermit};
use crate::github::Repo;

/// Where a job waits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    /// Within the repository. A queue's jobs run one at a time, in order of arrival.
    pub queue: String,
    pub class: Class,
    /// Cancels the queue's earlier [`Class::Plan`] jobs. One that has not started still runs,
    /// cancelled from the start, so that what its event says is not lost.
    pub supersedes: bool,
}

/// The kind of worker that a job needs. Each has workers of its own, so that none holds up another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::AsRefStr)]
#[strum(serialize_all = "lowercase")]
pub enum Class {
    Quick,
    Plan,
    Apply,
}

/// A job that is to be queued.
#[derive(Debug, Clone)]
pub struct NewJob {
    /// The delivery's id, which becomes the job's.
    pub id: String,
    pub job: Job,
    pub route: Route,
}

impl Store {
    /// Stores deliveries with their jobs, all or none. Says of each whether it was new. Any number
    /// take three statements, so a server that falls behind catches up in larger batches.
    pub async fn enqueue(&self, jobs: &[NewJob]) -> Result<Vec<bool>> {
        let mut tx = self.begin().await?;
        let mut unseen = self.add_deliveries(&mut tx, jobs).await?;
        let is_new: Vec<_> = jobs.iter().map(|job| unseen.remove(&job.id)).collect();
        let new: Vec<_> = jobs.iter().zip(&is_new).filter(|it| *it.1).map(|it| it.0).collect();
        self.add_jobs(&mut tx, &new).await?;
        end_backoffs(&mut tx, &new).await?;
        tx.commit().await?;
        Ok(is_new)
    }

    /// Makes the writes that storing a delivery makes, takes them back, and commits.
    pub async fn rehearse_enqueue(&self) -> Result<()> {
        let id = format!("rehearsal-{:032x}", rand::random::<u128>());
        let repository = Repo { id: 0, full_name: String::new() };
        let job = Job { repository, installation: None, sender: None, kind: JobKind::Drift };
        let route = Route { queue: id.clone(), class: Class::Quick, supersedes: false };
        let new = NewJob { id, job, route };
        let mut tx = self.begin().await?;
        self.add_deliveries(&mut tx, std::slice::from_ref(&new)).await?;
        self.add_jobs(&mut tx, &[&new]).await?;
        for sql in ["DELETE FROM jobs WHERE id = $1", "DELETE FROM deliveries WHERE id = $1"] {
            self.statement(sql, &[&new.id]).execute(&mut *tx).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Returns the ids of those that are no repeat.
    async fn add_deliveries(&self, tx: &mut Tx, jobs: &[NewJob]) -> Result<HashSet<String>> {
        let jobs = jobs.iter().unique_by(|job| &job.id).collect_vec();
        if jobs.is_empty() {
            return Ok(HashSet::new());
        }
        let rows = list(jobs.len(), |_, [id, key]| format!("(${id}, NULLIF(${key}, ''), {{now}})"));
        let sql = format!(
            "INSERT INTO deliveries (id, command_key, received_at) VALUES {rows}
             ON CONFLICT DO NOTHING RETURNING id"
        );
        let mut insert = self.statement(AssertSqlSafe(sql), &[]);
        for NewJob { id, job, .. } in jobs {
            insert = bind(insert, &[id, &job.command_key().unwrap_or_default()]);
        }
        Ok(decode(insert.fetch_all(&mut **tx).await?)?.into_iter().map(|(id,)| id).collect())
    }

    async fn add_jobs(&self, tx: &mut Tx, jobs: &[&NewJob]) -> Result<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        let rows = list(jobs.len(), |row, [id, repository, queue, class, supersedes, event]| {
            format!(
                "(${id}, (SELECT COALESCE(MAX(arrival), 0) + 1 + {row} FROM jobs), ${repository},
                  ${queue}, ${class}, ${supersedes}, ${event}, 'queued', 0, {{now}})"
            )
        });
        let sql = format!(
            "INSERT INTO jobs (id, arrival, repository_id, queue, class, supersedes, event, state,
                               free_at, created_at) VALUES {rows}"
        );
        let mut insert = self.statement(AssertSqlSafe(sql), &[]);
        for NewJob { id, job, route: Route { queue, class, supersedes } } in jobs {
            let (class, supersedes) = (class.as_ref(), i64::from(*supersedes));
            let event = serde_json::to_string(job)?;
            insert = bind(insert, &[id, &job.repository.id, queue, &class, &supersedes, &event]);
        }
        insert.execute(&mut **tx).await?;
        Ok(())
    }

    /// Cancels the plans and applies in `queue` that came before the job of `by`, on whichever
    /// replica they run. Returns how many there were.
    pub async fn cancel(&self, repository_id: i64, queue: &str, by: &WritePermit) -> Result<u64> {
        let mut tx = self.fenced(by).await?;
        let own = sqlx::query_as("SELECT arrival, event FROM jobs WHERE id = $1").bind(&by.job);
        let (arrival, event): (i64, String) = own.fetch_one(&mut *tx).await?;
        let cancel = Moment::of(arrival, &event)?;
        let pending = sqlx::query_as::<_, (String, i64, String)>(
            "SELECT id, arrival, event FROM jobs
             WHERE repository_id = $1 AND queue = $2 AND finished_at IS NULL AND class <> 'quick'",
        );
        let pending = pending.bind(repository_id).bind(queue).fetch_all(&mut *tx).await?;
        let mut count = 0;
        for (id, arrival, event) in pending {
            if id != by.job && Moment::of(arrival, &event)?.precedes(&cancel) {
                let flag = sqlx::query(
                    "UPDATE jobs
                     SET cancelled = 1, free_at = CASE WHEN state = 'queued' THEN 0 ELSE free_at END
                     WHERE id = $1 AND finished_at IS NULL",
                );
                count += flag.bind(id).execute(&mut *tx).await?.rows_affected();
            }
        }
        tx.commit().await?;
        self.cancelled.send_replace(());
        Ok(count)
    }

    /// Changes when this process cancels a job, which then need not wait for its next poll.
    pub fn cancellations(&self) -> watch::Receiver<()> {
        self.cancelled.subscribe()
    }
}

/// What is known of when a job was asked for.
struct Moment {
    arrival: i64,
    comment: Option<i64>,
}

impl Moment {
    fn of(arrival: i64, event: &str) -> Result<Self> {
        Ok(Self { arrival, comment: serde_json::from_str::<Job>(event)?.new_comment() })
    }

    /// A missed delivery can arrive minutes late, but comments are numbered as they are written.
    fn precedes(&self, other: &Self) -> bool {
        match (self.comment, other.comment) {
            (Some(one), Some(other)) => one < other,
            _ => self.arrival <= other.arrival,
        }
    }
}

/// A superseded plan that is waiting to try again would keep its successor waiting too.
async fn end_backoffs(tx: &mut Tx, new: &[&NewJob]) -> Result<()> {
    let successors: Vec<_> = new.iter().filter(|job| job.route.supersedes).collect();
    if successors.is_empty() {
        return Ok(());
    }
    let ids = list(successors.len(), |_, [id]| format!("${id}"));
    let update = sqlx::query(AssertSqlSafe(format!(
        "UPDATE jobs SET free_at = 0
         WHERE state = 'queued' AND free_at > 0 AND class = 'plan'
           AND (repository_id, queue) IN (SELECT repository_id, queue FROM jobs WHERE id IN ({ids}))"
    )));
    let update = successors.into_iter().fold(update, |update, job| update.bind(&job.id));
    update.execute(&mut **tx).await?;
    Ok(())
}

/// Joins rows of SQL. Each is given its index, and the numbers of its `N` placeholders.
fn list<const N: usize>(rows: usize, row: impl Fn(usize, [usize; N]) -> String) -> String {
    (0..rows).map(|index| row(index, std::array::from_fn(|n| index * N + n + 1))).join(", ")
}
