//! Which of the bot's comments someone else has altered, and which approvals that voids. Pure.
//!
//! Anyone with write access can edit any comment, and each of the bot's carries its authority: a
//! reply can be edited into a harmless-looking plan with the real digest. Times are GitHub's, in
//! seconds.

use std::collections::BTreeSet;

use crate::github::Comment;
use crate::model::Digest;
use crate::pull::trigger::CommentChange;
use crate::store::{PlanComment, PostedReply};

/// What stands in an altered comment whose own text is not known.
pub const WITHDRAWN: &str =
    "Someone edited this comment, so stackgate has removed its text. Say `/plan` to see the plan.";

/// An approval that was never seen with the comments intact is void if it is this close to the edit,
/// so that nothing rests on two of GitHub's times agreeing to the second.
pub const DOUBT_SECONDS: i64 = 5;

/// Identifies a comment's text. GitHub may trim what it stores.
pub fn hash(body: &str) -> Digest {
    Digest::of_bytes(body.trim())
}

/// The earliest time at which the plan comment may have been altered. `None` if it is intact.
pub fn plan_altered_since(written: &PlanComment, listed: Option<&Comment>) -> Option<i64> {
    let altered = match listed {
        _ if written.hashes.is_empty() => false,
        None => written.id.is_some(),
        Some(comment) => {
            !written.hashes.contains(&hash(&comment.body))
                || (written.settled && comment.updated_at.as_second() > written.written_at)
        }
    };
    altered.then_some(written.written_at)
}

/// How one of the bot's other comments differs from its record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ReplyFinding {
    /// It has no record, and was never edited: it is from an earlier release, or its job crashed.
    Unrecorded(PostedReply),
    /// It was edited, even if the edit was undone. `body` is what belongs there.
    Edited { id: i64, body: String, since: i64 },
    /// It is gone, and nobody can tell what it said last.
    Deleted { reply: PostedReply, since: i64 },
}

/// Compares the bot's comments other than the plan with their records.
pub fn examine_replies(
    recorded: &[PostedReply],
    listed: &[&Comment],
    intact_at: i64,
) -> Vec<ReplyFinding> {
    let present = listed.iter().filter_map(|comment| {
        let (id, updated_at) = (comment.id, comment.updated_at.as_second());
        let (body, written_at) = match recorded.iter().find(|reply| reply.id == id) {
            Some(reply) => {
                if hash(&reply.body) == hash(&comment.body) && updated_at <= reply.written_at {
                    return None;
                }
                (reply.body.as_str(), reply.written_at)
            }
            None if looks_unedited(comment) || comment.body == WITHDRAWN => {
                return Some(ReplyFinding::Unrecorded(PostedReply::from(*comment)));
            }
            None => (WITHDRAWN, comment.created_at.as_second()),
        };
        let since = written_at.max(intact_at).min(updated_at);
        Some(ReplyFinding::Edited { id, body: body.to_owned(), since })
    });
    let missing = recorded
        .iter()
        .filter(|reply| !reply.deleted && listed.iter().all(|comment| comment.id != reply.id))
        .map(|reply| ReplyFinding::Deleted {
            reply: PostedReply { deleted: true, ..reply.clone() },
            since: reply.written_at.max(intact_at),
        });
    present.chain(missing).collect()
}

/// Says whether only its time speaks against a comment, as when someone has hidden it, and from
/// which second on the edit history must then show no alteration.
pub fn only_time_moved(comment: &Comment, written: Option<(&str, i64)>) -> Option<i64> {
    match written {
        Some((body, at)) => (hash(body) == hash(&comment.body)
            && comment.updated_at.as_second() > at)
            .then_some(at + 1),
        None => (!looks_unedited(comment)).then_some(i64::MIN),
    }
}

/// Whether GitHub's times show no edit. They miss one that was made within the first second.
pub fn looks_unedited(comment: &Comment) -> bool {
    comment.updated_at == comment.created_at
}

