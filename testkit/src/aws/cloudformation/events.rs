//! The events of an execution in AWS's words, with its clean-up phase and its nested stacks.

use serde_json::{Value, json};

use super::model::Region;
use super::steps::{Step, Work};
use crate::aws::Replacement;
use crate::aws::template::NESTED_STACK;
use crate::aws::wire::{now, unique_id};

const CREATES_FIRST: &str =
    "Requested update requires the creation of a new physical resource; hence creating one.";
const DELETES_FIRST: &str = "Requested update requires the replacement of the existing resource; \
                             deleting existing resource, then creating a new one.";
const BY_PROVIDER: &str =
    "Requested update required the provider to create a new physical resource";
const INITIATED: &str = "Resource creation Initiated";
const NOT_ALL_DELETED: &str = "Update successful. One or more resources could not be deleted.";
const NOW: &Value = &Value::Null;

/// Writes the events of one stack, which may be a nested one.
pub struct Log<'a> {
    pub region: &'a mut Region,
    pub stack_id: &'a str,
}

impl Log<'_> {
    /// Shows these steps as under way, and leaves them so.
    pub fn begin(&mut self, steps: &[Step]) {
        for step in steps {
            self.start(step);
            self.inside(step, |child| child.begin(&step.children));
        }
    }

    /// Carries the steps out, up to the clean-up. Those in `begun` are under way already.
    pub fn carry_out(&mut self, steps: &[Step], begun: &[Step]) {
        for step in steps.iter().filter(|step| step.work != Work::Remove) {
            let earlier = begun.iter().find(|earlier| earlier.address == step.address);
            if earlier.is_none() {
                self.start(step);
            }
            let (status, of_child) = match step.work {
                Work::Create => ("CREATE_COMPLETE", "CREATE_COMPLETE"),
                _ => ("UPDATE_COMPLETE", "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS"),
            };
            self.inside(step, |child| {
                child.carry_out(&step.children, earlier.map_or(&[], |it| &it.children));
                child.enter(of_child, None, &step.ended);
            });
            self.resource(step, status, &step.new, "", &step.ended);
        }
    }

    /// Deletes what was removed or replaced. Returns the reason that the stack's last status has.
    pub fn clean_up(&mut self, steps: &[Step]) -> Option<&'static str> {
        let mut reason = None;
        for step in steps {
            match step.work {
                Work::Create | Work::Replace(Replacement::DeleteFirst) => {}
                Work::Update => self.inside(step, |child| {
                    let reason = child.clean_up(&step.children);
                    child.enter("UPDATE_COMPLETE", reason, NOW);
                }),
                Work::Replace(_) | Work::Remove if step.retained => {
                    self.resource(step, "DELETE_SKIPPED", &step.old, "", NOW);
                }
                Work::Replace(_) | Work::Remove => reason = self.delete(step, &step.old).or(reason),
            }
        }
        reason
    }

    /// Stops the steps that are under way, as a cancellation or another resource's failure does.
    pub fn interrupt(&mut self, begun: &[Step]) {
        for step in begun {
            self.inside(step, |child| child.interrupt(&step.children));
            self.resource(step, "UPDATE_FAILED", &step.new, "Resource update cancelled", NOW);
        }
    }

    /// Goes back to the old resources, up to the rollback's clean-up.
    pub fn roll_back(&mut self, begun: &[Step]) {
        for step in begun {
            self.resource(step, "UPDATE_IN_PROGRESS", &step.old, "", NOW);
            self.inside(step, |child| {
                child.enter("UPDATE_ROLLBACK_IN_PROGRESS", Some("Initiated by parent stack"), NOW);
                child.roll_back(&step.children);
                child.enter("UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS", None, NOW);
            });
            self.resource(step, "UPDATE_COMPLETE", &step.old, "", NOW);
        }
    }

    /// Deletes the new resources after a rollback. Returns what [`Self::clean_up`] does.
    pub fn clean_up_rollback(&mut self, begun: &[Step]) -> Option<&'static str> {
        let mut reason = None;
        for step in begun {
            self.inside(step, |child| {
                let reason = child.clean_up_rollback(&step.children);
                child.enter("UPDATE_ROLLBACK_COMPLETE", reason, NOW);
            });
            if step.new != step.old {
                reason = self.delete(step, &step.new).or(reason);
            }
        }
        reason
    }

    fn start(&mut self, step: &Step) {
        let (old, new) = (step.old.as_str(), step.new.as_str());
        let (creating, updating) = ("CREATE_IN_PROGRESS", "UPDATE_IN_PROGRESS");
        let events: &[_] = match step.work {
            Work::Create => &[(creating, "", ""), (creating, new, INITIATED)],
            Work::Update => &[(updating, old, "")],
            Work::Replace(Replacement::CreateFirst) => {
                &[(updating, old, CREATES_FIRST), (updating, new, INITIATED)]
            }
            Work::Replace(Replacement::ByProvider) => {
                &[(updating, old, ""), (updating, new, BY_PROVIDER)]
            }
            Work::Replace(Replacement::DeleteFirst) => &[
                (updating, old, ""),
                ("DELETE_IN_PROGRESS", old, DELETES_FIRST),
                ("DELETE_COMPLETE", old, ""),
                (creating, new, INITIATED),
                ("CREATE_COMPLETE", new, ""),
            ],
            Work::Remove => &[],
        };
        for (status, physical_id, reason) in events {
            self.resource(step, status, physical_id, reason, &step.began);
        }
        let status = if step.work == Work::Create { creating } else { updating };
        self.inside(step, |child| child.enter(status, Some("User Initiated"), &step.began));
    }

    /// CloudFormation tries a deletion three times before it lets the resource go.
    fn delete(&mut self, step: &Step, physical_id: &str) -> Option<&'static str> {
        let mut failure = step.undeletable.as_deref();
        self.inside(step, |child| {
            child.enter("DELETE_IN_PROGRESS", Some("User Initiated"), NOW);
            let left = child.clean_up(&step.children);
            failure = failure.or(left.map(|_| "Embedded stack was not successfully deleted"));
            child.enter(failure.map_or("DELETE_COMPLETE", |_| "DELETE_FAILED"), None, NOW);
        });
        let (tries, status) = failure.map_or((1, "DELETE_COMPLETE"), |_| (3, "DELETE_FAILED"));
        for _ in 0..tries {
            self.resource(step, "DELETE_IN_PROGRESS", physical_id, "", NOW);
            self.resource(step, status, physical_id, failure.unwrap_or_default(), NOW);
        }
        failure.map(|_| NOT_ALL_DELETED)
    }

    /// Writes to the step's own log, if it is a nested stack.
    fn inside(&mut self, step: &Step, write: impl FnOnce(&mut Log)) {
        if step.resource_type == NESTED_STACK {
            let stack_id = if step.old.is_empty() { &step.new } else { &step.old };
            write(&mut Log { region: self.region, stack_id });
        }
    }

    pub fn enter(&mut self, status: &str, reason: Option<&str>, time: &Value) {
        self.record(json!({
            "LogicalResourceId": self.stack_id.split('/').nth(1), "PhysicalResourceId": self.stack_id,
            "ResourceType": NESTED_STACK, "ResourceStatus": status, "ResourceStatusReason": reason,
            "Timestamp": time,
        }));
    }

    fn resource(&mut self, step: &Step, status: &str, physical_id: &str, why: &str, time: &Value) {
        self.record(json!({
            "LogicalResourceId": step.logical_id, "PhysicalResourceId": physical_id,
            "ResourceType": step.resource_type, "ResourceStatus": status,
            "ResourceStatusReason": (!why.is_empty()).then_some(why), "Timestamp": time,
        }));
    }

    /// A nested stack's events get no token, since AWS does not promise one.
    pub fn record(&mut self, mut event: Value) {
        if let Ok(stack) = self.region.stack(self.stack_id) {
            return stack.record(event);
        }
        event["EventId"] = unique_id().into();
        event["StackId"] = self.stack_id.into();
        event["StackName"] = json!(self.stack_id.split('/').nth(1));
        if event["Timestamp"].is_null() {
            event["Timestamp"] = now().into();
        }
        self.region.nested_events.entry(self.stack_id.to_owned()).or_default().push(event);
    }
}
