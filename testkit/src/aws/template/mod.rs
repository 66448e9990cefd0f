//! Lists a change set's entries by AWS's rules, which `testkit/tests/proxy.rs` checks against recordings.
//!
//! The emulator's own list ignores conditions, calls every edit of most types a conditional
//! replacement, and never looks inside a nested stack. This shares no code with the forecast, so
//! that each can catch the other's mistakes.

mod diff;
mod evaluate;
mod parse;
mod types;

use std::collections::{BTreeMap, BTreeSet};

pub use diff::{Change, Diff, Nesting};
pub use evaluate::Resolved;
pub use parse::parse;
use serde_json::Value;
pub use types::NESTED_STACK;

use super::wire::Loose;

/// A template with its inputs: what a stack runs, or what a change set would make it run.
#[derive(Clone, Default)]
pub struct Version {
    /// After transforms.
    pub template: Value,
    /// Parameters and pseudo parameters. A nested stack's may be expressions of its parent.
    pub values: BTreeMap<String, Value>,
    pub exports: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    pub children: BTreeMap<String, Version>,
    /// The parameters of a nested stack that its parent takes from resources or imports. A change
    /// set has only a placeholder for each.
    pub placeholders: BTreeSet<String>,
    /// Known once it is deployed.
    pub physical_ids: BTreeMap<String, String>,
}

impl Version {
    /// The resources or outputs whose conditions hold.
    pub fn active(&self, section: &str) -> BTreeMap<&String, &Value> {
        let holds = |item: &Value| item["Condition"].as_str().is_none_or(|name| self.holds(name));
        self.template.entries(section).filter(|(_, item)| holds(item)).collect()
    }

    pub fn outputs(&self) -> BTreeMap<&String, Resolved> {
        self.active("Outputs").into_iter().map(|(name, item)| (name, self.resolve(item))).collect()
    }

    /// The names of the exports that it uses, its nested stacks' included.
    pub fn imports(&self) -> BTreeSet<String> {
        let items =
            self.active("Resources").into_values().chain(self.active("Outputs").into_values());
        let own = items.flat_map(|item| self.resolve(item).imports);
        own.chain(self.children.values().flat_map(Self::imports)).collect()
    }

    /// Why AWS refuses the template at once: it reads a mapping key or an item that is not there.
    pub fn error(&self) -> Option<String> {
        let conditions = self.template.entries("Conditions").map(|(_, item)| item);
        let items =
            self.active("Resources").into_values().chain(self.active("Outputs").into_values());
        conditions.chain(items).find_map(|item| self.resolve(item).error)
    }

    /// The type and name of each resource that is named by a property such as `RoleName`.
    pub fn names(&self) -> BTreeSet<(String, String)> {
        let name = |item: &Value| {
            let property = format!("{}Name", item.text("Type").rsplit("::").next()?);
            let name = self.resolve(&item["Properties"][property]).value;
            Some((item.text("Type").to_owned(), name.as_str()?.to_owned()))
        };
        let own = self.active("Resources").into_values().filter_map(name);
        own.chain(self.children.values().flat_map(Self::names)).collect()
    }

    /// The first nested stack that cannot be planned with its placeholders, and why.
    pub fn placeholder_error(&self) -> Option<(&String, String)> {
        self.children.iter().find_map(|(id, child)| {
            let own = child.placeholders.iter().find_map(|name| {
                let usage = format!("Usage of {{{{IntrinsicFunction:{name}}}}} is not allowed.");
                let select =
                    "Template error: Fn::Select  cannot select nonexistent value at index 1";
                let is_split = child.selects_from(name, &child.template);
                child.is_from_ssm(name).then_some(usage).or(is_split.then(|| select.to_owned()))
            });
            Some((id, own.or_else(|| Some(child.placeholder_error()?.1))?))
        })
    }

    /// Whether any item but the first is selected from a list that is made from this parameter.
    fn selects_from(&self, parameter: &str, expression: &Value) -> bool {
        match expression {
            Value::Array(items) => items.iter().any(|item| self.selects_from(parameter, item)),
            Value::Object(map) => map.iter().any(|(key, item)| {
                let reads = || self.resolve(&item[1]).parameters.contains(parameter);
                (key == "Fn::Select" && item[0] != "0" && reads())
                    || self.selects_from(parameter, item)
            }),
            _ => false,
        }
    }

    /// The IAM capability that it needs, if any.
    pub fn capability(&self) -> Option<&'static str> {
        let own =
            self.template.entries("Resources").filter_map(|(_, item)| types::capability(item));
        own.chain(self.children.values().filter_map(Self::capability)).max()
    }

    pub fn is_secret(&self, parameter: &str) -> bool {
        self.template["Parameters"][parameter].text("NoEcho").eq_ignore_ascii_case("true")
    }

    pub fn is_from_ssm(&self, parameter: &str) -> bool {
        self.template["Parameters"][parameter]
            .text("Type")
            .starts_with("AWS::SSM::Parameter::Value<")
    }
}
