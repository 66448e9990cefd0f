//! Repositories, who may use them, their commits and their pull requests.

use serde_json::{Value, json};

use crate::github::call::{Answer, Call, OrNotFound, Reply};
use crate::github::git::Commit;
use crate::github::shapes::{filled, id_of, joined, linked};
use crate::github::state::{Issue, RepoState, Review, Role, State, Verdict, now};

pub fn get(state: &mut State, call: &Call) -> Answer {
    Ok(Reply::ok(state.repo_json(state.repo(&call.repo))))
}

pub fn permission(state: &mut State, call: &Call) -> Answer {
    let login = call.param("username");
    let (permission, role) = match state.repo(&call.repo).role(login) {
        None => ("none", ""),
        Some(Role::Read) => ("read", "read"),
        Some(Role::Triage) => ("read", "triage"),
        Some(Role::Write) => ("write", "write"),
        Some(Role::Maintain) => ("write", "maintain"),
        Some(Role::Admin) => ("admin", "admin"),
    };
    let user = joined(state.user_json(login), json!({"role_name": role}));
    Ok(Reply::ok(json!({"permission": permission, "role_name": role, "user": user})))
}

fn members<'a>(state: &'a State, call: &Call) -> Result<&'a [String], Reply> {
    let name = format!("{}/{}", call.param("org"), call.param("team_slug"));
    let found = state.teams.iter().find(|(team, _)| team.eq_ignore_ascii_case(&name));
    found.map(|(_, members)| &members[..]).or_not_found()
}

pub fn team(state: &mut State, call: &Call) -> Answer {
    let (owner, slug, url) = (call.param("org"), call.param("team_slug"), call.url.as_str());
    let dated = |fields| filled(fields, "created_at updated_at", &json!(now()));
    let fields =
        json!({"login": owner, "type": "Organization", "description": null, "archived_at": null});
    let fields = filled(fields, "public_repos public_gists followers following", &json!(0));
    let fields = filled(fields, "has_organization_projects has_repository_projects", &json!(false));
    let links = "repos events hooks issues members public_members avatar html";
    let fields = json!({
        "name": slug, "slug": slug, "description": null, "permission": "pull", "type": "organization",
        "members_count": members(state, call)?.len(), "repos_count": 0,
        "organization": linked(id_of(owner), url, links, dated(fields)),
    });
    Ok(Reply::ok(linked(id_of(slug), url, "members html repositories", dated(fields))))
}

pub fn membership(state: &mut State, call: &Call) -> Answer {
    members(state, call)?
        .iter()
        .find(|login| login.eq_ignore_ascii_case(call.param("username")))
        .or_not_found()?;
    Ok(Reply::ok(json!({"role": "member", "state": "active", "url": call.url.as_str()})))
}

pub fn activity(state: &mut State, call: &Call) -> Answer {
    let wanted = call
        .query("ref")
        .map(|name| format!("refs/heads/{}", name.trim_start_matches("refs/heads/")));
    let newest_first = state.repo(&call.repo).activity.iter().rev();
    let listed =
        newest_first.filter(|entry| wanted.as_deref().is_none_or(|name| entry["ref"] == name));
    Ok(call.page_by("after", state, listed.cloned().collect()))
}

pub fn branch(state: &mut State, call: &Call) -> Answer {
    let (repo, name, url) = (state.repo(&call.repo), call.param("branch"), call.url.as_str());
    let tip = repo.git.tip(name).ok_or_else(|| Reply::error(404, "Branch not found"))?;
    Ok(Reply::ok(json!({
        "name": name, "commit": state.commit_json(repo, &repo.git.read_commit(&tip)?),
        "protected": false, "protection": {}, "protection_url": url,
        "_links": {"html": url, "self": url},
    })))
}

