//! The audit log as JSON lines. Their names are a contract: add to them, but rename none.

use anyhow::Result;
use futures::{Stream, stream};
use jiff::Timestamp;
use serde::Serialize;

use super::{AuditLine, Store};
use crate::github::Repo;
use crate::model::PullNumber;

/// No connection to the database is held while a slow reader takes these.
const LINES_AT_ONCE: i64 = 500;

/// A repository that has an audit log.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct AuditedRepository {
    pub id: i64,
    /// `None` until a release that keeps names has run a job for it.
    pub name: Option<String>,
}

#[derive(Serialize)]
struct ExportedLine<'a> {
    id: String,
    time: Timestamp,
    repository: Option<&'a str>,
    repository_id: i64,
    number: PullNumber,
    actor: Option<&'a str>,
    action: &'a str,
    member: Option<&'a str>,
    digest: Option<&'a str>,
    detail: Option<&'a str>,
    not_counted: Option<&'a str>,
}

impl AuditedRepository {
    fn json_line(&self, line: &AuditLine) -> Result<String> {
        fn given(text: &str) -> Option<&str> {
            Some(text).filter(|text| !text.is_empty())
        }
        let exported = ExportedLine {
            id: format!("{}/{}/{}", self.id, line.pull, line.id),
            time: Timestamp::from_millisecond(line.at)?,
            repository: self.name.as_deref(),
            repository_id: self.id,
            number: line.pull,
            actor: given(&line.entry.actor),
            action: &line.entry.action,
            member: given(&line.entry.member),
            digest: given(&line.entry.digest),
            detail: given(&line.entry.detail),
            not_counted: line.not_counted.as_deref(),
        };
        Ok(serde_json::to_string(&exported)? + "\n")
    }
}

impl Store {
    /// Notes what a repository is called, since the audit log has only its id.
    pub async fn name_repository(&self, repository: &Repo) -> Result<()> {
        let sql = "INSERT INTO repositories (id, name) VALUES ($1, $2)
                   ON CONFLICT (id) DO UPDATE SET name = $2 WHERE repositories.name <> $2";
        self.run(sql, &[&repository.id, &repository.full_name]).await.map(drop)
    }

    /// The repositories that have had a job or have an audit log, by id.
    pub async fn audited_repositories(&self) -> Result<Vec<AuditedRepository>> {
        let sql = "SELECT known.id, repositories.name
                   FROM (SELECT repository_id AS id FROM audit UNION SELECT id FROM repositories) AS known
                   LEFT JOIN repositories ON repositories.id = known.id ORDER BY known.id";
        self.rows(sql, &[]).await
    }

    /// Gives a repository's lines from the time `since` on, the oldest first, several in each item.
    pub fn export_audit(
        self,
        repository: AuditedRepository,
        since: Timestamp,
    ) -> impl Stream<Item = Result<String>> {
        let start = (self, repository, None::<AuditLine>);
        stream::try_unfold(start, move |(store, repository, last)| async move {
            let (id, since) = (repository.id, since.as_millisecond());
            let mut lines = store.audit_after(id, last.as_ref(), since, LINES_AT_ONCE).await?;
            let text = lines.iter().map(|line| repository.json_line(line));
            let text = text.collect::<Result<String>>()?;
            Ok(lines.pop().map(|last| (text, (store, repository, Some(last)))))
        })
    }
}
