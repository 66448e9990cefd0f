//! The plan for a terminal. The summary comes last, since that is what stays on the screen.

use askama::Template;

use super::comment::{footer, tidy};
use super::escape::Text;
use super::order::Order;
use super::report::{Report, Tone};
use crate::model::{Plan, Status};

#[derive(Template)]
#[template(path = "terminal.txt")]
struct Terminal {
    report: Report,
    colour: bool,
    /// The first is the heading.
    table: Vec<(Tone, String)>,
    steps: Vec<Text>,
    footer: Text,
}

/// How much of a plan is printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// The whole of an offline check, in which nothing was planned.
    Check,
    /// All but each stack's own values.
    Summary,
    /// What an apply did, and the new plan of any member that it paused.
    Results,
}

/// Renders a plan for a terminal, with the same content as the comment.
pub fn text(plan: &Plan, extent: Extent, colour: bool) -> String {
    let mut report = Report::folded(plan, None);
    match extent {
        Extent::Check if plan.failed() || plan.has_broken_rules() => {
            report.headline = "Check failed".to_owned().into()
        }
        Extent::Whole | Extent::Check => {}
        Extent::Summary => report.sections.clear(),
        Extent::Results => {
            let paused = plan.members.iter().filter(|member| member.status() == Status::Paused);
            let Report { sections, security, security_omitted, top, .. } = Report::folded(
                &Plan { members: paused.cloned().collect(), ..Plan::default() },
                None,
            );
            report = Report { sections, security, security_omitted, top, ..report };
        }
    }
    let has_specs = plan.members.iter().any(|member| member.spec().is_some());
    let terminal = Terminal {
        table: table(&report, has_specs),
        report,
        colour,
        steps: if extent == Extent::Results { Vec::new() } else { steps(plan) },
        footer: if has_specs { footer(plan, "").replace('`', "").into() } else { Text::default() },
    };
    tidy(&terminal.to_string())
}

fn steps(plan: &Plan) -> Vec<Text> {
    let order = Order::new(plan);
    let names = |step: &Vec<usize>| {
        let names: Vec<_> = step.iter().map(|&at| plan.members[at].name.as_str()).collect();
        Text::from(names.join(", "))
    };
    if order.edges.is_empty() { Vec::new() } else { order.steps.iter().map(names).collect() }
}

fn table(report: &Report, with_counts: bool) -> Vec<(Tone, String)> {
    let width = report.rows.iter().map(|row| row.name.plain().chars().count()).fold(6, usize::max);
    let line = |name: &str, counts: [&str; 4], status: &str| {
        let counts = counts.iter().filter(|_| with_counts).map(|count| format!("{count:>7}  "));
        format!("{name:width$}  {}{status}", counts.collect::<String>())
    };
    let heading = line("Member", ["Create", "Update", "Replace", "Delete"], "Status");
    let rows = report.rows.iter().map(|row| {
        let counts = row.counts.each_ref().map(String::as_str);
        (row.tone, line(row.name.plain(), counts, row.status.plain()))
    });
    [(Tone::Quiet, heading)].into_iter().chain(rows).collect()
}

impl Terminal {
    fn paint(&self, tone: impl std::borrow::Borrow<Tone>, text: impl std::fmt::Display) -> String {
        match tone.borrow() {
            Tone::Quiet => text.to_string(),
            Tone::Good => self.style("32", text),
            Tone::Busy => self.style("36", text),
            Tone::Warn => self.style("33", text),
            Tone::Bad => self.style("31", text),
        }
    }

    fn bold(&self, text: impl std::fmt::Display) -> String {
        self.style("1", text)
    }

    fn style(&self, code: &str, text: impl std::fmt::Display) -> String {
        if self.colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_string() }
    }
}
