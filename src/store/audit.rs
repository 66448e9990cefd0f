//! Who approved and applied which digest. Lines are only ever added.

use anyhow::Result;

use super::sql::Statement;
use super::{PullStore, Store};
use crate::model::{Digest, Login, MemberName, PullNumber};

/// One thing that someone did, for the audit log.
#[derive(Debug, Clone, Default, PartialEq, Eq, sqlx::FromRow)]
pub struct AuditEntry {
    pub actor: String,
    /// A verb, such as `approved`.
    pub action: String,
    /// Empty, as `digest` is, where the action is on the whole pull request.
    pub member: String,
    pub digest: String,
    pub detail: String,
}

impl AuditEntry {
    pub fn new(actor: &Login, action: &str) -> Self {
        Self { actor: actor.to_string(), action: action.to_owned(), ..Self::default() }
    }

    pub fn of(self, member: &MemberName, digest: Option<Digest>) -> Self {
        let digest = digest.map(String::from).unwrap_or_default();
        Self { member: member.to_string(), digest, ..self }
    }

    pub fn noting(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }
}

/// An entry as the audit log has it.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct AuditLine {
    pub sequence: i64,
    /// Milliseconds since the epoch.
    pub at: i64,
    #[sqlx(try_from = "i64")]
    pub pull: PullNumber,
    #[sqlx(flatten)]
    pub entry: AuditEntry,
}

impl PullStore<'_> {
    pub async fn audit(&self, entry: AuditEntry) -> Result<()> {
        self.write(vec![self.audit_line(&self.permit.job, &entry)]).await
    }

    /// One cause adds one line for each action and member, however often it is tried.
    pub(super) fn audit_line(&self, cause: &str, entry: &AuditEntry) -> Statement {
        let AuditEntry { actor, action, member, digest, detail } = entry;
        self.statement(
            "INSERT INTO audit (repository_id, pull, id, sequence, happened_at, actor, action,
                                member, digest, detail)
             VALUES ($1, $2, $3,
                 (SELECT COALESCE(MAX(sequence), 0) + 1 FROM audit WHERE repository_id = $1),
                 {now}, $4, $5, $6, $7, $8)
             ON CONFLICT DO NOTHING",
            &[&format!("{cause}/{action}/{member}"), actor, action, member, digest, detail],
        )
    }
}

impl Store {
    /// Reads up to `limit` lines whose sequence numbers are below `before`, the newest first.
    pub async fn audit_log(&self, repo: i64, before: i64, limit: i64) -> Result<Vec<AuditLine>> {
        let sql = "SELECT sequence, happened_at AS at, pull, actor, action, member, digest, detail
                   FROM audit WHERE repository_id = $1 AND sequence < $2
                   ORDER BY sequence DESC, id LIMIT $3";
        self.rows(sql, &[&repo, &before, &limit]).await
    }
}
