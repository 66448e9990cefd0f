//! What people do in a repository.

use super::files::Files;
use super::pull::Pull;
use super::state::{CheckRun, Issue, PullState, RepoState, Role, Status, now};
use super::{GitHub, auth};

/// A repository with the App installed. It is private, and has these people:
///
/// | login | role |
/// |---|---|
/// | `author`, `reviewer`, `second-reviewer` | write |
/// | `maintainer` | maintain |
/// | `admin` | admin |
/// | `reader` | read |
#[derive(Clone)]
pub struct Repo {
    pub(super) github: GitHub,
    pub(super) name: String,
}

pub(super) const PEOPLE: [(&str, Role); 6] = [
    ("author", Role::Write),
    ("reviewer", Role::Write),
    ("second-reviewer", Role::Write),
    ("maintainer", Role::Maintain),
    ("admin", Role::Admin),
    ("reader", Role::Read),
];

/// How a pull request is opened: `NewPull { fork: true, ..NewPull::by("stranger") }`.
#[derive(Clone, Copy, Debug)]
pub struct NewPull<'a> {
    pub author: &'a str,
    pub title: &'a str,
    /// By default a new name.
    pub branch: Option<&'a str>,
    /// By default the default branch.
    pub base: Option<&'a str>,
    pub fork: bool,
    pub draft: bool,
}

impl<'a> NewPull<'a> {
    pub fn by(author: &'a str) -> Self {
        Self {
            author,
            title: "Change the stacks",
            branch: None,
            base: None,
            fork: false,
            draft: false,
        }
    }
}

