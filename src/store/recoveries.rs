//! The record of a `/recover`: what was authorized, and how it ended.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{AuditEntry, PullStore};
use crate::gate::ClearedRecovery;
use crate::model::recovery::RecoveryEnd;
use crate::model::{CommitSha, Login};

/// A recovery that the gate has allowed, stored before the stack is locked or touched.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RecoveryRecord {
    /// Who said `/recover`.
    pub login: Login,
    /// The default branch's commit, whose environments it uses.
    pub rules: CommitSha,
    pub cleared: ClearedRecovery,
    /// The request's idempotency token.
    pub token: String,
    /// The pull request held the stack's lock already, and so keeps it afterwards.
    pub keeps_lock: bool,
    pub end: Option<RecoveryEnd>,
}

impl PullStore<'_> {
    /// The recovery that an earlier attempt at this job was allowed, if any.
    pub async fn recovery_record(&self) -> Result<Option<RecoveryRecord>> {
        let sql = "SELECT recovery FROM recoveries WHERE job_id = $1";
        Ok(self.store.json(sql, &[&self.permit.job]).await?.pop())
    }

    pub async fn save_recovery(&self, record: &RecoveryRecord, audit: &AuditEntry) -> Result<()> {
        let sql = "INSERT INTO recoveries (repository_id, pull, job_id, recovery)
                   VALUES ($1, $2, $3, $4)
                   ON CONFLICT (job_id) DO UPDATE SET recovery = excluded.recovery";
        let save = self.statement(sql, &[&self.permit.job, &serde_json::to_string(record)?]);
        self.write(vec![save, self.audit_line(&self.permit.job, audit)]).await
    }
}
