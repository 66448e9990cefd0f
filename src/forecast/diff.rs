//! The entries of a change, spread through references until nothing more moves.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::compare::{Differs, compare_options};
use super::documented::Documented;
use super::rules::{deletion_fate, replacement_fate, replaces};
use crate::catalog::{NESTED_STACK, Schemas, is_custom};
use crate::model::{Action, Address, Entry};
use crate::template::{EvaluatedStack, Lookup, Origin, Property, Resource, Value, ssm_references};

/// The comparison of two evaluated stacks, with the entries found so far.
pub(super) struct Diff<'a> {
    before: &'a EvaluatedStack,
    after: &'a EvaluatedStack,
    schemas: &'a Schemas,
    stack_tags_differ: bool,
    /// The stack is updated at all. CloudFormation then also visits every nested stack, and reads
    /// `{{resolve:ssm:…}}` again.
    pub stirred: bool,
    entries: BTreeMap<&'a Address, Entry>,
}

/// What differs in one resource, by attribute.
#[derive(Default)]
struct Edits {
    changed: BTreeMap<String, Differs>,
    forcing: BTreeMap<String, Differs>,
}

impl Edits {
    fn note(&mut self, attribute: &str, changed: Differs, forcing: Differs) {
        for (map, differs) in [(&mut self.changed, changed), (&mut self.forcing, forcing)] {
            if differs != Differs::No {
                let known = map.entry(attribute.to_owned()).or_insert(differs);
                *known = differs.max(*known);
            }
        }
    }
}

impl<'a> Diff<'a> {
    pub fn of(
        before: &'a EvaluatedStack,
        after: &'a EvaluatedStack,
        schemas: &'a Schemas,
        stack_tags_differ: bool,
    ) -> Self {
        let mut diff = Self {
            before,
            after,
            schemas,
            stack_tags_differ,
            stirred: false,
            entries: BTreeMap::new(),
        };
        diff.settle();
        diff.stirred =
            !diff.entries.is_empty() || stack_tags_differ || diff.inputs_or_outputs_differ();
        if diff.stirred {
            diff.settle();
        }
        diff
    }

    pub fn into_entries(self) -> Vec<Entry> {
        self.entries.into_values().collect()
    }

    fn inputs_or_outputs_differ(&self) -> bool {
        let (was, is) = (&self.before.outputs, &self.after.outputs);
        let differs = |was, is| compare_options(was, is, &|_| Differs::No) != Differs::No;
        let mut parameters =
            self.after.inputs.keys().filter(|it| matches!(it, Origin::Parameter(_)));
        parameters.any(|it| self.input_moves(it))
            || !was.keys().eq(is.keys())
            || was.values().zip(is.values()).any(|(was, is)| {
                differs(Some(&was.value), Some(&is.value))
                    || differs(was.export.as_ref(), is.export.as_ref())
            })
    }

    fn settle(&mut self) {
        let readers = self.readers();
        let addresses = self.before.resources.keys().chain(self.after.resources.keys());
        let mut pending: BTreeSet<&Address> = addresses.collect();
        while let Some(address) = pending.pop_first() {
            let Some(entry) = self.entry(address) else { continue };
            let reach = |entry: &Entry| (entry.action, entry.certain);
            let spreads = self.entries.get(address).map(reach) != Some(reach(&entry));
            self.entries.insert(address, entry);
            if spreads {
                pending.extend(readers.get(address).into_iter().flatten());
            }
        }
    }

    /// For each resource, those whose entries depend on its own.
    fn readers(&self) -> HashMap<&'a Address, BTreeSet<&'a Address>> {
        let mut readers: HashMap<_, BTreeSet<_>> = HashMap::new();
        for (address, resource) in &self.after.resources {
            let inherited = address
                .ancestors()
                .filter_map(|it| self.after.resources.get(&it)?.properties.get("Tags"));
            let properties = resource.properties.values().chain(resource.attributes.values());
            let reads = properties.chain(inherited).flat_map(|property| &property.reads);
            let condition = resource.condition.iter().flat_map(|it| it.unknowns());
            for read in reads.chain(condition.map(|it| &it.origin)).filter_map(Origin::resource) {
                readers.entry(read).or_default().insert(address);
            }
        }
        readers
    }

    /// CloudFormation does not know which attributes an update leaves alone, so it lists every
    /// resource that reads one.
    fn moves(&self, origin: &Origin) -> Differs {
        let Some(entry) = origin.resource().and_then(|it| self.entries.get(it)) else {
            return Differs::No;
        };
        match (entry.action, origin) {
            (Action::Update, Origin::Ref(_)) if !entry.may(Action::Create) => Differs::No,
            (Action::Replace | Action::Create, _) if entry.certain => Differs::Yes,
            _ => Differs::Maybe,
        }
    }

    fn input_moves(&self, origin: &Origin) -> bool {
        let (was, is) = (self.before.inputs.get(origin), self.after.inputs.get(origin));
        was.is_some() && compare_options(was, is, &|_| Differs::No) != Differs::No
    }