/// An `/approve` comment or an approving review.
pub struct GivenApproval {
    pub id: String,
    pub at: i64,
    /// It was stored, which happens only with the comments intact.
    pub stored: bool,
}

/// The approvals that are void, where a comment may have been altered from `since` on.
pub fn void(approvals: &[GivenApproval], since: i64) -> BTreeSet<String> {
    let is_void = |it: &&GivenApproval| {
        if it.stored { it.at > since } else { it.at >= since - DOUBT_SECONDS }
    };
    approvals.iter().filter(is_void).map(|approval| approval.id.clone()).collect()
}

/// The last time at which the comments are known to have been intact, since no approval is stored
/// before they have been found so.
pub fn intact_at(approvals: &[GivenApproval]) -> i64 {
    approvals.iter().filter(|it| it.stored).map(|it| it.at).max().unwrap_or_default()
}

/// The earliest time at which any of the bot's comments may have misled someone, from the findings
/// and from what the job's event has `reported`. Returns `None` where there is nothing to void or say.
pub fn altered_since(
    plan: &PlanComment,
    plan_since: Option<i64>,
    findings: &[ReplyFinding],
    reported: Option<&CommentChange>,
    replies: &[PostedReply],
    approvals: &[GivenApproval],
) -> Option<i64> {
    let (mut edits, mut deletions) = (Vec::from_iter(plan_since), Vec::new());
    edits.extend(plan.altered_since);
    for finding in findings {
        match finding {
            ReplyFinding::Unrecorded(_) => {}
            ReplyFinding::Edited { since, .. } => edits.push(*since),
            ReplyFinding::Deleted { since, .. } => deletions.push(*since),
        }
    }
    // The event tells of an edit even if no trace of it is left.
    let dealt_with = |at| plan.voided.is_some_and(|(from, to)| (from..=to).contains(&at));
    match reported.filter(|it| !dealt_with(it.at)) {
        Some(it) if it.deleted && Some(it.id) != plan.id => {
            let unrecorded = replies.iter().all(|reply| reply.id != it.id);
            deletions.extend(unrecorded.then(|| it.at.max(intact_at(approvals))));
        }
        Some(it) => edits.push(it.at),
        None => {}
    }
    // People tidy replies away, which is worth saying only if an approval may rest on one.
    deletions.retain(|since| !edits.is_empty() || !void(approvals, *since).is_empty());
    edits.into_iter().chain(deletions).min()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::github::User;

    /// Written at 100.
    fn comment(body: &str, updated_at: i64) -> Comment {
        let [created_at, updated_at] =
            [100, updated_at].map(|at| Timestamp::from_second(at).unwrap());
        Comment {
            id: 1,
            node_id: String::new(),
            user: None,
            body: body.to_owned(),
            created_at,
            updated_at,
        }
    }

    #[test]
    fn the_plan_comment_is_altered_if_its_text_or_its_time_has_moved() {
        let hashes = [hash("plan")].into();
        let settled = PlanComment {
            id: Some(1),
            hashes,
            written_at: 110,
            settled: true,
            ..PlanComment::default()
        };
        let writing = PlanComment { settled: false, ..settled.clone() };
        for (case, written, listed, since) in [
            ("intact", &settled, Some(comment("plan\n", 110)), None),
            ("edited", &settled, Some(comment("forged", 110)), Some(110)),
            ("edited and put back", &settled, Some(comment("plan", 130)), Some(110)),
            ("deleted", &settled, None, Some(110)),
            ("our own unconfirmed write", &writing, Some(comment("plan", 130)), None),
            ("never written", &PlanComment::default(), None, None),
        ] {
            assert_eq!(plan_altered_since(written, listed.as_ref()), since, "{case}");
        }
    }

    #[test]
    fn a_reply_is_suspect_from_when_it_was_last_known_to_be_intact() {
        let reply = PostedReply::from(&comment("reply", 100));
        let gone = PostedReply { deleted: true, ..reply.clone() };
        let edited =
            |body: &str, since| Some(ReplyFinding::Edited { id: 1, body: body.into(), since });
        let deleted = |since| Some(ReplyFinding::Deleted { reply: gone.clone(), since });
        let adopted =
            |body, at| Some(ReplyFinding::Unrecorded(PostedReply::from(&comment(body, at))));
        for (case, recorded, listed, intact_at, finding) in [
            ("intact", Some(&reply), Some(("reply", 100)), 0, None),
            ("edited", Some(&reply), Some(("forged", 130)), 0, edited("reply", 100)),
            ("in its first second", Some(&reply), Some(("forged", 100)), 0, edited("reply", 100)),
            ("put back", Some(&reply), Some(("reply", 130)), 0, edited("reply", 100)),
            ("after an approval", Some(&reply), Some(("forged", 130)), 120, edited("reply", 120)),
            ("deleted", Some(&reply), None, 120, deleted(120)),
            ("deleted, and dealt with", Some(&gone), None, 120, None),
            ("missed by one listing", Some(&gone), Some(("forged", 130)), 0, edited("reply", 100)),
            ("no record", None, Some(("reply", 100)), 120, adopted("reply", 100)),
            ("no record, edited", None, Some(("forged", 130)), 120, edited(WITHDRAWN, 120)),
            ("approved unchecked", None, Some(("forged", 130)), 150, edited(WITHDRAWN, 130)),
            ("no record, withdrawn", None, Some((WITHDRAWN, 130)), 0, adopted(WITHDRAWN, 130)),
        ] {
            let (recorded, listed) =
                (recorded.cloned(), listed.map(|(body, at)| comment(body, at)));
            let found = examine_replies(recorded.as_slice(), &Vec::from_iter(&listed), intact_at);
            assert_eq!(found, Vec::from_iter(finding), "{case}");
        }
    }

    #[test]
    fn an_edit_always_counts_and_a_deletion_only_if_an_approval_may_rest_on_it() {
        let plan = PlanComment { id: Some(1), voided: Some((10, 20)), ..PlanComment::default() };
        let author = User { id: 0, login: "stackgate[bot]".into(), kind: "Bot".into() };
        let by = author.actor();
        let told = |id, at, deleted| {
            Some(CommentChange { id, at, author: author.clone(), by: by.clone(), deleted })
        };
        let deleted =
            ReplyFinding::Deleted { reply: PostedReply::from(&comment("", 100)), since: 100 };
        for (case, finding, reported, approved, since) in [
            ("nothing", None, None, Some(150), None),
            ("a reported edit", None, told(2, 100, false), None, Some(100)),
            ("one that was dealt with", None, told(2, 15, false), None, None),
            ("the plan deleted", None, told(1, 100, true), None, Some(100)),
            ("an unrecorded reply deleted", None, told(2, 100, true), None, None),
            ("the same, then approved", None, told(2, 100, true), Some(150), Some(100)),
            ("approved, then tidied", Some(deleted.clone()), None, Some(50), None),
            ("tidied, then approved", Some(deleted.clone()), None, Some(150), Some(100)),
        ] {
            let given = approved.map(|at| GivenApproval { id: String::new(), at, stored: false });
            let (findings, given) = (finding.as_slice(), given.as_slice());
            assert_eq!(
                altered_since(&plan, None, findings, reported.as_ref(), &[], given),
                since,
                "{case}"
            );
        }
    }

    #[test]
    fn an_approval_that_was_never_checked_gets_no_benefit_of_the_doubt() {
        for (at, stored, is_void) in
            [(100, true, false), (101, true, true), (94, false, false), (95, false, true)]
        {
            let void = void(&[GivenApproval { id: String::new(), at, stored }], 100);
            assert_eq!(!void.is_empty(), is_void, "given at {at}, stored: {stored}");
        }
    }
}
