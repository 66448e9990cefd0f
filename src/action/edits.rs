//! Judging a pull request's comments by GitHub's edit history.
//!
//! Any writer can edit anyone's comment, and the Action has nowhere safe to record what it wrote.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::github::{Client, Comment, EditHistory};
use crate::model::PullNumber;
use crate::pull::{Command, WITHDRAWN};

const MARKER_START: &str = "<!-- stackgate:";
const NOTICE: &str = "<!-- stackgate:notice -->\nSomeone altered a comment of stackgate's. What they \
                      wrote there is gone. Any approval given in the meantime is void: read the \
                      plan, and approve again.";

/// Takes other people's text out of the bot's comments, and says so. Returns, by id, the text of each
/// `/approve` that was never edited, and was not given while such text was shown.
pub async fn vet(client: &Client, number: PullNumber) -> Result<BTreeMap<i64, String>> {
    let listed = client.comments(number).await?;
    let listed: Vec<_> =
        listed.iter().filter(|it| client.wrote(it) || Command::is_approve(&it.body)).collect();
    let (mut approvals, mut altered, mut withdrew) = (Vec::<&Comment>::new(), Vec::new(), false);
    let histories = client.edit_histories(&listed).await?;
    let lost = listed.iter().zip(&histories).filter(|(_, history)| history.is_none());
    ensure_deleted(client, number, lost.map(|(comment, _)| comment.id).collect()).await?;
    for (comment, history) in listed.iter().zip(histories) {
        let Some(history) = history else { continue };
        if !client.wrote(comment) {
            approvals.extend((!history.is_edited).then_some(comment));
        } else if could_pass_for_ours(&history, &comment.body) {
            if history.alterations.iter().any(|it| it.until.is_none()) {
                client.update_comment(comment.id, &withdrawn(history.original.as_deref())).await?;
                withdrew = true;
            }
            altered.extend(history.alterations);
        }
    }
    if withdrew {
        // So that an approval which answers the notice is not in the alteration's last second.
        tokio::time::sleep(Duration::from_secs(1)).await;
        client.create_comment(number, NOTICE).await?;
    }
    approvals.retain(|comment| !altered.iter().any(|it| it.covers(comment.created_at.as_second())));
    Ok(approvals.into_iter().map(|comment| (comment.id, comment.body.clone())).collect())
}

/// GraphQL says "not found" of a deleted comment, but also of one that it may not show, or has not
/// heard of yet. Taking that for deleted would drop an approval, or overlook an edit.
async fn ensure_deleted(client: &Client, number: PullNumber, lost: Vec<i64>) -> Result<()> {
    if lost.is_empty() {
        return Ok(());
    }
    match client.comments(number).await?.iter().find(|it| lost.contains(&it.id)) {
        Some(comment) => bail!(
            "GitHub lists the comment {}, but not its edits. The workflow may lack the permission \
             `issues: read`",
            comment.id
        ),
        None => Ok(()),
    }
}

/// Other workflows comment under the same name, and people may tick their boxes.
fn could_pass_for_ours(history: &EditHistory, body: &str) -> bool {
    history.original.as_ref().is_none_or(|original| original.starts_with(MARKER_START))
        || ["stackgate", "/approve"].iter().any(|word| body.to_lowercase().contains(word))
}

/// The original marker stays, so that the plan is written there again, and a reply counts as said.
fn withdrawn(original: Option<&str>) -> String {
    match original.and_then(|text| text.lines().next()).filter(|it| it.starts_with(MARKER_START)) {
        Some(marker) => format!("{marker}\n{WITHDRAWN}"),
        None => WITHDRAWN.to_owned(),
    }
}
