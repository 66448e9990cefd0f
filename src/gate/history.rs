//! What people have said about a pull request's plans, and what of it still stands.
//! Times are GitHub's, in seconds.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{
    Address, CommitSha, Digest, Finding, FindingIds, Login, MemberName, Plan, Status,
};

/// An approval, or the end of one. It is stored on first sight and never changed, since GitHub can
/// move a review to a later commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApprovalEvent {
    /// The comment, review or dismissal that it comes from.
    pub id: String,
    pub login: Login,
    pub at: i64,
    pub stance: ApprovalKind,
}

/// What an [`ApprovalEvent`] does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ApprovalKind {
    Approve {
        digests: BTreeSet<Digest>,
        destructive: bool,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        limits: FlagLimits,
        /// The findings that `--override` was said of.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        overrides: FindingIds,
    },
    /// Ends everything that the person approved before.
    Withdraw,
    /// Ends the events with these ids: those given while the plan comment was altered, or a stale review.
    Void { ids: BTreeSet<String> },
}

/// The only addresses that `--destructive` allows, by a member's digest. For a digest that is not
/// here, it allows all.
pub type FlagLimits = BTreeMap<Digest, BTreeSet<Address>>;

/// One person's approval that still stands.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Approval {
    /// That of its [`ApprovalEvent`].
    pub id: String,
    pub login: Login,
    /// The digests of the members that it approves.
    pub digests: BTreeSet<Digest>,
    pub destructive: bool,
    pub limits: FlagLimits,
    pub overrides: FindingIds,
}

impl Approval {
    /// Whether it asks to lift a finding. The id names the stack, and outlasts the filling of a hole.
    pub(super) fn overrides(&self, finding: &Finding) -> bool {
        self.overrides.values().any(|ids| ids.contains(&finding.id))
    }

    /// Whether it allows a destructive change at an address, or with `None` at any, in the member
    /// that has this digest.
    pub(super) fn allows(&self, digest: &Digest, address: Option<&Address>) -> bool {
        let is_within =
            |only: &BTreeSet<Address>| address.map_or(!only.is_empty(), |it| only.contains(it));
        self.destructive && self.limits.get(digest).is_none_or(is_within)
    }
}

/// The approvals that were not withdrawn or voided. `history` is in order of first sight, which
/// settles what happened within one second.
pub fn standing(history: &[ApprovalEvent]) -> Vec<Approval> {
    let mut events: Vec<&ApprovalEvent> = history.iter().collect();
    events.sort_by_key(|event| event.at);
    let is_void = |id: &String| {
        history
            .iter()
            .any(|event| matches!(&event.stance, ApprovalKind::Void { ids } if ids.contains(id)))
    };
    let mut approvals = Vec::new();
    for ApprovalEvent { id, login, stance, .. } in events {
        match stance {
            ApprovalKind::Approve { digests, destructive, limits, overrides }
                if !digests.is_empty() && !is_void(id) =>
            {
                approvals.push(Approval {
                    id: id.clone(),
                    login: login.clone(),
                    digests: digests.clone(),
                    destructive: *destructive,
                    limits: limits.clone(),
                    overrides: overrides.clone(),
                });
            }
            ApprovalKind::Withdraw => approvals.retain(|approval| approval.login != *login),
            ApprovalKind::Approve { .. } | ApprovalKind::Void { .. } => {}
        }
    }
    approvals
}

/// A plan, as the pull request was shown it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublishedPlan {
    pub digest: Digest,
    pub commit: CommitSha,
    /// The members that have changes to approve, and those whose applies others may read from.
    pub members: BTreeMap<MemberName, Digest>,
    /// The findings that its digest binds.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub findings: FindingIds,
    /// `None` until GitHub has confirmed it: people may have seen it, or not.
    pub at: Option<i64>,
}

impl PublishedPlan {
    pub fn of(plan: &Plan, commit: &CommitSha, at: Option<i64>) -> Self {
        let members =
            plan.members.iter().filter(|m| !m.is_settled() || m.status() == Status::Applied);
        let members = members.filter_map(|m| Some((m.name.clone(), m.digest()?))).collect();
        let findings = plan.finding_ids();
        Self { digest: plan.digest(), commit: commit.clone(), members, findings, at }
    }

    pub fn shown_by(&self, time: i64) -> bool {
        self.at.is_some_and(|at| at <= time)
    }
}

/// What an approving review approves: each member that had exactly one published digest for the
/// review's commit when it was submitted. With two, nobody can tell which one was read.
pub fn reviewed(
    published: &[PublishedPlan],
    commit: &CommitSha,
    submitted: i64,
) -> BTreeSet<Digest> {
    let mut candidates: BTreeMap<&MemberName, BTreeMap<Digest, bool>> = BTreeMap::new();
    for plan in published {
        let shown = plan.shown_by(submitted);
        if plan.commit == *commit && (shown || plan.at.is_none()) {
            for (member, digest) in &plan.members {
                *candidates.entry(member).or_default().entry(*digest).or_default() |= shown;
            }
        }
    }
    let alone = candidates.into_values().filter(|digests| digests.len() == 1).flatten();
    alone.filter_map(|(digest, shown)| shown.then_some(digest)).collect()
}
