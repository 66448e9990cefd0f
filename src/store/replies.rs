//! The bot's replies as it posted them, so that an edit by someone else can be seen and undone.
//!
//! They are not part of the pull request's state, because `/cancel`, `/unlock` and `/help` reply
//! while another job owns that.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::to_string as to_json;

use super::PullStore;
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

impl PullStore<'_> {
    pub async fn replies(&self) -> Result<Vec<PostedReply>> {
        let sql = "SELECT reply FROM replies WHERE repository_id = $1 AND pull = $2";
        self.store.json(sql, &[&self.key]).await
    }

    /// Stores what the bot has written, in place of any earlier record of that comment.
    pub async fn save_reply(&self, reply: &PostedReply) -> Result<()> {
        let sql = "INSERT INTO replies (repository_id, pull, comment_id, reply)
                   VALUES ($1, $2, $3, $4)
                   ON CONFLICT (repository_id, pull, comment_id) DO UPDATE SET reply = $4";
        self.write(vec![self.statement(sql, &[&reply.id, &to_json(reply)?])]).await
    }

    /// Stores a reply that was only found on GitHub, unless the job that posted it has stored it.
    pub async fn adopt_reply(&self, reply: &PostedReply) -> Result<()> {
        let sql = "INSERT INTO replies (repository_id, pull, comment_id, reply)
                   VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        self.write(vec![self.statement(sql, &[&reply.id, &to_json(reply)?])]).await
    }
}
