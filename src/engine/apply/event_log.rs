//! The events of one execution, from its stack and its nested stacks, read a little at a time.

use std::collections::BTreeSet;

use futures::future::join_all;

use crate::aws::{AwsClients, AwsError, StackEvent};
use crate::catalog::NESTED_STACK;
use crate::engine::Execution;
use crate::model::Address;

/// Seconds by which AWS's clock may differ from ours before it refuses our requests.
const CLOCK_SKEW: i64 = 300;

/// The events that have been read so far.
pub struct EventLog {
    token: String,
    root: StackLog,
    /// A parent comes before its children.
    nested: Vec<StackLog>,
}

struct StackLog {
    stack_id: String,
    address: Address,
    /// Milliseconds since the epoch. Earlier events belong to other operations.
    since: i64,
    /// Oldest first.
    events: Vec<StackEvent>,
    /// The id of the parent's last event about this stack, if it was at rest when it was last read.
    rested_at: Option<String>,
}

/// One stack's events of an execution, oldest first.
#[derive(Clone, Copy)]
pub struct StackEvents<'a> {
    pub address: &'a Address,
    pub events: &'a [StackEvent],
}

/// Which nested stacks to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NestedScope {
    None,
    /// Those that their parent is working on, or has worked on since they were last read.
    Active,
    All,
}

impl EventLog {
    pub fn new(execution: &Execution) -> Self {
        let since = execution.started.saturating_sub(CLOCK_SKEW).saturating_mul(1000);
        let root = StackLog::new(&execution.stack_id, Address::default(), since);
        Self { token: execution.token.clone(), root, nested: Vec::new() }
    }

    /// Reads the new events of the stack itself, and returns all that are the execution's.
    pub async fn read_root(&mut self, clients: &AwsClients) -> Result<&[StackEvent], AwsError> {
        self.root.read(clients).await?;
        Ok(self.root_events())
    }

    /// Reads the new events of the nested stacks that are known from the events read so far. One
    /// that cannot be read does not keep the others from being read.
    pub async fn read_nested(
        &mut self,
        clients: &AwsClients,
        scope: NestedScope,
    ) -> Result<(), AwsError> {
        if scope == NestedScope::None {
            return Ok(());
        }
        let (mut result, mut visited) = (Ok(()), BTreeSet::new());
        loop {
            let mentions = self.last_mentions();
            let due = self.nested.iter_mut().zip(mentions).filter(|(log, mention)| {
                let rests =
                    scope == NestedScope::Active && log.rested_at.as_ref() == Some(&mention.id);
                !rests && visited.insert(log.stack_id.clone())
            });
            let reads = due.map(async |(log, mention)| {
                log.read(clients).await?;
                log.rested_at = (!mention.is_in_progress()).then_some(mention.id);
                Ok(())
            });
            let reads: Vec<Result<(), AwsError>> = join_all(reads).await;
            if reads.is_empty() {
                return result;
            }
            result = reads.into_iter().fold(result, Result::and);
        }
    }

    /// Adds a log for each nested stack that the events mention. Returns, for each of those logs,
    /// the parent's last event about it.
    fn last_mentions(&mut self) -> Vec<StackEvent> {
        let since = self.root_events().first().map_or(self.root.since, |first| first.millis);
        let mut found = Vec::new();
        for StackEvents { address, events } in self.stacks() {
            let nested =
                events.iter().filter(|it| it.resource_type == NESTED_STACK && !it.of_stack);
            found.extend(nested.map(|it| (address.child(&it.logical_id), it.clone())));
        }
        let mut mentions = vec![StackEvent::default(); self.nested.len()];
        for (address, event) in found {
            let arn = event.physical_id.as_ref().filter(|id| id.starts_with("arn:"));
            let Some(id) = arn else { continue };
            match self.nested.iter().position(|log| log.stack_id == *id) {
                Some(at) => mentions[at] = event,
                None => {
                    self.nested.push(StackLog::new(id, address, since));
                    mentions.push(event);
                }
            }
        }
        mentions
    }

    /// The execution's events, with the stack itself first.
    pub fn stacks(&self) -> Vec<StackEvents<'_>> {
        let own = self.root_events();
        let next_operation = self.root_events_and_later().get(own.len());
        let until = next_operation.map_or(i64::MAX, |event| event.millis);
        let nested = self.nested.iter().map(|log| {
            let end = log.events.iter().take_while(|event| event.millis < until).count();
            StackEvents { address: &log.address, events: &log.events[..end] }
        });
        let root = StackEvents { address: &self.root.address, events: own };
        [root].into_iter().chain(nested).collect()
    }

    /// The execution's events and those of any later operation, each stack's oldest first.
    pub fn with_later_operations(&self) -> Vec<StackEvent> {
        let nested = self.nested.iter().flat_map(|log| &log.events);
        self.root_events_and_later().iter().chain(nested).cloned().collect()
    }

    /// The stack's last status in this execution.
    pub fn status(&self) -> Option<&str> {
        self.stacks().first()?.status()
    }

    fn root_events(&self) -> &[StackEvent] {
        first_operation(self.root_events_and_later())
    }

    /// The stack's events from the first that has the execution's token. Those after a cancellation
    /// have another token.
    fn root_events_and_later(&self) -> &[StackEvent] {
        let events = &self.root.events;
        let first = events.iter().position(|event| event.token.as_ref() == Some(&self.token));
        &events[first.unwrap_or(events.len())..]
    }
}

