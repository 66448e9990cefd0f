//! Keeps `NoEcho` values out of text that others wrote, such as CloudFormation's reasons.

use std::collections::BTreeSet;

use super::InputText;
use super::resources::Holders;
use crate::catalog::{is_module, is_sam};
use crate::config::Config;
use crate::graph::MemberNode;
use crate::model::{Address, MASK, MemberPlan, Shown};
use crate::template::{GapKind, Given, Origin, Secret, StackInputs, Value};

/// Shorter values, such as `1` or `no`, are in every sentence.
const SHORTEST: usize = 4;

pub(super) const WITHHELD: &str = "The reason is withheld, since it could quote a `NoEcho` value that stackgate \
                        cannot mask. The CloudFormation console has it.";

/// How those of CloudFormation's reasons about a whole stack start which quote only names.
const NAMES_ONLY: [&str; 7] = [
    "Circular dependency",
    "Failed to detect drift on resource",
    "Parameter '",
    "Parameters: [",
    "Requires capabilities",
    "Template format error",
    "The following resource(s) failed",
];

/// Stands for the stack itself among the starts of addresses, and is the start of none.
const STACK: &str = "/";

/// What must be kept out of the text about one member.
#[derive(Clone, Default)]
pub struct Secrets {
    /// The values of the stack's own secret inputs.
    values: BTreeSet<Secret>,
    /// What templates make of secrets: the items of a list, or the parameters of a nested stack.
    parts: BTreeSet<Secret>,
    /// The outputs and SSM parameters that are made from a `NoEcho` value.
    pub outputs: BTreeSet<String>,
    /// The starts of the addresses of resources that may hold a secret whose value is not known
    /// here, such as a kept one. Nothing that AWS says of them is shown.
    pub unread: BTreeSet<String>,
}

impl Secrets {
    /// Adds every secret of a side whose value is known, those of its nested stacks included.
    pub fn add(&mut self, side: &StackInputs) {
        self.add_inputs(side);
        self.parts.extend(side.evaluate().secret_parts());
    }

    /// Adds the secrets that the files alone tell of a member.
    pub fn add_offline(&mut self, node: &MemberNode, config: &Config) {
        let Some(side) = node.offline_side(config) else { return };
        let Some(summary) = &node.summary else { return self.add(&side) };
        self.add_inputs(&side);
        self.parts.extend(summary.secret_parts.iter().cloned());
    }

    fn add_inputs(&mut self, side: &StackInputs) {
        for (name, declared) in side.template.parameters().iter().filter(|(_, it)| it.no_echo) {
            self.values.extend(side.parameters.get(name).and_then(Given::expose).map(Secret::from));
            self.values.extend(declared.default.as_deref().map(Secret::from));
        }
        for given in side.parameters.values().chain(side.lookups.values()) {
            if let Given::Secret(value) = given {
                self.values.insert(value.clone());
            }
        }
    }

    /// Notes the resources of a side that may hold a secret whose value is not known.
    pub fn add_unread(&mut self, side: &StackInputs) {
        self.unread.extend(readers(side, |value| value.unknowns().iter().any(|it| it.secret)));
    }

    /// Returns what AWS says of a resource, or else of the whole stack, as far as it may be shown.
    pub fn reason(&self, address: Option<&Address>, text: &str) -> String {
        let is_withheld = match address {
            // A nested stack repeats the reasons of its resources.
            Some(address) => {
                let inside = format!("{address}/");
                self.is_unread(address) || self.unread.iter().any(|it| it.starts_with(&inside))
            }
            None => !self.unread.is_empty() && may_quote_values(text),
        };
        if is_withheld { WITHHELD.to_owned() } else { self.scrub(text) }
    }

    /// A resource's physical id, as far as it may be shown. It is often a name from the template.
    pub fn physical_id(&self, address: &Address, id: &str) -> String {
        if self.is_unread(address) { MASK.to_owned() } else { self.scrub(id) }
    }

    fn is_unread(&self, address: &Address) -> bool {
        let path = format!("{address}/");
        self.unread.iter().any(|start| path.starts_with(start))
    }

    /// Masks every known secret in a text.
    pub fn scrub(&self, text: &str) -> String {
        without(self.values.union(&self.parts), text)
    }

    /// Masks the stack's own secret inputs in a text that a digest binds. Whether such a text is
    /// made from a part of one is traced instead, so that a coincidence moves no digest.
    pub fn scrub_inputs(&self, text: &str) -> String {
        without(self.values.iter(), text)
    }

    /// Returns the value of a deployed parameter as far as it may be shown. `None` is a masked one.
    pub fn parameter(&self, value: Option<&InputText>) -> Shown {
        match value {
            Some(InputText::Plain(text)) => Shown::Text(self.scrub_inputs(text)),
            Some(InputText::Secret(_)) | None => Shown::Masked,
        }
    }

    /// Masks every known secret in a plan's problems and in the reasons of its edges.
    pub fn scrub_plan(&self, plan: &mut MemberPlan) {
        let messages = plan.problems.iter_mut().map(|problem| &mut problem.message);
        for text in messages.chain(plan.edges.iter_mut().map(|edge| &mut edge.reason)) {
            *text = self.scrub(text);
        }
    }

