//! The commands that a run reads from the pull request, beside its own.

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use tracing::{info, warn};

use super::jobs::Jobs;
use crate::gate::Command;
use crate::github::{Client, User};

/// A comment, with the id that GraphQL knows it by.
#[derive(Deserialize)]
pub struct Comment {
    pub id: i64,
    pub node_id: String,
    pub user: Option<User>,
    #[serde(default)]
    pub body: String,
    pub created_at: Timestamp,
}

pub async fn list(client: &Client, number: i64) -> Result<Vec<Comment>> {
    Ok(client.api().list(&client.route(format!("/issues/{number}/comments"))).await?)
}

/// Cancels the run if someone with write access has said `/cancel` after the comment `since`.
pub async fn heed_cancel(jobs: &Jobs<'_>, since: i64) {
    if jobs.cancel.is_cancelled() {
        return;
    }
    match canceller(jobs.client, jobs.number, since).await {
        Ok(Some(login)) => {
            info!("Cancelled by {login}");
            jobs.cancel.cancel();
        }
        Ok(None) => {}
        Err(error) => warn!("Could not look for a `/cancel`: {error:#}"),
    }
}

async fn canceller(client: &Client, number: i64, since: i64) -> Result<Option<String>> {
    let mut cancels = list(client, number).await?;
    cancels.retain(|comment| Command::parse(&comment.body) == Some(Ok(Command::Cancel)));
    for user in cancels.into_iter().filter(|it| it.id > since).filter_map(|it| it.user) {
        if !user.is_bot() && client.permission(&user.login).await?.can_write() {
            return Ok(Some(user.login));
        }
    }
    Ok(None)
}
