//! The promise that nothing runs unapproved, as one pure function.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Address, Entry, EntrySource, Fate, Input, Operation, Provenance, Spec, ValueHash, ValueOrigin,
};

/// One way in which a plan goes beyond what was approved, as a sentence. It never holds a value.
pub type Difference = String;

/// Checks that an approval of `approved` extends to `now`.
///
/// It does when the two are equal. It also does when `approved` is a forecast, everything else
/// that the digest binds is unchanged, each entry of `now` is within the forecast, and each hole
/// is still open, or was read from the source that it names and holds a value in `trusted`: the
/// values that approved applies left ([`super::Outcome::values`]).
pub fn covers(
    approved: &Spec,
    now: &Spec,
    provenance: &Provenance,
    trusted: &BTreeSet<ValueHash>,
) -> Result<(), Vec<Difference>> {
    if now == approved {
        return Ok(());
    }
    // Every field is named, so that a new one cannot be left out of the comparison.
    let Spec {
        stack,
        operation,
        deployed,
        template,
        parameters,
        lookups,
        settings,
        source,
        entries,
        outputs,
    } = approved;

    // Once the failed stack is deleted, creating it is the rest of what was approved.
    let cleared = *operation == Operation::Recreate && now.deployed.is_none();
    let same_operation = match (*operation, now.operation) {
        (Operation::Recreate, Operation::Create) => true,
        (Operation::Update, Operation::Nothing | Operation::Settings) => approved.has_holes(),
        (was, is) => was == is,
    };
    let frame = [
        (*stack != now.stack, "it is another stack, account or region"),
        (*deployed != now.deployed && !cleared, "the deployed stack changed"),
        (*template != now.template, "the template or one of its files changed"),
        (*settings != now.settings, "the stack's tags, role or other settings changed"),
        (!same_operation, "it would do something else to the stack as a whole"),
    ];
    let frame = frame.into_iter().filter(|(differs, _)| *differs);
    let mut differences: Vec<_> = frame.map(|(_, what)| what.to_owned()).collect();

    // Where nothing is executed, no value reaches the stack.
    let is_trusted = |value: &ValueHash| trusted.contains(value) || !now.has_changes();
    // An input that is no longer read is no difference: a filled hole can switch a branch off.
    let parameter = |name: &str, was, is| {
        let how = input_difference(was, is, provenance.parameters.get(name), is_trusted)?;
        Some(format!("parameter `{name}` {how}"))
    };
    for (name, is) in &now.parameters {
        match (parameters.get(name), is) {
            (Some(Input::List(were)), Input::List(are)) if were.len() == are.len() => {
                differences.extend(were.iter().zip(are).enumerate().filter_map(
                    |(at, (was, is))| parameter(&Provenance::item_key(name, at), Some(was), is),
                ));
            }
            (was, is) => differences.extend(parameter(name, was, is)),
        }
    }
    differences.extend(now.lookups.iter().filter_map(|(key, is)| {
        let how = input_difference(lookups.get(key), is, provenance.lookups.get(key), is_trusted)?;
        Some(format!("the value of `{}` {how}", key.as_ref()))
    }));

    match (source, now.source) {
        (EntrySource::ChangeSet, _) => {
            differences.extend(unequal_entries(entries, &now.entries));
            if *outputs != now.outputs {
                differences.push("its outputs would change in another way".to_owned());
            }
        }
        (EntrySource::Forecast | EntrySource::None, _) if !now.has_changes() => {}
        (EntrySource::None, EntrySource::None) => {}
        (EntrySource::None, EntrySource::Forecast | EntrySource::ChangeSet) => {
            differences.push("its changes could not be listed when it was approved".to_owned());
        }
        (EntrySource::Forecast, EntrySource::None) => {
            differences.push("its changes can no longer be listed".to_owned());
        }
        (EntrySource::Forecast, EntrySource::Forecast | EntrySource::ChangeSet) => {
            differences.extend(breaches(entries, &now.entries));
        }
    }
    if differences.is_empty() { Ok(()) } else { Err(differences) }
}

/// Says how one input goes beyond its approval, as the rest of a sentence about it.
fn input_difference(
    approved: Option<&Input>,
    now: &Input,
    origin: Option<&ValueOrigin>,
    is_trusted: impl Fn(&ValueHash) -> bool,
) -> Option<String> {
    match (approved, now) {
        (Some(was), _) if was == now => None,
        (Some(Input::Hole(hole)), Input::Known(_) | Input::Masked(_)) => {
            let (from, name) = (&hole.from, hole.reads.name());
            match origin.filter(|origin| origin.source == *hole) {
                None => Some(format!("no longer comes from `{name}` of `{from}`")),
                Some(origin) if is_trusted(&origin.value) => None,
                Some(_) => {
                    Some(format!("comes from `{from}`, and is not as an approved apply left it"))
                }
            }
        }
        _ => Some("changed".to_owned()),
    }
}

fn by_address(entries: &[Entry]) -> BTreeMap<&Address, &Entry> {
    entries.iter().map(|entry| (&entry.address, entry)).collect()
}

fn unequal_entries(approved: &[Entry], now: &[Entry]) -> Vec<Difference> {
    let (was, is) = (by_address(approved), by_address(now));
    let addresses: BTreeSet<&Address> = was.keys().chain(is.keys()).copied().collect();
    let difference = |address: &Address| match (was.get(address), is.get(address)) {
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
    let mut forecast = by_address(forecast);
    // An entry whose hash is open stands for one resource, and no more.
    let mut take = |address: &Address| {
        forecast.remove(address).or_else(|| forecast.remove(&address.with_open_hash()?))
    };
    actual.iter().filter_map(|entry| breach(take(&entry.address), entry)).collect()
}

fn breach(forecast: Option<&Entry>, actual: &Entry) -> Option<Difference> {
    // Every field is named, as in `covers`. Being surer than the forecast is no breach, and what
    // forces a replacement is among the attributes.
    let Entry {
        address,
        resource_type,
        action,
        certain: _,
        attributes,
        milder,
        forced_by: _,
        fate,
        opaque,
    } = actual;
    let Some(forecast) = forecast.filter(|entry| entry.resource_type == *resource_type) else {
        return Some(format!("it would {action} `{address}`, which the forecast did not list"));
    };
    // An update is less than a replacement, whether or not the forecast thought it possible.
    let allowed = |action| {
        forecast.may(action)
            || (action == super::Action::Update && forecast.may(super::Action::Replace))
    };
    if let Some(beyond) = milder.iter().chain([action]).rev().find(|action| !allowed(**action)) {
        return Some(format!(
            "it would {beyond} `{address}`, where the forecast said {}",
            forecast.action
        ));
    }
    if *opaque {
        return Some(format!("what it would do to `{address}` cannot be read"));
    }
    if let Some(attribute) = attributes.difference(&forecast.attributes).next() {
        return Some(format!(
            "it would change `{attribute}` of `{address}`, which the forecast did not name"
        ));
    }
    let worst = |fate: Option<Fate>| fate.unwrap_or(Fate::Deleted);
    (actual.destroys_or_replaces() && worst(*fate) > worst(forecast.fate))
        .then(|| format!("it would not keep the data of `{address}` as the forecast said"))
}

#[cfg(test)]
mod tests;
