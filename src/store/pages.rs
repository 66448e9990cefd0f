//! Reads that only the web pages need.

use anyhow::Result;

use super::{PullKey, Store};
use crate::model::PullNumber;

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

    /// Each stack in the plan of an open pull request, with that pull request.
    pub async fn planned_stacks(&self, repository: i64) -> Result<Vec<(String, PullNumber)>> {
        let sql = "SELECT stack, pull FROM pull_stacks WHERE repository_id = $1 AND is_source = 0
                   ORDER BY stack, pull";
        let rows = self.rows(sql, &[&repository]).await?;
        Ok(rows.into_iter().map(|(stack, pull)| (stack, PullNumber(pull))).collect())
    }
}
