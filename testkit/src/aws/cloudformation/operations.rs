//! Executions. The simulated time passes first and the emulator acts at its end, so that outputs
//! stay old meanwhile, and a cancelled update has changed nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::change_sets::admit;
use super::events::Log;
use super::model::{DELETED, Pending, Proposal, REVIEW, Region};
use super::proposal::{emulated_request, same_settings};
use super::steps::{Evidence, Step};
use super::{CloudFormation, merged, with_stack_id};
use crate::aws::script::{ScriptedFailure, Surprises};
use crate::aws::template::{Diff, Version};
use crate::aws::wire::{Error, Loose, Reply, now, unique_id};
use crate::aws::{Execution, Timing};
use crate::background::runtime;

/// An execution with no simulated time is over before its request is answered, which saves tests a
/// poll, unless something like a wait condition holds it for longer than this.
const BRIEF: Duration = Duration::from_secs(3);

struct Operation {
    /// `CREATE`, `UPDATE`, `IMPORT` or `DELETE`.
    verb: String,
    stack: String,
    stack_id: String,
    status_before: String,
    proposal: Arc<Proposal>,
    change_set: Option<String>,
    request: Value,
    pending: Arc<Pending>,
}

impl CloudFormation {
    pub(super) fn timing(&self, stack: &str) -> Timing {
        self.caller.as_ref().map(|_| self.cloud.script().timing(stack)).unwrap_or_default()
    }

    pub(super) async fn execute_change_set(&self, request: &Value) -> Reply {
        self.operate(request, |region| {
            let set = region.change_set(request)?;
            let state = match (set.status(), set.execution.as_str()) {
                ("CREATE_COMPLETE", "AVAILABLE") => None,
                ("CREATE_COMPLETE", execution) => {
                    Some(format!("execution status of [{execution}]"))
                }
                (status, _) => Some(format!("status of [{status}]")),
            };
            let (id, stack_id, proposal) =
                (set.id.clone(), set.stack_id.clone(), set.proposal.clone());
            if let Some(state) = state {
                let message = format!("ChangeSet [{id}] cannot be executed in its current {state}");
                return Err(Error::new(400, "InvalidChangeSetStatus", message));
            }
            let stack = region.stack(&stack_id)?;
            if stack.status != REVIEW {
                stack.check_updatable()?;
            }
            stack.change_set = Some(id.clone());
            "EXECUTE_IN_PROGRESS".clone_into(&mut region.change_set(request)?.execution);
            region.drop_change_sets(|set| set.stack_id == stack_id && !set.was_executed());
            Ok(Some(Operation {
                change_set: Some(id),
                ..begin(region, &stack_id, proposal, request)?
            }))
        })
        .await
    }

    /// `CreateStack` and `UpdateStack`.
    pub(super) async fn deploy(&self, request: Value) -> Reply {
        if let Some(reply) = self.with(|region| region.repeated(&request))? {
            return Ok(reply);
        }
        let kind = if request["Action"] == "CreateStack" { "CREATE" } else { "UPDATE" };
        let typed = merged(request.clone(), &json!({"ChangeSetType": kind}));
        let (name, old) = self.with(|region| admit(region, &typed))?;
        let new = self.propose(merged(typed.clone(), &json!({"StackName": name})), &old).await?;
        if kind == "UPDATE"
            && Diff::new(&old.version, &new.version).is_empty()
            && same_settings(&old, &new)
        {
            return Err(Error::invalid("No updates are to be performed."));
        }
        self.operate(&request, |region| {
            admit(region, &typed)?;
            let stack = region.stack_or_shell(&self.place, &name);
            stack.protected |= request["EnableTerminationProtection"] == "true";
            stack.change_set = None;
            let id = stack.id.clone();
            for set in region
                .change_sets
                .iter_mut()
                .filter(|set| set.stack_id == id && set.execution == "AVAILABLE")
            {
                "OBSOLETE".clone_into(&mut set.execution);
            }
            begin(region, &id, Arc::new(new), &request).map(Some)
        })
        .await
    }

