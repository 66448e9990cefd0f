//! A whole installation for one scenario: the real `stackgate serve`, its database, a repository
//! on the GitHub stand-in, and a fresh AWS account behind the proxy.
//!
//! ```text
//! let w = world([("stackgate.yml", CONFIG), ("app.yaml", APP)]).start().await;
//! w.aws.deploy("app", APP, &[]).await;
//!
//! let pr = w.open([("app.yaml", CHANGED_APP)]).await;
//! assert_eq!(pr.row("app"), "planned | 0 | 1 | 0 | 0");
//! pr.approve("reviewer").await;
//! let reply = pr.says("author", "/apply").await;
//! assert_eq!(pr.status("stackgate/apply").state, "success", "{reply}");
//! w.finish().await;
//! ```
//!
//! Each async verb waits until the service is idle. To act in the middle of a job, hold a request
//! with [`World::faults`], and use the same verbs on [`PullRequest::now`], which do not wait:
//!
//! ```text
//! let held = w.faults.add(When::named("ExecuteChangeSet").once(), Fault::HoldAfter);
//! pr.now().says("author", "/apply");
//! held.reached().await;
//! w.service().kill();
//! held.release();
//! w.start_service().await;
//! w.idle().await;
//! ```
//!
//! The people are listed on [`Repo`]. A failed test prints the service's log.

mod balancer;
mod process;
mod pull;
mod service;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempDir;

use self::balancer::Balancer;
pub use self::process::Process;
pub use self::pull::PullRequest;
pub use self::service::Service;
use crate::aws::Aws;
use crate::background;
use crate::cli::Run;
use crate::faults::Faults;
use crate::github::{self, Files, GitHub, NewPull, Repo};
use crate::postgres::{self, Postgres};

const SETTINGS: [(&str, &str); 3] = [
    ("STACKGATE_LISTEN", "127.0.0.1:0"),
    ("STACKGATE_REPOSITORIES", "acme/*"),
    ("RUST_BACKTRACE", "1"),
];

/// Short, so that scenarios run quickly. But upkeep runs at start-up only, so that it makes no call
/// that a test did not expect.
const PAUSES: [(&str, &str); 6] = [
    ("STACKGATE_LEASE", "20s"),
    ("STACKGATE_POLL", "100ms"),
    ("STACKGATE_RETRY_DELAY", "100ms"),
    ("STACKGATE_UPKEEP_INTERVAL", "3600s"),
    ("STACKGATE_GITHUB_WRITE_INTERVAL", "0s"),
    ("STACKGATE_GITHUB_LAG", "0s"),
];

#[must_use]
pub struct Builder {
    binary: PathBuf,
    files: Files,
    env: BTreeMap<String, String>,
    config: Option<String>,
    aws: Option<Aws>,
    postgres: bool,
    enterprise: bool,
    sign_in: bool,
    /// The seed by which GitHub's reads lag.
    lag: Option<u64>,
}

impl Builder {
    /// Sets a variable of the service, over the defaults.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Leaves every lease, poll and delay at the product's own default.
    pub fn default_pauses(mut self) -> Self {
        self.env.retain(|name, _| PAUSES.iter().all(|(pause, _)| pause != name));
        self
    }

    /// The text of the file for `serve --config`. `{account}` stands for the AWS account.
    pub fn config(self, text: &str) -> Self {
        Self { config: Some(text.to_owned()), ..self }
    }

    /// Uses a proxy that the test made first, to put its account or a bucket into the files.
    pub fn aws(self, aws: &Aws) -> Self {
        Self { aws: Some(aws.clone()), ..self }
    }

    /// Uses PostgreSQL even where `STACKGATE_TEST_DATABASE` does not ask for it.
    pub fn postgres(self) -> Self {
        Self { postgres: true, ..self }
    }

    /// Puts GitHub's API under `/api/v3`.
    pub fn enterprise(self) -> Self {
        Self { enterprise: true, ..self }
    }

    /// Turns the web pages on, with sign-in through the stand-in.
    pub fn sign_in(self) -> Self {
        Self { sign_in: true, ..self }
    }

    /// Makes GitHub's reads lag behind its webhooks, as `STACKGATE_TEST_LAG=SEED` does in every world.
    pub fn lagging(self, seed: u64) -> Self {
        let patience = format!("{}ms", 2 * github::LONGEST_LAG.as_millis());
        Self { lag: Some(seed), ..self }.env("STACKGATE_GITHUB_LAG", &patience)
    }

