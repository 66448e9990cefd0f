//! Creating, reading and deleting change sets.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use super::model::{ChangeSet, Proposal, REVIEW, Region};
use super::proposal::same_settings;
use super::{CloudFormation, merged};
use crate::aws::template::{Change, Diff, Nesting};
use crate::aws::wire::{Error, Loose, Reply, now};

const NO_CHANGES: &str = "The submitted information didn't contain changes. \
                          Submit different information to create a change set.";
const EARLY_VALIDATION: &str = "The following hook(s)/validation failed: \
    [AWS::EarlyValidation::PropertyValidation]. To troubleshoot Early Validation errors, use the \
    DescribeEvents API for detailed failure information.";

/// What a change set found.
struct Outcome {
    changes: Vec<Change>,
    failure: Option<String>,
}

impl CloudFormation {
    pub(super) async fn create_change_set(&self, request: Value) -> Reply {
        let start = Instant::now();
        if let Some(reply) = self.with(|region| self.repeated(region, &request))? {
            return Ok(reply);
        }
        let (name, deployed) = self.with(|region| admit(region, &request))?;
        let by_name = merged(request.clone(), &json!({"StackName": name}));
        let proposal = Arc::new(self.propose(by_name, &deployed).await?);
        let mut outcome = self.outcome(&name, &deployed, &proposal).await?;
        let script = self.cloud.script().clone();
        let findings = script.findings(&name);
        if findings.iter().any(|finding| finding["ValidationFailureMode"] == "FAIL") {
            outcome = Outcome { changes: Vec::new(), failure: Some(EARLY_VALIDATION.to_owned()) };
        }
        if script.checks_existence && !imports_resources(&request) {
            let new = &proposal.version.names() - &deployed.version.names();
            let is_taken = |region: &mut Region| {
                region.live().any(|stack| !stack.deployed.version.names().is_disjoint(&new))
            };
            if self.with(is_taken) {
                let reason =
                    EARLY_VALIDATION.replace("PropertyValidation", "ResourceExistenceCheck");
                outcome.failure = Some(reason);
            }
        }
        let hooks = script.hook_results(&name);
        if let Some(hook) = hooks.first() {
            let hook = hook.text("TypeName");
            outcome.failure =
                Some(format!("Change set creation failed. The following hook(s) failed: [{hook}]"));
        }
        let nests = request["IncludeNestedStacks"] == "true";
        let failed_child =
            proposal.version.placeholder_error().filter(|_| nests).map(|(id, why)| {
                let arn =
                    self.place.arn("changeSet", &format!("{}-{id}", request.text("ChangeSetName")));
                outcome.failure = Some(format!(
                    "Nested change set {arn} was not successfully created: Currently in FAILED."
                ));
                json!({"ChangeSetId": arn, "Status": "FAILED", "StatusReason": why})
            });
        self.with(|region| {
            // The stack may have moved on, or a resent request come first, while the emulator worked.
            if let Some(reply) = self.repeated(region, &request)? {
                return Ok(reply);
            }
            admit(region, &request)?;
            let stack = region.stack_or_shell(&self.place, &name);
            let stale = stack.status != REVIEW && !Arc::ptr_eq(&stack.deployed, &deployed);
            let set_name = request.text("ChangeSetName");
            let mut set = ChangeSet {
                nesting: Vec::new(),
                id: self.place.arn("changeSet", set_name),
                name: set_name.to_owned(),
                stack_id: stack.id.clone(),
                proposal,
                plain: Value::Null,
                with_values: Value::Null,
                findings,
                hooks,
                ready: start + self.timing(&name).change_set,
                execution: if stale { "OBSOLETE" } else { "AVAILABLE" }.to_owned(),
                root: None,
            };
            self.fill(&mut set, outcome, &mut region.change_sets);
            region.change_sets.extend(failed_child.map(|child| set.replayed_child(&child)));
            if let Some(recording) = script.recording(&name) {
                set.replay(&recording.plain, &recording.with_values);
                region
                    .change_sets
                    .extend(recording.children.iter().map(|child| set.replayed_child(child)));
            }
            let reply = json!({"Id": set.id, "StackId": set.stack_id});
            region.change_sets.push(set);
            Ok(region.remember(&request, reply))
        })
    }

