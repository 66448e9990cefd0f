//! Carrying out a recorded execution, and following it to its end.
//!
//! Nothing here decides anything: it sends the one request that the record names, with the record's
//! token, however often it is run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::cause::{own_events, root_cause};
use super::compare::paused;
use super::receipt::values_left;
use super::session::Session;
use super::{Event, Execution, Step};
use crate::aws::{AwsError, Cloud, ExecutionStatus, poll_interval};
use crate::plan::facts::Site;
use crate::plan::live::{Condition, Stack};
use crate::plan::secrets::Secrets;
use crate::plan::{Digest, Failure, MemberPlan, Operation, Outcome, Status};

/// The execution goes on in AWS whether or not it can be seen, so errors are outlasted for this long.
const BLIND_LIMIT: Duration = Duration::from_secs(10 * 60);
/// How long CloudFormation may go on showing the status from before an accepted request.
const START_LIMIT: Duration = Duration::from_secs(120);
const EVENTS_INTERVAL: Duration = Duration::from_secs(2);

enum End {
    /// `None` is a stack that is deleted.
    Succeeded(Option<Stack>),
    Failed {
        stack_status: Option<String>,
    },
    /// AWS said no, and nothing was touched.
    Refused(AwsError),
    /// Another operation made the change set useless before it ran.
    Overtaken,
}

struct Watch<'a> {
    session: &'a Session<'a>,
    cloud: Arc<Cloud>,
    execution: &'a Execution,
    secrets: &'a Secrets,
    seen_events: Mutex<BTreeSet<String>>,
}

/// Goes on with an execution that an earlier attempt recorded.
pub async fn resume(
    session: &Session<'_>,
    execution: Execution,
    secrets: &Secrets,
) -> Result<MemberPlan> {
    if execution.finished {
        return Ok(execution.member);
    }
    let mut secrets = secrets.clone();
    secrets.outputs.clone_from(&execution.secret_outputs);
    secrets.unread.clone_from(&execution.unread_secrets);
    run(session, execution, &secrets, true).await
}

pub async fn carry_out(
    session: &Session<'_>,
    execution: Execution,
    secrets: &Secrets,
) -> Result<MemberPlan> {
    run(session, execution, secrets, false).await
}

async fn run(
    session: &Session<'_>,
    execution: Execution,
    secrets: &Secrets,
    resumed: bool,
) -> Result<MemberPlan> {
    let member = &execution.member;
    let site =
        Site { environment: member.environment.clone(), region: member.stack.region.clone() };
    let cloud = session.cloud(&site).await.map_err(|error| anyhow!(error))?;
    let watch =
        Watch { session, cloud, execution: &execution, secrets, seen_events: Mutex::default() };
    let unseen = || format!("`{}` may be executing, but cannot be followed", member.name);
    let end = match (&execution.change_set_arn, member.spec.as_ref().map(|spec| spec.operation)) {
        (Some(arn), _) => watch.execute(arn, resumed).await.with_context(unseen)?,
        (None, Some(Operation::Settings)) => {
            End::Succeeded(watch.cloud.stack(&execution.stack_id).await?)
        }
        (None, _) => watch.delete().await.with_context(unseen)?,
    };
    let member = tokio::join!(watch.conclude(end), watch.report_events()).0?;
    let execution = Execution { member, finished: true, ..execution };
    session.run.journal.finish(&execution).await?;
    Ok(execution.member)
}

