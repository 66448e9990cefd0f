//! The few fields of GitHub's objects that stackgate reads.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::BOT_SUFFIX;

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

    /// The login in lower case. A bot's always ends in `[bot]`, which GitHub leaves off a few.
    pub fn actor(&self) -> String {
        let login = self.login.to_lowercase();
        if self.is_bot() && !login.ends_with(BOT_SUFFIX) { login + BOT_SUFFIX } else { login }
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

#[derive(Debug, Clone, Deserialize)]
pub struct Repository {
    pub full_name: String,
    pub default_branch: String,
    pub clone_url: String,
    pub private: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Pull {
    pub state: IssueState,
    #[serde(default)]
    pub draft: bool,
    pub merged_at: Option<Timestamp>,
    /// The landed commit once merged; before that, a test merge.
    pub merge_commit_sha: Option<String>,
    /// The author.
    pub user: User,
    pub head: Branch,
    /// Its `sha` is neither the branch's tip nor the merge base.
    pub base: Branch,
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == IssueState::Open
    }

    pub fn is_merged(&self) -> bool {
        self.merged_at.is_some()
    }

    /// A head whose repository was deleted was in a fork too.
    pub fn is_fork(&self) -> bool {
        match (&self.head.repo, &self.base.repo) {
            (Some(head), Some(base)) => head.id != base.id,
            _ => true,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IssueState {
    Open,
    Closed,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    pub sha: String,
    pub repo: Option<Repo>,
}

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

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullReview {
    pub id: i64,
    pub user: Option<User>,
    pub state: ReviewState,
    /// GitHub can move this to a later commit.
    pub commit_id: Option<String>,
    pub submitted_at: Option<Timestamp>,
}

/// Webhooks spell these in lower case, the REST API in upper case.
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
