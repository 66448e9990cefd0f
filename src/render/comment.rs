//! The pull request's comment, and how it is made to fit.

use std::cmp::Reverse;
use std::fmt;

use askama::Template;
use itertools::Itertools;

use super::escape::Text;
use super::order::Order;
use super::report::{Block, Cut, Report, Row, Section, Tone, ValueLine};
use super::{PullContext, since};
use crate::model::prose::code;
use crate::model::{Plan, Status};

/// GitHub takes 65,536 characters in a comment and 65,535 bytes in a check run's summary.
const BYTES: usize = 65_000;
const ALL: usize = usize::MAX;

/// How much of each kind of thing is shown.
#[derive(Debug, Clone, Copy)]
struct Budget {
    /// Value lines of one resource. A destructive change keeps a few even at zero.
    lines: usize,
    /// Resources of one member.
    resources: usize,
    sections: usize,
    /// Warnings, outputs, and the like.
    asides: usize,
    rows: usize,
    /// Errors, risks and security changes.
    risks: usize,
}

/// Tried in turn. Values go first, then whole resources and members; what can hurt goes last.
const BUDGETS: [Budget; 14] = {
    const fn budget([lines, resources, sections, asides, rows, risks]: [usize; 6]) -> Budget {
        Budget { lines, resources, sections, asides, rows, risks }
    }
    [
        budget([ALL, ALL, ALL, ALL, ALL, ALL]),
        budget([12, ALL, ALL, 50, ALL, ALL]),
        budget([4, ALL, ALL, 50, ALL, ALL]),
        budget([0, ALL, ALL, 20, ALL, ALL]),
        budget([0, 50, ALL, 20, ALL, ALL]),
        budget([0, 10, ALL, 10, ALL, ALL]),
        budget([0, 10, 10, 10, ALL, ALL]),
        budget([0, 0, 0, 5, ALL, ALL]),
        budget([0, 0, 0, 5, 50, ALL]),
        budget([0, 0, 0, 5, 200, 150]),
        budget([0, 0, 0, 5, 50, 100]),
        budget([0, 0, 0, 3, 20, 20]),
        budget([0, 0, 0, 1, 3, 3]),
        budget([0, 0, 0, 0, 0, 0]),
    ]
};

/// What does not depend on the budget.
struct CommentContent<'a> {
    pull: &'a PullContext<'a>,
    report: Report,
    notices: Vec<Text>,
    next: Text,
    reasons: Vec<Text>,
    commands: Vec<Text>,
    approvals: Vec<Text>,
    since: Vec<Text>,
    mermaid: Vec<String>,
    footer: Text,
}

#[derive(Template)]
#[template(path = "comment.md")]
struct CommentPage<'a> {
    content: &'a CommentContent<'a>,
    report: &'a Report,
    budget: Budget,
    is_whole: bool,
}

/// The pull request's comment. It always fits GitHub's limit.
pub fn comment(plan: &Plan, pull: &PullContext) -> String {
    let content = CommentContent::new(plan, pull);
    let fitted = BUDGETS.iter().enumerate().find_map(|(rank, &budget)| {
        let comment =
            CommentPage { content: &content, report: &content.report, budget, is_whole: rank == 0 };
        let mut page = Bounded::default();
        comment.render_into(&mut page).ok().map(|()| tidy(&page.0))
    });
    fitted.unwrap_or_else(|| format!("{}\n{}\n", pull.marker, content.report.headline.markdown()))
}

/// One blank line between blocks, whichever of them the template left out.
pub(super) fn tidy(text: &str) -> String {
    let mut lines: Vec<_> = text.trim().lines().map(str::trim_end).collect();
    lines.dedup_by(|a, b| a.is_empty() && b.is_empty());
    lines.join("\n") + "\n"
}

/// Fails as soon as it is full, so that a huge plan is never written out whole.
#[derive(Default)]
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() < BYTES { Ok(()) } else { Err(fmt::Error) }
    }
}

impl<'a> CommentContent<'a> {
    fn new(plan: &Plan, pull: &'a PullContext<'a>) -> Self {
        let texts = |sentences: &[String]| sentences.iter().map(Text::from).collect();
        let next = pull.next.clone().unwrap_or_default();
        let masked = pull.is_masked.then(|| plan.with_every_value_masked());
        Self {
            pull,
            report: Report::folded(masked.as_ref().unwrap_or(plan), pull.live),
            notices: texts(&pull.notices),
            next: next.summary.into(),
            reasons: texts(&next.reasons),
            commands: next
                .commands
                .iter()
                .map(|command| command.replace('`', "'").into())
                .collect(),
            approvals: pull.approvals.iter().map(since::approval).collect(),
            since: pull.previous.map(|previous| since::since(previous, plan)).unwrap_or_default(),
            mermaid: Order::new(plan).mermaid(plan),
            footer: footer(plan, pull.head).into(),
        }
    }
}

pub(super) fn footer(plan: &Plan, head: &str) -> String {
    let has_digest = plan.members.iter().any(|member| member.status() != Status::Checked);
    let digest = has_digest.then(|| format!("plan {}", code(plan.digest().short())));
    let commit = head.get(..7).map(|short| format!("commit {}", code(short)));
    let parts = ["stackgate".to_owned()].into_iter().chain(digest).chain(commit);
    parts.collect::<Vec<_>>().join(" · ")
}

impl CommentPage<'_> {
    fn icon(&self) -> &'static str {
        match self.report.tone {
            Tone::Quiet => "⚪",
            Tone::Good => "🟢",
            Tone::Busy => "🔵",
            Tone::Warn => "🟠",
            Tone::Bad => "🔴",
        }
    }

    fn risks<'t, T>(&self, items: &'t [T]) -> Cut<'t, T> {
        Cut::new(items, self.budget.risks)
    }

    fn asides<'t, T>(&self, items: &'t [T]) -> Cut<'t, T> {
        Cut::new(items, self.budget.asides)
    }

    /// The table's rows. Where some must go, the quiet ones do.
    fn rows(&self) -> Vec<&Row> {
        let rows = self.report.rows.iter().enumerate().sorted_by_key(|(_, row)| Reverse(row.tone));
        rows.take(self.budget.rows).sorted_by_key(|(at, _)| *at).map(|(_, row)| row).collect()
    }

    fn sections(&self) -> &[Section] {
        Cut::new(&self.report.sections, self.budget.sections).shown
    }

    fn resources<'t>(&self, section: &'t Section) -> Cut<'t, Block> {
        Cut::new(&section.resources, self.budget.resources)
    }

    fn lines<'t>(&self, block: &'t Block) -> Cut<'t, ValueLine> {
        let least = if block.is_destructive() || block.action.is_none() { 4 } else { 0 };
        let limit = self.budget.lines.max(least);
        let cut = Cut::new(&block.lines, limit);
        Cut { more: if limit == 0 { 0 } else { cut.more + block.omitted }, ..cut }
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;

    #[test]
    fn a_page_past_the_limit_is_given_up_for_a_shorter_one() {
        testkit::limits::holds("The plan comment", 65_000, "", |bytes| {
            // Tidying ends the last line.
            let mut page = Bounded::default();
            page.write_str(&"x".repeat(bytes - 1)).map(|()| assert_eq!(tidy(&page.0).len(), bytes))
        });
    }
}
