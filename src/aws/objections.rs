//! What early validation and hooks say of a change set, which its own reason leaves out.

use aws_sdk_cloudformation::types::{self as sdk, HookFailureMode, HookStatus};

use super::call::filled;
use super::{AwsClients, AwsError};
use crate::model::Address;
use crate::planner::queries::Rejection;

impl AwsClients {
    /// The details behind the reason for which a change set failed.
    pub(super) async fn objections(&self, arn: &str, reason: &str) -> Vec<Rejection> {
        let unread = |error: AwsError| vec![Rejection::new(error.to_string())];
        let mut found = Vec::new();
        if reason.contains("AWS::EarlyValidation") {
            let (root, is_fatal) = (Address::default(), |mode: Option<&_>| !only_warns(mode));
            found = self.validations(arn, &root, is_fatal).await.unwrap_or_else(unread);
        }
        if found.is_empty() && reason.to_lowercase().contains("hook") {
            found = self.failed_hooks(arn).await.unwrap_or_else(unread);
        }
        found
    }

    /// What early validation warns of in the change set of the stack at this address.
    pub(super) async fn warnings(
        &self,
        arn: &str,
        stack: &Address,
    ) -> Result<Vec<Rejection>, AwsError> {
        self.validations(arn, stack, only_warns).await
    }

    async fn validations(
        &self,
        arn: &str,
        stack: &Address,
        is_wanted: impl Fn(Option<&HookFailureMode>) -> bool,
    ) -> Result<Vec<Rejection>, AwsError> {
        let request = self.cloudformation.describe_events().change_set_name(arn);
        let send = |token| request.clone().set_next_token(token).send();
        let events =
            self.all_pages("DescribeEvents", send, |it| (it.operation_events, it.next_token));
        let mut events = events.await?;
        events.retain(|event| is_wanted(event.validation_failure_mode()));
        let rejection = |event: sdk::OperationEvent| {
            let reason = filled(event.validation_status_reason)?;
            let address = filled(event.logical_resource_id).map(|id| stack.child(&id));
            let place = filled(event.validation_path).or(address.as_ref().map(Address::to_string));
            let message = place.map(|place| format!("`{place}`: {reason}")).unwrap_or(reason);
            Some(Rejection { message, address })
        };
        Ok(events.into_iter().filter_map(rejection).collect())
    }

    async fn failed_hooks(&self, arn: &str) -> Result<Vec<Rejection>, AwsError> {
        let request = self.cloudformation.list_hook_results().target_id(arn);
        let request = request.target_type(sdk::ListHookResultsTargetType::ChangeSet);
        let send = |token| request.clone().set_next_token(token).send();
        let results =
            self.all_pages("ListHookResults", send, |it| (it.hook_results, it.next_token));
        let failure = |it: &sdk::HookResultSummary| {
            hook_failure(it.type_name(), it.status(), it.failure_mode(), it.hook_status_reason())
        };
        Ok(results.await?.iter().filter_map(failure).map(Rejection::new).collect())
    }
}

fn only_warns(mode: Option<&HookFailureMode>) -> bool {
    mode == Some(&HookFailureMode::Warn)
}

/// Says why a hook stopped an operation. `None` where it did not.
pub(super) fn hook_failure(
    name: Option<&str>,
    status: Option<&HookStatus>,
    mode: Option<&HookFailureMode>,
    reason: Option<&str>,
) -> Option<String> {
    let has_failed = matches!(status?, HookStatus::HookCompleteFailed | HookStatus::HookFailed);
    let reason = reason.filter(|reason| has_failed && !only_warns(mode) && !reason.is_empty())?;
    Some(format!("`{}` said: {reason}", name.unwrap_or("A hook")))
}
