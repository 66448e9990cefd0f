//! What has become of the pull requests that hold locks, in whichever repository.

use anyhow::Result;
use async_trait::async_trait;

use super::Job;
use crate::github::Client;
use crate::store::Holder;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HolderState {
    Open,
    Closed,
    Merged,
    /// It is deleted, or open in a repository that is not served. Nothing said or done there arrives.
    Unheard,
}

impl HolderState {
    /// Of a pull request in the client's repository.
    pub async fn read(client: &Client, number: i64) -> Result<Self> {
        Ok(match client.find_pull(number).await? {
            None => Self::Unheard,
            Some(pull) if pull.is_merged() => Self::Merged,
            Some(pull) if pull.is_open() => Self::Open,
            Some(_) => Self::Closed,
        })
    }
}

/// Looks into repositories other than a job's own, which that job's token cannot read.
#[async_trait]
pub trait Holders: Send + Sync {
    async fn state_of(&self, holder: &Holder) -> Result<HolderState>;
}

impl Job {
    pub(super) async fn state_of(&self, holder: &Holder) -> Result<HolderState> {
        match self.holders.as_ref().filter(|_| holder.repository.id != self.event.repository.id) {
            Some(holders) => holders.state_of(holder).await,
            None => HolderState::read(&self.client, holder.pull).await,
        }
    }
}
