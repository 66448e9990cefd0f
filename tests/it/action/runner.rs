//! Runs the steps of `action.yml` as a GitHub runner does, with the triggers and permissions of the
//! workflows in `deploy/workflows/`, and a release on loopback.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use axum::Router;
use axum::http::{StatusCode, Uri};
use regex::{Captures, Regex};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use testkit::aws::Aws;
use testkit::cli::Run;
use testkit::github::{ACTIONS_LOGIN, Event, Files, GitHub, Options, Repo};
use testkit::tools::{checkout, stackgate};
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

pub const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));
pub const DEPENDABOT: &str = "dependabot[bot]";
const TARGET: &str = "x86_64-unknown-linux-musl";

type Variables = BTreeMap<String, String>;

pub struct Runner {
    pub aws: Aws,
    pub github: GitHub,
    pub repo: Repo,
    /// Over what a workflow would give: `inputs.install`, `github.action_ref`.
    pub context: Variables,
    /// First on the steps' PATH.
    pub bin: PathBuf,
    /// Over the runner's own variables.
    pub env: Variables,
    /// The Actions cache: a folder for each scope, with one for each key.
    cache: TempDir,
    releases: TempDir,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

/// A finished job.
pub struct Job {
    /// Of the last step that ran.
    pub step: Run,
    /// What all of the steps wrote to standard output.
    pub log: String,
    pub outputs: Variables,
    pub summary: String,
    pub folder: TempDir,
}

impl Job {
    #[track_caller]
    pub fn ends(self, result: &str, code: i32) -> Self {
        let actual = (self.outputs["result"].as_str(), self.step.code);
        assert_eq!(actual, (result, code), "{}\n-- summary\n{}", self.step, self.summary);
        self
    }
}

impl Runner {
    pub async fn start(files: impl Into<Files>) -> Self {
        Self::start_on(Options::default(), files).await
    }

