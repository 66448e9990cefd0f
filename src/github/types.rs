//! The few fields of GitHub's objects that stackgate reads.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{BOT_SUFFIX, CommitSha, Login};

/// Any object, where only its id is read.
#[derive(Debug, Clone, Deserialize)]
pub struct WithId {
    pub id: i64,
}

/// A commit or a branch, where only the commit's id is read.
#[derive(Deserialize)]
pub(super) struct WithSha {
    pub sha: CommitSha,
}

/// An account, as GitHub sends it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    /// Unlike the login, it never changes hands.
    pub id: i64,
    pub login: String,
    #[serde(rename = "type", default)]
    pub kind: String,
}

impl User {
    pub fn is_bot(&self) -> bool {
        self.kind == "Bot"
    }

    /// The account's login. A bot's always ends in `[bot]`, which GitHub leaves off a few.
    pub fn actor(&self) -> Login {
        let login = Login::from(&self.login);
        if self.is_bot() && !login.is_bot() { format!("{login}{BOT_SUFFIX}").into() } else { login }
    }
}

/// Names a repository.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repo {
    /// Survives a rename or a transfer.
    pub id: i64,
    /// `owner/name`.
    pub full_name: String,
}

/// The settings of a repository.
#[derive(Debug, Clone, Deserialize)]
pub struct Repository {
    pub id: i64,
    pub full_name: String,
    pub default_branch: String,
    pub clone_url: String,
    pub private: bool,
    /// The id that the GraphQL API knows it by.
    #[serde(default)]
    pub node_id: String,
}

/// A pull request.
#[derive(Debug, Clone, Deserialize)]
pub struct Pull {
    pub state: IssueState,
    #[serde(default)]
    pub draft: bool,
    pub updated_at: Timestamp,
    pub merged_at: Option<Timestamp>,
    /// The landed commit once merged; before that, a test merge.
    pub merge_commit_sha: Option<CommitSha>,
    /// The author.
    pub user: User,
    pub head: Branch,
    /// Its `sha` is neither the branch's tip nor the merge base.
    pub base: Branch,
    /// Set where an issue stands for a pull request: see [`super::issues::Issue::into_pull`].
    #[serde(skip)]
    pub issue_body: Option<String>,
}

impl Pull {
    pub fn is_issue(&self) -> bool {
        self.issue_body.is_some()
    }

    /// The step before its number in its address.
    pub fn route(&self) -> &'static str {
        if self.is_issue() { "issues" } else { "pull" }
    }

    /// What to call it in a sentence.
    pub fn noun(&self) -> &'static str {
        if self.is_issue() { "issue" } else { "pull request" }
    }

    pub fn is_open(&self) -> bool {
        self.state == IssueState::Open
    }

    pub fn is_merged(&self) -> bool {
        self.merged_at.is_some()
    }

    /// Whether the head is in another repository, or in one that was deleted.
    pub fn is_fork(&self) -> bool {
        let repos = self.head.repo.as_ref().zip(self.base.repo.as_ref());
        repos.is_none_or(|(head, base)| head.id != base.id)
    }
}

/// Whether an issue or a pull request is open.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IssueState {
    Open,
    Closed,
}

/// A pull request's head or base.
#[derive(Debug, Clone, Deserialize)]
pub struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    pub sha: CommitSha,
    pub repo: Option<Repo>,
}

/// A comment in the conversation of an issue or a pull request.
#[derive(Debug, Clone, Deserialize)]
pub struct Comment {
    pub id: i64,
    /// The id that the GraphQL API knows it by.
    #[serde(default)]
    pub node_id: String,
    /// `None` once the account is deleted.
    pub user: Option<User>,
    #[serde(default)]
    pub body: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// A review of a pull request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullReview {
    pub id: i64,
    pub user: Option<User>,
    pub state: ReviewState,
    /// GitHub can move this to a later commit.
    pub commit_id: Option<CommitSha>,
    pub submitted_at: Option<Timestamp>,
}

/// The verdict of a review. Webhooks spell it in lower case, the REST API in upper case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewState {
    #[serde(alias = "APPROVED")]
    Approved,
    #[serde(alias = "CHANGES_REQUESTED")]
    ChangesRequested,
    #[serde(alias = "DISMISSED")]
    Dismissed,
    /// A comment or an unsent draft, which takes no side.
    #[serde(other)]
    Other,
}

/// Someone's access to a repository.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Permission {
    None,
    #[serde(alias = "triage")]
    Read,
    #[serde(alias = "maintain")]
    Write,
    Admin,
}

impl Permission {
    pub fn can_write(self) -> bool {
        self >= Self::Write
    }
}
