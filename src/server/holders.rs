//! Asking another repository about a pull request that holds a lock.

use anyhow::Result;
use async_trait::async_trait;

use super::Service;
use crate::github;
use crate::pull::{HolderState, Holders};
use crate::store::Holder;

#[async_trait]
impl Holders for Service {
    async fn state_of(&self, holder: &Holder) -> Result<HolderState> {
        let Some(installation) = self.app.installation_of(&holder.repository).await? else {
            return Ok(HolderState::Unheard);
        };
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
}

/// Whether the installation is suspended, or the name now belongs to another repository.
fn is_shut_out(error: &github::Error) -> bool {
    let refused = matches!(error, github::Error::NoToken { status: 403 | 404 | 422, .. });
    (refused && !error.is_outage()) || error.status() == Some(404)
}
