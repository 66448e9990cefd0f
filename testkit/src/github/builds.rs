//! Runs of a build workflow, and their artifacts.

use std::io::{Cursor, Write};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use zip::write::{SimpleFileOptions, ZipWriter};

use super::call::{Answer, Call, OrNotFound, Reply};
use super::files::Change;
use super::shapes::{filled, joined, linked};
use super::state::{RepoState, State, now};
use super::{Files, Pull, Repo, auth};

/// How a run is started.
#[derive(Clone, Debug)]
pub struct NewRun {
    /// The workflow's file name.
    pub workflow: String,
    pub event: &'static str,
    pub commit: String,
    pub branch: String,
    /// The owner of the fork that has the commit.
    pub fork: Option<String>,
    pub actor: String,
}

#[derive(Clone)]
pub(super) struct RunState {
    id: u64,
    new: NewRun,
    /// Who started each attempt.
    attempts: Vec<String>,
    conclusion: Option<&'static str>,
    artifacts: Vec<ArtifactState>,
}

#[derive(Clone)]
struct ArtifactState {
    id: u64,
    name: String,
    /// `None` once it has expired.
    zip: Option<Vec<u8>>,
    digest: String,
    /// What makes its address in the storage a secret.
    signature: String,
}

/// A run of a workflow.
pub struct BuildRun {
    repo: Repo,
    id: u64,
}

impl Pull {
    /// The run that the head's push starts, or for a fork its pull request.
    pub fn new_run(&self, workflow: &str) -> NewRun {
        let (actor, is_fork) =
            (self.issue().author, self.repo().read(|it| it.pull(self.number()).fork));
        NewRun {
            workflow: workflow.to_owned(),
            event: if is_fork { "pull_request" } else { "push" },
            commit: self.head(),
            branch: self.branch(),
            fork: is_fork.then(|| actor.clone()),
            actor,
        }
    }
}

impl Repo {
    /// Starts a run, which goes on until it is told how to end.
    pub fn start_build(&self, new: NewRun) -> BuildRun {
        let (id, attempts) = (self.github.state().next_id(), vec![new.actor.clone()]);
        let run = RunState { id, new, attempts, conclusion: None, artifacts: Vec::new() };
        self.write(|repo| repo.builds.push(run));
        BuildRun { repo: self.clone(), id }
    }
}

impl BuildRun {
    /// Uploads files, and succeeds.
    pub fn succeed(&self, name: &str, files: impl Into<Files>) {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for (path, change) in files.into().0 {
            let Change::Write { mode, bytes } = change else { continue };
            let mode = if mode == "100755" { 0o755 } else { 0o644 };
            zip.start_file(path, SimpleFileOptions::default().unix_permissions(mode))
                .expect("zipping");
            zip.write_all(&bytes).expect("zipping");
        }
        let zip = zip.finish().expect("zipping").into_inner();
        let (id, digest) = (self.repo.github.state().next_id(), hex::encode(Sha256::digest(&zip)));
        let (name, signature) = (name.to_owned(), auth::random_token("sig"));
        self.change(|run| {
            run.artifacts.push(ArtifactState { id, name, zip: Some(zip), digest, signature })
        });
        self.end("success");
    }

    /// Ends the attempt with `success`, `failure`, `skipped` or another of GitHub's conclusions.
    pub fn end(&self, conclusion: &'static str) {
        self.change(|run| run.conclusion = Some(conclusion));
        let mut state = self.repo.github.state();
        let repo = state.repo(&self.repo.name);
        let run = repo.builds.iter().find(|run| run.id == self.id).expect("the run exists");
        let workflow = json!({"name": "build", "path": format!(".github/workflows/{}", run.new.workflow), "state": "active"});
        let workflow = linked(
            1,
            &state.repo_url(repo),
            "html badge",
            filled(workflow, "created_at updated_at", &json!(now())),
        );
        let fields = json!({
            "action": "completed", "workflow": workflow, "workflow_run": state.run_json(repo, run, run.attempts.len()),
        });
        let sender = run.attempts.last().expect("a run has an attempt").clone();
        state.emit("workflow_run", &self.repo.name, &sender, fields);
    }

    /// Starts another attempt. The earlier ones' artifacts stay.
    pub fn run_again(&self, login: &str) {
        self.change(|run| {
            run.attempts.push(login.to_owned());
            run.conclusion = None;
        });
    }

    pub fn expire(&self) {
        self.change(|run| run.artifacts.iter_mut().for_each(|artifact| artifact.zip = None));
    }

    /// Makes the storage serve other bytes than were uploaded.
    pub fn corrupt(&self) {
        self.change(|run| {
            run.artifacts.iter_mut().flat_map(|it| &mut it.zip).for_each(|zip| zip.push(0))
        });
    }

    fn change(&self, change: impl FnOnce(&mut RunState)) {
        self.repo.write(|repo| repo.builds.iter_mut().find(|run| run.id == self.id).map(change));
    }
}

