//! The App as a host: it hears every event, and its database is its own.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;

use super::{Role, Service};
use crate::gate::ApprovalEvent;
use crate::github;

use crate::pull::{self, Evidence, HeldAnswers, HolderState, Host, JobContext};
use crate::store::{Holder, Job, JobKind, NewJob, PullKey};

#[async_trait]
impl Host for Service {
    /// An `/approve` has a job of its own, which stores it.
    fn approval_events(&self, evidence: &Evidence) -> Vec<ApprovalEvent> {
        evidence.on_first_sight(Timestamp::now().as_second())
    }

    fn discredits(&self, _: i64) -> bool {
        false
    }

    fn vets_replies(&self) -> bool {
        false
    }

    fn reads_teams(&self) -> bool {
        true
    }

    fn takes(&self, is_unvetted: bool) -> bool {
        is_unvetted == (self.role == Role::ForksJob)
    }

    async fn cancel(&self, cx: &JobContext, key: PullKey) -> Result<bool> {
        Ok(self.store.cancel(key.repository, &pull::queue(key.number), &cx.permit).await? > 0)
    }

    async fn holder_state(&self, cx: &JobContext, holder: &Holder) -> Result<HolderState> {
        if holder.repository.id == cx.job.repository.id {
            return HolderState::read(&cx.client, holder.pull).await;
        }
        // The job's own token cannot read another repository.
        let installation = self.app.installation_of(&holder.repository.full_name).await?;
        let Some(installation) = installation else { return Ok(HolderState::Unheard) };
        let client = self.app.client(installation, &holder.repository).await?;
        // It may have been renamed since it took the lock.
        let name = match client.repository().await {
            Ok(repository) => repository.full_name,
            Err(error) if is_shut_out(&error) => return Ok(HolderState::Unheard),
            Err(error) => return Err(error.into()),
        };
        Ok(match HolderState::read(&client, holder.pull).await? {
            HolderState::Open if !self.settings.access.allows(&name) => HolderState::Unheard,
            state => state,
        })
    }

    async fn is_applying(&self, holder: &Holder) -> Result<bool> {
        self.store.is_applying(holder.key()).await
    }

    /// The job goes through that pull request's queue, since only the job at its head may write its
    /// comment.
    async fn later(&self, cx: &JobContext, kind: JobKind) -> Result<()> {
        let job = Job { kind, ..cx.job.clone() };
        let id = format!("later-{:032x}", rand::random::<u128>());
        let jobs = Vec::from_iter(pull::route(&job).map(|route| NewJob { id, job, route }));
        self.store.enqueue(&jobs).await.map(drop)
    }

    fn lag_limit(&self) -> Duration {
        self.settings.github.lag
    }

    fn keeps_plans(&self) -> bool {
        true
    }

    fn held_answers(&self) -> Option<&HeldAnswers> {
        Some(&self.answers)
    }

    /// GitHub allows an installation about 500 writes an hour, which several long applies must share
    /// with everything else.
    fn progress_interval(&self) -> Duration {
        Duration::from_mins(1)
    }

    fn applies_on_merge(&self) -> bool {
        true
    }
}

/// Whether the installation is suspended, or the name now belongs to another repository.
fn is_shut_out(error: &github::Error) -> bool {
    let refused = matches!(error, github::Error::NoToken { status: 403 | 404 | 422, .. });
    (refused && !error.is_outage()) || error.status() == Some(404)
}