    pub async fn start_on(options: Options, files: impl Into<Files>) -> Self {
        let aws = Aws::start().await;
        let github = GitHub::with(Options { faults: aws.faults().clone(), ..options });
        let repo = github.repo("acme/infra", files);
        let releases = TempDir::new().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let context = [
            ("inputs.releases-url", format!("http://{}", listener.local_addr().unwrap())),
            ("github.action_repository", "OWNER/stackgate".to_owned()),
            ("github.action_ref", VERSION.to_owned()),
        ];
        let root = releases.path().to_owned();
        let files = Router::new().fallback(move |uri: Uri| {
            std::future::ready(fs::read(root.join(&uri.path()[1..])).or(Err(StatusCode::NOT_FOUND)))
        });
        let _server =
            AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, files).into_future()));
        let context = context.map(|(name, value)| (name.to_owned(), value)).into();
        let bin = releases.path().join("bin");
        let (env, cache) = (Variables::new(), TempDir::new().unwrap());
        let runner = Self { aws, github, repo, context, bin, env, cache, releases, _server };
        runner.publish().await;
        runner
    }

    /// The released program only starts the one under test, which would take seconds to compress.
    async fn publish(&self) {
        let program = self.releases.path().join("built/stackgate");
        script(&program, &format!("exec '{}' \"$@\"", stackgate().display()));
        let mut package = Command::new(checkout().join("scripts/package"));
        Run::of(package.arg(program).arg(TARGET).arg(self.released(""))).await.ok();
        let sums = format!("{}  stackgate-{VERSION}-{TARGET}.tar.gz\n", self.archive_sha256());
        fs::write(self.released("SHA256SUMS"), sums).unwrap();
    }

    pub fn released(&self, name: &str) -> PathBuf {
        self.releases.path().join(VERSION).join(name)
    }

    pub fn archive(&self) -> PathBuf {
        self.released(&format!("stackgate-{VERSION}-{TARGET}.tar.gz"))
    }

    pub fn archive_sha256(&self) -> String {
        hex::encode(Sha256::digest(fs::read(self.archive()).unwrap()))
    }

    /// The newest event that starts a workflow. Earlier ones get no run.
    #[track_caller]
    pub fn event(&self) -> Event {
        let mut events = self.github.take_events().into_iter();
        events.rfind(|event| workflow(event).is_some()).expect("an event that starts a workflow")
    }

    pub async fn run(&self) -> Job {
        self.run_event(&self.event()).await
    }

    pub async fn run_event(&self, event: &Event) -> Job {
        let id = self.repo.start_run();
        let job = self.run_as(id, event).await;
        self.repo.finish_run(id);
        job
    }

    /// Leaves the workflow run `id` open.
    pub async fn run_as(&self, id: u64, event: &Event) -> Job {
        let folder = TempDir::new().unwrap();
        let mut variables = self.variables(id, event, folder.path());
        let source = PathBuf::from(&variables["GITHUB_ACTION_PATH"]);
        let (mut last, mut log, mut outputs) = (None::<Run>, String::new(), Variables::new());
        for used in job(event)["steps"].as_array().unwrap() {
            let name = used["uses"].as_str().unwrap().trim_end_matches("@COMMIT");
            let Some(path) = name.strip_prefix("OWNER/stackgate") else {
                let goes_on =
                    used["continue-on-error"].as_str().is_some_and(|it| it.contains(DEPENDABOT));
                assert!(goes_on || !is_by_dependabot(event), "the job lacks an OIDC token");
                continue;
            };
            let action = yaml(&format!(".{path}/action.yml"));
            let mut context = self.inputs(&action, used, event);
            variables
                .insert("GITHUB_ACTION_PATH".to_owned(), format!("{}{path}", source.display()));
            for step in action["runs"]["steps"].as_array().unwrap() {
                assert!(step["uses"].is_null() || !path.is_empty(), "the Action needs no other");
                if last.as_ref().is_some_and(|it| it.code != 0) || !holds(&step["if"], &context) {
                    continue;
                }
                if step["uses"].is_string() {
                    self.use_cache(step, event, &context);
                    continue;
                }
                let run = run_step(step, &variables, &mut context, folder.path()).await;
                log.push_str(&last.insert(run).stdout);
            }
            let declared = action["outputs"].as_object().into_iter().flatten();
            outputs
                .extend(declared.map(|(name, it)| (name.clone(), expand(&it["value"], &context))));
        }
        let summary = fs::read_to_string(folder.path().join("summary")).unwrap_or_default();
        Job { step: last.expect("a step"), log, outputs, summary, folder }
    }

    /// The context in which the workflow's step `used` runs an action.
    fn inputs(&self, action: &Value, used: &Value, event: &Event) -> Variables {
        let mut context = Variables::from([("github.token".to_owned(), self.token(event))]);
        for (name, input) in action["inputs"].as_object().unwrap() {
            let value = used["with"].get(name).unwrap_or(&input["default"]);
            context.insert(format!("inputs.{name}"), expand(value, &context));
        }
        context.extend(self.context.clone());
        context
    }

    /// Does what `actions/cache` does. A pull request has a scope of its own, and may read the default
    /// branch's. A comment's run may only read.
    fn use_cache(&self, step: &Value, event: &Event, context: &Variables) {
        let [key, path] = ["key", "path"].map(|name| expand(&step["with"][name], context));
        let own = event.payload["pull_request"]["number"].to_string();
        let entry = |scope: &str| self.cache.path().join(scope).join(&key);
        let own = if event.name == "pull_request" { &own } else { "default" };
        let (from, to) = match step["uses"].as_str().unwrap().split('@').next().unwrap() {
            "actions/cache/restore" => {
                let found = [own, "default"].map(entry).into_iter().find(|it| it.exists());
                (found, PathBuf::from(path))
            }
            "actions/cache/save" => {
                let writes = !["issue_comment", "workflow_run"].contains(&event.name.as_str());
                (writes.then(|| path.into()), entry(own))
            }
            other => panic!("the runner does not know {other}"),
        };
        for file in from.iter().flat_map(|from| fs::read_dir(from).unwrap().flatten()) {
            fs::create_dir_all(&to).unwrap();
            fs::copy(file.path(), to.join(file.file_name())).unwrap();
        }
    }

    fn token(&self, event: &Event) -> String {
        let job = job(event);
        let permissions = job["permissions"].as_object().into_iter().flatten();
        let writes = permissions.filter(|(_, level)| *level == "write" && !is_from_fork(event));
        let writes: Vec<_> = writes.map(|(name, _)| name.replace('-', "_")).collect();
        self.repo.actions_token(&writes.iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn variables(&self, id: u64, event: &Event, folder: &Path) -> Variables {
        fs::write(folder.join("event.json"), event.payload.to_string()).unwrap();
        let path = |name: &str| folder.join(name).display().to_string();
        let variables = [
            ("PATH", format!("{}:{}", self.bin.display(), std::env::var("PATH").unwrap())),
            ("HOME", path("")),
            ("RUNNER_TEMP", path("")),
            ("RUNNER_OS", "Linux".to_owned()),
            ("RUNNER_ARCH", "X64".to_owned()),
            ("GITHUB_ACTION_PATH", checkout().display().to_string()),
            ("GITHUB_API_URL", self.github.api_url()),
            ("GITHUB_SERVER_URL", self.github.web_url()),
            ("GITHUB_EVENT_NAME", event.name.clone()),
            ("GITHUB_EVENT_PATH", path("event.json")),
            ("GITHUB_RUN_ID", id.to_string()),
            ("GITHUB_RUN_ATTEMPT", "1".to_owned()),
            ("GITHUB_STEP_SUMMARY", path("summary")),
            ("STACKGATE_GITHUB_WRITE_INTERVAL", "0s".to_owned()),
        ];
        let has_keys = !is_from_fork(event) && !is_by_dependabot(event);
        let aws = self.aws.env().into_iter().filter(|(name, _)| has_keys || !name.contains("KEY"));
        let own = variables.map(|(name, value)| (name.to_owned(), value));
        own.into_iter().chain(aws).chain(self.env.clone()).collect()
    }
}

/// Adds the step's outputs to the context.
async fn run_step(
    step: &Value,
    variables: &Variables,
    context: &mut Variables,
    folder: &Path,
) -> Run {
    let (id, code) = (step["id"].as_str().unwrap(), step["run"].as_str().unwrap());
    assert!(!code.contains("${{"), "step `{id}` puts an expression into a shell");
    let (file, output) = (folder.join(format!("{id}.sh")), folder.join(format!("{id}.output")));
    fs::write(&file, code).and_then(|()| fs::write(&output, "")).unwrap();
    let own = step["env"].as_object().into_iter().flatten();
    let own = own.map(|(name, it)| (name, expand(it, context)));
    let mut bash = Command::new("bash");
    bash.args(["--noprofile", "--norc", "-eo", "pipefail"]).arg(file).current_dir(folder);
    bash.env_clear().envs(variables).envs(own).env("GITHUB_OUTPUT", &output).kill_on_drop(true);
    let run = Run::of(&mut bash).await;
    for line in fs::read_to_string(output).unwrap().lines() {
        let (name, value) = line.split_once('=').expect("an output is `name=value`");
        context.insert(format!("steps.{id}.outputs.{name}"), value.to_owned());
    }
    run
}

/// Evaluates a step's `if`, which compares one value with a text.
fn holds(condition: &Value, context: &Variables) -> bool {
    let Some(condition) = condition.as_str() else { return true };
    let [name, operator @ ("==" | "!="), text] = condition.split(' ').collect::<Vec<_>>()[..]
    else {
        panic!("the runner cannot evaluate `{condition}`")
    };
    (context.get(name).map_or("", String::as_str) == text.trim_matches('\'')) == (operator == "==")
}

fn expand(text: &Value, context: &Variables) -> String {
    let expression = Regex::new(r"\$\{\{ (\S+) \}\}").unwrap();
    let value = |found: &Captures| context.get(&found[1]).cloned().unwrap_or_default();
    expression.replace_all(text.as_str().unwrap(), value).into_owned()
}

fn yaml(path: &str) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(checkout().join(path)).unwrap()).unwrap()
}

