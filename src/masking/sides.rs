//! Where `NoEcho` values may be on either side of a change. The values view of a change set cannot
//! be trusted to mask them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::resources::Holders;
use crate::catalog::{SAM_TRANSFORM, is_sam};
use crate::model::{Address, Entry};
use crate::template::{
    EvaluatedStack, Given, Lookup, Node, Origin, Resource, StackInputs, Template, Value,
};

/// SAM copies this property of a function as it is, and into no other resource.
const ENVIRONMENT: &str = "Environment";

/// The transforms that leave ordinary resources as the evaluator has them.
const HARMLESS: [&str; 2] = ["AWS::LanguageExtensions", SAM_TRANSFORM];

/// One side of a change, evaluated so that what is secret on either side is secret in it.
pub struct MaskedSide {
    pub side: StackInputs,
    pub stack: Arc<EvaluatedStack>,
    /// No macro can have rewritten its resources.
    pub faithful: bool,
    holders: Holders,
}

impl MaskedSide {
    pub fn new(side: &StackInputs, other: Option<&StackInputs>) -> Self {
        let side = hardened(side, other);
        let stack = side.evaluate();
        let templates = side.children.values().chain([&side.template]);
        let transforms = templates.flat_map(|template| template.transforms());
        let faithful = transforms.map(|(name, _)| name.as_str()).all(|it| HARMLESS.contains(&it));
        Self { holders: Holders::of(&stack, Value::is_secret), faithful, stack, side }
    }

    /// Returns an entry's resource, unless a transform makes it, or makes something else of it.
    pub fn resource(&self, entry: &Entry) -> Option<&Resource> {
        let resource = self.stack.resources.get(&entry.address)?;
        (resource.resource_type == entry.resource_type).then_some(resource)
    }

    /// Whether the value that CloudFormation reports for this property may hold a secret.
    pub fn may_hold_secret(&self, entry: &Entry, name: &str, reach: Reach) -> bool {
        let Some(resource) = self.resource(entry).filter(|_| self.faithful) else {
            return reach.covers(name);
        };
        resource.field(name).is_some_and(|property| {
            let is_untraced =
                |it: &Origin| matches!(it, Origin::Lookup(it) if is_untraced(&self.side, it));
            self.holders.reach(property) || property.reads.iter().any(is_untraced)
        })
    }

    /// Returns the `NoEcho` parameters of the nested stack at this address. What a parent passes to
    /// one is secret, whatever it is made from.
    pub fn child_secrets(&self, address: &Address) -> impl Iterator<Item = &str> {
        self.side.children.get(address).into_iter().flat_map(|child| no_echo(child))
    }

    /// Whether the name of a lookup among `reads` may be made from a secret.
    pub fn may_name_a_secret(&self, reads: &BTreeSet<Origin>) -> bool {
        no_echo(&self.side.template).any(|name| reads.contains(&Origin::Parameter(name.to_owned())))
    }
}

/// Whether another stack's value was read and not looked up, as where a change drops an import.
fn is_untraced(side: &StackInputs, lookup: &Lookup) -> bool {
    !matches!(lookup, Lookup::Ssm(_)) && !side.lookups.contains_key(lookup)
}

/// Returns `side` with each parameter that is secret on `other` made secret too, since switching
/// `NoEcho` on or off must not print the value.
pub fn hardened(side: &StackInputs, other: Option<&StackInputs>) -> StackInputs {
    let mut side = side.clone();
    let Some(other) = other else { return side };
    side.template = with_no_echo(&side.template, secret_parameters(other));
    for (address, child) in &mut side.children {
        if let Some(twin) = other.children.get(address) {
            *child = with_no_echo(child, no_echo(twin).collect());
        }
    }
    for (lookup, given) in &mut side.lookups {
        if let (Given::Known(text), Some(Given::Secret(_))) = (&*given, other.lookups.get(lookup)) {
            *given = Given::Secret(text.as_str().into());
        }
    }
    side
}

