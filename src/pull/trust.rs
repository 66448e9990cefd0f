//! What someone who commented or reviewed at a given time can have seen, and so has vouched for.
//! Pure. Times are GitHub's, in seconds.

use std::collections::{BTreeMap, BTreeSet};

use super::command::{Approve, Command};
use crate::config::ALL;
use crate::gate::{ApprovalEvent, ApprovalKind, FlagLimits, PublishedPlan, reviewed};
use crate::github::{Comment, PullReview, ReviewState};
use crate::model::{CommitSha, Digest, FindingIds, MemberName};

/// The id of the approval event that a comment makes.
pub fn comment_event(id: i64) -> String {
    format!("comment-{id}")
}

/// The id of the comment that made an approval event, if one did.
pub fn comment_of(event: &str) -> Option<i64> {
    event.strip_prefix("comment-")?.parse().ok()
}

/// The id of the approval event that a review makes.
pub fn review_event(id: i64) -> String {
    format!("review-{id}")
}

/// The id of the approval event that a review's dismissal makes.
pub fn dismissal_event(id: i64) -> String {
    format!("dismissal-{id}")
}

/// Whether an event's id is from [`dismissal_event`].
pub fn is_dismissal(event: &str) -> bool {
    event.starts_with("dismissal-")
}

/// Everything from which approvals are read.
pub struct Evidence<'a> {
    pub comments: &'a [Comment],
    pub reviews: Vec<&'a PullReview>,
    pub published: &'a [PublishedPlan],
    /// The events that are stored already.
    pub stored: &'a [ApprovalEvent],
}

impl Evidence<'_> {
    /// Reads the reviews for a host that stores each on first sight, which is `now`.
    pub fn on_first_sight(&self, now: i64) -> Vec<ApprovalEvent> {
        // GitHub does not say when a review was dismissed, so that withdraws all that has been said.
        let dismissed = self.stored.iter().map(|event| event.at).fold(now, i64::max);
        let read = |it: &&PullReview| self.approval(it).or_else(|| withdrawal(it, dismissed));
        self.reviews.iter().filter_map(read).collect()
    }

    /// Reads the `/approve` comments whose text is in `unedited`, for a host that was not there
    /// when they were said. A review only withdraws, since nobody saw which commit it was for.
    pub fn in_hindsight(&self, unedited: &BTreeMap<i64, String>) -> Vec<ApprovalEvent> {
        let read = |comment: &Comment| {
            let Ok(Command::Approve(approve)) = Command::parse(&comment.body)? else { return None };
            Some(ApprovalEvent {
                id: comment_event(comment.id),
                login: comment.user.as_ref().filter(|user| !user.is_bot())?.actor(),
                at: comment.created_at.as_second(),
                stance: approval_by(self.published, &approve, &FlagLimits::new()).ok()?,
            })
        };
        let comments = self.comments.iter().filter(|it| unedited.get(&it.id) == Some(&it.body));
        let withdrawals = self.reviews.iter().filter_map(|it| withdrawal(it, i64::MIN));
        comments.filter_map(read).chain(withdrawals).collect()
    }

    fn approval(&self, review: &PullReview) -> Option<ApprovalEvent> {
        let user = review.user.as_ref().filter(|user| !user.is_bot())?;
        let at = review.submitted_at.filter(|_| review.state == ReviewState::Approved)?.as_second();
        let digests = review.commit_id.as_ref().map(|commit| reviewed(self.published, commit, at));
        let stance = ApprovalKind::Approve {
            digests: digests.unwrap_or_default(),
            destructive: false,
            limits: FlagLimits::new(),
            overrides: FindingIds::new(),
        };
        Some(ApprovalEvent { id: review_event(review.id), login: user.actor(), at, stance })
    }
}

fn withdrawal(review: &PullReview, dismissed: i64) -> Option<ApprovalEvent> {
    let (login, at) = (review.user.as_ref()?.actor(), review.submitted_at?.as_second());
    let (id, at) = match review.state {
        ReviewState::ChangesRequested => (review_event(review.id), at),
        ReviewState::Dismissed => (dismissal_event(review.id), at.max(dismissed)),
        ReviewState::Approved | ReviewState::Other => return None,
    };
    Some(ApprovalEvent { id, login, at, stance: ApprovalKind::Withdraw })
}

/// Says what an `/approve` approves, or why it approves nothing. `shown` has the addresses that the
/// comment last showed as destructive, and is empty where the host does not keep them.
pub fn approval_by(
    published: &[PublishedPlan],
    Approve { digest, destructive, overrides, names }: &Approve,
    shown: &FlagLimits,
) -> Result<ApprovalKind, String> {
    let plans = published.iter().filter(|plan| plan.digest.hex().starts_with(digest));
    let unknown =
        "no plan that was shown here has that digest. Copy the command from the plan comment.";
    let PublishedPlan { members, findings, .. } =
        plans.max_by_key(|plan| plan.members.len()).ok_or(unknown)?;
    let is_named = |member: &MemberName, name: &String| {
        let is_called =
            |it: &MemberName| it.as_str() == name || it.as_str().split('/').any(|it| it == name);
        name == ALL || is_called(member) || is_called(&member.whole())
    };
    if let Some(name) = names.iter().find(|name| !members.keys().any(|it| is_named(it, name))) {
        return Err(format!(
            "`{name}` names no stack of that plan. It has {}.",
            super::names(members.keys())
        ));
    }
    let is_meant = |member: &_| names.is_empty() || names.iter().any(|name| is_named(member, name));
    let lifted = members.iter().filter(|(member, _)| *overrides && is_meant(member));
    let overrides = lifted.filter_map(|(_, it)| Some((*it, findings.get(it)?.clone()))).collect();
    let limit = |(member, digest): (&MemberName, &Digest)| {
        let is_meant = is_meant(member);
        let allowed = shown.get(digest).filter(|_| is_meant).cloned().unwrap_or_default();
        (*destructive && !(is_meant && shown.is_empty())).then_some((*digest, allowed))
    };
    Ok(ApprovalKind::Approve {
        digests: members.values().copied().collect(),
        destructive: *destructive,
        limits: members.iter().filter_map(limit).collect(),
        overrides,
    })
}

