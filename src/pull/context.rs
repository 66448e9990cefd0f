//! What a job works with, and what comes of it.

use std::sync::Arc;

use globset::GlobSet;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::Host;
use crate::budget::Overrun;
use crate::engine::{Engine, Progress, Run, RunOrigin};
use crate::github::Client;
use crate::model::{Digest, PullNumber};
use crate::notify::Receivers;
use crate::source::{ArtifactCache, GitCache};
use crate::store::{Job, JobStore, Locks, PullKey, PullStore, Store, WritePermit};

/// One attempt at one job. To stop it for a shutdown or a lost lease, drop its future.
pub struct JobContext {
    pub job: Job,
    pub host: Arc<dyn Host>,
    pub client: Client,
    pub store: Store,
    pub permit: WritePermit,
    /// Where the locks on stacks are kept.
    pub locks: Arc<dyn Locks>,
    pub engine: Arc<Engine>,
    pub git: Arc<GitCache>,
    pub artifacts: Arc<ArtifactCache>,
    /// For `/cancel` and a superseding push alone, since it cancels running updates.
    pub cancel: CancellationToken,
    /// The roles that the repository may use. `None` allows any, and the server's own credentials.
    pub roles: Option<GlobSet>,
    /// Where the plan pages are served, if they are.
    pub pages: Option<Url>,
    /// Who is to be notified of what.
    pub receivers: Arc<Receivers>,
    /// Set where the job has just passed its budget, and is run again to say so.
    pub overrun: Option<Overrun>,
}

/// What came of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum JobResult {
    /// Nothing was planned or applied, and nothing went wrong.
    Noted,
    Planned,
    Applied,
    Recovered,
    Paused,
    Refused,
    Failed,
}

impl JobContext {
    /// Whether the job came through the App, and not through a workflow of the repository's own.
    pub(super) fn is_of_app(&self) -> bool {
        self.job.installation.is_some()
    }

    pub(super) fn key(&self, number: PullNumber) -> PullKey {
        PullKey { repository: self.job.repository.id, number }
    }

    /// One pull request's rows, to be written under this job's permit.
    pub(super) fn pull_store(&self, key: PullKey) -> PullStore<'_> {
        PullStore { store: &self.store, permit: &self.permit, key }
    }

    pub(super) fn journal(&self) -> JobStore {
        JobStore::new(&self.store, &self.permit)
    }

    /// Names the job in a comment. The delivery's id is not signed, so it is not put there as it is.
    pub(super) fn public_id(&self) -> String {
        Digest::of_bytes(&self.permit.job).short()[..12].to_owned()
    }

    /// Gives the engine this job's journal and cancellation. AWS's logs show the `session` name.
    pub(super) fn run(&self, session: String, origin: RunOrigin, progress: Progress) -> Run {
        Run {
            session,
            origin,
            journal: Arc::new(self.journal()),
            progress,
            reuse: None,
            cancel: self.cancel.clone(),
        }
    }
}
