//! What GitHub's edit history says of a pull request's comments.
//!
//! Any writer can edit anyone's comment, and the Action has nowhere safe to record what it wrote. The
//! history names each editor and time, and keeps them even when a revision's text is deleted.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::comments::{self, Comment};
use crate::gate::Command;
use crate::github::{Api, Client};
use crate::pull::WITHDRAWN;

/// Revisions come newest first, so `last` is the comment as it was posted.
const QUERY: &str = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on IssueComment {
    lastEditedAt
    userContentEdits(first: 100) { nodes { editedAt editor { __typename login } } }
    original: userContentEdits(last: 1) { nodes { editedAt editor { __typename login } diff } }
} } }";
const IDS_PER_QUERY: usize = 100;

const MARKER_START: &str = "<!-- stackgate:";
const NOTICE: &str = "<!-- stackgate:notice -->\nSomeone altered a comment of stackgate's. What they \
                      wrote there is gone. Any approval given in the meantime is void: read the \
                      plan, and approve again.";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct History {
    /// With this reader, an answer that lacks the field is an error rather than "never".
    #[serde(deserialize_with = "Option::deserialize")]
    last_edited_at: Option<Timestamp>,
    user_content_edits: Option<Revisions>,
    original: Option<Revisions>,
}

#[derive(Deserialize)]
struct Revisions {
    nodes: Vec<Revision>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Revision {
    edited_at: Timestamp,
    /// `None` once the account is deleted.
    editor: Option<Editor>,
    /// The whole text, unless someone has deleted it from the history.
    diff: Option<String>,
}

#[derive(Deserialize)]
struct Editor {
    #[serde(rename = "__typename")]
    kind: String,
    login: String,
}

impl Revision {
    /// GraphQL leaves `[bot]` off a login.
    fn is_ours(&self) -> bool {
        self.editor.as_ref().is_some_and(|it| it.kind == "Bot" && it.login == "github-actions")
    }
}

impl History {
    fn original(&self) -> Option<&str> {
        self.original.as_ref()?.nodes.first().filter(|it| it.is_ours())?.diff.as_deref()
    }

    /// Other workflows comment under the same name, and people may tick their boxes.
    fn could_pass_for_ours(&self, body: &str) -> bool {
        self.original().is_none_or(|original| original.starts_with(MARKER_START))
            || ["stackgate", "/approve"].iter().any(|word| body.to_lowercase().contains(word))
    }

    fn alterations(&self) -> Vec<Alteration> {
        let revisions = self.user_content_edits.iter().flat_map(|it| &it.nodes).rev();
        alterations(revisions.map(|it| (it.edited_at.as_second(), it.is_ours())).collect())
    }
}

/// The seconds during which a comment showed someone else's text.
#[derive(Debug, PartialEq, Eq)]
struct Alteration {
    from: i64,
    /// `None` while it still does.
    until: Option<i64>,
}

impl Alteration {
    fn covers(&self, at: i64) -> bool {
        self.from <= at && self.until.is_none_or(|until| at <= until)
    }
}

/// From each revision's time and whether the bot wrote it. Within a second, the given order counts.
/// Only the bot's own write ends an alteration: a writer's may just look like the original.
fn alterations(mut revisions: Vec<(i64, bool)>) -> Vec<Alteration> {
    revisions.sort_by_key(|(at, _)| *at);
    let (mut ended, mut open) = (Vec::new(), None);
    for (at, ours) in revisions {
        if ours {
            ended.extend(open.take().map(|from| Alteration { from, until: Some(at) }));
        } else {
            open.get_or_insert(at);
        }
    }
    ended.extend(open.map(|from| Alteration { from, until: None }));
    ended
}

/// Takes other people's text out of the bot's comments, and says so. Returns, by id, the text of each
/// `/approve` that was never edited, and was not given while such text was shown.
pub async fn vet(client: &Client, graphql: &Api, number: i64) -> Result<BTreeMap<i64, String>> {
    let is_ours = |it: &Comment| it.user.as_ref().is_some_and(|user| client.is_us(user));
    let approves =
        |it: &Comment| matches!(Command::parse(&it.body), Some(Ok(Command::Approve { .. })));
    let mut listed = comments::list(client, number).await?;
    listed.retain(|comment| is_ours(comment) || approves(comment));
    let (mut approvals, mut altered, mut withdrew) = (Vec::new(), Vec::new(), false);
    for (comment, history) in listed.iter().zip(histories(graphql, &listed).await?) {
        // A comment that has been deleted since has no history.
        let Some(history) = history else { continue };
        if !is_ours(comment) {
            // The times in the REST API do not show an edit within the first second.
            approvals.extend(history.last_edited_at.is_none().then_some(comment));
        } else if history.could_pass_for_ours(&comment.body) {
            let alterations = history.alterations();
            if alterations.iter().any(|it| it.until.is_none()) {
                client.update_comment(comment.id, &withdrawn(history.original())).await?;
                withdrew = true;
            }
            altered.extend(alterations);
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

/// The original marker stays, so that the plan is written there again, and a reply counts as said.
fn withdrawn(original: Option<&str>) -> String {
    match original.and_then(|text| text.lines().next()).filter(|it| it.starts_with(MARKER_START)) {
        Some(marker) => format!("{marker}\n{WITHDRAWN}"),
        None => WITHDRAWN.to_owned(),
    }
}

async fn histories(graphql: &Api, comments: &[Comment]) -> Result<Vec<Option<History>>> {
    let mut histories = Vec::new();
    for batch in comments.chunks(IDS_PER_QUERY) {
        let ids: Vec<_> = batch.iter().map(|comment| &comment.node_id).collect();
        let query = json!({"query": QUERY, "variables": {"ids": ids}});
        let answer: Value = graphql.post_again("/graphql", &query).await?;
        let mut errors = answer["errors"].as_array().into_iter().flatten();
        let whole = errors.all(|error| error["type"] == "NOT_FOUND");
        let nodes = Vec::<Option<History>>::deserialize(&answer["data"]["nodes"]).ok();
        histories.extend(nodes.filter(|it| whole && it.len() == batch.len()).with_context(
            || format!("GitHub did not say which comments were edited: {}", answer["errors"]),
        )?);
    }
    Ok(histories)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_is_altered_from_a_writers_edit_to_the_bots_next() {
        let (ours, theirs) = (true, false);
        for (case, revisions, altered) in [
            ("never edited", vec![], vec![]),
            ("by the bot alone", vec![(1, ours), (3, ours)], vec![]),
            ("still altered", vec![(1, ours), (6, theirs)], vec![6, 7]),
            ("written anew", vec![(1, ours), (2, theirs), (4, ours)], vec![2, 3, 4]),
            ("put back by the writer", vec![(1, ours), (5, theirs), (6, theirs)], vec![5, 6, 7]),
            ("twice", vec![(1, theirs), (2, ours), (5, theirs), (5, ours)], vec![1, 2, 5]),
            ("within the bot's second", vec![(6, ours), (6, theirs)], vec![6, 7]),
        ] {
            let found = alterations(revisions);
            let seconds: Vec<_> =
                (0..8).filter(|at| found.iter().any(|it| it.covers(*at))).collect();
            assert_eq!(seconds, altered, "{case}");
        }
    }
}
