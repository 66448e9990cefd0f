//! Something to tell the person who wrote a file, with the place that it is about.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How many problems are reported from one check of a template, or of a file of parameters or tags.
pub const MAX_PROBLEMS: usize = 100;

/// How much a problem matters. Only an error fails a plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// A message about a file, a member or the plan, with its place where it has one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Problem {
    pub severity: Severity,
    pub message: String,
    /// From the repository's root.
    pub file: Option<String>,
    /// From 1.
    pub line: Option<u32>,
}

impl Problem {
    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    /// The error of a plan that was cancelled.
    pub fn cancelled() -> Self {
        Self::error("The plan was cancelled.")
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    pub fn note(message: impl Into<String>) -> Self {
        Self::new(Severity::Note, message)
    }

    fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), file: None, line: None }
    }

    pub fn in_file(self, file: impl Into<String>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    pub fn at(self, file: impl Into<String>, line: u32) -> Self {
        Self { line: Some(line), ..self.in_file(file) }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl std::error::Error for Problem {}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: {}", self.message),
            (Some(file), None) => write!(f, "{file}: {}", self.message),
            _ => f.write_str(&self.message),
        }
    }
}

/// Cuts a long list to its worst [`MAX_PROBLEMS`], and adds a note at the first that is left out.
pub fn capped(mut problems: Vec<Problem>) -> Vec<Problem> {
    if problems.len() <= MAX_PROBLEMS {
        return problems;
    }
    problems
        .sort_by(|a, b| (a.severity, &a.file, a.line, a).cmp(&(b.severity, &b.file, b.line, b)));
    problems.dedup();
    problems.truncate(MAX_PROBLEMS + 1);
    if let Some(next) = problems.get_mut(MAX_PROBLEMS) {
        next.severity = Severity::Note;
        next.message = format!(
            "Only {MAX_PROBLEMS} problems are shown, and the next is here. Mend those first."
        );
    }
    problems.shrink_to_fit();
    problems
}

/// Keeps the first `most` errors, and adds one that says so if there are more. Unlike with
/// [`capped`], the search may have ended early, so no place is named for the next.
pub fn first_errors(mut errors: Vec<Problem>, most: usize) -> Vec<Problem> {
    if errors.len() > most {
        errors.truncate(most);
        let more = format!("There are more than {most} errors. Fix these to see the rest.");
        errors.push(Problem::error(more));
    }
    errors
}

pub fn any_error(problems: &[Problem]) -> bool {
    problems.iter().any(Problem::is_error)
}
