//! A stack's events.

use aws_sdk_cloudformation::types as sdk;

use super::call::filled;
use super::objections::hook_failure;
use super::{AwsClients, AwsError};

/// One event of a stack or of one of its resources.
#[derive(Debug, Clone, Default)]
pub struct StackEvent {
    pub id: String,
    /// Its time, in milliseconds since the epoch.
    pub millis: i64,
    /// The stack that the resource is in.
    pub stack_id: String,
    pub logical_id: String,
    pub resource_type: String,
    pub physical_id: Option<String>,
    pub status: String,
    pub reason: Option<String>,
    /// Why a hook stopped the work on it.
    pub hook_failure: Option<String>,
    pub token: Option<String>,
    /// It is about the stack, not one of its resources.
    pub of_stack: bool,
}

impl StackEvent {
    pub fn is_in_progress(&self) -> bool {
        self.status.ends_with("_IN_PROGRESS")
    }
}

impl AwsClients {
    /// The stack's latest events, oldest first, back to the end of the first page that has one which
    /// `is_old`.
    pub async fn events_back_to(
        &self,
        stack_id: &str,
        is_old: impl Fn(&StackEvent) -> bool,
    ) -> Result<Vec<StackEvent>, AwsError> {
        let request = self.cloudformation.describe_stack_events().stack_name(stack_id);
        let send = |token| request.clone().set_next_token(token).send();
        let newest_first = self.all_pages("DescribeStackEvents", send, |page| {
            let events: Vec<_> = page.stack_events.into_iter().flatten().map(convert).collect();
            let next = page.next_token.filter(|_| !events.iter().any(&is_old));
            (Some(events), next)
        });
        Ok(newest_first.await?.into_iter().rev().collect())
    }
}

fn convert(event: sdk::StackEvent) -> StackEvent {
    let (name, status) = (event.hook_type(), event.hook_status());
    StackEvent {
        hook_failure: hook_failure(
            name,
            status,
            event.hook_failure_mode(),
            event.hook_status_reason(),
        ),
        of_stack: event.physical_resource_id == event.stack_id,
        millis: event.timestamp.and_then(|time| time.to_millis().ok()).unwrap_or(0),
        stack_id: event.stack_id.unwrap_or_default(),
        id: event.event_id.unwrap_or_default(),
        logical_id: event.logical_resource_id.unwrap_or_default(),
        resource_type: event.resource_type.unwrap_or_default(),
        physical_id: filled(event.physical_resource_id),
        status: event.resource_status.map(|status| status.as_str().to_owned()).unwrap_or_default(),
        reason: filled(event.resource_status_reason),
        token: filled(event.client_request_token),
    }
}
