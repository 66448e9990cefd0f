//! One stack's forecast, for a terminal.

use super::plain;
use crate::model::review::Review;
use crate::model::{Action, Counts, Entry, Fate, Problem, Severity, any_error};

pub fn forecast(entries: Option<&[Entry]>, review: &Review, problems: &[Problem]) -> String {
    let resources: Vec<_> =
        entries.into_iter().flatten().flat_map(|it| resource(it, review)).collect();
    let summary = match entries.map(Counts::of) {
        None if any_error(problems) => "No forecast.".to_owned(),
        None => "? to create, ? to update, ? to replace, ? to delete".to_owned(),
        Some(_) if resources.is_empty() => "No resource changes.".to_owned(),
        Some(Counts { create, update, replace, delete }) => {
            format!(
                "{create} to create, {update} to update, {replace} to replace, {delete} to delete"
            )
        }
    };
    let paragraphs = [resources, problems.iter().map(problem).collect(), vec![summary]];
    let paragraphs = paragraphs.iter().filter(|lines| !lines.is_empty());
    paragraphs.map(|lines| lines.join("\n")).collect::<Vec<_>>().join("\n\n")
}

pub(super) fn problem(problem: &Problem) -> String {
    let label = match problem.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "note",
    };
    format!("{label}: {}", plain(&problem.to_string()))
}

fn resource(entry: &Entry, review: &Review) -> Vec<String> {
    let (sign, done) = match entry.action {
        Action::Import => ('=', "imported"),
        Action::Create => ('+', "created"),
        Action::Update => ('~', "updated"),
        Action::Replace => ('!', "replaced"),
        Action::Delete => ('-', "deleted"),
    };
    let fate = match entry.fate {
        Some(Fate::Retained) => " (the old one is retained)",
        Some(Fate::Snapshotted) => " (with a snapshot)",
        _ => "",
    };
    let verb = if entry.certain { "is" } else { "may be" };
    let title = plain(&format!("{} ({})", entry.address, entry.resource_type));
    let mut lines = vec![format!("{sign} {title} {verb} {done}{fate}")];
    let changes = review.resources.get(&entry.address).map_or(&[][..], |detail| &detail.changes);
    for attribute in &entry.attributes {
        let remark = match entry.forced_by.contains(attribute) {
            true if entry.certain => "  # forces replacement",
            true => "  # may force replacement",
            false => "",
        };
        let shown = |value: &Option<String>| value.clone().unwrap_or_else(|| "(none)".to_owned());
        let own = changes.iter().filter(|change| change.attribute() == attribute);
        let mut texts: Vec<_> = own
            .map(|it| format!("{}: {} -> {}", it.path, shown(&it.before), shown(&it.after)))
            .collect();
        if texts.is_empty() {
            texts.push(attribute.clone());
        }
        lines.extend(texts.iter().map(|text| format!("    {}{remark}", plain(text))));
    }
    lines
}
