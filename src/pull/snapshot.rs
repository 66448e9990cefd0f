//! A pull request as one job found it on GitHub.

use std::ops::Deref;

use anyhow::Result;

use super::{Comments, JobContext, StoredPull, Trigger};
use crate::engine::{Progress, Run};
use crate::gate::Stage;
use crate::github::{Pull, Repository};
use crate::model::{CommitSha, PullNumber};
use crate::store::{Holder, PullKey};

/// A read-only view of a pull request, with the job that took it.
pub struct PullSnapshot<'a> {
    pub cx: &'a JobContext,
    pub trigger: &'a Trigger,
    pub key: PullKey,
    pub repository: Repository,
    pull: Pull,
}

/// Reads a pull request, its comments, and what is stored of it.
pub async fn open<'a>(
    cx: &'a JobContext,
    number: PullNumber,
    trigger: &'a Trigger,
) -> Result<(PullSnapshot<'a>, Comments<'a>, StoredPull<'a>)> {
    let (key, client) = (cx.key(number), &cx.client);
    let (repository, pull, mut comments) = tokio::try_join!(
        async { Ok(client.repository().await?) },
        async { Ok(client.pull(number).await?) },
        Comments::read(cx, key, trigger),
    )?;
    let stored = StoredPull::read(cx, key, &pull).await?;
    comments.plan_id = stored.state().comment.id;
    Ok((PullSnapshot { cx, trigger, key, repository, pull }, comments, stored))
}

impl Deref for PullSnapshot<'_> {
    type Target = Pull;

    fn deref(&self) -> &Pull {
        &self.pull
    }
}

impl PullSnapshot<'_> {
    /// Says whether it is a draft, open, merged or closed.
    pub fn stage(&self) -> Stage {
        if self.is_merged() {
            Stage::Merged
        } else if !self.is_open() {
            Stage::Closed
        } else if self.draft {
            Stage::Draft
        } else {
            Stage::Open
        }
    }

    /// The commit that merging made.
    pub fn landed(&self) -> Option<&CommitSha> {
        self.merge_commit_sha.as_ref().filter(|_| self.is_merged())
    }

    /// This pull request, as the holder of a lock.
    pub fn holder(&self) -> Holder {
        Holder { repository: self.cx.job.repository.clone(), pull: self.key.number }
    }

    /// The address of its plan's page, where pages are served.
    pub fn link(&self) -> Option<String> {
        let pages = self.cx.pages.as_ref()?.as_str().trim_end_matches('/');
        Some(format!("{pages}/repos/{}/pull/{}", self.repository.full_name, self.key.number))
    }

    /// Starts a run of the engine in this pull request's name.
    pub fn run(&self, progress: Progress) -> Run {
        self.cx.run(format!("{}-pr{}", self.repository.full_name, self.key.number), progress)
    }
}
