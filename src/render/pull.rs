//! What a pull request adds to a plan.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Activity, Address, MemberName, MemberState, Plan, ProgressEvent};

/// What a pull request adds to the comment. Every part is optional, so fill it with
/// `..PullContext::default()`.
#[derive(Debug, Clone, Default)]
pub struct PullContext<'a> {
    /// An HTML comment, which becomes the first line as it is. Look for it only there: users' text
    /// can repeat it further down.
    pub marker: &'a str,
    /// The commit that was planned.
    pub head: &'a str,
    /// Sentences to show above everything else, such as that the plan is stale.
    pub notices: Vec<String>,
    pub next: Option<NextStep>,
    /// The approvals that hold for this plan.
    pub approvals: Vec<ShownApproval>,
    /// The plan that was published before this one.
    pub previous: Option<&'a Plan>,
    /// Set while an apply runs.
    pub live: Option<&'a Live>,
    /// The plan's web page.
    pub link: Option<String>,
    /// No value is shown, only what changes.
    pub is_masked: bool,
}

/// What is still needed before the plan can be applied.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NextStep {
    /// One sentence.
    pub summary: String,
    /// Sentences, listed under it. More than two are folded away.
    pub reasons: Vec<String>,
    /// Each gets a block of its own, ready to copy.
    pub commands: Vec<String>,
}

/// An approval, as the comment lists it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ShownApproval {
    pub login: String,
    pub members: BTreeSet<MemberName>,
    pub destructive: bool,
    /// It lifts findings.
    pub overrides: bool,
}

/// How far a running apply has come, by member.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Live {
    members: BTreeMap<MemberName, Steps>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Steps {
    stage: Option<Activity>,
    /// The last status of each resource, by address.
    resources: BTreeMap<Address, String>,
}

impl Live {
    /// Starts with these members waiting: those that the apply will reach.
    pub fn new(members: impl IntoIterator<Item = MemberName>) -> Self {
        let waiting = Steps { stage: Some(Activity::Waiting), ..Steps::default() };
        Self { members: members.into_iter().map(|name| (name, waiting.clone())).collect() }
    }

    /// Takes out of the plan how an earlier apply ended for the members that this one will reach.
    pub fn clear_earlier_results(&self, plan: &mut Plan) {
        for member in plan.members.iter_mut().filter(|it| self.members.contains_key(&it.name)) {
            if let Some(spec) = member.pending().cloned() {
                member.state = MemberState::Planned(spec);
            }
        }
    }

    /// Takes in one event. A member that has finished is shown as the plan has it, so put it there
    /// too.
    pub fn record(&mut self, event: &ProgressEvent) {
        match event {
            ProgressEvent::Stage { member, stage } => {
                self.members.entry(member.clone()).or_default().stage = Some(stage.clone());
            }
            ProgressEvent::Resource { member, address, status, .. } => {
                let steps = self.members.entry(member.clone()).or_default();
                steps.resources.insert(address.clone(), status.clone());
            }
            ProgressEvent::Finished(member) => {
                self.members.remove(&member.name);
            }
        }
    }

    /// Says in a few clauses how far a member has come, unless it has finished or is no part of the apply.
    pub(super) fn describe(&self, member: &MemberName) -> Option<Vec<String>> {
        let steps = self.members.get(member)?;
        let ending =
            |end: &'static str| steps.resources.iter().filter(move |(_, s)| s.ends_with(end));
        let mut parts = Vec::from_iter(steps.stage.as_ref().map(Activity::to_string));
        match ending("_COMPLETE").count() {
            0 => {}
            done => parts.push(format!("{done} done")),
        }
        if let Some((address, _)) = ending("_FAILED").next() {
            parts.push(format!("`{address}` failed"));
        } else if let Some((address, _)) = ending("_IN_PROGRESS").next() {
            parts.push(format!("now `{address}`"));
        }
        Some(parts)
    }
}
