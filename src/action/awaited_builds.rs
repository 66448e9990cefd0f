//! The issues whose plans wait for a build. The event of its end names no issue.

use std::collections::BTreeMap;

use anyhow::Result;

use super::ref_document::GitRefDocument;
use crate::github::Client;
use crate::model::{CommitSha, PullNumber};

fn document(client: &Client) -> GitRefDocument<BTreeMap<PullNumber, CommitSha>> {
    GitRefDocument::new(client, "awaited-builds")
}

/// Has an issue planned again when a build of this commit ends.
pub async fn add(client: &Client, issue: PullNumber, commit: &CommitSha) -> Result<()> {
    document(client).update(|waiting| drop(waiting.insert(issue, commit.clone()))).await
}

/// Lists the issues that wait for a build of this commit, and forgets that they do.
pub async fn take(client: &Client, commit: &CommitSha) -> Result<Vec<PullNumber>> {
    let take = |waiting: &mut BTreeMap<PullNumber, CommitSha>| {
        waiting.extract_if(.., |_, it| it == commit).map(|(issue, _)| issue).collect()
    };
    document(client).update(take).await
}
