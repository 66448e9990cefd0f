//! Everything in which the App and the Action differ.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::{Evidence, HeldAnswers, JobContext};
use crate::gate::ApprovalEvent;
use crate::github::{Client, Pull};
use crate::model::PullNumber;
use crate::store::{Holder, JobKind, PullKey};

/// Where a job runs: the App, which hears every event and keeps a database, or the Action, which
/// starts each run knowing nothing that it can trust.
#[async_trait]
pub trait Host: Send + Sync {
    /// Picks the approvals and withdrawals to store from what is on the pull request.
    fn approval_events(&self, evidence: &Evidence) -> Vec<ApprovalEvent>;

    /// Whether the host knows that this `/approve` comment cannot count.
    fn discredits(&self, comment: i64) -> bool;

    /// Whether the host has taken other people's edits out of the bot's comments before the job.
    /// Otherwise the job compares the replies with their records.
    fn vets_replies(&self) -> bool;

    /// Whether the token may ask who is in a team.
    fn reads_teams(&self) -> bool;

    /// Whether this process is the one to read a head that is, or is not, an unvetted fork's.
    fn takes(&self, is_unvetted: bool) -> bool;

    /// Cancels the pull request's earlier plans and applies. Returns false if there are surely none.
    async fn cancel(&self, cx: &JobContext, pull: PullKey) -> Result<bool>;

    /// Finds out what has become of a pull request that holds a lock, in whichever repository.
    async fn holder_state(&self, cx: &JobContext, holder: &Holder) -> Result<HolderState>;

    /// Whether another job may be using the holder's locks.
    async fn is_applying(&self, holder: &Holder) -> Result<bool>;

    /// Queues a job for another pull request, where plans are kept from one job to the next.
    async fn later(&self, cx: &JobContext, kind: JobKind) -> Result<()>;

    /// How long a job waits for a read that may be lagging, before it believes that.
    fn lag_limit(&self) -> Duration;

    /// Whether a plan outlives the job that made it, so that a later job can publish it again.
    fn keeps_plans(&self) -> bool;

    /// Where CloudFormation's secret answers wait for the next push. A host without one reuses no answer.
    fn held_answers(&self) -> Option<&HeldAnswers>;

    /// The longest time between two edits that show an apply's progress.
    fn progress_interval(&self) -> Duration;

    /// Whether a merge applies what was waiting for it. Otherwise that takes an `/apply`.
    fn applies_on_merge(&self) -> bool;
}

/// What has become of a pull request that holds a lock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HolderState {
    Open,
    Closed,
    Merged,
    /// It is deleted, or open in a repository that is not served. Nothing said or done there arrives.
    Unheard,
    /// It is an issue, whose locks end with its apply.
    Issue,
}

impl HolderState {
    pub fn of(pull: &Pull) -> Self {
        match (pull.is_merged(), pull.is_open()) {
            _ if pull.is_issue() => Self::Issue,
            (true, _) => Self::Merged,
            (false, true) => Self::Open,
            (false, false) => Self::Closed,
        }
    }

    /// Reads the state of a pull request in the client's repository.
    pub async fn read(client: &Client, number: PullNumber) -> Result<Self> {
        Ok(match client.find_pull(number).await? {
            Some(pull) => Self::of(&pull),
            None if client.is_issue(number).await? => Self::Issue,
            None => Self::Unheard,
        })
    }
}
