//! Pull requests, with their comments and reviews.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::api::{Result, or_missing};
use super::types::Branch;
use super::{Client, Comment, Pull, PullReview};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reaction {
    Eyes,
}

/// An open pull request, as a list of them has it.
#[derive(Debug, Clone, Deserialize)]
pub struct OpenPull {
    pub number: i64,
    pub head: Branch,
}

impl Client {
    /// Lists the repository's open pull requests.
    pub async fn open_pulls(&self) -> Result<Vec<OpenPull>> {
        self.api().list(&self.route("/pulls?state=open")).await
    }
    pub async fn pull(&self, number: i64) -> Result<Pull> {
        self.api().get(&self.route(format!("/pulls/{number}"))).await
    }

    /// `None` if it was deleted, as GitHub does to spam.
    pub async fn find_pull(&self, number: i64) -> Result<Option<Pull>> {
        or_missing(self.pull(number).await)
    }

    /// Oldest first.
    pub async fn reviews(&self, number: i64) -> Result<Vec<PullReview>> {
        self.api().list(&self.route(format!("/pulls/{number}/reviews"))).await
    }

    /// Oldest first.
    pub async fn comments(&self, number: i64) -> Result<Vec<Comment>> {
        self.api().list(&self.route(format!("/issues/{number}/comments"))).await
    }

    /// After an error the comment may exist all the same: look for it before trying again.
    pub async fn create_comment(&self, number: i64, body: &str) -> Result<Comment> {
        let route = self.route(format!("/issues/{number}/comments"));
        self.api().post(&route, &json!({ "body": body })).await
    }

    /// `None` if it was deleted.
    pub async fn update_comment(&self, id: i64, body: &str) -> Result<Option<Comment>> {
        let route = self.route(format!("/issues/comments/{id}"));
        or_missing(self.api().patch(&route, &json!({ "body": body })).await)
    }

    /// Does nothing if the comment was deleted, or has this reaction of ours already.
    pub async fn react(&self, comment: i64, reaction: Reaction) -> Result<()> {
        let route = self.route(format!("/issues/comments/{comment}/reactions"));
        or_missing(self.api().post_until_stored(&route, &json!({ "content": reaction })).await)
            .map(drop)
    }
}
