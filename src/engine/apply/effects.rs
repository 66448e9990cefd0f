//! Works out from an execution's events what it did, and which replacements the gate did not allow.

use std::collections::BTreeMap;

use super::event_log::StackEvents;
use crate::aws::StackEvent;
use crate::catalog::{Holds, NESTED_STACK, Schema, cdk, is_custom};
use crate::model::effects::{
    Effects, Leftover, ReplacementResult, ResourceChange, UnapprovedReplacement,
};
use crate::model::{Action, Address, Entry, Fate};

/// How CloudFormation announces a replacement: by creating first, by a custom resource's provider,
/// and by deleting first.
const ANNOUNCEMENTS: [&str; 3] = [
    "Requested update requires the creation of a new physical resource",
    "Requested update required the provider to create a new physical resource",
    "Requested update requires the replacement of the existing resource",
];

/// What an execution was allowed to do.
pub struct Allowance<'a> {
    /// The entries of the plan that is executed.
    pub entries: &'a [Entry],
    /// Whether the whole stack is deleted, with whatever is in it.
    pub deletes_stack: bool,
    /// Whether the rules ask nothing for the replacement of this type.
    pub replaces_freely: &'a dyn Fn(&str) -> bool,
}

/// The effects so far. Physical ids and reasons are as AWS gave them, and may hold secrets.
pub fn effects(stacks: &[StackEvents], allowance: &Allowance) -> Effects {
    let status = stacks.first().and_then(|root| root.status()).unwrap_or_default();
    let mut effects = Effects::default();
    let is_real = |(_, it): &(_, ResourceEvents)| it.resource_type != cdk::ANALYTICS;
    for (address, history) in histories(stacks).into_iter().filter(is_real) {
        let resource_type = history.resource_type.to_owned();
        let is_replacement = history.shows_replacement()
            || (history.has_new_id() && !allowance.lets_id_change(&address, &resource_type));
        let action = history.lasting_action(status, is_replacement);
        if let Some(action) = action {
            let planned = allowance.foresees(&address, &resource_type, action);
            let (address, resource_type) = (address.clone(), resource_type.clone());
            effects.changes.push(ResourceChange { address, resource_type, action, planned });
        }
        match history.last_deletion(&address, status) {
            // In a stack that ends as `…_FAILED`, the resource is still the stack's.
            Some(("DELETE_FAILED", left)) if status.ends_with("_COMPLETE") => {
                effects.orphans.push(left)
            }
            Some(("DELETE_SKIPPED", left)) => effects.retained.push(left),
            _ => {}
        }
        if is_replacement
            && !allowance.foresees(&address, &resource_type, Action::Replace)
            && !(allowance.replaces_freely)(&resource_type)
        {
            let was_deleted = status.contains("ROLLBACK") && history.has("DELETE_COMPLETE");
            let result = match action {
                None => ReplacementResult::Stopped,
                Some(_) if was_deleted => ReplacementResult::DeletedFirst,
                Some(_) => ReplacementResult::Completed,
            };
            let replacement = UnapprovedReplacement { address, resource_type, result };
            effects.unapproved_replacements.push(replacement);
        }
    }
    effects
}

/// Adds the certain deletions that no event mentions, given all the events of an execution. A stack
/// that succeeds has removed those resources and reports any that it left, so a lack of events is
/// never taken for a resource that was spared.
pub fn add_silent_deletions(effects: &mut Effects, stacks: &[StackEvents], entries: &[Entry]) {
    // A deletion that is called off leaves the stack in the status that it had.
    let ends = stacks.first().and_then(|it| Some((&*it.events.first()?.status, it.status()?)));
    let successes =
        [("UPDATE_IN_PROGRESS", "UPDATE_COMPLETE"), ("DELETE_IN_PROGRESS", "DELETE_COMPLETE")];
    if !ends.is_some_and(|ends| successes.contains(&ends)) {
        return;
    }
    let histories = histories(stacks);
    for entry in entries.iter().filter(|entry| entry.action == Action::Delete && entry.certain) {
        let mut left = effects.orphans.iter().chain(&effects.retained);
        let is_left = entry.fate == Some(Fate::Retained)
            || left.any(|stack| entry.address.is_inside(&stack.address));
        if !is_left
            && !histories.contains_key(&entry.address)
            && entry.resource_type != cdk::ANALYTICS
        {
            let Entry { address, resource_type, action, .. } = entry.clone();
            effects.changes.push(ResourceChange { address, resource_type, action, planned: true });
        }
    }
    effects.changes.sort_by(|a, b| a.address.cmp(&b.address));
}