/// The members' digests that had been shown by the time `at`.
pub fn seen_by(published: &[PublishedPlan], at: i64) -> BTreeSet<Digest> {
    let shown = published.iter().filter(|plan| plan.shown_by(at));
    shown.flat_map(|plan| plan.members.values().copied()).collect()
}

/// Whether a `/plan` that was said at `at` vouches for a fork's `head`. A comment names no commit,
/// and a fork can go back to an earlier one, so it must be the last that its writer could have seen.
pub fn vouches_for(
    published: &[PublishedPlan],
    head: &CommitSha,
    at: i64,
    is_last: impl Fn(&PublishedPlan, &[&PublishedPlan]) -> bool,
) -> bool {
    let shown: Vec<_> = published.iter().filter(|plan| plan.shown_by(at)).collect();
    shown.iter().any(|plan| plan.commit == *head && is_last(plan, &shown))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn plan(commit: &str, at: Option<i64>) -> PublishedPlan {
        let digest = Digest::of_bytes(commit);
        PublishedPlan {
            findings: FindingIds::new(),
            digest,
            commit: commit.into(),
            members: [("app".into(), digest)].into(),
            at,
        }
    }

    fn time(second: i64) -> jiff::Timestamp {
        jiff::Timestamp::from_second(second).unwrap()
    }

    fn told(events: Vec<ApprovalEvent>) -> String {
        let tell = |ApprovalEvent { id, login, at, stance }| match stance {
            ApprovalKind::Approve { digests, .. } => {
                format!("{id} {login} {at} +{}", digests.len())
            }
            ApprovalKind::Withdraw | ApprovalKind::Void { .. } => format!("{id} {login} {at} -"),
        };
        events.into_iter().map(tell).collect()
    }

    #[test]
    fn a_review_approves_only_where_it_was_seen_as_it_was_given() {
        let published = [plan("a", Some(100))];
        for (case, state, kind, at, first_sight, hindsight) in [
            ("approving", "approved", "User", 110, "review-1 ann 110 +1", ""),
            ("before the plan", "approved", "User", 90, "review-1 ann 90 +0", ""),
            ("a bot's", "approved", "Bot", 110, "", ""),
            ("objecting", "changes_requested", "User", 9, "review-1 ann 9 -", "review-1 ann 9 -"),
            ("dismissed", "dismissed", "User", 9, "dismissal-1 ann 200 -", "dismissal-1 ann 9 -"),
            ("a remark", "commented", "User", 110, "", ""),
        ] {
            let review = from_value(json!({
                "id": 1, "user": {"id": 2, "login": "Ann", "type": kind}, "state": state,
                "commit_id": "a", "submitted_at": time(at),
            }));
            let review: PullReview = review.unwrap();
            let evidence = Evidence {
                comments: &[],
                reviews: vec![&review],
                published: &published,
                stored: &[],
            };
            assert_eq!(told(evidence.on_first_sight(200)), first_sight, "{case}");
            assert_eq!(told(evidence.in_hindsight(&BTreeMap::new())), hindsight, "{case}");
        }
    }

    #[test]
    fn in_hindsight_only_a_persons_unedited_approve_of_a_published_plan_counts() {
        let published = [plan("a", Some(100))];
        let [known, other] =
            ["a", "b"].map(|it| format!("/approve {}", Digest::of_bytes(it).hex()));
        for (case, body, vetted, kind, expected) in [
            ("unedited", &known, Some(&known), "User", "comment-1 ann 110 +1"),
            ("edited", &known, None, "User", ""),
            ("edited since it was vetted", &known, Some(&other), "User", ""),
            ("of another plan", &other, Some(&other), "User", ""),
            ("a bot's", &known, Some(&known), "Bot", ""),
        ] {
            let comment = from_value(json!({
                "id": 1, "user": {"id": 2, "login": "Ann", "type": kind}, "body": body,
                "created_at": time(110), "updated_at": time(110),
            }));
            let comments = &[comment.unwrap()];
            let evidence =
                Evidence { comments, reviews: vec![], published: &published, stored: &[] };
            let unedited = vetted.map(|text| (1, text.clone())).into_iter().collect();
            assert_eq!(told(evidence.in_hindsight(&unedited)), expected, "{case}");
        }
    }

    #[test]
    fn a_command_stands_for_what_was_shown_before_it() {
        let published = [plan("a", Some(100)), plan("b", Some(200)), plan("c", None)];
        for (case, head, at, vouches, seen) in [
            ("before any plan", "a", 99, false, 0),
            ("in the plan's second", "a", 100, true, 1),
            ("pushed after the command", "b", 150, false, 1),
            ("gone back to an older commit", "a", 250, false, 2),
            ("never confirmed as shown", "c", 250, false, 2),
        ] {
            let is_last =
                |it: &PublishedPlan, all: &[&PublishedPlan]| all.last().is_some_and(|l| *l == it);
            assert_eq!(vouches_for(&published, &head.into(), at, is_last), vouches, "{case}");
            assert_eq!(seen_by(&published, at).len(), seen, "{case}");
        }
    }
}
