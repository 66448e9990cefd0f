//! Answers that one job would ask for again and again, and that seldom or never change.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::api::Result;
use super::{Client, Repository};
use crate::model::CommitSha;

const REPOSITORY_LIFE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct RecentAnswers {
    repository: Mutex<Option<(Instant, Repository)>>,
    /// A branch, a commit that it was moved to, and where it was before.
    last_move: Mutex<Option<(String, CommitSha, CommitSha)>>,
}

impl Client {
    /// Reads the repository. With a workflow's token, which has few requests, an answer serves for a
    /// minute.
    pub async fn recent_repository(&self) -> Result<Repository> {
        if self.token.is_none() {
            return self.repository().await;
        }
        let mut last = self.known.recent.repository.lock().await;
        let answer = match last.take().filter(|(at, _)| at.elapsed() < REPOSITORY_LIFE) {
            Some(answer) => answer,
            None => (Instant::now(), self.repository().await?),
        };
        Ok(last.insert(answer).1.clone())
    }

    /// Finds where a branch was before it was moved to this commit, if its activity still shows that.
    pub async fn tip_before(&self, branch: &str, commit: &CommitSha) -> Result<Option<CommitSha>> {
        let last = &self.known.recent.last_move;
        if let Some((name, after, before)) = &*last.lock().await
            && (name.as_str(), after) == (branch, commit)
        {
            return Ok(Some(before.clone()));
        }
        let found = self.activity(branch).await?.into_iter().rfind(|it| it.after == *commit);
        let before = found.map(|it| it.before);
        *last.lock().await = before.clone().map(|it| (branch.to_owned(), commit.clone(), it));
        Ok(before)
    }
}
