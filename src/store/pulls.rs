//! What is remembered of a pull request from one job to the next.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::to_string as to_json;
use sqlx::AssertSqlSafe;

use super::sql::{Bind, SqlBindings, Statement, bind};
use super::{IssueFindings, IssueRecord, PlanBuilds, Standing, Store, WatchedRuns, WritePermit};
use crate::budget::Overrun;
use crate::gate::FlagLimits;
use crate::github::Pull;
use crate::model::{
    CommitSha, Digest, MemberName, Plan, PullNumber, Receipt, StackKey, source_stacks,
};

/// The tables that retention empties. Locks and the audit log stay.
const PRUNED: [&str; 9] = [
    "replies",
    "plans",
    "specs",
    "words",
    "pushes",
    "applies",
    "apply_events",
    "recoveries",
    "pulls",
];

/// Names a pull request in any repository.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PullKey {
    pub repository: i64,
    pub number: PullNumber,
}

/// Two values: the repository's id and the number.
impl Bind for PullKey {
    fn bind(&self, statement: Statement) -> Statement {
        statement.bind(self.repository).bind(self.number.0)
    }
}

/// One pull request's rows, as one job reads and writes them.
#[derive(Clone, Copy)]
pub struct PullStore<'a> {
    pub store: &'a Store,
    pub permit: &'a WritePermit,
    pub key: PullKey,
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
    /// These stay locked until the pull request ends, so an issue has none.
    pub executed: BTreeSet<StackKey>,
    /// Stack ids.
    pub created: BTreeSet<String>,
    /// What its applies left for other members to read.
    pub receipts: Vec<Receipt>,
    /// The approving reviews that need no more explaining.
    pub explained: BTreeSet<String>,
    /// The approval events that the gate has weighed, so that the audit log has any that it did not count.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub weighed: BTreeSet<String>,
    /// What the comment says around the latest plan, once that is published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standing: Option<Standing>,
    /// The latest plan's digest when it last had something new to read. Filling holes leaves it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edition: Option<Digest>,
    /// Something was left for the merge to apply, so the merge commit gets the apply's status too.
    pub after_merge: bool,
    pub closed: bool,
    /// Set where it is an issue, and no pull request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issue: Option<IssueRecord>,
    /// The addresses that the plan comment shows as destructive, which are all that the flag allows.
    pub destructive: FlagLimits,
    pub watched: WatchedRuns,
    pub seen: Option<PullSighting>,
}

/// A pull request as GitHub last showed it, by which an older answer is known.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullSighting {
    /// GitHub's time of its last change, in seconds.
    pub at: i64,
    pub head: CommitSha,
    pub base: String,
    pub open: bool,
    pub draft: bool,
}

impl From<&Pull> for PullSighting {
    fn from(pull: &Pull) -> Self {
        let (head, base) = (pull.head.sha.clone(), pull.base.name.clone());
        Self {
            at: pull.updated_at.as_second(),
            head,
            base,
            open: pull.is_open(),
            draft: pull.draft,
        }
    }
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
    #[serde(default)]
    pub builds: PlanBuilds,
    /// Set where it is an issue's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issue: Option<IssueFindings>,
    /// Set where the commit was refused for being too much for a job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overrun: Option<Overrun>,
}

impl PullStore<'_> {
    /// Makes a statement in which `$1` and `$2` are the key, so that `values` start at `$3`.
    pub(super) fn statement(&self, sql: &'static str, values: SqlBindings) -> Statement {
        bind(self.store.statement(sql, &[&self.key]), values)
    }

    /// Runs the statements under the job's permit, all or none.
    pub(super) async fn write(&self, writes: Vec<Statement>) -> Result<()> {
        self.store.write(self.permit, writes).await
    }

    pub async fn state(&self) -> Result<PullState> {
        Ok(self.store.pull_state(self.key).await?.unwrap_or_default())
    }

    pub async fn latest_plan(&self) -> Result<Option<LatestPlan>> {
        self.store.latest_plan(self.key).await
    }

    /// Stores the state, and the latest plan. With no `latest`, the stored plan stays.
    pub async fn save(&self, state: &PullState, latest: Option<&LatestPlan>) -> Result<()> {
        let plan = latest.map(to_json).transpose()?.unwrap_or_default();
        let mut writes = vec![self.statement(
            "INSERT INTO pulls (repository_id, pull, state, latest, closed, updated_at)
             VALUES ($1, $2, $3, NULLIF($4, ''), $5, {now})
             ON CONFLICT (repository_id, pull) DO UPDATE
             SET state = excluded.state, latest = COALESCE(excluded.latest, pulls.latest),
                 closed = excluded.closed, updated_at = excluded.updated_at",
            &[&to_json(state)?, &plan, &i64::from(state.closed)],
        )];
        if latest.is_some() || state.closed {
            let sql = "DELETE FROM pull_stacks WHERE repository_id = $1 AND pull = $2";
            writes.push(self.statement(sql, &[]));
        }
        let members = latest.filter(|_| !state.closed).map_or(&[][..], |it| &it.plan.members);
        let sources = source_stacks(members);
        for stack in members.iter().map(|member| &member.stack).chain(&sources) {
            let sql = "INSERT INTO pull_stacks (repository_id, pull, stack, is_source)
                       VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
            let is_source = i64::from(sources.contains(stack));
            writes.push(self.statement(sql, &[&stack.to_string(), &is_source]));
        }
        self.write(writes).await
    }
}

impl Store {
    pub async fn latest_plan(&self, key: PullKey) -> Result<Option<LatestPlan>> {
        let sql = "SELECT latest FROM pulls
                   WHERE repository_id = $1 AND pull = $2 AND latest IS NOT NULL";
        Ok(self.json(sql, &[&key]).await?.pop())
    }

    /// The open pull requests that have a plan, the newest first.
    pub async fn planned_pulls(&self, repository: i64) -> Result<Vec<PullNumber>> {
        let sql =
            "SELECT DISTINCT pull FROM pull_stacks WHERE repository_id = $1 ORDER BY pull DESC";
        let rows = self.rows(sql, &[&repository]).await?;
        Ok(rows.into_iter().map(|(pull,)| PullNumber(pull)).collect())
    }

    /// The repository's open pull requests whose plans have the stack, or read a value from it.
    pub async fn pulls_planning(&self, repo: i64, stack: &StackKey) -> Result<Vec<PullNumber>> {
        let sql = "SELECT pull FROM pull_stacks WHERE repository_id = $1 AND stack = $2";
        let rows = self.rows(sql, &[&repo, &stack.to_string()]).await?;
        Ok(rows.into_iter().map(|(pull,)| PullNumber(pull)).collect())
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
}
