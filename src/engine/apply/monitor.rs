//! Reads an execution's events while it runs and after it ends: shows them as progress, cancels an
//! update that oversteps what the gate allowed, and gives the result with its secrets masked.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::sleep;

use super::cause::root_cause;
use super::effects::{Allowance, add_silent_deletions, effects};
use super::event_log::{EventLog, NestedScope};
use crate::aws::{AwsClients, AwsError, StackEvent};
use crate::engine::Execution;
use crate::engine::journal::Request;
use crate::engine::session::EngineSession;
use crate::masking::Secrets;
use crate::model::effects::Effects;
use crate::model::{Action, Activity, Entry, Failure, Operation, ProgressEvent};

/// The events can lag behind the stack's status, so the last of them is waited for, briefly.
const LAST_EVENT_WAITS: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(1)];

/// What came of the request to cancel the update.
enum Cancellation {
    NotSent,
    /// It is sent again at the next look, since the stack may not have been updating yet.
    Failed(AwsError),
    Accepted,
}

/// Why the events that were read may not be all.
#[derive(derive_more::Display)]
enum MissingEvents {
    Stack(AwsError),
    NestedStack(AwsError),
    #[display("CloudFormation lists none for the end of the execution")]
    NoEnd,
}

/// The reader of one execution's events.
pub struct Monitor<'a> {
    session: &'a EngineSession<'a>,
    clients: &'a AwsClients,
    execution: &'a Execution,
    secrets: &'a Secrets,
    /// For what is said of a resource that is being deleted, which an earlier template named.
    deletion_secrets: Secrets,
    log: EventLog,
    /// The ids of the events that were shown as progress.
    shown: BTreeSet<String>,
    looks: u64,
    cancellation: Cancellation,
    gap: Option<MissingEvents>,
}

impl<'a> Monitor<'a> {
    pub fn new(
        session: &'a EngineSession<'a>,
        clients: &'a AwsClients,
        execution: &'a Execution,
        secrets: &'a Secrets,
    ) -> Self {
        let mut deletion_secrets = secrets.clone();
        deletion_secrets.unread.extend(execution.unread_deployed_secrets.iter().cloned());
        Self {
            session,
            clients,
            execution,
            secrets,
            deletion_secrets,
            log: EventLog::new(execution),
            shown: BTreeSet::new(),
            looks: 0,
            cancellation: Cancellation::NotSent,
            gap: None,
        }
    }

    /// The execution's events in the stack itself, read anew.
    pub async fn stack_events(&mut self) -> Result<&[StackEvent], AwsError> {
        self.log.read_root(self.clients).await
    }

    /// Whether the execution may begin a replacement for which it must be cancelled.
    pub fn is_watching(&self) -> bool {
        self.updates() && !self.execution.replacement_rules.replaces_all_freely()
    }

    /// Only an update can be cancelled.
    fn updates(&self) -> bool {
        self.execution.operation() == Some(Operation::Update)
    }

    /// Reads the new events, and cancels the update if it oversteps. Events that serve only to show
    /// progress are read at every other look.
    pub async fn look(&mut self) {
        self.looks += 1;
        if self.is_watching() || self.looks.is_multiple_of(2) {
            self.read(NestedScope::Active).await;
        } else if self.execution.request() != Some(Request::DeleteStack) {
            self.read(NestedScope::None).await;
        }
        // The status is this execution's own, so that nobody's later update is cancelled.
        if self.log.status() == Some("UPDATE_IN_PROGRESS")
            && !self.raw_effects().unapproved_replacements.is_empty()
        {
            self.cancel().await;
        }
    }

    /// Cancels the update if the run is cancelled. Call it only when no end has been found.
    pub async fn pass_on_cancellation(&mut self) {
        if self.updates() && self.session.run.cancel.is_cancelled() && !self.has_ended() {
            self.cancel().await;
        }
    }

    async fn cancel(&mut self) {
        if matches!(self.cancellation, Cancellation::Accepted) {
            return;
        }
        let member = &self.execution.member.name;
        self.cancellation = match self.clients.cancel_update(&self.execution.stack_id).await {
            Ok(()) => {
                self.session.stage(member, Activity::Cancelling);
                Cancellation::Accepted
            }
            Err(error) => {
                tracing::warn!("Cannot cancel the update of `{member}`: {error}");
                Cancellation::Failed(error)
            }
        };
    }

    async fn read(&mut self, scope: NestedScope) {
        let own = self.log.read_root(self.clients).await.err().map(MissingEvents::Stack);
        // After the end, `finish` reads them all.
        let is_over = scope == NestedScope::Active && self.has_ended();
        let scope = if is_over { NestedScope::None } else { scope };
        let nested = self.log.read_nested(self.clients, scope).await.err();
        self.gap = own.or(nested.map(MissingEvents::NestedStack));
        let member = &self.execution.member.name;
        if let Some(error) = &self.gap {
            tracing::warn!("Cannot read the events of `{member}`: {error}");
        }
        for stack in self.log.stacks() {
            for event in stack.events.iter().filter(|event| !event.of_stack) {
                if self.shown.insert(event.id.clone()) {
                    let address = stack.address.child(&event.logical_id);
                    let secrets = self.secrets_for(event.status.starts_with("DELETE_"));
                    let reason = event.reason.as_ref().map(|it| secrets.reason(Some(&address), it));
                    let (member, status) = (member.clone(), event.status.clone());
                    let progress = ProgressEvent::Resource { member, address, status, reason };
                    (self.session.run.progress)(progress);
                }
            }
        }
    }