    /// Returns the value of an output as far as it may be shown.
    pub fn output(&self, name: &str, value: &str) -> Shown {
        let is_secret = self.outputs.contains(name);
        if is_secret { Shown::Masked } else { Shown::Text(self.scrub_inputs(value)) }
    }
}

fn without<'a>(secrets: impl Iterator<Item = &'a Secret>, text: &str) -> String {
    let mut found: Vec<_> = secrets.filter(|it| holds(text, it)).map(Secret::expose).collect();
    // Longest first, or a value that holds another would be left in part.
    found.sort_by_key(|value| std::cmp::Reverse(value.len()));
    found.into_iter().fold(text.to_owned(), |text, value| text.replace(value, MASK))
}

fn holds(text: &str, secret: &Secret) -> bool {
    secret.expose().len() >= SHORTEST && text.contains(secret.expose())
}

/// Whether a text is one of these secrets, or a list that has one. A link in the config passes a
/// whole value or item, so a text that only contains one is a coincidence, which must move no digest.
pub fn is_any(text: &InputText, secrets: &[Secret]) -> bool {
    let list = format!(",{},", text.expose());
    let mut secrets = secrets.iter().map(Secret::expose).filter(|it| it.len() >= SHORTEST);
    secrets.any(|secret| list.contains(&format!(",{secret},")))
}

pub(super) fn may_quote_values(reason: &str) -> bool {
    !NAMES_ONLY.iter().any(|start| reason.starts_with(start))
}

/// Whether any value of a side, or of its nested stacks, may be made from a `NoEcho` value.
pub fn has_secrets(side: &StackInputs) -> bool {
    let mut declared = side.children.values().flat_map(|child| child.parameters().values());
    declared.any(|it| it.no_echo) || side.evaluate().inputs.values().any(Value::is_secret)
}

/// Returns what [`Secrets::unread`] is for a side once all of its values are forgotten, as they are
/// after a restart.
pub fn secret_readers(side: &StackInputs) -> BTreeSet<String> {
    readers(side, Value::is_secret)
}

/// The starts of the addresses of the resources that may hold a value which passes `is_secret`.
fn readers(side: &StackInputs, is_secret: fn(&Value) -> bool) -> BTreeSet<String> {
    let stack = side.evaluate();
    let inputs: Vec<_> = stack.inputs.iter().filter(|(_, value)| is_secret(value)).collect();
    // A macro may put an input anywhere.
    if !inputs.is_empty() && stack.gaps.iter().any(|gap| gap.kind == GapKind::Rewritten) {
        return [String::new()].into();
    }
    let globals = side.template.root().get("Globals").map(|it| it.to_json()).unwrap_or_default();
    let in_globals = |it: &Origin| matches!(it, Origin::Parameter(name) if globals.contains(name));
    let is_global = inputs.iter().any(|(origin, _)| in_globals(origin));
    let holders = Holders::of(&stack, is_secret).addresses;
    let starts = stack.resources.iter().filter_map(|(address, resource)| {
        // SAM and modules name what they generate by adding to the logical id.
        let kind = &resource.resource_type;
        let expands = is_sam(kind) || is_module(kind);
        let start = if expands { address.to_string() } else { format!("{address}/") };
        (holders.contains(address) || (expands && is_global)).then_some(start)
    });
    let mut outputs = stack.outputs.values().flat_map(|it| it.export.iter().chain([&it.value]));
    starts.chain(outputs.any(is_secret).then(|| STACK.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::template::tests::side;

    #[test]
    fn a_reason_is_withheld_wherever_a_kept_secret_can_reach() {
        let holder = "Resources: {A: {Type: T, Properties: {P: !Ref Key}}, B: {Type: T}}";
        let output = "Resources: {B: {Type: T}}\nOutputs: {O: {Value: !Ref Key}}";
        let unused = "Resources: {B: {Type: T}}";
        let rewritten = "Transform: Mine\nResources: {B: {Type: T}}";
        let global = "Globals: {Function: {Role: !Ref Key}}\nResources: {F: {Type: AWS::Serverless::Function}}";
        for (case, body, address, reason, withheld) in [
            ("its holder", holder, Some("A"), "bad", true),
            ("a resource that it cannot reach", holder, Some("B"), "bad", false),
            ("the whole stack", holder, None, "bad", true),
            ("the whole stack, through an output", output, None, "bad", true),
            ("a resource beside that output", output, Some("B"), "bad", false),
            ("a reason that quotes only names", holder, None, "Circular dependency: [A]", false),
            ("a stack that does not use it", unused, None, "bad", false),
            ("what a macro makes", rewritten, Some("Made"), "bad", true),
            ("what SAM makes from `Globals`", global, Some("FRole"), "bad", true),
        ] {
            let text = format!("Parameters: {{Key: {{Type: String, NoEcho: true}}}}\n{body}");
            let mut secrets = Secrets::default();
            secrets.add_unread(&side(&text).given("Key", Given::Kept));
            assert_eq!(
                secrets.reason(address.map(Address::from).as_ref(), reason) == WITHHELD,
                withheld,
                "{case}"
            );
        }
    }
}
