//! Issues: those that stackgate opens itself, and those on which it is given commands.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::{Result, encode};
use super::types::Branch;
use super::{Client, IssueState, Pull, Repo, User};
use crate::model::{CommitSha, PullNumber};

/// An issue. GitHub gives a pull request in this form too.
#[derive(Debug, Clone, Deserialize)]
pub struct Issue {
    pub number: i64,
    pub body: Option<String>,
    pub state: IssueState,
    user: Option<User>,
    updated_at: Timestamp,
    pull_request: Option<IgnoredAny>,
}

impl Issue {
    /// Makes it a pull request by nobody, from a branch into itself. Returns `None` where it is a
    /// real one.
    pub fn into_pull(self, repo: &Repo, branch: &str, head: CommitSha) -> Option<Pull> {
        let branch = Branch { name: branch.to_owned(), sha: head, repo: Some(repo.clone()) };
        self.pull_request.is_none().then(|| Pull {
            state: self.state,
            draft: false,
            updated_at: self.updated_at,
            merged_at: None,
            merge_commit_sha: None,
            user: User { id: 0, login: String::new(), kind: String::new() },
            head: branch.clone(),
            base: branch,
            issue_body: Some(self.body.unwrap_or_default()),
        })
    }
}

impl Client {
    pub async fn issue(&self, number: PullNumber) -> Result<Issue> {
        self.api.get(&self.route(format!("/issues/{number}"))).await
    }

    /// Whether a number that is no pull request's is an issue's, or was until that was deleted.
    pub async fn is_issue(&self, number: PullNumber) -> Result<bool> {
        match self.issue(number).await {
            Ok(issue) => Ok(issue.pull_request.is_none()),
            Err(error) if error.status() == Some(410) => Ok(true),
            Err(error) if matches!(error.status(), Some(301 | 403 | 404)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Lists the issues that this account has opened, closed ones too, newest first.
    pub async fn own_issues(&self) -> Result<Vec<Issue>> {
        let creator = encode(&self.current_login().await?);
        let route = self.route(format!("/issues?state=all&creator={creator}"));
        let mut issues: Vec<Issue> = self.api.list(&route).await?;
        issues.retain(|issue| issue.user.as_ref().is_some_and(|user| self.is_us(user)));
        Ok(issues)
    }

    /// Opens an issue, and returns its number.
    pub async fn create_issue(&self, title: &str, body: &str) -> Result<i64> {
        let issue = json!({"title": title, "body": body});
        Ok(self.api.post::<Issue>(&self.route("/issues"), &issue).await?.number)
    }

    /// Replaces an issue's text, and opens or closes it.
    pub async fn update_issue(&self, number: i64, body: &str, state: IssueState) -> Result<()> {
        let route = self.route(format_args!("/issues/{number}"));
        let change = json!({"body": body, "state": state});
        self.api.patch::<IgnoredAny>(&route, &change).await.map(drop)
    }
}
