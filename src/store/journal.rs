//! The record of an apply: what was authorized, what was begun, and what happened.

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::to_string as to_json;

use super::sql::{Bind, Statement};
use super::{AuditEntry, JobStore, PullKey, PullStore, Store};
use crate::engine::{ApplyOutcome, Execution, Journal, PendingChangeSet};
use crate::gate::Authorization;
use crate::model::{CommitSha, Login, MemberPlan, ProgressEvent};

/// An apply that the gate has allowed, stored before anything is executed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ApplyRecord {
    /// Who said `/apply`, or merged.
    pub login: Login,
    pub commit: CommitSha,
    /// The default branch's commit, whose environments it uses.
    pub rules: CommitSha,
    /// After a merge, the default branch's commit before it, if that has policies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_rules: Option<CommitSha>,
    pub authorization: Authorization,
    pub end: Option<ApplyEnd>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emergency: Option<EmergencyRecord>,
}

/// The emergency that stood in for an apply's approvals.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct EmergencyRecord {
    pub reason: String,
    /// The id of the comment that declared it.
    pub comment: i64,
    /// The number of the issue for its review.
    pub review: Option<i64>,
    /// GitHub may have been asked to open that issue.
    pub review_requested: bool,
}

/// How an apply ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(from = "StoredEnd")]
pub struct ApplyEnd {
    /// To put in the plan in place of their old selves.
    pub members: Vec<MemberPlan>,
    pub verdict: ApplyOutcome,
    /// Why it stopped early, as a sentence.
    pub stopped: Option<String>,
}

/// An [`ApplyEnd`] as any release has stored it. The first had `refused` in place of `verdict`.
#[derive(Deserialize)]
struct StoredEnd {
    members: Vec<MemberPlan>,
    verdict: Option<ApplyOutcome>,
    #[serde(default)]
    refused: bool,
    stopped: Option<String>,
}

impl From<StoredEnd> for ApplyEnd {
    fn from(StoredEnd { members, verdict, refused, stopped }: StoredEnd) -> Self {
        let judge = if refused { ApplyOutcome::of_refusal } else { ApplyOutcome::of_run };
        Self { verdict: verdict.unwrap_or_else(|| judge(&members)), members, stopped }
    }
}

/// One stored step of the progress of an apply.
#[derive(Debug, Clone)]
pub struct ApplyEvent {
    /// Grows across a pull request's applies.
    pub sequence: i64,
    /// Milliseconds since the epoch.
    pub at: i64,
    pub event: ProgressEvent,
}

impl PullStore<'_> {
    /// The apply that an earlier attempt at this job was allowed, if any.
    pub async fn apply_record(&self) -> Result<Option<ApplyRecord>> {
        let sql = "SELECT apply FROM applies WHERE job_id = $1";
        Ok(self.store.json(sql, &[&self.permit.job]).await?.pop())
    }

    pub async fn save_apply(&self, record: &ApplyRecord, audit: &[AuditEntry]) -> Result<()> {
        let sql = "INSERT INTO applies (repository_id, pull, job_id, apply) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (job_id) DO UPDATE SET apply = excluded.apply";
        let mut writes = vec![self.statement(sql, &[&self.permit.job, &to_json(record)?])];
        writes.extend(audit.iter().map(|entry| self.audit_line(&self.permit.job, entry)));
        self.write(writes).await
    }

    /// Stores the progress of an apply, and forgets that of the pull request's earlier ones.
    pub async fn add_events(&self, events: &[ProgressEvent]) -> Result<()> {
        let mut writes = Vec::new();
        for event in events {
            writes.push(self.statement(
                "INSERT INTO apply_events (repository_id, pull, sequence, job_id, happened_at, event)
                 VALUES ($1, $2,
                     (SELECT COALESCE(MAX(sequence), 0) + 1 FROM apply_events
                      WHERE repository_id = $1 AND pull = $2), $3, {now}, $4)",
                &[&self.permit.job, &to_json(event)?],
            ));
        }
        let sql =
            "DELETE FROM apply_events WHERE repository_id = $1 AND pull = $2 AND job_id <> $3";
        writes.push(self.statement(sql, &[&self.permit.job]));
        self.write(writes).await
    }
}

