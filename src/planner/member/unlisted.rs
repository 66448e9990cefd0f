//! The entries that a change set leaves out, although executing it makes those changes.

use super::change::{MemberChange, is_carried};
use super::moved::without_stack_outputs;
use crate::catalog::NESTED_STACK;
use crate::forecast::{Reread, add_omissions, may_update, removals};
use crate::model::{Action, Entry, EntrySource, Fate, MemberPlan, Problem};
use crate::planner::live;
use crate::planner::queries::{ChangeSetResult, Halt};
use crate::template::{Origin, StackInputs};

impl MemberChange<'_> {
    /// Adds what differs between the templates and is not in CloudFormation's answer, with a warning.
    pub(super) fn add_omissions(
        &self,
        entries: &mut Vec<Entry>,
        answer: Option<&ChangeSetResult>,
        plan: &mut MemberPlan,
    ) {
        let Some(answer) = answer.filter(|_| self.deployed.definition.is_some()) else { return };
        let evaluate = |side| without_stack_outputs(side).evaluate();
        let (before, after) = (self.before.map(evaluate), evaluate(self.after));
        let omitted = add_omissions(before.as_deref(), &after, entries);
        let is_executed = matches!(answer, ChangeSetResult::Changes { .. });
        entries.retain(|_| is_executed);
        plan.problems.extend(omitted.iter().map(|address| {
            Problem::warning(match is_executed {
                true => format!(
                    "CloudFormation's change set leaves out a change to `{address}`. It is in the \
                     plan all the same, since the templates differ there."
                ),
                false => format!(
                    "CloudFormation finds no changes, although `{address}` differs from what is \
                     deployed. That takes effect with the stack's next update."
                ),
            })
        }));
    }

    /// Lists what is in each nested stack that is deleted, since a change set does not.
    pub(super) fn add_nested_removals(&self, entries: &mut Vec<Entry>) -> Result<(), Halt> {
        let is_emptied = |entry: &Entry| {
            entry.resource_type == NESTED_STACK
                && entry.action == Action::Delete
                && entry.fate != Some(Fate::Retained)
        };
        if !entries.iter().any(is_emptied) {
            return Ok(());
        }
        let inventory = self.deployed.inventory()?;
        let deployed = self.expanded.map(StackInputs::evaluate).unwrap_or_default();
        let mut inside = Vec::new();
        for parent in entries.iter_mut().filter(|entry| is_emptied(entry)) {
            let removed = removals(live::resources(inventory), &deployed, &parent.address);
            inside.extend(removed.into_iter().map(|it| Entry { certain: parent.certain, ..it }));
            parent.opaque &= !inventory.contains_key(&parent.address);
        }
        entries.extend(inside);
        // The sort is stable, so an entry that was listed already is the one that stays.
        entries.sort_by(|a, b| a.address.cmp(&b.address));
        entries.dedup_by(|a, b| a.address == b.address);
        Ok(())
    }

    /// Lists the readers of moved values if the stack is updated, and warns of them if it is not.
    pub(super) fn add_rereads(
        &self,
        entries: &mut Vec<Entry>,
        answer: Option<&ChangeSetResult>,
        source: EntrySource,
        plan: &mut MemberPlan,
    ) {
        let (readers, schemas) = (self.readers, &self.deployed.cx.queries.fetched.schemas);
        for entry in entries.iter().filter(|entry| entry.action == Action::Update) {
            let forcing = readers.forced_by_secrets(&entry.address, schemas);
            plan.problems.extend(forcing.iter().map(|property| {
                Problem::note(format!(
                    "Updating `{}` reads the secret in its `{property}` again, and a new value there \
                     may replace it. To rule that out, give the reference a version id.",
                    entry.address
                ))
            }));
        }
        if readers.moved.is_empty() {
            return;
        }
        let updates = match answer {
            Some(ChangeSetResult::Changes { .. }) => {
                entries.iter().all(|it| it.action != Action::Import)
            }
            Some(
                ChangeSetResult::NoChanges
                | ChangeSetResult::Rejected(_)
                | ChangeSetResult::Unanswered(_),
            ) => false,
            None => {
                let after = without_stack_outputs(self.after);
                let differs = |before| may_update(&without_stack_outputs(before), &after, schemas);
                plan.setting_changes.keys().any(|name| is_carried(name))
                    || self.before.is_some_and(differs)
            }
        };
        if updates {
            let added = readers.add_to(entries, source, &self.after.evaluate(), schemas);
            plan.problems.extend((!added.is_empty()).then(|| {
                Problem::note(format!(
                    "This update reads SSM parameters and other stacks' outputs anew, which no change \
                     set shows. One of them may have changed since it was last read, so `{}` may \
                     change too.",
                    added.join("`, `")
                ))
            }));
            return;
        }
        // A name that the new side did not look up in clear may be made from a secret.
        let named = readers.moved.iter().filter_map(|(_, reread)| match reread {
            Reread::Of(lookup) => self.after.lookups.contains_key(lookup).then_some(lookup),
            Reread::Unnamed | Reread::Secret => None,
        });
        plan.problems.extend(named.map(|lookup| {
            Problem::warning(format!(
                "CloudFormation makes no update for a new value of `{}` alone, so the stack may keep \
                 an old one until its next update. To update it now, edit a resource's `Metadata`.",
                Origin::Lookup(lookup.clone())
            ))
        }));
    }
}
