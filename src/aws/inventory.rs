//! Reading every stack of an account and region.

use aws_sdk_cloudformation::types::{StackStatus, StackSummary};
use futures::future::try_join_all;

use super::call::filled;
use super::{AwsClients, AwsError};
use crate::planner::live::LiveStack;

/// A deployed stack, with all that a config would have to say about it.
pub struct DeployedStack {
    pub name: String,
    pub is_nested: bool,
    pub live: LiveStack,
    /// Empty for a stack that was never created.
    pub template: String,
    pub policy: Option<String>,
}

impl AwsClients {
    /// Reads all the stacks that are not deleted, sorted by name.
    pub async fn deployed_stacks(&self) -> Result<Vec<DeployedStack>, AwsError> {
        let listed = self.stack_summaries().await?;
        let read = try_join_all(listed.into_iter().map(|it| self.deployed_stack(it))).await?;
        let mut stacks: Vec<_> = read.into_iter().flatten().collect();
        stacks.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(stacks)
    }

    /// Lists the names of the stacks that are not deleted, nested, or only made for a change set.
    pub async fn stack_names(&self) -> Result<Vec<String>, AwsError> {
        let is_own = |it: &StackSummary| {
            filled(it.parent_id.clone()).is_none()
                && it.stack_status != Some(StackStatus::ReviewInProgress)
        };
        let listed = self.stack_summaries().await?.into_iter().filter(is_own);
        listed
            .map(|it| it.stack_name.ok_or_else(|| AwsError::incomplete("ListStacks", "stack name")))
            .collect()
    }

    async fn stack_summaries(&self) -> Result<Vec<StackSummary>, AwsError> {
        // Without a filter, the list has each stack that was deleted in the last 90 days.
        let statuses = StackStatus::values().iter().map(|it| StackStatus::from(*it));
        let statuses = statuses.filter(|it| *it != StackStatus::DeleteComplete).collect();
        let request = self.cloudformation.list_stacks().set_stack_status_filter(Some(statuses));
        let send = |token| request.clone().set_next_token(token).send();
        self.all_pages("ListStacks", send, |page| (page.stack_summaries, page.next_token)).await
    }

    /// Returns `None` for a stack that was deleted after it was listed.
    async fn deployed_stack(
        &self,
        summary: StackSummary,
    ) -> Result<Option<DeployedStack>, AwsError> {
        let named = summary.stack_id.zip(summary.stack_name);
        let (id, name) = named.ok_or_else(|| AwsError::incomplete("ListStacks", "stack name"))?;
        // Only a description of one stack says whether it is protected from termination.
        let Some(live) = self.stack(&id).await? else { return Ok(None) };
        let is_nested = live.is_nested || filled(summary.parent_id).is_some();
        let (mut template, mut policy) = (String::new(), None);
        if !live.is_unmade() {
            template = self.template(&id).await?;
            policy = if is_nested { None } else { self.stack_policy(&id).await? };
        }
        Ok(Some(DeployedStack { name, is_nested, live, template, policy }))
    }
}
