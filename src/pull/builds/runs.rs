//! Which runs of a workflow are a commit's build. Pure.

use crate::config::Build;
use crate::files::file_name;
use crate::github::WorkflowRun;
use crate::model::CommitSha;

/// Each of a fork's runs is downloaded, to be compared with the others.
const MAX_FORK_RUNS: usize = 5;

/// Where a commit's build must have run.
#[derive(Clone, Copy)]
pub enum BuildOrigin<'a> {
    /// A push to this branch of this repository. A `pull_request` run would take its workflow from a
    /// base that someone else can choose.
    Push { repository: i64, branch: &'a str },
    /// A pull request from the fork with this id, whose pushes run elsewhere.
    Fork(Option<i64>),
}

/// Why a build is not at hand, in sentences that say what to do.
#[derive(Debug, thiserror::Error)]
pub enum Lack {
    #[error("{0}")]
    Waiting(String),
    #[error("{0}")]
    Failed(String),
}

impl BuildOrigin<'_> {
    /// The event that starts a run which counts.
    pub fn event(self) -> &'static str {
        match self {
            Self::Push { .. } => "push",
            Self::Fork(_) => "pull_request",
        }
    }

    fn has(self, run: &WorkflowRun) -> bool {
        let home = run.head_repository.as_ref().map(|it| it.id);
        run.event == self.event()
            && match self {
                Self::Push { repository, branch } => {
                    home == Some(repository) && run.head_branch.as_deref() == Some(branch)
                }
                Self::Fork(fork) => fork.is_some() && home == fork,
            }
    }
}

impl Lack {
    /// A failure, where `what` reads on from the build's name.
    pub fn failed(build: &Build, what: impl std::fmt::Display) -> Self {
        Self::Failed(format!("The build `{}` {what}", build.name))
    }

    fn waiting(build: &Build, why: &str) -> Self {
        Self::Waiting(format!("Waiting for the build `{}`: {why}", build.name))
    }

    /// The build of a fork that nobody has vetted, which is not even downloaded.
    pub fn unvetted(build: &Build) -> Self {
        Self::waiting(
            build,
            "this is from a fork. Someone with write access reads it, and says `/plan`.",
        )
    }
}

/// The runs that are a commit's build, the newest first.
#[derive(Debug)]
pub struct Chosen {
    /// All of these have succeeded, and their artifacts must agree.
    pub runs: Vec<WorkflowRun>,
    /// The newest is not the commit's first, so whoever started it has built the commit again.
    pub is_repeat: bool,
}

