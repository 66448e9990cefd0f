//! Rollbacks that fail, and `ContinueUpdateRollback`. Only the status and the events show either.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::CloudFormation;
use super::events::Log;
use super::model::{Pending, Region};
use crate::aws::Aws;
use crate::aws::template::{NESTED_STACK, Version};
use crate::aws::wire::{Error, Loose, Reply};
use crate::background::runtime;

const FAILED: &str = "UPDATE_ROLLBACK_FAILED";

/// What keeps a stack from rolling back.
#[derive(Default)]
pub struct Obstacles {
    /// Why each resource fails, by its address.
    pub causes: BTreeMap<String, String>,
    /// The resources at which the last rollback failed, by what `ResourcesToSkip` calls them.
    failed: BTreeMap<String, String>,
}

impl Aws {
    /// Makes each rollback of the stack fail at these resources, such as `Child/Queue`, until it is
    /// called again or they are skipped. Each comes with its reason.
    pub fn obstruct_rollback(&self, stack: &str, causes: &[(&str, &str)]) {
        let causes = causes.iter().map(|(at, why)| ((*at).to_owned(), (*why).to_owned())).collect();
        let place = self.place.clone();
        let mut state = self.cloud.state();
        let region = state.regions.entry(place).or_default();
        region.stack(stack).expect("the stack is deployed").obstacles.causes = causes;
    }

    /// Has someone else's update of the stack fail, and its rollback too, at these resources.
    pub fn wedge(&self, stack: &str, causes: &[(&str, &str)]) {
        self.obstruct_rollback(stack, causes);
        let mut state = self.cloud.state();
        let region = state.regions.entry(self.place.clone()).or_default();
        let found = region.stack(stack).expect("the stack is deployed");
        found.token = None;
        found.enter("UPDATE_IN_PROGRESS", Some("User Initiated"));
        found.enter("UPDATE_ROLLBACK_IN_PROGRESS", Some("User Initiated"));
        let id = found.id.clone();
        assert!(!attempt(region, &id), "nothing obstructs it");
    }
}

impl CloudFormation {
    pub(super) fn continue_rollback(&self, request: &Value) -> Reply {
        self.with(|region| {
            if let Some(reply) = self.repeated(region, request)? {
                return Ok(reply);
            }
            let stack = region.stack(request.text("StackName"))?;
            if stack.status != FAILED {
                let status = &stack.status;
                return Err(Error::invalid(format!(
                    "ContinueUpdateRollback cannot be called from current stack status {status}"
                )));
            }
            let skipped = request.list("ResourcesToSkip").iter().map(|id| {
                let address = stack.obstacles.failed.get(id.as_str().unwrap_or_default()).cloned();
                address.ok_or_else(|| {
                    Error::invalid(format!("{id} is not a resource that can be skipped"))
                })
            });
            for address in skipped.collect::<Result<Vec<_>, _>>()? {
                stack.obstacles.causes.remove(&address);
            }
            if let Some(role) = request.get("RoleARN") {
                Arc::make_mut(&mut stack.deployed).settings["RoleARN"] = role.clone();
            }
            stack.token = request["ClientRequestToken"].as_str().map(str::to_owned);
            let (id, name, this) = (stack.id.clone(), stack.name.clone(), self.clone());
            let pending = stack.pending.insert(Arc::<Pending>::default()).clone();
            stack.enter("UPDATE_ROLLBACK_IN_PROGRESS", Some("User Initiated"));
            runtime().spawn(async move {
                let _ =
                    tokio::time::timeout(this.timing(&name).execution, pending.finish.notified())
                        .await;
                this.with(|region| {
                    region.stack(&id).expect("stacks are kept").pending = None;
                    if attempt(region, &id) {
                        let stack = region.stack(&id).expect("stacks are kept");
                        stack.enter("UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS", None);
                        stack.enter("UPDATE_ROLLBACK_COMPLETE", None);
                    }
                });
            });
            Ok(region.remember(request, json!({})))
        })
    }
}

/// Rolls back what is obstructed or was. Returns false, and fails the stack, if anything still is.
pub fn attempt(region: &mut Region, stack_id: &str) -> bool {
    let stack = region.stack(stack_id).expect("stacks are kept");
    let (causes, deployed) = (stack.obstacles.causes.clone(), stack.deployed.clone());
    let earlier = std::mem::take(&mut stack.obstacles.failed).into_values();
    let mut outcomes = BTreeMap::from_iter(earlier.map(|address| (address, None)));
    outcomes.extend(causes.into_iter().map(|(address, why)| (address, Some(why))));
    let mut rollback = Rollback { outcomes, failed: BTreeMap::new() };
    let reason = rollback.within(&mut Log { region, stack_id }, "", &deployed.version);
    let stack = region.stack(stack_id).expect("stacks are kept");
    stack.obstacles.failed = rollback.failed;
    reason.inspect(|reason| stack.enter(FAILED, Some(reason.as_str()))).is_none()
}

struct Rollback {
    /// By address: why it fails, or `None` where it no longer does.
    outcomes: BTreeMap<String, Option<String>>,
    /// As [`Obstacles::failed`].
    failed: BTreeMap<String, String>,
}

impl Rollback {
    /// Writes the events of the stack at `path`. Returns why it fails, if it does.
    fn within(&mut self, log: &mut Log, path: &str, version: &Version) -> Option<String> {
        let mut failed = Vec::new();
        for (id, physical_id) in &version.physical_ids {
            let (address, kind) =
                (format!("{path}{id}"), &version.template["Resources"][id]["Type"]);
            let inside = format!("{address}/");
            let why = if let Some(why) = self.outcomes.get(&address).cloned() {
                let stack = log.stack_id.split('/').nth(1).filter(|_| !path.is_empty());
                let name = stack.map_or(id.clone(), |stack| format!("{stack}.{id}"));
                self.failed.extend(why.as_ref().map(|_| (name, address)));
                why
            } else if *kind == NESTED_STACK
                && self.outcomes.keys().any(|it| it.starts_with(&inside))
            {
                let child = &mut Log { region: log.region, stack_id: physical_id };
                child.enter(
                    "UPDATE_ROLLBACK_IN_PROGRESS",
                    Some("Initiated by parent stack"),
                    &Value::Null,
                );
                let why = self.within(child, &inside, &version.children[id]);
                let status = if why.is_some() { FAILED } else { "UPDATE_ROLLBACK_COMPLETE" };
                child.enter(status, why.as_deref(), &Value::Null);
                why.map(|why| {
                    format!("Embedded stack {physical_id} was not successfully updated: {why}")
                })
            } else {
                continue;
            };
            let end = if why.is_some() { "UPDATE_FAILED" } else { "UPDATE_COMPLETE" };
            for (status, why) in [("UPDATE_IN_PROGRESS", None), (end, why.as_ref())] {
                log.record(json!({
                    "LogicalResourceId": id, "PhysicalResourceId": physical_id, "ResourceType": kind,
                    "ResourceStatus": status, "ResourceStatusReason": why,
                }));
            }
            failed.extend(why.map(|_| id.as_str()));
        }
        let ids = failed.join(", ");
        (!ids.is_empty()).then(|| format!("The following resource(s) failed to update: [{ids}]. "))
    }
}
