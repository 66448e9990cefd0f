//! A side of a change, evaluated.

use std::collections::{BTreeMap, BTreeSet};

use std::sync::OnceLock;

use super::{CrossStackRefs, NameMap, Node, Origin, Secret, Value};
use crate::model::{Address, Problem};

/// All that one evaluation of a template finds: the stack, its ties to others, and its problems.
#[derive(Default)]
pub struct EvaluatedStack {
    /// By address, with those of local children. Those behind a false condition are left out.
    pub resources: BTreeMap<Address, Resource>,
    /// Those of the root stack.
    pub outputs: BTreeMap<String, Output>,
    /// The value of each parameter, and of each lookup that is read.
    pub inputs: BTreeMap<Origin, Value>,
    /// The known secrets that the parameters of the stack and of its children come to.
    pub secrets: BTreeSet<Secret>,
    /// Why there may be more to the stack than is listed here.
    pub gaps: Vec<EvaluationGap>,
    pub refs: CrossStackRefs,
    pub(super) problems: Vec<Problem>,
    /// From a resource to one that it needs, and whether that is so under every condition.
    pub(super) edges: Vec<(Address, Address, bool)>,
    /// The trees of templates that have loops, with the loops unrolled, by the child's address.
    pub(super) unrolled: BTreeMap<Address, Node>,
    /// The result of [`super::StackInputs::check`], once that has been asked for.
    pub(super) checked: OnceLock<Vec<Problem>>,
    pub(super) read_place: PlaceReads,
}

/// Which parts of a stack's place an evaluation has read. It holds whatever the others are.
#[derive(Clone, Copy, Default)]
pub(super) struct PlaceReads {
    pub stack_name: bool,
    pub region: bool,
    pub account: bool,
}

impl EvaluatedStack {
    /// Lists what the templates make of secrets: the properties that hold one, the parameters of
    /// nested stacks, and the items of lists.
    pub fn secret_parts(&self) -> impl Iterator<Item = Secret> {
        let properties = self.resources.values().flat_map(|it| it.properties.values());
        let items = self.secrets.iter().flat_map(|it| it.expose().split(','));
        let items = items.map(|item| Secret::from(item.trim()));
        properties.flat_map(|it| it.value.secrets()).chain(items).chain(self.secrets.clone())
    }

    /// Whether the resources that are written keep their meaning: no macro can rewrite them, and
    /// the evaluation came to its end.
    pub fn is_as_written(&self) -> bool {
        !self.gaps.iter().any(|gap| matches!(gap.kind, GapKind::Rewritten | GapKind::TooLarge))
    }
}

/// A part of a stack that the evaluator cannot work out.
#[derive(Debug, Clone)]
pub struct EvaluationGap {
    pub kind: GapKind,
    /// A note that says what cannot be read.
    pub problem: Problem,
}

/// Why a part of a stack cannot be worked out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GapKind {
    /// One of AWS's transforms, or a module, adds resources. What is written keeps its meaning.
    Generated,
    /// A macro, an include or a loop over an unknown may make anything of the template.
    Rewritten,
    /// The template of the nested stack at this address is not at hand.
    Child(Address),
    /// The evaluation went past its limits, so that no value can be believed.
    TooLarge,
}

/// An evaluated resource.
#[derive(Debug, Clone)]
pub struct Resource {
    pub resource_type: String,
    /// The template that declares it, which for a child's resource is the child's.
    pub file: String,
    pub line: u32,
    /// `Some` where it exists only if this unknown condition is true.
    pub condition: Option<Value>,
    /// By top-level name. Those that come to `AWS::NoValue` are left out.
    pub properties: NameMap<Property>,
    /// `Metadata`, `DeletionPolicy`, `UpdateReplacePolicy`, `CreationPolicy` and `UpdatePolicy`.
    pub attributes: NameMap<Property>,
}

impl Resource {
    pub fn property(&self, name: &str) -> Option<&Value> {
        self.properties.get(name).map(|property| &property.value)
    }

    /// Returns the property, or else the attribute, of this name.
    pub fn field(&self, name: &str) -> Option<&Property> {
        self.properties.get(name).or_else(|| self.attributes.get(name))
    }

    pub fn attribute(&self, name: &str) -> Option<&Value> {
        self.attributes.get(name).map(|attribute| &attribute.value)
    }
}

/// An evaluated property or attribute of a resource.
#[derive(Debug, Clone)]
pub struct Property {
    pub line: u32,
    pub value: Value,
    /// Every parameter, lookup and resource that went into the value, known or not. Each is
    /// there once, in order.
    pub reads: Vec<Origin>,
    /// Those of `reads` that it refers to itself, rather than through a condition.
    pub references: Vec<Origin>,
}

/// An evaluated output.
#[derive(Debug, Clone)]
pub struct Output {
    /// `Some` where it exists only if this unknown condition is true.
    pub condition: Option<Value>,
    pub value: Value,
    pub export: Option<Value>,
}
