//! The bot's jobs, on a database that lasts for one run.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::locks::RefLocks;
use super::memory::PullRecord;
use super::{RunReport, Runner, edits};
use crate::engine::Engine;
use crate::github::{Client, Event, EventKind};
use crate::model::Plan;
use crate::pull::{Bot, Job, JobResult};
use crate::source::GitCache;
use crate::store::{Class, Lease, NewJob, PullKey, Route, Store};

const ATTEMPTS: u32 = 3;
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Nobody else uses this database, so a lease need never end.
const TERM: Duration = Duration::from_hours(365 * 24);

pub struct Jobs<'a> {
    pub runner: &'a Runner,
    pub client: &'a Client,
    pub number: i64,
    pub cancel: CancellationToken,
    pub locks: Arc<RefLocks>,
    engine: Arc<Engine>,
    git: Arc<GitCache>,
    store: Store,
    _folder: TempDir,
}

impl<'a> Jobs<'a> {
    pub async fn new(
        runner: &'a Runner,
        client: &'a Client,
        number: i64,
        cancel: CancellationToken,
    ) -> Result<Self> {
        let folder =
            tempfile::tempdir_in(&runner.temp).context("making a folder in RUNNER_TEMP")?;
        let database = url::Url::from_file_path(folder.path().join("run.db"));
        let database = database.ok().context("RUNNER_TEMP is not an absolute path")?;
        Ok(Self {
            runner,
            client,
            number,
            cancel,
            locks: Arc::new(RefLocks::new(client)),
            engine: Arc::new(Engine::from_env()?),
            git: Arc::new(GitCache::new(folder.path())),
            store: Store::open(&format!("sqlite://{}", database.path())).await?,
            _folder: folder,
        })
    }

    /// A job that fails is tried again, and goes on where it stopped, as in the service.
    pub async fn run(&self, event: &Event) -> Result<JobResult> {
        let approvals = edits::vet(self.client, self.number).await?;
        let (bot, job) =
            (self.bot().stateless(self.locks.clone(), approvals), self.job(event).await?);
        for attempt in 1..ATTEMPTS {
            match bot.handle(&job).await {
                Ok(done) => return Ok(done),
                Err(error) => warn!("Trying again: {error:#}"),
            }
            tokio::time::sleep(RETRY_DELAY * attempt).await;
        }
        let done = bot.handle(&job).await;
        if let Err(error) = &done
            && let Err(error) = bot.give_up(&job, &format!("{error:#}")).await
        {
            warn!("Could not tell the pull request: {error:#}");
        }
        done
    }

    /// Writes nothing to GitHub.
    pub async fn preview(&self, event: &Event) -> Result<RunReport> {
        let Some((done, plan)) = self.bot().preview(&self.job(event).await?, self.number).await?
        else {
            return Ok(RunReport::default());
        };
        Ok(RunReport::of(done, Some(plan)).noting(
            "This is from a fork, so it was checked offline. Someone with write access can read \
             it, and say `/plan`.",
        ))
    }

    pub async fn recall(&self, event: &Event, memory: &PullRecord) -> Result<()> {
        let lease = self.lease(event).await?;
        for published in memory.published() {
            self.store.add_published(&lease, self.key(), &Plan::default(), &published).await?;
        }
        self.store.save_pull(&lease, self.key(), &memory.state(), None).await
    }

    /// Adds the plan that the pull request shows now.
    pub async fn remember(&self, memory: &mut PullRecord) -> Result<()> {
        memory.keep_state(self.store.pull_state(self.key()).await?);
        let Some(latest) = self.store.latest_plan(self.key()).await? else { return Ok(()) };
        let (published, digest) = (self.store.published(self.key()).await?, latest.plan.digest());
        if let Some(shown) =
            published.iter().find(|it| (it.digest, &it.commit) == (digest, &latest.commit))
        {
            memory.add_plan(&latest.plan, shown);
        }
        Ok(())
    }

    pub async fn plan(&self) -> Result<Option<Plan>> {
        Ok(self.store.latest_plan(self.key()).await?.map(|latest| latest.plan))
    }

    fn key(&self) -> PullKey {
        PullKey { repository: self.client.repo().id, number: self.number }
    }

    fn bot(&self) -> Bot {
        Bot::new(self.store.clone(), self.engine.clone(), self.git.clone(), None)
    }

    async fn job(&self, event: &Event) -> Result<Job> {
        Ok(Job {
            event: event.clone(),
            client: self.client.clone(),
            lease: self.lease(event).await?,
            cancel: self.cancel.clone(),
            roles: None,
            holders: None,
        })
    }

    /// The store takes writes only under a job's lease. Each gets a queue of its own.
    async fn lease(&self, event: &Event) -> Result<Lease> {
        let id = hex::encode(rand::random::<[u8; 16]>());
        let route = Route { queue: id.clone(), class: Class::Apply, supersedes: false };
        let event = Event { kind: EventKind::Refresh { number: self.number }, ..event.clone() };
        self.store.enqueue(&[NewJob { id, event, route }]).await?;
        let job = self.store.lease(Class::Apply, self.client.repo().id, TERM).await?;
        Ok(job.context("leasing the run's own job")?.lease)
    }
}