    /// Reads the last events of an execution that is over, and says what it did.
    pub async fn finish(&mut self) -> Effects {
        if self.execution.request() == Some(Request::SetProtections) {
            return Effects::default();
        }
        self.read(NestedScope::All).await;
        for wait in LAST_EVENT_WAITS {
            if self.gap.is_none() && !self.has_ended() {
                sleep(wait).await;
                self.read(NestedScope::All).await;
            }
        }
        if self.gap.is_none() && !self.has_ended() {
            self.gap = Some(MissingEvents::NoEnd);
        }
        let (mut effects, secrets) = (self.raw_effects(), &self.deletion_secrets);
        if self.gap.is_none() {
            add_silent_deletions(&mut effects, &self.log.stacks(), self.entries());
        }
        for left in effects.orphans.iter_mut().chain(&mut effects.retained) {
            let address = &left.address;
            left.physical_id = left.physical_id.take().map(|id| secrets.physical_id(address, &id));
            left.reason = left.reason.take().map(|reason| secrets.reason(Some(address), &reason));
        }
        if let Cancellation::Failed(error) = &self.cancellation {
            effects.cancel_error = Some(secrets.scrub(&error.to_string()));
        }
        Effects { events_error: self.gap_in_words(), ..effects }
    }

    /// Why the execution failed. Call it after [`Self::finish`].
    pub fn failure(&self) -> Failure {
        let cause = root_cause(&self.log.stacks());
        // An earlier attempt may have sent the cancellation, which leaves no cause in the events.
        let is_cancelled = matches!(self.cancellation, Cancellation::Accepted) || cause.is_none();
        if let Some(first) = self.raw_effects().unapproved_replacements.first()
            && is_cancelled
        {
            let reason = format!("The update was cancelled, because {}", first.explain());
            return Failure::new(Some(first.address.clone()), reason);
        }
        let secrets = self.secrets_for(self.execution.request() == Some(Request::DeleteStack));
        let reason = match (&cause, self.gap_in_words()) {
            (Some(cause), _) => secrets.reason(cause.address.as_ref(), &cause.reason),
            (None, Some(gap)) => format!("Its events could not be read: {gap}"),
            (None, None) => "It was cancelled, or CloudFormation gave no reason.".to_owned(),
        };
        Failure::new(cause.and_then(|cause| cause.address), reason)
    }

    /// The events that [`Self::finish`] read, with those of later operations. `None` where the
    /// stack's own could not be read.
    pub fn events_and_later(&self) -> Option<Vec<StackEvent>> {
        (!matches!(self.gap, Some(MissingEvents::Stack(_))))
            .then(|| self.log.with_later_operations())
    }

    /// The stack's last status in this execution, by its events. Returns `None` where they show
    /// nothing of it, or the last look could not read them.
    pub fn status(&self) -> Option<&str> {
        let is_blind = matches!(self.gap, Some(MissingEvents::Stack(_)));
        self.log.status().filter(|_| !is_blind || self.has_ended())
    }

    /// How long the execution took by CloudFormation's clock, once its events show its end.
    pub fn millis_taken(&self) -> Option<u64> {
        let events = self.log.stacks().first().filter(|_| self.has_ended())?.events;
        events.last()?.millis.checked_sub(events.first()?.millis)?.try_into().ok()
    }

    fn has_ended(&self) -> bool {
        self.log.status().is_some_and(|status| !status.ends_with("_IN_PROGRESS"))
    }

    fn gap_in_words(&self) -> Option<String> {
        self.gap.as_ref().map(|gap| match gap {
            MissingEvents::NoEnd => gap.to_string(),
            _ => self.secrets.scrub(&gap.to_string()),
        })
    }

    fn secrets_for(&self, deletion: bool) -> &Secrets {
        if deletion { &self.deletion_secrets } else { self.secrets }
    }

    fn entries(&self) -> &[Entry] {
        self.execution.member.spec().map_or(&[], |spec| &spec.entries)
    }

    /// The effects so far, with nothing masked.
    fn raw_effects(&self) -> Effects {
        let execution = self.execution;
        // What was shown as an echo, or as an update in place, may not be replaced.
        let shown = |listed: &Entry| {
            let update =
                || Entry::new(listed.address.clone(), &listed.resource_type, Action::Update);
            execution
                .member
                .impacts
                .of(&listed.address)
                .expected(listed)
                .cloned()
                .unwrap_or_else(update)
        };
        let allowance = Allowance {
            entries: &Vec::from_iter(self.entries().iter().map(shown)),
            deletes_stack: execution.request() == Some(Request::DeleteStack),
            replaces_freely: &|kind| execution.replacement_rules.replaces_freely(kind),
        };
        effects(&self.log.stacks(), &allowance)
    }
}
