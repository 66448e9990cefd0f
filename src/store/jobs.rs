//! Putting work in the queue.

use anyhow::Result;
use tokio::sync::watch;

use super::{Lease, Store, Tx};
use crate::github::Event;

/// Where an event waits its turn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    /// Within the repository. A queue's jobs run one at a time, in order of arrival.
    pub queue: String,
    pub class: Class,
    /// Cancels the queue's earlier [`Class::Plan`] jobs. One that has not started still runs,
    /// cancelled from the start, so that what its event says is not lost.
    pub supersedes: bool,
}

/// Each class has workers of its own, so that none holds up another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    Quick,
    Plan,
    Apply,
}

impl Class {
    pub const ALL: [Self; 3] = [Self::Quick, Self::Plan, Self::Apply];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Quick => "quick",
            Self::Plan => "plan",
            Self::Apply => "apply",
        }
    }
}

#[derive(Debug, Clone)]
pub struct NewJob {
    /// The delivery's id, which becomes the job's.
    pub id: String,
    pub event: Event,
    pub route: Route,
}

impl Store {
    /// Stores deliveries with their jobs, all or none. Says of each whether it was new.
    pub async fn enqueue(&self, jobs: &[NewJob]) -> Result<Vec<bool>> {
        let mut tx = self.begin().await?;
        let mut new = Vec::with_capacity(jobs.len());
        for job in jobs {
            new.push(self.enqueue_in(&mut tx, job).await?);
        }
        tx.commit().await?;
        Ok(new)
    }

    async fn enqueue_in(&self, tx: &mut Tx, NewJob { id, event, route }: &NewJob) -> Result<bool> {
        let delivery = sqlx::query(self.timed(
            "INSERT INTO deliveries (id, command_key, received_at)
             VALUES ($1, NULLIF($2, ''), {now}) ON CONFLICT DO NOTHING",
        ));
        let delivery = delivery.bind(id).bind(event.command_key().unwrap_or_default());
        if delivery.execute(&mut **tx).await?.rows_affected() == 0 {
            return Ok(false);
        }
        sqlx::query(self.timed(
            "INSERT INTO jobs (id, arrival, repository_id, queue, class, supersedes, event, state,
                               free_at, created_at)
             VALUES ($1, (SELECT COALESCE(MAX(arrival), 0) + 1 FROM jobs), $2, $3, $4, $5, $6,
                     'queued', 0, {now})",
        ))
        .bind(id)
        .bind(event.repository.id)
        .bind(&route.queue)
        .bind(route.class.as_str())
        .bind(i64::from(route.supersedes))
        .bind(serde_json::to_string(event)?)
        .execute(&mut **tx)
        .await?;
        if route.supersedes {
            // A plan that is waiting to try again would keep its successor waiting too.
            let hurry = sqlx::query(
                "UPDATE jobs SET free_at = 0
                 WHERE repository_id = $1 AND queue = $2 AND finished_at IS NULL
                   AND class = 'plan' AND state = 'queued' AND free_at > 0",
            );
            hurry.bind(event.repository.id).bind(&route.queue).execute(&mut **tx).await?;
        }
        Ok(true)
    }

    /// Cancels the plans and applies in `queue` that arrived before the job of `by`, on whichever
    /// replica they run. Returns how many there were.
    pub async fn cancel(&self, repository_id: i64, queue: &str, by: &Lease) -> Result<u64> {
        let mut tx = self.fenced(by).await?;
        let cancelled = sqlx::query(
            "UPDATE jobs
             SET cancelled = 1, free_at = CASE WHEN state = 'queued' THEN 0 ELSE free_at END
             WHERE repository_id = $1 AND queue = $2 AND finished_at IS NULL AND class <> 'quick'
               AND id <> $3 AND arrival <= (SELECT arrival FROM jobs WHERE id = $3)",
        );
        let cancelled = cancelled.bind(repository_id).bind(queue).bind(&by.job);
        let count = cancelled.execute(&mut *tx).await?.rows_affected();
        tx.commit().await?;
        self.cancelled.send_replace(());
        Ok(count)
    }

    /// Changes when this process cancels a job, which then need not wait for its next poll.
    pub fn cancellations(&self) -> watch::Receiver<()> {
        self.cancelled.subscribe()
    }
}
