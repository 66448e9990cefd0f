//! What `stackgate status` prints.

use serde_json::{Value, json};

use super::forecast::problem;
use super::{json, plain};
use crate::model::deployment::{Deployment, Deployments, PastOperation, StackState};
use crate::model::prose::counted;
use crate::model::{CommitSha, MASK, Shown, Starter, Trace, recovery};

/// Renders a block for each stack, and a line that counts them.
pub fn text(all: &Deployments) -> String {
    let problems = all.problems.iter().map(|it| format!("{}\n", problem(it)));
    let blocks = all.members.iter().map(|member| format!("{}\n", block(member)));
    let headline = (!all.members.is_empty() || all.problems.is_empty()).then(|| headline(all));
    problems.chain(blocks).chain(headline).collect()
}

fn headline(all: &Deployments) -> String {
    let count = |test: fn(&Deployment) -> bool| all.members.iter().filter(|it| test(it)).count();
    let counts = [
        (count(|it| it.applied.is_some()), "deployed"),
        (count(|it| it.state == StackState::NotDeployed), "not deployed"),
        (count(|it| it.attempted.is_some()), "with an operation that is running or has failed"),
        (count(|it| !it.problems.is_empty()), "not fully read"),
    ];
    let parts = counts.iter().filter(|it| it.0 > 0).map(|(n, what)| format!("{n} {what}"));
    let (stacks, parts) = (counted(all.members.len(), "stack"), Vec::from_iter(parts).join(", "));
    if parts.is_empty() { stacks } else { format!("{stacks}: {parts}") }
}

fn block(member: &Deployment) -> String {
    let state = match &member.state {
        StackState::Unknown => "unknown",
        StackState::NotDeployed => "not deployed",
        StackState::Deployed(status) => status,
    };
    let parts = [&member.stack.name, &member.stack.account, &member.stack.region];
    let place = Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty()).map(String::as_str));
    let mut rows = vec![("Stack", place.join(", "))];
    rows.extend(member.applied.iter().map(|it| ("Applied", operation(it))));
    rows.extend(member.attempted.iter().map(|it| ("Attempted", operation(it))));
    let is_stuck = state == recovery::ROLLBACK_FAILED;
    rows.extend(is_stuck.then(|| ("Stuck", format!("{}.", recovery::remedy(&member.name)))));
    for (at, (name, value)) in member.outputs.iter().enumerate() {
        let value = if let Shown::Text(text) = value { text } else { MASK };
        rows.push((if at == 0 { "Outputs" } else { "" }, format!("{name} = {value}")));
    }
    let rows = rows.iter().map(|(label, text)| format!("  {label:9}  {}\n", plain(text)));
    let problems = member.problems.iter().map(|it| format!("  {}\n", problem(it)));
    let title = plain(&format!("{}: {state}", member.name));
    format!("{title}\n{}", rows.chain(problems).collect::<String>())
}

fn operation(operation: &PastOperation) -> String {
    let time = operation.at.map(|at| at.strftime("%F %R UTC, ").to_string()).unwrap_or_default();
    match &operation.trace {
        Some(trace) => format!("{time}from {}", trace.words(CommitSha::short)),
        None => format!("{time}outside stackgate"),
    }
}

/// Renders the same as JSON. Its names are a contract: add to them, but rename none.
pub fn json(all: &Deployments) -> Value {
    let member = |member: &Deployment| {
        let state = match &member.state {
            StackState::Unknown => None,
            StackState::NotDeployed => Some("NOT_DEPLOYED"),
            StackState::Deployed(status) => Some(status.as_str()),
        };
        json!({
            "member": member.name,
            "environment": member.environment,
            "component": member.component,
            "account": member.stack.account,
            "region": member.stack.region,
            "stack": member.stack.name,
            "state": state,
            "outputs": json::values(&member.outputs),
            "applied": member.applied.as_ref().map(operation_json),
            "attempted": member.attempted.as_ref().map(operation_json),
            "problems": member.problems,
        })
    };
    let members: Vec<_> = all.members.iter().map(member).collect();
    json!({"version": 1, "members": members, "problems": all.problems})
}

fn operation_json(PastOperation { at, trace }: &PastOperation) -> Value {
    let (from, pull_request, issue) = match trace.as_ref().map(|trace| trace.starter) {
        Some(Starter::PullRequest(number)) => ("pull-request", Some(number), None),
        Some(Starter::Issue(number)) => ("issue", None, Some(number)),
        Some(Starter::Terminal) => ("terminal", None, None),
        Some(Starter::Unnamed) => ("stackgate", None, None),
        None => ("outside", None, None),
    };
    let Trace { commit, uncommitted, .. } = trace.clone().unwrap_or_default();
    json!({
        "at": at,
        "from": from,
        "pull_request": pull_request,
        "issue": issue,
        "commit": commit,
        "uncommitted_changes": uncommitted,
    })
}
