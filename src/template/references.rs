//! The names that an expression uses, in every branch, whatever the inputs are.

use super::Node;
use super::functions::{Piece, pieces};

/// The name and argument, if the node is a call of an intrinsic function.
pub(super) fn function_of(node: &Node) -> Option<(&str, &Node)> {
    match node.fields() {
        [only] if only.key == "Ref" => Some((&only.key, &only.value)),
        [only] if only.key.starts_with("Fn::") && !only.key.starts_with("Fn::ForEach::") => {
            Some((&only.key, &only.value))
        }
        _ => None,
    }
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
    if let Some(needed) = definition.get("DependsOn") {
        let names = needed.items().iter().chain([needed]);
        found.extend(names.filter_map(|it| named(it, Target::Resource)));
    }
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
