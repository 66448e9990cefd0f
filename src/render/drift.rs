//! The drift report. Only members with something to say get a section.

use serde_json::{Value, json};

use super::{json, plain, sentence};
use crate::model::drift::{Drift, Drifted, MemberDrift, PropertyDrift};
use crate::model::prose::code;
use crate::model::{Entry, MASK, Operation, Problem, Shown, Spec};

/// GitHub takes 65,536 characters in an issue.
const MARKDOWN_BYTES: usize = 60_000;
const LINES_PER_MEMBER: usize = 40;
const VALUE_CHARACTERS: usize = 200;
const ADVICE: &str = "To keep a change that was made by hand, make it in the template too. To undo it, \
    change the resource back: applying an unchanged template does not.";
/// With more, the advice is to plan all.
const NAMES_TO_PLAN: usize = 20;

/// A sentence, and how deep it is in a list.
type ListItem = (usize, String);

pub fn headline(drift: &Drift) -> String {
    let count = |test: fn(&MemberDrift) -> bool| drift.members.iter().filter(|it| test(it)).count();
    let counts = [
        (count(|it| !it.resources.is_empty()), "changed by hand"),
        (count(|it| it.unapplied().is_some()), "not as the files say"),
        (count(MemberDrift::failed), "not fully checked"),
    ];
    let parts: Vec<_> =
        counts.iter().filter(|it| it.0 > 0).map(|(n, what)| format!("{n} {what}")).collect();
    let stacks =
        format!("{} stack{}", drift.members.len(), if drift.members.len() == 1 { "" } else { "s" });
    match parts.is_empty() {
        true if drift.failed() => "Drift could not be checked".to_owned(),
        true => format!("No drift in {stacks}"),
        false => format!("Of {stacks}, {}", parts.join(", ")),
    }
}

pub fn text(drift: &Drift) -> String {
    let section = |(title, lines): (String, Vec<ListItem>)| {
        let lines = lines
            .iter()
            .map(|(depth, line)| format!("{}{}\n", "  ".repeat(depth + 1), plain(line)));
        format!("{}\n{}\n", plain(&title), lines.collect::<String>()).replace('`', "")
    };
    format!("{}{}", sections(drift).map(section).collect::<String>(), headline(drift))
}

/// Renders a drift report as Markdown that is short enough for an issue.
pub fn markdown(drift: &Drift) -> String {
    let mut body = format!("**{}.**\n", headline(drift));
    let mut sections = sections(drift);
    while let Some((title, lines)) = sections.next() {
        let mut section = format!("\n### {}\n\n", sentence(&title));
        for (depth, line) in lines.iter().take(LINES_PER_MEMBER) {
            section += &format!("{}- {}\n", "  ".repeat(*depth), sentence(line));
        }
        if lines.len() > LINES_PER_MEMBER {
            section += &format!("- … and {} more lines\n", lines.len() - LINES_PER_MEMBER);
        }
        if body.len() + section.len() > MARKDOWN_BYTES {
            body += &format!(
                "\n{} more are left out. `stackgate drift` lists everything.\n",
                sections.count() + 1
            );
            break;
        }
        body += &section;
    }
    if drift.found() { format!("{body}\n{ADVICE}{}\n", catching_up(drift)) } else { body }
}

/// Says how to apply the stacks that differ from the files, but for those of an unmerged pull request.
fn catching_up(drift: &Drift) -> String {
    let due =
        drift.members.iter().filter(|it| it.unapplied().is_some() && it.applied_from.is_none());
    let names = match Vec::from_iter(due.map(|it| it.plan.name.as_str())) {
        names if names.is_empty() => return String::new(),
        names if names.len() > NAMES_TO_PLAN => "all".to_owned(),
        names => names.join(" "),
    };
    let advice = format!(
        "To catch up with the files, say {} on the drift issue, or on any other. Once someone else has \
         approved that plan, say `/apply`.",
        code(format!("/plan {names}"))
    );
    format!("\n\n{}", sentence(&advice))
}

fn sections(drift: &Drift) -> impl Iterator<Item = (String, Vec<ListItem>)> {
    let members = drift.members.iter().map(|member| {
        let plan = &member.plan;
        let stack = Some(&plan.stack.name).filter(|name| !name.is_empty());
        let stack = stack.map(|name| format!(" (stack {})", code(name))).unwrap_or_default();
        (format!("{}{stack}", code(plan.name.as_str())), lines(member))
    });
    let general = ("Problems".to_owned(), drift.problems.iter().map(problem).collect());
    [general].into_iter().chain(members).filter(|(_, lines): &(_, Vec<_>)| !lines.is_empty())
}

