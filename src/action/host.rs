//! The Action as a host: it knows only what GitHub shows now, and what the refs say.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::{pace, run_lock};
use crate::gate::ApprovalEvent;
use crate::github::Client;
use crate::model::PullNumber;
use crate::pull::{Evidence, HeldAnswers, HolderState, Host, JobContext};
use crate::store::{Holder, JobKind, PullKey};

/// The host of one job in a workflow run.
pub struct ActionHost {
    pub client: Client,
    pub number: PullNumber,
    /// The `/approve` comments that the edit history vouches for: see [`super::edits::vet`].
    pub unedited: BTreeMap<i64, String>,
}

#[async_trait]
impl Host for ActionHost {
    fn approval_events(&self, evidence: &Evidence) -> Vec<ApprovalEvent> {
        evidence.in_hindsight(&self.unedited)
    }

    fn discredits(&self, comment: i64) -> bool {
        !self.unedited.contains_key(&comment)
    }

    fn vets_replies(&self) -> bool {
        true
    }

    /// Each run has a machine to itself.
    fn takes(&self, _: bool) -> bool {
        true
    }

    fn reads_teams(&self) -> bool {
        false
    }

    /// A run that applies finds the command among the comments by itself.
    async fn cancel(&self, _: &JobContext, _: PullKey) -> Result<bool> {
        Ok(true)
    }

    async fn holder_state(&self, _: &JobContext, holder: &Holder) -> Result<HolderState> {
        HolderState::read(&self.client, holder.pull).await
    }

    /// This pull request's run lock is held by this very run.
    async fn is_applying(&self, holder: &Holder) -> Result<bool> {
        Ok(holder.pull != self.number && run_lock::is_taken(&self.client, holder.pull).await?)
    }

    /// No plan outlives its run, so there is none to show again.
    async fn later(&self, _: &JobContext, _: JobKind) -> Result<()> {
        Ok(())
    }

    /// Starting the runner took a while already, so this is mostly for the run's own writes.
    fn lag_limit(&self) -> Duration {
        Duration::from_secs(3)
    }

    fn keeps_plans(&self) -> bool {
        false
    }

    /// Any writer could edit an answer that was kept in the refs.
    fn held_answers(&self) -> Option<&HeldAnswers> {
        None
    }

    fn progress_interval(&self) -> Duration {
        pace::PROGRESS_INTERVAL
    }

    /// A merge starts the pull request's own workflow, which must not have the apply role.
    fn applies_on_merge(&self) -> bool {
        false
    }
}
