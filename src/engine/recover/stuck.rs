//! Which resources a failed rollback is stuck at, according to the events. Pure.

use std::collections::BTreeMap;

use crate::aws::{Children, StackEvent};
use crate::catalog::NESTED_STACK;
use crate::model::Address;
use crate::model::recovery::StuckResource;

/// Whether an event is the start of an update of its stack.
pub fn begins_update(event: &StackEvent) -> bool {
    event.of_stack && event.status == "UPDATE_IN_PROGRESS"
}

/// The events of a stack's latest update, with its rollback and each continuation of that.
pub fn latest_update(events: &[StackEvent]) -> &[StackEvent] {
    &events[events.iter().rposition(begins_update).unwrap_or(0)..]
}

/// The last event of each resource whose part in the rollback has failed. What failed before the
/// rollback began is its cause, which CloudFormation will not skip.
pub fn failures(update: &[StackEvent]) -> Vec<StackEvent> {
    let rollback = update.iter().skip_while(|it| !(it.of_stack && it.status.contains("ROLLBACK")));
    let resources = rollback.filter(|event| !event.of_stack);
    let last = BTreeMap::from_iter(resources.map(|event| (&event.logical_id, event)));
    last.into_values().filter(|event| event.status.ends_with("_FAILED")).cloned().collect()
}

/// The nested stacks among the failures.
pub fn children(failures: &[StackEvent]) -> Children {
    let nested = failures.iter().filter(|event| event.resource_type == NESTED_STACK);
    let with_id = nested.filter_map(|it| Some((it.logical_id.clone(), it.physical_id.clone()?)));
    with_id.filter(|(_, id)| id.starts_with("arn:")).collect()
}

/// Lists what is stuck, given the failures of each stack by its address. A nested stack is listed
/// only if nothing in it is. The reasons are still as AWS wrote them.
pub fn resources(failures: &BTreeMap<Address, Vec<StackEvent>>) -> Vec<StuckResource> {
    let all = failures.iter().flat_map(|(stack, events)| events.iter().map(move |it| (stack, it)));
    let resource = |(stack, event): (&Address, &StackEvent)| {
        let address = stack.child(&event.logical_id);
        let skipped_as = match stack.is_root() {
            true => Some(event.logical_id.clone()),
            false => {
                event.stack_id.split('/').nth(1).map(|name| format!("{name}.{}", event.logical_id))
            }
        };
        failures.get(&address).is_none_or(Vec::is_empty).then(|| StuckResource {
            address,
            resource_type: event.resource_type.clone(),
            reason: event.reason.clone().unwrap_or_else(|| event.status.clone()),
            skipped_as: skipped_as.filter(|_| event.status == "UPDATE_FAILED"),
        })
    };
    let mut stuck = Vec::from_iter(all.filter_map(resource));
    stuck.sort_by(|a, b| a.address.cmp(&b.address));
    stuck
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::apply::event_log::tests::events;

    const FAILED_UPDATE: &str = ". UPDATE_IN_PROGRESS | Cause UPDATE_FAILED c Bad value | \
        Bystander UPDATE_FAILED b Resource update cancelled | . UPDATE_ROLLBACK_IN_PROGRESS";

    fn stuck(stacks: &[(&str, String)]) -> Vec<String> {
        let read = stacks.iter().map(|(address, lines)| {
            let mut events = events(lines);
            let id = format!("arn:stack/app-{}-1/id", address.replace('/', "-"));
            events.iter_mut().for_each(|event| event.stack_id.clone_from(&id));
            (Address::from(*address), failures(latest_update(&events)))
        });
        let told =
            |it: StuckResource| format!("{} {}", it.address, it.skipped_as.unwrap_or_default());
        resources(&read.collect()).into_iter().map(told).collect()
    }

    #[test]
    fn only_what_the_latest_rollback_has_left_failed_is_stuck() {
        let again = ". UPDATE_ROLLBACK_FAILED | . UPDATE_ROLLBACK_IN_PROGRESS";
        for (case, rollback, expected) in [
            ("not its cause", "Q UPDATE_FAILED q Gone".to_owned(), &["Q Q"][..]),
            ("its cause, again", "Cause UPDATE_FAILED c Gone".to_owned(), &["Cause Cause"]),
            ("a deletion", "New DELETE_FAILED n In use".to_owned(), &["New "]),
            (
                "mended, which uncovers another",
                format!("Q UPDATE_FAILED | {again} | Q UPDATE_COMPLETE | R UPDATE_FAILED"),
                &["R R"],
            ),
            ("not reached by the retry", format!("Q UPDATE_FAILED | {again}"), &["Q Q"]),
            ("an earlier update's", format!("Q UPDATE_FAILED | {FAILED_UPDATE}"), &[]),
        ] {
            assert_eq!(stuck(&[("", format!("{FAILED_UPDATE} | {rollback}"))]), expected, "{case}");
        }
    }

    #[test]
    fn a_nested_resource_is_named_by_its_own_stack() {
        let failing = |ids: &str| format!("{FAILED_UPDATE} | {ids}");
        let stacks = [
            ("", failing("Child UPDATE_FAILED | ChildGone UPDATE_FAILED")),
            ("Child", failing("Child2 UPDATE_FAILED")),
            ("Child/Child2", failing("Table UPDATE_FAILED")),
            ("ChildGone", String::new()),
        ];
        assert_eq!(
            stuck(&stacks),
            ["Child/Child2/Table app-Child-Child2-1.Table", "ChildGone ChildGone"]
        );
    }
}
