//! What CloudFormation plans without complaint, and then fails to execute.

use itertools::Itertools;

use super::compare::{Differs, compare};
use crate::catalog::{Holds, is_custom, name_property};
use crate::model::impact::Impacts;
use crate::model::{Action, Entry, Problem};
use crate::template::{EvaluatedStack, Resource, StackInputs};

/// What CloudFormation would find only while executing, such as a custom-named resource that is
/// replaced under the same name: an error where it is certain, else a warning.
pub fn hazards(
    before: &StackInputs,
    after: &StackInputs,
    listed: &[Entry],
    impacts: &Impacts,
) -> Vec<Problem> {
    let entries = listed.iter().filter_map(|it| impacts.of(&it.address).documented.of(it));
    let replaced = entries.filter(|entry| entry.may(Action::Replace));
    replaced.filter_map(|entry| hazard(&before.evaluate(), &after.evaluate(), entry)).collect()
}

fn hazard(before: &EvaluatedStack, after: &EvaluatedStack, entry: &Entry) -> Option<Problem> {
    let (was, is) = (before.resources.get(&entry.address)?, after.resources.get(&entry.address)?);
    let address = &entry.address;
    if is_custom(&entry.resource_type) {
        let token = is.properties.get("ServiceToken")?;
        let differs = compare(was.property("ServiceToken")?, &token.value, &|_| Differs::No);
        let message = format!(
            "CloudFormation cannot change the `ServiceToken` of `{address}`. Undo that change, or \
             delete the resource and add another under a new logical id."
        );
        return (differs == Differs::Yes)
            .then(|| Problem::warning(message).at(&is.file, token.line));
    }

    let (property, is_unique) = name_property(&entry.resource_type)?;
    if entry.attributes.contains(property) || !keeps(was, is, property) {
        return None;
    }
    let causes = entry.forced_by.iter().join("`, `");
    let cause = if causes.is_empty() { String::new() } else { format!(" (by `{causes}`)") };
    // Another name makes the replacement certain, and leaves any data behind.
    let advice = match (entry.certain, Holds::of(&entry.resource_type)) {
        (false, _) => {
            "If it comes to that, the update rolls back and the resource stays.".to_owned()
        }
        (true, Holds::Nothing) => format!("Change `{property}` too, or remove it."),
        (true, Holds::Data | Holds::Unknown) => {
            "To keep it and its data, undo that change. Under another name it would start empty."
                .to_owned()
        }
    };
    let name = is.properties.get(property)?;
    let message = format!(
        "`{address}` {} replaced{cause} under the same name, `{}`, and CloudFormation cannot \
         update a stack when a custom-named resource requires replacing. {advice}",
        if entry.certain { "is" } else { "may be" },
        name.value
    );
    let problem = if entry.certain && is_unique {
        Problem::error(message)
    } else {
        Problem::warning(message)
    };
    Some(problem.at(&is.file, name.line))
}

fn keeps(before: &Resource, after: &Resource, property: &str) -> bool {
    let names = before.property(property).zip(after.property(property));
    names.is_some_and(|(was, is)| {
        is.text() != Some("") && compare(was, is, &|_| Differs::No) == Differs::No
    })
}
