//! One stack's forecast, for a terminal.

use super::plain;
use super::report::shown;
use crate::model::impact::Impacts;
use crate::model::review::{PropertyChange, Review};
use crate::model::{Action, Counts, Entry, Fate, Problem, Severity, any_error};

/// Renders a forecast. `listed` is `None` where the resources cannot be listed.
pub fn forecast(
    listed: Option<&[Entry]>,
    impacts: &Impacts,
    review: &Review,
    problems: &[Problem],
) -> String {
    let entries = shown::entries(listed.unwrap_or_default(), impacts);
    let resources = Vec::from_iter(entries.iter().flat_map(|it| resource(it, impacts, review)));
    let (left, others): (Vec<_>, Vec<_>) = entries.iter().partition(|it| shown::is_left_behind(it));
    let Counts { create, update, replace, delete } = Counts::of(others);
    let left = Some(Counts::of(left).delete).filter(|count| count.most > 0);
    let left = left.map(|count| format!(", {count} to leave behind")).unwrap_or_default();
    let summary = match listed {
        None if any_error(problems) => "No forecast.".to_owned(),
        None => "? to create, ? to update, ? to replace, ? to delete".to_owned(),
        Some(_) if entries.is_empty() => "No resource changes.".to_owned(),
        Some(_) => {
            format!(
                "{create} to create, {update} to update, {replace} to replace, {delete} to delete{left}"
            )
        }
    };
    let flagged = (!impacts.destructive.is_empty())
        .then(|| format!("Needs `--destructive`: {}", super::report::listed(&impacts.destructive)));
    let notes = shown::echoes(listed.unwrap_or_default(), impacts).into_iter().chain(flagged);
    let paragraphs = [
        resources,
        notes.map(|it| plain(&it)).collect(),
        problems.iter().map(problem).collect(),
        vec![summary],
    ];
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

fn resource(entry: &Entry, impacts: &Impacts, review: &Review) -> Vec<String> {
    let sign = match entry.action {
        Action::Import => '=',
        Action::Create => '+',
        Action::Update => '~',
        Action::Replace => '!',
        Action::Delete => '-',
    };
    let fate = match entry.fate {
        Some(Fate::Retained) if entry.action == Action::Delete => " (it is retained)",
        Some(Fate::Retained) => " (the old one is retained)",
        Some(Fate::Snapshotted) => " (with a snapshot)",
        _ => "",
    };

    let title = plain(&format!("{} ({})", entry.address, entry.resource_type));
    let mut lines = vec![format!("{sign} {title} {}{fate}", shown::happens(entry))];
    let assessment = impacts.of(&entry.address);
    let said = assessment.behaviour.iter().filter(|it| !it.lead.is_empty());
    let said = said.map(|it| format!("{} {}. {}", it.lead, entry.address, it.detail));
    let unprotects = assessment.unprotects.iter().map(|it| format!("Weakens {it}."));
    let instances = (assessment.stack_set.iter())
        .map(|it| format!("Rolls out to {}. {}", it.instances, shown::in_each_instance(it)));
    let remarks = said.chain(unprotects).chain(instances);
    lines.extend(remarks.map(|text| format!("    # {}", plain(text.trim()))));
    let changes = review.resources.get(&entry.address).map_or(&[][..], |detail| &detail.changes);
    for attribute in &entry.attributes {
        let remark = match entry.forced_by.contains(attribute) {
            true if entry.certain => "  # forces replacement",
            true => "  # may force replacement",
            false => "",
        };
        let shown = |value: &Option<String>| value.clone().unwrap_or_else(|| "(none)".to_owned());
        let own = changes.iter().filter(|change| change.attribute() == attribute);
        let line = |it: &PropertyChange| match it.is_same_expression() {
            true => format!("{}: {}", it.path, shown(&it.after)),
            false => format!("{}: {} -> {}", it.path, shown(&it.before), shown(&it.after)),
        };
        let mut texts: Vec<_> = own.map(line).collect();
        if texts.is_empty() {
            texts.push(attribute.clone());
        }
        lines.extend(texts.iter().map(|text| format!("    {}{remark}", plain(text))));
    }
    lines
}
