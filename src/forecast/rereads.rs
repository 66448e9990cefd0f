//! What an update does because CloudFormation reads some values anew while it executes. A change
//! set compares only the references to them, so it lists none of this.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::compare::Differs;
use super::movement::is_fixed;
use super::rules::{replacement_fate, replaces};
use crate::catalog::{Schemas, is_custom};
use crate::model::{Action, Address, Entry, EntrySource, Fate};
use crate::template::{self, EvaluatedStack, GapKind, Lookup, Origin, Resource, Value};

/// Stands for a part of a text that is not known.
const GAP: &str = "\0";

/// A value that CloudFormation reads while it executes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reread {
    /// The latest version of an SSM parameter, secure or not, or another stack's output. Every
    /// update of the stack reads it.
    Of(Lookup),
    /// One of those, whose name is not known.
    Unnamed,
    /// A secret of Secrets Manager, which is read only when its reader is updated.
    Secret,
}

/// Everything in a value that is read anew. Another stack's output shows only while it is unknown.
pub fn rereads(value: &Value) -> Vec<Reread> {
    match value {
        Value::Concat(parts) => {
            let text: String = parts.iter().map(|part| part.expose().unwrap_or(GAP)).collect();
            let unknown = parts.iter().filter(|part| part.expose().is_none());
            unpinned_references(&text).chain(unknown.flat_map(rereads)).collect()
        }
        Value::Unknown(unknown) => match &unknown.origin {
            Origin::Lookup(lookup @ Lookup::StackOutput { .. }) => vec![Reread::Of(lookup.clone())],
            _ => Vec::new(),
        },
        Value::Call(function, _) if function == "Fn::GetStackOutput" => vec![Reread::Unnamed],
        _ => unpinned_references(value.expose().unwrap_or_default())
            .chain(value.children().flat_map(rereads))
            .collect(),
    }
}

/// The dynamic references in a text that name no version.
fn unpinned_references(text: &str) -> impl Iterator<Item = Reread> {
    template::dynamic_references(text).filter_map(|parts| {
        let is_version = |it: &str| it == GAP || it.parse::<u64>().is_ok();
        match parts[..] {
            ["secretsmanager", .., "SecretString", _, _, version] if !version.is_empty() => None,
            ["secretsmanager", ..] => Some(Reread::Secret),
            ["ssm" | "ssm-secure", _, .., version] if is_version(version) => None,
            ["ssm" | "ssm-secure", name] if !name.contains(GAP) => {
                Some(Reread::Of(Lookup::Ssm(name.to_owned())))
            }
            _ => Some(Reread::Unnamed),
        }
    })
}

/// A deployed stack, and the values that it would find changed if it read them again.
#[derive(Default)]
pub struct RereadingStack {
    pub deployed: Arc<EvaluatedStack>,
    /// Each value that may have moved, after the address of the stack that reads it.
    pub moved: BTreeSet<(Address, Reread)>,
}

impl RereadingStack {
    /// Everything that is read anew, after the address of the stack that reads it.
    pub fn all(&self) -> BTreeSet<(Address, Reread)> {
        let in_resources = self.deployed.resources.iter().flat_map(|(address, resource)| {
            let all = resource.properties.values().chain(resource.attributes.values());
            all.map(|it| (address.parent(), &it.value))
        });
        let in_outputs = self.deployed.outputs.values().map(|it| (Address::default(), &it.value));
        let each = |(stack, value): (Address, &Value)| {
            Vec::from_iter(rereads(value).into_iter().map(|it| (stack.clone(), it)))
        };
        in_resources.chain(in_outputs).flat_map(each).collect()
    }

    /// Adds what the moved values may do to the `entries` of an update, which stay sorted. Returns
    /// the addresses that this adds or makes worse.
    pub fn add_to(
        &self,
        entries: &mut Vec<Entry>,
        source: EntrySource,
        after: &EvaluatedStack,
        schemas: &Schemas,
    ) -> Vec<Address> {
        let mut listed: BTreeMap<_, _> =
            entries.drain(..).map(|it| (it.address.clone(), it)).collect();
        let is_believed = !after.gaps.iter().any(|gap| gap.kind == GapKind::Rewritten);
        let mut added = Vec::new();
        for (address, mut extra) in self.spread(schemas) {
            let is_gone = |it: &Entry| it.action == Action::Delete && it.certain;
            let mut holders = address.ancestors().chain([address.clone()]);
            if holders.any(|it| listed.get(&it).is_some_and(is_gone)) {
                continue;
            }
            // The policy that counts is the new template's.
            let has_new_policy =
                listed.get(address).is_some_and(|it| it.attributes.contains("UpdateReplacePolicy"));
            if has_new_policy && extra.fate.is_some() {
                let resource = after.resources.get(address).filter(|_| is_believed);
                extra.fate = Some(resource.map_or(Fate::Deleted, replacement_fate));
            }
            match listed.get_mut(address) {
                // Of a property that it lists, CloudFormation knows best what a change does.
                Some(entry)
                    if source == EntrySource::ChangeSet
                        && extra.attributes.is_subset(&entry.attributes) =>
                {
                    continue;
                }
                Some(entry) => widen(entry, extra),
                None => drop(listed.insert(address.to_owned(), extra)),
            }
            added.push(address.to_owned());
        }
        entries.extend(listed.into_values());
        added
    }

