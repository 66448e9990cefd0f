//! What the server's maintenance and metrics ask of the database.

use std::time::Duration;

use anyhow::Result;

use super::connection::DatabaseLocation;
use super::leases::duration;
use super::sql::decode;
use super::{Store, millis};
use crate::engine::PendingChangeSet;

/// GitHub Enterprise Server can send a delivery again for seven days.
const REDELIVERY_WINDOW: Duration = Duration::from_hours(8 * 24);

/// One run of a task. Times are as [`Store::now`] gives them.
#[derive(Debug, Clone, Copy)]
pub struct TaskRun {
    pub now: i64,
    /// When the last run that succeeded began; before any has, when the first did.
    pub done_until: i64,
}

/// How much work is waiting.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Backlog {
    /// Queued or running.
    pub pending: i64,
    pub running: i64,
    /// The age of the oldest queued job.
    pub oldest: Duration,
    /// Counted once for each receiver that has not accepted it.
    pub unsent_notifications: i64,
}

impl Store {
    /// Starts a run of a task. Returns `None` if some replica began one less than `gap` ago.
    pub async fn begin_task(&self, task: &str, gap: Duration) -> Result<Option<TaskRun>> {
        let sql = "INSERT INTO chores (name, started_at, done_until) VALUES ($1, {now}, {now})
                   ON CONFLICT (name) DO UPDATE SET started_at = {now}
                       WHERE $2 = 0 OR chores.started_at + $2 <= {now}
                   RETURNING started_at, done_until";
        let run = self.statement(sql, &[&task, &millis(gap)]).fetch_all(&self.writer).await?;
        Ok(decode(run)?.pop().map(|(now, done_until)| TaskRun { now, done_until }))
    }

    pub async fn finish_task(&self, task: &str, run: TaskRun) -> Result<()> {
        let sql = "UPDATE chores SET done_until = $2 WHERE name = $1";
        self.run(sql, &[&task, &run.now]).await.map(drop)
    }

    pub async fn has_delivery(&self, id: &str) -> Result<bool> {
        Ok(!self.rows::<()>("SELECT id FROM deliveries WHERE id = $1", &[&id]).await?.is_empty())
    }

    /// Remembers a delivery that needs no job.
    pub async fn note_delivery(&self, id: &str) -> Result<()> {
        let sql =
            "INSERT INTO deliveries (id, received_at) VALUES ($1, {now}) ON CONFLICT DO NOTHING";
        self.run(sql, &[&id]).await.map(drop)
    }

    pub async fn backlog(&self) -> Result<Backlog> {
        let sql = "SELECT COUNT(*), COUNT(CASE WHEN state = 'running' THEN 1 END),
                          COALESCE({now} - MIN(CASE WHEN state = 'queued' THEN created_at END), 0),
                          (SELECT COUNT(*) FROM notifications WHERE sent_at IS NULL)
                   FROM jobs WHERE finished_at IS NULL";
        let (pending, running, age, unsent_notifications) = self.row(sql, &[]).await?;
        Ok(Backlog { pending, running, oldest: duration(age), unsent_notifications })
    }

    /// Ends every lease in an SQLite file: it has one server, so whoever held them has gone.
    pub async fn end_leases_of_last_run(&self) -> Result<()> {
        if let DatabaseLocation::Sqlite(_) = *self.location {
            self.run("UPDATE jobs SET free_at = 0 WHERE state = 'running'", &[]).await?;
        }
        Ok(())
    }

    /// The change sets that no job will come back for.
    pub async fn abandoned_change_sets(&self) -> Result<Vec<PendingChangeSet>> {
        let sql = "SELECT litter FROM litter WHERE NOT EXISTS (
                       SELECT 1 FROM jobs WHERE id = litter.job_id AND finished_at IS NULL)";
        self.json(sql, &[]).await
    }

    /// Deletes the jobs that ended before then, and their deliveries. A command's delivery stays for
    /// good: its signature never expires, so only that row keeps it from being obeyed twice.
    pub async fn prune_jobs(&self, before: i64) -> Result<()> {
        self.run("DELETE FROM jobs WHERE finished_at < $1", &[&before]).await?;
        self.run("DELETE FROM commit_reports WHERE written_at < $1", &[&before]).await?;
        let sql = "DELETE FROM deliveries
                   WHERE command_key IS NULL AND received_at < $1 AND received_at < {now} - $2
                     AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = deliveries.id)";
        self.run(sql, &[&before, &millis(REDELIVERY_WINDOW)]).await.map(drop)
    }
}