impl State {
    fn run_json(&self, repo: &RepoState, run: &RunState, attempt: usize) -> Value {
        let RunState { id, new, attempts, conclusion, .. } = run;
        let commit = repo.git.read_commit(&new.commit).expect("the run's commit exists");
        let home =
            new.fork.as_ref().map_or(self.repo_json(repo), |owner| self.fork_json(repo, owner));
        let fields = json!({
            "name": "build", "display_title": "build", "path": format!(".github/workflows/{}", new.workflow),
            "event": new.event, "head_sha": new.commit, "head_branch": new.branch,
            "head_commit": self.event_commit_json(repo, &commit), "pull_requests": [],
            "repository": self.repo_json(repo), "head_repository": home,
            "status": if conclusion.is_some() { "completed" } else { "in_progress" }, "conclusion": conclusion,
            "actor": self.user_json(&new.actor), "triggering_actor": self.user_json(&attempts[attempt - 1]),
            "run_number": 1, "run_attempt": attempt, "workflow_id": 1, "previous_attempt_url": null,
            "check_suite_id": id, "check_suite_node_id": "N_suite",
        });
        let fields = filled(fields, "created_at updated_at run_started_at", &json!(now()));
        let url = format!("{}/actions/runs/{id}", self.repo_url(repo));
        linked(*id, &url, "html jobs logs check_suite artifacts cancel rerun workflow", fields)
    }
}

pub(super) fn runs(state: &mut State, call: &Call) -> Answer {
    let repo = state.repo(&call.repo);
    let fits = |name: &str, value: &str| call.query(name).is_none_or(|wanted| wanted == value);
    let runs = repo.builds.iter().rev().filter(|RunState { new, .. }| {
        new.workflow == call.param("workflow_id")
            && fits("head_sha", &new.commit)
            && fits("event", new.event)
    });
    let runs = Vec::from_iter(runs.map(|run| state.run_json(repo, run, run.attempts.len())));
    let total = runs.len();
    Ok(call.page(state, runs).counted("workflow_runs", total))
}

fn run<'a>(state: &'a State, call: &Call) -> Result<&'a RunState, Reply> {
    let id = call.number("run_id")?;
    state.repo(&call.repo).builds.iter().find(|run| run.id == id).or_not_found()
}

pub(super) fn attempt(state: &mut State, call: &Call) -> Answer {
    let (run, attempt) = (run(state, call)?, call.number("attempt_number")? as usize);
    (1..=run.attempts.len()).contains(&attempt).then_some(()).or_not_found()?;
    Ok(Reply::ok(state.run_json(state.repo(&call.repo), run, attempt)))
}

pub(super) fn artifacts(state: &mut State, call: &Call) -> Answer {
    let named = |it: &&ArtifactState| call.query("name").is_none_or(|name| name == it.name);
    let listed = run(state, call)?.artifacts.iter().filter(named).map(|it| {
        let fields = json!({
            "name": it.name, "size_in_bytes": it.zip.as_ref().map_or(0, Vec::len), "expired": it.zip.is_none(),
        });
        let fields = filled(fields, "created_at updated_at expires_at", &json!(now()));
        let fields = joined(fields, json!({"digest": format!("sha256:{}", it.digest)}));
        linked(it.id, call.url.as_str(), "archive_download", fields)
    });
    let listed = Vec::from_iter(listed);
    let total = listed.len();
    Ok(call.page(state, listed).counted("artifacts", total))
}

fn all_artifacts(state: &State) -> impl Iterator<Item = &ArtifactState> {
    state.repos.values().flat_map(|repo| &repo.builds).flat_map(|run| &run.artifacts)
}

/// Redirects to the storage, which is this server under another name, and so another origin.
pub(super) fn download(state: &mut State, call: &Call) -> Answer {
    let id = call.number("artifact_id")?;
    let artifact = all_artifacts(state).find(|it| it.id == id).or_not_found()?;
    artifact.zip.as_ref().ok_or_else(|| Reply::error(410, "Artifact has expired"))?;
    let storage = state.web_url.replace("127.0.0.1", "localhost");
    let url = format!("{storage}/storage/artifacts?sig={}", artifact.signature);
    Ok(Reply::redirect(&url.parse().map_err(Reply::invalid)?))
}

/// Like the real storage, it refuses a request that has credentials. It redirects once more, within
/// its own origin, where a client may send them again.
pub(super) fn storage(state: &mut State, call: &Call) -> Answer {
    if call.has_credentials {
        return Err(Reply::error(403, "Server failed to authenticate the request."));
    }
    if let (Some(signature), None) = (call.query("sig"), call.query("moved")) {
        let storage = state.web_url.replace("127.0.0.1", "localhost");
        let url = format!("{storage}/storage/artifacts?sig={signature}&moved=1");
        return Ok(Reply::redirect(&url.parse().map_err(Reply::invalid)?));
    }
    let signed = all_artifacts(state).find(|it| call.query("sig") == Some(&it.signature));
    Ok(Reply::raw(signed.and_then(|it| it.zip.clone()).or_not_found()?))
}
