//! The check run, which puts errors and destructive changes on the template's own lines.

use serde::Serialize;

use crate::plan::Plan;

/// Serialises as the `output` of GitHub's check runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CheckRun {
    pub title: String,
    /// Markdown.
    pub summary: String,
    /// The worst first, and no more than one request takes.
    pub annotations: Vec<Annotation>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Annotation {
    pub path: String,
    pub start_line: u32,
    pub end_line: u32,
    /// `failure`, `warning` or `notice`.
    pub annotation_level: &'static str,
    pub title: String,
    pub message: String,
}

/// `link` is the plan's web page.
pub fn check_run(plan: &Plan, link: Option<&str>) -> CheckRun {
    todo!()
}