impl Store {
    /// Whether an apply or a recovery has been authorized, and its job has not ended.
    pub async fn is_applying(&self, key: PullKey) -> Result<bool> {
        let sql = "SELECT COUNT(*) FROM jobs WHERE finished_at IS NULL AND id IN (
                       SELECT job_id FROM applies WHERE repository_id = $1 AND pull = $2
                       UNION SELECT job_id FROM recoveries WHERE repository_id = $1 AND pull = $2)";
        self.row(sql, &[&key]).await.map(|(count,): (i64,)| count > 0)
    }

    /// Reads the first thousand events of the last apply after the sequence number `after`.
    pub async fn apply_events(&self, key: PullKey, after: i64) -> Result<Vec<ApplyEvent>> {
        let sql = "SELECT sequence, happened_at, event FROM apply_events
                   WHERE repository_id = $1 AND pull = $2 AND sequence > $3
                   ORDER BY sequence LIMIT 1000";
        let event = |(sequence, at, event): (i64, i64, String)| {
            Ok(ApplyEvent { sequence, at, event: serde_json::from_str(&event)? })
        };
        self.rows(sql, &[&key, &after]).await?.into_iter().map(event).collect()
    }

    pub async fn forget_change_set(&self, change_set: &str) -> Result<()> {
        self.run(REMOVE_PENDING, &[&change_set]).await.map(drop)
    }
}

const REMOVE_PENDING: &str = "DELETE FROM litter WHERE change_set = $1";

/// The engine's journal for one job. Every write that lets the engine act needs the job's permit.
#[async_trait]
impl Journal for JobStore {
    async fn add_pending(&self, pending: &PendingChangeSet) -> Result<()> {
        let sql = "INSERT INTO litter (change_set, job_id, litter) VALUES ($1, $2, $3)
                   ON CONFLICT (change_set) DO UPDATE SET litter = excluded.litter";
        self.write(sql, &[&pending.change_set, &self.permit.job, &to_json(pending)?]).await
    }

    async fn remove_pending(&self, change_set: &str) -> Result<()> {
        self.store.forget_change_set(change_set).await
    }

    async fn pending(&self) -> Result<Vec<PendingChangeSet>> {
        self.store.json("SELECT litter FROM litter WHERE job_id = $1", &[&self.permit.job]).await
    }

    async fn begin(&self, execution: &Execution) -> Result<()> {
        let sql =
            "INSERT INTO executions (job_id, member, step, execution) VALUES ($1, $2, $3, $4)";
        let add = self.store.statement(sql, &[&self.permit.job, execution, &to_json(execution)?]);
        let mut tx = self.store.fenced(&self.permit).await?;
        let added = add.execute(&mut *tx).await;
        added.with_context(|| format!("recording the execution of `{}`", execution.member.name))?;
        if let Some(pending) = &execution.change_set {
            sqlx::query(REMOVE_PENDING).bind(&pending.change_set).execute(&mut *tx).await?;
        }
        Ok(tx.commit().await?)
    }

    async fn finish(&self, execution: &Execution) -> Result<()> {
        let sql =
            "UPDATE executions SET execution = $4 WHERE job_id = $1 AND member = $2 AND step = $3";
        self.write(sql, &[&self.permit.job, execution, &to_json(execution)?]).await
    }

    async fn withdraw(&self, execution: &Execution) -> Result<()> {
        let sql = "DELETE FROM executions WHERE job_id = $1 AND member = $2 AND step = $3";
        self.write(sql, &[&self.permit.job, execution]).await
    }

    async fn executions(&self) -> Result<Vec<Execution>> {
        let sql = "SELECT execution FROM executions WHERE job_id = $1";
        self.store.json(sql, &[&self.permit.job]).await
    }
}

/// Two values, which name it within its job: the member and the step.
impl Bind for Execution {
    fn bind(&self, statement: Statement) -> Statement {
        statement.bind(self.member.name.as_str()).bind(self.step.as_str())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Status;

    #[test]
    fn an_end_that_was_stored_without_a_verdict_is_given_one() {
        use Status::*;

        use crate::model::{Action, Entry};
        for (refused, statuses, verdict) in [
            (true, [Paused, Failed], ApplyOutcome::PlanChanged),
            (true, [Failed, Blocked], ApplyOutcome::PlanningFailed),
            (false, [Applied, Applied], ApplyOutcome::Applied),
            (false, [Applied, Paused], ApplyOutcome::Paused),
            (false, [Failed, Paused], ApplyOutcome::Failed),
            (false, [Applied, Planned], ApplyOutcome::Failed),
        ] {
            let members = statuses.map(|status| {
                let entries = vec![Entry::new("Topic", "AWS::SNS::Topic", Action::Update)];
                let mut stored = json!(crate::render::tests::plans::listing("app", entries));
                stored["status"] = json!(status);
                stored
            });
            let stored = json!({"members": members, "refused": refused, "stopped": null});
            let end: ApplyEnd = serde_json::from_value(stored).unwrap();
            let again: ApplyEnd = serde_json::from_value(json!(end)).unwrap();
            assert_eq!([end.verdict, again.verdict], [verdict; 2], "{statuses:?}");
        }
    }
}