/// Leaves out any operation that began after the first had ended.
fn first_operation(events: &[StackEvent]) -> &[StackEvent] {
    let mut has_ended = false;
    let next = events.iter().position(|event| {
        let begins = event.is_in_progress() && !event.status.contains("ROLLBACK");
        has_ended |= event.of_stack && !event.is_in_progress();
        event.of_stack && begins && has_ended
    });
    &events[..next.unwrap_or(events.len())]
}

impl StackLog {
    fn new(stack_id: &str, address: Address, since: i64) -> Self {
        Self { stack_id: stack_id.to_owned(), address, since, events: Vec::new(), rested_at: None }
    }

    /// Stops at the first page that has a known event, and takes all of that page, since an event
    /// can be listed late, behind newer ones.
    async fn read(&mut self, clients: &AwsClients) -> Result<(), AwsError> {
        let known: BTreeSet<_> = self.events.iter().map(|event| &event.id).collect();
        let is_old = |event: &StackEvent| event.millis < self.since || known.contains(&event.id);
        let latest = clients.events_back_to(&self.stack_id, is_old).await?;
        let mut ids = BTreeSet::new();
        let wanted = |it: &StackEvent| it.millis >= self.since && ids.insert(it.id.clone());
        let latest: Vec<_> = latest.into_iter().filter(wanted).collect();
        self.events.retain(|event| !ids.contains(&event.id));
        self.events.extend(latest);
        Ok(())
    }
}

impl<'a> StackEvents<'a> {
    /// The stack's last status.
    pub fn status(self) -> Option<&'a str> {
        self.events.iter().rfind(|event| event.of_stack).map(|event| event.status.as_str())
    }

    /// The events before any rollback, and those of the rollback. A nested stack that the execution
    /// created is rolled back by deleting it.
    pub fn split_at_rollback(self) -> (&'a [StackEvent], &'a [StackEvent]) {
        let is_new = self.events.first().is_some_and(|first| first.status.starts_with("CREATE_"));
        let undoes = |it: &str| it.contains("ROLLBACK") || (is_new && it.starts_with("DELETE_"));
        let start = self.events.iter().position(|event| event.of_stack && undoes(&event.status));
        self.events.split_at(start.unwrap_or(self.events.len()))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Events from lines of `LOGICAL-ID STATUS PHYSICAL-ID REASON…`. `.` is the stack itself, `-` is
    /// no physical id, and a logical id that starts with `Child` is a nested stack's.
    pub fn events(lines: &str) -> Vec<StackEvent> {
        let event = |line: &str| {
            let mut words = line.trim().splitn(4, ' ').map(str::to_owned);
            let logical_id = words.next().unwrap();
            let is_stack = logical_id == "." || logical_id.starts_with("Child");
            StackEvent {
                of_stack: logical_id == ".",
                resource_type: if is_stack { NESTED_STACK } else { "AWS::SQS::Queue" }.to_owned(),
                logical_id,
                status: words.next().unwrap(),
                physical_id: words.next().filter(|id| id != "-"),
                reason: words.next(),
                ..StackEvent::default()
            }
        };
        lines.split(['\n', '|']).filter(|line| !line.trim().is_empty()).map(event).collect()
    }

    #[test]
    fn a_later_operation_is_no_part_of_the_execution() {
        for (case, lines, own) in [
            ("running", ". UPDATE_IN_PROGRESS | Q UPDATE_COMPLETE | R UPDATE_IN_PROGRESS", 3),
            ("updated again", ". UPDATE_IN_PROGRESS | . UPDATE_COMPLETE | . UPDATE_IN_PROGRESS", 2),
            ("deleted later", ". CREATE_IN_PROGRESS | . CREATE_COMPLETE | . DELETE_IN_PROGRESS", 2),
            (
                "its own rollback",
                ". UPDATE_IN_PROGRESS | . UPDATE_FAILED | . UPDATE_ROLLBACK_IN_PROGRESS",
                3,
            ),
        ] {
            assert_eq!(first_operation(&events(lines)).len(), own, "{case}");
        }
    }
}
