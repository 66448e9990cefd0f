//! Which outputs of a deployed stack may be shown when it is read without a plan.

use std::collections::{BTreeMap, BTreeSet};

use super::{Secrets, Taints, published_secrets};
use crate::graph::{Graph, MemberNode};
use crate::model::Shown;
use crate::template::{EvaluatedStack, Given, Origin, StackInputs, Value};

/// A secret can reach an output without `NoEcho`, as an access key's does. Its name usually tells.
const SENSITIVE_WORDS: [&str; 7] =
    ["apikey", "credential", "passphrase", "password", "privatekey", "secret", "token"];

const SECRET_REFERENCES: [&str; 2] = ["{{resolve:secretsmanager:", "{{resolve:ssm-secure:"];

/// One member's deployed stack, as far as masking needs it.
pub struct DeployedOutputs<'a> {
    pub node: &'a MemberNode,
    pub outputs: &'a BTreeMap<String, String>,
    /// The deployed templates and parameters. With `None`, every output is masked.
    pub side: Option<StackInputs>,
}

/// Returns each stack's outputs as they may be shown. What is deployed may be older or newer than
/// the files, so an output is masked if either says that it is made from a secret.
pub fn shown_outputs(
    graph: &Graph,
    taints: &Taints,
    stacks: &[DeployedOutputs],
) -> Vec<BTreeMap<String, Shown>> {
    let (mut sides, mut known) = (Vec::new(), Secrets::default());
    for stack in stacks {
        stack.node.offline_side(&graph.config).inspect(|side| known.add(side));
        sides.push(stack.side.clone().map(|side| with_links_masked(graph, taints, stack, side)));
    }
    // A stack keeps a secret that it was passed, even after the config has dropped the link. So
    // secrets are also followed by their values, until no stack turns out to hold another.
    let mut values: BTreeSet<&str> = BTreeSet::new();
    let secret = loop {
        let secret = stacks.iter().zip(&sides).map(|(stack, side)| {
            let published =
                stack.outputs.keys().filter(|it| taints.publishes(stack.node.name(), it));
            let mut names = BTreeSet::from_iter(published.cloned());
            names.extend(made_from_secrets(stack, side.as_ref()));
            names
        });
        let secret: Vec<_> = secret.collect();
        for (stack, names) in stacks.iter().zip(&secret) {
            values.extend(names.iter().filter_map(|name| Some(stack.outputs.get(name)?.as_str())));
        }
        let inputs = sides.iter_mut().flatten().flat_map(|side| side.parameters.values_mut());
        let passed = inputs.filter(|it| it.expose().is_some_and(|text| values.contains(text)));
        if passed.map(|given| *given = Given::Masked).count() == 0 {
            break secret;
        }
    };
    let shown = stacks.iter().zip(secret).map(|(stack, secret)| {
        let evaluated = stack.side.as_ref().map(StackInputs::evaluate);
        let shown = |(name, value): (&String, &String)| {
            let is_masked = secret.contains(name)
                || values.contains(value.as_str())
                || evaluated.as_ref().is_none_or(|it| looks_sensitive(it, name, value));
            (name.clone(), if is_masked { Shown::Masked } else { known.output(name, value) })
        };
        stack.outputs.iter().map(shown).collect()
    });
    shown.collect()
}

/// Masks the inputs of a deployed side that the files link to another member's secret.
fn with_links_masked(
    graph: &Graph,
    taints: &Taints,
    stack: &DeployedOutputs,
    mut side: StackInputs,
) -> StackInputs {
    let linked = &taints.member(stack.node.name()).parameters;
    side.parameters.extend(linked.iter().map(|name| (name.clone(), Given::Masked)));
    let evaluated = side.evaluate();
    let secret =
        evaluated.refs.reads.keys().filter(|it| taints.finds_secret(graph, stack.node, it));
    side.lookups.extend(secret.map(|lookup| (lookup.clone(), Given::Masked)));
    side
}

/// Names the outputs that a deployed side makes from a secret, or may.
fn made_from_secrets(stack: &DeployedOutputs, side: Option<&StackInputs>) -> BTreeSet<String> {
    let Some(side) = side else { return BTreeSet::new() };
    let (evaluated, mut names) = (side.evaluate(), published_secrets(side));
    if evaluated.inputs.values().any(Value::is_secret) {
        // A macro or a loop may have made any output of it.
        let is_untraced =
            |name: &&String| !evaluated.is_as_written() || !evaluated.outputs.contains_key(*name);
        names.extend(stack.outputs.keys().filter(is_untraced).cloned());
    }
    names
}

/// Whether an output seems to hold a secret that no `NoEcho` marks.
fn looks_sensitive(stack: &EvaluatedStack, name: &str, value: &str) -> bool {
    let is_named_so = |name: &str| {
        let is_address = value.starts_with("arn:") || name.ends_with("Name");
        !is_address && SENSITIVE_WORDS.iter().any(|word| name.to_lowercase().contains(word))
    };
    let resolves = |value: &Value| {
        let is_reference = |text: &str| SECRET_REFERENCES.iter().any(|it| text.contains(it));
        value.any(&mut |part| part.expose().is_some_and(is_reference))
    };
    let returns_one = |origin: &Origin| {
        let Origin::Attribute(address, attribute) = origin else { return false };
        let property = stack.resources.get(address).and_then(|it| it.property(attribute));
        is_named_so(attribute) || property.is_some_and(resolves)
    };
    let written = stack.outputs.get(name).map(|output| &output.value);
    is_named_so(name)
        || written.is_some_and(|it| {
            resolves(it) || it.unknowns().iter().any(|unknown| returns_one(&unknown.origin))
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::template::tests::side;

    #[test]
    fn a_secret_that_no_parameter_marks_is_known_by_its_name_or_its_source() {
        let resources = "
Resources:
  Key: {Type: AWS::IAM::AccessKey}
  Copy: {Type: AWS::SSM::Parameter, Properties: {Value: '{{resolve:secretsmanager:db}}'}}";
        for (name, written, value, expected) in [
            ("DbPassword", "plain", "plain", true),
            ("Second", "!GetAtt Key.SecretAccessKey", "plain", true),
            ("Copied", "!GetAtt Copy.Value", "plain", true),
            ("Direct", "'{{resolve:ssm-secure:db}}'", "plain", true),
            ("KeyId", "!Ref Key", "plain", false),
            ("CopyType", "!GetAtt Copy.Type", "String", false),
            ("DbSecret", "!Ref Copy", "arn:aws:secretsmanager:eu-west-1:1:secret:db", false),
            ("SecretName", "db", "db", false),
        ] {
            let stack = side(&format!("{resources}\nOutputs:\n  {name}:\n    Value: {written}"));
            assert_eq!(looks_sensitive(&stack.evaluate(), name, value), expected, "{name}");
        }
    }
}
