//! Storing approvals, and telling people what theirs count for.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use tracing::warn;

use super::comments::restore::restore;
use super::lag::{LagWait, ReadLag};
use super::status::PlanStatus;
use super::trust::{dismissal_event, is_dismissal, review_event};
use super::{Evidence, PullRequest, Reply, Trigger, audit, names};
use crate::gate::{ApprovalEvent, ApprovalKind, Tally};
use crate::github::{PullReview, ReviewState};
use crate::model::{Login, MemberName};
use crate::store::AuditEntry;

/// Takes in what has been said and done since the last job, whether or not its events have arrived.
pub async fn catch_up(pull: &mut PullRequest<'_>) -> Result<()> {
    restore(pull).await?;
    take_in(pull).await
}

/// Stores the approvals and withdrawals that the host finds on the pull request.
pub async fn take_in(pull: &mut PullRequest<'_>) -> Result<()> {
    let mut reviews = Vec::from_iter(&pull.comments.reviews);
    // The event still has the commit that the review was given for, so it goes before the listing.
    if let Trigger::Reviewed(review, _) = pull.trigger {
        let listed = reviews.iter().position(|it| it.id == review.id);
        reviews.insert(listed.unwrap_or(reviews.len()), review);
    }
    let stale = dismissed_as_stale(pull, &reviews).await?;
    let (comments, published) = (&pull.comments.listed, pull.stored.published());
    let evidence = Evidence { comments, reviews, published, stored: pull.stored.approvals() };
    for mut event in pull.cx.host.approval_events(&evidence) {
        // Nobody has changed their mind, so the person's `/approve` comments stand.
        if let Some(review) = stale.iter().find(|id| dismissal_event(**id) == event.id) {
            event.stance = ApprovalKind::Void { ids: [review_event(*review)].into() };
        }
        record(pull, event).await?;
    }
    Ok(())
}

/// The newly dismissed reviews that "Dismiss stale approvals" has ended. Where GitHub does not say,
/// a dismissal counts as a person's.
async fn dismissed_as_stale(pull: &PullRequest<'_>, reviews: &[&PullReview]) -> Result<Vec<i64>> {
    let dismissed = reviews.iter().filter(|it| it.state == ReviewState::Dismissed);
    let mut new: Vec<_> = dismissed.map(|review| review.id).collect();
    new.retain(|id| pull.stored.approvals().iter().all(|it| it.id != dismissal_event(*id)));
    if new.is_empty() {
        return Ok(new);
    }
    let mut wait = LagWait::new(pull.cx);
    loop {
        let is_stale = match pull.cx.client.dismissals(pull.key.number).await {
            Err(error) if !error.is_outage() => {
                warn!("Could not read why a review was dismissed: {error}");
                return Ok(Vec::new());
            }
            listed => listed?,
        };
        let lags = new.iter().any(|id| !is_stale.contains_key(id));
        if !wait.again(lags.then_some(ReadLag::Possible("the dismissal"))).await? {
            new.retain(|id| is_stale.get(id) == Some(&true));
            return Ok(new);
        }
    }
}

/// Stores an approval or a withdrawal, and audits it.
pub async fn record(pull: &mut PullRequest<'_>, event: ApprovalEvent) -> Result<()> {
    let entry = |action| AuditEntry::new(&event.login, action).noting(event.id.replace('-', " "));
    let audit = match &event.stance {
        ApprovalKind::Approve { digests, destructive, limits, overrides } => {
            let action =
                |digest| match *destructive && limits.get(digest).is_none_or(|it| !it.is_empty()) {
                    true => "approved destructive",
                    false => "approved",
                };
            let members = pull.stored.published().iter().flat_map(|plan| &plan.members);
            let members: BTreeSet<_> = members.filter(|(_, d)| digests.contains(d)).collect();
            let overriding = members.iter().filter(|(_, digest)| overrides.contains_key(digest));
            let overriding = overriding.map(|it| (it, "approved with override"));
            let lines = members.iter().map(|it| (it, action(it.1))).chain(overriding);
            lines.map(|((name, digest), action)| entry(action).of(name, Some(**digest))).collect()
        }
        // Anyone who may write can dismiss a review, so its author has not withdrawn it.
        ApprovalKind::Withdraw if is_dismissal(&event.id) => vec![entry("had a review dismissed")],
        ApprovalKind::Withdraw => vec![entry("withdrew")],
        ApprovalKind::Void { .. } => vec![entry("had a review go stale")],
    };
    pull.stored.record(event, &audit).await
}

