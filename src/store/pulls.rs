//! What is remembered of a pull request from one job to the next.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;

use super::{Lease, Store};
use crate::model::{Digest, MemberName, Plan, Receipt, StackKey};

/// The tables that retention empties. Locks and the audit log stay.
const PRUNED: [&str; 8] =
    ["replies", "plans", "specs", "words", "pushes", "applies", "apply_events", "pulls"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PullKey {
    pub repository: i64,
    pub number: i64,
}

/// Only the job that heads the pull request's queue writes this.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PullState {
    pub comment: PlanComment,
    /// Planned whatever differs: what `/plan` added, and every plan that was partly applied.
    pub selected: BTreeSet<MemberName>,
    /// The plan of an apply that has not ended, which may have executed something.
    pub applying: BTreeSet<MemberName>,
    /// The commit of a fork that someone with write access had planned.
    pub vetted: Option<String>,
    /// A plan or an apply began after the latest plan was saved.
    pub outdated: bool,
    /// The latest plan's status and check run are posted.
    pub reported: bool,
    /// The default branch's commit, as last seen while the pull request was open.
    pub rules: Option<String>,
    pub executed: BTreeSet<StackKey>,
    /// Stack ids.
    pub created: BTreeSet<String>,
    /// What its applies left for other members to read.
    pub receipts: Vec<Receipt>,
    /// The approving reviews that need no more explaining.
    pub explained: BTreeSet<String>,
    /// Something was left for the merge to apply, so the merge commit gets the apply's status too.
    pub after_merge: bool,
    pub closed: bool,
}

/// The plan comment, as it was written. Times are GitHub's, in seconds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanComment {
    pub id: Option<i64>,
    pub body: String,
    /// Of each body that it may have: several while a write is unconfirmed.
    pub hashes: BTreeSet<Digest>,
    pub written_at: i64,
    /// No write has begun since `written_at`, so a later time on GitHub is someone else's edit.
    pub settled: bool,
    /// Set from finding it, or a reply, altered until that is dealt with.
    pub altered_since: Option<i64>,
    /// The last alteration that was dealt with, up to the restoration.
    pub voided: Option<(i64, i64)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LatestPlan {
    pub plan: Plan,
    pub commit: String,
    pub base_branch: String,
    /// When planning began, as [`Store::now`] has it.
    pub planned_at: i64,
    pub previous: Option<Plan>,
}

impl Store {
    pub async fn pull_state(&self, key: PullKey) -> Result<PullState> {
        let sql = "SELECT state FROM pulls WHERE repository_id = $1 AND pull = $2";
        Ok(self.documents(sql, key).await?.pop().unwrap_or_default())
    }

    pub async fn latest_plan(&self, key: PullKey) -> Result<Option<LatestPlan>> {
        let sql = "SELECT latest FROM pulls
                   WHERE repository_id = $1 AND pull = $2 AND latest IS NOT NULL";
        Ok(self.documents(sql, key).await?.pop())
    }

    /// The open pull requests that have a plan, the newest first.
    pub async fn planned_pulls(&self, repository: i64) -> Result<Vec<i64>> {
        let pulls = sqlx::query_scalar(
            "SELECT DISTINCT pull FROM pull_stacks WHERE repository_id = $1 ORDER BY pull DESC",
        );
        Ok(pulls.bind(repository).fetch_all(self.pool()).await?)
    }

    /// The repository's other open pull requests whose plans have the stack.
    pub async fn also_planning(&self, key: PullKey, stack: &StackKey) -> Result<Vec<i64>> {
        let pulls = sqlx::query_scalar(
            "SELECT pull FROM pull_stacks WHERE repository_id = $1 AND pull <> $2 AND stack = $3",
        );
        let pulls = pulls.bind(key.repository).bind(key.number).bind(stack.to_string());
        Ok(pulls.fetch_all(self.pool()).await?)
    }

    /// With no `latest`, the stored plan stays.
    pub async fn save_pull(
        &self,
        lease: &Lease,
        key: PullKey,
        state: &PullState,
        latest: Option<&LatestPlan>,
    ) -> Result<()> {
        let save = sqlx::query(self.timed(
            "INSERT INTO pulls (repository_id, pull, state, latest, closed, updated_at)
             VALUES ($1, $2, $3, NULLIF($4, ''), $5, {now})
             ON CONFLICT (repository_id, pull) DO UPDATE
             SET state = excluded.state, latest = COALESCE(excluded.latest, pulls.latest),
                 closed = excluded.closed, updated_at = excluded.updated_at",
        ))
        .bind(key.repository)
        .bind(key.number)
        .bind(serde_json::to_string(state)?)
        .bind(latest.map(serde_json::to_string).transpose()?.unwrap_or_default())
        .bind(i64::from(state.closed));
        let mut tx = self.fenced(lease).await?;
        save.execute(&mut *tx).await?;
        if latest.is_some() || state.closed {
            let forget = "DELETE FROM pull_stacks WHERE repository_id = $1 AND pull = $2";
            sqlx::query(forget).bind(key.repository).bind(key.number).execute(&mut *tx).await?;
        }
        for member in latest.filter(|_| !state.closed).map_or(&[][..], |it| &it.plan.members) {
            sqlx::query("INSERT INTO pull_stacks VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
                .bind(key.repository)
                .bind(key.number)
                .bind(member.stack.to_string())
                .execute(&mut *tx)
                .await?;
        }
        Ok(tx.commit().await?)
    }

    /// Forgets the pull requests that are closed, and were last touched before `before`.
    pub async fn prune_plans(&self, before: i64) -> Result<()> {
        let old = "(repository_id, pull) IN
                   (SELECT repository_id, pull FROM pulls WHERE closed = 1 AND updated_at < $1)";
        let executions = format!(
            "DELETE FROM executions WHERE job_id IN (SELECT job_id FROM applies WHERE {old})"
        );
        let others = PRUNED.map(|table| format!("DELETE FROM {table} WHERE {old}"));
        let mut tx = self.begin().await?;
        for sql in [executions].into_iter().chain(others) {
            sqlx::query(AssertSqlSafe(sql)).bind(before).execute(&mut *tx).await?;
        }
        Ok(tx.commit().await?)
    }

    /// `sql` selects one column of JSON by repository and pull request.
    pub(super) async fn documents<T: DeserializeOwned>(
        &self,
        sql: &'static str,
        key: PullKey,
    ) -> Result<Vec<T>> {
        let rows = sqlx::query_scalar(sql).bind(key.repository).bind(key.number);
        parse_all(&rows.fetch_all(self.pool()).await?)
    }
}

pub(super) fn parse_all<T: DeserializeOwned>(rows: &[String]) -> Result<Vec<T>> {
    rows.iter().map(|row| serde_json::from_str(row).context("reading a stored row")).collect()
}
