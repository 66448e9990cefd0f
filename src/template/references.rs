//! The names that an expression uses, in every branch, whatever the inputs are.

use super::functions::{Piece, pieces};
use super::{Field, Node};

/// The name and argument, if the node is a call of an intrinsic function.
pub(super) fn function_of(node: &Node) -> Option<(&str, &Node)> {
    let [Field { key, value, .. }] = node.fields() else { return None };
    let is_function =
        key == "Ref" || (key.starts_with("Fn::") && !key.starts_with("Fn::ForEach::"));
    is_function.then_some((key, value))
}

/// What kind of thing a reference must name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    ParameterOrResource,
    Resource,
    Condition,
}

/// A name that a template refers to, with its line.
pub(super) struct Reference<'a> {
    pub name: &'a str,
    pub target: Target,
    pub line: u32,
}

/// Those of one resource, output or condition.
pub(super) fn references(definition: &Node) -> Vec<Reference<'_>> {
    let mut found = Vec::new();
    found.extend(definition.get("Condition").and_then(|it| named(it, Target::Condition)));
    found.extend(depends_on(definition).filter_map(|it| named(it, Target::Resource)));
    definition.walk(&mut |node| match function_of(node) {
        Some(("Ref", name)) => found.extend(named(name, Target::ParameterOrResource)),
        Some(("Fn::GetAtt", argument)) => {
            let whole = named(argument.items().first().unwrap_or(argument), Target::Resource);
            found.extend(whole.map(|it| Reference { name: before_dot(it.name), ..it }));
        }
        Some(("Fn::If", argument)) => {
            found.extend(argument.items().first().and_then(|it| named(it, Target::Condition)));
        }
        Some(("Fn::And" | "Fn::Or" | "Fn::Not", operands)) => {
            let names = operands.items().iter().filter_map(|it| it.get("Condition"));
            found.extend(names.filter_map(|it| named(it, Target::Condition)));
        }
        Some(("Fn::Sub", argument)) => found.extend(variables(argument)),
        _ => {}
    });
    found
}

impl Node {
    /// The parameters, resources and conditions that an expression names, in any branch.
    pub fn referenced_names(&self) -> impl Iterator<Item = &str> {
        references(self).into_iter().map(|it| it.name)
    }
}

/// The nodes that may name what a resource depends on: its `DependsOn`, and any items of that.
pub(super) fn depends_on(definition: &Node) -> impl Iterator<Item = &Node> {
    definition.get("DependsOn").into_iter().flat_map(|it| it.items().iter().chain([it]))
}

fn named(node: &Node, target: Target) -> Option<Reference<'_>> {
    Some(Reference { name: node.text()?, target, line: node.line })
}

fn before_dot(name: &str) -> &str {
    name.split_once('.').map_or(name, |(resource, _)| resource)
}

fn variables(argument: &Node) -> impl Iterator<Item = Reference<'_>> {
    let text = argument.items().first().unwrap_or(argument);
    let bound = argument.items().get(1).map_or(&[][..], Node::fields);
    let bound: std::collections::HashSet<&str> = bound.iter().map(|it| it.key.as_str()).collect();
    pieces(text.text().unwrap_or_default()).into_iter().filter_map(move |piece| match piece {
        Piece::Variable(name) if !bound.contains(name) => {
            let target =
                if name.contains('.') { Target::Resource } else { Target::ParameterOrResource };
            Some(Reference { name: before_dot(name), target, line: text.line })
        }
        _ => None,
    })
}
