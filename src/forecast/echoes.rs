//! What is left of a change set's entries once the values that cannot move are taken out.
//!
//! CloudFormation lists every reader of an attribute of a resource that is updated, and then every
//! reader of a resource that this may replace. Most of them read a value that stays, such as an ARN.

use super::compare::{Differs, compare_options};
use super::documented::Documented;
use super::movement::{Movement, says};
use super::placeholders::{may_move_unseen, placeholders};
use super::rereads::rereads;
use crate::catalog::{Effect, Fact, NESTED_STACK, Schema, Schemas};
use crate::model::impact::{Behaviour, Impact, Remainder};
use crate::model::{Action, Entry};
use crate::template::{EvaluatedStack, Lookup, Origin, Resource, Unknown, Value};

/// Both sides of a change, for proving what it leaves alone. It goes by the bundled schemas only, so
/// that a plan and its apply agree.
pub struct Prover<'a> {
    pub before: &'a EvaluatedStack,
    pub after: &'a EvaluatedStack,
    pub stack_tags_differ: bool,
}

impl Prover<'_> {
    /// Returns what is left of each entry, in their order. `may_settle` says for which entries the
    /// documentation is believed where CloudFormation says "conditional".
    pub fn narrow(&self, listed: &[Entry], may_settle: impl Fn(&Entry) -> bool) -> Vec<Remainder> {
        let (mut left, schemas) = (vec![Remainder::All; listed.len()], Schemas::default());
        // Each round rests only on what the one before has proved, so every round is sound.
        for _ in 0..=listed.len() {
            let expected = left.iter().zip(listed).filter_map(|(left, entry)| left.of(entry));
            let movement = Movement::new(self.after, expected, &schemas);
            let next = left.iter().zip(listed).map(|(left, entry)| match left {
                Remainder::Nothing => Remainder::Nothing,
                Remainder::All | Remainder::Part(_) => {
                    self.remainder(entry, &movement, may_settle(entry))
                }
            });
            let next = Vec::from_iter(next);
            if next == left {
                break;
            }
            left = next;
        }
        left
    }

    /// Returns what the documentation says of an entry, given all that the change does.
    pub fn behaviour(&self, entry: &Entry, movement: &Movement) -> Option<Behaviour> {
        let (resource_type, moves) = (&entry.resource_type, &|it: &Origin| moves(movement, it));
        let documented = Documented { resource_type, sides: self.sides(entry), moves };
        let by_design = |property: &str| {
            let mut rows = Fact::of(resource_type).filter(|row| row.effect == Effect::ByDesign);
            rows.find(|row| row.is_about(property) && documented.applies(row) == Differs::Yes)
        };
        let worst = |names: &mut dyn Iterator<Item = &String>| {
            let rows = names.filter_map(|name| documented.row(name));
            rows.max_by_key(|row| (row.effect, !row.lead.is_empty(), !row.detail.is_empty()))
        };
        let (impact, row) = match entry.action {
            Action::Replace if entry.forced_by.iter().all(|it| by_design(it).is_some()) => {
                (Impact::Routine, by_design(entry.forced_by.first().map_or("*", String::as_str))?)
            }
            Action::Replace => {
                let row = worst(&mut entry.forced_by.iter());
                (Impact::Replacement, row.filter(|row| row.effect >= Effect::MayReplace)?)
            }
            Action::Update => match worst(&mut entry.attributes.iter())? {
                row if row.effect == Effect::Interrupts => (Impact::Interruption, row),
                row if row.effect == Effect::InPlace && !row.lead.is_empty() => {
                    (Impact::Change, row)
                }
                _ => return None,
            },
            Action::Import | Action::Create | Action::Delete => return None,
        };
        Some(Behaviour { impact, lead: row.lead.to_owned(), detail: row.detail.to_owned() })
    }

    /// Returns an entry's resource before and after, if the templates say what it is.
    pub fn sides(&self, entry: &Entry) -> Option<(&Resource, &Resource)> {
        let [before, after] = [self.before, self.after].map(|stack| {
            let resource = stack.resources.get(&entry.address).filter(|_| stack.is_as_written());
            resource.filter(|resource| resource.resource_type == entry.resource_type)
        });
        before.zip(after)
    }

    fn remainder(&self, entry: &Entry, movement: &Movement, may_settle: bool) -> Remainder {
        let is_understood = match entry.action {
            Action::Update => entry.milder.is_empty(),
            Action::Replace => !entry.forced_by.is_empty() && !entry.may(Action::Create),
            Action::Import | Action::Create | Action::Delete => false,
        };
        let is_understood = is_understood && !entry.opaque && !entry.attributes.is_empty();
        let Some(sides) = self.sides(entry).filter(|_| is_understood) else {
            return Remainder::All;
        };
        let mut part = entry.clone();
        part.attributes.retain(|name| !self.stays(entry, name, sides, movement));
        part.forced_by.retain(|name| part.attributes.contains(name));
        if reads_a_hole(sides.1) || (entry.certain && entry.action == Action::Replace) {
            // Its action stands, so it only sheds what explains nothing.
            let left =
                if entry.action == Action::Replace { &part.forced_by } else { &part.attributes };
            let sheds = !left.is_empty() && part != *entry;
            return if sheds { Remainder::Part(Box::new(part)) } else { Remainder::All };
        }
        if part.attributes.is_empty() {
            return Remainder::Nothing;
        }
        let (resource_type, moves) = (&entry.resource_type, &|it: &Origin| moves(movement, it));
        let documented = Documented { resource_type, sides: Some(sides), moves };
        // What deletes first is gone before the update can be cancelled.
        let may_settle =
            may_settle && Schema::bundled(resource_type).is_none_or(|it| !it.deletes_first);
        let is_in_place =
            |name: &str| documented.row(name).is_some_and(|it| it.effect <= Effect::Interrupts);
        part.forced_by.retain(|name| !(may_settle && is_in_place(name)));
        if part.forced_by.is_empty() {
            let surely_differs = |name: &String| {
                let [was, is] = [sides.0, sides.1].map(|it| it.field(name).map(|it| &it.value));
                compare_options(was, is, moves) == Differs::Yes
            };
            part.certain |=
                sides.1.condition.is_none() && part.attributes.iter().any(surely_differs);
            (part.action, part.fate) = (Action::Update, None);
            part.milder.clear();
        }
        if part == *entry { Remainder::All } else { Remainder::Part(Box::new(part)) }
    }

    /// Whether a listed attribute provably keeps its value, and is listed only for what it reads.
    fn stays(
        &self,
        entry: &Entry,
        name: &str,
        (before, after): (&Resource, &Resource),
        movement: &Movement,
    ) -> bool {
        let address = &entry.address;
        if entry.resource_type == NESTED_STACK {
            let inside = format!("{address}/");
            let is_at_hand = self.after.resources.keys().any(|it| it.starts_with(&inside));
            if !is_at_hand || movement.has_entry_like(&inside, "") {
                return false;
            }
            // CloudFormation visits each nested stack, and lists that under this word.
            if name == "Properties" {
                return true;
            }
        }
        let is_retagged = |parent: &Entry| parent.attributes.contains("Tags");
        let mut parents = address.ancestors().filter_map(|it| movement.entry(&it));
        if name == "Tags" && (self.stack_tags_differ || parents.any(is_retagged)) {
            return false;
        }
        if name == "Metadata" && differs_only_for_cdk(before, after) {
            return true;
        }
        let (Some(was), Some(is)) = (before.field(name), after.field(name)) else { return false };
        let is_still = |Unknown { origin, .. }: &Unknown| match origin {
            Origin::Pseudo(name) => name != "AWS::NotificationARNs",
            _ => !movement.moves(origin),
        };
        // A mapping may give the same value for a parameter's new value as for its old one.
        let is_remapped = was.references == is.references
            && is.value.unknowns().is_empty()
            && is
                .references
                .iter()
                .all(|origin| matches!(origin, Origin::Parameter(_) | Origin::Pseudo(_)))
            && is
                .references
                .iter()
                .any(|it| self.before.inputs.get(it) != self.after.inputs.get(it));
        // An export that is in use cannot move, but a nested stack is given a placeholder for it.
        let is_imported = was.references == is.references
            && (placeholders(self.after, address, is).iter())
                .any(|origin| matches!(origin, Origin::Lookup(Lookup::Export(_))));
        was.value == is.value
            && !may_move_unseen(address, is)
            && (is_remapped
                || is_imported
                || is.references.iter().any(|origin| origin.resource().is_some()))
            && is.value.unknowns().into_iter().all(is_still)
            && rereads(&is.value).is_empty()
    }
}

