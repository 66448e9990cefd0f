//! Where `NoEcho` values may be. The values view of a change set cannot be trusted to mask them.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::template::{EvaluatedStack, Given, Node, Property, StackInputs, Template};

const SERVERLESS: &str = "AWS::Serverless-2016-10-31";
/// SAM copies this property of a function as it is, and into no other resource.
const ENVIRONMENT: &str = "Environment";

/// `side`, with each parameter that is secret on `other` made secret here too: switching `NoEcho`
/// on or off must not print the value.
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
            *given = Given::Secret(text.clone());
        }
    }
    side
}

pub fn no_echo(template: &Template) -> impl Iterator<Item = &str> {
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
    pub fn of(side: &StackInputs) -> Self {
        let names = secret_parameters(side);
        let elsewhere = side.lookups.values().any(|given| matches!(given, Given::Secret(_)))
            || side.children.values().any(|child| no_echo(child).next().is_some());
        if names.is_empty() && !elsewhere {
            return Self::Nowhere;
        }
        let only_sam = matches!(side.template.transforms(), [(name, _)] if name == SERVERLESS);
        let mut sections = side.template.root().fields().iter();
        let strays = sections.any(|it| it.key != "Parameters" && strays(&it.value, &names));
        if only_sam && side.children.is_empty() && !elsewhere && !strays {
            Self::Environment
        } else {
            Self::Anywhere
        }
    }

    pub fn covers(self, property: &str) -> bool {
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

/// The resources that hold a secret, or read one that does: an ARN or an attribute can repeat it.
pub fn holders(stack: &EvaluatedStack) -> BTreeSet<String> {
    let mut holders = BTreeSet::new();
    loop {
        let known = holders.len();
        for (address, resource) in &stack.resources {
            if !holders.contains(address)
                && resource.properties.values().any(|property| is_tainted(property, &holders))
            {
                holders.insert(address.clone());
            }
        }
        if holders.len() == known {
            return holders;
        }
    }
}

pub fn is_tainted(property: &Property, holders: &BTreeSet<String>) -> bool {
    property.value.is_secret()
        || property.reads.iter().filter_map(|read| read.resource()).any(|it| holders.contains(it))
}
