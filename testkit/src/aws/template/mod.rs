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

pub use diff::{Change, Diff};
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
