//! Why an execution failed, from its events.

use itertools::Itertools;

use super::event_log::StackEvents;
use crate::aws::StackEvent;
use crate::model::Failure;

/// The first resource that failed, followed into nested stacks, or else the stack's own reason.
/// `None` where the events give no cause, as after a cancellation.
pub fn root_cause(stacks: &[StackEvents]) -> Option<Failure> {
    let root = *stacks.first()?;
    let Some(mut event) = first_failure(root) else {
        // Such as an export in use, or an alarm. A finished rollback speaks only of its clean-up.
        let own = root.events.iter().filter(|it| it.of_stack);
        let own = own.filter(|it| !it.status.ends_with("ROLLBACK_COMPLETE"));
        let mut own = own.filter(|it| it.reason.as_ref().is_some_and(|it| it != "User Initiated"));
        // A hook that passed leaves a reason too, before the stack turns back.
        let turned = own.clone().find(|it| it.status.contains("ROLLBACK"));
        return Some(Failure::new(None, explained(root, turned.or_else(|| own.next())?)));
    };
    let mut stack = root;
    let mut address = root.address.child(&event.logical_id);
    while let Some(child) = stacks.iter().find(|it| *it.address == address)
        && let Some(deeper) = first_failure(*child)
    {
        address = address.child(&deeper.logical_id);
        (stack, event) = (*child, deeper);
    }
    Some(Failure::new(Some(address), explained(stack, event)))
}

/// An event's reason, which names the hooks that failed at most. What they said is in other events.
fn explained(stack: StackEvents<'_>, failed: &StackEvent) -> String {
    let about_it = stack.events.iter().filter(|it| it.logical_id == failed.logical_id);
    let hooks = about_it.filter_map(|it| it.hook_failure.as_ref()).unique();
    [failed.reason.as_ref().unwrap_or(&failed.status)].into_iter().chain(hooks).join(" ")
}

/// Resources that were only stopped because another failed are passed over, as is the rollback.
fn first_failure(stack: StackEvents<'_>) -> Option<&StackEvent> {
    let cancelled =
        |it: &StackEvent| it.reason.as_ref().is_some_and(|it| it.ends_with(" cancelled"));
    let mut events = stack.split_at_rollback().0.iter();
    events.find(|event| !event.of_stack && event.status.ends_with("_FAILED") && !cancelled(event))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::apply::event_log::tests::events;
    use crate::model::Address;

    fn cause(stacks: &[(&str, &str)]) -> Option<(Option<Address>, String)> {
        let read: Vec<_> =
            stacks.iter().map(|(path, lines)| (Address::from(*path), events(lines))).collect();
        let stacks: Vec<_> =
            read.iter().map(|(address, events)| StackEvents { address, events }).collect();
        root_cause(&stacks).map(|failure| (failure.address, failure.reason))
    }

    #[test]
    fn a_failure_is_followed_into_nested_stacks_past_what_was_only_cancelled() {
        let stacks = [
            ("", "Child UPDATE_FAILED c Embedded stack failed"),
            ("Child", "Q UPDATE_FAILED q Resource update cancelled | Child2 UPDATE_FAILED d"),
            ("Child/Child2", "Topic UPDATE_FAILED t Limit exceeded"),
        ];
        let at = |address: &str, reason: &str| Some((Some(address.into()), reason.into()));
        assert_eq!(cause(&stacks), at("Child/Child2/Topic", "Limit exceeded"));
        assert_eq!(cause(&stacks[..1]), at("Child", "Embedded stack failed"));
    }

    #[test]
    fn a_failure_in_the_clean_up_of_a_rollback_is_not_its_cause() {
        let lines = ". UPDATE_ROLLBACK_IN_PROGRESS - User Initiated | Q DELETE_FAILED q In use | \
                     . UPDATE_ROLLBACK_COMPLETE - One or more resources could not be deleted.";
        assert_eq!(cause(&[("", lines)]), None);
    }
}
