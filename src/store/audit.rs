//! Who approved and applied which digest. Lines are only ever added.

use anyhow::Result;
use sqlx::AssertSqlSafe;

use super::sql::{SqlBindings, Statement, decode};
use super::{PullStore, Store};
use crate::model::{Digest, Login, MemberName, PullNumber};

/// The action of a line that says why an approval of the same cause and member does not count.
pub const NOT_COUNTED: &str = "did not count";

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

    /// Something that stackgate decided by itself.
    pub fn by_stackgate(action: &str) -> Self {
        Self::new(&"stackgate".into(), action)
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
    /// Unique within its pull request.
    pub id: String,
    pub sequence: i64,
    /// Milliseconds since the epoch.
    pub at: i64,
    #[sqlx(try_from = "i64")]
    pub pull: PullNumber,
    #[sqlx(flatten)]
    pub entry: AuditEntry,
    /// Of an approval: why the gate did not count it when it first weighed it.
    pub not_counted: Option<String>,
}

impl PullStore<'_> {
    pub async fn audit(&self, entry: AuditEntry) -> Result<()> {
        self.write(vec![self.audit_line(&self.permit.job, &entry)]).await
    }

    /// Adds lines about approval events, each with the id of its event.
    pub async fn audit_approvals(&self, entries: &[(&str, AuditEntry)]) -> Result<()> {
        self.write(entries.iter().map(|(id, entry)| self.audit_line(id, entry)).collect()).await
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
        let rest = "sequence < $2 ORDER BY sequence DESC, id LIMIT $3";
        self.audit_lines(rest, &[&repo, &before, &limit]).await
    }

    /// Reads up to `limit` lines that follow `last` and are not older than `since`, the oldest first.
    pub(super) async fn audit_after(
        &self,
        repo: i64,
        last: Option<&AuditLine>,
        since: i64,
        limit: i64,
    ) -> Result<Vec<AuditLine>> {
        let (sequence, pull, id) = last.map_or((0, 0, ""), |it| (it.sequence, it.pull.0, &it.id));
        let rest = "sequence >= $2 AND (sequence, pull, id) > ($2, $3, $4) AND happened_at >= $5
                    ORDER BY sequence, pull, id LIMIT $6";
        self.audit_lines(rest, &[&repo, &sequence, &pull, &id, &since, &limit]).await
    }

    /// Reads the lines of the repository `$1` that meet the `rest` of a statement.
    async fn audit_lines(
        &self,
        rest: &'static str,
        values: SqlBindings<'_>,
    ) -> Result<Vec<AuditLine>> {
        let sql = format!(
            "SELECT id, sequence, happened_at AS at, pull, actor, action, member, digest, detail,
                 (SELECT detail FROM audit AS remark
                  WHERE audit.action LIKE 'approved%'
                    AND remark.repository_id = audit.repository_id AND remark.pull = audit.pull
                    AND remark.id = REPLACE(audit.id, '/' || audit.action || '/', '/{NOT_COUNTED}/')
                 ) AS not_counted
             FROM audit WHERE repository_id = $1 AND {rest}"
        );
        decode(self.statement(AssertSqlSafe(sql), values).fetch_all(&self.pool).await?)
    }
}
