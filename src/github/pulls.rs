//! Pull requests, with their comments and reviews.

use serde::Deserialize;
use serde_json::json;

use super::api::{Result, or_missing};
use super::types::Branch;
use super::{Client, Comment, Pull, PullReview};
use crate::model::PullNumber;

/// An open pull request, as a list of them has it.
#[derive(Debug, Clone, Deserialize)]
pub struct OpenPull {
    pub number: PullNumber,
    pub head: Branch,
}

impl Client {
    /// Lists the repository's open pull requests.
    pub async fn open_pulls(&self) -> Result<Vec<OpenPull>> {
        self.api.list(&self.route("/pulls?state=open")).await
    }

    pub async fn pull(&self, number: PullNumber) -> Result<Pull> {
        self.api.get(&self.route(format!("/pulls/{number}"))).await
    }

    /// Reads a pull request, unless it was deleted, as GitHub does to spam.
    pub async fn find_pull(&self, number: PullNumber) -> Result<Option<Pull>> {
        or_missing(self.pull(number).await)
    }

    /// Lists the reviews, oldest first.
    pub async fn reviews(&self, number: PullNumber) -> Result<Vec<PullReview>> {
        self.api.list(&self.route(format!("/pulls/{number}/reviews"))).await
    }

    /// Lists the comments, oldest first.
    pub async fn comments(&self, number: PullNumber) -> Result<Vec<Comment>> {
        self.api.list(&self.route(format!("/issues/{number}/comments"))).await
    }

    /// Posts a comment. After an error it may exist all the same: look for it before trying again.
    pub async fn create_comment(&self, number: PullNumber, body: &str) -> Result<Comment> {
        let route = self.route(format!("/issues/{number}/comments"));
        self.api.post(&route, &json!({ "body": body })).await
    }

    /// Replaces a comment's text. Returns `None` if it was deleted.
    pub async fn update_comment(&self, id: i64, body: &str) -> Result<Option<Comment>> {
        let route = self.route(format!("/issues/comments/{id}"));
        or_missing(self.api.patch(&route, &json!({ "body": body })).await)
    }

    /// Puts the eyes emoji on a comment. It does nothing if that was deleted, or has ours already.
    pub async fn acknowledge(&self, comment: i64) -> Result<()> {
        let route = self.route(format!("/issues/comments/{comment}/reactions"));
        or_missing(self.api.post_until_stored(&route, &json!({"content": "eyes"})).await).map(drop)
    }
}
