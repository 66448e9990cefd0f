//! The commands that a run reads from the pull request, beside its own.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::{info, warn};

use super::jobs::Jobs;
use crate::gate::Command;
use crate::github::{Api, Client, User};

const EDITS: &str =
    "query($ids: [ID!]!) { nodes(ids: $ids) { ... on IssueComment { lastEditedAt } } }";
const IDS_PER_QUERY: usize = 100;

#[derive(Deserialize)]
struct Comment {
    id: i64,
    node_id: String,
    user: Option<User>,
    #[serde(default)]
    body: String,
}

async fn commands(
    client: &Client,
    number: i64,
    wanted: fn(&Command) -> bool,
) -> Result<Vec<Comment>> {
    let route = client.route(format!("/issues/{number}/comments"));
    let mut comments: Vec<Comment> = client.api().list(&route).await?;
    comments.retain(|it| Command::parse(&it.body).is_some_and(|it| it.as_ref().is_ok_and(wanted)));
    Ok(comments)
}

/// The text of each `/approve` that was never edited, by its id. Any writer can edit anyone's
/// comment, and the times in the REST API do not show an edit within the first second.
pub async fn unedited_approvals(
    client: &Client,
    graphql: &Api,
    number: i64,
) -> Result<BTreeMap<i64, String>> {
    let approvals = commands(client, number, |it| matches!(it, Command::Approve { .. })).await?;
    let mut unedited = BTreeMap::new();
    for batch in approvals.chunks(IDS_PER_QUERY) {
        let ids: Vec<_> = batch.iter().map(|comment| &comment.node_id).collect();
        let query = json!({"query": EDITS, "variables": {"ids": ids}});
        let answer: Value = graphql.post_again("/graphql", &query).await?;
        let nodes = answer["data"]["nodes"].as_array().filter(|nodes| nodes.len() == batch.len());
        let nodes = nodes.with_context(|| {
            format!("GitHub did not say which approvals were edited: {}", answer["errors"])
        })?;
        for (comment, node) in batch.iter().zip(nodes) {
            // A comment that has been deleted since has no node.
            if node.get("lastEditedAt").is_some_and(Value::is_null) {
                unedited.insert(comment.id, comment.body.clone());
            }
        }
    }
    Ok(unedited)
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
    let cancels = commands(client, number, |command| *command == Command::Cancel).await?;
    for user in cancels.into_iter().filter(|it| it.id > since).filter_map(|it| it.user) {
        if !user.is_bot() && client.permission(&user.login).await?.can_write() {
            return Ok(Some(user.login));
        }
    }
    Ok(None)
}
