//! One workflow run's jobs, on a database that lasts for that run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::host::ActionHost;
use super::locks::RefLocks;
use super::memory::PullRecord;
use super::{RunReport, Runner, awaited_builds, edits};
use crate::engine::Engine;
use crate::github::Client;
use crate::model::{Plan, PullNumber};
use crate::pull::{self, CommandComment, JobContext, JobResult, LagWait, ReadLag};
use crate::source::{ArtifactCache, GitCache};
use crate::store::{Job, LatestPlan, PullKey, PullStore, Store, WritePermit};

const ATTEMPTS: u32 = 3;
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// What the jobs of one workflow run share.
pub struct ActionRun<'a> {
    pub runner: &'a Runner,
    pub client: &'a Client,
    pub key: PullKey,
    /// The event says so, and never a ref.
    on_issue: bool,
    pub cancel: CancellationToken,
    pub locks: Arc<RefLocks>,
    engine: Arc<Engine>,
    git: Arc<GitCache>,
    artifacts: Arc<ArtifactCache>,
    pub store: Store,
    /// What [`edits::vet`] has found.
    vetted: Mutex<Option<BTreeMap<i64, String>>>,
    _folder: TempDir,
}

impl<'a> ActionRun<'a> {
    /// Makes the run's empty database.
    pub async fn new(
        runner: &'a Runner,
        client: &'a Client,
        number: PullNumber,
        on_issue: bool,
        cancel: CancellationToken,
    ) -> Result<Self> {
        let folder =
            tempfile::tempdir_in(&runner.temp).context("making a folder in RUNNER_TEMP")?;
        let database = url::Url::from_file_path(folder.path().join("run.db"));
        let database = database.ok().context("RUNNER_TEMP is not an absolute path")?;
        Ok(Self {
            runner,
            client,
            key: PullKey { repository: client.repo().id, number },
            on_issue,
            cancel,
            locks: Arc::new(RefLocks::new(client)),
            engine: Arc::new(Engine::from_env()?),
            git: Arc::new(GitCache::new(folder.path())),
            artifacts: Arc::default(),
            store: Store::open(&format!("sqlite://{}", database.path())).await?,
            vetted: Mutex::default(),
            _folder: folder,
        })
    }

    /// Does a job.
    pub async fn handle(&self, job: &Job) -> Result<JobResult> {
        self.persist(job, pull::handle).await
    }

    /// Whether the job's command is obeyed, going by who said it.
    pub async fn obeys(&self, job: &Job, said: &CommandComment) -> Result<bool> {
        pull::is_obeyed(&self.context(job), said).await
    }

    /// Has the end of a build plan an issue again, where its last plan waits for one.
    pub async fn await_builds(&self) -> Result<()> {
        let latest = self.store.latest_plan(self.key).await?;
        match latest.filter(|it| self.on_issue && it.plan.awaits_build) {
            Some(latest) => awaited_builds::add(self.client, self.key.number, &latest.commit).await,
            None => Ok(()),
        }
    }

    /// Makes the plan that an `/apply` decides on, and shows nothing unless that fails.
    pub async fn prepare(&self, job: &Job) -> Result<JobResult> {
        self.persist(job, async |cx: &JobContext| pull::prepare(cx, self.key.number).await).await
    }

