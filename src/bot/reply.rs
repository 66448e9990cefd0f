//! The bot's answers, each posted once.

use std::fmt::Write;

use anyhow::Result;

use super::Job;
use crate::github::{Comment, Kind};
use crate::plan::Digest;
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
    let names: Vec<_> = names.into_iter().map(|name| format!("`{}`", name.to_string())).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..SHOWN].join(", ")),
    }
}

fn marker(key: &str) -> String {
    format!("<!-- stackgate:reply {key} -->")
}

impl Job {
    /// Names the answer to this job's event, whichever delivery brought it.
    pub(super) fn reply_key(&self) -> String {
        match &self.event.kind {
            Kind::Comment { id, .. } => id.to_string(),
            _ => self.own_key(),
        }
    }

    /// The delivery's id is not signed, so it is not put in a comment as it is.
    pub(super) fn own_key(&self) -> String {
        Digest::of_bytes(&self.lease.job).short()[..12].to_owned()
    }

    pub(super) fn has_said(&self, comments: &[Comment], key: &str) -> bool {
        let marker = marker(key);
        comments.iter().any(|comment| self.wrote(comment) && comment.body.starts_with(&marker))
    }

    pub(super) fn wrote(&self, comment: &Comment) -> bool {
        comment.user.as_ref().is_some_and(|user| self.client.is_us(user))
    }

    /// `comments` were listed in this attempt. After a failed post the job fails, and its next
    /// attempt sees whether GitHub stored the reply all the same.
    pub(super) async fn say(
        &self,
        number: i64,
        comments: &[Comment],
        key: &str,
        reply: Reply,
    ) -> Result<()> {
        if !self.has_said(comments, key) {
            self.client.create_comment(number, &format!("{}\n{}", marker(key), reply.0)).await?;
        }
        Ok(())
    }
}

impl super::Session<'_> {
    pub async fn say(&self, key: &str, reply: Reply) -> Result<()> {
        self.job.say(self.key.number, &self.comments, key, reply).await
    }

    pub async fn reply(&self, reply: Reply) -> Result<()> {
        self.say(&self.job.reply_key(), reply).await
    }

    pub async fn refuse(&self, reply: Reply) -> Result<super::Done> {
        self.reply(reply).await?;
        Ok(super::Done::Refused)
    }
}