impl Repo {
    /// `owner/name`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn id(&self) -> u64 {
        self.read(|repo| repo.id)
    }

    pub fn installation(&self) -> u64 {
        self.github.state().installation_of(&self.name)
    }

    pub fn clone_url(&self) -> String {
        format!("{}/{}.git", self.github.web_url(), self.name)
    }

    /// Gives someone a role, or with `None` takes their access away.
    pub fn set_role(&self, login: &str, role: impl Into<Option<Role>>) {
        self.write(|repo| match role.into() {
            Some(role) => repo.roles.insert(login.to_owned(), role),
            None => repo.roles.remove(login),
        });
    }

    /// Lets everyone read.
    pub fn make_public(&self) {
        self.write(|repo| repo.public = true);
    }

    /// Turns Issues off, so that writing one answers 410.
    pub fn turn_issues_off(&self) {
        self.write(|repo| repo.has_issues = false);
    }

    /// Makes a comparison that changes more files than this answer 422.
    pub fn limit_diffs(&self, files: usize) {
        self.write(|repo| repo.largest_diff = Some(files));
    }

    /// Deletes the repository. None of its handles may be used afterwards.
    pub fn delete(&self) {
        self.github.state().repos.remove(&self.name);
    }

    pub fn tip(&self, branch: &str) -> String {
        self.read(|repo| repo.git.tip(branch))
            .unwrap_or_else(|| panic!("there is no branch `{branch}`"))
    }

    /// `admin` commits straight to a branch. A new branch starts from the default one.
    pub fn push(&self, branch: &str, files: impl Into<Files>) -> String {
        self.push_as("admin", branch, files)
    }

    /// The commit names `admin`, as anyone can make it: only the event and the activity tell who pushed.
    pub fn push_as(&self, pusher: &str, branch: &str, files: impl Into<Files>) -> String {
        let mut state = self.github.state();
        let repo = state.repo_mut(&self.name);
        let parent = repo.git.tip(branch).or_else(|| repo.git.tip(&repo.default_branch));
        let sha = repo.git.commit("admin", parent.as_deref(), &files.into()).expect("committing");
        state.move_branch(&self.name, branch, &sha, pusher).expect("moving the branch");
        sha
    }

    /// `author` opens a pull request into the default branch.
    pub fn open(&self, files: impl Into<Files>) -> Pull {
        self.open_as(NewPull::by("author"), files)
    }

    pub fn open_as(&self, new: NewPull, files: impl Into<Files>) -> Pull {
        self.open_with(new, Some(files.into()))
    }

    /// Opens a pull request from the existing branch that `new` names, as it is.
    pub fn open_branch(&self, new: NewPull) -> Pull {
        self.open_with(new, None)
    }

    fn open_with(&self, new: NewPull, files: Option<Files>) -> Pull {
        let mut state = self.github.state();
        let repo = state.repo_mut(&self.name);
        let number = repo.issues.len() + 1;
        let base = new.base.unwrap_or(&repo.default_branch).to_owned();
        let base_sha = repo.git.tip(&base).expect("the base branch exists");
        let branch = new.branch.map_or_else(|| format!("change-{number}"), str::to_owned);
        let head = match &files {
            Some(files) => repo.git.commit(new.author, Some(&base_sha), files).expect("committing"),
            None => repo.git.tip(&branch).expect("the branch exists"),
        };
        repo.git.set_ref(&format!("refs/pull/{number}/head"), &head).expect("setting the head");
        if !new.fork && files.is_some() {
            state.move_branch(&self.name, &branch, &head, new.author).expect("making the branch");
        }
        let pull = PullState {
            branch,
            head,
            base,
            base_sha,
            fork: new.fork,
            fork_is_deleted: false,
            updated_at: now(),
            draft: new.draft,
            merged: None,
            reviews: Vec::new(),
        };
        let number = state.add_issue(&self.name, new.author, new.title, Some(pull));
        state.emit_pull(&self.name, number, new.author, serde_json::json!({"action": "opened"}));
        Pull { repo: self.clone(), number }
    }

    /// Opens an issue. It takes the verbs of a pull request that are about comments and closing.
    pub fn open_issue(&self, author: &str) -> Pull {
        self.thread(self.github.state().add_issue(&self.name, author, "Deploy", None))
    }

    /// The pull request or issue with this number.
    pub fn thread(&self, number: u64) -> Pull {
        Pull { repo: self.clone(), number }
    }

    /// The installation token of another App, which can read, and write with these permissions.
    pub fn app_token(&self, login: &str, write: &[&str]) -> String {
        let grant = auth::Grant {
            login: login.to_owned(),
            repos: vec![self.name.clone()],
            permissions: auth::permissions(&["metadata"], write),
            expires_at: jiff::Timestamp::MAX,
        };
        self.github.state().issue_token("ghs_", grant)
    }

    /// The issues that are not pull requests.
    pub fn issues(&self) -> Vec<Issue> {
        self.read(|repo| repo.issues.iter().filter(|issue| issue.pull.is_none()).cloned().collect())
    }

    /// Every status ever set on a commit, oldest first.
    pub fn statuses(&self, sha: &str) -> Vec<Status> {
        self.read(|repo| repo.statuses.iter().filter(|status| status.sha == sha).cloned().collect())
    }

    /// The current status of one context on a commit.
    pub fn status(&self, sha: &str, context: &str) -> Option<Status> {
        self.statuses(sha).into_iter().rfind(|status| status.context == context)
    }

    pub fn check_runs(&self, sha: &str) -> Vec<CheckRun> {
        self.read(|repo| {
            repo.check_runs.iter().filter(|run| run.head_sha == sha).cloned().collect()
        })
    }

    /// The full names of the refs under a prefix, such as `refs/heads/`.
    pub fn refs(&self, prefix: &str) -> Vec<String> {
        self.read(|repo| {
            repo.git.refs().keys().filter(|name| name.starts_with(prefix)).cloned().collect()
        })
    }

    /// Runs git in the bare repository, to read it: `repo.git(&["show", "main:stackgate.yml"])`.
    pub fn git(&self, args: &[&str]) -> String {
        self.read(|repo| repo.git.text(args)).expect("running git")
    }

    /// Commits on top of any ref and moves it, silently, as anyone with write access can.
    pub fn overwrite(&self, reference: &str, files: impl Into<Files>) {
        self.write(|repo| {
            let parent = repo.git.resolve(reference);
            let sha = repo.git.commit("author", parent.as_deref(), &files.into())?;
            repo.git.set_ref(reference, &sha)
        })
        .expect("overwriting the ref");
    }

    /// A workflow's `GITHUB_TOKEN` that can read, and write with these permissions.
    pub fn actions_token(&self, write: &[&str]) -> String {
        let grant = auth::Grant {
            login: auth::ACTIONS_LOGIN.to_owned(),
            repos: vec![self.name.clone()],
            permissions: auth::permissions(
                &["metadata", "contents", "actions", "issues", "pull_requests"],
                write,
            ),
            expires_at: jiff::Timestamp::MAX,
        };
        self.github.state().issue_token("ghs_", grant)
    }

    /// Starts a workflow run, and returns its id.
    pub fn start_run(&self) -> u64 {
        let id = self.github.state().next_id();
        self.write(|repo| repo.workflow_runs.insert(id, false));
        id
    }

    pub fn finish_run(&self, id: u64) {
        self.write(|repo| repo.workflow_runs.insert(id, true));
    }

    pub(super) fn read<T>(&self, look: impl FnOnce(&RepoState) -> T) -> T {
        look(self.github.state().repo(&self.name))
    }

    pub(super) fn write<T>(&self, change: impl FnOnce(&mut RepoState) -> T) -> T {
        change(self.github.state().repo_mut(&self.name))
    }
}