    /// Work that fails is tried again, and goes on where it stopped, as in the service.
    async fn persist(
        &self,
        job: &Job,
        work: impl AsyncFn(&JobContext) -> Result<JobResult>,
    ) -> Result<JobResult> {
        let mut cx = self.context(job);
        let mut attempt = 1;
        loop {
            let done = async {
                cx.host = self.host(self.unedited(attempt > 1).await?);
                work(&cx).await
            };
            let error = match done.await {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            if attempt == ATTEMPTS {
                if let Err(error) = pull::give_up(&cx, &format!("{error:#}")).await {
                    warn!("Could not tell the pull request: {error:#}");
                }
                return Err(error);
            }
            warn!("Trying again: {error:#}");
            tokio::time::sleep(RETRY_DELAY * attempt).await;
            attempt += 1;
        }
    }

    /// Vets the comments once for the run, or `again`. A later approval has a run of its own.
    async fn unedited(&self, again: bool) -> Result<BTreeMap<i64, String>> {
        let mut vetted = self.vetted.lock().await;
        let unedited = match vetted.take().filter(|_| !again) {
            Some(unedited) => unedited,
            None => edits::vet(self.client, self.key.number).await?,
        };
        Ok(vetted.insert(unedited).clone())
    }

    /// Vets the comments for a run that this `/approve` has started, which a lagging list may lack.
    /// After an error they are vetted by the first job, which can tell the pull request.
    pub async fn vet_with(&self, job: &Job, approval: i64) -> Result<()> {
        let mut wait = LagWait::new(&self.context(job));
        loop {
            let unedited = self.unedited(true).await?;
            let sign =
                (!unedited.contains_key(&approval)).then_some(ReadLag::Possible("the approval"));
            if !wait.again(sign).await? {
                return Ok(());
            }
        }
    }

    /// Checks a fork offline, and writes nothing to GitHub.
    pub async fn preview(&self, job: &Job) -> Result<RunReport> {
        let cx = self.context(job);
        let Some((done, plan)) = pull::preview(&cx, self.key.number).await? else {
            return Ok(RunReport::default());
        };
        Ok(RunReport::of(done, Some(plan)).noting(
            "This is from a fork, so it was checked offline. Someone with write access can read \
             it, and say `/plan`.",
        ))
    }

    /// Puts what earlier runs have left into the database.
    pub async fn recall(&self, memory: &PullRecord) -> Result<()> {
        let store = PullStore { store: &self.store, permit: &permit(), key: self.key };
        for published in memory.published() {
            store.add_published(&[], &published).await?;
        }
        let mut state = memory.state();
        state.issue = self.on_issue.then(|| state.issue.take().unwrap_or_default());
        store.save(&state, None).await
    }

    /// Adds the state, and the plan that the pull request shows now, to what later runs will find.
    pub async fn remember(&self, memory: &mut PullRecord) -> Result<()> {
        let store = PullStore { store: &self.store, permit: &permit(), key: self.key };
        memory.keep_state(store.state().await?);
        let Some(LatestPlan { plan, commit, .. }) = store.latest_plan().await? else {
            return Ok(());
        };
        let (published, digest) = (store.published().await?, plan.digest());
        if let Some(shown) = published.iter().find(|it| it.digest == digest && it.commit == commit)
        {
            memory.add_plan(&plan, shown);
        }
        Ok(())
    }

    /// The last plan that this run has made.
    pub async fn plan(&self) -> Result<Option<Plan>> {
        Ok(self.store.latest_plan(self.key).await?.map(|latest| latest.plan))
    }

    /// That plan, unless it is of an issue or a merged pull request, which take no pushes.
    pub async fn revertible_plan(&self) -> Result<Option<Plan>> {
        let store = PullStore { store: &self.store, permit: &permit(), key: self.key };
        if self.on_issue || store.state().await?.closed { Ok(None) } else { self.plan().await }
    }

    fn host(&self, unedited: BTreeMap<i64, String>) -> Arc<ActionHost> {
        Arc::new(ActionHost { client: self.client.clone(), number: self.key.number, unedited })
    }

    /// Its host vouches for no approval.
    fn context(&self, job: &Job) -> JobContext {
        JobContext {
            job: job.clone(),
            host: self.host(BTreeMap::new()),
            client: self.client.clone(),
            store: self.store.clone(),
            permit: permit(),
            locks: self.locks.clone(),
            engine: self.engine.clone(),
            git: self.git.clone(),
            artifacts: self.artifacts.clone(),
            cancel: self.cancel.clone(),
            roles: None,
            pages: None,
            overrun: None,
            receivers: self.runner.receivers.clone(),
        }
    }
}

fn permit() -> WritePermit {
    WritePermit::exclusive(hex::encode(rand::random::<[u8; 16]>()))
}
