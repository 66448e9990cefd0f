//! The one plan comment. Anyone with write access can edit it, so it is checked before each use.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Session;
use super::approvals::{comment_word, review_word};
use super::reply::Reply;
use crate::gate::{Command, Stance, Word};
use crate::github::{Comment, CommentAction, Kind, ReviewState};
use crate::plan::Digest;
use crate::store::AuditEntry;

pub const MARKER: &str = "<!-- stackgate:plan -->";

/// An approval that was never seen with the comment intact is void if it is this close to the edit,
/// so that nothing rests on two of GitHub's times agreeing to the second.
const DOUBT_SECONDS: i64 = 5;

/// GitHub may trim what it stores.
fn hash(body: &str) -> Digest {
    Digest::of_bytes(body.trim())
}

impl Session<'_> {
    /// By its marker where a crash came between creating it and storing its id.
    pub fn sticky(&self) -> Option<&Comment> {
        let mut ours = self.comments.iter().filter(|comment| self.job.wrote(comment));
        let stored = ours.clone().find(|comment| Some(comment.id) == self.state.comment.id);
        stored.or_else(|| ours.find(|comment| comment.body.starts_with(MARKER)))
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
                self.save_state().await?;
                self.put_comment(found.map(|found| found.id), &body).await?
            }
        };
        let sticky = &mut self.state.comment;
        sticky.id = Some(comment.id);
        sticky.hashes = [hash(&body), hash(&comment.body)].into();
        sticky.written_at = comment.updated_at.as_second();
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

    /// Restores the comment if it was altered, says so, and voids the approvals given meanwhile.
    pub async fn mend_comment(&mut self) -> Result<()> {
        let Some(since) = self.altered_since() else { return Ok(()) };
        self.state.comment.altered_since = Some(since);
        self.save_state().await?;
        let written = self.write_comment(self.state.comment.body.clone()).await?;
        // Listed again, for what was said between the first listing and the restoration.
        let (client, number) = (&self.job.client, self.key.number);
        (self.comments, self.reviews) =
            tokio::try_join!(client.comments(number), client.reviews(number))?;
        let id = format!("altered-{since}-{}", self.job.own_key());
        let ids = self.approvals_since(since);
        let consequence = match ids.len() {
            0 => "No approval was given in the meantime.",
            _ => "The approvals given in the meantime are void: read the plan, and approve again.",
        };
        let editor = self.editor();
        let audit = AuditEntry::new(editor.as_deref().unwrap_or_default(), "altered the comment")
            .noting(format!("{} approvals void", ids.len()));
        let word =
            Word { id: id.clone(), login: String::new(), at: since, stance: Stance::Void { ids } };
        self.record(word, &[audit]).await?;
        let who = editor.map_or("Someone".to_owned(), |login| format!("`{login}`"));
        let notice = format!("{who} altered the plan comment. It is restored. {consequence}");
        self.say(&id, Reply::new(notice)).await?;
        self.state.comment.altered_since = None;
        self.state.comment.voided = Some((since, written.max(since)));
        self.save_state().await
    }

    fn altered_since(&self) -> Option<i64> {
        let sticky = &self.state.comment;
        if sticky.hashes.is_empty() {
            return None;
        }
        let differs = match self.sticky() {
            Some(comment) => !sticky.hashes.contains(&hash(&comment.body)),
            None => sticky.id.is_some(),
        };
        // The event tells of an edit that has been undone already. Without it, the edit could have
        // been made at any time since our last write.
        let dealt_with =
            |at: &i64| sticky.voided.is_some_and(|(from, to)| (from..=to).contains(at));
        let edited = self.edited_at().filter(|at| differs || !dealt_with(at));
        let found = edited.or(differs.then_some(sticky.written_at));
        found.into_iter().chain(sticky.altered_since).min()
    }

    /// When this job's event says that someone else edited or deleted the comment.
    fn edited_at(&self) -> Option<i64> {
        match &self.job.event.kind {
            Kind::Comment {
                id,
                at,
                action: CommentAction::Edited | CommentAction::Deleted,
                ..
            } if Some(*id) == self.state.comment.id => Some(at.as_second()),
            _ => None,
        }
    }

    fn editor(&self) -> Option<String> {
        self.edited_at().map(|_| self.job.sender())
    }

    /// One that was stored within the second of the edit was stored with the comment intact.
    fn approvals_since(&self, since: i64) -> BTreeSet<String> {
        let comments = (self.comments.iter())
            .filter(|it| matches!(Command::parse(&it.body), Some(Ok(Command::Approve { .. }))))
            .map(|comment| (comment_word(comment.id), comment.created_at));
        let reviews = (self.reviews.iter())
            .filter(|review| review.state == ReviewState::Approved)
            .filter_map(|review| Some((review_word(review.id), review.submitted_at?)));
        let unseen = comments
            .chain(reviews)
            .filter(|(id, at)| at.as_second() >= since - DOUBT_SECONDS && !self.has_word(id))
            .map(|(id, _)| id);
        let stored = (self.words.iter())
            .filter(|word| matches!(word.stance, Stance::Approve { .. }) && word.at > since)
            .map(|word| word.id.clone());
        unseen.chain(stored).collect()
    }
}
