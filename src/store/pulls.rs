//! What is remembered of a pull request from one job to the next.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;

use super::{Store, WritePermit};
use crate::model::{
    CommitSha, Digest, MemberName, Plan, PullNumber, Receipt, StackKey, source_stacks,
};

/// The tables that retention empties. Locks and the audit log stay.
const PRUNED: [&str; 8] =
    ["replies", "plans", "specs", "words", "pushes", "applies", "apply_events", "pulls"];

/// Names a pull request in any repository.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PullKey {
    pub repository: i64,
    pub number: PullNumber,
}

/// A pull request's stored state. Only the job that heads its queue writes this.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PullState {
    pub comment: PlanComment,
    /// Planned whatever differs: what `/plan` added, and every plan that was partly applied.
    pub selected: BTreeSet<MemberName>,
    /// The plan of an apply that has not ended, which may have executed something.
    pub applying: BTreeSet<MemberName>,
    /// The commit of a fork that someone with write access had planned.
    pub vetted: Option<CommitSha>,
    /// A plan or an apply began after the latest plan was saved.
    pub outdated: bool,
    /// The latest plan's status and check run are posted.
    pub reported: bool,
    /// The default branch's commit, as last seen while the pull request was open.
    pub rules: Option<CommitSha>,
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

impl PlanComment {
    /// Records that `body` is about to be written, so that any of these texts may be there.
    pub fn begin_write(&mut self, body: &str, hashes: impl IntoIterator<Item = Digest>) {
        self.hashes.extend(hashes);
        (self.body, self.settled) = (body.to_owned(), false);
    }

    /// Records GitHub's answer to a write.
    pub fn confirm_write(&mut self, id: i64, body: String, hashes: BTreeSet<Digest>, at: i64) {
        *self = Self { id: Some(id), body, hashes, written_at: at, settled: true, ..*self };
    }

    /// Records that an alteration has been undone and reported.
    pub fn end_alteration(&mut self, since: i64, until: i64) {
        (self.altered_since, self.voided) = (None, Some((since, until)));
    }
}

/// The last plan that was made for a pull request.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LatestPlan {
    pub plan: Plan,
    pub commit: CommitSha,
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
    pub async fn planned_pulls(&self, repository: i64) -> Result<Vec<PullNumber>> {
        let pulls = sqlx::query_scalar(
            "SELECT DISTINCT pull FROM pull_stacks WHERE repository_id = $1 ORDER BY pull DESC",
        );
        let numbers = pulls.bind(repository).fetch_all(self.pool()).await?;
        Ok(numbers.into_iter().map(PullNumber).collect())
    }

    /// The repository's open pull requests whose plans have the stack, or read a value from it.
    pub async fn pulls_planning(
        &self,
        repository: i64,
        stack: &StackKey,
    ) -> Result<Vec<PullNumber>> {
        let pulls = sqlx::query_scalar(
            "SELECT pull FROM pull_stacks WHERE repository_id = $1 AND stack = $2",
        );
        let numbers = pulls.bind(repository).bind(stack.to_string()).fetch_all(self.pool()).await?;
        Ok(numbers.into_iter().map(PullNumber).collect())
    }

    /// Stores the state, and the latest plan. With no `latest`, the stored plan stays.
    pub async fn save_pull(
        &self,
        permit: &WritePermit,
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
        .bind(key.number.0)
        .bind(serde_json::to_string(state)?)
        .bind(latest.map(serde_json::to_string).transpose()?.unwrap_or_default())
        .bind(i64::from(state.closed));
        let mut tx = self.fenced(permit).await?;
        save.execute(&mut *tx).await?;
        if latest.is_some() || state.closed {
            let forget = "DELETE FROM pull_stacks WHERE repository_id = $1 AND pull = $2";
            sqlx::query(forget).bind(key.repository).bind(key.number.0).execute(&mut *tx).await?;
        }
        let members = latest.filter(|_| !state.closed).map_or(&[][..], |it| &it.plan.members);
        let sources = source_stacks(members);
        for stack in members.iter().map(|member| &member.stack).chain(&sources) {
            sqlx::query(
                "INSERT INTO pull_stacks (repository_id, pull, stack, is_source)
                 VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
            )
            .bind(key.repository)
            .bind(key.number.0)
            .bind(stack.to_string())
            .bind(i64::from(sources.contains(stack)))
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
        let rows = sqlx::query_scalar(sql).bind(key.repository).bind(key.number.0);
        parse_all(&rows.fetch_all(self.pool()).await?)
    }
}

pub(super) fn parse_all<T: DeserializeOwned>(rows: &[String]) -> Result<Vec<T>> {
    rows.iter().map(|row| serde_json::from_str(row).context("reading a stored row")).collect()
}
