//! Pull requests, with their comments and reviews.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Result, or_missing};
use super::types::Branch;
use super::{Client, Comment, Pull, PullReview, Repository, User, encode};
use crate::model::{CommitSha, PullNumber};

/// An open pull request, as a list of them has it.
#[derive(Debug, Clone, Deserialize)]
pub struct OpenPull {
    pub number: PullNumber,
    pub head: Branch,
}

/// A pull request that was merged.
#[derive(Debug, Deserialize)]
pub struct LandedPull {
    pub number: PullNumber,
    pub head: Branch,
    /// The author, unless the account is deleted.
    pub user: Option<User>,
    merged_at: Option<Timestamp>,
    merge_commit_sha: Option<CommitSha>,
}

impl Client {
    /// Lists the repository's open pull requests.
    pub async fn open_pulls(&self) -> Result<Vec<OpenPull>> {
        self.api.list(&self.route("/pulls?state=open")).await
    }

    /// Finds the pull request whose merge made this commit.
    pub async fn pull_landed_as(&self, commit: &CommitSha) -> Result<Option<LandedPull>> {
        let route = self.route(format!("/commits/{}/pulls", encode(commit.as_str())));
        let mut listed = self.api.list::<LandedPull>(&route).await?.into_iter();
        Ok(listed.find(|it| it.merged_at.is_some() && it.merge_commit_sha.as_ref() == Some(commit)))
    }

    pub async fn pull(&self, number: PullNumber) -> Result<Pull> {
        self.api.get(&self.route(format!("/pulls/{number}"))).await
    }

    /// Reads a pull request, and the repository that GitHub sends as its base's. Returns `None` if it
    /// is missing, or the repository's name has moved: [`Self::repository`] sorts that out.
    pub async fn pull_with_repository(
        &self,
        number: PullNumber,
    ) -> Result<Option<(Pull, Repository)>> {
        let found = self.api.find::<Value>(&self.route(format!("/pulls/{number}"))).await?;
        let both = found.and_then(|it| {
            Pull::deserialize(&it).ok().zip(Repository::deserialize(&it["base"]["repo"]).ok())
        });
        let is_renamed = self.is_renamed.load(Ordering::Relaxed);
        Ok(both.filter(|(_, it)| {
            it.id == self.repo.id && (it.full_name != self.repo.full_name) == is_renamed
        }))
    }

    /// Reads a pull request, unless it was deleted, as GitHub does to spam.
    pub async fn find_pull(&self, number: PullNumber) -> Result<Option<Pull>> {
        or_missing(self.pull(number).await)
    }

    /// Lists the reviews, oldest first.
    pub async fn reviews(&self, number: PullNumber) -> Result<Vec<PullReview>> {
        self.api.list(&self.route(format!("/pulls/{number}/reviews"))).await
    }

    /// Lists the dismissed reviews by id, each with whether a push dismissed it as stale.
    pub async fn dismissals(&self, number: PullNumber) -> Result<BTreeMap<i64, bool>> {
        #[derive(Deserialize)]
        struct IssueEvent {
            dismissed_review: Option<DismissedReview>,
        }
        #[derive(Deserialize)]
        struct DismissedReview {
            review_id: i64,
            dismissal_commit_id: Option<String>,
        }

        let events =
            self.api.list::<IssueEvent>(&self.route(format!("/issues/{number}/events"))).await?;
        let dismissed = events.into_iter().filter_map(|event| event.dismissed_review);
        Ok(dismissed.map(|it| (it.review_id, it.dismissal_commit_id.is_some())).collect())
    }

    /// Lists the comments, oldest first.
    pub async fn comments(&self, number: PullNumber) -> Result<Vec<Comment>> {
        self.api.list(&self.route(format!("/issues/{number}/comments"))).await
    }

    /// Lists the comments that were written or edited at this time or later, oldest first.
    pub async fn comments_since(&self, number: PullNumber, at: Timestamp) -> Result<Vec<Comment>> {
        self.api.list(&self.route(format!("/issues/{number}/comments?since={at}"))).await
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
