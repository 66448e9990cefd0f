//! Which of the values that other stacks read will move.

use std::collections::BTreeMap;

use super::compare::{Differs, compare, compare_options};
use super::movement::Movement;
use crate::catalog::{SSM_PARAMETER, Schemas};
use crate::model::Entry;
use crate::template::{
    EvaluatedStack, GapKind, Lookup, Origin, StackInputs, Value, ssm_references,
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
        movement: entries.map(|entries| Movement::new(&after, entries, schemas)),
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
    let own = parameters.filter_map(|it| {
        Some((it.property("Name")?.text()?, (it.property("Value")?, it.condition.as_ref())))
    });
    own.chain(stack.resources.values().flat_map(|it| {
        let exports = it.cross_region_exports().into_iter().flat_map(|(_, exports)| exports);
        exports.map(|(name, value)| (name.as_str(), (value, it.condition.as_ref())))
    }))
}

struct Predictor<'a> {
    before: &'a EvaluatedStack,
    after: &'a EvaluatedStack,
    /// `None` where anything may change.
    movement: Option<Movement<'a>>,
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
        let may_be_rewritten = self.is_rewritten && self.movement.is_none();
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
        self.movement.as_ref().map_or(origin.resource().is_some(), |it| it.moves(origin))
    }
}
