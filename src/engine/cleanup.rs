//! Deleting change sets, and the empty stacks that came with them.

use std::time::Duration;

use anyhow::Result;

use super::{PendingChangeSet, unique_id};
use crate::aws::{AwsClients, Polling};
use crate::model::Trace;
use crate::planner::live::Condition;

/// A change set cannot be deleted while it is being created.
const CREATION_WAIT: Duration = Duration::from_secs(120);

/// Deletes a change set, and the empty stack that came with it. `stack_id` is the id that creating
/// the change set gave, where that is known.
pub async fn sweep(
    clients: &AwsClients,
    pending: &PendingChangeSet,
    stack_id: Option<&str>,
) -> Result<()> {
    let polling = Polling::for_up_to(CREATION_WAIT);
    while let Err(error) = clients.delete_change_set(&pending.change_set, &pending.stack).await {
        if error.is("InvalidChangeSetStatus") && error.message.contains("EXECUTE_") {
            return Ok(());
        }
        if !error.is("InvalidChangeSetStatus") || !polling.pause().await {
            return Err(error.into());
        }
    }
    if !pending.made_stack {
        return Ok(());
    }
    let stack = clients.stack(stack_id.unwrap_or(&pending.stack)).await?;
    let Some(stack) = stack.filter(|stack| stack.condition() == Condition::Empty) else {
        return Ok(());
    };
    // Under a real name, another change set means that someone else is creating the stack.
    if pending.is_scratch() || !clients.has_change_sets(&stack.id).await? {
        clients.delete_stack(&stack.id, None, &Trace::default().token(&unique_id())).await?;
    }
    Ok(())
}
