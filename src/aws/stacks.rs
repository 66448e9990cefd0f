//! Reading stacks, and the writes that no change set carries.

use aws_sdk_cloudformation::operation::get_template::builders::GetTemplateFluentBuilder;
use aws_sdk_cloudformation::types as sdk;

use super::call::{filled, or_none, timestamp};
use super::{AwsClients, AwsError};
use crate::model::Rollback;
use crate::planner::live::{DeployedValue, LiveStack};

pub(super) const COMPOSITE_ALARM: &str = "AWS::CloudWatch::CompositeAlarm";

/// One resource of a deployed stack.
#[derive(Debug, Clone)]
pub struct StackResource {
    pub logical_id: String,
    pub resource_type: String,
    pub physical_id: Option<String>,
}

impl AwsClients {
    /// Describes a stack by name or id. Returns `None` only where CloudFormation says that there is
    /// none, or that it is deleted.
    pub async fn stack(&self, stack: &str) -> Result<Option<LiveStack>, AwsError> {
        let request = self.cloudformation.describe_stacks().stack_name(stack);
        let reply = self.call("DescribeStacks", || request.clone().send()).await;
        let Some(reply) = or_none(reply, AwsError::is_missing_stack)? else { return Ok(None) };
        let described = reply.stacks.unwrap_or_default().into_iter().next();
        let described = described.ok_or_else(|| AwsError::incomplete("DescribeStacks", "stack"))?;
        Ok(Some(convert(described)).filter(|stack| stack.status != "DELETE_COMPLETE"))
    }

    /// The stack's template as it was sent.
    pub async fn template(&self, stack_id: &str) -> Result<String, AwsError> {
        self.template_at(stack_id, sdk::TemplateStage::Original).await
    }

    /// The stack's template after its transforms, macros and modules.
    pub async fn processed_template(&self, stack_id: &str) -> Result<String, AwsError> {
        self.template_at(stack_id, sdk::TemplateStage::Processed).await
    }

    /// A change set's root template after its transforms, as far as those have run.
    pub async fn change_set_template(&self, arn: &str) -> Result<String, AwsError> {
        let request = self.cloudformation.get_template().change_set_name(arn);
        self.template_body(request.template_stage(sdk::TemplateStage::Processed)).await
    }

    async fn template_at(&self, id: &str, stage: sdk::TemplateStage) -> Result<String, AwsError> {
        self.template_body(self.cloudformation.get_template().stack_name(id).template_stage(stage))
            .await
    }

    async fn template_body(&self, request: GetTemplateFluentBuilder) -> Result<String, AwsError> {
        let reply = self.call("GetTemplate", || request.clone().send()).await?;
        reply.template_body.ok_or_else(|| AwsError::incomplete("GetTemplate", "template"))
    }

    pub async fn stack_policy(&self, stack_id: &str) -> Result<Option<String>, AwsError> {
        let request = self.cloudformation.get_stack_policy().stack_name(stack_id);
        Ok(filled(self.call("GetStackPolicy", || request.clone().send()).await?.stack_policy_body))
    }

    pub async fn resources(&self, stack_id: &str) -> Result<Vec<StackResource>, AwsError> {
        let request = self.cloudformation.list_stack_resources().stack_name(stack_id);
        let send = |token| request.clone().set_next_token(token).send();
        let summaries = self.all_pages("ListStackResources", send, |page| {
            (page.stack_resource_summaries, page.next_token)
        });
        let resource = |summary: sdk::StackResourceSummary| StackResource {
            logical_id: summary.logical_resource_id.unwrap_or_default(),
            resource_type: summary.resource_type.unwrap_or_default(),
            physical_id: filled(summary.physical_resource_id),
        };
        Ok(summaries.await?.into_iter().map(resource).collect())
    }

    pub async fn delete_stack(
        &self,
        stack_id: &str,
        service_role: Option<&str>,
        token: &str,
    ) -> Result<(), AwsError> {
        let request =
            self.cloudformation.delete_stack().stack_name(stack_id).client_request_token(token);
        let request = request.set_role_arn(service_role.map(str::to_owned));
        self.call("DeleteStack", || request.clone().send()).await.map(drop)
    }