    pub async fn start(self) -> World {
        let world = self.prepare().await;
        world.start_service().await;
        world
    }

    /// Everything but the service.
    pub async fn prepare(self) -> World {
        let folder = tempfile::tempdir().expect("making a folder");
        let aws = match self.aws {
            Some(aws) => aws,
            None => Aws::start().await,
        };
        let faults = aws.faults().clone();
        let github =
            GitHub::with(github::Options { enterprise: self.enterprise, faults: faults.clone() });
        let repo = github.repo("acme/infra", self.files);
        if let Some(seed) = self.lag {
            github.lag_reads(seed);
        }
        let balancer = Balancer::start().await;
        github.send_webhooks_to(&format!("{}/webhook", balancer.url()));

        let database = match self.env.get("STACKGATE_DATABASE_URL") {
            Some(url) => url.clone(),
            None if self.postgres => Postgres::shared().await.database().await,
            None => postgres::database_url(folder.path()).await,
        };
        let mut env = BTreeMap::new();
        env.insert("STACKGATE_DATABASE_URL".to_owned(), database);
        env.extend(aws.env());
        env.extend(app_settings(&github, folder.path()));
        if self.sign_in {
            env.extend(sign_in_settings(&github, &balancer.url()));
        }
        env.extend(self.env);
        if let Some(text) = self.config {
            let text = text.replace("{account}", aws.account());
            std::fs::write(folder.path().join(service::CONFIG_FILE), text)
                .expect("writing the config");
        }
        let services = Mutex::default();
        World { aws, github, repo, faults, binary: self.binary, env, balancer, services, folder }
    }
}

fn app_settings(github: &GitHub, folder: &Path) -> [(String, String); 4] {
    let key = folder.join("app-key.pem");
    std::fs::write(&key, github::private_key_pem()).expect("writing the App's key");
    let settings = [
        ("APP_ID", github::APP_ID.to_string()),
        ("PRIVATE_KEY_FILE", key.display().to_string()),
        ("WEBHOOK_SECRET", github.webhook_secret()),
        ("API_URL", github.api_url()),
    ];
    settings.map(|(name, value)| (format!("STACKGATE_GITHUB_{name}"), value))
}

fn sign_in_settings(github: &GitHub, public_url: &str) -> [(String, String); 4] {
    let settings = [
        ("PUBLIC_URL", public_url.to_owned()),
        ("GITHUB_WEB_URL", github.web_url()),
        ("GITHUB_CLIENT_ID", github::CLIENT_ID.to_owned()),
        ("GITHUB_CLIENT_SECRET", github.client_secret()),
    ];
    settings.map(|(name, value)| (format!("STACKGATE_{name}"), value))
}

pub struct World {
    pub aws: Aws,
    pub github: GitHub,
    /// `acme/infra`. The service also serves any other `acme/*` that a test makes.
    pub repo: Repo,
    /// In front of both AWS and GitHub.
    pub faults: Faults,
    binary: PathBuf,
    env: BTreeMap<String, String>,
    balancer: Balancer,
    services: Mutex<Vec<Service>>,
    folder: TempDir,
}

impl World {
    /// `files` are the default branch of `acme/infra`.
    pub fn builder(binary: impl Into<PathBuf>, files: impl Into<Files>) -> Builder {
        let builder = Builder {
            binary: binary.into(),
            files: files.into(),
            env: SETTINGS
                .iter()
                .chain(&PAUSES)
                .map(|&(name, value)| (name.into(), value.into()))
                .collect(),
            config: None,
            aws: None,
            postgres: false,
            enterprise: false,
            sign_in: false,
            lag: None,
        };
        match std::env::var("STACKGATE_TEST_LAG") {
            Ok(seed) => builder.lagging(seed.parse().expect("STACKGATE_TEST_LAG is a number")),
            Err(_) => builder,
        }
    }

