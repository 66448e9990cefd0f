//! What a test tells the proxy to do. Where a method takes a stack's name, a final `*` matches any
//! ending, as in `stackgate-plan-*`, and the latest setting wins.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Aws;
use super::template::Change;
use super::wire::{now, unique_id};

/// Simulated times. The default is none at all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub request: Duration,
    pub change_set: Duration,
    pub execution: Duration,
}

/// `DescribeChangeSet` replies from real AWS, as boto3 prints them.
#[derive(Clone, Default)]
pub struct Recording {
    pub plain: Value,
    pub with_values: Value,
    /// The replies for nested stacks, each served under its own `ChangeSetId`.
    pub children: Vec<Value>,
}

/// A result of early validation.
#[derive(Clone, Copy)]
pub struct Finding<'a> {
    pub resource: &'a str,
    pub path: &'a str,
    pub reason: &'a str,
    /// Otherwise it is a warning, and the change set can be executed.
    pub fatal: bool,
}

/// The ways in which CloudFormation replaces a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// The old resource stays until the clean-up phase.
    CreateFirst,
    DeleteFirst,
    /// A custom resource's provider answers an update with another physical id.
    ByProvider,
}

/// What an update does that its change set does not say, by the resource's address.
#[derive(Clone, Default)]
pub struct Surprises {
    pub replacements: BTreeMap<String, Replacement>,
    /// Why a clean-up cannot delete it.
    pub undeletable: BTreeMap<String, String>,
}

/// The resource at which an execution fails, and why.
#[derive(Clone)]
pub struct ScriptedFailure {
    pub resource: String,
    pub reason: String,
    /// The hook that gives the reason, if one does.
    pub hook: Option<String>,
}

type Alteration = Arc<dyn Fn(&mut Vec<Value>) + Send + Sync>;

#[derive(Clone)]
pub struct Script {
    pub page_size: usize,
    pub rate_limit: Option<u32>,
    pub session_life: Duration,
    pub emulator_entries: bool,
    /// A placeholder is a sure change to a nested stack's parameter, rather than a possible one.
    pub sure_placeholders: bool,
    pub refuses_repeats: bool,
    pub checks_existence: bool,
    /// A change set stays `EXECUTE_IN_PROGRESS` after its execution has ended.
    pub stale_execution_status: bool,
    /// How long a change set or an empty stack takes to go.
    pub deletion_time: Duration,
    /// For each stack, the resources that drift detection cannot read, as it lists them.
    unreadable: Vec<(String, Value)>,
    /// For each stack, the result of a hook that refuses its change sets.
    hooks: Vec<(String, Value)>,
    /// The buckets that answer in one region only, as all of S3's do.
    pub bucket_regions: BTreeMap<String, String>,
    /// The buckets that refuse a request which expects the caller to own them.
    pub foreign_buckets: Vec<String>,
    timings: Vec<(String, Timing)>,
    alterations: Vec<(String, Alteration)>,
    recordings: Vec<(String, Arc<Recording>)>,
    findings: Vec<(String, Value)>,
    failures: Vec<(String, ScriptedFailure)>,
    surprises: BTreeMap<String, Surprises>,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            page_size: 100,
            rate_limit: None,
            session_life: Duration::from_secs(3600),
            emulator_entries: false,
            sure_placeholders: false,
            refuses_repeats: false,
            checks_existence: false,
            stale_execution_status: false,
            deletion_time: Duration::ZERO,
            unreadable: Vec::new(),
            hooks: Vec::new(),
            bucket_regions: BTreeMap::new(),
            foreign_buckets: Vec::new(),
            timings: Vec::new(),
            alterations: Vec::new(),
            recordings: Vec::new(),
            findings: Vec::new(),
            failures: Vec::new(),
            surprises: BTreeMap::new(),
        }
    }
}

fn names(pattern: &str, stack: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == stack, |prefix| stack.starts_with(prefix))
}

