//! Which of the values that other stacks read will move.

use std::collections::BTreeMap;

use super::compare::{Differs, compare, compare_options};
use crate::catalog::{SSM_PARAMETER, Schemas, is_custom, is_fixed_attribute, is_module, is_sam};
use crate::model::{Action, Entry};
use crate::template::{
    EvaluatedStack, GapKind, Lookup, Origin, Resource, StackInputs, Value, ssm_references,
};

/// What a value that other stacks read will be once the change is applied.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Prediction {
    /// Computed from literals and parameters.
    Known(String),
    /// Not computable, but the deployed value stays.
    Unchanged,
    /// A hole.
    Unknown,
}

/// What each value that a stack offers to others will be after a change.
#[derive(Debug, Clone, Default)]
pub struct OutputPredictions {
    /// Every output that may exist afterwards. `None` where they cannot be listed.
    pub outputs: Option<BTreeMap<String, Prediction>>,
    /// The values of the SSM parameters that the stack writes, by name.
    pub ssm: BTreeMap<String, Prediction>,
}

/// Predicts a stack's outputs and SSM parameters. `entries` are a forecast's or a real change
/// set's; `None` is "anything may change".
pub fn predict_outputs(
    before: Option<&StackInputs>,
    after: &StackInputs,
    entries: Option<&[Entry]>,
    schemas: &Schemas,
) -> OutputPredictions {
    let (before, after) = (before.map(StackInputs::evaluate).unwrap_or_default(), after.evaluate());
    let has_gap = |stack: &EvaluatedStack, kind| stack.gaps.iter().any(|gap| gap.kind == kind);

    if has_gap(&after, GapKind::TooLarge) {
        return OutputPredictions::default();
    }
    let change = Predictor {
        before: &before,
        after: &after,
        entries: entries.map(|all| all.iter().map(|it| (it.address.as_str(), it)).collect()),
        schemas,
        is_rewritten: has_gap(&after, GapKind::Rewritten),
    };
    let outputs = after.outputs.iter().map(|(name, is)| {
        let was = before.outputs.get(name).map(|was| (&was.value, was.condition.as_ref()));
        (name.clone(), change.prediction(was, (&is.value, is.condition.as_ref())))
    });
    let deployed: BTreeMap<_, _> = ssm_values(&before).collect();
    let ssm = ssm_values(&after)
        .map(|(name, is)| (name.to_owned(), change.prediction(deployed.get(name).copied(), is)));
    OutputPredictions { outputs: Some(outputs.collect()), ssm: ssm.collect() }
}

/// A value, and the unknown condition on which it exists.
type Offered<'a> = (&'a Value, Option<&'a Value>);

/// Returns each of a stack's outputs, and each SSM parameter that it writes, with its name.
pub fn offered_values(stack: &EvaluatedStack) -> impl Iterator<Item = (&str, &Value)> {
    let outputs = stack.outputs.iter().map(|(name, output)| (name.as_str(), &output.value));
    outputs.chain(ssm_values(stack).map(|(name, (value, _))| (name, value)))
}

fn ssm_values(stack: &EvaluatedStack) -> impl Iterator<Item = (&str, Offered<'_>)> {
    let parameters = stack.resources.values().filter(|it| it.resource_type == SSM_PARAMETER);
    parameters.filter_map(|it| {
        Some((it.property("Name")?.text()?, (it.property("Value")?, it.condition.as_ref())))
    })
}

struct Predictor<'a> {
    before: &'a EvaluatedStack,
    after: &'a EvaluatedStack,
    entries: Option<BTreeMap<&'a str, &'a Entry>>,
    schemas: &'a Schemas,
    /// A macro may turn even a literal into something else.
    is_rewritten: bool,
}

impl Predictor<'_> {
    fn prediction(&self, before: Option<Offered>, (value, condition): Offered) -> Prediction {
        let computed = value.encoded().filter(|_| condition.is_none() && !self.is_rewritten);
        if let Some(text) =
            computed.as_ref().and_then(Value::expose).filter(|it| !it.contains("{{resolve:"))
        {
            return Prediction::Known(text.to_owned());
        }
        let moves = |origin: &Origin| Differs::maybe(self.moves(origin));
        let stays = before.is_some_and(|(was, old_condition)| {
            compare(was, value, &moves).max(compare_options(old_condition, condition, &moves))
                == Differs::No
        });
        let may_be_rewritten = self.is_rewritten && self.entries.is_none();
        if stays && !may_be_rewritten && !self.rereads(value) {
            Prediction::Unchanged
        } else {
            Prediction::Unknown
        }
    }

    /// Whether a dynamic reference in the value may give something new.
    fn rereads(&self, value: &Value) -> bool {
        value.any(&mut |value| {
            ssm_references(value.expose().unwrap_or_default()).any(|name| {
                let origin = Origin::Lookup(Lookup::Ssm(name.to_owned()));
                let (was, is) = (self.before.inputs.get(&origin), self.after.inputs.get(&origin));
                compare_options(was, is, &|_| Differs::No) != Differs::No
            })
        })
    }

    fn moves(&self, origin: &Origin) -> bool {
        let Some(address) = origin.resource() else { return false };
        let Some(entries) = &self.entries else { return true };
        let is_in_place =
            |it: &Entry| it.action == Action::Update && it.milder.is_empty() && !it.opaque;
        if address.ancestors().filter_map(|it| entries.get(it.as_str())).any(|it| !is_in_place(it))
        {
            return true;
        }
        if let Some(stem) = self.generated_from(origin) {
            let mut made = entries.range(stem..).take_while(|(it, _)| it.starts_with(stem));
            if made.any(|(it, _)| *it != address.as_str()) {
                return true;
            }
        }
        match (entries.get(address.as_str()), origin) {
            (None, _) => false,
            (Some(entry), _) if !is_in_place(entry) => true,
            (Some(entry), Origin::Attribute(_, name)) => !is_fixed(self.schemas, entry, name),
            (Some(_), _) => false,
        }
    }

    /// A transform names what it makes after what it was made from: `Api.Stage` is `ApiProdStage`,
    /// and a layer is `Layer` with a hash. This gives the start of such names.
    fn generated_from<'o>(&self, origin: &'o Origin) -> Option<&'o str> {
        let address = origin.resource()?;
        let Some(Resource { resource_type, .. }) = self.after.resources.get(address) else {
            return address.split('.').next();
        };
        let is_part = matches!(origin, Origin::Attribute(_, name) if name != "Arn");
        let is_generated = resource_type == "AWS::Serverless::LayerVersion"
            || is_module(resource_type)
            || (is_sam(resource_type) && is_part);
        is_generated.then_some(address.as_str())
    }
}

/// Whether an attribute keeps its value through this update in place.
pub(super) fn is_fixed(schemas: &Schemas, entry: &Entry, attribute: &str) -> bool {
    let resource_type = entry.resource_type.as_str();
    let Some(schema) = schemas.get(resource_type).filter(|_| !is_custom(resource_type)) else {
        return false;
    };
    let noun = resource_type.rsplit("::").next().unwrap_or_default();
    match attribute.strip_prefix(noun).unwrap_or(attribute) {
        // The path is part of the ARN of an IAM user or group, and can change in place.
        "Arn" | "ARN" => !entry
            .attributes
            .iter()
            .any(|it| it == "Path" || it == "Name" || it.strip_prefix(noun) == Some("Name")),
        "Id" => true,
        _ => {
            schema.create_only.contains(attribute)
                || (schema.identifier.contains(attribute) && !entry.attributes.contains(attribute))
                || is_fixed_attribute(resource_type, attribute)
        }
    }
}
