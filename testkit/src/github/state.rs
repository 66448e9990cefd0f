//! Everything that the stand-in remembers.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::auth::{ACTIONS_LOGIN, App, Grant};
use super::git::Git;
use super::hooks::Hooks;

pub(super) struct State {
    pub web_url: String,
    pub api_url: String,
    pub app: App,
    /// By the first `owner/name` that each had.
    pub repos: BTreeMap<String, RepoState>,
    /// The owners of repositories. An owner's installation id is its index plus one.
    pub owners: Vec<String>,
    /// Members' logins by `org/slug`.
    pub teams: BTreeMap<String, Vec<String>>,
    /// The people who are in no organization.
    pub outsiders: Vec<String>,
    pub tokens: HashMap<String, Grant>,
    /// One-time codes of the sign-in flow.
    pub sign_ins: HashMap<String, SignIn>,
    pub manifests: HashMap<String, Value>,
    /// Who is signed in to GitHub in the browser.
    pub browser_user: String,
    /// Where a browser is sent that asks for a page of GitHub's own.
    pub site: Option<url::Url>,
    pub hooks: Hooks,
    pub replicas: super::replica::Replicas,
    /// Of every token that is not a workflow's.
    pub rate_limit: RateLimit,
    /// The type of the GraphQL error that takes the place of each comment's edit history.
    pub history_error: Option<&'static str>,
    pub largest_page: usize,
    pub requests: Vec<Request>,
    pub last_id: u64,
}

impl State {
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// The key of the repository that has this name now.
    pub fn find_repo(&self, name: &str) -> Option<String> {
        let found = self.repos.values().find(|repo| repo.full_name().eq_ignore_ascii_case(name));
        found.map(|repo| repo.name.clone())
    }

    pub fn repo(&self, name: &str) -> &RepoState {
        &self.repos[name]
    }

    pub fn repo_mut(&mut self, name: &str) -> &mut RepoState {
        self.repos.get_mut(name).expect("the repository exists")
    }

    /// The limit that a token's requests count against.
    pub fn limit_of(&mut self, grant: Option<&Grant>) -> &mut RateLimit {
        let workflow = grant.filter(|grant| grant.login == ACTIONS_LOGIN);
        match workflow.and_then(|grant| self.repos.get_mut(grant.repos.first()?)) {
            Some(repo) => &mut repo.workflow_limit,
            None => &mut self.rate_limit,
        }
    }

    pub fn installation_of(&self, repo: &str) -> u64 {
        let owner = self.repo(repo).owner();
        self.owners.iter().position(|known| known == owner).map_or(0, |index| index as u64 + 1)
    }
}

pub(super) struct SignIn {
    pub login: String,
    pub code_challenge: Option<String>,
}

pub(super) struct RateLimit {
    pub hourly: u64,
    pub remaining: u64,
    pub reset: Timestamp,
}

impl RateLimit {
    pub const INSTALLATION: u64 = 15_000;
    pub const WORKFLOWS: u64 = 1000;

    pub fn fresh(hourly: u64) -> Self {
        Self { hourly, remaining: hourly, reset: now() + SignedDuration::from_hours(1) }
    }

    /// Counts one request, if the limit has room for it.
    pub fn admit(&mut self) -> bool {
        if now() >= self.reset {
            *self = Self::fresh(self.hourly);
        }
        self.remaining.checked_sub(1).map(|left| self.remaining = left).is_some()
    }
}

pub(super) struct RepoState {
    pub id: u64,
    pub name: String,
    /// What it has been renamed to, oldest first.
    pub later_names: Vec<String>,
    pub git: Git,
    pub default_branch: String,
    pub public: bool,
    pub has_issues: bool,
    /// The most files that a comparison may change.
    pub largest_diff: Option<usize>,
    pub roles: BTreeMap<String, Role>,
    /// Issues and pull requests share their numbers: the index plus one.
    pub issues: Vec<Issue>,
    pub comments: Vec<Comment>,
    pub statuses: Vec<Status>,
    pub check_runs: Vec<CheckRun>,
    pub suites: super::suites::Suites,
    /// Each move of a branch, as the API lists it.
    pub activity: Vec<Value>,
    /// Whether each has finished, by id.
    pub workflow_runs: HashMap<u64, bool>,
    /// What the tokens of all its workflows share.
    pub workflow_limit: RateLimit,
    pub builds: Vec<super::builds::RunState>,
}

