//! Reads a request's template and inputs, and refuses what AWS refuses at once.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::model::Proposal;
use super::{CloudFormation, merged};
use crate::aws::template::{NESTED_STACK, Resolved, Version, parse};
use crate::aws::wire::{Error, Loose, unique_id};

const KEPT_SETTINGS: [&str; 4] = ["Tags", "RoleARN", "NotificationARNs", "RollbackConfiguration"];
const BODY_LIMIT: usize = 51_200;

impl CloudFormation {
    /// `deployed` is empty for a new stack.
    pub(super) async fn propose(
        &self,
        request: Value,
        deployed: &Proposal,
    ) -> Result<Proposal, Error> {
        let body = match (request["TemplateBody"].as_str(), request["TemplateURL"].as_str()) {
            (Some(body), _) if body.len() > BODY_LIMIT => {
                let rule = format!("Member must have length less than or equal to {BODY_LIMIT}");
                return Err(Error::invalid(format!(
                    "Value at 'templateBody' failed to satisfy constraint: {rule}"
                )));
            }
            (Some(body), _) => body.to_owned(),
            (None, Some(url)) => self.cloud.emulator.document(&self.place, url).await?,
            (None, None) => deployed.body.clone(),
        };
        let mut settings = json!({"Capabilities": request["Capabilities"]});
        for key in KEPT_SETTINGS {
            settings[key] = request.get(key).unwrap_or(&deployed.settings[key]).clone();
        }
        let version = Version {
            template: read_template(&body)?,
            values: self.pseudo_parameters(request.text("StackName")),
            exports: self.with(|region| region.exports()),
            tags: pairs(settings.list("Tags"), "Key", "Value"),
            ..Version::default()
        };
        if request["ChangeSetType"] == "IMPORT" {
            check_import(&settings, &version, deployed)?;
        }
        let parameters = bind(&version.template, &request, deployed)?;
        let mut proposal =
            Proposal { request, body, version, parameters, settings, ..Proposal::default() };
        self.resolve_parameters(&mut proposal).await?;
        proposal.emulated = self.emulate_change_set(&proposal).await?;
        if proposal.body.contains("Transform") {
            let query = json!({"ChangeSetName": proposal.emulated, "TemplateStage": "Processed"});
            let processed =
                self.emulate("GetTemplate", query).await?.text("TemplateBody").to_owned();
            proposal.version.template = read_template(&processed)?;
            proposal.processed = Some(processed);
        }
        if let Some(error) = proposal.version.error() {
            return Err(Error::invalid(format!("Template error: {error}")));
        }
        self.load_children(&mut proposal.version).await?;
        check_capabilities(&proposal)?;
        Ok(proposal)
    }

    pub(super) async fn emulate_change_set(&self, proposal: &Proposal) -> Result<String, Error> {
        let request = merged(
            emulated_request(proposal),
            &json!({"ChangeSetName": format!("c{}", unique_id())}),
        );
        Ok(self.emulate("CreateChangeSet", request).await?.text("Id").to_owned())
    }

    fn pseudo_parameters(&self, stack: &str) -> BTreeMap<String, Value> {
        let values = [
            ("AccountId", self.place.account.as_str()),
            ("Region", &self.place.region),
            ("StackName", stack),
            ("Partition", "aws"),
            ("URLSuffix", "amazonaws.com"),
        ];
        values.into_iter().map(|(name, value)| (format!("AWS::{name}"), value.into())).collect()
    }

    async fn resolve_parameters(&self, proposal: &mut Proposal) -> Result<(), Error> {
        for parameter in &mut proposal.parameters {
            let key = parameter.text("ParameterKey").to_owned();
            let mut value = parameter["ParameterValue"].clone();
            if proposal.version.is_from_ssm(&key) {
                let name = parameter.text("ParameterValue");
                let query = json!({"Name": name});
                let found = self.cloud.emulator.call_json(
                    &self.place,
                    "ssm",
                    "AmazonSSM.GetParameter",
                    query,
                );
                let missing = format!(
                    "Unable to fetch parameters [{name}] from parameter store for this account."
                );
                value =
                    found.await.map_err(|_| Error::invalid(missing))?["Parameter"]["Value"].clone();
                parameter["ResolvedValue"] = value.clone();
            }
            proposal.version.values.insert(key, value);
        }
        Ok(())
    }

    async fn load_children(&self, parent: &mut Version) -> Result<(), Error> {
        let nested =
            parent.active("Resources").into_iter().filter(|(_, item)| item["Type"] == NESTED_STACK);
        let nested: Vec<_> = nested
            .map(|(id, item)| (id.clone(), parent.resolve(&item["Properties"]).value))
            .collect();
        for (id, properties) in nested {
            let Some(url) = properties["TemplateURL"].as_str() else { continue };
            let template = read_template(&self.cloud.emulator.document(&self.place, url).await?)?;
            let mut values = self.pseudo_parameters(&id);
            for (name, declared) in template.entries("Parameters") {
                let given = properties["Parameters"].get(name).unwrap_or(&declared["Default"]);
                let value =
                    if given.is_string() { given.clone() } else { json!({"Parent": given}) };
                values.insert(name.clone(), value);
            }
            let (exports, tags) = (parent.exports.clone(), parent.tags.clone());
            let passed = parent.template["Resources"][&id]["Properties"].entries("Parameters");
            let passed = passed.filter(|(_, expression)| {
                let Resolved { references, imports, parameters, .. } = parent.resolve(expression);
                !(references.is_empty()
                    && imports.is_empty()
                    && parameters.is_disjoint(&parent.placeholders))
            });
            let placeholders = passed.map(|(name, _)| name.clone()).collect();
            let mut child =
                Version { template, values, exports, tags, placeholders, ..Version::default() };
            Box::pin(self.load_children(&mut child)).await?;
            parent.children.insert(id, child);
        }
        Ok(())
    }
}

