//! Whether a read is older than a job's event, or than what is stored. Pure. GitHub's times have
//! whole seconds, so equal ones leave a doubt.

use std::cmp::Ordering;

use super::ReadLag::{self, Certain, Possible};
use crate::github::{Comment, EventKind, IssueAction, Pull, PullAction, PullReview, ReviewState};
use crate::pull::Trigger;
use crate::pull::comments::alteration::hash;
use crate::store::{JobKind, PlanComment, PostedReply, PullSighting};

/// Compares a pull request with the job's event.
pub fn behind_event(job: &JobKind, read: &Pull) -> Option<ReadLag> {
    if let JobKind::GitHub(EventKind::Issue { action, .. }) = job {
        let is_shown = read.is_open() == (*action == IssueAction::Reopened);
        return (!is_shown).then_some(Possible("the issue's state"));
    }
    let JobKind::GitHub(EventKind::Pull { head, action, at, base, .. }) = job else { return None };
    let (is_shown, what) = match action {
        PullAction::Opened | PullAction::Reopened => (read.is_open(), "the reopening"),
        PullAction::Pushed { .. } => (read.head.sha == *head, "the push"),
        PullAction::Retargeted => {
            (base.as_ref().is_none_or(|it| *it == read.base.name), "the new base")
        }
        PullAction::Drafted => (read.draft, "the draft"),
        PullAction::Ready => (!read.draft, "the end of the draft"),
        PullAction::Closed | PullAction::Ended => (!read.is_open(), "the closing"),
        PullAction::Merged => (read.is_merged(), "the merge"),
    };
    let is_final = matches!(action, PullAction::Merged | PullAction::Ended);
    // The payload's own time may be from before the event.
    let is_undone = matches!(action, PullAction::Pushed { before } if *before == read.head.sha);
    match at.map_or(Ordering::Equal, |at| read.updated_at.cmp(&at)) {
        _ if is_shown => None,
        _ if matches!(action, PullAction::Merged) => Some(Certain(what)),
        Ordering::Less => Some(Certain(what)),
        Ordering::Equal if is_final => Some(Certain(what)),
        Ordering::Equal => Some(Possible(what)),
        Ordering::Greater => (is_final || is_undone).then_some(Possible(what)),
    }
}

/// Compares a pull request with how an earlier job found it.
pub fn behind_sighting(seen: Option<&PullSighting>, read: &Pull) -> Option<ReadLag> {
    let (seen, now, what) = (seen?, PullSighting::from(read), "what it has shown before");
    match now.at.cmp(&seen.at) {
        _ if *seen == (PullSighting { at: seen.at, ..now }) => None,
        Ordering::Less => Some(Certain(what)),
        Ordering::Equal => Some(Possible(what)),
        Ordering::Greater => None,
    }
}

/// Compares the comments and reviews with the job's event.
pub fn behind_trigger(
    trigger: &Trigger,
    comments: &[Comment],
    reviews: &[PullReview],
) -> Option<ReadLag> {
    let find = |id| comments.iter().find(|comment| comment.id == id);
    let (lags, what) = match trigger {
        Trigger::Command(said) => (find(said.id).is_none(), "the command"),
        Trigger::CommentChanged(change) => (
            find(change.id)
                .is_some_and(|it| change.deleted || it.updated_at.as_second() < change.at),
            "the change to a comment",
        ),
        Trigger::Reviewed(review, _) => {
            let is_dismissed = |it: &PullReview| it.state == ReviewState::Dismissed;
            let listed = reviews.iter().find(|it| it.id == review.id);
            (listed.is_none_or(|it| is_dismissed(review) && !is_dismissed(it)), "the review")
        }
        _ => return None,
    };
    lags.then_some(Possible(what))
}