    pub(super) async fn delete_stack(&self, request: &Value) -> Reply {
        self.operate(request, |region| {
            let Ok(stack) = region.stack(request.text("StackName")) else { return Ok(None) };
            let (id, name, status) = (stack.id.clone(), &stack.name, &stack.status);
            let refused = |why: &str| {
                Err(Error::invalid(format!("Stack [{name}] cannot be deleted while {why}")))
            };
            match status.as_str() {
                DELETED | "DELETE_IN_PROGRESS" => return Ok(None),
                _ if stack.protected => return refused("TerminationProtection is enabled"),
                REVIEW => {
                    "DELETE_IN_PROGRESS".clone_into(&mut stack.status);
                    self.after_deletion_time(region, move |region| {
                        region.stack(&id).expect("stacks are kept").enter(DELETED, None);
                        region.drop_change_sets(|set| set.stack_id == id);
                    });
                    return Ok(None);
                }
                _ if status.ends_with("_IN_PROGRESS") => {
                    return refused(&format!("in status {status}"));
                }
                _ => {}
            }
            let deployed = stack.deployed.clone();
            region.drop_change_sets(|set| set.stack_id == id);
            begin(region, &id, deployed, request).map(Some)
        })
        .await
    }

    pub(super) async fn cancel_update(&self, request: Value) -> Reply {
        let pending = self.with(|region| match region.stack(request.text("StackName"))? {
            stack if stack.status == "UPDATE_IN_PROGRESS" => Ok(stack.pending.clone()),
            _ => {
                Err(Error::invalid("CancelUpdateStack cannot be called from current stack status"))
            }
        })?;
        let Some(pending) = pending else { return self.forward(request).await };
        pending.cancel.notify_one();
        Ok(json!({}))
    }

    /// Starts the operation that `start` gives, unless the request repeats an earlier one.
    async fn operate(
        &self,
        request: &Value,
        start: impl FnOnce(&mut Region) -> Result<Option<Operation>, Error>,
    ) -> Reply {
        let (reply, operation) = self.with(|region| {
            if let Some(reply) = self.repeated(region, request)? {
                return Ok((reply, None));
            }
            let operation = start(region)?;
            let reply = json!({"StackId": operation.as_ref().map(|operation| &operation.stack_id)});
            Ok((region.remember(request, reply), operation))
        })?;
        if let Some(operation) = operation {
            self.log(&operation);
            let time = self.timing(&operation.stack).execution;
            let running = runtime().spawn(self.clone().run(operation, time));
            if time.is_zero() {
                let _ = tokio::time::timeout(BRIEF, running).await;
            }
        }
        Ok(reply)
    }

    fn log(&self, operation: &Operation) {
        let execution = self.caller.clone().map(|caller| Execution {
            stack: operation.stack.clone(),
            verb: operation.verb.clone(),
            change_set: operation.change_set.clone(),
            token: operation.request["ClientRequestToken"].as_str().map(str::to_owned),
            place: self.place.clone(),
            caller,
        });
        self.cloud.state().executions.extend(execution);
    }

    async fn run(self, operation: Operation, time: Duration) {
        let surprises = match (&self.caller, operation.verb.as_str()) {
            (Some(_), "UPDATE") => self.cloud.script().take_surprises(&operation.stack),
            _ => Surprises::default(),
        };
        let begun = self.with(|region| begin_surprises(region, &operation, &surprises));
        let cancelled = tokio::select! {
            biased;
            () = operation.pending.cancel.notified() => true,
            () = operation.pending.finish.notified() => false,
            () = tokio::time::sleep(time) => false,
        };
        let failure =
            self.caller.as_ref().and_then(|_| self.cloud.script().take_failure(&operation.stack));
        let obstacle = self.with(|region| {
            region.stack(&operation.stack_id).expect("stacks are kept").pending = None;
            match &failure {
                _ if cancelled => Some("User Initiated".to_owned()),
                Some(it) => Some(format!("The following resource(s) failed: [{}].", it.resource)),
                None => export_obstacle(region, &operation),
            }
        });
        let outcome = match obstacle {
            Some(reason) => Err(reason),
            None => self.perform(&operation).await.map_err(|error| error.message),
        };
        self.with(|region| {
            let succeeded = match outcome {
                Ok(outcome) => conclude(region, &operation, outcome, &surprises, &begun),
                Err(reason) => roll_back(region, &operation, failure, &reason, &begun),
            };
            let is_stale = self.cloud.script().stale_execution_status;
            let execution = if succeeded { "EXECUTE_COMPLETE" } else { "EXECUTE_FAILED" };
            for set in &mut region.change_sets {
                if operation.change_set.as_ref() == Some(&set.id) && !is_stale {
                    execution.clone_into(&mut set.execution);
                }
            }
        });
    }

