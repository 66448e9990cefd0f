//! What is remembered of an issue, beyond what it shares with a pull request.
//!
//! An issue can serve for years, as the drift issue does. So whoever asked for a change is
//! remembered only until that change is applied.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{Login, MemberName, Plan, StackKey};

/// What has been asked for on an issue, and what its applies have used up.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IssueRecord {
    /// Everyone who said `/plan`, with the members that it still concerns. `None` is all of them.
    pub planners: BTreeMap<Login, Option<BTreeSet<MemberName>>>,
    /// The members that were asked for, and are not known to be as the files say.
    pub unsettled: BTreeSet<MemberName>,
    /// By stack, the id of the newest comment when it was last executed. No approval up to that counts.
    spent: BTreeMap<String, i64>,
}

impl IssueRecord {
    /// Takes in a `/plan`. Names take the place of those in `selected` that need nothing more.
    pub fn ask(
        &mut self,
        by: Login,
        names: BTreeSet<MemberName>,
        selected: &mut BTreeSet<MemberName>,
    ) {
        self.planners.retain(|_, members| {
            let mut left = self.unsettled.clone();
            left.retain(|it| members.as_ref().is_none_or(|members| it.is_among(members)));
            !members.insert(left).is_empty()
        });
        self.planners.insert(by, None);
        if !names.is_empty() {
            selected.retain(|name| self.unsettled.iter().any(|it| it.is_within(name)));
            selected.extend(names);
        }
        self.unsettled.extend(selected.iter().cloned());
    }

    /// Notes what a plan leaves to do. One that failed as a whole settles nothing.
    pub fn note_plan(&mut self, plan: &Plan) {
        if !(plan.members.is_empty() && plan.failed()) {
            let unsettled = plan.members.iter().filter(|member| !member.is_settled());
            self.unsettled = unsettled.map(|member| member.name.clone()).collect();
        }
    }

    /// Uses up, for one stack, the approvals in the comments up to this one.
    pub fn spend(&mut self, stack: &StackKey, comment: i64) {
        self.spent.insert(stack.to_string(), comment);
    }

    /// Whether an apply of the stack has used up the approval in this comment.
    pub fn is_spent(&self, stack: &StackKey, comment: i64) -> bool {
        self.spent.get(&stack.to_string()).is_some_and(|last| comment <= *last)
    }
}

/// What was found out with an issue's plan, about its members that have changes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct IssueFindings {
    /// Everyone who pushed a change that is not applied yet, with the members that it reaches.
    pub pushers: BTreeMap<Login, BTreeSet<MemberName>>,
    /// When the last operation on each stack ended, in seconds by AWS's clock.
    pub operated_at: BTreeMap<MemberName, i64>,
    /// The plan is shown without its values.
    pub is_masked: bool,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Action, Entry, Problem};
    use crate::render::tests::plans::listing;

    fn names(text: &str) -> BTreeSet<MemberName> {
        text.split_whitespace().map(MemberName::from).collect()
    }

    fn changing(members: &str) -> Plan {
        let entries = || vec![Entry::new("Topic", "AWS::SNS::Topic", Action::Update)];
        let members = members.split_whitespace().map(|name| listing(name, entries()));
        Plan { members: members.collect(), ..Plan::default() }
    }

    #[test]
    fn a_planner_and_a_name_are_remembered_until_their_changes_are_applied() {
        let (mut record, mut selected) = (IssueRecord::default(), BTreeSet::new());
        record.ask("ann".into(), names("a b"), &mut selected);
        record.note_plan(&Plan::broken(vec![Problem::error("It waits for a build.")]));
        assert_eq!(record.unsettled, names("a b"));

        record.note_plan(&changing("b dependent"));
        for _attempt in 0..2 {
            record.ask("bob".into(), names("c"), &mut selected);
            assert_eq!(selected, names("b c"));
            let planners = [("ann".into(), Some(names("b dependent"))), ("bob".into(), None)];
            assert_eq!(record.planners, planners.into());
        }

        record.note_plan(&changing(""));
        record.ask("eve".into(), names(""), &mut selected);
        assert_eq!((&record.unsettled, &selected), (&names("b c"), &names("b c")));
        assert_eq!(record.planners, [("eve".into(), None)].into());
    }
}