    async fn outcome(&self, stack: &str, old: &Proposal, new: &Proposal) -> Result<Outcome, Error> {
        let script = self.cloud.script().clone();
        let nesting = match new.request["IncludeNestedStacks"] == "true" {
            true => Nesting::Placeholders { certain: script.sure_placeholders },
            false => Nesting::Flat,
        };
        let diff = Diff::with_nesting(&old.version, &new.version, nesting);
        let mut outcome = Outcome { changes: diff.changes(), failure: retyped(old, new) };
        if imports_resources(&new.request) || script.emulator_entries {
            let query = json!({"ChangeSetName": new.emulated});
            let listed = self.emulate("DescribeChangeSet", query).await?;
            let change =
                |item: &Value| Change { entry: item["ResourceChange"].clone(), children: None };
            outcome.changes = listed.list("Changes").iter().map(change).collect();
            let failed = listed["Status"] == "FAILED" && listed["StatusReason"] != NO_CHANGES;
            outcome.failure = failed.then(|| listed.text("StatusReason").to_owned());
        }
        script.alter(stack, &mut outcome.changes);
        let exists = !old.body.is_empty();
        if exists && outcome.changes.is_empty() && diff.is_empty() && same_settings(old, new) {
            outcome.failure.get_or_insert_with(|| NO_CHANGES.to_owned());
        }
        Ok(outcome)
    }

    /// Writes the replies of `set`, and adds a change set to `family` for each nested stack.
    fn fill(&self, set: &mut ChangeSet, outcome: Outcome, family: &mut Vec<ChangeSet>) {
        let nested = set.proposal.request["IncludeNestedStacks"] == "true";
        let mut entries = Vec::new();
        for Change { mut entry, children } in outcome.changes {
            if let Some(changes) = children.filter(|_| nested) {
                entry["ChangeSetId"] = self.add_child(set, &entry, changes, family).into();
            }
            entries.push(entry);
        }
        let status = if outcome.failure.is_some() { "FAILED" } else { "CREATE_COMPLETE" };
        if outcome.failure.is_some() {
            entries.clear();
            "UNAVAILABLE".clone_into(&mut set.execution);
        }
        let Proposal { request, settings, parameters, .. } = &*set.proposal;
        let mut header = json!({
            "ChangeSetId": set.id, "ChangeSetName": set.name, "StackId": set.stack_id,
            "StackName": set.stack_id.split('/').nth(1), "CreationTime": now(),
            "Status": status, "StatusReason": outcome.failure, "IncludeNestedStacks": nested,
        });
        if set.root.is_none() {
            // The emulator's way of leaving `NoEcho` values in clear is kept, so that tests can
            // show that stackgate masks them by itself.
            let inputs = json!({"Parameters": parameters, "Description": request["Description"], "RoleARN": null});
            header = merged(merged(header, settings), &inputs);
        }
        let listed = |entry: Value| json!({"Type": "Resource", "ResourceChange": entry});
        let plain: Vec<_> = entries.iter().cloned().map(without_values).map(listed).collect();
        let valued: Vec<_> = entries.into_iter().filter(shows_values).map(listed).collect();
        set.plain = merged(header.clone(), &json!({"Changes": plain}));
        set.with_values = merged(header, &json!({"Changes": valued}));
    }

