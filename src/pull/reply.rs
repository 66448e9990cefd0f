//! The bot's answers, each posted once.

use std::fmt::Write;

use anyhow::Result;

use super::Job;
use super::alteration::looks_unedited;
use crate::github::{Comment, EventKind};
use crate::model::Digest;
use crate::model::prose::{code, short_list};
use crate::render::sentence;

/// Keeps a reply within GitHub's limit, and readable.
const MAX_ITEMS: usize = 30;
const MAX_ITEM_CHARS: usize = 1000;

/// Markdown. Its sentences are escaped, so they may hold anyone's text.
pub struct Reply(String);

impl Reply {
    pub fn new(first: impl AsRef<str>) -> Self {
        Self(sentence(first.as_ref()))
    }

    /// For our own text alone.
    pub fn markdown(text: &str) -> Self {
        Self(text.to_owned())
    }

    pub fn list(mut self, items: impl IntoIterator<Item = impl ToString>) -> Self {
        let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
        if !items.is_empty() {
            self.0.push('\n');
        }
        for item in items.iter().take(MAX_ITEMS) {
            let item: String = item.chars().take(MAX_ITEM_CHARS).collect();
            let _ = write!(self.0, "\n- {}", sentence(&item));
        }
        if items.len() > MAX_ITEMS {
            let _ = write!(self.0, "\n- and {} more", items.len() - MAX_ITEMS);
        }
        self
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.0.contains(text)
    }

    pub fn then(mut self, next: Option<impl AsRef<str>>) -> Self {
        if let Some(next) = next {
            let _ = write!(self.0, "\n\n{}", sentence(next.as_ref()));
        }
        self
    }
}

/// Such as `` `a`, `b` and 3 more ``.
pub fn names(names: impl IntoIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 10;
    let names: Vec<_> = names.into_iter().map(|name| code(name.to_string())).collect();
    short_list(&names, SHOWN, ", ", " and ")
}

fn marker(key: &str) -> String {
    format!("<!-- stackgate:reply {key} -->")
}

impl Job {
    /// Names the answer to this job's event, whichever delivery brought it.
    pub(super) fn reply_key(&self) -> String {
        match &self.event.kind {
            EventKind::Comment { id, .. } => id.to_string(),
            _ => self.own_key(),
        }
    }

    /// The delivery's id is not signed, so it is not put in a comment as it is.
    pub(super) fn own_key(&self) -> String {
        Digest::of_bytes(&self.lease.job).short()[..12].to_owned()
    }

    pub(super) fn wrote(&self, comment: &Comment) -> bool {
        comment.user.as_ref().is_some_and(|user| self.client.is_us(user))
    }
}

impl super::Session<'_> {
    /// Whether the reply with this key was posted. Its record decides, since a writer can add a
    /// marker to a comment or take one away. The Action removes their edits before it asks.
    pub fn has_said(&self, key: &str) -> bool {
        let recorded = self.replies.iter().map(|reply| &reply.body);
        let unrecorded = (self.comments.iter())
            .filter(|it| self.job.wrote(it) && (self.bot.stateless || looks_unedited(it)))
            .filter(|it| Some(it.id) != self.state.comment.id)
            .filter(|it| self.replies.iter().all(|reply| reply.id != it.id));
        let marker = marker(key);
        recorded.chain(unrecorded.map(|it| &it.body)).any(|body| body.starts_with(&marker))
    }

    /// After a failed post the job fails, and its next attempt sees whether GitHub stored the reply
    /// all the same.
    pub async fn say(&self, key: &str, reply: Reply) -> Result<()> {
        if self.has_said(key) {
            return Ok(());
        }
        let body = format!("{}\n{}", marker(key), reply.0);
        let comment = self.job.client.create_comment(self.key.number, &body).await?;
        self.bot.store.save_reply(&self.job.lease, self.key, &(&comment).into()).await
    }

    pub async fn reply(&self, reply: Reply) -> Result<()> {
        self.say(&self.job.reply_key(), reply).await
    }

    pub async fn refuse(&self, reply: Reply) -> Result<super::JobResult> {
        self.reply(reply).await?;
        Ok(super::JobResult::Refused)
    }
}
