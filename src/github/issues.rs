//! Issues that stackgate opens itself.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::{Result, encode};
use super::{Client, User};

#[derive(Debug, Clone, Deserialize)]
pub struct Issue {
    pub number: i64,
    pub body: Option<String>,
    state: String,
    user: Option<User>,
}

impl Issue {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }
}

impl Client {
    /// Open or closed, newest first.
    pub async fn own_issues(&self) -> Result<Vec<Issue>> {
        let route = self.route(format_args!("/issues?state=all&creator={}", encode(self.login())));
        let mut issues: Vec<Issue> = self.api().list(&route).await?;
        issues.retain(|issue| issue.user.as_ref().is_some_and(|user| self.is_us(user)));
        Ok(issues)
    }

    pub async fn create_issue(&self, title: &str, body: &str) -> Result<()> {
        let issue = json!({"title": title, "body": body});
        self.api().post::<IgnoredAny>(&self.route("/issues"), &issue).await.map(drop)
    }

    pub async fn update_issue(&self, number: i64, body: &str, open: bool) -> Result<()> {
        let route = self.route(format_args!("/issues/{number}"));
        let change = json!({"body": body, "state": if open { "open" } else { "closed" }});
        self.api().patch::<IgnoredAny>(&route, &change).await.map(drop)
    }
}
