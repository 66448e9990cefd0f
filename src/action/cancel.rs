//! Hearing `/cancel` during an apply. Its own run cannot reach this one, so the comments are watched.

use std::collections::BTreeSet;
use std::convert::Infallible;

use anyhow::Result;
use jiff::Timestamp;
use tracing::{info, warn};

use super::pace;
use super::run::ActionRun;
use crate::model::Login;
use crate::pull;

/// The `/apply` that a later `/cancel` stops.
#[derive(Clone, Copy)]
pub struct ApplyComment {
    pub id: i64,
    /// GitHub's time, in seconds.
    pub at: i64,
}

/// Cancels the run once someone with write access says `/cancel`.
pub async fn watch(run: &ActionRun<'_>, apply: ApplyComment) -> Infallible {
    let mut heard = BTreeSet::new();
    let search = async {
        for pause in pace::pauses() {
            tokio::time::sleep(pause).await;
            match look(run, apply, &mut heard).await {
                Ok(Some(login)) => return info!("Cancelled by {login}"),
                Ok(None) => {}
                Err(error) => warn!("Could not look for a `/cancel`: {error:#}"),
            }
        }
    };
    run.cancel.run_until_cancelled(search).await;
    run.cancel.cancel();
    std::future::pending().await
}

/// Each comment is `heard` once, so that a stranger's `/cancel` costs one request in all.
async fn look(
    run: &ActionRun<'_>,
    apply: ApplyComment,
    heard: &mut BTreeSet<i64>,
) -> Result<Option<Login>> {
    let since = Timestamp::from_second(apply.at - 1)?;
    let mut comments = run.client.comments_since(run.key.number, since).await?;
    comments.retain(|comment| !heard.contains(&comment.id));
    let canceller = pull::canceller(run.client, &comments, apply.id).await?;
    heard.extend(comments.iter().map(|comment| comment.id));
    Ok(canceller)
}
