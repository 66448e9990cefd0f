//! Sorting stacks into environments, each with one account, region and set of roles.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::names::{slug, take};
use super::stack::{DraftPlace, DraftStack, Notes};
use crate::config::account_of;
use crate::files;

pub const DEFAULT: &str = "default";
/// The environment of the stacks that nothing places, where others are placed.
pub const UNASSIGNED: &str = "unassigned";
/// With more service roles than this, an environment for each would be no help.
const MAX_SERVICE_ROLES: usize = 3;

/// Gives every stack the name of its environment. Those that differ in place get one each.
pub fn assign(stacks: &mut [DraftStack], notes: &mut Notes) {
    let is_named =
        stacks.iter().any(|it| it.environment.as_deref().is_some_and(|it| it != DEFAULT));
    let label = |it: &DraftStack| match (&it.environment, &it.place.region) {
        (Some(name), _) if !slug(name).is_empty() => slug(name),
        (_, Some(region)) if is_named => slug(region),
        _ => if is_named { UNASSIGNED } else { DEFAULT }.to_owned(),
    };
    let mut groups: BTreeMap<String, Vec<&mut DraftStack>> = BTreeMap::new();
    for stack in stacks.iter_mut() {
        groups.entry(label(stack)).or_default().push(stack);
    }
    let mut taken = BTreeSet::new();
    for (label, mut group) in groups {
        unify(&label, &mut group, notes);
        let places: BTreeSet<_> = group.iter().map(|it| it.place.clone()).collect();
        let names: BTreeMap<_, _> =
            places.iter().map(|it| (it, take(&name(&label, it, &places), &mut taken))).collect();
        for stack in group {
            stack.environment = Some(names[&stack.place].clone());
        }
    }
    set_apart(stacks, notes);
}

/// Environments that have a stack of the same name in one region are different accounts. Where the
/// files do not say which, each gets an id that is nobody's, so that a plan stops until it is replaced.
fn set_apart(stacks: &mut [DraftStack], notes: &mut Notes) {
    let has_account = |it: &DraftStack| {
        it.place.account.is_some()
            || it.place.service_role.as_deref().and_then(account_of).is_some()
    };
    let open = stacks.iter().filter(|it| it.name.is_some() && !has_account(it));
    let homes = open.map(|it| ((&it.name, &it.place.region, &it.place.profile), &it.environment));
    let clashes = homes.into_group_map().into_values().filter(|all| !all.iter().all_equal());
    let clashing: BTreeSet<_> = clashes.flatten().flatten().cloned().collect();
    for (number, name) in (1..).zip(clashing) {
        notes.needed.insert(format!("environment {name}: account, which is a stand-in"));
        for stack in stacks.iter_mut().filter(|it| it.environment.as_ref() == Some(&name)) {
            (stack.place.account, stack.place.is_stand_in) = (Some(format!("{number:012}")), true);
        }
    }
}

/// Fills in what a stack leaves open and the others agree on.
fn unify(label: &str, group: &mut [&mut DraftStack], notes: &mut Notes) {
    if group.iter().filter_map(|it| it.place.service_role.as_ref()).unique().count()
        > MAX_SERVICE_ROLES
    {
        notes.no_equivalent.insert(format!(
            "environment {label}: its stacks have many service roles, so it names none. Each stack keeps its own."
        ));
        group.iter_mut().for_each(|it| it.place.service_role = None);
    }
    let region = group.iter().filter_map(|it| it.place.region.clone()).all_equal_value().ok();
    let said = group.iter().map(|it| DraftPlace { service_role: None, ..it.place.clone() });
    let only = said.filter(|it| *it != DraftPlace::default()).all_equal_value().ok();
    for stack in group {
        if let Some(only) = only.clone().filter(|_| stack.place == DraftPlace::default()) {
            stack.place = only;
        }
        stack.place.region = stack.place.region.take().or(region.clone());
    }
}

/// The label, followed by what sets a place apart from the others that have it.
fn name(label: &str, place: &DraftPlace, all: &BTreeSet<DraftPlace>) -> String {
    let parts: [fn(&DraftPlace) -> Option<&str>; 3] = [
        |it| it.profile.as_deref().or(it.account.as_deref()),
        |it| it.region.as_deref(),
        |it| it.service_role.as_deref().map(files::file_name),
    ];
    let (mut name, mut alike) = (vec![label], all.iter().collect_vec());
    for part in parts {
        if !alike.iter().map(|it| part(it)).all_equal() {
            name.extend(part(place));
        }
        alike.retain(|it| part(it) == part(place));
    }
    let says_enough = name.len() > 1 && label == DEFAULT;
    slug(&name[usize::from(says_enough)..].iter().dedup().join("-"))
}
