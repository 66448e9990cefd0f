//! The record of an apply: what was authorized, what was begun, and what happened.

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::pulls::parse_all;
use super::{AuditEntry, PullKey, Store, WritePermit};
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
    pub authorization: Authorization,
    pub end: Option<ApplyEnd>,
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

impl Store {
    pub async fn apply_record(&self, job: &str) -> Result<Option<ApplyRecord>> {
        let rows = sqlx::query_scalar("SELECT apply FROM applies WHERE job_id = $1").bind(job);
        Ok(parse_all(&rows.fetch_all(self.pool()).await?)?.pop())
    }

    pub async fn save_apply(
        &self,
        permit: &WritePermit,
        key: PullKey,
        record: &ApplyRecord,
        audit: &[AuditEntry],
    ) -> Result<()> {
        let save = sqlx::query(
            "INSERT INTO applies (job_id, repository_id, pull, apply)
             VALUES ($1, $2, $3, $4)
             ON CONFLICT (job_id) DO UPDATE SET apply = excluded.apply",
        );
        let save = save.bind(&permit.job).bind(key.repository).bind(key.number.0);
        let save = save.bind(serde_json::to_string(record)?);
        let mut tx = self.fenced(permit).await?;
        save.execute(&mut *tx).await?;
        self.audit_in(&mut tx, key, &permit.job, audit).await?;
        Ok(tx.commit().await?)
    }

    /// Whether an apply has been authorized, and its job has not ended.
    pub async fn is_applying(&self, key: PullKey) -> Result<bool> {
        let count = sqlx::query_scalar::<_, i64>(
            "SELECT COUNT(*) FROM applies JOIN jobs ON jobs.id = applies.job_id
             WHERE applies.repository_id = $1 AND applies.pull = $2 AND jobs.finished_at IS NULL",
        );
        Ok(count.bind(key.repository).bind(key.number.0).fetch_one(self.pool()).await? > 0)
    }

    /// Stores the progress of an apply, and forgets that of the pull request's earlier ones.
    pub async fn add_events(
        &self,
        permit: &WritePermit,
        key: PullKey,
        events: &[ProgressEvent],
    ) -> Result<()> {
        let mut tx = self.fenced(permit).await?;
        for event in events {
            sqlx::query(self.timed(
                "INSERT INTO apply_events (repository_id, pull, sequence, job_id, happened_at, event)
                 VALUES ($1, $2,
                     (SELECT COALESCE(MAX(sequence), 0) + 1 FROM apply_events
                      WHERE repository_id = $1 AND pull = $2), $3, {now}, $4)",
            ))
            .bind(key.repository)
            .bind(key.number.0)
            .bind(&permit.job)
            .bind(serde_json::to_string(event)?)
            .execute(&mut *tx)
            .await?;
        }
        let forget = sqlx::query(
            "DELETE FROM apply_events WHERE repository_id = $1 AND pull = $2 AND job_id <> $3",
        );
        forget.bind(key.repository).bind(key.number.0).bind(&permit.job).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// Reads the first thousand events of the last apply after the sequence number `after`.
    pub async fn apply_events(&self, key: PullKey, after: i64) -> Result<Vec<ApplyEvent>> {
        let rows = sqlx::query_as::<_, (i64, i64, String)>(
            "SELECT sequence, happened_at, event FROM apply_events
             WHERE repository_id = $1 AND pull = $2 AND sequence > $3 ORDER BY sequence LIMIT 1000",
        );
        let rows = rows.bind(key.repository).bind(key.number.0).bind(after);
        (rows.fetch_all(self.pool()).await?.into_iter())
            .map(|(sequence, at, event)| {
                Ok(ApplyEvent { sequence, at, event: serde_json::from_str(&event)? })
            })
            .collect()
    }

    pub fn journal(&self, permit: &WritePermit) -> JobJournal {
        JobJournal { store: self.clone(), permit: permit.clone() }
    }
}

/// The engine's journal for one job. Every write that lets the engine act needs the job's permit.
pub struct JobJournal {
    store: Store,
    permit: WritePermit,
}

const REMOVE_PENDING: &str = "DELETE FROM litter WHERE change_set = $1";

#[async_trait]
impl Journal for JobJournal {
    async fn add_pending(&self, pending: &PendingChangeSet) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO litter (change_set, job_id, litter)
             VALUES ($1, $2, $3)
             ON CONFLICT (change_set) DO UPDATE SET litter = excluded.litter",
        )
        .bind(&pending.change_set)
        .bind(&self.permit.job)
        .bind(serde_json::to_string(pending)?);
        self.store.write(&self.permit, query).await
    }

    async fn remove_pending(&self, change_set: &str) -> Result<()> {
        sqlx::query(REMOVE_PENDING).bind(change_set).execute(self.store.writer()).await?;
        Ok(())
    }

    async fn pending(&self) -> Result<Vec<PendingChangeSet>> {
        let rows = sqlx::query_scalar("SELECT litter FROM litter WHERE job_id = $1");
        parse_all(&rows.bind(&self.permit.job).fetch_all(self.store.pool()).await?)
    }

    async fn begin(&self, execution: &Execution) -> Result<()> {
        let member = &execution.member.name;
        let mut tx = self.store.fenced(&self.permit).await?;
        sqlx::query(
            "INSERT INTO executions (job_id, member, step, execution)
             VALUES ($1, $2, $3, $4)",
        )
        .bind(&self.permit.job)
        .bind(member.as_str())
        .bind(execution.step.as_str())
        .bind(serde_json::to_string(execution)?)
        .execute(&mut *tx)
        .await
        .with_context(|| format!("recording the execution of `{member}`"))?;
        if let Some(pending) = &execution.change_set {
            sqlx::query(REMOVE_PENDING).bind(&pending.change_set).execute(&mut *tx).await?;
        }
        Ok(tx.commit().await?)
    }

    async fn finish(&self, execution: &Execution) -> Result<()> {
        let query = sqlx::query(
            "UPDATE executions SET execution = $4 WHERE job_id = $1 AND member = $2 AND step = $3",
        )
        .bind(&self.permit.job)
        .bind(execution.member.name.as_str())
        .bind(execution.step.as_str())
        .bind(serde_json::to_string(execution)?);
        self.store.write(&self.permit, query).await
    }

    async fn withdraw(&self, execution: &Execution) -> Result<()> {
        let query =
            sqlx::query("DELETE FROM executions WHERE job_id = $1 AND member = $2 AND step = $3")
                .bind(&self.permit.job)
                .bind(execution.member.name.as_str())
                .bind(execution.step.as_str());
        self.store.write(&self.permit, query).await
    }

    async fn executions(&self) -> Result<Vec<Execution>> {
        let rows = sqlx::query_scalar("SELECT execution FROM executions WHERE job_id = $1");
        parse_all(&rows.bind(&self.permit.job).fetch_all(self.store.pool()).await?)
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