/// Picks the build of `commit` from what GitHub lists. It does not trust the listing's filters.
pub fn choose(
    build: &Build,
    commit: &CommitSha,
    origin: BuildOrigin,
    mut runs: Vec<WorkflowRun>,
) -> Result<Chosen, Lack> {
    let is_named =
        |path: &str| path == build.workflow || path.starts_with(&format!("{}@", build.workflow));
    runs.retain(|run| is_named(&run.path) && run.head_sha == *commit && origin.has(run));
    runs.sort_by_key(|run| std::cmp::Reverse(run.id));
    let (workflow, is_repeat) = (file_name(&build.workflow), runs.len() > 1);
    match origin {
        _ if runs.is_empty() => {
            let why = format!(
                "`{workflow}` has no `{}` run of `{}` yet. If a filter, a conflict or `[skip ci]` \
                 keeps it from starting, mend that and push again.",
                origin.event(),
                commit.short()
            );
            return Err(Lack::waiting(build, &why));
        }
        BuildOrigin::Push { .. } => runs.truncate(1),
        BuildOrigin::Fork(_) if runs.len() > MAX_FORK_RUNS => {
            let what =
                format!("has more than {MAX_FORK_RUNS} runs of this commit. Push a new one.");
            return Err(Lack::failed(build, what));
        }
        BuildOrigin::Fork(_) => {}
    }
    for WorkflowRun { id, status, conclusion, .. } in &runs {
        let run = format!("run {id} of `{workflow}`");
        let lack = match (status.as_deref(), conclusion.as_deref()) {
            (Some("completed"), Some("success")) => continue,
            (Some("action_required"), _) | (_, Some("action_required")) => {
                Lack::waiting(build, &format!("{run} needs a maintainer's approval."))
            }
            (Some("completed"), Some("skipped")) => Lack::failed(
                build,
                format!("was skipped: {run} ran no job. Mend its `if`, and push again."),
            ),
            (Some("completed"), end) => Lack::failed(
                build,
                format!(
                    "failed: {run} ended in `{}`. Fix it and push, or run it again.",
                    end.unwrap_or("nothing")
                ),
            ),
            _ => Lack::waiting(build, &format!("{run} has not ended.")),
        };
        return Err(lack);
    }
    Ok(Chosen { runs, is_repeat })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use testkit::limits::stated;

    use super::*;
    use crate::config::Config;
    use crate::source::in_memory;

    /// Each run is a sound one with some fields changed. Returns the ids, or the sentence.
    fn chosen(origin: BuildOrigin, runs: &[Value]) -> String {
        let config = "builds: {app: {workflow: b.yml, artifact: a, path: out, sources: src}}";
        let config = Config::load(&*in_memory(&[("stackgate.yml", config)])).unwrap().unwrap();
        let commit = "a".repeat(40);
        let run = |(changed, id): (&Value, i64)| {
            let mut run = json!({
                "id": id, "path": ".github/workflows/b.yml", "event": origin.event(), "head_sha": commit,
                "head_branch": "work", "head_repository": {"id": 1}, "status": "completed", "conclusion": "success",
            });
            run.as_object_mut().unwrap().extend(changed.as_object().unwrap().clone());
            serde_json::from_value(run).unwrap()
        };
        let runs = runs.iter().zip(1..).map(run).collect();
        match choose(&config.builds[0], &commit.as_str().into(), origin, runs) {
            Ok(it) => format!("{:?}", Vec::from_iter(it.runs.iter().map(|run| run.id))),
            Err(lack) => format!("{lack:?}"),
        }
    }

    #[test]
    fn only_the_named_workflows_runs_of_that_commit_on_its_own_branch_count_up_to_a_limit() {
        let (push, fork) =
            (BuildOrigin::Push { repository: 1, branch: "work" }, BuildOrigin::Fork(Some(1)));
        let (good, failed) = (json!({}), json!({"conclusion": "failure"}));
        for (origin, runs, expected) in [
            (push, vec![good.clone()], "[1]"),
            (push, vec![json!({"path": ".github/workflows/b.yml@work"})], "[1]"),
            (push, vec![failed.clone(), good.clone()], "[2]"),
            (push, vec![good.clone(), failed.clone()], "Failed(\"The build `app` failed: run 2"),
            (push, vec![json!({"path": ".github/workflows/b.yml.yml"})], "has no `push` run"),
            (push, vec![json!({"head_sha": "b".repeat(40)})], "has no `push` run"),
            (push, vec![json!({"head_branch": "other"})], "has no `push` run"),
            (push, vec![json!({"head_repository": {"id": 2}})], "has no `push` run"),
            (push, vec![json!({"event": "pull_request"})], "has no `push` run"),
            (push, vec![json!({"event": "workflow_dispatch"})], "has no `push` run"),
            (push, vec![json!({"status": "queued", "conclusion": null})], "has not ended"),
            (push, vec![json!({"conclusion": "skipped"})], "Failed(\"The build `app` was skipped"),
            (fork, vec![good.clone(), good.clone()], "[2, 1]"),
            (fork, vec![failed, good.clone()], "failed: run 1"),
            (fork, vec![good.clone(); stated("A fork's runs of one commit", 5)], "[5, 4, 3, 2, 1]"),
            (fork, vec![good.clone(); 6], "`app` has more than 5 runs of this commit. Push a new"),
            (fork, vec![json!({"event": "pull_request_target"})], "has no `pull_request` run"),
            (fork, vec![json!({"conclusion": "action_required"})], "needs a maintainer's approval"),
            (
                BuildOrigin::Fork(None),
                vec![json!({"head_repository": null})],
                "has no `pull_request` run",
            ),
        ] {
            let found = chosen(origin, &runs);
            assert!(found.contains(expected), "{runs:?}: {found}");
        }
    }
}
