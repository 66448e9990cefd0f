//! The stacks and change sets of one account and region.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::aws::Place;
use crate::aws::template::Version;
use crate::aws::wire::{Error, Loose, now, unique_id};

pub const REVIEW: &str = "REVIEW_IN_PROGRESS";
pub const DELETED: &str = "DELETE_COMPLETE";

/// What a request asks a stack to become.
#[derive(Clone, Default)]
pub struct Proposal {
    pub request: Value,
    pub body: String,
    /// The template after its transforms, if it has any.
    pub processed: Option<String>,
    pub version: Version,
    /// As `DescribeStacks` lists them, but with `NoEcho` values in clear.
    pub parameters: Vec<Value>,
    /// Tags, role, capabilities, notification ARNs and rollback configuration, with those that the
    /// request leaves out carried over.
    pub settings: Value,
    /// The emulator's change set, which has checked the template.
    pub emulated: String,
}

/// An execution that the emulator has not been given yet.
#[derive(Default)]
pub struct Pending {
    pub cancel: Notify,
    pub finish: Notify,
}

#[derive(Default)]
pub struct Stack {
    pub id: String,
    pub name: String,
    pub status: String,
    pub reason: Option<String>,
    pub created: String,
    pub updated: Option<String>,
    pub protected: bool,
    /// The result of the last drift detection.
    pub drift: Option<Value>,
    pub change_set: Option<String>,
    pub deployed: Arc<Proposal>,
    pub outputs: Vec<Value>,
    /// Oldest first.
    pub events: Vec<Value>,
    /// The `ClientRequestToken` of the latest operation.
    pub token: Option<String>,
    pub pending: Option<Arc<Pending>>,
    pub obstacles: super::rollbacks::Obstacles,
}

impl Stack {
    pub fn enter(&mut self, status: &str, reason: Option<&str>) {
        status.clone_into(&mut self.status);
        self.reason = reason.map(str::to_owned);
        self.record(json!({
            "LogicalResourceId": self.name, "PhysicalResourceId": self.id,
            "ResourceType": "AWS::CloudFormation::Stack",
            "ResourceStatus": status, "ResourceStatusReason": reason,
        }));
    }

    /// Adds an event. One that has a time keeps it.
    pub fn record(&mut self, mut event: Value) {
        event["EventId"] = unique_id().into();
        event["StackId"] = self.id.as_str().into();
        event["StackName"] = self.name.as_str().into();
        if event["Timestamp"].is_null() {
            event["Timestamp"] = now().into();
        }
        event["ClientRequestToken"] = json!(self.token);
        self.events.push(event);
    }

    pub fn check_updatable(&self) -> Result<(), Error> {
        const STABLE: &str = "CREATE_COMPLETE UPDATE_COMPLETE UPDATE_ROLLBACK_COMPLETE IMPORT_COMPLETE \
                              IMPORT_ROLLBACK_COMPLETE CREATE_FAILED UPDATE_FAILED";
        let Self { id, name, status, .. } = self;
        match status.as_str() {
            REVIEW | DELETED => Err(no_stack(name)),
            _ if STABLE.split(' ').any(|stable| stable == status) => Ok(()),
            _ => Err(Error::invalid(format!(
                "Stack:{id} is in {status} state and can not be updated."
            ))),
        }
    }

    pub fn exports(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.outputs.iter().filter_map(|output| Some((output["ExportName"].as_str()?, output)))
    }
}

#[derive(Clone)]
pub struct ChangeSet {
    pub id: String,
    pub name: String,
    pub stack_id: String,
    pub proposal: Arc<Proposal>,
    /// The two views of `DescribeChangeSet`, once it is ready.
    pub plain: Value,
    pub with_values: Value,
    pub findings: Vec<Value>,
    pub hooks: Vec<Value>,
    pub ready: Instant,
    pub execution: String,
    pub root: Option<String>,
    /// The logical ids that lead from the root's stack to its own.
    pub nesting: Vec<String>,
}

impl ChangeSet {
    pub fn status(&self) -> &str {
        if Instant::now() < self.ready { "CREATE_IN_PROGRESS" } else { self.plain.text("Status") }
    }

    pub fn was_executed(&self) -> bool {
        self.execution.starts_with("EXECUTE_")
    }
}

#[derive(Default)]
pub struct Region {
    /// Deleted stacks stay, and answer to their ids.
    pub stacks: Vec<Stack>,
    pub change_sets: Vec<ChangeSet>,
    /// The events of each nested stack, by its id, oldest first.
    pub nested_events: HashMap<String, Vec<Value>>,
    /// For each idempotency token, the request that used it and its reply.
    pub tokens: HashMap<String, (Value, Value)>,
}