fn of<'a, T>(settings: &'a [(String, T)], stack: &str) -> impl Iterator<Item = &'a T> {
    settings.iter().filter(move |(pattern, _)| names(pattern, stack)).map(|(_, setting)| setting)
}

impl Script {
    pub fn timing(&self, stack: &str) -> Timing {
        of(&self.timings, stack).last().copied().unwrap_or_default()
    }

    pub fn recording(&self, stack: &str) -> Option<&Arc<Recording>> {
        of(&self.recordings, stack).last()
    }

    pub fn findings(&self, stack: &str) -> Vec<Value> {
        of(&self.findings, stack).cloned().collect()
    }

    pub fn unreadable(&self, stack: &str) -> Vec<Value> {
        of(&self.unreadable, stack).cloned().collect()
    }

    pub fn hook_results(&self, stack: &str) -> Vec<Value> {
        of(&self.hooks, stack).cloned().collect()
    }

    pub fn take_failure(&mut self, stack: &str) -> Option<ScriptedFailure> {
        let index = self.failures.iter().position(|(pattern, _)| names(pattern, stack))?;
        Some(self.failures.remove(index).1)
    }

    pub fn take_surprises(&mut self, stack: &str) -> Surprises {
        self.surprises.remove(stack).unwrap_or_default()
    }

    pub fn alter(&self, stack: &str, changes: &mut Vec<Change>) {
        let Some(alteration) = of(&self.alterations, stack).last() else { return };
        let mut entries = changes.iter().map(|change| change.entry.clone()).collect();
        alteration(&mut entries);
        let with_children = |entry: Value| {
            let same =
                |change: &&Change| change.entry["LogicalResourceId"] == entry["LogicalResourceId"];
            Change {
                children: changes.iter().find(same).and_then(|change| change.children.clone()),
                entry,
            }
        };
        *changes = entries.into_iter().map(with_children).collect();
    }
}

impl Aws {
    pub fn set_timing(&self, timing: Timing) {
        self.set_stack_timing("*", timing);
    }

    pub fn set_stack_timing(&self, stack: &str, timing: Timing) {
        self.cloud.script().timings.push((stack.to_owned(), timing));
    }

    /// Throttles CloudFormation above this many requests a second in each account and region.
    pub fn set_rate_limit(&self, per_second: u32) {
        self.cloud.script().rate_limit = Some(per_second);
    }

    /// How many changes, events, exports or stacks one reply holds; 100 at first.
    pub fn set_page_size(&self, items: usize) {
        self.cloud.script().page_size = items;
    }

    /// How long the credentials from `AssumeRole` last.
    pub fn set_session_life(&self, life: Duration) {
        self.cloud.script().session_life = life;
    }

    /// Lists the emulator's own entries in change sets, as a second opinion.
    pub fn use_emulator_entries(&self) {
        self.cloud.script().emulator_entries = true;
    }

    /// Edits the `ResourceChange` objects of the stack's later change sets, but not what they do.
    pub fn alter_changes(
        &self,
        stack: &str,
        edit: impl Fn(&mut Vec<Value>) + Send + Sync + 'static,
    ) {
        self.cloud.script().alterations.push((stack.to_owned(), Arc::new(edit)));
    }

    /// Describes the stack's later change sets with a recording.
    pub fn replay(&self, stack: &str, mut recording: Recording) {
        let changes = recording.with_values["Changes"].as_array_mut().into_iter().flatten();
        let fields =
            changes.filter_map(|change| change["ResourceChange"].as_object_mut()).flatten();
        // Some recorders parse the JSON text that AWS sends.
        for (_, context) in
            fields.filter(|(key, value)| key.ends_with("Context") && value.is_object())
        {
            *context = context.to_string().into();
        }
        self.cloud.script().recordings.push((stack.to_owned(), Arc::new(recording)));
    }

