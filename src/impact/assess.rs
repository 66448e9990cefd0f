//! The assessment of each entry of a change.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{protections, stack_sets};
use crate::catalog::{Effect, Fact, Holds, STACK_SET, Schemas, cdk, is_custom};
use crate::forecast::{Movement, Prover, is_cluster_member};
use crate::model::impact::{Assessment, Behaviour, Impact, Impacts, Remainder};
use crate::model::{Action, Address, Entry, OPEN_HASH};
use crate::template::{EvaluatedStack, Resource, StackInputs};

/// Assesses a change's entries, whether they are a change set's or a forecast's. A side is `None`
/// where there is no such template. `expanded` is the deployed side after its transforms.
pub fn assess([before, after, expanded]: [Option<&StackInputs>; 3], entries: &[Entry]) -> Impacts {
    let stack_tags_differ = before.map(|it| &it.tags) != after.map(|it| &it.tags);
    let [before, after, expanded] =
        [before, after, expanded].map(|side| side.map(StackInputs::evaluate).unwrap_or_default());
    let prover = Prover { before: &before, after: &after, stack_tags_differ };
    let mut impacts = of_resources(&prover, &expanded, entries);

    let (expected, schemas) = (impacts.expected(entries), Schemas::default());
    let movement = Movement::new(&after, &expected, &schemas);
    let is_edited = |it: &&Entry| it.resource_type == STACK_SET && it.may(Action::Update);
    for entry in expected.iter().filter(is_edited) {
        let assess =
            |prover: &Prover, entries: &[Entry]| of_resources(prover, prover.before, entries);
        let change = stack_sets::change(entry, prover.sides(entry), &movement, assess);
        impacts.entries.entry(entry.address.clone()).or_default().stack_set = change;
    }
    impacts
}

/// Assesses the entries, without looking into stack sets.
fn of_resources(prover: &Prover, deployed: &EvaluatedStack, entries: &[Entry]) -> Impacts {
    let proved = prover.narrow(entries, |_| false);
    let real = proved.iter().zip(entries).filter_map(|(left, entry)| left.of(entry));
    let schemas = Schemas::default();
    let movement = Movement::new(prover.after, real, &schemas);
    let keeps_provider = |entry: &Entry| keeps_provider(prover, &movement, entry);
    let documented = prover.narrow(entries, |entry| {
        let kind = &entry.resource_type;
        Holds::of(kind) != Holds::Unknown && (!is_custom(kind) || keeps_provider(entry))
    });
    let real = documented.iter().zip(entries).filter_map(|(left, entry)| left.of(entry));
    let settled = Movement::new(prover.after, real, &schemas);

    let mut assessments = BTreeMap::new();
    for (entry, proved, documented) in itertools::izip!(entries, &proved, &documented) {
        let is_known = !is_custom(&entry.resource_type) || keeps_provider(entry);
        let behaviour = documented.of(entry).filter(|_| is_known);
        // Only here, so that whatever reads it still counts as changing.
        let is_noise = entry.resource_type == cdk::ANALYTICS;
        let [proved, documented] =
            [proved, documented].map(|it| if is_noise { &Remainder::Nothing } else { it });
        let assessment = Assessment {
            proved: proved.clone(),
            documented: documented.clone(),
            behaviour: behaviour.and_then(|entry| prover.behaviour(entry, &settled)),
            in_cluster: deployed.resources.get(&entry.address).is_some_and(is_cluster_member),
            keeps_provider: keeps_provider(entry),
            unprotects: if is_noise { Vec::new() } else { protections::of_resource(prover, entry) },
            is_unwritten: prover.sides(entry).is_none(),
            ..Assessment::default()
        };
        assessments.insert(entry.address.clone(), assessment);
    }
    for (old, new, row) in new_versions(prover, entries) {
        for (address, other) in [(old, new), (new, old)] {
            let assessment = assessments.entry(address.clone()).or_default();
            let (lead, detail) = (row.lead.to_owned(), row.detail.to_owned());
            assessment.behaviour = Some(Behaviour { impact: Impact::Routine, lead, detail });
            assessment.counterpart = Some(other.clone());
        }
    }
    Impacts { entries: assessments, ..Impacts::default() }
}