impl Region {
    pub fn stack(&mut self, name_or_id: &str) -> Result<&mut Stack, Error> {
        let named = |stack: &Stack| stack.name == name_or_id && stack.status != DELETED;
        let found = self.stacks.iter_mut().find(|stack| stack.id == name_or_id || named(stack));
        found.ok_or_else(|| no_stack(name_or_id))
    }

    /// The stack of this name, which starts as an empty one if there is none.
    pub fn stack_or_shell(&mut self, place: &Place, name: &str) -> &mut Stack {
        if self.stack(name).is_err() {
            let (id, created) = (place.arn("stack", name), now());
            let mut shell = Stack { id, name: name.to_owned(), created, ..Stack::default() };
            shell.enter(REVIEW, Some("User Initiated"));
            self.stacks.push(shell);
        }
        self.stack(name).expect("it was just added")
    }

    pub fn live(&self) -> impl Iterator<Item = &Stack> {
        self.stacks.iter().filter(|stack| stack.status != DELETED)
    }

    /// The change set that a request names, by ARN or by its stack and name.
    pub fn change_set(&mut self, request: &Value) -> Result<&mut ChangeSet, Error> {
        let name = request.text("ChangeSetName");
        let stack_id = if name.starts_with("arn:") {
            String::new()
        } else {
            self.stack(request.text("StackName"))?.id.clone()
        };
        let named =
            |set: &ChangeSet| set.id == name || (set.name == name && set.stack_id == stack_id);
        let missing =
            || Error::new(404, "ChangeSetNotFound", format!("ChangeSet [{name}] does not exist"));
        self.change_sets.iter_mut().rfind(|set| named(set)).ok_or_else(missing)
    }

    /// Removes the root change sets that `doomed` picks, with their children.
    pub fn drop_change_sets(&mut self, doomed: impl Fn(&ChangeSet) -> bool) {
        let roots = self.change_sets.iter().filter(|set| set.root.is_none() && doomed(set));
        let roots: Vec<_> = roots.map(|set| set.id.clone()).collect();
        self.change_sets.retain(|set| !roots.contains(set.root.as_ref().unwrap_or(&set.id)));
    }

    pub fn exports(&self) -> BTreeMap<String, String> {
        let exports = self.live().flat_map(Stack::exports);
        exports
            .map(|(name, output)| (name.to_owned(), output.text("OutputValue").to_owned()))
            .collect()
    }

    pub fn importers(&self, export: &str) -> Vec<String> {
        let holding = self.live().filter(|stack| stack.status != "ROLLBACK_COMPLETE");
        let importing = holding.filter(|stack| stack.deployed.version.imports().contains(export));
        importing.map(|stack| stack.name.clone()).collect()
    }

    /// The reply to an earlier request with the same token, if this one repeats it.
    pub fn repeated(&self, request: &Value) -> Result<Option<Value>, Error> {
        check_token(request)?;
        let Some(token) = token(request) else { return Ok(None) };
        match self.tokens.get(&token) {
            Some((earlier, reply)) if earlier == request => Ok(Some(reply.clone())),
            Some(_) => {
                let message = format!("Token {token} has already been used for another request");
                Err(Error::new(400, "TokenAlreadyExistsException", message))
            }
            None => Ok(None),
        }
    }

    pub fn remember(&mut self, request: &Value, reply: Value) -> Value {
        self.tokens.extend(token(request).map(|token| (token, (request.clone(), reply.clone()))));
        reply
    }
}

/// The emulator takes any token, and AWS only letters, digits and hyphens.
fn check_token(request: &Value) -> Result<(), Error> {
    let Some(token) = request["ClientRequestToken"].as_str() else { return Ok(()) };
    let fits = (1..=128).contains(&token.len())
        && !token.starts_with('-')
        && token.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let refusal = format!("Value '{token}' at 'clientRequestToken' failed to satisfy constraint");
    if fits { Ok(()) } else { Err(Error::invalid(refusal)) }
}

fn token(request: &Value) -> Option<String> {
    let token = request["ClientToken"].as_str().or(request["ClientRequestToken"].as_str())?;
    Some(format!("{token} of {}", request.text("Action")))
}

pub fn no_stack(name: &str) -> Error {
    Error::invalid(format!("Stack [{name}] does not exist"))
}
