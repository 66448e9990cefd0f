//! What there is to say about a plan, worst first. The comment, the terminal and the web page
//! differ only in how they lay it out.

mod cause;
mod effects;
pub(super) mod findings;
mod fold;
mod headline;
mod outcome;
mod risk;
mod section;
mod security;
pub(super) mod shown;
mod table;

use std::cmp::Reverse;

pub use effects::{Surprise, surprises};
pub use outcome::MemberResult;
pub use risk::{RiskLine, TopLines};
pub use section::{Block, Section, ValueLine};
pub use security::Security;
pub use table::Row;

use super::escape::Text;
use super::{Live, Order};
use crate::model::prose::{and_list, code, short_list};
use crate::model::{Action, Plan};

/// How much attention something needs. In order from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Quiet,
    Good,
    Busy,
    Warn,
    Bad,
}

impl Tone {
    fn of(action: Action) -> Self {
        match action {
            Action::Import | Action::Create => Self::Good,
            Action::Update => Self::Busy,
            Action::Replace => Self::Warn,
            Action::Delete => Self::Bad,
        }
    }

    pub fn class(self) -> &'static str {
        match self {
            Self::Quiet => "quiet",
            Self::Good => "good",
            Self::Busy => "busy",
            Self::Warn => "warn",
            Self::Bad => "bad",
        }
    }
}

/// An error, a pause or a warning.
#[derive(Debug)]
pub struct Note {
    pub tone: Tone,
    pub label: &'static str,
    pub text: Text,
}

/// All that there is to say about a plan, ready for any format.
#[derive(Debug)]
pub struct Report {
    pub tone: Tone,
    pub headline: Text,
    /// What stops the plan or the apply, and what an apply did beyond its plan.
    pub troubles: Vec<Note>,
    pub top: TopLines,
    /// In the order of the apply.
    pub rows: Vec<Row>,
    /// What the table's signs mean, where it has any. Otherwise empty.
    pub legend: Text,
    /// The sum of the rows.
    pub totals: [String; 4],
    pub security: Vec<Security>,
    pub security_omitted: usize,
    pub warnings: Vec<Note>,
    pub done: Vec<MemberResult>,
    /// The riskiest first.
    pub sections: Vec<Section>,
}

impl Report {
    pub fn new(plan: &Plan, live: Option<&Live>) -> Self {
        let sections = plan.members.iter().filter_map(|member| Section::new(plan, member));
        Self::with_sections(plan, live, sections.collect())
    }

    /// Makes a report in which stacks that change alike share one section.
    pub fn folded(plan: &Plan, live: Option<&Live>) -> Self {
        Self::with_sections(plan, live, Section::folded(plan))
    }

    fn with_sections(plan: &Plan, live: Option<&Live>, mut sections: Vec<Section>) -> Self {
        let (top, security) = (TopLines::new(plan), security::rows(plan));
        let (mut troubles, mut warnings) = outcome::notes(plan);
        let (blocking, others) = findings::notes(plan);
        troubles.extend(blocking);
        warnings.extend(others);
        warnings.sort_by_key(|note| Reverse(note.tone));
        let (tone, headline) = headline::headline(plan, live.is_some(), &top);
        sections.sort_by_key(|section| Reverse(section.tone));
        let order = Order::new(plan);
        Self {
            tone,
            headline: headline.into(),
            troubles,
            top,
            rows: order.members(plan).map(|member| Row::new(member, live)).collect(),
            legend: table::legend(plan).into(),
            totals: table::totals(plan),
            security,
            security_omitted: plan.members.iter().map(|m| m.review.security_omitted).sum(),
            warnings,
            done: order.members(plan).filter_map(MemberResult::new).collect(),
            sections,
        }
    }

    pub fn loses_data(&self) -> bool {
        self.top.risks.iter().any(RiskLine::is_grave)
    }
}

/// Lists names as code, such as `` `a`, `b` and 3 more ``.
pub(super) fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 6;
    let names: Vec<_> = names.into_iter().map(code).collect();
    if names.len() > SHOWN { short_list(&names, SHOWN, ", ", " and ") } else { and_list(&names) }
}

/// The start of a list, and how much of it is left out.
pub struct Cut<'a, T> {
    pub shown: &'a [T],
    pub more: usize,
}

impl<'a, T> Cut<'a, T> {
    pub fn new(items: &'a [T], limit: usize) -> Self {
        let (shown, rest) = items.split_at(limit.min(items.len()));
        Self { shown, more: rest.len() }
    }
}
