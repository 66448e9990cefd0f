//! A stand-in for GitHub on loopback: the REST routes that stackgate uses, git's smart HTTP over
//! real repositories, and signed webhooks. It checks credentials, permissions and size limits.
//!
//! ```text
//! let github = GitHub::start();
//! let repo = github.repo("acme/infra", [("stackgate.yml", CONFIG)]);
//! let pull = repo.open([("app.yaml", TEMPLATE)]);
//! pull.says("reviewer", "/plan");
//! let events = github.take_events(); // or `send_webhooks_to(url)`
//! ```
//!
//! Fault rules see each request under its OpenAPI operation id, such as `issues/create-comment`,
//! or as `git`; the ids are in `routes/mod.rs`.

mod auth;
mod builds;
mod call;
mod changes;
mod files;
mod git;
mod hooks;
mod names;
pub mod openapi;
mod pull;
mod replica;
mod repo;
mod restore;
mod routes;
mod server;
mod shapes;
mod smart_http;
mod state;
mod suites;

use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;

pub use self::auth::{ACTIONS_LOGIN, APP_ID, APP_LOGIN, CLIENT_ID, private_key_pem};
pub use self::builds::{BuildRun, NewRun};
pub use self::files::Files;
pub use self::hooks::{Delivery, Event, Webhooks, signature};
pub use self::pull::Pull;
pub use self::replica::{LONGEST_LAG, StuckReplica};
pub use self::repo::{NewPull, Repo};
pub use self::routes::operations;
pub use self::shapes::id_of;
pub use self::state::{CheckRun, Comment, Issue, Reaction, Request, Review, Role, Status, Verdict};
use self::state::{RateLimit, RepoState, State};
use crate::background::runtime;
use crate::faults::Faults;

#[derive(Clone, Default)]
pub struct Options {
    /// Serves the API under `/api/v3`, as GitHub Enterprise Server does.
    pub enterprise: bool,
    pub faults: Faults,
}

/// The running stand-in. It stops when the last clone, repository and pull request are dropped.
#[derive(Clone)]
pub struct GitHub {
    hub: Arc<Hub>,
    _running: Arc<AbortOnDropHandle<()>>,
}

struct Hub {
    state: Mutex<State>,
    faults: Faults,
    api_prefix: &'static str,
    folder: TempDir,
}

impl Hub {
    fn state(&self) -> MutexGuard<'_, State> {
        // A failed test must not take the server's threads down with it.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl GitHub {
    pub fn start() -> Self {
        Self::with(Options::default())
    }

