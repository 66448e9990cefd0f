//! The bot's replies as it posted them, so that an edit by someone else can be seen and undone.
//!
//! They are not part of the pull request's state, because `/cancel`, `/unlock` and `/help` reply
//! while another job owns that.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;

use super::{PullKey, Store, WritePermit};
use crate::github::Comment;

/// One of the bot's comments other than the plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostedReply {
    pub id: i64,
    pub body: String,
    /// GitHub's time of the bot's last write, in seconds.
    pub written_at: i64,
    /// Its deletion has been dealt with. The record stays, so that it is not said again.
    pub deleted: bool,
}

impl From<&Comment> for PostedReply {
    fn from(comment: &Comment) -> Self {
        let (body, written_at) = (comment.body.clone(), comment.updated_at.as_second());
        Self { id: comment.id, body, written_at, deleted: false }
    }
}

impl Store {
    pub async fn replies(&self, key: PullKey) -> Result<Vec<PostedReply>> {
        self.documents("SELECT reply FROM replies WHERE repository_id = $1 AND pull = $2", key)
            .await
    }

    /// Stores what the bot has written, in place of any earlier record of that comment.
    pub async fn save_reply(
        &self,
        permit: &WritePermit,
        key: PullKey,
        reply: &PostedReply,
    ) -> Result<()> {
        self.insert_reply(permit, key, reply, "UPDATE SET reply = excluded.reply").await
    }

    /// Stores a reply that was only found on GitHub, unless the job that posted it has stored it.
    pub async fn adopt_reply(
        &self,
        permit: &WritePermit,
        key: PullKey,
        reply: &PostedReply,
    ) -> Result<()> {
        self.insert_reply(permit, key, reply, "NOTHING").await
    }

    async fn insert_reply(
        &self,
        permit: &WritePermit,
        key: PullKey,
        reply: &PostedReply,
        on_conflict: &'static str,
    ) -> Result<()> {
        let insert = sqlx::query(AssertSqlSafe(format!(
            "INSERT INTO replies (repository_id, pull, comment_id, reply)
             VALUES ($1, $2, $3, $4)
             ON CONFLICT (repository_id, pull, comment_id) DO {on_conflict}"
        )));
        let insert = insert.bind(key.repository).bind(key.number.0).bind(reply.id);
        self.write(permit, insert.bind(serde_json::to_string(reply)?)).await
    }
}
