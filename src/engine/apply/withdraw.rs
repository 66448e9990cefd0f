//! Takes back a request that an earlier attempt recorded and never got through to CloudFormation.

use std::time::Duration;

use anyhow::Result;

use super::event_log::EventLog;
use crate::aws::{AwsClients, AwsError, ExecutionStatus};
use crate::engine::Execution;
use crate::engine::journal::Request;
use crate::engine::session::EngineSession;

/// How long a recorded request may still be sent. After that, its snapshots lack too much of what
/// was written since, and the stack and the values that it reads need another check.
const SEND_LIMIT: Duration = Duration::from_mins(5);

/// Removes the record of a request that never started, if the run is cancelled or the record is too
/// old, and returns whether it did. The member is then one that the apply has not reached yet.
pub async fn withdraw_if_due(session: &EngineSession<'_>, execution: &Execution) -> Result<bool> {
    let is_due = session.run.cancel.is_cancelled() || execution.age() > SEND_LIMIT;
    if execution.finished || !is_due {
        return Ok(false);
    }
    let (name, clients) = (&execution.member.name, session.clients_for(&execution.member).await?);
    if !never_started(&clients, execution).await? {
        return Ok(false);
    }
    if let Some(pending) = &execution.change_set {
        session.run.journal.add_pending(pending).await?;
        session.discard(name, &clients, pending, None).await?;
        // The earlier attempt's request may have arrived just before the change set was deleted.
        if !never_started(&clients, execution).await? {
            session.run.journal.remove_pending(&pending.change_set).await?;
            return Ok(false);
        }
    }
    session.run.journal.withdraw(execution).await?;
    tracing::info!(member = %name, "Withdrew the request of `{name}`, which had never started");
    Ok(true)
}

/// Whether AWS shows that the request has had no effect.
async fn never_started(clients: &AwsClients, execution: &Execution) -> Result<bool, AwsError> {
    let has_no_events = async { Ok(EventLog::new(execution).read_root(clients).await?.is_empty()) };
    match execution.request() {
        Some(Request::ExecuteChangeSet { arn }) => match clients.execution_status(arn).await? {
            ExecutionStatus::Available => Ok(true),
            ExecutionStatus::Obsolete | ExecutionStatus::Gone => has_no_events.await,
            ExecutionStatus::Running | ExecutionStatus::Complete | ExecutionStatus::Failed => {
                Ok(false)
            }
        },
        Some(Request::DeleteStack) => match clients.stack(&execution.stack_id).await? {
            Some(stack) if !stack.status.starts_with("DELETE_") => has_no_events.await,
            Some(_) | None => Ok(false),
        },
        // Protections leave no events, so a part of them may be set already.
        Some(Request::SetProtections) | None => Ok(false),
    }
}