impl RepoState {
    pub fn owner(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    pub fn role(&self, login: &str) -> Option<Role> {
        let granted = self.roles.iter().find(|(known, _)| known.eq_ignore_ascii_case(login));
        granted.map(|(_, role)| *role).or(self.public.then_some(Role::Read))
    }

    pub fn issue(&self, number: u64) -> &Issue {
        &self.issues[number as usize - 1]
    }

    pub fn issue_mut(&mut self, number: u64) -> &mut Issue {
        &mut self.issues[number as usize - 1]
    }

    pub fn pull(&self, number: u64) -> &PullState {
        self.issue(number).pull.as_ref().expect("the issue is a pull request")
    }

    pub fn pull_mut(&mut self, number: u64) -> &mut PullState {
        self.issue_mut(number).pull.as_mut().expect("the issue is a pull request")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Read,
    Triage,
    Write,
    Maintain,
    Admin,
}

#[derive(Clone, Debug)]
pub struct Issue {
    pub id: u64,
    pub number: u64,
    pub author: String,
    pub title: String,
    pub body: String,
    pub labels: Vec<String>,
    pub created_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    pub(super) pull: Option<PullState>,
}

#[derive(Clone, Debug)]
pub(super) struct PullState {
    pub branch: String,
    pub head: String,
    pub base: String,
    /// Like GitHub's `base.sha`, this does not follow the base branch.
    pub base_sha: String,
    pub fork: bool,
    pub fork_is_deleted: bool,
    pub updated_at: Timestamp,
    pub draft: bool,
    pub merged: Option<Merged>,
    pub reviews: Vec<Review>,
}

#[derive(Clone, Debug)]
pub(super) struct Merged {
    pub by: String,
    pub sha: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub id: u64,
    pub issue: u64,
    pub author: String,
    pub body: String,
    /// The bodies before each edit, oldest first.
    pub earlier: Vec<String>,
    /// Who made each edit, and when, oldest first.
    pub edits: Vec<(String, Timestamp)>,
    pub reactions: Vec<Reaction>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Comment {
    pub fn is_by_bot(&self) -> bool {
        is_bot(&self.author)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reaction {
    pub id: u64,
    pub author: String,
    pub content: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Approved,
    ChangesRequested,
    Commented,
    Dismissed,
}

#[derive(Clone, Debug)]
pub struct Review {
    pub id: u64,
    pub author: String,
    pub verdict: Verdict,
    pub body: String,
    pub commit: String,
    /// The commit whose push dismissed it as stale.
    pub outdated_by: Option<String>,
    pub submitted_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub id: u64,
    pub sha: String,
    pub context: String,
    /// `pending`, `success`, `failure` or `error`.
    pub state: String,
    pub description: String,
    pub target_url: Option<String>,
    pub creator: String,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct CheckRun {
    pub id: u64,
    pub head_sha: String,
    pub name: String,
    pub status: String,
    pub conclusion: Option<String>,
    pub external_id: String,
    pub details_url: Option<String>,
    pub title: Option<String>,
    pub summary: Option<String>,
    pub text: Option<String>,
    /// As they were sent.
    pub annotations: Vec<Value>,
    pub started_at: Timestamp,
}

/// One request that the stand-in served.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Without the API prefix and the query.
    pub path: String,
    pub query: BTreeMap<String, String>,
    /// Its id in GitHub's OpenAPI description, such as `issues/create-comment`. Git's own protocol
    /// is `git`, the browser's pages are `web/…`, and it is empty where no route matched.
    pub operation: &'static str,
    pub body: Value,
    pub status: u16,
    pub reply: Value,
}

pub(super) fn is_bot(login: &str) -> bool {
    login.ends_with("[bot]")
}

/// GitHub's times have whole seconds.
pub(super) fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).expect("the present is in range")
}
