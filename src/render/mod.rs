//! Plans as Markdown, terminal text, HTML and JSON.

use crate::plan::Plan;

/// For a terminal: the same content as the comment.
pub fn text(plan: &Plan, colour: bool) -> String {
    todo!()
}

/// The comment, without what only a pull request has.
pub fn markdown(plan: &Plan) -> String {
    todo!()
}