    /// Has the emulator do the work, and waits for it.
    async fn perform(&self, operation: &Operation) -> Result<Outcome, Error> {
        let token = unique_id();
        let by_name = json!({"StackName": operation.stack, "ClientRequestToken": token});
        let request = merged(operation.request.clone(), &by_name);
        let mut outcome = Outcome { proposal: (*operation.proposal).clone(), ..Outcome::default() };
        if operation.verb == "DELETE" {
            self.emulate("DeleteStack", request).await?;
        } else {
            self.start_emulated(operation, &request).await?;
        }
        loop {
            outcome.stack = match self.emulate("DescribeStacks", by_name.clone()).await {
                Err(error) if error.status == 400 => json!({"StackStatus": DELETED}),
                reply => reply?["Stacks"][0].take(),
            };
            let status = outcome.stack.text("StackStatus");
            let started = operation.verb != "DELETE" || status.starts_with("DELETE_");
            if started && !status.ends_with("_IN_PROGRESS") {
                break;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        if outcome.stack["StackStatus"] != DELETED {
            // The emulator was given a change set, which has no place for a policy.
            if let Some(policy) = operation.request["StackPolicyBody"].as_str() {
                let request = json!({"StackName": operation.stack, "StackPolicyBody": policy});
                self.emulate("SetStackPolicy", request).await?;
            }
            let version = &mut outcome.proposal.version;
            self.read_physical_ids(&operation.stack, version).await?;
            let mut stacks = vec![(String::new(), &operation.stack, &*version)];
            while let Some((path, stack, version)) = stacks.pop() {
                stacks.extend(version.children.iter().filter_map(|(id, child)| {
                    Some((format!("{path}{id}/"), version.physical_ids.get(id)?, child))
                }));
                outcome.events.insert(path, self.emulated_events(stack, &token).await?);
            }
        }
        Ok(outcome)
    }

    /// The emulator refuses its own change set where only outputs or settings change, or where a later
    /// request has replaced its empty stack.
    async fn start_emulated(&self, operation: &Operation, request: &Value) -> Reply {
        let proposal = &operation.proposal;
        let execute = |id: &str| {
            self.emulate("ExecuteChangeSet", merged(request.clone(), &json!({"ChangeSetName": id})))
        };
        match execute(&proposal.emulated).await {
            Err(_) if operation.verb == "UPDATE" => {
                let extra = json!({"ClientRequestToken": request["ClientRequestToken"], "UsePreviousTemplate": true});
                match self.emulate("UpdateStack", merged(emulated_request(proposal), &extra)).await
                {
                    Err(error) if error.message.starts_with("No updates") => Ok(Value::Null),
                    reply => reply,
                }
            }
            Err(_) => execute(&self.emulate_change_set(proposal).await?).await,
            started => started,
        }
    }

    /// The events of one operation, oldest first.
    async fn emulated_events(&self, stack: &str, token: &str) -> Result<Vec<Value>, Error> {
        let (mut events, mut next) = (Vec::new(), Value::Null);
        loop {
            let page = self
                .emulate("DescribeStackEvents", json!({"StackName": stack, "NextToken": next}))
                .await?;
            let own = page
                .list("StackEvents")
                .iter()
                .filter(|event| event["ClientRequestToken"] == token);
            events.extend(own.cloned());
            next = page["NextToken"].clone();
            if next.is_null() {
                events.reverse();
                return Ok(events);
            }
        }
    }

    async fn read_physical_ids(&self, stack: &str, version: &mut Version) -> Result<(), Error> {
        let listed = self.emulate("DescribeStackResources", json!({"StackName": stack})).await?;
        for resource in listed.list("StackResources") {
            let (id, physical) =
                (resource.text("LogicalResourceId"), resource.text("PhysicalResourceId"));
            version.physical_ids.insert(id.to_owned(), physical.to_owned());
            if let Some(child) = version.children.get_mut(id) {
                Box::pin(self.read_physical_ids(physical, child)).await?;
            }
        }
        Ok(())
    }
}

/// What the emulator did.
#[derive(Default)]
struct Outcome {
    stack: Value,
    /// As [`Evidence::emulated`].
    events: BTreeMap<String, Vec<Value>>,
    proposal: Proposal,
}

fn begin(
    region: &mut Region,
    id: &str,
    proposal: Arc<Proposal>,
    request: &Value,
) -> Result<Operation, Error> {
    let verb = match request.text("Action") {
        "DeleteStack" => "DELETE",
        _ => proposal.request["ChangeSetType"].as_str().unwrap_or("UPDATE"),
    };
    let stack = region.stack(id)?;
    let operation = Operation {
        verb: verb.to_owned(),
        stack: stack.name.clone(),
        stack_id: stack.id.clone(),
        status_before: stack.status.clone(),
        change_set: None,
        request: request.clone(),
        pending: Arc::default(),
        proposal,
    };
    stack.token = request["ClientRequestToken"].as_str().map(str::to_owned);
    stack.updated = Some(now());
    stack.pending = Some(operation.pending.clone());
    stack.enter(&format!("{}_IN_PROGRESS", operation.verb), Some("User Initiated"));
    Ok(operation)
}

/// What AWS finds out about exports only while it executes.
fn export_obstacle(region: &mut Region, operation: &Operation) -> Option<String> {
    let (exports, new) = (region.exports(), &operation.proposal.version);
    let deleting = operation.verb == "DELETE";
    if let Some(missing) =
        new.imports().iter().find(|name| !deleting && !exports.contains_key(*name))
    {
        return Some(format!("No export named {missing} found"));
    }
    let stack = region.stack(&operation.stack_id).ok()?;
    let (old, deployed) = (stack.deployed.clone(), stack.outputs.clone());
    let (diff, before, after) =
        (Diff::new(&old.version, new), old.version.outputs(), new.outputs());
    deployed.iter().find_map(|output| {
        let export = output["ExportName"].as_str()?;
        let next = after.values().find(|next| !deleting && next.value["Export"]["Name"] == export);
        let was = before.get(&output.text("OutputKey").to_owned())?;
        let fate = match next {
            None => "deleted",
            Some(next) if diff.replaces(next) => "updated",
            Some(next)
                if [&was.value["Value"], &output["OutputValue"]]
                    .contains(&&next.value["Value"]) =>
            {
                return None;
            }
            Some(_) => "updated",
        };
        let users = region.importers(export).join(", ");
        (!users.is_empty())
            .then(|| format!("Export {export} cannot be {fate} as it is in use by {users}"))
    })
}

/// Starts the scripted replacements, which are in the events while the simulated time passes.
fn begin_surprises(region: &mut Region, operation: &Operation, surprises: &Surprises) -> Vec<Step> {
    if surprises.replacements.is_empty() {
        return Vec::new();
    }
    let deployed = region.stack(&operation.stack_id).expect("stacks are kept").deployed.clone();
    let evidence = Evidence { emulated: &BTreeMap::new(), surprises };
    let begun = evidence.steps(&deployed.version, &deployed.version);
    Log { region, stack_id: &operation.stack_id }.begin(&begun);
    begun
}

fn conclude(
    region: &mut Region,
    operation: &Operation,
    outcome: Outcome,
    surprises: &Surprises,
    begun: &[Step],
) -> bool {
    let (verb, stack_id) = (operation.verb.as_str(), operation.stack_id.as_str());
    let success = format!("{verb}_COMPLETE");
    let events = outcome.events.get("").map_or(&[][..], Vec::as_slice);
    // The emulator stays as it was when nothing that it tracks differs.
    let idle = events.is_empty() && verb == "UPDATE";
    let status = if idle { &success } else { outcome.stack.text("StackStatus") };
    let mut reason = outcome.stack["StackStatusReason"].as_str();
    let stack = region.stack(stack_id).expect("stacks are kept");
    if status == success && verb != "IMPORT" {
        let (old, gone) = (stack.deployed.clone(), Version::default());
        let new = if verb == "DELETE" { &gone } else { &outcome.proposal.version };
        let steps = Evidence { emulated: &outcome.events, surprises }.steps(&old.version, new);
        Log { region, stack_id }.carry_out(&steps, begun);
        if verb == "UPDATE" {
            let stack = region.stack(stack_id).expect("stacks are kept");
            stack.enter("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", None);
        }
        reason = Log { region, stack_id }.clean_up(&steps);
    } else {
        for event in events.get(1..events.len().saturating_sub(1)).unwrap_or_default() {
            stack.record(with_stack_id(event, stack_id));
        }
        reason = reason.filter(|reason| status != success && !reason.is_empty());
    }
    let stack = region.stack(stack_id).expect("stacks are kept");
    stack.enter(status, reason);
    let outputs = outcome.stack.list("Outputs").iter();
    stack.outputs = outputs.map(|output| with_stack_id(output, &operation.stack_id)).collect();
    if !status.ends_with("_ROLLBACK_COMPLETE") {
        stack.deployed = Arc::new(outcome.proposal);
    }
    status == success
}

fn roll_back(
    region: &mut Region,
    operation: &Operation,
    failure: Option<ScriptedFailure>,
    reason: &str,
    begun: &[Step],
) -> bool {
    let (verb, stack_id) = (&operation.verb, operation.stack_id.as_str());
    Log { region, stack_id }.interrupt(begun);
    let stack = region.stack(stack_id).expect("stacks are kept");
    if let Some(ScriptedFailure { resource: id, reason, hook }) = &failure {
        let kind = &operation.proposal.version.template["Resources"][id]["Type"];
        let mut reason = reason.clone();
        if let Some(hook) = hook {
            stack.record(json!({
                "LogicalResourceId": id, "ResourceType": kind, "ResourceStatus": format!("{verb}_IN_PROGRESS"),
                "HookType": hook, "HookStatus": "HOOK_COMPLETE_FAILED", "HookStatusReason": reason,
                "HookFailureMode": "FAIL",
            }));
            reason = format!("The following hook(s) failed: [{hook}]");
        }
        stack.record(json!({
            "LogicalResourceId": id, "ResourceType": kind,
            "ResourceStatus": format!("{verb}_FAILED"), "ResourceStatusReason": reason,
        }));
    }
    if verb == "DELETE" {
        stack.enter(
            if failure.is_some() { "DELETE_FAILED" } else { &operation.status_before },
            Some(reason),
        );
        return false;
    }
    let new = operation.status_before == REVIEW;
    let prefix = if new { String::new() } else { format!("{verb}_") };
    stack.enter(&format!("{prefix}ROLLBACK_IN_PROGRESS"), Some(reason));
    if new {
        stack.deployed = operation.proposal.clone();
    }
    let mut reason = None;
    if verb == "UPDATE" {
        Log { region, stack_id }.roll_back(begun);
        if !super::rollbacks::attempt(region, stack_id) {
            return false;
        }
        let stack = region.stack(stack_id).expect("stacks are kept");
        stack.enter("UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS", None);
        reason = Log { region, stack_id }.clean_up_rollback(begun);
    }
    let stack = region.stack(stack_id).expect("stacks are kept");
    stack.enter(&format!("{prefix}ROLLBACK_COMPLETE"), reason);
    false
}
