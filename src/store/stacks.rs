//! What was last applied to each stack, and what the last drift check found there.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::to_string as to_json;

use super::sql::Statement;
use super::{JobStore, Store};
use crate::model::deployment::PastOperation;
use crate::model::{Address, CommitSha, Login, MemberName, PullNumber, StackKey};

/// One thing that is known of a stack. It holds names, and no values.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackRecord {
    pub stack: StackKey,
    pub member: MemberName,
    pub environment: String,
    pub fact: StackFact,
}

/// What a [`StackRecord`] says. Only the last of each kind is kept.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::AsRefStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum StackFact {
    Applied(StackApply),
    /// It was executed, and did not end as applied.
    Failed(StackApply),
    Checked(StackCheck),
}

/// An apply that executed a stack.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackApply {
    pub pull: PullNumber,
    pub commit: CommitSha,
    pub by: Login,
    /// It was to delete the stack.
    pub deletes: bool,
    /// CloudFormation's status after a failure, where that is known.
    pub status: Option<String>,
}

/// What a drift check found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StackCheck {
    /// The resources that were changed or deleted outside CloudFormation.
    pub by_hand: Vec<Address>,
    /// The stack is not as its branch's files say.
    pub differs: bool,
    /// Something could not be checked.
    pub incomplete: bool,
    /// AWS said that there is no such stack.
    pub absent: bool,
    /// The last operation that completed, whoever started it.
    pub applied: Option<PastOperation>,
}

impl JobStore {
    /// Stores what this job's apply did. A later attempt at the job leaves the first one's time.
    pub async fn record_applies(&self, repository: i64, records: &[StackRecord]) -> Result<()> {
        let now = self.store.now().await?;
        let writes = records.iter().map(|record| self.put(repository, now, record));
        self.store.write(&self.permit, writes.collect::<Result<_>>()?).await
    }

    /// Stores what a drift check found that `began` then. One that `is_whole` has seen every stack
    /// that the repository still has, so the earlier checks of others are forgotten.
    pub async fn record_checks(
        &self,
        repository: i64,
        began: i64,
        records: &[StackRecord],
        is_whole: bool,
    ) -> Result<()> {
        let sql = "DELETE FROM stack_records WHERE repository_id = $1 AND kind = 'checked'";
        let forget = is_whole.then(|| Ok(self.store.statement(sql, &[&repository])));
        let puts = records.iter().map(|record| self.put(repository, began, record));
        let writes = forget.into_iter().chain(puts).collect::<Result<_>>()?;
        self.store.write(&self.permit, writes).await
    }

    /// Stores the status in which a recovery has left a stack whose last apply failed.
    pub async fn record_recovery(&self, stack: &StackKey, status: &str) -> Result<()> {
        let (stack, sql) = (stack.to_string(), "SELECT record FROM stack_records WHERE stack = $1");
        for mut record in self.store.json::<StackRecord>(sql, &[&stack]).await? {
            let StackFact::Failed(apply) = &mut record.fact else { continue };
            apply.status = Some(status.to_owned());
            let sql = "UPDATE stack_records SET record = $2 WHERE stack = $1 AND kind = 'failed'";
            self.write(sql, &[&stack, &to_json(&record)?]).await?;
        }
        Ok(())
    }

    fn put(&self, repository: i64, at: i64, record: &StackRecord) -> Result<Statement> {
        let sql =
            "INSERT INTO stack_records (stack, kind, repository_id, job_id, happened_at, record)
                   VALUES ($1, $2, $3, $4, $5, $6)
                   ON CONFLICT (stack, kind) DO UPDATE
                   SET repository_id = $3, job_id = $4, happened_at = $5, record = $6
                   WHERE stack_records.job_id <> $4 OR $2 = 'checked'";
        let (stack, kind, json) =
            (record.stack.to_string(), record.fact.as_ref(), to_json(record)?);
        Ok(self.store.statement(sql, &[&stack, &kind, &repository, &self.permit.job, &at, &json]))
    }
}

impl Store {
    /// All that a repository's jobs have recorded, each with its time in milliseconds.
    pub async fn stack_records(&self, repository: i64) -> Result<Vec<(i64, StackRecord)>> {
        let sql = "SELECT happened_at, record FROM stack_records WHERE repository_id = $1";
        let read = |(at, json): (i64, String)| Ok((at, serde_json::from_str(&json)?));
        self.rows(sql, &[&repository]).await?.into_iter().map(read).collect()
    }
}
