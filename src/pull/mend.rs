//! Undoing what someone else did to the bot's comments. No approval is taken in before this has run.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Session;
use super::alteration::{self, Finding, Given};
use super::approvals::{comment_word, review_word};
use super::reply::Reply;
use crate::gate::{ApprovalEvent, ApprovalKind, Command};
use crate::github::{CommentAction, EventKind, ReviewState};
use crate::store::{AuditEntry, PostedReply};

/// This job's event, where it says that someone else changed a comment of the bot's.
#[derive(Clone, Copy)]
struct Reported {
    id: i64,
    /// The comment's last edit, by whomever.
    at: i64,
    deleted: bool,
}

impl Session<'_> {
    /// Restores each comment that was altered, says so, and voids the approvals given meanwhile.
    pub async fn mend_comment(&mut self) -> Result<()> {
        if self.bot.stateless {
            self.void_unvouched().await?;
        }
        let reported = self.excuse_hidden().await?;
        let findings = self.examine_replies();
        let plan_since = alteration::plan_altered_since(&self.state.comment, self.sticky());
        let Some(since) = self.altered_since(plan_since, &findings, reported) else {
            return self.settle_replies(findings).await.map(drop);
        };
        let is_plan =
            plan_since.is_some() || reported.is_some_and(|it| Some(it.id) == self.state.comment.id);
        self.state.comment.altered_since = Some(since);
        self.save_state().await?;
        let mut restored = self.settle_replies(findings).await?;
        if !self.state.comment.hashes.is_empty() {
            restored = restored.max(self.write_comment(self.state.comment.body.clone()).await?);
        }
        // Listed again, for what was said between the first listing and the restoration.
        let (client, number) = (&self.job.client, self.key.number);
        (self.comments, self.reviews) =
            tokio::try_join!(client.comments(number), client.reviews(number))?;
        self.void_and_report(since, is_plan, reported).await?;
        let until = restored.max(reported.map_or(since, |it| it.at)).max(since);
        self.state.comment.altered_since = None;
        self.state.comment.voided = Some((since, until));
        self.save_state().await
    }

    /// Hiding a comment moves its time as an edit does. Where the edit history shows no edit by
    /// someone else, this moves the record too. Returns the event's report, unless it was of that.
    async fn excuse_hidden(&mut self) -> Result<Option<Reported>> {
        let mut reported = self.reported();
        let (plan, written) = (self.sticky().map(|it| it.id), &self.state.comment);
        let ours = self.comments.iter().filter(|it| !self.bot.stateless && self.job.wrote(it));
        let suspects = ours.filter_map(|comment| {
            let record = match Some(comment.id) == plan {
                true => Some(written.settled.then_some((&*written.body, written.written_at))?),
                false => self
                    .replies
                    .iter()
                    .find(|it| it.id == comment.id)
                    .map(|it| (&*it.body, it.written_at)),
            };
            let from = alteration::only_time_moved(comment, record);
            (from.is_some() || reported.is_some_and(|it| it.id == comment.id))
                .then(|| (comment.clone(), from))
        });
        let suspects: Vec<_> = suspects.collect();
        let asked: Vec<_> = suspects.iter().map(|(comment, _)| comment).collect();
        let histories = self.job.client.edit_histories(&asked).await?;
        for ((comment, from), history) in suspects.iter().zip(histories) {
            let Some(history) = history else { continue };
            let intact_from = |at| !history.alterations.iter().any(|it| it.lasted_until(at));
            reported.take_if(|it| {
                it.id == comment.id && intact_from(it.at - alteration::DOUBT_SECONDS)
            });
            if !from.is_some_and(intact_from) {
                continue;
            }
            if Some(comment.id) == plan {
                self.state.comment.written_at = comment.updated_at.as_second();
                self.save_state().await?;
            } else {
                self.bot.store.save_reply(&self.job.lease, self.key, &comment.into()).await?;
                self.replies.retain(|other| other.id != comment.id);
                self.replies.push(comment.into());
            }
        }
        Ok(reported)
    }

    /// With no records to compare, only an `/approve` that GitHub's edit history vouches for counts.
    async fn void_unvouched(&mut self) -> Result<()> {
        let EventKind::Comment { id, at, .. } = self.job.event.kind else { return Ok(()) };
        if self.bot.unedited.contains_key(&id) {
            return Ok(());
        }
        self.record(void_word(format!("void-{id}"), at.as_second(), [comment_word(id)].into()), &[])
            .await
    }

    fn examine_replies(&self) -> Vec<Finding> {
        if self.bot.stateless {
            return Vec::new();
        }
        let plan = self.sticky().map(|comment| comment.id);
        let others = self.comments.iter().filter(|it| self.job.wrote(it) && Some(it.id) != plan);
        alteration::examine_replies(&self.replies, &Vec::from_iter(others), self.intact_at())
    }

    fn intact_at(&self) -> i64 {
        self.approvals_given().filter(|it| it.stored).map(|it| it.at).max().unwrap_or_default()
    }

    fn reported(&self) -> Option<Reported> {
        let EventKind::Comment { id, at, action, .. } = &self.job.event.kind else { return None };
        let deleted = match action {
            CommentAction::Created { .. } => return None,
            CommentAction::Edited => false,
            CommentAction::Deleted => true,
        };
        Some(Reported { id: *id, at: at.as_second(), deleted })
    }

    /// `None` where nothing needs to be voided or reported.
    fn altered_since(
        &self,
        plan_since: Option<i64>,
        findings: &[Finding],
        reported: Option<Reported>,
    ) -> Option<i64> {
        let sticky = &self.state.comment;
        let (mut edits, mut deletions) = (Vec::from_iter(plan_since), Vec::new());
        edits.extend(sticky.altered_since);
        for finding in findings {
            let deleted = matches!(finding, Finding::Deleted { .. });
            (if deleted { &mut deletions } else { &mut edits }).extend(finding.since());
        }
        // The event tells of an edit even if no trace of it is left.
        let dealt_with = |at| sticky.voided.is_some_and(|(from, to)| (from..=to).contains(&at));
        match reported.filter(|it| !dealt_with(it.at)) {
            Some(Reported { id, at, deleted: true }) if Some(id) != sticky.id => {
                let unrecorded = self.replies.iter().all(|reply| reply.id != id);
                deletions.extend(unrecorded.then(|| at.max(self.intact_at())));
            }
            Some(Reported { at, .. }) => edits.push(at),
            None => {}
        }
        // People tidy replies away, which is worth a word only if an approval may rest on one.
        deletions.retain(|since| {
            !edits.is_empty() || !alteration::void(self.approvals_given(), *since).is_empty()
        });
        edits.into_iter().chain(deletions).min()
    }

    /// Brings GitHub and the records back in line. Returns GitHub's time of the last write, or 0.
    async fn settle_replies(&mut self, findings: Vec<Finding>) -> Result<i64> {
        let (store, lease, mut restored) = (&self.bot.store, &self.job.lease, 0);
        for finding in findings {
            let reply = match finding {
                Finding::Unrecorded(reply) => {
                    store.adopt_reply(lease, self.key, &reply).await?;
                    self.replies.push(reply);
                    continue;
                }
                Finding::Deleted { reply, .. } => reply,
                Finding::Edited { id, body, since } => {
                    match self.job.client.update_comment(id, &body).await? {
                        Some(comment) => PostedReply::from(&comment),
                        None => PostedReply { id, body, written_at: since, deleted: true },
                    }
                }
            };
            store.save_reply(lease, self.key, &reply).await?;
            restored = restored.max(reply.written_at);
            self.replies.retain(|other| other.id != reply.id);
            self.replies.push(reply);
        }
        Ok(restored)
    }

    async fn void_and_report(
        &mut self,
        since: i64,
        is_plan: bool,
        reported: Option<Reported>,
    ) -> Result<()> {
        let id = format!("altered-{since}-{}", self.job.own_key());
        let ids = alteration::void(self.approvals_given(), since);
        let consequence = match ids.len() {
            0 => "No approval was given in the meantime.",
            _ => "The approvals given in the meantime are void: read the plan, and approve again.",
        };
        let editor = reported.map(|_| self.job.sender());
        let audit = AuditEntry::new(editor.as_deref().unwrap_or_default(), "altered the comment")
            .noting(format!("{} approvals void", ids.len()));
        // A later attempt may find more approvals, and a stored word never changes.
        self.record(void_word(format!("{id}-{}", self.words.len()), since, ids), &[audit]).await?;
        let who = editor.map_or("Someone".to_owned(), |login| format!("`{login}`"));
        let what = match is_plan {
            true => "the plan comment. It is restored.",
            false => "a comment of stackgate's. What they wrote there is gone.",
        };
        self.say(&id, Reply::new(format!("{who} altered {what} {consequence}"))).await
    }

    /// The approvals that are stored, or listed on the pull request.
    fn approvals_given(&self) -> impl Iterator<Item = Given> {
        let comments = (self.comments.iter())
            .filter(|it| matches!(Command::parse(&it.body), Some(Ok(Command::Approve { .. }))))
            .map(|comment| (comment_word(comment.id), comment.created_at));
        let reviews = (self.reviews.iter())
            .filter(|review| review.state == ReviewState::Approved)
            .filter_map(|review| Some((review_word(review.id), review.submitted_at?)));
        let unseen = (comments.chain(reviews).filter(|(id, _)| !self.has_word(id)))
            .map(|(id, at)| Given { id, at: at.as_second(), stored: false });
        let stored = (self.words.iter())
            .filter(|word| matches!(word.stance, ApprovalKind::Approve { .. }))
            .map(|word| Given { id: word.id.clone(), at: word.at, stored: true });
        unseen.chain(stored)
    }
}

fn void_word(id: String, at: i64, ids: BTreeSet<String>) -> ApprovalEvent {
    ApprovalEvent { id, login: String::new(), at, stance: ApprovalKind::Void { ids } }
}
