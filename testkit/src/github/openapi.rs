//! Checks traffic against GitHub's published OpenAPI descriptions.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use jsonschema::Validator;
use serde_json::{Map, Value, json};

use super::{Event, GitHub, Request, operations};
use crate::tools;

static API: LazyLock<Value> = LazyLock::new(|| read(tools::github_api()));
static WEBHOOKS: LazyLock<Value> = LazyLock::new(|| read(tools::github_webhooks()));

fn read(path: Result<PathBuf>) -> Value {
    let bytes = std::fs::read(path.expect("finding the description")).expect("reading it");
    serde_json::from_slice(&bytes).expect("parsing it")
}

/// The routes whose id, method and path the description does not have together.
pub fn undescribed_routes() -> Vec<&'static str> {
    let undescribed = operations().map(|(id, ..)| id).filter(|id| operation(id).is_none());
    undescribed.collect()
}

/// Each way in which the requests, replies and events so far depart from the description.
pub fn departures(github: &GitHub) -> Vec<String> {
    let mut checker = Checker::default();
    github.requests().iter().for_each(|request| checker.request(request));
    github.events().iter().for_each(|event| checker.event(event));
    checker.departures.sort();
    checker.departures.dedup();
    checker.departures
}

fn operation(id: &str) -> Option<&'static Value> {
    let (_, method, path) = operations().find(|(known, ..)| *known == id)?;
    Some(&API["paths"][path][method.to_lowercase()]).filter(|found| found["operationId"] == id)
}

#[derive(Default)]
struct Checker {
    validators: HashMap<String, Validator>,
    departures: Vec<String>,
}

impl Checker {
    fn request(&mut self, request: &Request) {
        let id = request.operation;
        if id.is_empty() {
            self.departures.push(format!("{} {}: no such route", request.method, request.path));
        }
        let Some(operation) = operation(id) else { return };
        let parameters = operation["parameters"].as_array().map_or(&[][..], Vec::as_slice);
        for name in request.query.keys() {
            if !parameters.iter().any(|parameter| followed(&API, parameter)["name"] == **name) {
                self.departures.push(format!("{id}: no parameter `{name}`"));
            }
        }
        if !request.body.is_null() || operation["requestBody"]["required"] == true {
            let schema = json_schema(&operation["requestBody"]);
            self.validate(format!("{id} request"), &API, schema, &request.body);
        }
        if (200..300).contains(&request.status) {
            match &operation["responses"][request.status.to_string()] {
                Value::Null => self.departures.push(format!("{id}: no status {}", request.status)),
                _ if request.reply.is_null() => {}
                reply => {
                    self.validate(format!("{id} reply"), &API, json_schema(reply), &request.reply)
                }
            }
        }
    }

    fn event(&mut self, event: &Event) {
        let action = event.payload["action"].as_str().map(|action| format!("-{action}"));
        let name =
            format!("webhook-{}{}", event.name, action.unwrap_or_default()).replace('_', "-");
        let schema = &WEBHOOKS["components"]["schemas"][&name];
        self.validate(name, &WEBHOOKS, schema, &event.payload);
    }

    fn validate(&mut self, subject: String, description: &Value, schema: &Value, value: &Value) {
        if schema.is_null() {
            // Some clients send an empty object where there is nothing to send.
            if *value != json!({}) {
                self.departures.push(format!("{subject}: not described"));
            }
            return;
        }
        let validator =
            self.validators.entry(subject.clone()).or_insert_with(|| compile(description, schema));
        for error in validator.iter_errors(value) {
            self.departures.push(format!("{subject}{}: {}", error.instance_path, error.masked()));
        }
    }
}

fn followed<'a>(description: &'a Value, node: &'a Value) -> &'a Value {
    node["$ref"].as_str().and_then(|target| description.pointer(&target[1..])).unwrap_or(node)
}

fn json_schema(message: &'static Value) -> &'static Value {
    &followed(&API, message)["content"]["application/json"]["schema"]
}

/// Compiles a schema with only the components that it reaches: all of them take far too long.
fn compile(description: &Value, schema: &Value) -> Validator {
    let mut wanted = Vec::new();
    let root = converted(schema, &mut wanted);
    let mut schemas = Map::new();
    while let Some(name) = wanted.pop() {
        if !schemas.contains_key(&name) {
            let schema = converted(&description["components"]["schemas"][&name], &mut wanted);
            schemas.insert(name, schema);
        }
    }
    jsonschema::draft202012::new(&json!({"allOf": [root], "$defs": schemas}))
        .expect("compiling a schema")
}

/// OpenAPI's schema as JSON Schema, noting the components that it refers to.
fn converted(schema: &Value, wanted: &mut Vec<String>) -> Value {
    if let Some(name) = schema["$ref"].as_str().and_then(|target| target.rsplit('/').next()) {
        wanted.push(name.to_owned());
        return json!({"$ref": format!("#/$defs/{name}")});
    }
    let plain = match schema {
        Value::Array(items) => items.iter().map(|item| converted(item, wanted)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name, converted(field, wanted))).collect()
        }
        scalar => scalar.clone(),
    };
    if schema["nullable"] == true { json!({"anyOf": [{"type": "null"}, plain]}) } else { plain }
}