    /// `author` opens a pull request.
    pub async fn open(&self, files: impl Into<Files>) -> PullRequest<'_> {
        self.open_as(NewPull::by("author"), files).await
    }

    pub async fn open_as(&self, new: NewPull<'_>, files: impl Into<Files>) -> PullRequest<'_> {
        let pull = self.watch(self.repo.open_as(new, files));
        self.idle().await;
        pull
    }

    /// `reader` opens an issue.
    pub fn issue(&self) -> PullRequest<'_> {
        self.watch(self.repo.open_issue("reader"))
    }

    /// Gives the waiting verbs to a pull request that was opened without waiting, in any repository.
    pub fn watch(&self, pull: github::Pull) -> PullRequest<'_> {
        PullRequest { world: self, pull }
    }

    /// Waits until every webhook is answered and no job is queued or running.
    pub async fn idle(&self) {
        until("the service is idle", async || {
            self.github.webhooks_sent().await;
            let before = self.github.delivery_count();
            let service = self.service();
            let logged = service.log_size();
            let pending = service.metric("stackgate_jobs_pending").await;
            if pending != Some(0.0) {
                service.wait_for_log_beyond(logged).await;
            }
            // A job's own comments come back as webhooks, which may start more jobs.
            self.github.webhooks_sent().await;
            pending == Some(0.0) && self.github.delivery_count() == before
        })
        .await;
    }

    /// Starts the service again after it was stopped, or one more replica.
    pub async fn start_service(&self) -> Service {
        let log = self.folder.path().join(format!("service-{}.log", rand::random::<u32>()));
        let service = Service::start(self.command(), log).await;
        self.services().push(service.clone());
        self.balancer.add(service.clone());
        service
    }

    /// Kills the service with SIGKILL and starts it again.
    pub async fn restart(&self) -> Service {
        self.service().kill();
        self.start_service().await
    }

    /// The oldest replica that is neither stopped nor frozen.
    pub fn service(&self) -> Service {
        self.services()
            .iter()
            .find(|service| service.is_awake())
            .expect("no service is running")
            .clone()
    }

    /// The binary, with the service's settings and folder, for another of its commands.
    pub fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.binary);
        command.current_dir(self.folder()).env_clear();
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", self.folder()).env("TMPDIR", self.folder()).envs(&self.env);
        command
    }

    /// What `stackgate audit` exports, as lines of `ACTOR ACTION MEMBER: DETAIL`.
    pub async fn audit_log(&self) -> Vec<String> {
        let run = Run::of(tokio::process::Command::from(self.command()).arg("audit")).await.ok();
        let told = |line: &str| {
            let line: serde_json::Value = serde_json::from_str(line).expect("each line is JSON");
            let word = |key: &str| line[key].as_str().unwrap_or_default();
            format!("{} {} {}: {}", word("actor"), word("action"), word("member"), word("detail"))
        };
        run.stdout.lines().map(told).collect()
    }

    /// The service's public address, which outlives restarts and spreads over the replicas.
    pub fn url(&self) -> String {
        self.balancer.url()
    }

    pub fn database_url(&self) -> &str {
        &self.env["STACKGATE_DATABASE_URL"]
    }

    /// The service's working folder, with its SQLite file, git cache and logs.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// What every replica has logged, stopped ones included.
    pub fn logs(&self) -> String {
        self.services().iter().map(Service::log).collect()
    }

    /// Waits for the service, then fails on anything that a scenario must not leave behind.
    pub async fn finish(&self) {
        self.idle().await;
        let litter = self.aws.litter().await;
        assert!(litter.is_empty(), "left behind in AWS: {litter:?}");
        assert!(!self.logs().contains("panicked"), "the service panicked");
        for request in self.github.requests() {
            let malformed = request.operation.is_empty() || matches!(request.status, 400 | 422);
            let too_large = request.operation == "repos/compare-commits-with-basehead";
            assert!(!malformed || too_large, "GitHub refused {request:#?}");
        }
    }

    fn services(&self) -> MutexGuard<'_, Vec<Service>> {
        self.services.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.services().iter().for_each(Service::kill);
        if std::thread::panicking() {
            let logs = self.logs();
            let lines: Vec<_> = logs.lines().collect();
            let tail = lines[lines.len().saturating_sub(60)..].join("\n");
            eprintln!("--- the end of the service's log ---\n{tail}");
        }
    }
}

/// Waits for a condition, and fails the test if it does not come.
pub async fn until(what: &str, condition: impl AsyncFn() -> bool) {
    let check = || async { condition().await.then_some(()) };
    background::until(what, check).await.expect("waiting");
}