fn problem(problem: &Problem) -> ListItem {
    (0, super::forecast::problem(problem))
}

fn lines(member: &MemberDrift) -> Vec<ListItem> {
    let plan = &member.plan;
    let mut lines: Vec<ListItem> = plan.problems.iter().map(problem).collect();
    lines.extend(plan.blocked_by().iter().map(|it| {
        (0, format!("Not compared with the files, since {} failed.", code(it.as_str())))
    }));
    for resource in &member.resources {
        let what = if resource.deleted { "deleted" } else { "changed" };
        lines.push((
            0,
            format!(
                "{} ({}) was {what} by hand.",
                code(&resource.address),
                code(&resource.resource_type)
            ),
        ));
        lines.extend(resource.differences.iter().map(|it| (1, difference(it))));
    }
    if let Some(spec) = member.unapplied() {
        let cause = member
            .applied_from
            .as_ref()
            .map(|it| format!(" It was applied from {it}, which is not merged."));
        lines.push((0, format!("{}{}", unapplied(spec), cause.unwrap_or_default())));
        if spec.operation == Operation::Update {
            lines.extend(plan.impacts.expected(&spec.entries).iter().map(|it| (1, entry(it))));
        }
    }
    lines
}

fn unapplied(spec: &Spec) -> &'static str {
    match spec.operation {
        Operation::Create => "The stack is in the files, but is not deployed.",
        Operation::Recreate => "The stack's first creation failed.",
        Operation::Destroy => "The files say `destroy: true`, but the stack is still there.",
        _ if spec.has_holes() => {
            "The stack reads from one that is not as the files say, so it may change with it."
        }
        _ if spec.entries.is_empty() => "The stack's outputs or settings are not as the files say.",
        _ => "The stack is not as the files say.",
    }
}

fn entry(entry: &Entry) -> String {
    let attributes: Vec<_> = entry.attributes.iter().map(code).collect();
    let attributes =
        if attributes.is_empty() { String::new() } else { format!(" ({})", attributes.join(", ")) };
    let verb = if entry.certain { "would" } else { "may" };
    format!("Applying {verb} {} {}{attributes}.", entry.action, code(&entry.address))
}

fn difference(difference: &PropertyDrift) -> String {
    let shown = |value: &Option<Shown>| match value {
        None => "absent".to_owned(),
        Some(Shown::Text(text)) if text.chars().count() > VALUE_CHARACTERS => {
            code(text.chars().take(VALUE_CHARACTERS).chain(['…']).collect::<String>())
        }
        Some(Shown::Text(text)) => code(text),
        Some(_) => "(masked)".to_owned(),
    };
    format!(
        "{} is {}, and should be {}.",
        code(&difference.path),
        shown(&difference.actual),
        shown(&difference.expected)
    )
}

pub fn json(drift: &Drift) -> Value {
    let member = |member: &MemberDrift| {
        let plan = &member.plan;
        json!({
            "member": plan.name,
            "environment": plan.environment,
            "component": plan.component,
            "stack": plan.stack.name,
            "complete": !member.failed(),
            "resources": member.resources.iter().map(resource_json).collect::<Value>(),
            "differs": plan.spec().map(Spec::has_changes),
            "operation": plan.spec().map(|spec| spec.operation),
            "entries": json::entries(plan.spec().map_or(&[], |spec| &spec.entries), &plan.impacts),
            "problems": plan.problems,
        })
    };
    let members: Value = drift.members.iter().map(member).collect();
    json!({"version": 1, "drifted": drift.found(), "members": members, "problems": drift.problems})
}

fn resource_json(resource: &Drifted) -> Value {
    let value = |value: &Option<Shown>| match value {
        None => Value::Null,
        Some(Shown::Text(text)) => json!(text),
        Some(_) => json!(MASK),
    };
    let difference = |it: &PropertyDrift| json!({"path": it.path, "expected": value(&it.expected), "actual": value(&it.actual)});
    json!({
        "address": resource.address,
        "type": resource.resource_type,
        "status": if resource.deleted { "deleted" } else { "modified" },
        "differences": resource.differences.iter().map(difference).collect::<Value>(),
    })
}