/// Whether a transform may have copied the value of a secret parameter into either side's processed
/// template, where nothing marks it as one.
pub fn may_copy_secrets(before: Option<&StackInputs>, after: &StackInputs) -> bool {
    let before = before.map(|side| hardened(side, Some(after)));
    let after = hardened(after, before.as_ref());
    before.iter().chain([&after]).any(|side| {
        let stack = side.evaluate();
        let secret = stack.inputs.iter().filter_map(|(origin, value)| match origin {
            Origin::Parameter(name) if value.is_secret() => Some(name.as_str()),
            _ => None,
        });
        let names = BTreeSet::from_iter(secret);
        // SAM copies nothing into a resource that is not its own.
        let resources = side.template.section("Resources").iter().map(|it| &it.value);
        let own = resources.filter(|it| it.get("Type").and_then(Node::text).is_none_or(is_sam));
        let has_others = side.template.transforms().iter().any(|(name, _)| name != SAM_TRANSFORM);
        !names.is_empty()
            && (has_others
                || own.chain(side.template.root().get("Globals")).any(|it| strays(it, &names)))
    })
}

fn no_echo(template: &Template) -> impl Iterator<Item = &str> {
    template.parameters().iter().filter(|(_, it)| it.no_echo).map(|(name, _)| name.as_str())
}

fn secret_parameters(side: &StackInputs) -> BTreeSet<&str> {
    let given = side.parameters.iter().filter(|(_, given)| matches!(given, Given::Secret(_)));
    no_echo(&side.template).chain(given.map(|(name, _)| name.as_str())).collect()
}

fn with_no_echo(template: &Arc<Template>, mut names: BTreeSet<&str>) -> Arc<Template> {
    names.retain(|name| template.parameters().get(*name).is_some_and(|it| !it.no_echo));
    if names.is_empty() {
        return Arc::clone(template);
    }
    let mut root = template.root().clone();
    for name in names {
        if let Some(parameter) = root.get_mut("Parameters").and_then(|all| all.get_mut(name)) {
            parameter.set("NoEcho", Node::string("true", parameter.line));
        }
    }
    Arc::new(template.with_root(root))
}

/// Which properties of a resource that cannot be evaluated may hold a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Nowhere,
    Environment,
    Anywhere,
}

impl Reach {
    /// Works out how far the secrets of one side can reach.
    pub fn of(side: &StackInputs) -> Self {
        let names = secret_parameters(side);
        let elsewhere =
            side.lookups.values().any(|it| matches!(it, Given::Secret(_) | Given::Masked))
                || side.evaluate().refs.reads.keys().any(|lookup| is_untraced(side, lookup))
                || side.children.values().any(|child| no_echo(child).next().is_some());
        if names.is_empty() && !elsewhere {
            return Self::Nowhere;
        }
        let only_sam = matches!(side.template.transforms(), [(name, _)] if name == SAM_TRANSFORM);
        let mut sections = side.template.root().fields().iter();
        let strays = sections.any(|it| it.key != "Parameters" && strays(&it.value, &names));
        let is_confined = only_sam && side.children.is_empty() && !elsewhere && !strays;
        if is_confined { Self::Environment } else { Self::Anywhere }
    }

    fn covers(self, property: &str) -> bool {
        self == Self::Anywhere || (self == Self::Environment && property == ENVIRONMENT)
    }
}

/// Whether one of the names is mentioned anywhere but in a function's environment variables.
fn strays(node: &Node, names: &BTreeSet<&str>) -> bool {
    let is_function = |node: &Node| {
        node.get("Type").and_then(Node::text).is_some_and(|kind| kind.ends_with("::Function"))
    };
    let in_function = |settings: &Node| {
        settings.fields().iter().any(|it| it.key != ENVIRONMENT && strays(&it.value, names))
    };
    node.text().is_some_and(|text| names.iter().any(|name| text.contains(name)))
        || node.items().iter().any(|item| strays(item, names))
        || node.fields().iter().any(|field| match field.key.as_str() {
            "Properties" if is_function(node) => in_function(&field.value),
            "Function" if field.value.get("Type").is_none() && field.value.is_map() => {
                in_function(&field.value)
            }
            _ => strays(&field.value, names),
        })
}