    /// The properties of a resource in which a new value of a secret would replace it.
    pub fn forced_by_secrets(&self, address: &Address, schemas: &Schemas) -> BTreeSet<String> {
        let has_secret = |value: &Value| rereads(value).contains(&Reread::Secret);
        let resource = self.deployed.resources.get(address);
        let entry = resource.and_then(|it| entry(address, it, schemas, &has_secret));
        entry.map(|entry| entry.forced_by).unwrap_or_default()
    }

    /// The entries of the readers of moved values, and of whatever reads those in turn.
    fn spread(&self, schemas: &Schemas) -> BTreeMap<&Address, Entry> {
        let mut dependents: HashMap<&Address, BTreeSet<&Address>> = HashMap::new();
        for (address, resource) in &self.deployed.resources {
            let all = resource.properties.values().chain(resource.attributes.values());
            for read in all.flat_map(|it| &it.reads).filter_map(Origin::resource) {
                dependents.entry(read).or_default().insert(address);
            }
        }
        let mut entries: BTreeMap<&Address, Entry> = BTreeMap::new();
        let mut pending = BTreeSet::from_iter(self.deployed.resources.keys());
        while let Some(address) = pending.pop_first() {
            let follows = |origin: &Origin| match (
                origin,
                origin.resource().and_then(|it| entries.get(it)),
            ) {
                (_, None) => false,
                (_, Some(source)) if source.destroys_or_replaces() => true,
                (Origin::Attribute(_, name), Some(source)) => !is_fixed(schemas, source, name),
                (_, Some(_)) => false,
            };
            let moves = |value: &Value| {
                let is_moved = |it| self.moved.contains(&(address.parent(), it));
                rereads(value).into_iter().any(is_moved)
                    || value.unknowns().iter().any(|it| follows(&it.origin))
            };
            if let Some(entry) = entry(address, &self.deployed.resources[address], schemas, &moves)
                && entries.get(address) != Some(&entry)
            {
                entries.insert(address, entry);
                pending.extend(dependents.get(address).into_iter().flatten());
            }
        }
        entries
    }
}

/// The uncertain entry of a resource in which the values that pass `moves` may change.
fn entry(
    address: &Address,
    resource: &Resource,
    schemas: &Schemas,
    moves: &dyn Fn(&Value) -> bool,
) -> Option<Entry> {
    let kind = resource.resource_type.as_str();
    let schema = schemas.get(kind).filter(|_| !is_custom(kind));
    let mut entry = Entry { certain: false, ..Entry::new(address.clone(), kind, Action::Update) };
    for (name, property) in resource.properties.iter().filter(|(_, it)| moves(&it.value)) {
        entry.attributes.insert(name.clone());
        let differs_at = |path: &[&str]| Differs::maybe(moves(&property.value.at_path(path)));
        if replaces(schema, name, Differs::Maybe, differs_at) != Differs::No {
            entry.forced_by.insert(name.clone());
        }
    }
    let attributes = resource.attributes.iter().filter(|(_, it)| moves(&it.value));
    entry.attributes.extend(attributes.map(|(name, _)| name.clone()));
    if !entry.forced_by.is_empty() {
        (entry.action, entry.milder) = (Action::Replace, [Action::Update].into());
        entry.fate = Some(replacement_fate(resource));
    }
    (!entry.attributes.is_empty()).then_some(entry)
}

/// Makes `entry` allow for `extra` as well.
pub(super) fn widen(entry: &mut Entry, extra: Entry) {
    if !(entry.certain && entry.action >= extra.action) {
        entry.milder.extend(extra.milder.into_iter().chain([extra.action, entry.action]));
        entry.action = entry.milder.pop_last().unwrap_or(extra.action);
        entry.certain = false;
    }
    entry.attributes.extend(extra.attributes);
    entry.forced_by.extend(extra.forced_by);
    entry.fate = entry.fate.max(extra.fate);
}
