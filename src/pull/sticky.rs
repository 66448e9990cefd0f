//! The one plan comment, and the record of what was written in it.

use anyhow::Result;

use super::Session;
use super::alteration::hash;
use crate::github::Comment;

pub const MARKER: &str = "<!-- stackgate:plan -->";

impl Session<'_> {
    /// By its marker where a crash came between creating it and storing its id.
    pub fn sticky(&self) -> Option<&Comment> {
        let mut ours = self.comments.iter().filter(|comment| self.job.wrote(comment));
        let stored = ours.clone().find(|comment| Some(comment.id) == self.state.comment.id);
        let is_reply = |comment: &Comment| self.replies.iter().any(|reply| reply.id == comment.id);
        stored.or_else(|| ours.find(|it| it.body.starts_with(MARKER) && !is_reply(it)))
    }

    /// Returns GitHub's time of the write.
    pub async fn write_comment(&mut self, body: String) -> Result<i64> {
        let found = self.sticky().cloned();
        let comment = match found {
            Some(comment) if hash(&comment.body) == hash(&body) => comment,
            found => {
                self.state.comment.hashes.extend(found.iter().map(|found| hash(&found.body)));
                self.state.comment.hashes.insert(hash(&body));
                self.state.comment.body.clone_from(&body);
                self.state.comment.settled = false;
                self.save_state().await?;
                self.put_comment(found.map(|found| found.id), &body).await?
            }
        };
        let sticky = &mut self.state.comment;
        sticky.id = Some(comment.id);
        sticky.hashes = [hash(&body), hash(&comment.body)].into();
        sticky.written_at = comment.updated_at.as_second();
        sticky.settled = true;
        sticky.body = body;
        self.comments.retain(|other| other.id != comment.id);
        self.comments.push(comment);
        self.save_state().await?;
        Ok(self.state.comment.written_at)
    }

    async fn put_comment(&mut self, id: Option<i64>, body: &str) -> Result<Comment> {
        let client = &self.job.client;
        if let Some(id) = id {
            if let Some(comment) = client.update_comment(id, body).await? {
                return Ok(comment);
            }
            self.comments.retain(|deleted| deleted.id != id);
        }
        Ok(client.create_comment(self.key.number, body).await?)
    }
}