impl Allowance<'_> {
    /// Whether a new physical id is part of a planned update in place. Some ids hold a revision, as
    /// a Batch job definition's does, or a property that can be edited, as a DNS record's does.
    fn lets_id_change(&self, address: &Address, resource_type: &str) -> bool {
        let is_known = Schema::bundled(resource_type).is_some() && !is_custom(resource_type);
        let updates = |entry: &Entry| entry.address == *address && entry.action == Action::Update;
        is_known && Holds::of(resource_type) != Holds::Data && self.entries.iter().any(updates)
    }
    fn foresees(&self, address: &Address, resource_type: &str, action: Action) -> bool {
        let covers = |entry: &Entry| {
            if entry.address.stands_for(address) {
                entry.opaque || entry.may(action) || action == Action::Update
            } else {
                let is_wholesale = matches!(action, Action::Create | Action::Delete);
                address.is_inside(&entry.address)
                    && (entry.opaque || (is_wholesale && entry.may(action)))
            }
        };
        // CloudFormation visits every nested stack, whether or not anything in it changes.
        let is_visit = resource_type == NESTED_STACK && action == Action::Update;
        self.deletes_stack || is_visit || self.entries.iter().any(covers)
    }
}

/// One resource's events of an execution, oldest first.
#[derive(Default)]
struct ResourceEvents<'a> {
    resource_type: &'a str,
    /// Those before any rollback. They include a successful update's clean-up phase.
    forward: Vec<&'a StackEvent>,
    rollback: Vec<&'a StackEvent>,
}

fn histories<'a>(stacks: &[StackEvents<'a>]) -> BTreeMap<Address, ResourceEvents<'a>> {
    let mut histories = BTreeMap::<_, ResourceEvents>::new();
    for stack in stacks {
        let forward = stack.split_at_rollback().0.len();
        for (at, event) in stack.events.iter().enumerate().filter(|(_, event)| !event.of_stack) {
            let history = histories.entry(stack.address.child(&event.logical_id)).or_default();
            history.resource_type = &event.resource_type;
            if at < forward { &mut history.forward } else { &mut history.rollback }.push(event);
        }
    }
    histories
}

impl<'a> ResourceEvents<'a> {
    fn has(&self, status: &str) -> bool {
        self.forward.iter().any(|event| event.status == status)
    }

    fn begins_with(&self, verb: &str) -> bool {
        self.forward.first().is_some_and(|first| first.status.starts_with(verb))
    }

    /// Whether a replacement is announced. The wording is not a contract, so an update that creates
    /// or deletes anything counts too.
    fn shows_replacement(&self) -> bool {
        let mut reasons = self.forward.iter().filter_map(|event| event.reason.as_deref());
        let announced = reasons.any(|reason| ANNOUNCEMENTS.iter().any(|it| reason.starts_with(it)));
        let does_more = self.forward.iter().any(|event| !event.status.starts_with("UPDATE_"));
        announced || (self.begins_with("UPDATE_") && does_more)
    }

    /// Whether an update takes another physical id. A custom resource that fails may answer with any.
    fn has_new_id(&self) -> bool {
        let sound = self.forward.iter().filter(|event| event.status != "UPDATE_FAILED");
        let mut ids = sound.filter_map(|event| event.physical_id.as_ref());
        self.begins_with("UPDATE_") && ids.next().is_some_and(|first| ids.any(|id| id != first))
    }

    /// What was done to the resource and not undone. `status` is the root stack's.
    fn lasting_action(&self, status: &str, is_replacement: bool) -> Option<Action> {
        let is_undone = status.ends_with("ROLLBACK_COMPLETE")
            || self.rollback.iter().any(|event| event.status.ends_with("_COMPLETE"));

        if self.has("DELETE_COMPLETE") {
            Some(if is_replacement { Action::Replace } else { Action::Delete })
        } else if is_undone {
            None
        } else if self.has("IMPORT_COMPLETE") {
            Some(Action::Import)
        } else if self.begins_with("CREATE_") {
            self.has("CREATE_COMPLETE").then_some(Action::Create)
        } else {
            let action = if is_replacement { Action::Replace } else { Action::Update };
            self.has("UPDATE_COMPLETE").then_some(action)
        }
    }

    /// The status in which the last attempt to delete ended, and what was to go: the new resource
    /// in a rollback, and otherwise the old one. CloudFormation tries several times.
    fn last_deletion(&self, address: &Address, status: &str) -> Option<(&'a str, Leftover)> {
        let mut ids = self.forward.iter().filter_map(|event| event.physical_id.as_ref());
        let (events, id) = if status.contains("ROLLBACK") {
            (&self.rollback, ids.next_back())
        } else {
            (&self.forward, ids.next())
        };
        let event = events.iter().rfind(|event| event.status.starts_with("DELETE_"))?;
        let StackEvent { resource_type, physical_id, reason, .. } = (*event).clone();
        let (address, physical_id) = (address.clone(), physical_id.or(id.cloned()));
        Some((&event.status, Leftover { address, resource_type, physical_id, reason }))
    }
}

#[cfg(test)]
mod tests;