/// Audits where the approvals that the gate weighs for the first time do not count.
pub async fn audit_uncounted(pull: &mut PullRequest<'_>, status: &PlanStatus) -> Result<()> {
    if status.tallies.is_empty() {
        return Ok(());
    }
    let (stored, mut lines) = (&pull.stored, Vec::new());
    for event in stored.approvals().iter().filter(|it| !stored.state().weighed.contains(&it.id)) {
        let entries = audit::uncounted(event, stored.published(), status);
        lines.extend(entries.into_iter().map(|entry| (event.id.as_str(), entry)));
    }
    if !lines.is_empty() {
        pull.store.audit_approvals(&lines).await?;
    }
    pull.stored.note_weighed();
    Ok(())
}

/// Says where an approving review does not count, since GitHub shows a green tick for each.
/// Returns the reviews that need no more explaining.
pub async fn explain_reviews(
    pull: &PullRequest<'_>,
    status: &PlanStatus,
) -> Result<BTreeSet<String>> {
    let approving = pull.comments.reviews.iter().filter(|it| it.state == ReviewState::Approved);
    let mut ids: BTreeSet<_> = approving.map(|review| review_event(review.id)).collect();
    ids.retain(|id| !pull.stored.state().explained.contains(id) && !status.tallies.is_empty());
    for ApprovalEvent { id, login, .. } in pull.stored.approvals() {
        if !ids.contains(id) || !status.facts.people.get(login).is_some_and(|it| it.writes) {
            continue;
        }
        let (counted, uncounted) = worth(status, login);
        let only = match counted.len() {
            0 => "nothing".to_owned(),
            _ => format!("{} only", names(counted)),
        };
        if !uncounted.is_empty() {
            let reply = Reply::new(format!("The review by `{login}` counts for {only}."));
            pull.comments.say(id, reply.list(uncounted)).await?;
        }
    }
    Ok(ids)
}

/// Why a person's approval does not count for a member.
#[derive(derive_more::Display)]
pub enum Uncounted<'a> {
    #[display("`{_0}` {_1}")]
    Barred(&'a Login, &'a str),
    #[display("it was for an earlier plan: {_0}")]
    Outdated(&'a str),
    #[display("it was withdrawn or is void, or was not clearly for the plan that is shown now")]
    Lacking,
}

/// Returns `None` where the person's approval counts.
pub fn why_not<'a>(tally: &'a Tally, login: &'a Login) -> Option<Uncounted<'a>> {
    let barred = tally.discounted.get(login).map(|why| Uncounted::Barred(login, why));
    let outdated = tally.outdated.get(login).map(|how| Uncounted::Outdated(how));
    (!tally.approvers.contains(login)).then(|| barred.or(outdated).unwrap_or(Uncounted::Lacking))
}

/// Lists the members for which a person's approval counts, and a sentence for each reason why not.
pub fn worth<'s>(status: &'s PlanStatus, login: &Login) -> (Vec<&'s MemberName>, Vec<String>) {
    let (mut counted, mut uncounted) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    let again = format!("Read the plan, then say `/approve {}`.", status.plan.digest().short());
    for (member, tally) in &status.tallies {
        let why = match why_not(tally, login) {
            None => {
                counted.push(member);
                continue;
            }
            Some(why @ Uncounted::Barred(..)) => format!("{why}."),
            Some(why) => format!("{why}. {again}"),
        };
        uncounted.entry(why).or_default().push(member);
    }
    let sentences =
        uncounted.into_iter().map(|(why, members)| format!("{}: {why}", names(members)));
    (counted, sentences.collect())
}