/// Whether a custom resource is served by a function of its own stack that stays as it is, or goes
/// with it. Otherwise its type's name says nothing of what it does.
fn keeps_provider(prover: &Prover, movement: &Movement, entry: &Entry) -> bool {
    let [was, is] = [prover.before, prover.after].map(|stack| {
        let resource = stack.resources.get(&entry.address).filter(|_| stack.is_as_written());
        resource?.property("ServiceToken")
    });
    let Some(token) = was.filter(|was| is.map_or(entry.action == Action::Delete, |is| is == *was))
    else {
        return false;
    };
    let providers = Vec::from_iter(token.unknowns().into_iter().map(|it| it.origin.resource()));
    let stays =
        |provider: &Address| movement.entry(provider).is_none_or(|it| it.action == Action::Delete);
    is_custom(&entry.resource_type)
        && !providers.is_empty()
        && providers.into_iter().all(|provider| provider.is_some_and(stays))
}

/// Whether two resources of a type with hashed ids are versions of one thing. What a transform
/// makes is not in the templates, but its ids are the transform's own.
fn is_one_series(prover: &Prover, [old, new]: [&Address; 2], row: &Fact) -> bool {
    let owner = |resource: &Resource| {
        let named = resource.properties.iter().find(|(name, _)| row.is_about(name));
        named.map(|(_, property)| property.value.clone())
    };
    let was = prover.before.resources.get(old).and_then(owner);
    match (was, prover.after.resources.get(new).and_then(owner)) {
        (None, None) => {
            let stems = [old, new].map(|id| id.trim_end_matches(|it: char| it.is_ascii_hexdigit()));
            stems[0] == stems[1] || new.stands_for(old)
        }
        (was, is) => was == is,
    }
}

/// Pairs each deleted resource that tools name by a hash with the new version of the same thing
/// whose logical id starts most like its own.
fn new_versions<'e>(
    prover: &Prover,
    entries: &'e [Entry],
) -> Vec<(&'e Address, &'e Address, &'static Fact)> {
    let with = |action| entries.iter().filter(move |it| it.action == action);
    let mut candidates = Vec::new();
    for old in with(Action::Delete) {
        let Some(row) = Fact::of(&old.resource_type).find(|row| row.effect == Effect::HashedId)
        else {
            continue;
        };
        let parent = old.address.parent();
        for new in with(Action::Create).filter(|new| new.resource_type == old.resource_type) {
            let shared = old.address.bytes().zip(new.address.bytes()).take_while(|(a, b)| a == b);
            // The hash is the end of the id, so at least a word comes before it.
            let shared = shared.count().saturating_sub(parent.len());
            let has_same_stem =
                old.address.with_open_hash().is_some_and(|it| it.stands_for(&new.address));
            // Where the hash is open, the two happen together or not at all.
            let is_open = has_same_stem && new.address.ends_with(OPEN_HASH);
            if (shared >= "Layer".len() || has_same_stem)
                && ((old.certain && new.certain) || is_open)
                && new.address.parent() == parent
                && is_one_series(prover, [&old.address, &new.address], row)
            {
                candidates.push((Reverse(shared), &old.address, &new.address, row));
            }
        }
    }
    candidates.sort_by_key(|(shared, ..)| *shared);
    let mut taken = BTreeSet::new();
    candidates.retain(|(_, old, new, _)| {
        !taken.contains(old) && !taken.contains(new) && taken.insert(*old) && taken.insert(*new)
    });
    candidates.into_iter().map(|(_, old, new, row)| (old, new, row)).collect()
}
