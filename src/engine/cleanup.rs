//! Deleting change sets, and the empty stacks that came with them.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

use super::{Litter, unique_id};
use crate::aws::{Cloud, poll_interval};
use crate::planner::live::Condition;

/// A change set cannot be deleted while it is being created.
const CREATION_WAIT: Duration = Duration::from_secs(120);

/// `stack_id` is the id that creating the change set gave, where that is known.
pub async fn sweep(cloud: &Cloud, litter: &Litter, stack_id: Option<&str>) -> Result<()> {
    let started = Instant::now();
    while let Err(error) = cloud.delete_change_set(&litter.change_set, &litter.stack).await {
        if error.is("InvalidChangeSetStatus") && error.message.contains("EXECUTE_") {
            return Ok(());
        }
        if !error.is("InvalidChangeSetStatus") || started.elapsed() > CREATION_WAIT {
            return Err(error.into());
        }
        sleep(poll_interval(started.elapsed())).await;
    }
    if !litter.made_stack {
        return Ok(());
    }
    let stack = cloud.stack(stack_id.unwrap_or(&litter.stack)).await?;
    let Some(stack) = stack.filter(|stack| stack.condition() == Condition::Empty) else {
        return Ok(());
    };
    // Under a real name, another change set means that someone else is creating the stack.
    if litter.is_scratch() || !cloud.has_change_sets(&stack.id).await? {
        cloud.delete_stack(&stack.id, None, &format!("stackgate-{}", unique_id())).await?;
    }
    Ok(())
}