    fn entry(&self, address: &Address) -> Option<Entry> {
        let (before, after) =
            match (self.before.resources.get(address), self.after.resources.get(address)) {
                (Some(before), Some(after)) => (before, after),
                (Some(before), None) => return Some(removal(address, before)),
                (None, after) => {
                    let entry = Entry::new(address.clone(), &after?.resource_type, Action::Create);
                    return Some(Entry { certain: after?.condition.is_none(), ..entry });
                }
            };
        let edits = self.edits(address, before, after);
        let (changed, forced) = (
            Differs::worst(edits.changed.values().copied()),
            Differs::worst(edits.forcing.values().copied()),
        );
        let (was, is) = (before.condition.as_ref(), after.condition.as_ref());
        let may_flip = compare_options(was, is, &|origin| self.moves(origin)) != Differs::No;
        let certain = was.is_none()
            && is.is_none()
            && (forced == Differs::Yes || (forced, changed) == (Differs::No, Differs::Yes));
        let mut actions: BTreeSet<Action> = [
            (Action::Create, may_flip && was.is_some()),
            (Action::Update, changed != Differs::No && forced != Differs::Yes),
            (Action::Replace, forced != Differs::No),
            (Action::Delete, may_flip && is.is_some()),
        ]
        .into_iter()
        .filter_map(|(action, possible)| possible.then_some(action))
        .collect();
        let fates = [
            actions.contains(&Action::Replace).then(|| replacement_fate(after)),
            actions.contains(&Action::Delete).then(|| deletion_fate(before)),
        ];
        let entry = Entry::new(address.clone(), &after.resource_type, actions.pop_last()?);
        Some(Entry {
            certain,
            attributes: edits.changed.into_keys().collect(),
            milder: actions,
            forced_by: edits.forcing.into_keys().collect(),
            fate: fates.into_iter().flatten().max(),
            ..entry
        })
    }

    fn edits(&self, address: &Address, before: &Resource, after: &Resource) -> Edits {
        let mut edits = Edits::default();
        let resource_type = after.resource_type.as_str();
        if before.resource_type != resource_type {
            edits.note("Type", Differs::Yes, Differs::Yes);
        }
        let schema = self.schemas.get(resource_type).filter(|_| !is_custom(resource_type));
        for name in BTreeSet::from_iter(before.properties.keys().chain(after.properties.keys())) {
            let changed = self.differs(before.properties.get(name), after.properties.get(name));
            if changed != Differs::No {
                let differs_at = |path: &[&str]| {
                    let at = |it: &Resource| it.property(name).map(|value| value.at_path(path));
                    compare_options(at(before).as_ref(), at(after).as_ref(), &|it| self.moves(it))
                };
                let (sides, moves) = (Some((before, after)), &|it: &Origin| self.moves(it));
                let undeclared = Documented { resource_type, sides, moves }.may_replace(name);
                let forcing = replaces(schema, name, changed, differs_at);
                edits.note(name, changed, forcing.max(Differs::maybe(undeclared)));
            }
        }
        for name in before.attributes.keys().chain(after.attributes.keys()) {
            let changed = self.differs(before.attributes.get(name), after.attributes.get(name));
            edits.note(name, changed, Differs::No);
        }
        let retagged = self.inherited_tags(address);
        let is_untagged = is_custom(resource_type)
            || resource_type.starts_with("AWS::CloudFormation::WaitCondition");
        if retagged != Differs::No && !is_untagged {
            let changed =
                if schema.is_some_and(|it| it.taggable) { retagged } else { Differs::Maybe };
            let fixed = schema
                .is_none_or(|it| it.taggable && (!it.updatable || it.create_only.contains("Tags")));
            edits.note("Tags", changed, Differs::maybe(fixed));
        }
        if self.stirred && resource_type == NESTED_STACK {
            edits.note("Properties", Differs::Maybe, Differs::No);
        }
        edits
    }

    /// Beyond the value itself, a change set goes by what a property refers to.
    fn differs(&self, before: Option<&Property>, after: Option<&Property>) -> Differs {
        let values =
            compare_options(before.map(|it| &it.value), after.map(|it| &it.value), &|it| {
                self.moves(it)
            });
        let (Differs::No, Some(before), Some(after)) = (values, before, after) else {
            return values;
        };
        let refers_to_a_change = after.references.iter().any(|origin| match origin {
            Origin::Parameter(_) => self.input_moves(origin),
            _ => self.moves(origin) != Differs::No,
        });
        // Imports are read only while executing, so to swap one for an equal value is a change.
        let is_import = |it: &&Origin| {
            matches!(it, Origin::Lookup(Lookup::Export(_) | Lookup::StackOutput { .. }))
        };
        let swapped = !before
            .references
            .iter()
            .filter(is_import)
            .eq(after.references.iter().filter(is_import));
        let reread = self.stirred
            && after.value.any(&mut |value| {
                ssm_references(value.expose().unwrap_or_default()).any(|name| {
                    let origin = Origin::Lookup(Lookup::Ssm(name.to_owned()));
                    // A value that nobody looked up is no sign of a change.
                    let is_told = |it: &Value| it.unknowns().iter().all(|it| it.from.is_some());
                    self.input_moves(&origin) && self.after.inputs.get(&origin).is_some_and(is_told)
                })
            });
        Differs::maybe(refers_to_a_change || swapped || reread)
    }

    /// The tags of the root stack, and of each nested stack on the way down.
    fn inherited_tags(&self, address: &Address) -> Differs {
        let tags = |stack: &'a EvaluatedStack, parent: &Address| {
            stack.resources.get(parent)?.properties.get("Tags")
        };
        let parents = address
            .ancestors()
            .map(|it| self.differs(tags(self.before, &it), tags(self.after, &it)));
        Differs::worst(parents).max(Differs::surely(self.stack_tags_differ))
    }
}

pub(super) fn removal(address: &Address, resource: &Resource) -> Entry {
    Entry {
        certain: resource.condition.is_none(),
        fate: Some(deletion_fate(resource)),
        ..Entry::new(address.clone(), &resource.resource_type, Action::Delete)
    }
}
