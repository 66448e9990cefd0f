//! Works out what CloudFormation knows before it executes. The rest stays as an expression.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use super::Version;
use crate::aws::wire::Loose;

/// A value, and what it was made from. `AWS::NoValue` is null.
#[derive(Default)]
pub struct Resolved {
    pub value: Value,
    pub parameters: BTreeSet<String>,
    /// `Resource` for a `Ref`, `Resource.Attribute` for a `Fn::GetAtt`.
    pub references: BTreeSet<String>,
    pub imports: BTreeSet<String>,
    /// Why AWS refuses the expression, if it does.
    pub error: Option<String>,
}

impl Version {
    pub fn resolve(&self, expression: &Value) -> Resolved {
        self.evaluate(expression, false)
    }

    /// The value as a reply may show it, with `NoEcho` parameters masked.
    pub fn shown(&self, expression: &Value) -> Value {
        self.evaluate(expression, true).value
    }

    pub fn holds(&self, condition: &str) -> bool {
        self.resolve(&self.template["Conditions"][condition]).value != false
    }

    fn evaluate(&self, expression: &Value, masked: bool) -> Resolved {
        let mut walk = Walk { version: self, masked, found: Resolved::default() };
        walk.found.value = walk.value(expression);
        walk.found
    }
}

struct Walk<'a> {
    version: &'a Version,
    masked: bool,
    found: Resolved,
}

impl Walk<'_> {
    fn value(&mut self, expression: &Value) -> Value {
        match expression {
            Value::Array(items) => {
                items.iter().map(|item| self.value(item)).filter(|item| !item.is_null()).collect()
            }
            Value::Object(map) => match map.iter().next() {
                Some((name, argument)) if map.len() == 1 && self.is_call(name, argument) => {
                    self.call(name, argument)
                }
                _ => {
                    let fields = map.iter().map(|(key, item)| (key.clone(), self.value(item)));
                    fields.filter(|(_, item)| !item.is_null()).collect::<Map<_, _>>().into()
                }
            },
            scalar => scalar.clone(),
        }
    }

    fn is_call(&self, name: &str, argument: &Value) -> bool {
        let condition = |name| self.version.template["Conditions"].get(name).is_some();
        name == "Ref"
            || name.starts_with("Fn::")
            || (name == "Condition" && argument.as_str().is_some_and(condition))
    }

    fn call(&mut self, name: &str, argument: &Value) -> Value {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match name {
            "Condition" => return self.version.holds(&text(argument)).into(),
            "Fn::If" => {
                let branch = if self.version.holds(&text(&argument[0])) { 1 } else { 2 };
                return self.value(&argument[branch]);
            }
            "Fn::Sub" if argument.is_array() => return self.sub(&text(&argument[0]), &argument[1]),
            "Fn::Sub" => return self.sub(&text(argument), &Value::Null),
            _ => {}
        }
        let argument = self.value(argument);
        let known = match name {
            "Ref" | "Fn::GetAtt" if argument.is_string() => Some(self.reference(&text(&argument))),
            "Fn::GetAtt" => {
                Some(self.reference(&[text(&argument[0]), text(&argument[1])].join(".")))
            }
            "Fn::ImportValue" => argument.as_str().and_then(|export| {
                self.found.imports.insert(export.to_owned());
                self.version.exports.get(export).map(|value| value.as_str().into())
            }),
            "Fn::FindInMap" => {
                let mappings = &self.version.template["Mappings"];
                (0..3).try_fold(mappings, |map, n| map.get(argument[n].as_str()?)).cloned()
            }
            _ => argument.as_array().and_then(|arguments| apply(name, arguments)),
        };
        known.unwrap_or_else(|| {
            self.found.error = self.found.error.take().or_else(|| refusal(name, &argument));
            json!({name: argument})
        })
    }

    fn reference(&mut self, name: &str) -> Value {
        if name == "AWS::NoValue" {
            return Value::Null;
        }
        let Some(value) = self.version.values.get(name) else {
            self.found.references.insert(name.to_owned());
            return json!({"Ref": name});
        };
        self.found.parameters.insert(name.to_owned());
        let kind = self.version.template["Parameters"][name].text("Type");
        match value.as_str() {
            _ if self.masked && self.version.is_secret(name) => "****".into(),
            Some(text) if kind.contains("List") => text.split(',').map(str::trim).collect(),
            _ => value.clone(),
        }
    }

    fn sub(&mut self, text: &str, variables: &Value) -> Value {
        static VARIABLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\{([^!}][^}]*)\}").expect("a valid pattern"));
        let mut names = VARIABLE.captures_iter(text);
        let mut parts = Vec::new();
        for literal in VARIABLE.split(text) {
            parts.push(literal.replace("${!", "${").into());
            parts.extend(names.next().map(|name| match variables.get(&name[1]) {
                Some(expression) => self.value(expression),
                None => self.reference(&name[1]),
            }));
        }
        join("", &parts).unwrap_or_else(|| json!({"Fn::Join": ["", parts]}))
    }
}

/// Why a call has no value although all its arguments are known.
fn refusal(function: &str, argument: &Value) -> Option<String> {
    match (function, argument.as_array()?.as_slice()) {
        ("Fn::FindInMap", [Value::String(map), Value::String(first), Value::String(second)]) => {
            Some(format!("Unable to get mapping for {map}::{first}::{second}"))
        }
        ("Fn::Select", [Value::String(index), Value::Array(_)]) => {
            Some(format!("Fn::Select  cannot select nonexistent value at index {index}"))
        }
        _ => None,
    }
}

fn apply(function: &str, arguments: &[Value]) -> Option<Value> {
    Some(match (function, arguments) {
        ("Fn::Equals", [left, right]) => (left == right).into(),
        ("Fn::Not", [value]) => (!value.as_bool()?).into(),
        ("Fn::And", _) => arguments.iter().all(|value| *value == true).into(),
        ("Fn::Or", _) => arguments.iter().any(|value| *value == true).into(),
        ("Fn::Join", [glue, parts]) => join(glue.as_str()?, parts.as_array()?)?,
        ("Fn::Split", [glue, text]) => text.as_str()?.split(glue.as_str()?).collect(),
        ("Fn::Select", [index, items]) => {
            items.get(index.as_str()?.parse::<usize>().ok()?)?.clone()
        }
        _ => return None,
    })
}

fn join(glue: &str, parts: &[Value]) -> Option<Value> {
    Some(parts.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join(glue).into())
}
