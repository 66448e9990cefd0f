//! Undoing what someone else did to the bot's comments. No approval is taken in before this has run.

use anyhow::Result;

use super::alteration::{self, DOUBT_SECONDS, GivenApproval, ReplyFinding};
use super::plan_comment;
use crate::gate::{ApprovalEvent, ApprovalKind};
use crate::github::ReviewState;
use crate::pull::trigger::CommentChange;
use crate::pull::trust::{comment_event, review_event};
use crate::pull::{Command, PullRequest, Reply, Trigger};
use crate::store::{AuditEntry, PostedReply};

/// Restores each comment that was altered, says so, and voids the approvals given meanwhile.
pub async fn restore(pull: &mut PullRequest<'_>) -> Result<()> {
    let mut reported = if let Trigger::CommentChanged(it) = pull.trigger { Some(it) } else { None };
    let mut findings = Vec::new();
    if !pull.cx.host.vets_replies() {
        excuse_hidden(pull, &mut reported).await?;
        let plan = pull.comments.plan().map(|comment| comment.id);
        let others: Vec<_> = pull.comments.ours().filter(|it| Some(it.id) != plan).collect();
        let intact_at = alteration::intact_at(&approvals_given(pull));
        findings = alteration::examine_replies(&pull.comments.replies, &others, intact_at);
    }
    let (record, given) = (pull.stored.state().comment.clone(), approvals_given(pull));
    let plan_since = alteration::plan_altered_since(&record, pull.comments.plan());
    let replies = &pull.comments.replies;
    let Some(since) =
        alteration::altered_since(&record, plan_since, &findings, reported, replies, &given)
    else {
        return settle_replies(pull, findings).await.map(drop);
    };
    pull.stored.record_comment(|it| it.altered_since = Some(since)).await?;
    let mut restored = settle_replies(pull, findings).await?;
    if !record.hashes.is_empty() {
        restored = restored.max(plan_comment::write(pull, record.body).await?);
    }
    // Listed again, for what was said between the first listing and the restoration.
    pull.list_comments().await?;
    let what = match plan_since.is_some() || reported.is_some_and(|it| Some(it.id) == record.id) {
        true => "the plan comment. It is restored.",
        false => "a comment of stackgate's. What they wrote there is gone.",
    };
    void_and_report(pull, since, reported, what).await?;
    let until = restored.max(reported.map_or(since, |it| it.at)).max(since);
    pull.stored.record_comment(|it| it.end_alteration(since, until)).await
}

/// Hiding a comment moves its time as an edit does. Where the edit history shows no edit by someone
/// else, this moves the record too, and drops the event's report.
async fn excuse_hidden(
    pull: &mut PullRequest<'_>,
    reported: &mut Option<&CommentChange>,
) -> Result<()> {
    let (plan, written) = (pull.comments.plan().map(|it| it.id), &pull.stored.state().comment);
    let suspects = pull.comments.ours().filter_map(|comment| {
        let record = match Some(comment.id) == plan {
            true => Some(written.settled.then_some((&*written.body, written.written_at))?),
            false => pull.comments.record_of(comment.id).map(|it| (&*it.body, it.written_at)),
        };
        let from = alteration::only_time_moved(comment, record);
        let is_reported = reported.is_some_and(|it| it.id == comment.id);
        (from.is_some() || is_reported).then(|| (comment.clone(), from))
    });
    let suspects: Vec<_> = suspects.collect();
    let asked: Vec<_> = suspects.iter().map(|(comment, _)| comment).collect();
    let histories = pull.cx.client.edit_histories(&asked).await.unwrap_or_else(|error| {
        // A forged comment must be restored all the same.
        tracing::warn!("Could not read the edit history, so no comment is excused: {error:#}");
        Vec::new()
    });
    for ((comment, from), history) in suspects.iter().zip(histories) {
        let Some(history) = history else { continue };
        let intact_from = |at| !history.alterations.iter().any(|it| it.lasted_until(at));
        reported.take_if(|it| it.id == comment.id && intact_from(it.at - DOUBT_SECONDS));
        if !from.is_some_and(intact_from) {
            continue;
        }
        if Some(comment.id) == plan {
            pull.stored.record_comment(|it| it.written_at = comment.updated_at.as_second()).await?;
        } else {
            save_reply(pull, comment.into()).await?;
        }
    }
    Ok(())
}

