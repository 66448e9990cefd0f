//! Why an execution failed, from its events.

use super::Execution;
use crate::aws::{AwsError, Cloud, StackEvent};
use crate::plan::{Failure, NESTED_STACK};

/// Seconds by which AWS's clock may differ from ours before it refuses our requests.
const CLOCK_SKEW: i64 = 300;

/// The stack's events from the first that has the execution's token. Those of a rollback after a
/// cancellation have another.
pub async fn own_events(cloud: &Cloud, execution: &Execution) -> Result<Vec<StackEvent>, AwsError> {
    let events = cloud.events_since(&execution.stack_id, execution.started - CLOCK_SKEW).await?;
    Ok(events
        .into_iter()
        .skip_while(|event| event.token.as_ref() != Some(&execution.token))
        .collect())
}

/// The first resource that failed, followed into nested stacks.
pub async fn root_cause(cloud: &Cloud, execution: &Execution) -> Failure {
    let failure = |address, reason| Failure { address, reason, stack_status: None };
    let events = match own_events(cloud, execution).await {
        Ok(events) => events,
        Err(error) => return failure(None, format!("Its events could not be read: {error}")),
    };
    let Some(event) = first_failure(&events).cloned() else {
        // Such as an export in use, an alarm or a cancellation.
        let reason =
            events.iter().filter(|event| event.of_stack).filter_map(|event| event.reason.clone());
        let reason = reason.into_iter().find(|reason| reason != "User Initiated");
        return failure(
            None,
            reason.unwrap_or_else(|| {
                "It was cancelled, or CloudFormation gave no reason.".to_owned()
            }),
        );
    };
    let since = events[0].time;
    let events_of =
        |child: String| async move { cloud.events_since(&child, since).await.unwrap_or_default() };
    let (address, event) = descend(event, events_of).await;
    failure(Some(address), event.reason.unwrap_or(event.status))
}

/// From a failed resource to the deepest one under it that failed, with its address.
async fn descend<F>(mut event: StackEvent, events_of: impl Fn(String) -> F) -> (String, StackEvent)
where
    F: Future<Output = Vec<StackEvent>>,
{
    let mut address = event.logical_id.clone();
    while let Some(child) =
        event.physical_id.clone().filter(|_| event.resource_type == NESTED_STACK)
    {
        let events = events_of(child).await;
        let Some(deeper) = first_failure(&events) else { break };
        address = format!("{address}/{}", deeper.logical_id);
        event = deeper.clone();
    }
    (address, event)
}

/// Resources that were only stopped because another failed are passed over.
fn first_failure(events: &[StackEvent]) -> Option<&StackEvent> {
    let cancelled = |event: &StackEvent| {
        event.reason.as_ref().is_some_and(|reason| reason.ends_with(" cancelled"))
    };
    events
        .iter()
        .find(|event| !event.of_stack && event.status.ends_with("_FAILED") && !cancelled(event))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed(logical_id: &str, resource_type: &str, reason: &str) -> StackEvent {
        StackEvent {
            logical_id: logical_id.into(),
            resource_type: resource_type.into(),
            physical_id: Some(format!("id of {logical_id}")),
            status: "UPDATE_FAILED".into(),
            reason: Some(reason.into()),
            ..StackEvent::default()
        }
    }

    #[tokio::test]
    async fn a_failure_is_followed_into_nested_stacks_past_what_was_only_cancelled() {
        let stack = |logical_id| failed(logical_id, NESTED_STACK, "Embedded stack failed");
        let events_of = |child: String| {
            std::future::ready(match child.as_str() {
                "id of Child" => vec![
                    failed("Queue", "AWS::SQS::Queue", "Resource update cancelled"),
                    stack("Leaf"),
                ],
                "id of Leaf" => vec![failed("Topic", "AWS::SNS::Topic", "Limit exceeded")],
                _ => Vec::new(),
            })
        };
        let (address, event) = descend(stack("Child"), events_of).await;
        assert_eq!(
            (address.as_str(), event.reason.as_deref()),
            ("Child/Leaf/Topic", Some("Limit exceeded"))
        );
        assert_eq!(descend(stack("Unreadable"), events_of).await.0, "Unreadable");
    }
}