    pub async fn cancel_update(&self, stack_id: &str) -> Result<(), AwsError> {
        let request = self.cloudformation.cancel_update_stack().stack_name(stack_id);
        self.call("CancelUpdateStack", || request.clone().send()).await.map(drop)
    }

    /// It never sends a role, which would become the stack's for good.
    pub async fn continue_rollback(
        &self,
        stack_id: &str,
        skip: Vec<String>,
        token: &str,
    ) -> Result<(), AwsError> {
        let request = self.cloudformation.continue_update_rollback().stack_name(stack_id);
        let skip = Some(skip).filter(|skip| !skip.is_empty());
        let request = request.set_resources_to_skip(skip).client_request_token(token);
        self.call("ContinueUpdateRollback", || request.clone().send()).await.map(drop)
    }

    pub async fn set_termination_protection(
        &self,
        stack_id: &str,
        enabled: bool,
    ) -> Result<(), AwsError> {
        let request = self.cloudformation.update_termination_protection().stack_name(stack_id);
        let request = request.enable_termination_protection(enabled);
        self.call("UpdateTerminationProtection", || request.clone().send()).await.map(drop)
    }

    pub async fn set_stack_policy(&self, stack_id: &str, policy: &str) -> Result<(), AwsError> {
        let request =
            self.cloudformation.set_stack_policy().stack_name(stack_id).stack_policy_body(policy);
        self.call("SetStackPolicy", || request.clone().send()).await.map(drop)
    }
}

fn convert(stack: sdk::Stack) -> LiveStack {
    let parameter = |parameter: sdk::Parameter| {
        let value = parameter.parameter_value.unwrap_or_default();
        let resolved = filled(parameter.resolved_value);
        Some((parameter.parameter_key?, DeployedValue { value, resolved }))
    };
    let outputs = stack.outputs.unwrap_or_default();
    let export = |it: &sdk::Output| filled(it.export_name.clone()).zip(it.output_key.clone());
    let output = |it: sdk::Output| Some((it.output_key?, it.output_value.unwrap_or_default()));
    let tag = |tag: sdk::Tag| Some((tag.key?, tag.value.unwrap_or_default()));
    let rollback = |rollback: sdk::RollbackConfiguration| Rollback {
        alarms: rollback.rollback_triggers().iter().filter_map(|it| it.arn.clone()).collect(),
        monitoring_minutes: rollback.monitoring_time_in_minutes.unwrap_or(0).unsigned_abs(),
        ..Rollback::default()
    };
    let triggers = stack.rollback_configuration.iter().flat_map(|it| it.rollback_triggers());
    let composite = triggers.filter(|trigger| trigger.r#type() == Some(COMPOSITE_ALARM));
    let composite_alarms = composite.filter_map(|trigger| trigger.arn.clone()).collect();
    let drift = stack.drift_information.and_then(|drift| drift.stack_drift_status);
    LiveStack {
        is_nested: filled(stack.parent_id).is_some(),
        id: stack.stack_id.unwrap_or_default(),
        status: stack.stack_status.map(|status| status.as_str().to_owned()).unwrap_or_default(),
        status_reason: stack.stack_status_reason.unwrap_or_default(),
        parameters: stack.parameters.into_iter().flatten().filter_map(parameter).collect(),
        exports: outputs.iter().filter_map(export).collect(),
        outputs: outputs.into_iter().filter_map(output).collect(),
        tags: stack.tags.into_iter().flatten().filter_map(tag).collect(),
        service_role: filled(stack.role_arn),
        termination_protection: stack.enable_termination_protection.unwrap_or(false),
        notification_arns: stack.notification_arns.into_iter().flatten().collect(),
        rollback: stack.rollback_configuration.map(rollback).unwrap_or_default(),
        composite_alarms,
        drifted: drift == Some(sdk::StackDriftStatus::Drifted),
        created: stack.creation_time.and_then(timestamp),
        updated: stack.last_updated_time.and_then(timestamp),
    }
}
