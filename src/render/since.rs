//! What a push changed in the plan, and which approvals hold.

use std::collections::BTreeSet;

use super::ShownApproval;
use super::escape::Text;
use super::report::{listed, shown};
use crate::model::prose::code;
use crate::model::{Action, Address, MemberPlan, Plan, Status};

pub(super) fn since(previous: &Plan, plan: &Plan) -> Vec<Text> {
    let (mut new, mut same, mut lines) = (Vec::new(), Vec::new(), Vec::new());
    // Once an apply has reached a member, its outcome says what there is to say.
    for member in plan.members.iter().filter(|member| member.outcome().is_none()) {
        let name = member.name.as_str();
        match previous.member(&member.name) {
            None => new.push(name),
            Some(was) if was.digest() == member.digest() => same.push(name),
            Some(was) => lines.push(format!("{} {}", code(name), difference(was, member))),
        }
    }
    let gone = previous.members.iter().filter(|member| plan.member(&member.name).is_none());
    let gone: Vec<_> = gone.map(|member| member.name.as_str()).collect();
    if lines.is_empty() && new.is_empty() && gone.is_empty() {
        let untouched = same.len() == plan.members.len() && !plan.failed();
        return untouched.then(|| "Nothing changed".into()).into_iter().collect();
    }
    for (label, names) in [("New", new), ("No longer planned", gone), ("The same", same)] {
        if !names.is_empty() {
            lines.push(format!("{label}: {}", listed(names)));
        }
    }
    lines.into_iter().map(Text::from).collect()
}

fn difference(was: &MemberPlan, member: &MemberPlan) -> String {
    let (before, after) = match (was.spec(), member.spec()) {
        (_, None) => return "can no longer be planned".to_owned(),
        (None, _) => return "is now planned".to_owned(),
        (_, Some(after)) if !after.has_changes() => return "has no changes left".to_owned(),
        (Some(before), Some(after)) => (before, after),
    };
    let mut parts = Vec::new();
    for action in [Action::Delete, Action::Replace, Action::Update, Action::Create, Action::Import]
    {
        let (old, new) = (addresses(was, action), addresses(member, action));
        if !new.is_subset(&old) {
            parts.push(format!("now {action}s {}", listed(new.difference(&old))));
        }
        if !old.is_subset(&new) && was.status() != Status::Applied {
            parts.push(format!("no longer {action}s {}", listed(old.difference(&new))));
        }
    }
    for (differs, what) in [
        (before.template != after.template, "has another template"),
        (before.parameters != after.parameters, "has other parameters"),
        (before.lookups != after.lookups, "reads other values"),
        (before.settings != after.settings, "has other settings"),
        (before.deployed != after.deployed, "starts from a stack that has changed"),
    ] {
        parts.extend(differs.then(|| what.to_owned()));
    }
    if parts.is_empty() { "changes in another way".to_owned() } else { parts.join("; ") }
}

fn addresses(member: &MemberPlan, action: Action) -> BTreeSet<Address> {
    let entries = shown::entries_of(member).into_iter().filter(|entry| entry.action == action);
    entries.map(|entry| entry.address).collect()
}

pub(super) fn approval(approval: &ShownApproval) -> Text {
    let members = listed(approval.members.iter().map(|name| name.as_str()));
    let destructive = if approval.destructive { ", destructive changes included" } else { "" };
    let overrides = if approval.overrides { ", findings overridden" } else { "" };
    format!("{} for {members}{destructive}{overrides}", code(&approval.login)).into()
}
