//! One pull request's flow, shared by `serve` and `action`.
//!
//! An event only says that something happened: each job reads the pull request again. A job may be
//! run again after a crash at any point, so each step is safe to repeat and the reply comes last.

mod alteration;
mod apply;
mod apply_reply;
mod approvals;
mod base;
mod commands;
mod commits;
mod conclude;
mod drift;
mod facts;
mod holders;
mod locks;
mod mend;
mod merge;
mod outage;
mod plan;
mod progress;
mod publish;
mod pushes;
mod reply;
mod route;
mod session;
mod standing;
mod sticky;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use globset::GlobSet;
use tokio_util::sync::CancellationToken;
use url::Url;

pub use alteration::WITHDRAWN;
pub use holders::{HolderState, Holders};
pub use outage::is_github_outage;
pub use route::{command, pull_number, route};
pub use standing::{APPLY, PLAN};

use crate::engine::Engine;
use crate::github::{Client, CommentAction, Event, EventKind, PullAction};
use crate::model::Plan;
use crate::source::GitCache;
use crate::store::{Lease, Locks, PushRecord, Store};
use session::Session;

pub struct Bot {
    store: Store,
    engine: Arc<Engine>,
    git: Arc<GitCache>,
    locks: Arc<dyn Locks>,
    /// Where the plan pages are served, if they are.
    pages: Option<Url>,
    /// The store starts empty for each event.
    stateless: bool,
    /// Where it does: the text of each `/approve` comment that was never edited, nor given while a
    /// comment of the bot's was altered, by its id.
    unedited: BTreeMap<i64, String>,
}

/// One attempt at one event. To stop it for a shutdown or a lost lease, drop its future.
pub struct Job {
    pub event: Event,
    pub client: Client,
    pub lease: Lease,
    /// For `/cancel` and a superseding push alone, since it cancels running updates.
    pub cancel: CancellationToken,
    /// The roles that the repository may use. `None` allows any, and the server's own credentials.
    pub roles: Option<GlobSet>,
    /// `None` where locks are kept for one repository alone.
    pub holders: Option<Arc<dyn Holders>>,
}

/// What came of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobResult {
    /// Nothing was planned or applied, and nothing went wrong.
    Noted,
    Planned,
    Applied,
    Paused,
    Refused,
    Failed,
}

impl Bot {
    pub fn new(store: Store, engine: Arc<Engine>, git: Arc<GitCache>, pages: Option<Url>) -> Self {
        let locks = Arc::new(store.clone());
        Self { locks, store, engine, git, pages, stateless: false, unedited: BTreeMap::new() }
    }

    /// For a store that remembers nothing. Approvals are then read from the unedited `/approve`
    /// comments each time. Reviews approve nothing, since nobody saw which commit they were for.
    pub fn stateless(self, locks: Arc<dyn Locks>, unedited: BTreeMap<i64, String>) -> Self {
        Self { locks, stateless: true, unedited, ..self }
    }

    /// Plans an open pull request, and writes nothing to GitHub.
    pub async fn preview(&self, job: &Job, number: i64) -> Result<Option<(JobResult, Plan)>> {
        let session = Session::open(self, job, number).await?;
        if !session.pull.is_open() {
            return Ok(None);
        }
        let plan = session.ask_engine(&session.commits().await?).await?;
        let done =
            if standing::planning_failed(&plan) { JobResult::Failed } else { JobResult::Planned };
        Ok(Some((done, plan)))
    }

    /// `Err` asks for another attempt.
    pub async fn handle(&self, job: &Job) -> Result<JobResult> {
        if job.event.kind == EventKind::Drift {
            return drift::check(self, job).await;
        }
        let Some(number) = route::pull_number(&job.event) else { return Ok(JobResult::Noted) };
        match &job.event.kind {
            EventKind::Comment { action: CommentAction::Created { .. }, .. } => {
                return commands::obey(self, job, number).await;
            }
            EventKind::Comment { author, .. }
                if !author.as_ref().is_some_and(|a| job.client.is_us(a)) =>
            {
                return Ok(JobResult::Noted);
            }
            EventKind::Pull { head, action: PullAction::Pushed { before }, .. } => {
                let login = job.event.sender.actor();
                let push = PushRecord { login, before: before.clone(), after: head.clone() };
                self.store.add_push(job.key(number), &push).await?;
                // So a run of pushes costs GitHub's write limit no more than its last one does.
                if job.cancel.is_cancelled() {
                    return Ok(JobResult::Noted);
                }
            }
            _ => {}
        }
        let mut session = Session::open(self, job, number).await?;
        session.catch_up().await?;
        match &job.event.kind {
            EventKind::Pull { action: PullAction::Merged, .. } => session.merged().await,
            EventKind::Pull { .. } => session.follow().await,
            EventKind::Rerun { .. } => session.rerun().await,
            EventKind::MergeGroup { head, .. } => session.answer_queue(head).await,
            _ => session.refresh().await,
        }
    }

    /// Tells the pull request that the job has failed for the last time.
    pub async fn give_up(&self, job: &Job, error: &str) -> Result<()> {
        let Some(number) = route::pull_number(&job.event) else { return Ok(()) };
        conclude::give_up(self, job, number, error).await
    }
}
