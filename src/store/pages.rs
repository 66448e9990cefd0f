//! What only the web pages need.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{ApplyRecord, PullKey, PullState, Store};
use crate::model::PullNumber;

/// What the plan comment says around the plan, in sentences.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub notices: Vec<String>,
    /// What to do next. Empty where nothing is left to do.
    pub next: String,
    pub reasons: Vec<String>,
    pub commands: Vec<String>,
    /// The people whose approvals hold.
    pub approvers: Vec<String>,
}

/// An apply whose job has not ended.
pub struct RunningApply {
    pub record: ApplyRecord,
    /// Whether the stored events are its own, and not those of the apply before it.
    pub has_events: bool,
}

/// A value that differs whenever a plan's page would.
#[derive(Debug, Clone, Copy)]
pub struct PageRevision {
    pub updated_at: i64,
    /// The sequence number of the last apply event.
    pub event: i64,
    pub applying: bool,
}

impl Store {
    pub async fn revision(&self, key: PullKey) -> Result<PageRevision> {
        let sql = "SELECT (SELECT COALESCE(MAX(updated_at), 0) FROM pulls
                           WHERE repository_id = $1 AND pull = $2),
                          (SELECT COALESCE(MAX(sequence), 0) FROM apply_events
                           WHERE repository_id = $1 AND pull = $2)";
        let (updated_at, event) = self.row(sql, &[&key]).await?;
        Ok(PageRevision { updated_at, event, applying: self.is_applying(key).await? })
    }

    /// A pull request's state, if any job has stored one.
    pub async fn pull_state(&self, key: PullKey) -> Result<Option<PullState>> {
        let sql = "SELECT state FROM pulls WHERE repository_id = $1 AND pull = $2";
        Ok(self.json(sql, &[&key]).await?.pop())
    }

    pub async fn running_apply(&self, key: PullKey) -> Result<Option<RunningApply>> {
        let sql = "SELECT apply, (SELECT COUNT(*) FROM apply_events
                                  WHERE repository_id = $1 AND pull = $2 AND job_id = jobs.id)
                   FROM applies JOIN jobs ON jobs.id = applies.job_id
                   WHERE applies.repository_id = $1 AND applies.pull = $2
                     AND jobs.finished_at IS NULL";
        let read = |(record, events): (String, i64)| {
            Ok(RunningApply { record: serde_json::from_str(&record)?, has_events: events > 0 })
        };
        self.rows(sql, &[&key]).await?.pop().map(read).transpose()
    }

    /// Each stack in the plan of an open pull request, with that pull request.
    pub async fn planned_stacks(&self, repository: i64) -> Result<Vec<(String, PullNumber)>> {
        let sql = "SELECT stack, pull FROM pull_stacks WHERE repository_id = $1 AND is_source = 0
                   ORDER BY stack, pull";
        let rows = self.rows(sql, &[&repository]).await?;
        Ok(rows.into_iter().map(|(stack, pull)| (stack, PullNumber(pull))).collect())
    }
}
