//! The two GraphQL requests that stackgate sends. As on GitHub, an error comes with status 200.

use serde_json::{Value, json};

use crate::github::call::{Answer, Call, Reply};
use crate::github::shapes::joined;
use crate::github::state::{Comment, RepoState, State};

const FORBIDDEN: &str = "Resource not accessible by integration";
const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

pub fn serve(state: &mut State, call: &Call) -> Answer {
    let (query, variables) = (call.field("query").unwrap_or_default(), &call.body["variables"]);
    let answer = match variables["ids"].as_array().filter(|ids| ids.len() <= 100) {
        Some(ids) if query.contains("lastEditedAt") => edits(state, call, ids),
        _ if query.contains("updateRefs") => match update_refs(state, call, &variables["input"]) {
            Ok(()) => json!({"data": {"updateRefs": {"clientMutationId": null}}}),
            Err(error) => json!({"data": {"updateRefs": null}, "errors": [error]}),
        },
        _ => json!({"errors": [{"message": "The stand-in does not know this query"}]}),
    };
    Ok(Reply::ok(answer))
}

fn error(kind: &str) -> Value {
    let message = if kind == "FORBIDDEN" { FORBIDDEN } else { "Could not resolve to a node" };
    json!({"type": kind, "message": message})
}

fn is_granted(call: &Call, repo: &RepoState) -> bool {
    call.grant.as_ref().is_some_and(|grant| grant.repos.contains(&repo.name))
}

fn allows(call: &Call, permission: &str, write: bool) -> bool {
    call.grant.as_ref().is_some_and(|grant| grant.allows(permission, write))
}

/// Moves all of the refs or none. A ref that is not at its `beforeOid` gives an error with no type.
fn update_refs(state: &mut State, call: &Call, input: &Value) -> Result<(), Value> {
    let is_named = |repo: &&mut RepoState| input["repositoryId"] == format!("N_{}", repo.id);
    let repo = state.repos.values_mut().find(is_named).filter(|repo| is_granted(call, repo));
    let git = &mut repo.ok_or_else(|| error("NOT_FOUND"))?.git;
    if !allows(call, "contents", true) {
        return Err(error("FORBIDDEN"));
    }
    let refused = || json!({"message": "Something went wrong while executing your query."});
    let mut moves = Vec::new();
    for update in input["refUpdates"].as_array().ok_or_else(refused)? {
        let (name, after) =
            update["name"].as_str().zip(update["afterOid"].as_str()).ok_or_else(refused)?;
        let now = git.refs().get(name).map_or(NO_COMMIT, String::as_str);
        let is_forward =
            [now, after].contains(&NO_COMMIT) || git.merge_base(now, after).as_deref() == Some(now);
        if update["beforeOid"].as_str().is_some_and(|before| before != now)
            || !(is_forward || update["force"] == true)
        {
            return Err(refused());
        }
        moves.push((name, after));
    }
    moves.into_iter().try_for_each(|(name, after)| {
        let moved =
            if after == NO_COMMIT { git.delete_ref(name) } else { git.set_ref(name, after) };
        moved.map_err(|_| refused())
    })
}

/// Who edited each of these comments, and when. One that is not shown is null, beside an error.
fn edits(state: &State, call: &Call, ids: &[Value]) -> Value {
    let node = |id: &Value| {
        let repos = state.repos.values().filter(|repo| is_granted(call, repo));
        let mut comments = repos.flat_map(|repo| &repo.comments);
        let comment = comments.find(|it| *id == format!("N_{}", it.id)).ok_or("NOT_FOUND")?;
        let may_read = ["issues", "pull_requests"].iter().any(|it| allows(call, it, false));
        match state.history_error {
            _ if !may_read => Err("FORBIDDEN"),
            Some(kind) => Err(kind),
            None => Ok(history(state, comment)),
        }
    };
    let nodes = Vec::from_iter(ids.iter().map(node));
    let errors = nodes.iter().enumerate().filter_map(|(index, node)| {
        Some(joined(error(node.as_ref().err()?), json!({"path": ["nodes", index]})))
    });
    let errors = Vec::from_iter(errors);
    let data = json!({"data": {"nodes": Vec::from_iter(nodes.into_iter().map(Result::ok))}});
    if errors.is_empty() { data } else { joined(data, json!({"errors": errors})) }
}

/// A comment has no revisions until it is edited. Then they come newest first, and end with its creation.
fn history(state: &State, comment: &Comment) -> Value {
    let revision = |(login, at): &(String, _)| {
        let editor = match state.shown_login(login).strip_suffix("[bot]") {
            Some(name) => json!({"__typename": "Bot", "login": name}),
            None => json!({"__typename": "User", "login": login}),
        };
        json!({"editedAt": at, "editor": editor})
    };
    let creation = (comment.author.clone(), comment.created_at);
    let original = comment.earlier.first();
    let revisions = comment.edits.iter().rev().chain(original.map(|_| &creation));
    let original = original.map(|text| joined(revision(&creation), json!({"diff": text})));
    json!({
        "lastEditedAt": comment.edits.last().map(|(_, at)| at),
        "userContentEdits": {"nodes": revisions.take(100).map(revision).collect::<Vec<_>>()},
        "original": {"nodes": Vec::from_iter(original)},
    })
}
