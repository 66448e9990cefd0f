//! Reading stacks, templates and exports.

use serde_json::{Value, json};

use super::model::Stack;
use super::{CloudFormation, merged};
use crate::aws::wire::{Error, Loose, Reply};

impl CloudFormation {
    /// Nested stacks are known to the emulator alone, and asked for by their ids or, by the CDK, their names.
    pub(super) fn is_nested(&self, request: &Value) -> bool {
        let name = request.text("StackName");
        self.with(|region| {
            let mut names = region.nested_events.keys().map(|id| id.split('/').nth(1));
            (name.starts_with("arn:") || names.any(|it| it == Some(name)))
                && region.stack(name).is_err()
        })
    }

    pub(super) async fn describe_stacks(&self, request: Value) -> Reply {
        if self.is_nested(&request) {
            return self.forward(request).await;
        }
        let stacks: Vec<_> = self.with(|region| match request["StackName"].as_str() {
            Some(name) => {
                Ok(vec![describe(region.stack(name).map_err(|_| no_stack_with_id(name))?)])
            }
            None => Ok(region.live().map(describe).collect()),
        })?;
        self.page(&request, "Stacks", &stacks)
    }

    pub(super) async fn describe_detection(&self, request: Value) -> Reply {
        let mut reply = self.forward(request).await?;
        let name = reply.text("StackId").split('/').nth(1).unwrap_or_default().to_owned();
        if reply["StackDriftStatus"] == "IN_SYNC"
            && !self.cloud.script().unreadable(&name).is_empty()
        {
            reply["StackDriftStatus"] = "UNKNOWN".into();
        }
        self.with(|region| {
            if let Ok(stack) = region.stack(&name) {
                stack.drift = Some(json!({
                    "StackDriftStatus": reply["StackDriftStatus"], "LastCheckTimestamp": reply["Timestamp"],
                }));
                reply["StackId"] = stack.id.as_str().into();
            }
        });
        Ok(reply)
    }

    pub(super) async fn describe_drifts(&self, request: Value) -> Reply {
        let stack = request.text("StackName");
        let mut unknown = self.cloud.script().unreadable(stack.split('/').nth(1).unwrap_or(stack));
        let filters = request.list("StackResourceDriftStatusFilters");
        unknown.retain(|_| filters.is_empty() || filters.contains(&json!("UNKNOWN")));
        let mut reply = self.forward(request).await?;
        if reply["NextToken"].is_null() {
            reply["StackResourceDrifts"] =
                [reply.list("StackResourceDrifts"), &unknown].concat().into();
        }
        Ok(reply)
    }

    pub(super) fn list_stacks(&self, request: &Value) -> Reply {
        let filter = request.list("StackStatusFilter");
        let wanted = |stack: &&Stack| {
            filter.is_empty() || filter.iter().any(|status| *status == stack.status)
        };
        let stacks: Vec<_> =
            self.with(|region| region.stacks.iter().filter(wanted).map(summarise).collect());
        self.page(request, "StackSummaries", &stacks)
    }

    pub(super) async fn describe_stack_events(&self, request: Value) -> Reply {
        let name = request.text("StackName");
        let mut events = match self.with(|region| region.nested_events.get(name).cloned()) {
            Some(events) => events,
            None if self.is_nested(&request) => return self.forward(request).await,
            None => self.with(|region| region.stack(name).map(|stack| stack.events.clone()))?,
        };
        events.reverse();
        self.page(&request, "StackEvents", &events)
    }

    pub(super) async fn get_template(&self, request: Value) -> Reply {
        let body = if self.is_nested(&request) {
            self.forward(request).await?.text("TemplateBody").to_owned()
        } else {
            let name = request.text("StackName");
            let (proposal, nesting) = self.with(|region| match request.get("ChangeSetName") {
                Some(_) => {
                    region.change_set(&request).map(|it| (it.proposal.clone(), it.nesting.clone()))
                }
                None => {
                    let stack = region.stack(name).map_err(|_| no_stack_with_id(name))?;
                    Ok((stack.deployed.clone(), Vec::new()))
                }
            })?;
            let processed =
                proposal.processed.as_ref().filter(|_| request["TemplateStage"] != "Original");
            match nesting.iter().try_fold(&proposal.version, |it, id| it.children.get(id)) {
                _ if nesting.is_empty() => processed.unwrap_or(&proposal.body).clone(),
                Some(child) => child.template.to_string(),
                None => return Err(Error::invalid("The nested change set has no template")),
            }
        };
        Ok(json!({"TemplateBody": ascii(&body), "StagesAvailable": ["Original", "Processed"]}))
    }

    pub(super) fn list_exports(&self, request: &Value) -> Reply {
        let exports: Vec<_> = self.with(|region| {
            let of = |stack: &Stack| -> Vec<_> {
                let export = |(name, output): (&str, &Value)| {
                    json!({"ExportingStackId": stack.id, "Name": name, "Value": output["OutputValue"]})
                };
                stack.exports().map(export).collect()
            };
            region.live().flat_map(of).collect()
        });
        self.page(request, "Exports", &exports)
    }

    pub(super) fn list_imports(&self, request: &Value) -> Reply {
        let export = request.text("ExportName");
        let importers: Vec<_> =
            self.with(|region| region.importers(export)).into_iter().map(Value::from).collect();
        if importers.is_empty() {
            return Err(Error::invalid(format!("Export '{export}' is not imported by any stack.")));
        }
        self.page(request, "Imports", &importers)
    }
}

fn summarise(stack: &Stack) -> Value {
    json!({
        "StackId": stack.id, "StackName": stack.name, "StackStatus": stack.status,
        "StackStatusReason": stack.reason, "CreationTime": stack.created, "LastUpdatedTime": stack.updated,
    })
}

fn describe(stack: &Stack) -> Value {
    let version = &stack.deployed.version;
    let masked = |parameter: &Value| match version.is_secret(parameter.text("ParameterKey")) {
        true => json!({"ParameterKey": parameter["ParameterKey"], "ParameterValue": "****"}),
        false => parameter.clone(),
    };
    let mangled = |output: &Value| {
        let description = Some(output.text("Description")).filter(|text| !text.is_empty());
        merged(
            output.clone(),
            &json!({"OutputValue": ascii(output.text("OutputValue")), "Description": description}),
        )
    };
    let mut described = merged(summarise(stack), &stack.deployed.settings);
    for always_present in ["Tags", "NotificationARNs", "RollbackConfiguration"] {
        if described[always_present].is_null() {
            described[always_present] = "".into();
        }
    }
    let rest = json!({
        "Description": version.template["Description"], "ChangeSetId": stack.change_set,
        "DisableRollback": false, "EnableTerminationProtection": stack.protected,
        "DriftInformation": stack.drift.clone().unwrap_or(json!({"StackDriftStatus": "NOT_CHECKED"})),
        "Parameters": stack.deployed.parameters.iter().map(masked).collect::<Value>(),
        "Outputs": stack.outputs.iter().map(mangled).collect::<Value>(),
    });
    merged(described, &rest)
}

/// AWS returns `Grüße` as `Gr??e`.
fn ascii(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii(), "?")
}

fn no_stack_with_id(name: &str) -> Error {
    Error::invalid(format!("Stack with id {name} does not exist"))
}
