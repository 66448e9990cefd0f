//! The edit history of comments, which only the GraphQL API has.
//!
//! It names each editor and time, and keeps them even when a revision's text is deleted.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::graphql::GraphAnswer;
use super::{Client, Comment};

/// Revisions come newest first, so `last` is the comment as it was posted.
const QUERY: &str = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on IssueComment {
    lastEditedAt
    userContentEdits(first: 100) { nodes { editedAt editor { __typename login } } }
    original: userContentEdits(last: 1) { nodes { editedAt editor { __typename login } diff } }
} } }";

/// The most ids that a query takes, and the most revisions that it lists for each.
const PAGE: usize = 100;

/// What GitHub's edit history says of one comment.
pub struct EditHistory {
    /// Whether anyone has edited it. The REST API's times miss an edit within the first second.
    pub is_edited: bool,
    /// The text that this client posted, if the comment was edited and GitHub still has that.
    pub original: Option<String>,
    /// The times at which it showed a text that this client did not write.
    pub alterations: Vec<Alteration>,
}

/// The seconds during which a comment showed someone else's text.
#[derive(Debug, PartialEq, Eq)]
pub struct Alteration {
    from: i64,
    /// The end, or `None` while it still shows that text.
    pub until: Option<i64>,
}

impl Alteration {
    /// Whether the comment was altered during that second.
    pub fn covers(&self, at: i64) -> bool {
        self.from <= at && self.lasted_until(at)
    }

    /// Whether the alteration had not ended before that second.
    pub fn lasted_until(&self, at: i64) -> bool {
        self.until.is_none_or(|until| at <= until)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CommentNode {
    /// With this reader, an answer that lacks the field is an error rather than "never".
    #[serde(deserialize_with = "Option::deserialize")]
    last_edited_at: Option<Timestamp>,
    user_content_edits: Option<ContentEdits>,
    original: Option<ContentEdits>,
}

#[derive(Deserialize)]
struct ContentEdits {
    nodes: Vec<ContentEdit>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContentEdit {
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

impl Client {
    /// Reads the history of each comment. One that has been deleted since has none.
    pub async fn edit_histories(
        &self,
        comments: &[&Comment],
    ) -> anyhow::Result<Vec<Option<EditHistory>>> {
        let mut histories = Vec::new();
        for batch in comments.chunks(PAGE) {
            let ids: Vec<_> = batch.iter().map(|comment| &comment.node_id).collect();
            let GraphAnswer { data, errors } = self.graphql(QUERY, json!({"ids": ids})).await?;
            if let Some(error) = errors.into_iter().find(|it| it.kind != "NOT_FOUND") {
                return Err(error.into_error("the query for edits of comments").into());
            }
            let nodes = Vec::<Option<CommentNode>>::deserialize(&data["nodes"]).ok();
            let Some(nodes) = nodes.filter(|it| it.len() == batch.len()) else {
                anyhow::bail!("GitHub did not say which comments were edited");
            };
            histories
                .extend(nodes.into_iter().zip(batch).map(|(it, of)| Some(self.history(it?, of))));
        }
        Ok(histories)
    }

    fn history(&self, node: CommentNode, comment: &Comment) -> EditHistory {
        // The App may have been renamed, and its own comment has the new login.
        let author = comment.user.as_ref().filter(|user| self.is_us(user));
        let login = author.map_or(&self.login, |user| &user.login);
        // GraphQL leaves `[bot]` off a login.
        let is_ours = |edit: &ContentEdit| {
            let bot = edit.editor.as_ref().filter(|it| it.kind == "Bot");
            bot.is_some_and(|it| login.eq_ignore_ascii_case(&format!("{}[bot]", it.login)))
        };
        let edits = node.user_content_edits.iter().flat_map(|it| &it.nodes).rev();
        let mut edits: Vec<_> = edits.map(|it| (it.edited_at.as_second(), is_ours(it))).collect();
        if edits.is_empty() {
            edits.extend(node.last_edited_at.map(|at| (at.as_second(), false)));
        }
        let first = node.original.and_then(|it| it.nodes.into_iter().next());
        EditHistory {
            is_edited: node.last_edited_at.is_some(),
            original: first.filter(is_ours).and_then(|it| it.diff),
            alterations: alterations(edits),
        }
    }
}

/// Finds the alterations from each revision's time and whether the bot wrote it. Within a second,
/// the given order counts. Only the bot's own write ends an alteration: a writer's may just look
/// like the original.
fn alterations(mut revisions: Vec<(i64, bool)>) -> Vec<Alteration> {
    revisions.sort_by_key(|(at, _)| *at);
    // A writer who has filled the page may have pushed an earlier edit out of it.
    let is_cut = revisions.len() >= PAGE && revisions.iter().any(|(_, ours)| !ours);
    let (mut ended, mut open) = (Vec::new(), is_cut.then_some(i64::MIN));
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
            ("a full page of the bot's", vec![(6, ours); PAGE], vec![]),
            ("a full page of a writer's", vec![(6, theirs); PAGE], (0..8).collect()),
        ] {
            let found = alterations(revisions);
            let seconds: Vec<_> =
                (0..8).filter(|at| found.iter().any(|it| it.covers(*at))).collect();
            assert_eq!(seconds, altered, "{case}");
        }
    }
}