impl Watch<'_> {
    async fn execute(&self, arn: &str, resumed: bool) -> Result<End> {
        self.session.stage(&self.execution.member.name, "executing");
        let mut unsent =
            !resumed || self.cloud.execution_status(arn).await? == ExecutionStatus::Available;
        if unsent {
            match self.cloud.execute_change_set(arn, &self.execution.token).await {
                Ok(()) => unsent = false,
                Err(error) if !error.is_refusal() => return Err(error.into()),
                // The refusal may be of a repeat, whose first sending had taken effect.
                Err(error)
                    if self.cloud.execution_status(arn).await? == ExecutionStatus::Available =>
                {
                    return Ok(End::Refused(error));
                }
                Err(_) => {}
            }
        }
        if (unsent || resumed) && self.never_ran(arn).await? {
            return Ok(End::Overtaken);
        }
        self.follow(|| execution_end(&self.cloud, self.execution, arn)).await
    }

    async fn never_ran(&self, arn: &str) -> Result<bool, AwsError> {
        Ok(match self.cloud.execution_status(arn).await? {
            ExecutionStatus::Obsolete | ExecutionStatus::Gone => {
                own_events(&self.cloud, self.execution).await?.is_empty()
            }
            _ => false,
        })
    }

    async fn delete(&self) -> Result<End> {
        let (cloud, execution) = (&self.cloud, self.execution);
        let settings =
            execution.member.spec.as_ref().map(|spec| spec.settings.clone()).unwrap_or_default();
        let clearing = execution.step == Step::Clear;
        self.session.stage(
            &execution.member.name,
            if clearing { "deleting the failed stack" } else { "deleting the stack" },
        );
        let Some(stack) = cloud.stack(&execution.stack_id).await? else {
            return Ok(End::Succeeded(None));
        };
        let send = async {
            if stack.termination_protection && settings.termination_protection == Some(false) {
                cloud.set_termination_protection(&stack.id, false).await?;
            }
            cloud.delete_stack(&stack.id, settings.service_role.as_deref(), &execution.token).await
        };
        if !stack.status.starts_with("DELETE_") {
            match send.await {
                Err(error) if error.is_refusal() => return Ok(End::Refused(error)),
                sent => sent?,
            }
        }
        let sent = Instant::now();
        self.follow(|| deletion_end(cloud, execution, sent)).await
    }

    async fn follow<F>(&self, end: impl Fn() -> F) -> Result<End>
    where
        F: Future<Output = Result<Option<End>, AwsError>>,
    {
        let started = Instant::now();
        let (mut last_seen, mut last_events, mut cancelled) = (started, started, false);
        loop {
            match end().await {
                Ok(Some(end)) => return Ok(end),
                Ok(None) => last_seen = Instant::now(),
                Err(error) if last_seen.elapsed() > BLIND_LIMIT || error.is("AccessDenied") => {
                    return Err(error.into());
                }
                Err(error) => tracing::warn!(
                    "Cannot see the execution of `{}`: {error}",
                    self.execution.member.name
                ),
            }
            let updates = self
                .execution
                .member
                .spec
                .as_ref()
                .is_some_and(|spec| spec.operation == Operation::Update);
            if self.session.run.cancel.is_cancelled() && updates && !cancelled {
                // CloudFormation refuses unless the stack is `UPDATE_IN_PROGRESS`, which it may be next time.
                cancelled = self.cloud.cancel_update(&self.execution.stack_id).await.is_ok();
                cancelled.then(|| self.session.stage(&self.execution.member.name, "cancelling"));
            }
            let pause = sleep(poll_interval(started.elapsed()));
            if last_events.elapsed() > EVENTS_INTERVAL.max(2 * poll_interval(started.elapsed())) {
                last_events = Instant::now();
                self.report_events().await;
            }
            pause.await;
        }
    }

    async fn report_events(&self) {
        let events = own_events(&self.cloud, self.execution).await.unwrap_or_default();
        let mut seen = self.seen_events.lock().await;
        for event in
            events.into_iter().filter(|event| !event.of_stack && seen.insert(event.id.clone()))
        {
            (self.session.run.progress)(Event::Resource {
                member: self.execution.member.name.clone(),
                reason: event.reason.map(|it| self.secrets.reason(Some(&event.logical_id), &it)),
                address: event.logical_id,
                status: event.status,
            });
        }
    }

    async fn conclude(&self, end: End) -> Result<MemberPlan> {
        let mut member = self.execution.member.clone();
        let snapshots = member.outcome.take().unwrap_or_default().snapshots;
        let executed = matches!(end, End::Succeeded(_) | End::Failed { .. });
        if let Some(litter) = self.execution.change_set.as_ref().filter(|_| !executed) {
            self.session.run.journal.add_litter(litter).await?;
            self.session.discard(&member.name, &self.cloud, litter, None).await?;
        }
        let refusal = |error: AwsError| Failure {
            address: None,
            reason: error.to_string(),
            stack_status: None,
        };
        let mut outcome = Outcome::default();
        match end {
            End::Overtaken => {
                let why = "another operation on the stack overtook its change set, which was not executed";
                return Ok(paused(member, vec![why.to_owned()]));
            }
            End::Refused(error) => outcome.failure = Some(refusal(error)),
            End::Failed { stack_status } => {
                outcome.failure =
                    Some(Failure { stack_status, ..root_cause(&self.cloud, self.execution).await });
            }
            End::Succeeded(None) => {}
            End::Succeeded(Some(stack)) => {
                outcome = outcome_of(&stack, self.secrets);
                // Without the events, someone else may have updated the stack since.
                if let Ok(events) = own_events(&self.cloud, self.execution).await {
                    let exports = &self.execution.nested_exports;
                    outcome.values =
                        values_left(&self.cloud, &member.stack, &stack, exports, &events).await;
                }
                let before = &self.execution.outputs_before;
                outcome.moved = fingerprints(&stack)
                    .into_iter()
                    .filter(|(name, is)| before.get(name) != Some(is))
                    .map(|(name, _)| name)
                    .collect();
                match self.set_protections(&stack).await {
                    Err(error) if error.is_refusal() => outcome.failure = Some(refusal(error)),
                    set => set?,
                }
            }
        }
        if let Some(failure) = &mut outcome.failure {
            failure.reason = self.secrets.reason(failure.address.as_deref(), &failure.reason);
        }
        member.status = if outcome.failure.is_some() { Status::Failed } else { Status::Applied };
        let seconds = self.execution.age().as_secs();
        member.outcome = Some(Outcome {
            executed,
            seconds,
            snapshots,
            stack_id: Some(self.execution.stack_id.clone()),
            ..outcome
        });
        Ok(member)
    }

    /// After the change set, so that the policy that was deployed is the one that governs it.
    async fn set_protections(&self, stack: &Stack) -> Result<(), AwsError> {
        let Some(spec) = &self.execution.member.spec else { return Ok(()) };
        if let Some(enabled) =
            spec.settings.termination_protection.filter(|on| *on != stack.termination_protection)
        {
            self.cloud.set_termination_protection(&stack.id, enabled).await?;
        }
        match &spec.settings.stack_policy {
            Some(policy) => self.cloud.set_stack_policy(&stack.id, policy).await,
            None => Ok(()),
        }
    }
}

