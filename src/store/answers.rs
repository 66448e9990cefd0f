//! CloudFormation's answers to a pull request's last change sets, which its next push may reuse.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::{PullStore, Store, millis};
use crate::model::{Digest, MemberName};

/// How long an answer is kept. Reusing it does not make it younger.
const ANSWER_LIFE: Duration = Duration::from_hours(24);

/// What the database has of one member's answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AnswerRow {
    Whole {
        key: Digest,
        text: String,
    },
    /// It may hold a secret, so it is in one replica's memory under this random ticket. It counts
    /// only while the row is there, so any replica can void it.
    Ticket(Digest),
}

impl PullStore<'_> {
    /// Reads the answers that are not too old.
    pub async fn answers(&self) -> Result<Vec<(MemberName, AnswerRow)>> {
        let sql = "SELECT member, answer_key, COALESCE(answer, '') FROM kept_answers
                   WHERE repository_id = $1 AND pull = $2 AND kept_at > {now} - $3";
        let rows = self.store.rows(sql, &[&self.key, &millis(ANSWER_LIFE)]).await?;
        let read = |(member, key, text): (String, String, String)| {
            let key = key.parse().ok()?;
            let row = match text.is_empty() {
                true => AnswerRow::Ticket(key),
                false => AnswerRow::Whole { key, text },
            };
            Some((member.as_str().into(), row))
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }

    /// Replaces each of these members' answers, or with `None` removes it.
    pub async fn set_answers(&self, answers: &[(MemberName, Option<AnswerRow>)]) -> Result<()> {
        let mut writes = Vec::new();
        for (member, row) in answers {
            let sql =
                "DELETE FROM kept_answers WHERE repository_id = $1 AND pull = $2 AND member = $3";
            writes.push(self.statement(sql, &[&member.as_str()]));
            let (key, text) = match row {
                Some(AnswerRow::Whole { key, text }) => (key, text.as_str()),
                Some(AnswerRow::Ticket(ticket)) => (ticket, ""),
                None => continue,
            };
            let sql = "INSERT INTO kept_answers (repository_id, pull, member, answer_key, answer, kept_at)
                       VALUES ($1, $2, $3, $4, NULLIF($5, ''), {now})";
            writes.push(self.statement(sql, &[&member.as_str(), &key.to_string(), &text]));
        }
        if writes.is_empty() { Ok(()) } else { self.write(writes).await }
    }

    pub async fn forget_answers(&self) -> Result<()> {
        let sql = "DELETE FROM kept_answers WHERE repository_id = $1 AND pull = $2";
        self.write(vec![self.statement(sql, &[])]).await
    }
}

impl Store {
    /// The tickets that still count, of all pull requests.
    pub async fn answer_tickets(&self) -> Result<BTreeSet<Digest>> {
        let sql =
            "SELECT answer_key FROM kept_answers WHERE answer IS NULL AND kept_at > {now} - $1";
        let rows: Vec<(String,)> = self.rows(sql, &[&millis(ANSWER_LIFE)]).await?;
        Ok(rows.iter().filter_map(|(ticket,)| ticket.parse().ok()).collect())
    }

    /// Deletes the answers that are too old to be reused.
    pub async fn prune_answers(&self) -> Result<()> {
        let sql = "DELETE FROM kept_answers WHERE kept_at <= {now} - $1";
        self.run(sql, &[&millis(ANSWER_LIFE)]).await.map(drop)
    }
}
