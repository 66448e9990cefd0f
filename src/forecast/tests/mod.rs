mod bound;
mod omissions;
mod outputs;
mod rules;
mod unlisted;

use super::forecast;
use crate::catalog::Schemas;
use crate::model::{Action, Entry};
use crate::template::StackInputs;

fn entries(before: &StackInputs, after: &StackInputs) -> Vec<Entry> {
    let forecast = forecast(Some(before), after, &Schemas::default());
    forecast.entries.unwrap_or_else(|| panic!("{:?}", forecast.problems))
}

/// Such as `replace Topic TopicName; update? Queue Tags`, where `?` is uncertain.
fn summary(before: &StackInputs, after: &StackInputs) -> String {
    let line = |entry: &Entry| {
        let others =
            entry.milder.iter().filter(|it| **it != Action::Update).map(|it| format!("{it}/"));
        let doubt = if entry.certain { "" } else { "?" };
        let attributes: String = entry.attributes.iter().map(|it| format!(" {it}")).collect();
        format!(
            "{}{}{doubt} {}{attributes}",
            others.collect::<String>(),
            entry.action,
            entry.address
        )
    };
    entries(before, after).iter().map(line).collect::<Vec<_>>().join("; ")
}
