//! The plans that a pull request was shown, what people said of them, and who pushed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::to_string as to_json;

use super::{AuditEntry, PullStore};
use crate::gate::{ApprovalEvent, PublishedPlan};
use crate::model::{CommitSha, Digest, FindingIds, Login, MemberName, MemberPlan, Spec};

/// Who moved a pull request's head, and from where to where.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, sqlx::FromRow)]
pub struct PushRecord {
    #[sqlx(try_from = "String")]
    pub login: Login,
    /// All zeros where the push made the branch.
    #[sqlx(rename = "before_commit", try_from = "String")]
    pub before: CommitSha,
    #[sqlx(rename = "after_commit", try_from = "String")]
    pub after: CommitSha,
}

/// The `members` column of a published plan.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Listed {
    Members(BTreeMap<MemberName, Digest>),
    WithFindings(BTreeMap<MemberName, Digest>, FindingIds),
}

impl PullStore<'_> {
    /// Stores a plan, with the specs of its `members`, before it is shown, and again with GitHub's
    /// time once it is. The first time stays.
    pub async fn add_published(&self, members: &[MemberPlan], plan: &PublishedPlan) -> Result<()> {
        let sql = "INSERT INTO plans (repository_id, pull, digest, commit_id, members, shown_at)
                   VALUES ($1, $2, $3, $4, $5, NULLIF($6, -1))
                   ON CONFLICT (repository_id, pull, digest, commit_id) DO UPDATE
                   SET members = excluded.members,
                       shown_at = COALESCE(plans.shown_at, excluded.shown_at)";
        let (digest, commit) = (plan.digest.to_string(), plan.commit.as_str());
        let listed = match plan.findings.is_empty() {
            true => Listed::Members(plan.members.clone()),
            false => Listed::WithFindings(plan.members.clone(), plan.findings.clone()),
        };
        let (digests, at) = (to_json(&listed)?, plan.at.unwrap_or(-1));
        let mut writes = vec![self.statement(sql, &[&digest, &commit, &digests, &at])];
        for spec in members.iter().filter_map(MemberPlan::pending) {
            let sql = "INSERT INTO specs (repository_id, pull, digest, spec)
                       VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
            writes.push(self.statement(sql, &[&spec.digest().to_string(), &to_json(spec)?]));
        }
        self.write(writes).await
    }

    pub async fn published(&self) -> Result<Vec<PublishedPlan>> {
        let sql = "SELECT digest, commit_id, members, COALESCE(shown_at, -1) FROM plans
                   WHERE repository_id = $1 AND pull = $2";
        let plan = |(digest, commit, members, at): (String, String, String, i64)| {
            let (members, findings) = match serde_json::from_str(&members)? {
                Listed::Members(members) => (members, FindingIds::new()),
                Listed::WithFindings(members, findings) => (members, findings),
            };
            let (digest, at) = (digest.parse()?, (at >= 0).then_some(at));
            Ok(PublishedPlan { digest, commit: commit.into(), members, findings, at })
        };
        self.store.rows(sql, &[&self.key]).await?.into_iter().map(plan).collect()
    }

    /// The specs that someone has approved.
    pub async fn approved_specs(&self) -> Result<Vec<Spec>> {
        let sql = "SELECT spec FROM specs
                   WHERE repository_id = $1 AND pull = $2 AND EXISTS (
                       SELECT 1 FROM words WHERE repository_id = $1 AND pull = $2
                         AND word LIKE '%' || specs.digest || '%')";
        self.store.json(sql, &[&self.key]).await
    }

    /// Stores an event with its lines of the audit log, unless one of its id is there.
    pub async fn add_approval(&self, event: &ApprovalEvent, audit: &[AuditEntry]) -> Result<()> {
        let sql = "INSERT INTO words (repository_id, pull, id, sight, word)
                   VALUES ($1, $2, $3,
                       (SELECT COUNT(*) FROM words WHERE repository_id = $1 AND pull = $2), $4)
                   ON CONFLICT DO NOTHING";
        let mut writes = vec![self.statement(sql, &[&event.id, &to_json(event)?])];
        writes.extend(audit.iter().map(|entry| self.audit_line(&event.id, entry)));
        self.write(writes).await
    }

    /// Lists the approval events in order of first sight.
    pub async fn approval_events(&self) -> Result<Vec<ApprovalEvent>> {
        let sql = "SELECT word FROM words WHERE repository_id = $1 AND pull = $2 ORDER BY sight";
        self.store.json(sql, &[&self.key]).await
    }

    pub async fn add_push(&self, push: &PushRecord) -> Result<()> {
        let sql = "INSERT INTO pushes (repository_id, pull, login, before_commit, after_commit)
                   VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
        let (before, after) = (push.before.as_str(), push.after.as_str());
        self.store.run(sql, &[&self.key, &push.login.as_str(), &before, &after]).await.map(drop)
    }

    pub async fn pushes(&self) -> Result<BTreeSet<PushRecord>> {
        let sql = "SELECT login, before_commit, after_commit FROM pushes
                   WHERE repository_id = $1 AND pull = $2";
        self.store.rows(sql, &[&self.key]).await.map(BTreeSet::from_iter)
    }
}
