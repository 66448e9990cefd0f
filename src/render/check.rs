//! The check run, which puts errors, findings and destructive changes on the template's own lines.

use std::collections::BTreeSet;

use serde::Serialize;

use super::escape::plain;
use super::report::TopLines;
use super::report::findings::FindingLine;
use super::{PullContext, comment, plan_status};
use crate::model::prose::clip;
use crate::model::{Finding, Plan, Problem, S3Object, Severity};

/// What GitHub takes in one request.
const ANNOTATIONS: usize = 50;
const MESSAGE_CHARACTERS: usize = 4000;
const TITLE_CHARACTERS: usize = 255;

/// What a check run shows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CheckOutput {
    pub title: String,
    /// Markdown.
    pub summary: String,
    /// The worst first, and no more than one request takes.
    pub annotations: Vec<Annotation>,
}

/// A message on a line of a file. It serialises as GitHub's API takes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Annotation {
    pub path: String,
    pub start_line: u32,
    pub end_line: u32,
    #[serde(rename = "annotation_level")]
    pub level: AnnotationLevel,
    pub title: String,
    pub message: String,
}

/// How GitHub marks an [`Annotation`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AnnotationLevel {
    Notice,
    Warning,
    Failure,
}

/// Renders a plan as the output of a check run. `link` is the plan's web page.
pub fn check_run(plan: &Plan, link: Option<&str>) -> CheckOutput {
    let problems: BTreeSet<_> =
        plan.problems.iter().chain(plan.members.iter().flat_map(|m| &m.problems)).collect();
    let (errors, others): (Vec<_>, Vec<_>) = problems.into_iter().partition(|p| p.is_error());
    let top = TopLines::new(plan);
    let risks = top.warnings().map(|risk| {
        let title = if risk.is_grave() { "Can lose data" } else { "Destructive change" };
        Annotation::new(
            &risk.place.file,
            risk.place.line,
            AnnotationLevel::Warning,
            title,
            &risk.plain(),
        )
    });
    let (stopping, findings): (Vec<_>, Vec<_>) =
        FindingLine::all(plan).into_iter().partition(|it| it.stops);
    let annotations = errors
        .into_iter()
        .filter_map(Annotation::of)
        .chain(stopping.into_iter().filter_map(Annotation::of_finding))
        .chain(risks)
        .chain(findings.into_iter().filter_map(Annotation::of_finding))
        .chain(others.into_iter().filter_map(Annotation::of))
        .filter(|it| !it.path.is_empty() && !S3Object::is_named_by(&it.path));
    CheckOutput {
        title: plan_status(plan),
        summary: comment(
            plan,
            &PullContext { link: link.map(str::to_owned), ..PullContext::default() },
        ),
        annotations: annotations.take(ANNOTATIONS).collect(),
    }
}

impl Annotation {
    fn new(path: &str, line: u32, level: AnnotationLevel, title: &str, message: &str) -> Self {
        Self {
            path: path.to_owned(),
            start_line: line.max(1),
            end_line: line.max(1),
            level,
            title: title.to_owned(),
            message: clip(&plain(message), MESSAGE_CHARACTERS),
        }
    }

    fn of_finding(line: FindingLine) -> Option<Self> {
        let Finding { file, line: at, rule, new, .. } = line.finding;
        let level = match (line.stops, new) {
            (true, _) => AnnotationLevel::Failure,
            (false, true) => AnnotationLevel::Warning,
            (false, false) => AnnotationLevel::Notice,
        };
        let title = clip(&plain(&format!("Policy {rule}")), TITLE_CHARACTERS);
        Some(Self::new(file.as_ref()?, at.unwrap_or(1), level, &title, &line.sentence("")))
    }

    fn of(problem: &Problem) -> Option<Self> {
        let (level, title) = match problem.severity {
            Severity::Error => (AnnotationLevel::Failure, "Error"),
            Severity::Warning => (AnnotationLevel::Warning, "Warning"),
            Severity::Note => (AnnotationLevel::Notice, "Note"),
        };
        let line = problem.line.unwrap_or(1);
        Some(Self::new(problem.file.as_ref()?, line, level, title, &problem.message))
    }
}
