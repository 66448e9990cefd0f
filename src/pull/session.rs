//! One job's view of its pull request.

use std::sync::Arc;

use anyhow::Result;

use super::{Bot, Job};
use crate::engine::{Progress, Run};
use crate::gate::{ApprovalEvent, PublishedPlan, Stage};
use crate::github::{Comment, OpenPull, Pull, PullReview, Repository};
use crate::model::Plan;
use crate::store::{Holder, LatestPlan, PostedReply, PullKey, PullState};

pub struct Session<'a> {
    pub bot: &'a Bot,
    pub job: &'a Job,
    pub key: PullKey,
    pub repository: Repository,
    pub pull: Pull,
    pub comments: Vec<Comment>,
    /// The bot's comments other than the plan, as it posted them.
    pub replies: Vec<PostedReply>,
    pub reviews: Vec<PullReview>,
    /// The open pull requests, which are listed only once this one is merged.
    pub others: Vec<OpenPull>,
    pub state: PullState,
    pub latest: Option<LatestPlan>,
    pub published: Vec<PublishedPlan>,
    pub words: Vec<ApprovalEvent>,
}

impl<'a> Session<'a> {
    pub async fn open(bot: &'a Bot, job: &'a Job, number: i64) -> Result<Self> {
        let (key, client, store) = (job.key(number), &job.client, &bot.store);
        // Before the comments, or a reply that another job posts in between would seem deleted.
        let replies = store.replies(key).await?;
        let (repository, pull, comments, reviews) = tokio::try_join!(
            client.repository(),
            client.pull(number),
            client.comments(number),
            client.reviews(number),
        )?;
        let (mut state, latest, published, words) = tokio::try_join!(
            store.pull_state(key),
            store.latest_plan(key),
            store.published(key),
            store.words(key),
        )?;
        let others = if pull.is_merged() { client.open_pulls().await? } else { Vec::new() };
        // Its stacks are no longer watched, and its locks are gone.
        state.outdated |= state.closed && pull.is_open();
        state.closed = !pull.is_open();
        Ok(Self {
            bot,
            job,
            key,
            repository,
            pull,
            comments,
            replies,
            reviews,
            others,
            state,
            latest,
            published,
            words,
        })
    }

    /// Takes in what has happened since the last job, whether or not its events have arrived.
    pub async fn catch_up(&mut self) -> Result<()> {
        self.mend_comment().await?;
        self.take_in_reviews().await
    }

    pub fn stage(&self) -> Stage {
        if self.pull.is_merged() {
            Stage::Merged
        } else if !self.pull.is_open() {
            Stage::Closed
        } else if self.pull.draft {
            Stage::Draft
        } else {
            Stage::Open
        }
    }

    /// The commit that merging made.
    pub fn landed(&self) -> Option<&str> {
        self.pull.merge_commit_sha.as_deref().filter(|_| self.pull.is_merged())
    }

    /// The latest plan, if it is of the pull request as it is now.
    pub fn current(&self) -> Option<&LatestPlan> {
        self.latest.as_ref().filter(|latest| {
            !self.state.outdated
                && latest.base_branch == self.pull.base.name
                && (latest.commit == self.pull.head.sha || Some(&*latest.commit) == self.landed())
        })
    }

    pub fn plan(&self) -> Option<&Plan> {
        self.latest.as_ref().map(|latest| &latest.plan)
    }

    /// A fork's commit that nobody with write access has asked to plan.
    pub fn is_unvetted(&self) -> bool {
        self.pull.is_fork()
            && !self.pull.is_merged()
            && self.state.vetted.as_ref() != Some(&self.pull.head.sha)
    }

    pub fn holder(&self) -> Holder {
        self.job.holder(self.key.number)
    }

    pub fn link(&self) -> Option<String> {
        let pages = self.bot.pages.as_ref()?.as_str().trim_end_matches('/');
        Some(format!("{pages}/repos/{}/pull/{}", self.repository.full_name, self.key.number))
    }

    pub fn run(&self, progress: Progress) -> Run {
        Run {
            session: format!("{}-pr{}", self.repository.full_name, self.key.number),
            journal: Arc::new(self.bot.store.journal(&self.job.lease)),
            progress,
            cancel: self.job.cancel.clone(),
        }
    }

    pub async fn save_state(&self) -> Result<()> {
        self.bot.store.save_pull(&self.job.lease, self.key, &self.state, None).await
    }

    pub async fn save_plan(&mut self) -> Result<()> {
        self.state.reported = false;
        self.bot.store.save_pull(&self.job.lease, self.key, &self.state, self.latest.as_ref()).await
    }
}

impl Job {
    pub(super) fn key(&self, number: i64) -> PullKey {
        PullKey { repository: self.event.repository.id, number }
    }

    pub(super) fn holder(&self, pull: i64) -> Holder {
        Holder { repository: self.event.repository.clone(), pull }
    }

    pub(super) fn sender(&self) -> String {
        self.event.sender.login.to_lowercase()
    }
}