/// It lists no files: GitHub stops at 300, so no client should rely on them. Like GitHub, it may give
/// up on a large diff, whichever page is asked for.
pub fn compare(state: &mut State, call: &Call) -> Answer {
    let repo = state.repo(&call.repo);
    let git = &repo.git;
    let (base, head) = call.param("basehead").split_once("...").or_not_found()?;
    let (base, head) = (git.resolve(base).or_not_found()?, git.resolve(head).or_not_found()?);
    let merge_base =
        git.merge_base(&base, &head).ok_or_else(|| Reply::error(404, "No common ancestor"))?;
    if let Some(most) = repo.largest_diff
        && git.text(&["diff", "--name-only", &merge_base, &head])?.lines().count() > most
    {
        return Err(Reply::invalid(
            "Server Error: Sorry, this diff is taking too long to generate.",
        ));
    }
    let ahead = git.commits_between(&base, &head)?;
    let behind = if merge_base == base { 0 } else { git.commits_between(&head, &base)?.len() };
    let status = match (ahead.len(), behind) {
        (0, 0) => "identical",
        (_, 0) => "ahead",
        (0, _) => "behind",
        _ => "diverged",
    };
    let shape = |commit: &Commit| state.commit_json(repo, commit);
    let comparison = json!({
        "status": status, "ahead_by": ahead.len(), "behind_by": behind,
        "base_commit": shape(&git.read_commit(&base)?),
        "merge_base_commit": shape(&git.read_commit(&merge_base)?),
        "total_commits": ahead.len(), "commits": call.page(state, ahead.iter().map(shape)).json,
    });
    Ok(Reply::ok(filled(
        comparison,
        "url html_url permalink_url diff_url patch_url",
        &json!(call.url.as_str()),
    )))
}

/// Whether the `state` in a list's query, by default `open`, takes in this issue.
pub fn is_listed(call: &Call, issue: &Issue) -> bool {
    match call.query("state") {
        Some("all") => true,
        Some("closed") => issue.closed_at.is_some(),
        _ => issue.closed_at.is_none(),
    }
}

pub fn pulls(state: &mut State, call: &Call) -> Answer {
    let repo = state.repo(&call.repo);
    let listed =
        repo.issues.iter().rev().filter(|issue| issue.pull.is_some() && is_listed(call, issue));
    Ok(call.page(state, listed.map(|issue| state.pull_json(repo, issue.number))))
}

/// The pull request that landed as this commit, and those that have it as their head.
pub fn pulls_of_commit(state: &mut State, call: &Call) -> Answer {
    let repo = state.repo(&call.repo);
    let sha = repo.git.resolve(call.param("commit_sha"));
    let sha = sha.ok_or_else(|| Reply::invalid("No commit found for SHA"))?;
    let listed = repo.issues.iter().filter(|issue| {
        issue.pull.as_ref().is_some_and(|pull| {
            pull.head == sha || pull.merged.as_ref().is_some_and(|merged| merged.sha == sha)
        })
    });
    Ok(call.page(state, listed.map(|issue| state.pull_json(repo, issue.number))))
}

fn pull_number(repo: &RepoState, call: &Call) -> Result<u64, Reply> {
    let number = call.number("pull_number")?;
    repo.issues
        .iter()
        .any(|issue| issue.number == number && issue.pull.is_some())
        .then_some(number)
        .or_not_found()
}

pub fn pull(state: &mut State, call: &Call) -> Answer {
    let repo = state.repo(&call.repo);
    Ok(Reply::ok(state.pull_json(repo, pull_number(repo, call)?)))
}

pub fn reviews(state: &mut State, call: &Call) -> Answer {
    let repo = state.repo(&call.repo);
    let reviews = &repo.pull(pull_number(repo, call)?).reviews;
    Ok(call.page(state, reviews.iter().map(|review| state.review_json(repo, review))))
}

/// Of an issue's events, it has only the dismissals of reviews.
pub fn dismissals(state: &mut State, call: &Call) -> Answer {
    let number = call.number("issue_number")?;
    let issue =
        state.repo(&call.repo).issues.iter().find(|it| it.number == number).or_not_found()?;
    let event = |review: &Review| {
        let mut dismissal =
            json!({"state": "approved", "review_id": review.id, "dismissal_message": null});
        match &review.outdated_by {
            Some(commit) => dismissal["dismissal_commit_id"] = json!(commit),
            None => dismissal["dismissal_message"] = json!("Dismissed by hand"),
        }
        let fields = json!({
            "event": "review_dismissed", "dismissed_review": dismissal,
            "actor": state.user_json(&issue.author), "created_at": review.submitted_at,
        });
        let fields = filled(fields, "commit_id commit_url performed_via_github_app", &Value::Null);
        linked(review.id, call.url.as_str(), "", fields)
    };
    let reviews = issue.pull.iter().flat_map(|pull| &pull.reviews);
    Ok(call.page(state, reviews.filter(|it| it.verdict == Verdict::Dismissed).map(event)))
}