/// Brings GitHub and the records back in line. Returns GitHub's time of the last write, or 0.
async fn settle_replies(pull: &mut PullRequest<'_>, findings: Vec<ReplyFinding>) -> Result<i64> {
    let (cx, mut restored) = (pull.cx, 0);
    for finding in findings {
        let reply = match finding {
            ReplyFinding::Unrecorded(reply) => {
                pull.store.adopt_reply(&reply).await?;
                pull.comments.replies.push(reply);
                continue;
            }
            ReplyFinding::Deleted { reply, .. } => reply,
            ReplyFinding::Edited { id, body, since } => {
                match cx.client.update_comment(id, &body).await? {
                    Some(comment) => PostedReply::from(&comment),
                    None => PostedReply { id, body, written_at: since, deleted: true },
                }
            }
        };
        restored = restored.max(reply.written_at);
        save_reply(pull, reply).await?;
    }
    Ok(restored)
}

async fn save_reply(pull: &mut PullRequest<'_>, reply: PostedReply) -> Result<()> {
    pull.store.save_reply(&reply).await?;
    pull.comments.replies.retain(|other| other.id != reply.id);
    pull.comments.replies.push(reply);
    Ok(())
}

async fn void_and_report(
    pull: &mut PullRequest<'_>,
    since: i64,
    reported: Option<&CommentChange>,
    what: &str,
) -> Result<()> {
    let key = format!("altered-{since}-{}", pull.cx.public_id());
    let ids = alteration::void(&approvals_given(pull), since);
    let consequence = match ids.len() {
        0 => "No approval was given in the meantime.",
        _ => "The approvals given in the meantime are void: read the plan, and approve again.",
    };
    let editor = reported.map(|it| it.by.clone()).unwrap_or_default();
    let audit = AuditEntry::new(&editor, "altered the comment")
        .noting(format!("{} approvals void", ids.len()));
    // A later attempt may find more approvals, and a stored event never changes.
    let id = format!("{key}-{}", pull.stored.approvals().len());
    pull.stored.record(voiding(id, since, ids), &[audit]).await?;
    let who = reported.map_or("Someone".to_owned(), |it| format!("`{}`", it.by));
    pull.comments.say(&key, Reply::new(format!("{who} altered {what} {consequence}"))).await
}

/// The approvals that are stored, or listed on the pull request.
fn approvals_given(pull: &PullRequest) -> Vec<GivenApproval> {
    let commands = (pull.comments.listed.iter())
        .filter(|it| Command::is_approve(&it.body))
        .map(|comment| (comment_event(comment.id), comment.created_at));
    let reviews = (pull.comments.reviews.iter())
        .filter(|review| review.state == ReviewState::Approved)
        .filter_map(|review| Some((review_event(review.id), review.submitted_at?)));
    let unseen = (commands.chain(reviews))
        .filter(|(id, _)| pull.stored.approvals().iter().all(|event| event.id != *id))
        .map(|(id, at)| GivenApproval { id, at: at.as_second(), stored: false });
    let seen = (pull.stored.approvals().iter())
        .filter(|event| matches!(event.stance, ApprovalKind::Approve { .. }))
        .map(|event| GivenApproval { id: event.id.clone(), at: event.at, stored: true });
    unseen.chain(seen).collect()
}

/// Makes the event that voids the approvals with these ids.
pub fn voiding(id: String, at: i64, ids: impl IntoIterator<Item = String>) -> ApprovalEvent {
    let stance = ApprovalKind::Void { ids: ids.into_iter().collect() };
    ApprovalEvent { id, login: Default::default(), at, stance }
}
