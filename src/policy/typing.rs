//! Turns an evaluated stack into the JSON of a [`Document`], with values typed by their schemas.

use serde_json::{Map, Value as Json, json};

use super::document::{Document, UnknownValue};
use crate::catalog::{NESTED_STACK, SAM_APPLICATION, SSM_PARAMETER, Shape, is_custom};
use crate::model::Address;
use crate::model::prose::code;
use crate::template::{
    BASE64, EvaluatedStack, Given, Kind, Lookup, NUMBER, Node, Origin, Resource, StackInputs,
    Template, Value, dynamic_references, ssm_references,
};

/// The keys of `Metadata` by which rules let a template excuse itself.
const SUPPRESSIONS: [&str; 5] = ["guard", "cfnguard", "cfnnag", "cdknag", "checkov"];

/// Guard fails a query over an empty map, and a stack may have no resources under its conditions.
pub const NO_RESOURCES: &str = "(no resources)";

/// Which unknowns will be known before the member executes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Awaited {
    /// Those that another member's apply gives.
    Holes,
    /// Those too that AWS would tell, since it was not asked.
    Inputs,
}

/// Writes the document of one stack of a side.
pub struct Writer<'a> {
    pub side: &'a StackInputs,
    pub stack: &'a EvaluatedStack,
    pub awaited: Awaited,
    pub document: Document,
}

