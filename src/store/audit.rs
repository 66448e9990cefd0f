//! Who approved and applied which digest. Lines are only ever added.

use anyhow::Result;

use super::{PullKey, Store, Tx, WritePermit};
use crate::model::{Digest, Login, MemberName, PullNumber};

/// One thing that someone did, for the audit log.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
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
#[derive(Debug, Clone)]
pub struct AuditLine {
    pub sequence: i64,
    /// Milliseconds since the epoch.
    pub at: i64,
    pub pull: PullNumber,
    pub entry: AuditEntry,
}

impl Store {
    pub async fn audit(&self, permit: &WritePermit, key: PullKey, entry: AuditEntry) -> Result<()> {
        let mut tx = self.fenced(permit).await?;
        self.audit_in(&mut tx, key, &permit.job, &[entry]).await?;
        Ok(tx.commit().await?)
    }

    /// One cause adds one line for each action and member, however often it is tried.
    pub(super) async fn audit_in(
        &self,
        tx: &mut Tx,
        key: PullKey,
        cause: &str,
        entries: &[AuditEntry],
    ) -> Result<()> {
        for AuditEntry { actor, action, member, digest, detail } in entries {
            let mut add = sqlx::query(self.timed(
                "INSERT INTO audit (repository_id, pull, id, sequence, happened_at, actor, action,
                                    member, digest, detail)
                 VALUES ($1, $2, $3,
                     (SELECT COALESCE(MAX(sequence), 0) + 1 FROM audit WHERE repository_id = $1),
                     {now}, $4, $5, $6, $7, $8)
                 ON CONFLICT DO NOTHING",
            ))
            .bind(key.repository)
            .bind(key.number.0)
            .bind(format!("{cause}/{action}/{member}"));
            for text in [actor, action, member, digest, detail] {
                add = add.bind(text);
            }
            add.execute(&mut **tx).await?;
        }
        Ok(())
    }

    /// Reads up to `limit` lines whose sequence numbers are below `before`, the newest first.
    pub async fn audit_log(
        &self,
        repository: i64,
        before: i64,
        limit: i64,
    ) -> Result<Vec<AuditLine>> {
        let rows = sqlx::query_as::<_, (i64, i64, i64, String, String, String, String, String)>(
            "SELECT sequence, happened_at, pull, actor, action, member, digest, detail FROM audit
             WHERE repository_id = $1 AND sequence < $2 ORDER BY sequence DESC, id LIMIT $3",
        );
        let rows = rows.bind(repository).bind(before).bind(limit).fetch_all(self.pool()).await?;
        let lines =
            rows.into_iter().map(|(sequence, at, pull, actor, action, member, digest, detail)| {
                let entry = AuditEntry { actor, action, member, digest, detail };
                AuditLine { sequence, at, pull: PullNumber(pull), entry }
            });
        Ok(lines.collect())
    }
}
