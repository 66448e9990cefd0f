//! The promise that nothing runs unapproved, as one pure function.

use std::collections::{BTreeMap, BTreeSet};

use super::{Digest, Entry, Fate, Input, MemberPlan, Operation, Source, Spec};

/// One way in which a plan goes beyond what was approved, as a sentence. It never holds a value.
pub type Difference = String;

/// Checks that an approval of `approved` extends to `now`.
///
/// It does when the two are equal. It also does when `approved` is a forecast, everything else
/// that the digest binds is unchanged, each entry of `now` is within the forecast, and each hole
/// is still open or was filled from a stack whose state is in `trusted`: the states that approved
/// applies left behind ([`super::Outcome::state`]).
pub fn covers(
    approved: &Spec,
    now: &MemberPlan,
    trusted: &BTreeSet<Digest>,
) -> Result<(), Vec<Difference>> {
    let Some(spec) = &now.spec else {
        return Err(vec!["it could not be planned again".to_owned()]);
    };
    if spec == approved {
        return Ok(());
    }
    let mut differences = frame_differences(approved, spec);
    for (kind, was, is) in [
        ("parameter", &approved.parameters, &spec.parameters),
        ("the value of", &approved.lookups, &spec.lookups),
    ] {
        differences.extend(input_differences(kind, was, is, |from| {
            now.upstream_states.get(from).is_some_and(|state| trusted.contains(state))
        }));
    }
    differences.extend(effect_differences(approved, spec));
    if differences.is_empty() { Ok(()) } else { Err(differences) }
}

fn frame_differences(approved: &Spec, now: &Spec) -> Vec<Difference> {
    // Once the failed stack is deleted, creating it is the rest of what was approved.
    let cleared = approved.operation == Operation::Recreate && now.deployed.is_none();
    let same_operation = match (approved.operation, now.operation) {
        (Operation::Recreate, Operation::Create) => true,
        (Operation::Update, Operation::Nothing | Operation::Settings) => approved.has_holes(),
        (was, is) => was == is,
    };
    [
        (approved.stack != now.stack, "it is another stack, account or region"),
        (approved.deployed != now.deployed && !cleared, "the deployed stack changed"),
        (approved.template != now.template, "the template or one of its files changed"),
        (approved.settings != now.settings, "the stack's tags, role or other settings changed"),
        (!same_operation, "it would do something else to the stack as a whole"),
    ]
    .into_iter()
    .filter(|(differs, _)| *differs)
    .map(|(_, what)| what.to_owned())
    .collect()
}

/// An input that is no longer read is no difference: a filled hole can switch a branch off.
fn input_differences(
    kind: &str,
    approved: &BTreeMap<String, Input>,
    now: &BTreeMap<String, Input>,
    is_trusted: impl Fn(&super::MemberName) -> bool,
) -> Vec<Difference> {
    let difference = |(name, is): (&String, &Input)| match (approved.get(name), is) {
        (Some(was), _) if was == is => None,
        (Some(Input::Hole(hole)), Input::Known(_) | Input::Masked(_)) => (!is_trusted(&hole.from))
            .then(|| {
                format!(
                    "{kind} `{name}` comes from `{}`, which is not as an approved apply left it",
                    hole.from
                )
            }),
        _ => Some(format!("{kind} `{name}` changed")),
    };
    now.iter().filter_map(difference).collect()
}

fn effect_differences(approved: &Spec, now: &Spec) -> Vec<Difference> {
    match (approved.source, now.source) {
        (Source::ChangeSet, _) => {
            let mut differences = unequal_entries(&approved.entries, &now.entries);
            if approved.outputs != now.outputs {
                differences.push("its outputs would change in another way".to_owned());
            }
            differences
        }
        _ if !now.has_changes() => Vec::new(),
        (Source::None, Source::None) => Vec::new(),
        (Source::None, _) => {
            vec!["its changes could not be listed when it was approved".to_owned()]
        }
        (Source::Forecast, Source::None) => vec!["its changes can no longer be listed".to_owned()],
        (Source::Forecast, _) => breaches(&approved.entries, &now.entries),
    }
}

fn by_address(entries: &[Entry]) -> BTreeMap<&str, &Entry> {
    entries.iter().map(|entry| (entry.address.as_str(), entry)).collect()
}

fn unequal_entries(approved: &[Entry], now: &[Entry]) -> Vec<Difference> {
    let (was, is) = (by_address(approved), by_address(now));
    let addresses: BTreeSet<&str> = was.keys().chain(is.keys()).copied().collect();
    let difference = |address: &str| match (was.get(address), is.get(address)) {
        (None, Some(is)) => Some(format!("it would also {} `{address}`", is.action)),
        (Some(was), None) => Some(format!("it would no longer {} `{address}`", was.action)),
        (Some(was), Some(is)) if was.action != is.action => {
            Some(format!("it would {} `{address}`, not {} it", is.action, was.action))
        }
        (was, is) => (was != is).then(|| format!("it would change `{address}` in another way")),
    };
    addresses.into_iter().filter_map(difference).collect()
}

/// Lists what `actual` does beyond `forecast`. Doing less is no breach.
pub fn breaches(forecast: &[Entry], actual: &[Entry]) -> Vec<Difference> {
    let forecast = by_address(forecast);
    actual
        .iter()
        .filter_map(|entry| breach(forecast.get(entry.address.as_str()).copied(), entry))
        .collect()
}

fn breach(forecast: Option<&Entry>, actual: &Entry) -> Option<Difference> {
    let (address, action) = (&actual.address, actual.action);
    let Some(forecast) = forecast.filter(|entry| entry.resource_type == actual.resource_type)
    else {
        return Some(format!("it would {action} `{address}`, which the forecast did not list"));
    };
    // An update is less than a replacement, whether or not the forecast thought it possible.
    let allowed = |action| {
        forecast.may(action)
            || (action == super::Action::Update && forecast.may(super::Action::Replace))
    };
    if let Some(beyond) =
        actual.milder.iter().chain([&action]).rev().find(|action| !allowed(**action))
    {
        return Some(format!(
            "it would {beyond} `{address}`, where the forecast said {}",
            forecast.action
        ));
    }
    if actual.opaque {
        return Some(format!("what it would do to `{address}` cannot be read"));
    }
    if let Some(attribute) = actual.attributes.difference(&forecast.attributes).next() {
        return Some(format!(
            "it would change `{attribute}` of `{address}`, which the forecast did not name"
        ));
    }
    let worst = |entry: &Entry| entry.fate.unwrap_or(Fate::Deleted);
    (actual.destroys_or_replaces() && worst(actual) > worst(forecast))
        .then(|| format!("it would not keep the data of `{address}` as the forecast said"))
}

#[cfg(test)]
mod tests;
