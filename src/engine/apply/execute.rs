//! Carrying out a recorded execution, and following it to its end.
//!
//! It sends the one request that the record names, with the record's token, however often it is run.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::compare::paused;
use super::monitor::Monitor;
use super::receipt::{values_left, values_left_abroad};
use super::schedule::{Quickest, Schedule, TRUST_IN_EVENTS};
use crate::aws::{AwsClients, AwsError, ExecutionStatus, StackEvent};
use crate::engine::journal::Request;
use crate::engine::session::EngineSession;
use crate::engine::{Execution, Step};
use crate::masking::Secrets;
use crate::model::{Activity, Digest, Failure, MemberPlan, Outcome};
use crate::planner::live::{Condition, LiveStack};

/// The execution goes on in AWS whether or not it can be seen, so errors are outlasted for this long.
const BLIND_LIMIT: Duration = Duration::from_secs(10 * 60);
/// How long CloudFormation may go on showing the status from before an accepted request.
const START_LIMIT: Duration = Duration::from_secs(120);

/// How an execution ended. It is displayed as one word for the log, which never gets AWS's reasons,
/// since they can quote a secret.
#[derive(strum::Display)]
#[strum(serialize_all = "lowercase")]
enum End {
    /// `None` is a stack that is deleted.
    Succeeded(Option<Box<LiveStack>>),
    /// With the stack's status, if it is still there.
    Failed(Option<String>),
    /// AWS said no, and nothing was touched.
    Refused(AwsError),
    /// Another operation made the change set useless before it ran.
    Overtaken,
}

struct Executor<'a> {
    session: &'a EngineSession<'a>,
    clients: &'a AwsClients,
    execution: &'a Execution,
    secrets: &'a Secrets,
    monitor: Mutex<Monitor<'a>>,
    schedule: Schedule<'a>,
}

/// Sends the request of a recorded execution, and follows it to its end. `resumed` says that an
/// earlier attempt recorded it, and may have sent it.
pub async fn carry_out(
    session: &EngineSession<'_>,
    execution: Execution,
    secrets: &Secrets,
    quickest: &Quickest,
    resumed: bool,
) -> Result<MemberPlan> {
    if execution.finished {
        return Ok(execution.member);
    }
    let member = &execution.member;
    let clients = session.clients_for(member).await?;
    let (name, stack, token) = (&member.name, &execution.stack_id, &execution.token);
    let unfit = || format!("the record of `{name}` names nothing that can be executed");
    let request = execution.request().with_context(unfit)?;
    let monitor = Monitor::new(session, &clients, &execution, secrets);
    let schedule = Schedule { quickest, is_watched: monitor.is_watching() };
    let monitor = Mutex::new(monitor);
    let executor =
        Executor { session, clients: &clients, execution: &execution, secrets, monitor, schedule };
    info!(member = %name, stack, token, ?request, resumed, "Execution of `{name}` begins");
    let unseen = || format!("`{name}` may be executing, but cannot be followed");
    let end = match request {
        Request::ExecuteChangeSet { arn } => {
            executor.execute(arn, resumed).await.with_context(unseen)?
        }
        Request::DeleteStack => executor.delete().await.with_context(unseen)?,
        Request::SetProtections => End::Succeeded(clients.stack(stack).await?.map(Box::new)),
    };
    let (result, seconds) = (end.to_string(), execution.age().as_secs());
    info!(member = %name, stack, token, result, seconds, "Execution of `{name}` ended: {result}");
    let member = executor.conclude(end).await?;
    let execution = Execution { member, finished: true, ..execution };
    session.run.journal.finish(&execution).await?;
    Ok(execution.member)
}

