//! What was last written on each commit, so that the same is not written again.

use anyhow::Result;

use super::Store;
use crate::model::{CommitSha, Digest};

/// Where a status or a check run goes. It is the commit's, whichever pull request wrote it.
#[derive(Clone, Copy)]
pub struct ReportPlace<'a> {
    pub repository: i64,
    pub commit: &'a CommitSha,
    /// A status's context, or a check run's name.
    pub name: &'a str,
}

impl Store {
    /// Whether the last write that was begun there had this content, and was accepted.
    pub async fn is_last_report(&self, at: ReportPlace<'_>, content: Digest) -> Result<bool> {
        let sql = "SELECT digest FROM commit_reports
                   WHERE repository_id = $1 AND commit_id = $2 AND name = $3";
        let last: Vec<(String,)> =
            self.rows(sql, &[&at.repository, &at.commit.as_str(), &at.name]).await?;
        Ok(last == [(content.to_string(),)])
    }

    /// Makes a write, and records its content. While its result is unknown, nothing is on record.
    pub async fn report<E: Into<anyhow::Error>>(
        &self,
        at: ReportPlace<'_>,
        content: Digest,
        write: impl Future<Output = Result<(), E>>,
    ) -> Result<()> {
        let (commit, digest) = (at.commit.as_str(), content.to_string());
        let sql =
            "DELETE FROM commit_reports WHERE repository_id = $1 AND commit_id = $2 AND name = $3";
        self.run(sql, &[&at.repository, &commit, &at.name]).await?;
        write.await.map_err(Into::into)?;
        let sql = "INSERT INTO commit_reports (repository_id, commit_id, name, digest, written_at)
                   VALUES ($1, $2, $3, $4, {now})
                   ON CONFLICT (repository_id, commit_id, name) DO UPDATE SET digest = ''";
        // A row that is there by now is of a write beside this one, and either may have come last.
        self.run(sql, &[&at.repository, &commit, &at.name, &digest]).await.map(drop)
    }
}
