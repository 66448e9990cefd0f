//! Taking in `/approve` and reviews, and telling people what theirs count for.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;

use super::reply::{Reply, names};
use super::standing::PlanStatus;
use super::{JobResult, Session, route};
use crate::gate::{ApprovalEvent, ApprovalKind, Command, PublishedPlan, reviewed};
use crate::github::{EventKind, PullReview, ReviewState};
use crate::model::MemberName;
use crate::store::AuditEntry;

pub fn comment_word(id: i64) -> String {
    format!("comment-{id}")
}

pub fn review_word(id: i64) -> String {
    format!("review-{id}")
}

impl Session<'_> {
    pub fn has_word(&self, id: &str) -> bool {
        self.words.iter().any(|word| word.id == id)
    }

    pub async fn record(&mut self, word: ApprovalEvent, audit: &[AuditEntry]) -> Result<()> {
        if !self.has_word(&word.id) {
            self.bot.store.add_word(&self.job.lease, self.key, &word, audit).await?;
            self.words.push(word);
        }
        Ok(())
    }

    async fn record_stance(&mut self, word: ApprovalEvent) -> Result<()> {
        let entry = |action| AuditEntry::new(&word.login, action).noting(word.id.replace('-', " "));
        let audit = match &word.stance {
            ApprovalKind::Approve { digests, destructive } => {
                let action = if *destructive { "approved destructive" } else { "approved" };
                let members = self.published.iter().flat_map(|plan| &plan.members);
                let members: BTreeSet<_> = members.filter(|(_, d)| digests.contains(d)).collect();
                members
                    .iter()
                    .map(|(name, digest)| entry(action).of(name, Some(**digest)))
                    .collect()
            }
            ApprovalKind::Withdraw | ApprovalKind::Void { .. } => vec![entry("withdrew")],
        };
        self.record(word, &audit).await
    }

    pub async fn take_in_reviews(&mut self) -> Result<()> {
        let mut words = if self.bot.stateless { self.approving_comments() } else { Vec::new() };
        // The event still has the commit that the review was given for.
        let from_event = match &self.job.event.kind {
            EventKind::Review { review, .. } => Some(review),
            _ => None,
        };
        for listed in &self.reviews {
            let same = from_event.filter(|review| review.id == listed.id);
            words.extend(same.into_iter().chain([listed]).filter_map(|it| self.stance_of(it)));
        }
        let unlisted = from_event.filter(|it| self.reviews.iter().all(|other| other.id != it.id));
        words.extend(unlisted.and_then(|review| self.stance_of(review)));
        for word in words {
            self.record_stance(word).await?;
        }
        Ok(())
    }

    fn stance_of(&self, review: &PullReview) -> Option<ApprovalEvent> {
        let (user, at) = (review.user.as_ref()?, review.submitted_at?.as_second());
        let word = |id, at, stance| {
            Some(ApprovalEvent { id, login: user.login.to_lowercase(), at, stance })
        };
        match review.state {
            ReviewState::Approved if self.bot.stateless || user.is_bot() => None,
            ReviewState::Approved => {
                let commit = review.commit_id.as_deref().unwrap_or_default();
                let digests = reviewed(&self.published, commit, at);
                word(
                    review_word(review.id),
                    at,
                    ApprovalKind::Approve { digests, destructive: false },
                )
            }
            ReviewState::ChangesRequested => {
                word(review_word(review.id), at, ApprovalKind::Withdraw)
            }
            ReviewState::Dismissed => {
                // GitHub does not say when. On first sight, it withdraws all that has been said.
                let seen = self.words.iter().map(|word| word.at);
                let now = seen.fold(at.max(Timestamp::now().as_second()), i64::max);
                let at = if self.bot.stateless { at } else { now };
                word(format!("dismissal-{}", review.id), at, ApprovalKind::Withdraw)
            }
            ReviewState::Other => None,
        }
    }

    /// Anyone with write access can edit anyone's comment, so an edited one proves nothing.
    fn approving_comments(&self) -> Vec<ApprovalEvent> {
        (self.comments.iter())
            .filter(|comment| self.bot.unedited.get(&comment.id) == Some(&comment.body))
            .filter_map(|comment| {
                let user = comment.user.as_ref().filter(|user| !user.is_bot())?;
                let Command::Approve { digest, destructive } =
                    Command::parse(&comment.body)?.ok()?
                else {
                    return None;
                };
                Some(ApprovalEvent {
                    id: comment_word(comment.id),
                    login: user.login.to_lowercase(),
                    at: comment.created_at.as_second(),
                    stance: approval_of(self.published_as(&digest)?, destructive),
                })
            })
            .collect()
    }

    fn published_as(&self, prefix: &str) -> Option<&PublishedPlan> {
        let plans = self.published.iter().filter(|plan| plan.digest.hex().starts_with(prefix));
        plans.max_by_key(|plan| plan.members.len())
    }

    pub async fn approve_command(
        &mut self,
        id: i64,
        at: i64,
        digest: &str,
        destructive: bool,
    ) -> Result<JobResult> {
        self.mend_comment().await?;
        let Some(plan) = self.published_as(digest) else {
            let unknown = "Not approved: no plan of this pull request has that digest. Copy the \
                           command from the plan comment.";
            return self.refuse(Reply::new(unknown)).await;
        };
        let (login, stance) = (self.job.sender(), approval_of(plan, destructive));
        // One that has gone or changed since could have been given while the comment was altered.
        let said = route::command(&self.job.event);
        if !self.comments.iter().any(|it| it.id == id && Command::parse(&it.body) == said) {
            let changed = "Not approved: the `/approve` comment was edited or deleted.";
            return self.refuse(Reply::new(changed)).await;
        }
        // Before the reviews, so that a request for changes within the same second wins.
        self.record_stance(ApprovalEvent {
            id: comment_word(id),
            login: login.clone(),
            at,
            stance,
        })
        .await?;
        self.take_in_reviews().await?;
        if self.current().is_none() {
            let outdated = "Noted, but the newest commit has no plan yet. The approval will hold \
                            for each member whose plan stays the same.";
            self.reply(Reply::new(outdated)).await?;
            return Ok(JobResult::Noted);
        }
        let commits = self.commits().await?;
        let standing = self.publish(&commits).await?;
        let (counted, uncounted) = worth(&standing, &login);
        let first = match (counted.is_empty(), uncounted.is_empty()) {
            (true, true) => "There is nothing to approve.".to_owned(),
            (true, false) => format!("The approval by `{login}` counts for nothing."),
            (false, _) => format!("`{login}` approved {}.", names(&counted)),
        };
        let next = standing.next().filter(|_| !counted.is_empty()).map(|next| next.summary);
        self.reply(Reply::new(first).list(uncounted).then(next)).await?;
        Ok(if counted.is_empty() { JobResult::Refused } else { JobResult::Noted })
    }

    /// GitHub shows a green tick for every approving review, so say where one does not count here.
    pub async fn explain_reviews(&mut self, standing: &PlanStatus) -> Result<()> {
        let approving = self.reviews.iter().filter(|it| it.state == ReviewState::Approved);
        let mut ids: BTreeSet<_> = approving.map(|review| review_word(review.id)).collect();
        ids.retain(|id| !self.state.explained.contains(id) && !standing.tallies.is_empty());
        for word in self.words.iter().filter(|word| ids.contains(&word.id)) {
            let (counted, uncounted) = worth(standing, &word.login);
            let writes = standing.facts.people.get(&word.login).is_some_and(|it| it.writes);
            if uncounted.is_empty() || !writes {
                continue;
            }
            let only = match counted.len() {
                0 => "nothing".to_owned(),
                _ => format!("{} only", names(counted)),
            };
            let reply = Reply::new(format!("The review by `{}` counts for {only}.", word.login));
            self.say(&word.id, reply.list(uncounted)).await?;
        }
        self.state.explained.extend(ids);
        Ok(())
    }
}

fn approval_of(plan: &PublishedPlan, destructive: bool) -> ApprovalKind {
    ApprovalKind::Approve { digests: plan.members.values().copied().collect(), destructive }
}

/// The members for which a person's approval counts, and a sentence for each reason why not.
fn worth<'s>(standing: &'s PlanStatus, login: &str) -> (Vec<&'s MemberName>, Vec<String>) {
    let (mut counted, mut uncounted) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    let again = format!("Read the plan, then say `/approve {}`.", standing.plan.digest().short());
    for (member, tally) in &standing.tallies {
        if tally.approvers.contains(login) {
            counted.push(member);
        } else {
            let why = match (tally.discounted.get(login), tally.outdated.get(login)) {
                (Some(why), _) => format!("`{login}` {why}."),
                (None, Some(how)) => format!("it was for an earlier plan: {how}. {again}"),
                (None, None) => format!(
                    "it was withdrawn or is void, or was not clearly for the plan that is shown \
                     now. {again}"
                ),
            };
            uncounted.entry(why).or_default().push(member);
        }
    }
    let sentences =
        uncounted.into_iter().map(|(why, members)| format!("{}: {why}", names(members)));
    (counted, sentences.collect())
}