    /// It runs in the background, so a test may block while a child process talks to it.
    pub fn with(options: Options) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("listening on loopback");
        let web_url = format!("http://{}", listener.local_addr().expect("reading the port"));
        let api_prefix = if options.enterprise { "/api/v3" } else { "" };
        let state = State {
            api_url: format!("{web_url}{api_prefix}"),
            web_url,
            app: auth::App::new(),
            repos: Default::default(),
            owners: Vec::new(),
            teams: Default::default(),
            outsiders: Vec::new(),
            tokens: Default::default(),
            sign_ins: Default::default(),
            manifests: Default::default(),
            browser_user: "reviewer".to_owned(),
            site: None,
            hooks: Default::default(),
            replicas: Default::default(),
            rate_limit: RateLimit::fresh(RateLimit::INSTALLATION),
            history_error: None,
            largest_page: 100,
            requests: Vec::new(),
            // Past 32 bits, as GitHub's ids are.
            last_id: 5_000_000_000,
        };
        let folder = tempfile::tempdir().expect("making a folder for the repositories");
        let hub =
            Arc::new(Hub { state: Mutex::new(state), faults: options.faults, api_prefix, folder });
        let serving = runtime().spawn(server::run(hub.clone(), listener));
        Self { hub, _running: Arc::new(AbortOnDropHandle::new(serving)) }
    }

    /// Makes `owner/name`, with these files on `main`. Each owner has its own installation.
    pub fn repo(&self, name: &str, files: impl Into<Files>) -> Repo {
        let mut git = git::Git::init(self.hub.folder.path().join(format!("{name}.git")))
            .expect("making a repository");
        let first = git.commit("admin", None, &files.into()).expect("committing");
        git.set_ref("refs/heads/main", &first).expect("making the default branch");
        let mut state = self.state();
        let repo = RepoState {
            id: state.next_id(),
            name: name.to_owned(),
            later_names: Vec::new(),
            git,
            default_branch: "main".to_owned(),
            public: false,
            has_issues: true,
            largest_diff: None,
            roles: repo::PEOPLE.map(|(login, role)| (login.to_owned(), role)).into(),
            issues: Vec::new(),
            comments: Vec::new(),
            statuses: Vec::new(),
            check_runs: Vec::new(),
            suites: Default::default(),
            activity: Vec::new(),
            workflow_runs: Default::default(),
            workflow_limit: RateLimit::fresh(RateLimit::WORKFLOWS),
            builds: Vec::new(),
        };
        if !state.owners.iter().any(|owner| owner == repo.owner()) {
            state.owners.push(repo.owner().to_owned());
        }
        state.repos.insert(name.to_owned(), repo);
        Repo { github: self.clone(), name: name.to_owned() }
    }

    /// Sets the members of `org/slug`.
    pub fn team(&self, name: &str, members: &[&str]) {
        self.state()
            .teams
            .insert(name.to_owned(), members.iter().map(|&login| login.to_owned()).collect());
    }

    /// Takes someone out of the organization, which leaves them an outside collaborator.
    pub fn make_outsider(&self, login: &str) {
        self.state().outsiders.push(login.to_owned());
    }

    pub fn web_url(&self) -> String {
        self.state().web_url.clone()
    }

    pub fn api_url(&self) -> String {
        self.state().api_url.clone()
    }

    pub fn webhook_secret(&self) -> String {
        self.state().app.webhook_secret.clone()
    }

    pub fn set_webhook_secret(&self, secret: &str) {
        secret.clone_into(&mut self.state().app.webhook_secret);
    }

    pub fn client_secret(&self) -> String {
        self.state().app.client_secret.clone()
    }

    /// Every token handed out so far.
    pub fn tokens(&self) -> Vec<String> {
        self.state().tokens.keys().cloned().collect()
    }

    /// Makes every token handed out so far answer 401.
    pub fn expire_tokens(&self) {
        self.state().tokens.values_mut().for_each(|grant| grant.expires_at = Timestamp::UNIX_EPOCH);
    }

    /// Takes a permission, such as `checks`, from the App's future tokens.
    pub fn withhold_permission(&self, name: &str) {
        self.state().app.permissions.remove(name);
    }

    /// Lowers a permission of the App's future tokens to `read`.
    pub fn withhold_writing(&self, name: &str) {
        self.state().app.permissions.insert(name.to_owned(), "read".to_owned());
    }

    /// Takes an event from the App's subscriptions.
    pub fn unsubscribe(&self, event: &str) {
        self.state().app.events.retain(|it| it != event);
    }

    /// Who the sign-in page finds signed in; at first `reviewer`.
    pub fn sign_in_as(&self, login: &str) {
        login.clone_into(&mut self.state().browser_user);
    }

    /// Allows only so many more API requests until the limit resets.
    pub fn limit_rate(&self, remaining: u64, reset_in_seconds: i64) {
        let reset = state::now() + SignedDuration::from_secs(reset_in_seconds);
        let State { rate_limit, repos, .. } = &mut *self.state();
        for limit in repos.values_mut().map(|repo| &mut repo.workflow_limit).chain([rate_limit]) {
            (limit.remaining, limit.reset) = (remaining, reset);
        }
    }

    /// Has GraphQL give an error of this type, such as `FORBIDDEN`, for each comment's edit history.
    pub fn withhold_histories(&self, error: Option<&'static str>) {
        self.state().history_error = error;
    }

    /// Puts this address, where something passes requests on, into every link that is given out.
    pub fn move_behind(&self, web_url: &str) {
        let mut state = self.state();
        state.api_url = format!("{web_url}{}", self.hub.api_prefix);
        web_url.clone_into(&mut state.web_url);
    }

    /// Cuts every list into pages of at most this size.
    pub fn limit_pages(&self, size: usize) {
        self.state().largest_page = size;
    }

    pub fn faults(&self) -> &Faults {
        &self.hub.faults
    }

    /// Every request that was served, oldest first. Those that a fault stopped first are not here.
    pub fn requests(&self) -> Vec<Request> {
        self.state().requests.clone()
    }

    /// Until this is called, events are only recorded.
    pub fn send_webhooks_to(&self, url: &str) {
        self.state().hooks.url = Some(url.to_owned());
    }

    pub fn set_webhooks(&self, mode: Webhooks) {
        self.state().hooks.mode = mode;
    }

    /// Sends the held events after `arrange` has ordered them, and holds no more.
    pub fn release_webhooks(&self, arrange: impl FnOnce(&mut Vec<Event>)) {
        let hooks = &mut self.state().hooks;
        let mut held = std::mem::take(&mut hooks.held);
        arrange(&mut held);
        hooks.mode = Webhooks::Delivered;
        held.into_iter().for_each(|event| hooks.send(event, false));
    }

    /// Sends an event again, as the "Redeliver" button does.
    pub fn redeliver(&self, event: &Event) {
        self.state().hooks.send(event.clone(), true);
    }

    /// Waits until each queued webhook has been answered or has failed.
    pub async fn webhooks_sent(&self) {
        let mut unsent = self.state().hooks.unsent.subscribe();
        unsent.wait_for(|unsent| *unsent == 0).await.expect("the stand-in is running");
    }

    /// Every attempt to send an event, oldest first.
    pub fn deliveries(&self) -> Vec<Delivery> {
        self.state().hooks.deliveries.clone()
    }

    pub fn delivery_count(&self) -> usize {
        self.state().hooks.deliveries.len()
    }

    /// Every event so far, sent or not.
    pub fn events(&self) -> Vec<Event> {
        self.state().hooks.events.clone()
    }

    /// The events since the last call.
    pub fn take_events(&self) -> Vec<Event> {
        let hooks = &mut self.state().hooks;
        let first = std::mem::replace(&mut hooks.taken, hooks.events.len());
        hooks.events[first..].to_vec()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.hub.state()
    }
}
