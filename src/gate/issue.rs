//! What the gate goes by where the default branch is applied from an issue.

use std::collections::{BTreeMap, BTreeSet};

use super::Approval;
use crate::model::{Login, MemberName};

/// What is known of an issue, beyond what it shares with a pull request.
#[derive(Debug, Clone, Default)]
pub struct IssueFacts {
    /// Everyone who said `/plan`, with the members that it concerns. `None` is all of them.
    pub planners: BTreeMap<Login, Option<BTreeSet<MemberName>>>,
    /// The ids of the approvals that an apply of each member has used up.
    pub spent: BTreeMap<MemberName, BTreeSet<String>>,
}

impl IssueFacts {
    /// Whether the person asked for the member's plan, and so is one of its authors.
    pub(super) fn is_planner(&self, login: &Login, member: &MemberName) -> bool {
        let members = self.planners.get(login);
        members.is_some_and(|members| members.as_ref().is_none_or(|it| member.is_among(it)))
    }

    /// A stack can come back to a state that was approved before, and so to the same digest.
    pub(super) fn is_spent(&self, approval: &Approval, member: &MemberName) -> bool {
        self.spent.get(member).is_some_and(|ids| ids.contains(&approval.id))
    }
}