/// Whether a resource's `Metadata` differs, and only in the keys that CDK writes for its own use.
fn differs_only_for_cdk(before: &Resource, after: &Resource) -> bool {
    let is_still = |value: &&Value| value.is_known() && rereads(value).is_empty();
    let authored = after.authored_metadata().filter(|it| it.values().all(is_still));
    before.attribute("Metadata") != after.attribute("Metadata")
        && authored.is_some()
        && authored == before.authored_metadata()
}

/// Whether anything about a resource rests on an input that is not known yet.
fn reads_a_hole(resource: &Resource) -> bool {
    let fields = resource.properties.values().chain(resource.attributes.values());
    let mut values = fields.map(|property| &property.value).chain(&resource.condition);
    values.any(|value| value.unknowns().iter().any(|unknown| unknown.moves))
}

/// Says how sure a resource's `Ref` or attribute is to move.
fn moves(movement: &Movement, origin: &Origin) -> Differs {
    let source = origin.resource().and_then(|it| movement.entry(it)).filter(|it| it.certain);
    let is_sure = source.is_some_and(|source| match (source.action, origin) {
        (Action::Create | Action::Replace, _) => true,
        (_, Origin::Attribute(_, name)) => says(source, name, Effect::AlwaysMoves),
        _ => false,
    });
    if is_sure { Differs::Yes } else { Differs::maybe(movement.moves(origin)) }
}
