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
    let Some(mut event) = first_failure(&events).cloned() else {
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
    let (mut address, since) = (event.logical_id.clone(), events[0].time);
    while let Some(child) =
        event.physical_id.as_ref().filter(|_| event.resource_type == NESTED_STACK)
    {
        let events = cloud.events_since(child, since).await.unwrap_or_default();
        let Some(deeper) = first_failure(&events) else { break };
        address = format!("{address}/{}", deeper.logical_id);
        event = deeper.clone();
    }
    failure(Some(address), event.reason.unwrap_or(event.status))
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