/// The one that the event starts. What a workflow's own token does starts none.
fn workflow(event: &Event) -> Option<Value> {
    let starts = |workflow: &Value| {
        let trigger =
            workflow.get("on").or(workflow.get("true")).and_then(|on| on.get(&event.name));
        let types = trigger.map(|trigger| trigger["types"].as_array());
        types.is_some_and(|types| types.is_none_or(|it| it.contains(&event.payload["action"])))
    };
    let all = ["plan", "command", "install"];
    let all = all.map(|it| yaml(&format!("deploy/workflows/stackgate-{it}.yml")));
    // No push in a test changes a workflow.
    let is_silent = event.name == "push" || event.payload["sender"]["login"] == ACTIONS_LOGIN;
    all.into_iter().find(starts).filter(|_| !is_silent)
}

fn job(event: &Event) -> Value {
    let workflow = workflow(event).expect("the event starts a workflow");
    workflow["jobs"].as_object().unwrap().values().next().unwrap().clone()
}

fn is_by_dependabot(event: &Event) -> bool {
    event.payload["sender"]["login"] == DEPENDABOT
}

fn is_from_fork(event: &Event) -> bool {
    let pull = &event.payload["pull_request"];
    pull["head"]["repo"]["id"] != pull["base"]["repo"]["id"]
}

pub fn script(path: &Path, code: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("#!/bin/sh\n{code}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}