    fn add_child(
        &self,
        parent: &ChangeSet,
        entry: &Value,
        changes: Vec<Change>,
        family: &mut Vec<ChangeSet>,
    ) -> String {
        let name = format!("{}-{}", parent.name, entry.text("LogicalResourceId"));
        let new_stack = || self.place.arn("stack", &name);
        let stack_id = entry["PhysicalResourceId"].as_str().map_or_else(new_stack, str::to_owned);
        let mut child = parent.child(self.place.arn("changeSet", &name));
        (child.name, child.stack_id) = (name, stack_id);
        child.nesting = [&parent.nesting[..], &[entry.text("LogicalResourceId").into()]].concat();
        let failure = changes.is_empty().then(|| NO_CHANGES.to_owned());
        self.fill(&mut child, Outcome { changes, failure }, family);
        for view in [&mut child.plain, &mut child.with_values] {
            view["ParentChangeSetId"] = parent.id.as_str().into();
            view["RootChangeSetId"] = json!(child.root);
            if view["StatusReason"].is_null() {
                view["StatusReason"] = "Only executable from the root change set.".into();
            }
        }
        let id = child.id.clone();
        family.push(child);
        id
    }

    pub(super) fn describe_change_set(&self, request: &Value) -> Reply {
        let reply = self.with(|region| {
            region
                .change_set(request)
                .map(|set| set.view(request["IncludePropertyValues"] == "true"))
        })?;
        let page = self.page(request, "Changes", reply.list("Changes"))?;
        Ok(merged(reply, &page))
    }

    pub(super) fn list_change_sets(&self, request: &Value) -> Reply {
        let summaries: Vec<_> = self.with(|region| {
            let id = region.stack(request.text("StackName"))?.id.clone();
            let open =
                region.change_sets.iter().filter(|set| set.stack_id == id && !set.was_executed());
            Ok(open
                .map(|set| merged(set.view(false), &json!({"Changes": null, "Parameters": null})))
                .collect())
        })?;
        self.page(request, "Summaries", &summaries)
    }

    pub(super) fn describe_events(&self, request: &Value) -> Reply {
        let findings = match request.get("ChangeSetName") {
            Some(_) => {
                self.with(|region| region.change_set(request).map(|set| set.findings.clone()))?
            }
            None => Vec::new(),
        };
        self.page(request, "OperationEvents", &findings)
    }

    pub(super) fn list_hook_results(&self, request: &Value) -> Reply {
        let target = json!({"ChangeSetName": request["TargetId"]});
        let results =
            self.with(|region| region.change_set(&target).map(|set| set.hooks.clone()))?;
        self.page(request, "HookResults", &results)
    }

    pub(super) fn delete_change_set(&self, request: &Value) -> Reply {
        self.with(|region| {
            let set = match region.change_set(request) {
                Err(error) if error.status == 404 && request.get("StackName").is_some() => {
                    return Ok(json!({}));
                }
                found => found?,
            };
            let refused = |why: String| Err(Error::new(400, "InvalidChangeSetStatus", why));
            if set.root.is_some() {
                return Err(Error::invalid(
                    "Nested change sets must be deleted from the root change set",
                ));
            } else if set.status() == "CREATE_IN_PROGRESS" {
                return refused(format!("Cannot delete ChangeSet in status {}", set.status()));
            } else if set.execution == "EXECUTE_IN_PROGRESS" {
                return refused(format!(
                    "Cannot delete ChangeSet in execution status {}",
                    set.execution
                ));
            }
            let id = set.id.clone();
            for view in [&mut set.plain, &mut set.with_values] {
                view["Status"] = "DELETE_PENDING".into();
            }
            self.after_deletion_time(region, move |region| {
                region.drop_change_sets(|set| set.id == id)
            });
            Ok(json!({}))
        })
    }
}

impl ChangeSet {
    fn view(&self, with_values: bool) -> Value {
        let view = if with_values { &self.with_values } else { &self.plain }.clone();
        let state = match self.status() {
            "CREATE_IN_PROGRESS" => json!({
                "Status": "CREATE_IN_PROGRESS", "StatusReason": null, "ExecutionStatus": "UNAVAILABLE", "Changes": [],
            }),
            _ => json!({"ExecutionStatus": self.execution}),
        };
        merged(view, &state)
    }

    fn child(&self, id: String) -> Self {
        let root = Some(self.root.as_ref().unwrap_or(&self.id).clone());
        Self { id, root, execution: "UNAVAILABLE".to_owned(), findings: Vec::new(), ..self.clone() }
    }