impl Writer<'_> {
    /// Writes the stack at the document's address, which `template` makes. Only resources and the
    /// root's outputs are evaluated. The other sections stay as they are written.
    pub fn write(mut self, template: &Template) -> Document {
        let (stack, at) = (self.stack, self.document.notes.stack.clone());
        let mut json = written(template.root());
        let mut resources = Map::new();
        for (address, resource) in stack.resources.iter().filter(|(it, _)| it.parent() == at) {
            let id = address.rsplit('/').next().unwrap_or_default();
            let mut json = self.resource(resource, &format!("/Resources/{id}"));
            let node = template.root().get("Resources").and_then(|all| all.get(id));
            if let Some(names) = node.and_then(|it| it.get("DependsOn")) {
                json["DependsOn"] = written(names);
            }
            if resource.condition.as_ref().is_some_and(|it| self.is_awaited(it)) {
                self.document.notes.provisional.insert(address.clone());
            }
            resources.insert(id.to_owned(), json);
        }
        if resources.is_empty() {
            resources.insert(NO_RESOURCES.to_owned(), json!({"Type": NO_RESOURCES}));
        }
        json["Resources"] = resources.into();
        if at.is_root() && json.get("Outputs").is_some() {
            json["Outputs"] = self.outputs();
        }
        drop_suppressions(&mut json);
        Document { json, ..self.document }
    }

    fn resource(&mut self, resource: &Resource, path: &str) -> Json {
        let mut json = json!({"Type": resource.resource_type});
        for (name, it) in &resource.attributes {
            let is_choice = ["DeletionPolicy", "UpdateReplacePolicy"].contains(&name.as_str());
            let shape = if is_choice { Shape::Choice } else { Shape::Any };
            json[name] = self.value(&it.value, shape, &format!("{path}/{name}"));
        }
        for (name, it) in &resource.properties {
            let shape = Shape::of(&resource.resource_type, name);
            let path = format!("{path}/Properties/{name}");
            json["Properties"][name] = self.value(&it.value, shape, &path);
            // What an SSM-typed parameter came to is known only of a deployed root stack.
            let reads_ssm = it.reads.iter().any(|it| matches!(it, Origin::Lookup(Lookup::Ssm(_))));
            if reads_ssm && !self.document.notes.stack.is_root() {
                self.document.notes.reread.insert(path);
            }
        }
        drop_suppressions(&mut json);
        json
    }

    fn outputs(&mut self) -> Json {
        let mut outputs = json!({});
        for (name, output) in &self.stack.outputs {
            let path = format!("/Outputs/{name}");
            outputs[name]["Value"] =
                self.value(&output.value, Shape::Text, &format!("{path}/Value"));
            if let Some(export) = &output.export {
                outputs[name]["Export"]["Name"] =
                    self.value(export, Shape::Text, &format!("{path}/Export/Name"));
            }
        }
        outputs
    }

    fn value(&mut self, value: &Value, shape: Shape, path: &str) -> Json {
        match value {
            Value::Absent => Json::Null,
            Value::Text(text) => self.text(text, shape, path, false),
            Value::Secret(secret) => self.text(secret.expose(), shape, path, true),
            Value::List(items) => {
                let items = items.iter().enumerate();
                items.map(|(at, it)| self.value(it, shape, &format!("{path}/{at}"))).collect()
            }
            Value::Map(map) => (map.iter())
                .map(|(key, it)| (key, self.value(it, shape.at(key), &format!("{path}/{key}"))))
                .collect(),
            // `1.10` is a number all the same, but `022` may be octal.
            Value::Call(function, digits)
                if function == NUMBER
                    && let [Value::Text(text)] = &digits[..]
                    && (shape != Shape::Number || text.contains('.')) =>
            {
                self.text(text, shape, path, false)
            }
            Value::Call(function, plain)
                if function == BASE64 && shape == Shape::Text && path.ends_with("/UserData") =>
            {
                let path = format!("{path}/{BASE64}");
                json!({BASE64: plain.first().map(|it| self.value(it, shape, &path))})
            }
            _ if let Some(text) = value.encoded() => self.value(&text, shape, path),
            _ if matches!(shape, Shape::Text | Shape::Any)
                && let Some(reference) = self.reference(value) =>
            {
                reference
            }
            _ => {
                let may_be_absent = may_be_absent(value);
                let (is_pending, why) = (self.is_awaited(value), self.why(value));
                let unknown = UnknownValue { may_be_absent, is_reference: false, is_pending, why };
                self.document.unknowns.insert(path.to_owned(), unknown);
                json!({"Unknown": value.to_string()})
            }
        }
    }

    fn text(&mut self, text: &str, shape: Shape, path: &str, is_secret: bool) -> Json {
        let (text, is_secret) = match self.with_ssm_values(text) {
            Some(resolved) => {
                self.document.notes.reread.insert(path.to_owned());
                (resolved, true)
            }
            None => (text.to_owned(), is_secret),
        };
        let is_reference = dynamic_references(&text).next().is_some();
        if !is_reference && let Some(json) = typed(&text, shape) {
            if json.is_object() {
                self.document.notes.parsed.insert(path.to_owned());
            } else if !is_secret && matches!(shape, Shape::Boolean | Shape::Number | Shape::Choice)
            {
                self.document.notes.harmless.insert(path.to_owned());
            }
            return json;
        }
        let is_hole = |name: &str| {
            let given = self.side.lookups.get(&Lookup::Ssm(name.to_owned()));
            self.awaited == Awaited::Inputs
                || matches!(given, Some(Given::Unknown { from: Some(_) }))
        };
        let is_pending = ssm_references(&text).any(is_hole);
        let why = match shape {
            _ if is_reference => "is a dynamic reference, which CloudFormation resolves",
            Shape::Boolean => "is neither `true` nor `false`",
            _ => "is not a number",
        };
        let unknown =
            UnknownValue { may_be_absent: false, is_reference, is_pending, why: why.into() };
        self.document.unknowns.insert(path.to_owned(), unknown);
        text.into()
    }

    /// Fills in the `{{resolve:ssm:…}}` whose values are known. Returns `None` where there are none.
    fn with_ssm_values(&self, text: &str) -> Option<String> {
        let known =
            |name| Some((name, self.side.lookups.get(&Lookup::Ssm(String::from(name)))?.expose()?));
        ssm_references(text).filter_map(known).fold(None, |filled, (name, value)| {
            let reference = format!("{{{{resolve:ssm:{name}}}}}");
            Some(filled.as_deref().unwrap_or(text).replace(&reference, value))
        })
    }

    /// Writes an identifier that AWS makes as the `Ref` or `Fn::GetAtt` that rules look for. Returns
    /// `None` for any other unknown, which could be anything that the author likes.
    fn reference(&self, value: &Value) -> Option<Json> {
        let here = &self.document.notes.stack;
        let name = |address: &Address| match address.parent() == *here {
            true => address.rsplit('/').next().unwrap_or_default().to_owned(),
            false => format!("/{address}"),
        };
        match value {
            Value::Text(text) if dynamic_references(text).next().is_none() => Some(json!(text)),
            Value::Concat(parts) => {
                let parts: Option<Vec<_>> = parts.iter().map(|it| self.reference(it)).collect();
                Some(json!({"Fn::Join": ["", parts?]}))
            }
            Value::Call(pseudo, _) if pseudo.starts_with("AWS::") => Some(json!({"Ref": pseudo})),
            Value::Unknown(unknown) if !unknown.secret => match &unknown.origin {
                Origin::Pseudo(name) if !self.is_awaited(value) => Some(json!({"Ref": name})),
                Origin::Ref(address) if self.is_made_by_aws(address, "Ref") => {
                    Some(json!({"Ref": name(address)}))
                }
                Origin::Attribute(address, it) if self.is_made_by_aws(address, it) => {
                    Some(json!({"Fn::GetAtt": [name(address), it]}))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// False for the attributes that hand back any text that a template or its code supplies.
    fn is_made_by_aws(&self, address: &Address, attribute: &str) -> bool {
        // One that is not listed is of SAM's making.
        let Some(resource) = self.stack.resources.get(address) else { return true };
        match (resource.resource_type.as_str(), attribute) {
            (SSM_PARAMETER, "Value") | ("AWS::CloudFormation::WaitCondition", "Data") => false,
            (kind, _) if kind == NESTED_STACK || kind == SAM_APPLICATION => attribute == "Ref",
            (kind, _) => kind.starts_with("AWS::") && !is_custom(kind),
        }
    }

    fn is_awaited(&self, value: &Value) -> bool {
        value.unknowns().iter().any(|it| match &it.origin {
            Origin::Ref(_) | Origin::Attribute(..) => false,
            Origin::Pseudo(name) => {
                self.awaited == Awaited::Inputs
                    && !["AWS::StackId", "AWS::NotificationARNs"].contains(&name.as_str())
            }
            Origin::Parameter(_) | Origin::Lookup(_) => {
                it.from.is_some() || self.awaited == Awaited::Inputs
            }
        })
    }

    fn why(&self, value: &Value) -> String {
        let unknowns = value.unknowns();
        let member = unknowns.iter().find_map(|it| it.from.as_ref());
        let resource = unknowns.iter().find_map(|it| it.origin.resource());
        match (member, resource) {
            (Some(member), _) => format!("comes from {}", code(member)),
            _ if self.is_awaited(value) => "is read from AWS in a plan".to_owned(),
            (_, Some(resource)) => {
                format!("comes from {} while the stack executes", code(resource))
            }
            _ if value.is_secret() => "is a `NoEcho` value that stackgate cannot read".to_owned(),
            _ => "is worked out only by CloudFormation".to_owned(),
        }
    }
}

fn may_be_absent(value: &Value) -> bool {
    match value {
        Value::If(parts) => parts[1..].iter().any(may_be_absent),
        value => *value == Value::Absent,
    }
}

/// What a text means where a value of this shape is wanted. Returns `None` where it cannot be one.
fn typed(text: &str, shape: Shape) -> Option<Json> {
    let boolean = || text.to_lowercase().parse().ok().map(Json::Bool);
    let object = || serde_json::from_str(text).ok().filter(Json::is_object).map(untyped);
    match shape {
        Shape::Boolean => boolean(),
        Shape::Number => number(text.trim()),
        Shape::Text | Shape::Choice => Some(text.into()),
        Shape::Json | Shape::Structure(..) => object().or(Some(text.into())),
        // An account id has twelve digits, and is text.
        Shape::Any => (boolean().or(number(text)))
            .filter(|json| text.len() < 12 && json.to_string().eq_ignore_ascii_case(text))
            .or(Some(text.into())),
    }
}

/// Guard cannot compare an integer with a fraction, so a whole number is always an integer.
fn number(text: &str) -> Option<Json> {
    let whole = text.split_once('.').filter(|(_, it)| it.bytes().all(|digit| digit == b'0'));
    match whole.map_or(text, |(whole, _)| whole).parse::<i64>() {
        Ok(whole) => Some(whole.into()),
        Err(_) => serde_json::Number::from_f64(text.parse().ok()?).map(Json::Number),
    }
}

/// Types JSON that no schema describes, as if it had been written into the template.
fn untyped(json: Json) -> Json {
    match json {
        Json::String(text) => typed(&text, Shape::Any).unwrap_or_default(),
        Json::Array(items) => items.into_iter().map(untyped).collect(),
        Json::Object(map) => map.into_iter().map(|(key, it)| (key, untyped(it))).collect(),
        other => other,
    }
}

fn written(node: &Node) -> Json {
    match &node.kind {
        Kind::Map(fields) => {
            fields.iter().map(|it| (it.key.as_str(), written(&it.value))).collect()
        }
        Kind::List(items) => items.iter().map(written).collect(),
        Kind::Scalar(text, _) => serde_json::from_str(&node.to_json()).unwrap_or(json!(text)),
    }
}

/// Guard finds a key under other spellings too, such as `CfnNag` for `cfn_nag`.
fn drop_suppressions(owner: &mut Json) {
    let is_suppression = |key: &str| {
        let letters = key.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
        SUPPRESSIONS.contains(&letters.as_str())
    };
    if let Some(Json::Object(metadata)) = owner.get_mut("Metadata") {
        metadata.retain(|key, _| !is_suppression(key));
    }
}