/// A stack can still show its old status just after `ExecuteChangeSet`, so the change set says when
/// the execution is over, and the stack is read after that.
async fn execution_end(
    cloud: &Cloud,
    execution: &Execution,
    arn: &str,
) -> Result<Option<End>, AwsError> {
    let succeeded = match cloud.execution_status(arn).await? {
        ExecutionStatus::Available | ExecutionStatus::Running => return Ok(None),
        ExecutionStatus::Complete => true,
        ExecutionStatus::Failed => false,
        // A later execution has deleted it. Its events remain.
        ExecutionStatus::Obsolete | ExecutionStatus::Gone => {
            let events = own_events(cloud, execution).await?;
            match events
                .iter()
                .find(|event| event.of_stack && !event.status.ends_with("_IN_PROGRESS"))
            {
                Some(last) => is_success(&last.status),
                None if events.is_empty() && execution.age() > START_LIMIT => false,
                None => return Ok(None),
            }
        }
    };
    Ok(match cloud.stack(&execution.stack_id).await? {
        Some(stack) if matches!(stack.condition(), Condition::Busy) => None,
        Some(stack) if succeeded && is_success(&stack.status) => Some(End::Succeeded(Some(stack))),
        stack => Some(End::Failed { stack_status: stack.map(|stack| stack.status) }),
    })
}

fn is_success(status: &str) -> bool {
    ["CREATE_COMPLETE", "UPDATE_COMPLETE", "IMPORT_COMPLETE"].contains(&status)
}

async fn deletion_end(
    cloud: &Cloud,
    execution: &Execution,
    sent: Instant,
) -> Result<Option<End>, AwsError> {
    let Some(stack) = cloud.stack(&execution.stack_id).await? else {
        return Ok(Some(End::Succeeded(None)));
    };
    if stack.condition() == Condition::Busy {
        return Ok(None);
    }
    // A deletion that CloudFormation calls off leaves the stack in the status that it had.
    let called_off = |events: Vec<crate::aws::StackEvent>| {
        events.iter().any(|e| e.of_stack && !e.status.ends_with("_IN_PROGRESS"))
    };
    let over = stack.status == "DELETE_FAILED"
        || sent.elapsed() > START_LIMIT
        || called_off(own_events(cloud, execution).await?);
    let stack = if over { cloud.stack(&execution.stack_id).await? } else { return Ok(None) };
    Ok(Some(
        stack
            .map_or(End::Succeeded(None), |stack| End::Failed { stack_status: Some(stack.status) }),
    ))
}

pub fn outcome_of(stack: &Stack, secrets: &Secrets) -> Outcome {
    Outcome {
        stack_id: Some(stack.id.clone()),
        outputs: stack
            .outputs
            .iter()
            .map(|(name, value)| (name.clone(), secrets.output(name, value)))
            .collect(),

        ..Outcome::default()
    }
}

/// An output can hold a secret, so it is not stored as it is.
pub fn fingerprints(stack: &Stack) -> BTreeMap<String, Digest> {
    stack
        .outputs
        .iter()
        .map(|(name, value)| (name.clone(), Digest::of("stackgate.output.v1", &(&stack.id, value))))
        .collect()
}
