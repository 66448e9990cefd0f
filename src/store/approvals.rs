//! The plans that a pull request was shown, what people said of them, and who pushed.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{AuditEntry, PullKey, Store, WritePermit};
use crate::gate::{ApprovalEvent, PublishedPlan};
use crate::model::{CommitSha, Login, MemberPlan, Spec};

/// Who moved a pull request's head, and from where to where.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PushRecord {
    pub login: Login,
    /// All zeros where the push made the branch.
    pub before: CommitSha,
    pub after: CommitSha,
}

impl Store {
    /// Stores a plan, with the specs of its `members`, before it is shown, and again with GitHub's
    /// time once it is. The first time stays.
    pub async fn add_published(
        &self,
        permit: &WritePermit,
        key: PullKey,
        members: &[MemberPlan],
        published: &PublishedPlan,
    ) -> Result<()> {
        let mut tx = self.fenced(permit).await?;
        sqlx::query(
            "INSERT INTO plans (repository_id, pull, digest, commit_id, members, shown_at)
             VALUES ($1, $2, $3, $4, $5, NULLIF($6, -1))
             ON CONFLICT (repository_id, pull, digest, commit_id) DO UPDATE
             SET members = excluded.members, shown_at = COALESCE(plans.shown_at, excluded.shown_at)",
        )
        .bind(key.repository)
        .bind(key.number.0)
        .bind(published.digest.to_string())
        .bind(published.commit.as_str())
        .bind(serde_json::to_string(&published.members)?)
        .bind(published.at.unwrap_or(-1))
        .execute(&mut *tx)
        .await?;
        let pending = members.iter().filter(|member| !member.is_settled());
        for spec in pending.filter_map(|member| member.spec()).collect::<Vec<_>>() {
            sqlx::query(
                "INSERT INTO specs (repository_id, pull, digest, spec)
                 VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
            )
            .bind(key.repository)
            .bind(key.number.0)
            .bind(spec.digest().to_string())
            .bind(serde_json::to_string(spec)?)
            .execute(&mut *tx)
            .await?;
        }
        Ok(tx.commit().await?)
    }

    pub async fn published(&self, key: PullKey) -> Result<Vec<PublishedPlan>> {
        let rows = sqlx::query_as::<_, (String, String, String, i64)>(
            "SELECT digest, commit_id, members, COALESCE(shown_at, -1) FROM plans
             WHERE repository_id = $1 AND pull = $2",
        );
        let rows = rows.bind(key.repository).bind(key.number.0).fetch_all(self.pool()).await?;
        rows.into_iter()
            .map(|(digest, commit, members, at)| {
                let (digest, members) = (digest.parse()?, serde_json::from_str(&members)?);
                Ok(PublishedPlan {
                    digest,
                    commit: commit.into(),
                    members,
                    at: (at >= 0).then_some(at),
                })
            })
            .collect()
    }

    /// The specs that someone has approved.
    pub async fn approved_specs(&self, key: PullKey) -> Result<Vec<Spec>> {
        let sql = "SELECT spec FROM specs
                   WHERE repository_id = $1 AND pull = $2 AND EXISTS (
                       SELECT 1 FROM words WHERE repository_id = $1 AND pull = $2
                         AND word LIKE '%' || specs.digest || '%')";
        self.documents(sql, key).await
    }

    /// Stores an event with its lines of the audit log, unless one of its id is there.
    pub async fn add_approval_event(
        &self,
        permit: &WritePermit,
        key: PullKey,
        event: &ApprovalEvent,
        audit: &[AuditEntry],
    ) -> Result<()> {
        let mut tx = self.fenced(permit).await?;
        sqlx::query(
            "INSERT INTO words (repository_id, pull, id, sight, word)
             VALUES ($1, $2, $3,
                 (SELECT COUNT(*) FROM words WHERE repository_id = $1 AND pull = $2), $4)
             ON CONFLICT DO NOTHING",
        )
        .bind(key.repository)
        .bind(key.number.0)
        .bind(&event.id)
        .bind(serde_json::to_string(event)?)
        .execute(&mut *tx)
        .await?;
        self.audit_in(&mut tx, key, &event.id, audit).await?;
        Ok(tx.commit().await?)
    }

    /// Lists the approval events in order of first sight.
    pub async fn approval_events(&self, key: PullKey) -> Result<Vec<ApprovalEvent>> {
        let sql = "SELECT word FROM words WHERE repository_id = $1 AND pull = $2 ORDER BY sight";
        self.documents(sql, key).await
    }

    pub async fn add_push(&self, key: PullKey, push: &PushRecord) -> Result<()> {
        sqlx::query(
            "INSERT INTO pushes (repository_id, pull, login, before_commit, after_commit)
             VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
        )
        .bind(key.repository)
        .bind(key.number.0)
        .bind(push.login.as_str())
        .bind(push.before.as_str())
        .bind(push.after.as_str())
        .execute(self.writer())
        .await?;
        Ok(())
    }

    pub async fn pushes(&self, key: PullKey) -> Result<BTreeSet<PushRecord>> {
        let rows = sqlx::query_as::<_, (String, String, String)>(
            "SELECT login, before_commit, after_commit FROM pushes
             WHERE repository_id = $1 AND pull = $2",
        );
        let rows = rows.bind(key.repository).bind(key.number.0).fetch_all(self.pool()).await?;
        Ok(rows
            .into_iter()
            .map(|(login, before, after)| PushRecord {
                login: login.into(),
                before: before.into(),
                after: after.into(),
            })
            .collect())
    }
}
