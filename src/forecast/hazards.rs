//! What CloudFormation plans without complaint, and then fails to execute.

use super::compare::{Differs, compare};
use crate::catalog::{is_custom, name_property};
use crate::model::{Action, Entry, Problem};
use crate::template::{EvaluatedStack, Resource, StackInputs};

/// What CloudFormation would find only while executing, such as a custom-named resource that is
/// replaced under the same name: an error where it is certain, else a warning.
pub fn hazards(before: &StackInputs, after: &StackInputs, entries: &[Entry]) -> Vec<Problem> {
    let mut replaced = entries.iter().filter(|entry| entry.may(Action::Replace)).peekable();
    if replaced.peek().is_none() {
        return Vec::new();
    }
    let (before, after) = (before.evaluate(), after.evaluate());
    replaced.filter_map(|entry| hazard(&before, &after, entry)).collect()
}

fn hazard(before: &EvaluatedStack, after: &EvaluatedStack, entry: &Entry) -> Option<Problem> {
    let (was, is) = (before.resources.get(&entry.address)?, after.resources.get(&entry.address)?);
    let address = &entry.address;
    if is_custom(&entry.resource_type) {
        let token = is.properties.get("ServiceToken")?;
        let differs = compare(was.property("ServiceToken")?, &token.value, &|_| Differs::No);
        let message = format!(
            "CloudFormation cannot change the `ServiceToken` of `{address}`. Give the resource a new logical id."
        );
        return (differs == Differs::Yes)
            .then(|| Problem::warning(message).at(&is.file, token.line));
    }
    let (property, is_unique) = name_property(&entry.resource_type)?;
    if entry.attributes.contains(property) || !keeps(was, is, property) {
        return None;
    }
    let causes = Vec::from_iter(entry.forced_by.iter().map(String::as_str)).join("`, `");
    let cause = if causes.is_empty() { String::new() } else { format!(" (by `{causes}`)") };
    let name = is.property(property)?;
    let verb = if entry.certain { "is" } else { "may be" };
    let message = format!(
        "`{address}` {verb} replaced{cause} under the same name, `{name}`, and CloudFormation cannot \
         update a stack when a custom-named resource requires replacing. Change `{property}` too, or remove it."
    );
    let problem = if entry.certain && is_unique {
        Problem::error(message)
    } else {
        Problem::warning(message)
    };
    Some(problem.at(&is.file, is.properties.get(property)?.line))
}

fn keeps(before: &Resource, after: &Resource, property: &str) -> bool {
    let names = before.property(property).zip(after.property(property));
    names.is_some_and(|(was, is)| {
        is.text() != Some("") && compare(was, is, &|_| Differs::No) == Differs::No
    })
}