/// Compares the comments with the records of what the bot wrote.
pub fn behind_writes(
    trigger: &Trigger,
    plan: &PlanComment,
    replies: &[PostedReply],
    comments: &[Comment],
) -> Option<ReadLag> {
    const WHAT: &str = "stackgate's last comment";
    let is_deleted =
        |id| matches!(trigger, Trigger::CommentChanged(it) if it.deleted && it.id == id);
    let sign = |id, written_at: i64, is_ours: &dyn Fn(&Comment) -> bool| {
        let Some(listed) = comments.iter().find(|comment| comment.id == id) else {
            return (!is_deleted(id)).then_some(Possible(WHAT));
        };
        match listed.updated_at.as_second().cmp(&written_at) {
            _ if is_ours(listed) => None,
            Ordering::Less => Some(Certain(WHAT)),
            Ordering::Equal => Some(Possible(WHAT)),
            Ordering::Greater => None,
        }
    };
    let is_plan = |comment: &Comment| {
        plan.hashes.contains(&hash(&comment.body))
            && comment.updated_at.as_second() >= plan.written_at
    };
    let of_plan = match plan.id {
        Some(id) => sign(id, plan.written_at, &is_plan),
        // Its creation got no answer.
        None => {
            (!plan.hashes.is_empty() && !comments.iter().any(is_plan)).then_some(Possible(WHAT))
        }
    };
    let of_reply = |reply: &PostedReply| {
        sign(reply.id, reply.written_at, &|comment| hash(&comment.body) == hash(&reply.body))
    };
    replies.iter().filter(|reply| !reply.deleted).filter_map(of_reply).chain(of_plan).max()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::{from_value, json};

    use super::*;
    use crate::model::PullNumber;

    fn time(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn open(head: &str, at: i64) -> Pull {
        let pull = json!({
            "state": "open", "user": {"id": 1, "login": "author"}, "updated_at": time(at),
            "head": {"ref": "topic", "sha": head}, "base": {"ref": "main", "sha": "m"},
        });
        from_value(pull).unwrap()
    }

    fn told(sign: Option<ReadLag>) -> &'static str {
        match sign {
            None => "believed",
            Some(Possible(_)) => "doubted",
            Some(Certain(_)) => "old",
        }
    }

    #[test]
    fn a_pull_request_that_contradicts_its_event_is_believed_only_if_it_is_newer() {
        let pushed = || PullAction::Pushed { before: "a".into() };
        for (case, action, read, expected) in [
            ("as pushed", pushed(), open("b", 9), "believed"),
            ("from before", pushed(), open("a", 9), "old"),
            ("another head in the same second", pushed(), open("c", 10), "doubted"),
            ("pushed again", pushed(), open("c", 11), "believed"),
            ("pushed back", pushed(), open("a", 11), "doubted"),
            ("reopened since", PullAction::Closed, open("b", 11), "believed"),
            ("reopened at once", PullAction::Closed, open("b", 10), "doubted"),
            ("a merge is never undone", PullAction::Merged, open("b", 10), "old"),
            ("whatever its payload's time", PullAction::Merged, open("b", 11), "old"),
            ("a stale payload", PullAction::Ended, open("b", 11), "doubted"),
        ] {
            let (number, head, at) = (PullNumber(1), "b".into(), Some(time(10)));
            let job = JobKind::GitHub(EventKind::Pull { number, head, action, at, base: None });
            assert_eq!(told(behind_event(&job, &read)), expected, "{case}");
        }
    }

    #[test]
    fn a_pull_request_does_not_go_back_in_time() {
        let seen = PullSighting::from(&open("b", 10));
        for (head, at, expected) in
            [("b", 9, "believed"), ("a", 9, "old"), ("a", 10, "doubted"), ("a", 11, "believed")]
        {
            assert_eq!(
                told(behind_sighting(Some(&seen), &open(head, at))),
                expected,
                "{head} {at}"
            );
        }
    }

    #[test]
    fn only_a_later_text_in_the_plan_comment_is_surely_someone_elses() {
        let mut plan = PlanComment::default();
        plan.confirm_write(1, "new".into(), [hash("new")].into(), 10);
        for (listed, expected) in [
            (Some(("new", 10)), "believed"),
            (Some(("old", 9)), "old"),
            (Some(("new", 9)), "old"),
            (Some(("old", 10)), "doubted"),
            (Some(("forged", 11)), "believed"),
            (None, "doubted"),
        ] {
            let comment = listed.map(|(body, at)| {
                let fields =
                    json!({"id": 1, "body": body, "created_at": time(1), "updated_at": time(at)});
                from_value::<Comment>(fields).unwrap()
            });
            let sign = behind_writes(&Trigger::Refresh, &plan, &[], comment.as_slice());
            assert_eq!(told(sign), expected, "{listed:?}");
        }
    }
}