/// The request for the emulator, with every value spelled out, since it misreads some defaults.
pub(super) fn emulated_request(proposal: &Proposal) -> Value {
    let mut request = merged(proposal.request.clone(), &json!({"Parameters": proposal.parameters}));
    if let Some((bucket, path)) = virtual_host(request.text("TemplateURL")) {
        request["TemplateURL"] = format!("https://s3.amazonaws.com/{bucket}/{path}").into();
    }
    request
}

fn virtual_host(url: &str) -> Option<(&str, &str)> {
    let (host, path) = url.strip_prefix("https://")?.split_once('/')?;
    Some((host.split_once(".s3.")?.0, path))
}

pub(super) fn same_settings(old: &Proposal, new: &Proposal) -> bool {
    let mut others = KEPT_SETTINGS.iter().filter(|key| **key != "Tags");
    others.all(|key| filled(&old.settings[key]) == filled(&new.settings[key]))
}

/// Leaves out what is empty, at any depth. An empty list arrives as `""`.
fn filled(value: &Value) -> Option<Value> {
    let Some(fields) = value.as_object() else {
        return Some(value.clone()).filter(|it| !it.is_null() && *it != "");
    };
    let fields = fields.iter().filter_map(|(key, it)| Some((key.clone(), filled(it)?)));
    Some(Value::Object(fields.collect())).filter(|it| *it != json!({}))
}

fn read_template(body: &str) -> Result<Value, Error> {
    parse(body).map_err(|problem| Error::invalid(format!("Template format error: {problem}")))
}

fn pairs(items: &[Value], key: &str, value: &str) -> BTreeMap<String, String> {
    items.iter().map(|item| (item.text(key).to_owned(), item.text(value).to_owned())).collect()
}

/// Gives each declared parameter its value. One that is left out takes its default, never its
/// previous value.
fn bind(template: &Value, request: &Value, deployed: &Proposal) -> Result<Vec<Value>, Error> {
    let given = request.list("Parameters");
    let keys = given.iter().map(|item| item.text("ParameterKey"));
    let unknown: Vec<_> = keys.filter(|key| template["Parameters"].get(key).is_none()).collect();
    if !unknown.is_empty() {
        return Err(Error::invalid(match template.entries("Parameters").next() {
            None => {
                "Parameter values specified for a template which does not require them.".to_owned()
            }
            Some(_) => format!("Parameters: [{}] do not exist in the template", unknown.join(", ")),
        }));
    }
    let previous = pairs(&deployed.parameters, "ParameterKey", "ParameterValue");
    let (mut bound, mut missing) = (Vec::new(), Vec::new());
    for (name, declared) in template.entries("Parameters") {
        let value = match given.iter().find(|item| item["ParameterKey"] == **name) {
            Some(item) if item["UsePreviousValue"] == "true" => Some(previous.get(name).ok_or_else(|| {
                let rule = "Cannot specify usePreviousValue as true for a parameter key not in the previous template";
                Error::invalid(format!("Invalid input for parameter key {name}. {rule}"))
            })?.as_str()),
            Some(item) => Some(item.text("ParameterValue")),
            None => declared["Default"].as_str(),
        };
        match value {
            Some(value) => bound.push(json!({"ParameterKey": name, "ParameterValue": value})),
            None => missing.push(name.as_str()),
        }
    }
    if !missing.is_empty() {
        return Err(Error::invalid(format!(
            "Parameters: [{}] must have values",
            missing.join(", ")
        )));
    }
    Ok(bound)
}

/// An import may not change the stack's role, tags or outputs. A new stack has none of them.
fn check_import(settings: &Value, version: &Version, deployed: &Proposal) -> Result<(), Error> {
    let [was, is] = [&deployed.version, version].map(|it| &it.template["Outputs"]);
    let changes = [
        ("RoleArn", settings["RoleARN"] != deployed.settings["RoleARN"]),
        ("Tags", version.tags != deployed.version.tags),
        ("Outputs", was != is),
    ];
    let changed = Vec::from_iter(changes.into_iter().filter(|it| it.1).map(|it| it.0)).join(", ");
    let rule = format!("As part of the import operation, you cannot modify or add [{changed}]");
    if changed.is_empty() { Ok(()) } else { Err(Error::invalid(rule)) }
}

fn check_capabilities(proposal: &Proposal) -> Result<(), Error> {
    let given = proposal.settings.list("Capabilities");
    match proposal.version.capability() {
        Some(needed)
            if !given.iter().any(|have| have == needed || have == "CAPABILITY_NAMED_IAM") =>
        {
            let message = format!("Requires capabilities : [{needed}]");
            Err(Error::new(400, "InsufficientCapabilitiesException", message))
        }
        _ => Ok(()),
    }
}
