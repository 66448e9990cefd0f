//! Both sides of a change, and each resource's values on them.
//!
//! The evaluator comes first: it knows what is secret, and the values view shows the old value of
//! an attribute that is about to move. The values view fills in what the evaluator cannot know.

use super::Reported;
use super::tree::{Fields, ValueTree};
use crate::catalog::cdk;
use crate::forecast::Movement;
use crate::masking::{MaskedSide, Reach};
use crate::model::{Action, Address, Entry};
use crate::template::{Origin, Resource, StackInputs, Unknown};

/// Both sides of a change, with what happens to each resource.
pub struct Sides<'a> {
    pub before: Option<MaskedSide>,
    pub after: Option<MaskedSide>,
    movement: Movement<'a>,
    reach: Reach,
}

/// A resource before and after. A side on which it does not exist is empty.
#[derive(Default, Clone)]
pub struct Pair {
    pub before: Fields,
    pub after: Fields,
}

impl<'a> Sides<'a> {
    pub fn new(
        before: Option<&StackInputs>,
        after: Option<&StackInputs>,
        movement: Movement<'a>,
    ) -> Self {
        Self {
            before: before.map(|side| MaskedSide::new(side, after)),
            after: after.map(|side| MaskedSide::new(side, before)),
            movement,
            reach: before.into_iter().chain(after).map(Reach::of).max().unwrap_or(Reach::Nowhere),
        }
    }

    /// Returns what the change does to the resource at an address.
    pub fn action(&self, address: &Address) -> Option<Action> {
        self.movement.entry(address).map(|entry| entry.action)
    }

    /// Whether the change may give a `Ref` or an attribute another value.
    pub fn moves(&self, origin: &Origin) -> bool {
        self.movement.moves(origin)
    }

    /// Returns an entry's values, or `None` where neither source has the resource.
    pub fn pair(&self, entry: &Entry, reported: Option<&Reported>) -> Option<Pair> {
        let evaluated = self.evaluated(entry);
        let reported = self.reported(entry, reported);
        if self.is_faithful() { evaluated.or(reported) } else { reported.or(evaluated) }
    }

    fn is_faithful(&self) -> bool {
        self.before.iter().chain(&self.after).all(|side| side.faithful)
    }

    fn evaluated(&self, entry: &Entry) -> Option<Pair> {
        let moves = |unknown: &Unknown| unknown.moves || self.moves(&unknown.origin);
        let mut pair = Pair::default();
        if had(entry) {
            let resource = self.before.as_ref()?.resource(entry)?;
            pair.before = self.fields(entry, resource, &|_| false);
        }
        if entry.action != Action::Delete {
            pair.after = self.fields(entry, self.after.as_ref()?.resource(entry)?, &moves);
        }
        Some(pair)
    }

    fn fields(
        &self,
        entry: &Entry,
        resource: &Resource,
        moves: &impl Fn(&Unknown) -> bool,
    ) -> Fields {
        let all = resource.properties.iter().chain(&resource.attributes);
        let mut fields: Fields = all
            .map(|(name, it)| (name.clone(), ValueTree::evaluated(&it.value, moves).readable(name)))
            .collect();
        self.mask_child_parameters(entry, &mut fields);
        without_cdk_keys(fields)
    }

    fn mask_child_parameters(&self, entry: &Entry, fields: &mut Fields) {
        let Some(passed) = fields.get_mut("Parameters") else { return };
        let sides = self.before.iter().chain(&self.after);
        for name in sides.flat_map(|side| side.child_secrets(&entry.address)) {
            match &mut *passed {
                ValueTree::Map(values) => {
                    values.entry(name.to_owned()).and_modify(|value| *value = value.mask());
                }
                whole => *whole = whole.mask(),
            }
        }
    }

    /// The values view, with each property that may hold a secret masked whole.
    pub fn reported(&self, entry: &Entry, reported: Option<&Reported>) -> Option<Pair> {
        let reported = reported?;
        let read = |context: &Option<serde_json::Value>| {
            let ValueTree::Map(mut fields) = ValueTree::reported(context.as_ref()?) else {
                return None;
            };
            if let Some(ValueTree::Map(properties)) = fields.remove("Properties") {
                fields.extend(properties);
            }
            for (name, tree) in &mut fields {
                if self.may_hold_secret(entry, name) {
                    *tree = tree.mask();
                }
            }
            self.mask_child_parameters(entry, &mut fields);
            Some(without_cdk_keys(fields))
        };
        let mut pair = Pair::default();
        if had(entry) {
            pair.before = read(&reported.before)?;
        }
        if entry.action != Action::Delete {
            pair.after = read(&reported.after)?;
        }
        Some(pair)
    }

    fn may_hold_secret(&self, entry: &Entry, name: &str) -> bool {
        let wanted = [(&self.before, had(entry)), (&self.after, entry.action != Action::Delete)];
        wanted.into_iter().filter(|(_, exists)| *exists).any(|(side, _)| {
            // Nothing is known of the secrets of a template that could not be read.
            side.as_ref().is_none_or(|side| side.may_hold_secret(entry, name, self.reach))
        })
    }
}

/// Drops the plain values that CDK keeps in `Metadata` for its own use.
fn without_cdk_keys(mut fields: Fields) -> Fields {
    if let Some(ValueTree::Map(metadata)) = fields.get_mut("Metadata") {
        let had_keys = !metadata.is_empty();
        metadata.retain(|key, it| !(cdk::is_own_key(key) && matches!(it, ValueTree::Text(_))));
        if had_keys && metadata.is_empty() {
            fields.remove("Metadata");
        }
    }
    fields
}

fn had(entry: &Entry) -> bool {
    entry.action >= Action::Update
}

impl Pair {
    /// Keeps only what CloudFormation lists as changing, with the values view's help where that
    /// says more.
    pub fn listed(mut self, entry: &Entry, reported: Option<Self>) -> Self {
        if !entry.attributes.is_empty() && !entry.attributes.contains("Properties") {
            self.before.retain(|name, _| entry.attributes.contains(name));
            self.after.retain(|name, _| entry.attributes.contains(name));
        }
        let Some(mut reported) = reported else { return self };
        for name in &entry.attributes {
            let (Some(was), Some(is)) = (reported.before.remove(name), reported.after.remove(name))
            else {
                continue;
            };
            let ours = (self.before.get(name), self.after.get(name));
            let is_silent = match ours {
                (Some(before), Some(after)) => before.stays(after),
                (before, after) => before.is_none() && after.is_none(),
            };
            if is_silent {
                self.before.insert(name.clone(), was);
                self.after.insert(name.clone(), is);
            } else if matches!(
                (ours.0, &was),
                (Some(ValueTree::Pending { .. }), ValueTree::Text(_))
            ) {
                self.before.insert(name.clone(), was);
            }
        }
        self
    }
}
