//! Issues that stackgate opens itself.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::{Result, encode};
use super::{Client, IssueState, User};

/// An issue that stackgate has opened.
#[derive(Debug, Clone, Deserialize)]
pub struct Issue {
    pub number: i64,
    pub body: Option<String>,
    pub state: IssueState,
    user: Option<User>,
}

impl Client {
    /// Lists the issues that this account has opened, closed ones too, newest first.
    pub async fn own_issues(&self) -> Result<Vec<Issue>> {
        let creator = encode(&self.current_login().await?);
        let route = self.route(format!("/issues?state=all&creator={creator}"));
        let mut issues: Vec<Issue> = self.api.list(&route).await?;
        issues.retain(|issue| issue.user.as_ref().is_some_and(|user| self.is_us(user)));
        Ok(issues)
    }

    pub async fn create_issue(&self, title: &str, body: &str) -> Result<()> {
        let issue = json!({"title": title, "body": body});
        self.api.post::<IgnoredAny>(&self.route("/issues"), &issue).await.map(drop)
    }

    /// Replaces an issue's text, and opens or closes it.
    pub async fn update_issue(&self, number: i64, body: &str, state: IssueState) -> Result<()> {
        let route = self.route(format_args!("/issues/{number}"));
        let change = json!({"body": body, "state": state});
        self.api.patch::<IgnoredAny>(&route, &change).await.map(drop)
    }
}
