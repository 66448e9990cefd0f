//! Issues, and the comments of issues and pull requests.

use serde_json::json;

use super::repos::is_listed;
use crate::github::call::{Answer, Call, OrNotFound, Reply};
use crate::github::server::FORBIDDEN;
use crate::github::shapes::linked;
use crate::github::state::{Issue, Reaction, State, now};

const LONGEST_BODY: usize = 65_536;
const REACTIONS: [&str; 8] = ["+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"];

fn issue_number(state: &State, call: &Call) -> Result<u64, Reply> {
    let number = call.number("issue_number")?;
    let is_known = (1..=state.repo(&call.repo).issues.len() as u64).contains(&number);
    permitted(state, call, is_known.then_some(number).or_not_found()?)
}

/// The routes serve both, but the permission for pull requests does not reach an issue.
fn permitted(state: &State, call: &Call, number: u64) -> Result<u64, Reply> {
    if state.repo(&call.repo).issue(number).pull.is_some() {
        return Ok(number);
    }
    require_issues(state, call)?;
    let is_allowed = call.grant.as_ref().is_some_and(|it| it.allows("issues", call.writes));
    is_allowed.then_some(number).ok_or_else(|| Reply::error(403, FORBIDDEN))
}

fn comment_id(state: &State, call: &Call) -> Result<u64, Reply> {
    let id = call.number("comment_id")?;
    let comment = state.repo(&call.repo).comments.iter().find(|it| it.id == id).or_not_found()?;
    permitted(state, call, comment.issue).map(|_| id)
}

pub fn get(state: &mut State, call: &Call) -> Answer {
    Ok(Reply::ok(state.issue_json(state.repo(&call.repo), issue_number(state, call)?)))
}

fn body(call: &Call) -> Result<&str, Reply> {
    match call.required("body")? {
        body if body.trim().is_empty() => Err(Reply::invalid("Body cannot be blank")),
        body if body.chars().count() > LONGEST_BODY => {
            Err(Reply::invalid("Body is too long (maximum is 65536 characters)"))
        }
        body => Ok(body),
    }
}

pub fn comments(state: &mut State, call: &Call) -> Answer {
    let (repo, number) = (state.repo(&call.repo), issue_number(state, call)?);
    let since = call
        .query("since")
        .map(str::parse)
        .transpose()
        .map_err(|it: jiff::Error| Reply::invalid(it))?;
    let comments = repo.comments.iter().filter(|comment| comment.issue == number);
    let comments = comments.filter(|it| since.is_none_or(|since| it.updated_at > since));
    Ok(call.page(state, comments.map(|comment| state.comment_json(repo, comment))))
}

pub fn comment(state: &mut State, call: &Call) -> Answer {
    let (repo, id) = (state.repo(&call.repo), comment_id(state, call)?);
    Ok(Reply::ok(
        state.comment_json(
            repo,
            repo.comments.iter().find(|comment| comment.id == id).or_not_found()?,
        ),
    ))
}

pub fn add_comment(state: &mut State, call: &Call) -> Answer {
    let comment =
        state.add_comment(&call.repo, issue_number(state, call)?, call.login(), body(call)?);
    Ok(Reply::created(state.comment_json(state.repo(&call.repo), &comment)))
}

pub fn edit_comment(state: &mut State, call: &Call) -> Answer {
    let comment = state
        .edit_comment(&call.repo, comment_id(state, call)?, call.login(), body(call)?)
        .or_not_found()?;
    Ok(Reply::ok(state.comment_json(state.repo(&call.repo), &comment)))
}

pub fn delete_comment(state: &mut State, call: &Call) -> Answer {
    state.delete_comment(&call.repo, comment_id(state, call)?, call.login()).or_not_found()?;
    Ok(Reply::no_content())
}

pub fn react(state: &mut State, call: &Call) -> Answer {
    let (id, content, author) = (comment_id(state, call)?, call.required("content")?, call.login());
    if !REACTIONS.contains(&content) {
        return Err(Reply::invalid("content is not included in the list"));
    }
    let fresh = state.next_id();
    let comment = state
        .repo_mut(&call.repo)
        .comments
        .iter_mut()
        .find(|comment| comment.id == id)
        .or_not_found()?;
    let (status, id) = match comment
        .reactions
        .iter()
        .find(|known| known.author == author && known.content == content)
    {
        Some(known) => (200, known.id),
        None => {
            comment.reactions.push(Reaction {
                id: fresh,
                author: author.to_owned(),
                content: content.to_owned(),
            });
            (201, fresh)
        }
    };
    let fields = json!({"user": state.user_json(author), "content": content, "created_at": now()});
    Ok(Reply::new(status, linked(id, call.url.as_str(), "", fields)))
}

/// Like GitHub's, the list holds pull requests too.
pub fn list(state: &mut State, call: &Call) -> Answer {
    let repo = state.repo(&call.repo);
    let labels: Vec<_> =
        call.query("labels").unwrap_or_default().split_terminator(',').map(str::to_owned).collect();
    let wanted = |issue: &&Issue| {
        is_listed(call, issue)
            && labels.iter().all(|label| issue.labels.contains(label))
            && call.query("creator").is_none_or(|login| login == state.shown_login(&issue.author))
    };
    let listed = repo.issues.iter().rev().filter(wanted);
    Ok(call.page(state, listed.map(|issue| state.issue_json(repo, issue.number))))
}

fn require_issues(state: &State, call: &Call) -> Result<(), Reply> {
    let off = || Reply::error(410, "Issues has been disabled in this repository.");
    state.repo(&call.repo).has_issues.then_some(()).ok_or_else(off)
}

pub fn create(state: &mut State, call: &Call) -> Answer {
    require_issues(state, call)?;
    call.field("body").map(|_| body(call)).transpose()?;
    let number = state.add_issue(&call.repo, call.login(), call.required("title")?, None);
    change(state, call, number).map(|reply| Reply::created(reply.json))
}

pub fn update(state: &mut State, call: &Call) -> Answer {
    require_issues(state, call)?;
    change(state, call, issue_number(state, call)?)
}

fn change(state: &mut State, call: &Call, number: u64) -> Answer {
    let issue = state.repo_mut(&call.repo).issue_mut(number);
    if call.field("body").is_some() {
        body(call)?.clone_into(&mut issue.body);
    }
    if let Some(title) = call.field("title") {
        title.clone_into(&mut issue.title);
    }
    if let Ok(labels) = serde_json::from_value(call.body["labels"].clone()) {
        issue.labels = labels;
    }
    if let Some(wanted) = call.field("state") {
        let was_closed = issue.closed_at.is_some();
        issue.closed_at = (wanted == "closed").then(now);
        if issue.pull.is_none() && was_closed != issue.closed_at.is_some() {
            let action = json!({"action": if was_closed { "reopened" } else { "closed" }});
            state.emit_issue(&call.repo, number, call.login(), action);
        }
    }
    Ok(Reply::ok(state.issue_json(state.repo(&call.repo), number)))
}