impl Executor<'_> {
    async fn execute(&self, arn: &str, resumed: bool) -> Result<End> {
        self.session.stage(&self.execution.member.name, Activity::Executing);
        // Whether the change set may have been executed, or made useless, before now.
        let mut is_in_doubt = resumed;
        if !resumed || self.is_available(arn).await? {
            match self.clients.execute_change_set(arn, &self.execution.token).await {
                Ok(()) => {}
                Err(error) if error.is_repeat() => {}
                Err(error) if !error.is_refusal() => return Err(error.into()),
                // The refusal may be of a repeat, whose first sending had taken effect.
                Err(error) if self.is_available(arn).await? => return Ok(End::Refused(error)),
                Err(_) => is_in_doubt = true,
            }
        }
        if is_in_doubt && self.never_ran(arn).await? {
            return Ok(End::Overtaken);
        }
        let sent = Instant::now();
        let confirmed = Mutex::new(sent);
        let end = self.follow(|| self.execution_end(arn, sent, &confirmed)).await?;
        if let (End::Succeeded(_), Some(millis)) = (&end, self.monitor.lock().await.millis_taken())
        {
            self.schedule.quickest.note(millis);
        }
        Ok(end)
    }

    async fn is_available(&self, arn: &str) -> Result<bool, AwsError> {
        Ok(self.clients.execution_status(arn).await? == ExecutionStatus::Available)
    }

    async fn never_ran(&self, arn: &str) -> Result<bool, AwsError> {
        let status = self.clients.execution_status(arn).await?;
        let is_lost = matches!(status, ExecutionStatus::Obsolete | ExecutionStatus::Gone);
        Ok(is_lost && self.monitor.lock().await.stack_events().await?.is_empty())
    }

    async fn delete(&self) -> Result<End> {
        let (clients, execution) = (self.clients, self.execution);
        let settings = execution.member.spec().map(|it| it.settings.clone()).unwrap_or_default();
        let activity = match execution.step {
            Step::Clear => Activity::DeletingFailedStack,
            Step::Apply => Activity::DeletingStack,
        };
        self.session.stage(&execution.member.name, activity);
        let Some(stack) = clients.stack(&execution.stack_id).await? else {
            return Ok(End::Succeeded(None));
        };
        let send = async {
            if stack.termination_protection && settings.termination_protection == Some(false) {
                clients.set_termination_protection(&stack.id, false).await?;
            }
            let role = settings.service_role.as_deref();
            clients.delete_stack(&stack.id, role, &execution.token).await
        };
        if !stack.status.starts_with("DELETE_") {
            match send.await {
                Ok(()) => {}
                Err(error) if error.is_repeat() => {}
                Err(error) if !error.is_refusal() => return Err(error.into()),
                // The refusal may be of a repeat, whose first sending had taken effect.
                Err(error) => {
                    let now = clients.stack(&stack.id).await?;
                    if now.is_some_and(|stack| !stack.status.starts_with("DELETE_")) {
                        return Ok(End::Refused(error));
                    }
                }
            }
        }
        let sent = Instant::now();
        self.follow(|| self.deletion_end(sent)).await
    }

    async fn follow<F>(&self, end: impl Fn() -> F) -> Result<End>
    where
        F: Future<Output = Result<Option<End>, AwsError>>,
    {
        let (name, started) = (&self.execution.member.name, Instant::now());
        let (mut last_seen, mut due) = (started, self.schedule.first());
        let mut is_cancelled = false;
        loop {
            // A cancellation cuts one pause short.
            tokio::select! {
                () = sleep_until(started + due) => {}
                () = self.session.run.cancel.cancelled(), if !is_cancelled => is_cancelled = true,
            }
            let is_watched = self.schedule.is_watched || is_cancelled;
            due = Schedule { is_watched, ..self.schedule }.after(started.elapsed());
            self.monitor.lock().await.look().await;
            match end().await {
                Ok(Some(end)) => return Ok(end),
                Ok(None) => last_seen = Instant::now(),
                Err(error) if last_seen.elapsed() > BLIND_LIMIT || error.is("AccessDenied") => {
                    return Err(error.into());
                }
                Err(error) => warn!("Cannot see the execution of `{name}`: {error}"),
            }
            self.monitor.lock().await.pass_on_cancellation().await;
        }
    }

    async fn conclude(&self, end: End) -> Result<MemberPlan> {
        let member = self.execution.member.clone();
        let snapshots = member.outcome().map(|it| it.snapshots.clone()).unwrap_or_default();
        let executed = matches!(end, End::Succeeded(_) | End::Failed(_));
        if let Some(pending) = self.execution.change_set.as_ref().filter(|_| !executed) {
            self.session.run.journal.add_pending(pending).await?;
            self.session.discard(&member.name, self.clients, pending, None).await?;
        }
        let refusal = |error: AwsError| Failure::new(None, self.secrets.scrub(&error.to_string()));
        let mut monitor = self.monitor.lock().await;
        let effects = if executed { Some(monitor.finish().await) } else { None };
        let mut outcome = Outcome::default();
        match end {
            End::Overtaken => {
                let why = "another operation on the stack overtook its change set, which was not executed";
                return Ok(paused(member, vec![why.to_owned()]));
            }
            End::Refused(error) => outcome.failure = Some(refusal(error)),
            End::Failed(stack_status) => {
                outcome.failure = Some(Failure { stack_status, ..monitor.failure() });
            }
            End::Succeeded(None) => {}
            End::Succeeded(Some(stack)) => {
                outcome = outcome_of(&stack, self.secrets);
                // Without the events, someone else may have updated the stack since.
                if let Some(events) = monitor.events_and_later() {
                    let exports = &self.execution.nested_exports;
                    outcome.values =
                        values_left(self.clients, &member.stack, &stack, exports, &events).await;
                    let abroad = values_left_abroad(self.session, self.execution, &events).await;
                    outcome.values.extend(abroad);
                }
                let before = &self.execution.outputs_before;
                let mut moved = fingerprints(&stack);
                moved.retain(|name, is| before.get(name) != Some(is));
                outcome.moved = moved.into_keys().collect();
                match self.set_protections(&stack).await {
                    Err(error) if error.is_refusal() => outcome.failure = Some(refusal(error)),
                    set => set?,
                }
            }
        }

        let seconds = self.execution.age().as_secs();
        let stack_id = Some(self.execution.stack_id.clone());
        Ok(member.finished(Outcome { executed, seconds, snapshots, effects, stack_id, ..outcome }))
    }

    /// After the change set, so that the policy that was deployed is the one that governs it.
    async fn set_protections(&self, stack: &LiveStack) -> Result<(), AwsError> {
        let Some(spec) = self.execution.member.spec() else { return Ok(()) };
        let wanted = spec.settings.termination_protection;
        if let Some(enabled) = wanted.filter(|on| *on != stack.termination_protection) {
            self.clients.set_termination_protection(&stack.id, enabled).await?;
        }
        match &spec.settings.stack_policy {
            Some(policy) => self.clients.set_stack_policy(&stack.id, policy).await,
            None => Ok(()),
        }
    }

    /// A stack can still show its old status just after `ExecuteChangeSet`, so the execution's own
    /// events or the change set say when it is over, and the stack is read after that. `confirmed` is
    /// when the change set last said that it runs.
    async fn execution_end(
        &self,
        arn: &str,
        sent: Instant,
        confirmed: &Mutex<Instant>,
    ) -> Result<Option<End>, AwsError> {
        let mut confirmed = confirmed.lock().await;
        let status = self.monitor.lock().await.status().map(str::to_owned);
        // Events that lag must not have a cancellation hit someone's later update.
        let trusts_events =
            confirmed.elapsed() < TRUST_IN_EVENTS && !self.session.run.cancel.is_cancelled();
        let succeeded = match status {
            Some(status) if !status.ends_with("_IN_PROGRESS") => Some(is_success(&status)),
            Some(_) if trusts_events => return Ok(None),
            _ => self.ask_change_set(arn, sent).await?,
        };
        let Some(succeeded) = succeeded else {
            *confirmed = Instant::now();
            return Ok(None);
        };
        Ok(match self.clients.stack(&self.execution.stack_id).await? {
            Some(stack) if matches!(stack.condition(), Condition::Busy) => None,
            Some(stack) if succeeded && is_success(&stack.status) => {
                Some(End::Succeeded(Some(Box::new(stack))))
            }
            stack => Some(End::Failed(stack.map(|stack| stack.status))),
        })
    }

    /// Whether the execution has succeeded. Returns `None` while it runs.
    async fn ask_change_set(&self, arn: &str, sent: Instant) -> Result<Option<bool>, AwsError> {
        Ok(match self.clients.execution_status(arn).await? {
            ExecutionStatus::Available | ExecutionStatus::Running => {
                self.check_running(sent).await.map(|()| None)?
            }
            ExecutionStatus::Complete => Some(true),
            ExecutionStatus::Failed => Some(false),
            // A later execution has deleted it. Its events remain.
            ExecutionStatus::Obsolete | ExecutionStatus::Gone => {
                let mut monitor = self.monitor.lock().await;
                let events = monitor.stack_events().await?;
                match events.iter().find(|event| event.of_stack && !event.is_in_progress()) {
                    Some(last) => Some(is_success(&last.status)),
                    None if events.is_empty() && self.execution.age() > START_LIMIT => Some(false),
                    None => None,
                }
            }
        })
    }

    /// Fails where the stack is at rest long after the request, so that the wait has a limit.
    async fn check_running(&self, sent: Instant) -> Result<(), AwsError> {
        if sent.elapsed() < START_LIMIT {
            return Ok(());
        }
        match self.clients.stack(&self.execution.stack_id).await? {
            Some(stack) if stack.is_busy() => Ok(()),
            _ => Err(AwsError::no_sign_of_execution()),
        }
    }

    async fn deletion_end(&self, sent: Instant) -> Result<Option<End>, AwsError> {
        let Some(stack) = self.clients.stack(&self.execution.stack_id).await? else {
            return Ok(Some(End::Succeeded(None)));
        };
        if stack.condition() == Condition::Busy {
            return Ok(None);
        }
        // A deletion that CloudFormation calls off leaves the stack in the status that it had.
        let called_off =
            |events: &[StackEvent]| events.iter().any(|it| it.of_stack && !it.is_in_progress());
        let over = stack.status == "DELETE_FAILED"
            || sent.elapsed() > START_LIMIT
            || called_off(self.monitor.lock().await.stack_events().await?);
        if !over {
            return Ok(None);
        }
        Ok(Some(match self.clients.stack(&self.execution.stack_id).await? {
            Some(stack) => End::Failed(Some(stack.status)),
            None => End::Succeeded(None),
        }))
    }
}

fn is_success(status: &str) -> bool {
    ["CREATE_COMPLETE", "UPDATE_COMPLETE", "IMPORT_COMPLETE"].contains(&status)
}

/// The outcome of a stack that is as planned: its id, and its outputs with their secrets masked.
pub fn outcome_of(stack: &LiveStack, secrets: &Secrets) -> Outcome {
    let outputs = stack.outputs.iter().map(|(name, it)| (name.clone(), secrets.output(name, it)));
    Outcome { stack_id: Some(stack.id.clone()), outputs: outputs.collect(), ..Outcome::default() }
}

/// Hashes each of a stack's outputs, which can hold a secret and so is not stored as it is.
pub fn fingerprints(stack: &LiveStack) -> BTreeMap<String, Digest> {
    let hash = |value: &String| Digest::of("stackgate.output.v1", &(&stack.id, value));
    stack.outputs.iter().map(|(name, value)| (name.clone(), hash(value))).collect()
}
