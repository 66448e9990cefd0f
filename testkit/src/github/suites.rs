//! The check suite that GitHub opens for the App at each push.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::call::{Answer, Call, Reply};
use super::shapes::{id_of, linked};
use super::state::{State, now};
use super::{APP_ID, Repo};

#[derive(Default)]
pub(super) struct Suites {
    /// GitHub's default is `true`. A repository of the stand-in starts as one that the App has set up.
    opens_at_each_push: bool,
    /// Each commit's suite, and how many check runs it had when it was last queued.
    queued: BTreeMap<String, (Value, usize)>,
}

impl Repo {
    /// Has it behave as one in which the App was just installed.
    pub fn open_suites_at_each_push(&self) {
        self.write(|repo| repo.suites.opens_at_each_push = true);
    }

    /// The commits whose suite waits for a check run.
    pub fn queued_suites(&self) -> Vec<String> {
        let mut queued = self.read(|repo| repo.suites.queued.clone());
        queued.retain(|commit, (_, runs)| self.check_runs(commit).len() == *runs);
        queued.into_keys().collect()
    }

    /// Presses "Re-run all checks", which queues the suite again.
    pub fn rerun_suite(&self, sender: &str, commit: &str) {
        let runs = self.check_runs(commit).len();
        let suite = self.write(|repo| {
            let queued = repo.suites.queued.get_mut(commit).expect("the commit has a suite");
            queued.1 = runs;
            queued.0.clone()
        });
        let fields = json!({"action": "rerequested", "check_suite": suite});
        self.github.state().emit("check_suite", self.name(), sender, fields);
    }
}

impl State {
    pub fn open_suite(&mut self, repo: &str, sender: &str, branch: &str, sha: &str, commit: Value) {
        let suites = &self.repo(repo).suites;
        if !suites.opens_at_each_push || suites.queued.contains_key(sha) {
            return;
        }
        let fields = json!({
            "head_branch": branch, "head_sha": sha, "head_commit": commit, "before": null, "after": sha,
            "status": "queued", "conclusion": null, "latest_check_runs_count": 0, "pull_requests": [],
            "app": self.app_json(), "created_at": now(), "updated_at": now(),
        });
        let url = format!("{}/check-suites/{}", self.repo_url(self.repo(repo)), id_of(sha));
        let suite = linked(id_of(sha), &url, "check_runs", fields);
        self.repo_mut(repo).suites.queued.insert(sha.to_owned(), (suite.clone(), 0));
        self.emit(
            "check_suite",
            repo,
            sender,
            json!({"action": "requested", "check_suite": suite}),
        );
    }
}

pub(super) fn set_preferences(state: &mut State, call: &Call) -> Answer {
    let wanted = &call.body["auto_trigger_checks"];
    for preference in wanted.as_array().into_iter().flatten() {
        if preference["app_id"] != APP_ID {
            return Err(Reply::invalid("Invalid app_id"));
        }
        state.repo_mut(&call.repo).suites.opens_at_each_push = preference["setting"] != false;
    }
    let repository = state.repo_json(state.repo(&call.repo));
    Ok(Reply::ok(json!({"preferences": {"auto_trigger_checks": wanted}, "repository": repository})))
}
