//! CloudFormation as a client sees it on AWS. States, times, tokens and the entries of change sets
//! are kept here; the emulator checks templates, runs transforms and makes the resources.

mod change_sets;
mod events;
mod model;
mod operations;
mod proposal;
mod reads;
mod rollbacks;
mod steps;

use std::sync::Arc;

pub use model::{REVIEW, Region};
use serde_json::{Value, json};

use super::wire::{Error, Loose, Reply};
use super::{Caller, Cloud, Place};
use crate::background::runtime;

/// One caller's view of one account and region.
#[derive(Clone)]
pub struct CloudFormation {
    pub cloud: Arc<Cloud>,
    pub place: Place,
    /// None for a test's own set-up, which takes no time and is not logged.
    pub caller: Option<Caller>,
}

impl CloudFormation {
    pub async fn call(&self, action: &str, mut request: Value) -> Reply {
        request["Action"] = action.into();
        match action {
            "CreateChangeSet" => self.create_change_set(request).await,
            "DescribeChangeSet" => self.describe_change_set(&request),
            "DeleteChangeSet" => self.delete_change_set(&request),
            "ListChangeSets" => self.list_change_sets(&request),
            "DescribeEvents" => self.describe_events(&request),
            "ListHookResults" => self.list_hook_results(&request),
            "ExecuteChangeSet" => self.execute_change_set(&request).await,
            "UpdateStack" if self.is_nested(&request) => self.forward(request).await,
            "CreateStack" | "UpdateStack" => self.deploy(request).await,
            "DeleteStack" => self.delete_stack(&request).await,
            "CancelUpdateStack" => self.cancel_update(request).await,
            "ContinueUpdateRollback" => self.continue_rollback(&request),
            "UpdateTerminationProtection" => self.with(|region| {
                let stack = region.stack(request.text("StackName"))?;
                stack.protected = request["EnableTerminationProtection"] == "true";
                Ok(json!({"StackId": stack.id}))
            }),
            "DescribeStacks" => self.describe_stacks(request).await,
            "DescribeStackDriftDetectionStatus" => self.describe_detection(request).await,
            "DescribeStackResourceDrifts" => self.describe_drifts(request).await,
            "ListStacks" => self.list_stacks(&request),
            "DescribeStackEvents" => self.describe_stack_events(request).await,
            "GetTemplate" => self.get_template(request).await,
            "ListExports" => self.list_exports(&request),
            "ListImports" => self.list_imports(&request),
            _ => self.forward(request).await,
        }
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Region) -> T) -> T {
        work(self.cloud.state().regions.entry(self.place.clone()).or_default())
    }

    /// As [`Region::repeated`], unless the test has asked for repeats to be refused.
    fn repeated(&self, region: &Region, request: &Value) -> Result<Option<Value>, Error> {
        let reply = region.repeated(request)?;
        if reply.is_none() || !self.cloud.script().refuses_repeats {
            return Ok(reply);
        }
        Err(match request.text("Action") {
            "CreateChangeSet" => {
                Error::new(400, "AlreadyExistsException", "ChangeSet already exists")
            }
            _ => Error::new(400, "TokenAlreadyExistsException", "The token has already been used"),
        })
    }

    /// Finishes a deletion, at once unless the test has given deletions a time.
    fn after_deletion_time(
        &self,
        region: &mut Region,
        end: impl FnOnce(&mut Region) + Send + 'static,
    ) {
        let (time, this) = (self.cloud.script().deletion_time, self.clone());
        if time.is_zero() {
            return end(region);
        }
        runtime().spawn(async move {
            tokio::time::sleep(time).await;
            this.with(end);
        });
    }

    async fn emulate(&self, action: &str, request: Value) -> Reply {
        self.cloud.emulator.call(&self.place, action, request).await
    }

    /// The emulator knows a stack under another id, so it is asked by name.
    async fn forward(&self, mut request: Value) -> Reply {
        let known = self.with(|region| {
            let stack = region.stack(request.text("StackName")).ok()?;
            Some((stack.name.clone(), stack.id.clone()))
        });
        let action = request.text("Action").to_owned();
        let Some((name, id)) = known else { return self.emulate(&action, request).await };
        request["StackName"] = name.into();
        Ok(with_stack_id(&self.emulate(&action, request).await?, &id))
    }

    /// One page of `items`, under `key`.
    fn page(&self, request: &Value, key: &str, items: &[Value]) -> Reply {
        let start = request["NextToken"].as_str().map_or(Ok(0), str::parse::<usize>);
        let start = start.ok().filter(|start| *start <= items.len());
        let start = start.ok_or_else(|| Error::invalid("Invalid NextToken"))?;
        let end = items.len().min(start + self.cloud.script().page_size);
        Ok(
            json!({key: items[start..end], "NextToken": (end < items.len()).then(|| end.to_string())}),
        )
    }
}

/// Puts `id` in place of the id that the emulator gave the same stack.
fn with_stack_id(reply: &Value, id: &str) -> Value {
    match reply {
        Value::String(text)
            if text.rsplit_once('/').map(|parts| parts.0)
                == id.rsplit_once('/').map(|parts| parts.0) =>
        {
            id.into()
        }
        Value::Array(items) => items.iter().map(|item| with_stack_id(item, id)).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, item)| (key.clone(), with_stack_id(item, id))).collect()
        }
        other => other.clone(),
    }
}

/// Copies the fields of `extra` into `base`.
fn merged(mut base: Value, extra: &Value) -> Value {
    for (key, value) in extra.as_object().into_iter().flatten() {
        base[key] = value.clone();
    }
    base
}