    /// Answers with recorded replies, under this change set's own names.
    fn replay(&mut self, plain: &Value, with_values: &Value) {
        let own = ["ChangeSetId", "ChangeSetName", "StackId", "StackName", "CreationTime"];
        let own: Value = own.into_iter().map(|key| (key, self.plain[key].clone())).collect();
        let status = plain["Status"].as_str().unwrap_or("CREATE_COMPLETE");
        let own = merged(own, &json!({"Status": status, "ResponseMetadata": null}));
        self.plain = merged(plain.clone(), &own);
        self.with_values = merged(with_values.clone(), &own);
        // Some were recorded after their stacks had moved on.
        self.execution = if status == "FAILED" { "UNAVAILABLE" } else { "AVAILABLE" }.to_owned();
    }

    fn replayed_child(&self, reply: &Value) -> Self {
        let child = self.child(reply.text("ChangeSetId").to_owned());
        let stack_id = reply.text("StackId").to_owned();
        Self { plain: reply.clone(), with_values: reply.clone(), stack_id, ..child }
    }
}

pub(super) fn imports_resources(request: &Value) -> bool {
    request["ChangeSetType"] == "IMPORT" || request["ImportExistingResources"] == "true"
}

/// Checks the stack's state, and gives its name and what it runs now.
pub(super) fn admit(
    region: &mut Region,
    request: &Value,
) -> Result<(String, Arc<Proposal>), Error> {
    let (name, set) = (request.text("StackName"), request.text("ChangeSetName"));
    let kind = request["ChangeSetType"].as_str().unwrap_or("UPDATE");
    if region.change_set(request).is_ok_and(|set| !set.was_executed()) {
        return Err(Error::new(
            400,
            "AlreadyExistsException",
            format!("ChangeSet [{set}] already exists"),
        ));
    }
    let stack = match region.stack(name) {
        Err(_) if kind != "UPDATE" => return Ok((name.to_owned(), Arc::default())),
        found => found?,
    };
    match (kind, stack.status.as_str()) {
        ("CREATE" | "IMPORT", REVIEW) if !set.is_empty() => {}
        ("CREATE", _) if set.is_empty() => {
            return Err(Error::new(
                400,
                "AlreadyExistsException",
                format!("Stack [{name}] already exists"),
            ));
        }
        ("CREATE", _) => {
            let rest = format!("cannot be created again with the changeSet [{set}].");
            return Err(Error::invalid(format!("Stack [{name}] already exists and {rest}")));
        }
        _ => stack.check_updatable()?,
    }
    Ok((stack.name.clone(), stack.deployed.clone()))
}

fn retyped(old: &Proposal, new: &Proposal) -> Option<String> {
    let (old, new) = (old.version.active("Resources"), new.version.active("Resources"));
    let retyped =
        old.iter().filter(|(id, item)| new.get(*id).is_some_and(|new| new["Type"] != item["Type"]));
    let ids = retyped.map(|(id, _)| id.as_str()).collect::<Vec<_>>().join(", ");
    let rule = "Update of resource type is not permitted. The new template modifies resource type";
    (!ids.is_empty()).then(|| format!("{rule} of the following resources: [{ids}]"))
}

fn without_values(mut entry: Value) -> Value {
    let blank =
        json!({"Path": null, "BeforeValue": null, "AfterValue": null, "AttributeChangeType": null});
    for detail in entry["Details"].as_array_mut().into_iter().flatten() {
        detail["Target"] = merged(detail["Target"].take(), &blank);
    }
    merged(entry, &json!({"BeforeContext": null, "AfterContext": null}))
}

/// The view with values silently drops what only an attribute of an updated resource may change.
fn shows_values(entry: &Value) -> bool {
    let doubtful = |detail: &Value| {
        detail["ChangeSource"] == "ResourceAttribute" && detail["Evaluation"] == "Dynamic"
    };
    entry.list("Details").is_empty() || !entry.list("Details").iter().all(doubtful)
}
