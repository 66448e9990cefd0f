//! Statuses, check runs and workflow runs, with the limits that GitHub's description leaves out.

use serde_json::{Value, json};

use crate::github::call::{Answer, Call, OrNotFound, Reply};
use crate::github::shapes::linked;
use crate::github::state::{CheckRun, RepoState, State, Status, now};

const STATES: [&str; 4] = ["error", "failure", "pending", "success"];

fn refuse_if(broken: bool, message: &str) -> Result<(), Reply> {
    if broken { Err(Reply::invalid(message)) } else { Ok(()) }
}

fn require_commit(repo: &RepoState, sha: &str) -> Result<(), Reply> {
    let is_tip = repo.git.refs().values().any(|tip| tip == sha);
    refuse_if(!is_tip && repo.git.resolve(sha).as_deref() != Some(sha), "No commit found for SHA")
}

pub fn set_status(state: &mut State, call: &Call) -> Answer {
    let status = Status {
        id: state.next_id(),
        sha: call.param("sha").to_owned(),
        context: call.field("context").unwrap_or("default").to_owned(),
        state: call.required("state")?.to_owned(),
        description: call.field("description").unwrap_or_default().to_owned(),
        target_url: call.field("target_url").map(str::to_owned),
        creator: call.login().to_owned(),
        created_at: now(),
    };
    let (repo, mut letters) = (state.repo(&call.repo), status.description.chars());
    require_commit(repo, &status.sha)?;
    refuse_if(!STATES.contains(&&*status.state), "state is not included in the list")?;
    refuse_if(
        letters.clone().count() > 140,
        "description is too long (maximum is 140 characters)",
    )?;
    refuse_if(
        letters.any(|letter| letter.len_utf8() == 4),
        "description doesn't accept 4-byte Unicode",
    )?;
    let earlier = repo
        .statuses
        .iter()
        .filter(|other| other.sha == status.sha && other.context == status.context);
    refuse_if(
        earlier.count() >= 1000,
        "This SHA and context has reached the maximum number of statuses.",
    )?;
    let reply = Reply::created(state.status_json(repo, &status));
    state.repo_mut(&call.repo).statuses.push(status);
    Ok(reply)
}

pub fn statuses(state: &mut State, call: &Call) -> Answer {
    let repo = state.repo(&call.repo);
    let sha = repo.git.resolve(call.param("ref")).or_not_found()?;
    let newest_first = repo.statuses.iter().rev().filter(|status| status.sha == sha);
    Ok(call.page(state, newest_first.map(|status| state.status_json(repo, status))))
}

pub fn create_run(state: &mut State, call: &Call) -> Answer {
    let mut run = CheckRun {
        id: state.next_id(),
        head_sha: call.required("head_sha")?.to_owned(),
        name: call.required("name")?.to_owned(),
        status: "queued".to_owned(),
        started_at: now(),
        ..CheckRun::default()
    };
    require_commit(state.repo(&call.repo), &run.head_sha)?;
    change_run(&mut run, call)?;
    let reply = Reply::created(state.check_run_json(state.repo(&call.repo), &run));
    state.repo_mut(&call.repo).check_runs.push(run);
    Ok(reply)
}

pub fn update_run(state: &mut State, call: &Call) -> Answer {
    let id = call.number("check_run_id")?;
    let run =
        state.repo_mut(&call.repo).check_runs.iter_mut().find(|run| run.id == id).or_not_found()?;
    change_run(run, call)?;
    let run = run.clone();
    Ok(Reply::ok(state.check_run_json(state.repo(&call.repo), &run)))
}

fn change_run(run: &mut CheckRun, call: &Call) -> Result<(), Reply> {
    let (output, conclusion) = (&call.body["output"], call.field("conclusion"));
    let text = |name: &str| output[name].as_str().map(str::to_owned);
    let annotations = output["annotations"].as_array().map_or(&[][..], Vec::as_slice);
    refuse_if(
        call.field("status") == Some("completed") && conclusion.is_none(),
        "conclusion wasn't supplied",
    )?;
    refuse_if(output.is_object() && text("summary").is_none(), "summary wasn't supplied")?;
    refuse_if(
        ["summary", "text"].into_iter().filter_map(text).any(|text| text.len() > 65_535),
        "Only 65535 characters are allowed",
    )?;
    refuse_if(annotations.len() > 50, "No more than 50 annotations are allowed")?;
    refuse_if(!annotations.iter().all(has_lines), "An annotation's lines are invalid")?;

    if let Some(status) = conclusion.map(|_| "completed").or(call.field("status")) {
        (run.status, run.conclusion) = (status.to_owned(), conclusion.map(str::to_owned));
    }
    if let Some(id) = call.field("external_id") {
        id.clone_into(&mut run.external_id);
    }
    run.details_url = call.field("details_url").map(str::to_owned).or(run.details_url.take());
    if output.is_object() {
        (run.title, run.summary, run.text) = (text("title"), text("summary"), text("text"));
    }
    run.annotations.extend_from_slice(annotations);
    Ok(())
}

fn has_lines(annotation: &Value) -> bool {
    let lines = annotation["start_line"].as_u64().zip(annotation["end_line"].as_u64());
    lines.is_some_and(|(start, end)| 1 <= start && start <= end)
}

pub fn runs(state: &mut State, call: &Call) -> Answer {
    let repo = state.repo(&call.repo);
    let sha = repo.git.resolve(call.param("ref")).or_not_found()?;
    let wanted = |run: &&CheckRun| {
        run.head_sha == sha && call.query("check_name").is_none_or(|name| name == run.name)
    };
    let runs: Vec<_> = repo
        .check_runs
        .iter()
        .rev()
        .filter(wanted)
        .map(|run| state.check_run_json(repo, run))
        .collect();
    let total = runs.len();
    Ok(call.page(state, runs).counted("check_runs", total))
}

pub fn workflow_run(state: &mut State, call: &Call) -> Answer {
    let (repo, id) = (state.repo(&call.repo), call.number("run_id")?);
    let finished = *repo.workflow_runs.get(&id).or_not_found()?;
    let commit = repo.git.read_commit(&repo.git.tip(&repo.default_branch).or_not_found()?)?;
    let fields = json!({
        "status": if finished { "completed" } else { "in_progress" },
        "conclusion": finished.then_some("success"), "event": "issue_comment",
        "head_branch": repo.default_branch, "head_sha": commit.sha,
        "head_commit": state.event_commit_json(repo, &commit), "pull_requests": [],
        "repository": state.repo_json(repo), "head_repository": state.repo_json(repo),
        "path": ".github/workflows/stackgate.yml", "display_title": "stackgate",
        "run_number": 1, "run_attempt": 1, "workflow_id": 1,
        "created_at": now(), "updated_at": now(),
    });
    let links = "html jobs logs check_suite artifacts cancel rerun workflow";
    Ok(Reply::ok(linked(id, call.url.as_str(), links, fields)))
}
