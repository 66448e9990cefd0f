//! Plans as Markdown, terminal text, HTML and JSON.
//!
//! A *sentence* here is plain text in which backticks mark code. Any part of one may be hostile:
//! each format escapes all of it.

mod check;
mod comment;
pub mod deployments;
pub mod drift;
mod escape;
mod forecast;
pub mod json;
mod order;
mod pull;
pub mod report;
mod since;
mod status;
mod terminal;
#[cfg(test)]
pub mod tests;

#[cfg(test)]
pub use check::AnnotationLevel;
pub use check::{Annotation, CheckOutput, check_run};
pub use comment::comment;
pub use escape::{Text, plain, sentence};
pub use forecast::forecast;
pub use order::Order;
pub use pull::{Live, NextStep, PullContext, ShownApproval};
pub use status::{apply_status, plan_status, status_text};
pub use terminal::{Extent, text};

use crate::model::Plan;

/// The comment, without what only a pull request has.
pub fn markdown(plan: &Plan) -> String {
    comment(plan, &PullContext::default())
}
