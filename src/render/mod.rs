//! Plans as Markdown, terminal text, HTML and JSON.
//!
//! A *sentence* here is plain text in which backticks mark code. Any part of one may be hostile:
//! each format escapes all of it.

mod check;
mod escape;
mod pull;
mod status;

pub use check::{Annotation, CheckRun, check_run};
pub use escape::sentence;
pub use pull::{Approval, Live, Next, Pull};
pub use status::{apply_status, plan_status, status_text};

use crate::plan::Plan;

/// For a terminal: the same content as the comment.
pub fn text(plan: &Plan, colour: bool) -> String {
    todo!()
}

/// The comment, without what only a pull request has.
pub fn markdown(plan: &Plan) -> String {
    comment(plan, &Pull::default())
}

/// The pull request's comment. It always fits GitHub's limit.
pub fn comment(plan: &Plan, pull: &Pull) -> String {
    todo!()
}
