//! A pull request as one job knows it.

use anyhow::Result;
use derive_more::Deref;

use super::lag::{LagWait, ReadLag, signs};
use super::statuses::Statuses;
use super::{Comments, JobContext, StoredPull, Trigger, issue};
use crate::budget::Overrun;
use crate::engine::{Progress, Run, RunOrigin};
use crate::gate::Stage;
use crate::github::{self, Pull, Repository};
use crate::model::{CommitSha, Starter};
use crate::store::{Holder, LatestPlan, PullKey, PullStore};

/// A pull request as a job found it on GitHub, with its comments and what is stored of it. Only
/// those two change, and only in a function that takes this as `&mut`.
#[derive(Deref)]
pub struct PullRequest<'a> {
    pub cx: &'a JobContext,
    pub trigger: &'a Trigger,
    pub key: PullKey,
    pub store: PullStore<'a>,
    pub repository: Repository,
    #[deref]
    found: Pull,
    pub comments: Comments<'a>,
    pub stored: StoredPull<'a>,
}

impl<'a> PullRequest<'a> {
    /// Reads a pull request, its comments, and what is stored of it. It waits while GitHub's
    /// answers are older than the job's event, or than what is stored.
    pub async fn read(cx: &'a JobContext, key: PullKey, trigger: &'a Trigger) -> Result<Self> {
        let mut wait = LagWait::new(cx);
        loop {
            let read = Self::read_once(cx, key, trigger).await;
            let sign = match &read {
                Ok(pull) => pull.lag(),
                Err(error) => (error.downcast_ref().and_then(github::Error::status) == Some(404))
                    .then_some(ReadLag::Possible("the pull request")),
            };
            if !wait.again(sign).await? {
                let mut pull = read?;
                pull.stored.note_sighting(&pull.found);
                return Ok(pull);
            }
        }
    }

    /// Lists the comments and reviews again, with the same care.
    pub async fn list_comments(&mut self) -> Result<()> {
        let mut wait = LagWait::new(self.cx);
        loop {
            self.comments.list().await?;
            if !wait.again(self.lag_of_comments()).await? {
                return Ok(());
            }
        }
    }

    fn lag(&self) -> Option<ReadLag> {
        let event = signs::behind_event(&self.cx.job.kind, self);
        let sighting = signs::behind_sighting(self.stored.state().seen.as_ref(), self);
        // `/cancel` must not wait, and the job beside it may be writing.
        event.max(sighting).max(self.lag_of_comments()).filter(|_| !self.trigger.runs_at_once())
    }

    fn lag_of_comments(&self) -> Option<ReadLag> {
        let (Comments { listed, reviews, replies, .. }, trigger) = (&self.comments, self.trigger);
        let writes = signs::behind_writes(trigger, &self.stored.state().comment, replies, listed);
        writes.max(signs::behind_trigger(trigger, listed, reviews))
    }

    /// Reads the same as [`Self::read`], and believes GitHub's first answers.
    pub async fn read_once(cx: &'a JobContext, key: PullKey, trigger: &'a Trigger) -> Result<Self> {
        let (repository, found, mut comments) = ask_github(cx, key, trigger).await?;
        let store = cx.pull_store(key);
        let stored = StoredPull::read(store, &found).await?;
        comments.plan_id = stored.state().comment.id;
        Ok(Self { cx, trigger, key, store, repository, found, comments, stored })
    }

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

    /// The latest plan, if it is of the pull request as it is now.
    pub fn current_plan(&self) -> Option<&LatestPlan> {
        self.stored.latest().filter(|latest| {
            !self.stored.state().outdated
                && latest.base_branch == self.base.name
                && (latest.commit == self.head.sha || Some(&latest.commit) == self.landed())
        })
    }

    /// Why the head is not read, if its plan was refused for that. What a merge has landed always is.
    pub fn overrun(&self) -> Option<Overrun> {
        self.current_plan()?.overrun.filter(|_| !self.is_merged())
    }

    /// Whether the head is a fork's commit that nobody with write access has asked to plan.
    pub fn is_unvetted(&self) -> bool {
        let vetted = self.stored.state().vetted.as_ref();
        self.is_fork() && !self.is_merged() && vetted != Some(&self.head.sha)
    }

    /// This pull request, as the holder of a lock.
    pub fn holder(&self) -> Holder {
        Holder { repository: self.cx.job.repository.clone(), pull: self.key.number }
    }

    /// The address of its plan's page, where pages are served.
    pub fn link(&self) -> Option<String> {
        let pages = self.cx.pages.as_ref()?.as_str().trim_end_matches('/');
        let (repository, number) = (&self.repository.full_name, self.key.number);
        Some(format!("{pages}/repos/{repository}/{}/{number}", self.route()))
    }

    /// Starts to set statuses in this pull request's name.
    pub fn statuses(&self) -> Statuses<'a> {
        Statuses::new(self)
    }

    /// Starts a run of the engine on a commit, in this pull request's name.
    pub fn run(&self, commit: &CommitSha, progress: Progress) -> Run {
        let (repository, number) = (&self.repository.full_name, self.key.number);
        let (starter, kind) = match self.is_issue() {
            true => (Starter::Issue(number), "issue"),
            false => (Starter::PullRequest(number), "pr"),
        };
        let origin = RunOrigin {
            starter,
            repository: Some(repository.clone()),
            commit: Some(commit.clone()),
            ..RunOrigin::default()
        };
        self.cx.run(format!("{repository}-{kind}{number}"), origin, progress)
    }
}

/// Reads the repository, the pull request or issue, and its conversation.
async fn ask_github<'a>(
    cx: &'a JobContext,
    key: PullKey,
    trigger: &Trigger,
) -> Result<(Repository, Pull, Comments<'a>)> {
    let is_issue = issue::is_subject(cx, key).await?;
    let conversation = || Comments::read(cx, key, trigger, is_issue);
    // A workflow's client keeps the repository, which it needs for more than this.
    if cx.is_of_app() && !is_issue {
        // Or each of the reads would ask for a token of its own, where the last has run out.
        cx.client.git_token().await?;
        let (found, comments) =
            tokio::join!(cx.client.pull_with_repository(key.number), conversation());
        if let Some((found, repository)) = found? {
            return Ok((repository, found, comments?));
        }
    }
    // First, since it finds out whether the repository still has the job's name for it.
    let repository = cx.client.recent_repository().await?;
    let found = async {
        match is_issue {
            true => issue::read(cx, key, trigger, &repository).await,
            false => Ok(cx.client.pull(key.number).await?),
        }
    };
    let (found, comments) = tokio::try_join!(found, conversation())?;
    Ok((repository, found, comments))
}