    /// Has early validation report this for the stack's later change sets.
    pub fn add_finding(&self, stack: &str, finding: Finding<'_>) {
        let event = json!({
            "EventId": unique_id(), "EventType": "VALIDATION_ERROR", "Timestamp": now(),
            "OperationType": "CREATE_CHANGESET", "LogicalResourceId": finding.resource,
            "ValidationName": "PROPERTY_VALIDATION", "ValidationStatus": "FAILED",
            "ValidationPath": finding.path, "ValidationStatusReason": finding.reason,
            "ValidationFailureMode": if finding.fatal { "FAIL" } else { "WARN" },
        });
        self.cloud.script().findings.push((stack.to_owned(), event));
    }

    /// Makes the next update of exactly this stack begin by replacing a resource, such as
    /// `Child/Queue`. Only the events show it: the new physical id is the old one and `-new`.
    pub fn replace_unplanned(&self, stack: &str, address: &str, how: Replacement) {
        let mut script = self.cloud.script();
        let surprises = script.surprises.entry(stack.to_owned()).or_default();
        surprises.replacements.insert(address.to_owned(), how);
    }

    /// Makes the clean-up phase of exactly this stack's next update, or of its rollback, fail to
    /// delete a resource. Only the events show it.
    pub fn fail_clean_up(&self, stack: &str, address: &str, reason: &str) {
        let mut script = self.cloud.script();
        let surprises = script.surprises.entry(stack.to_owned()).or_default();
        surprises.undeletable.insert(address.to_owned(), reason.to_owned());
    }

    /// Makes the stack's next execution or deletion fail at this resource.
    pub fn fail_execution(&self, stack: &str, resource: &str, reason: &str) {
        let failure =
            ScriptedFailure { resource: resource.into(), reason: reason.into(), hook: None };
        self.cloud.script().failures.push((stack.to_owned(), failure));
    }

    /// Has a hook stop the stack's next execution at this resource.
    pub fn fail_resource_hook(&self, stack: &str, resource: &str, hook: &str, reason: &str) {
        let (resource, reason, hook) = (resource.into(), reason.into(), Some(hook.into()));
        self.cloud
            .script()
            .failures
            .push((stack.into(), ScriptedFailure { resource, reason, hook }));
    }

    /// Has a hook refuse the stack's later change sets. Only `ListHookResults` tells why.
    pub fn fail_change_set_hook(&self, stack: &str, hook: &str, reason: &str) {
        let result = json!({
            "TypeName": hook, "Status": "HOOK_COMPLETE_FAILED", "FailureMode": "FAIL", "HookStatusReason": reason,
        });
        self.cloud.script().hooks.push((stack.to_owned(), result));
    }

    /// Makes drift detection complete without being able to read this resource.
    pub fn hide_from_drift_detection(&self, stack: &str, resource: &str, reason: &str) {
        let drift = json!({
            "LogicalResourceId": resource, "StackResourceDriftStatus": "UNKNOWN",
            "DriftStatusReason": reason, "Timestamp": now(),
        });
        self.cloud.script().unreadable.push((stack.to_owned(), drift));
    }

    /// Lists what a nested stack's placeholder would replace as `True`, not `Conditional`. It is not
    /// known which of the two AWS says.
    pub fn trust_placeholders(&self) {
        self.cloud.script().sure_placeholders = true;
    }

    /// Fails a change set that would create a named resource which another stack has. Without this
    /// the clash shows only while executing, as it does for the types that AWS does not check.
    pub fn check_existence(&self) {
        self.cloud.script().checks_existence = true;
    }

    /// Answers a repeated request with an error, rather than with its first reply.
    pub fn refuse_repeats(&self) {
        self.cloud.script().refuses_repeats = true;
    }

    /// Leaves each change set `EXECUTE_IN_PROGRESS` after its execution has ended.
    pub fn leave_execution_status(&self) {
        self.cloud.script().stale_execution_status = true;
    }

    /// How long a deleted change set is `DELETE_PENDING`, and an empty stack `DELETE_IN_PROGRESS`.
    pub fn set_deletion_time(&self, time: Duration) {
        self.cloud.script().deletion_time = time;
    }
}
