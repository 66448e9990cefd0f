//! What can be found wrong with a template without asking CloudFormation.
//!
//! An error is only what CloudFormation is sure to refuse. Its words are kept where people know them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use petgraph::graph::DiGraph;

use super::functions::is_inexact_number;
use super::references::{Target, function_of, references};
use super::source::{LANGUAGE_EXTENSIONS, parameter_text};
use super::{EvaluatedStack, Field, GapKind, Given, Kind, Node, StackInputs, Style, Template};
use crate::catalog::{SAM_TRANSFORM, Schema, is_custom, is_module, is_sam};
use crate::model::spelling::comparable;
use crate::model::{Address, MAX_PROBLEMS, Problem, capped};

const PSEUDO_PARAMETERS: [&str; 8] = [
    "AWS::AccountId",
    "AWS::NoValue",
    "AWS::NotificationARNs",
    "AWS::Partition",
    "AWS::Region",
    "AWS::StackId",
    "AWS::StackName",
    "AWS::URLSuffix",
];

/// How the keys end whose values are names or ARNs.
const NAME_ENDINGS: &[&str] =
    &["Name", "Names", "Arn", "ARN", "Arns", "Id", "Resource", "ImportValue"];

impl StackInputs {
    /// The offline checks, but for missing and undeclared parameters, which the planner reports.
    pub fn check(&self) -> Vec<Problem> {
        let stack = self.evaluate();
        stack.checked.get_or_init(|| self.problems(&stack)).clone()
    }

    fn problems(&self, stack: &EvaluatedStack) -> Vec<Problem> {
        if let Some(gap) = stack.gaps.iter().find(|gap| gap.kind == GapKind::TooLarge) {
            return vec![gap.problem.clone()];
        }
        let mut problems = BTreeSet::from_iter(self.refused_values().take(MAX_PROBLEMS + 1));
        let children = self.children.iter().map(|(address, child)| (address.as_str(), child));
        // Stacks of one template differ only in what their loops make.
        let all = children.chain([("", &self.template)]).unique_by(|&(address, template)| {
            (Arc::as_ptr(template), stack.unrolled.contains_key(address).then_some(address))
        });
        for (address, template) in all {
            let found = check_template(template, address, stack);
            problems.extend(found.into_iter().map(|(line, it)| it.at(template.file(), line)));
            problems.extend(template.duplicates());
        }
        problems.extend(unknown_to_the_schemas(stack));
        problems.extend(cycle(stack));
        problems.extend(stack.problems.iter().cloned());
        let mut problems = Vec::from_iter(problems);
        problems.sort_by(|a, b| (a.severity, &a.file, a.line).cmp(&(b.severity, &b.file, b.line)));
        capped(problems)
    }

    fn refused_values(&self) -> impl Iterator<Item = Problem> {
        self.template.section("Parameters").iter().filter_map(|field| {
            let (name, parameter) = (&field.key, &self.template.parameters()[&field.key]);
            let (value, secret) = match self.parameters.get(name) {
                Some(Given::Known(value)) => (value, parameter.no_echo),
                Some(Given::Secret(value)) => (&value.0, true),
                Some(Given::Masked | Given::Kept | Given::Unknown { .. }) => return None,
                None => (parameter.default.as_ref()?, parameter.no_echo),
            };
            let items = match parameter.is_list() {
                _ if parameter.is_ssm() => return None,
                true if is_allowed_whole(&field.value, value) => return None,
                true => unlisted_items(&field.value, value),
                false => vec![value.as_str()],
            };
            let rule = items.iter().find_map(|item| broken_rule(&field.value, item, secret))?;
            let given = if secret { String::new() } else { format!(", but it is `{value}`") };
            let message = format!("Parameter '{name}' must {rule}{given}.");
            Some(Problem::error(message).at(self.template.file(), field.line))
        })
    }
}

/// Whether a list as a whole is one of its `AllowedValues`. AWS documents them for each item, but is
/// not sure to refuse this.
fn is_allowed_whole(declaration: &Node, list: &str) -> bool {
    let items = |text: &str| text.split(',').map(str::trim).join(",");
    let list = items(list);
    allowed_values(declaration).iter().filter_map(parameter_text).any(|it| items(&it) == list)
}

fn allowed_values(declaration: &Node) -> &[Node] {
    declaration.get("AllowedValues").map_or(&[], Node::items)
}

/// The first items of a list that are not spelt as one of its `AllowedValues`. Each is then held
/// against all of those, since it may be the same number.
fn unlisted_items<'a>(declaration: &Node, list: &'a str) -> Vec<&'a str> {
    const MOST: usize = 16;
    let allowed: HashSet<_> = allowed_values(declaration).iter().filter_map(Node::text).collect();
    list.split(',').map(str::trim).filter(|it| !allowed.contains(it)).unique().take(MOST).collect()
}

fn broken_rule(declaration: &Node, value: &str, secret: bool) -> Option<String> {
    let number = |text: &str| text.trim().parse::<f64>().ok().filter(|it| it.is_finite());
    let limit = |key| number(declaration.get(key)?.text()?);
    let (allowed, as_number) = (allowed_values(declaration), number(value));
    let matches = |it: &Node| {
        it.text() == Some(value)
            || parameter_text(it).as_deref() == Some(value)
            || (as_number.is_some() && it.plain().and_then(number) == as_number)
    };
    if !allowed.is_empty() && !allowed.iter().any(matches) {
        let listed = allowed.iter().filter_map(Node::text).join("`, `");
        let listed = if secret { String::new() } else { format!(" (`{listed}`)") };
        return Some(format!("be one of AllowedValues{listed}"));
    }
    let (size, least, most, unit) = match declaration.get("Type")?.text()? {
        "String" => (value.chars().count() as f64, "MinLength", "MaxLength", " characters long"),
        "Number" => match as_number {
            Some(size) => (size, "MinValue", "MaxValue", ""),
            None => return (!value.is_empty()).then(|| "be a number".to_owned()),
        },
        _ => return None,
    };
    let low = limit(least).filter(|it| size < *it).map(|it| format!("be at least {it}{unit}"));
    low.or(limit(most).filter(|it| size > *it).map(|it| format!("be at most {it}{unit}")))
}

/// A problem and its line.
type LineProblem = (u32, Problem);

fn check_template(template: &Template, address: &str, stack: &EvaluatedStack) -> Vec<LineProblem> {
    let unrolled = stack.unrolled.get(address);
    let root = unrolled.unwrap_or(template.root());
    let mut found = Vec::new();
    for section in ["Mappings", "Resources", "Outputs"] {
        root.get(section).inspect(|it| surprises(section, it, &mut found));
    }
    // A transform or a module may add or rename anything, so what is written proves nothing.
    let has_loops = !template.transforms().is_empty();
    let is_rewritten = template.transforms().iter().any(|(name, _)| name != LANGUAGE_EXTENSIONS)
        || (has_loops && unrolled.is_none())
        || stack.gaps.iter().any(|gap| {
            !matches!(gap.kind, GapKind::Child(_))
                && gap.problem.file.as_deref() == Some(template.file())
        });
    let mut resources = template.section("Resources").iter().filter(|_| !has_loops);
    let of_sam = resources.find(|it| it.value.get("Type").and_then(Node::text).is_some_and(is_sam));
    if let Some(Field { key, line, .. }) = of_sam {
        // Its references may well be to what SAM would make, so this names the one cause.
        let message = format!(
            "`{key}` is a SAM resource, so the template needs `Transform: {SAM_TRANSFORM}`."
        );
        found.push((*line, Problem::warning(message)));
    } else if !is_rewritten {
        found.extend(malformed(root));
        found.extend(unresolved(root));
    }
    found
}

fn format_error(line: u32, message: &str) -> LineProblem {
    (line, Problem::error(format!("Template format error: {message}")))
}

fn malformed(root: &Node) -> Vec<LineProblem> {
    let mut found = Vec::new();
    if root.section("Resources").is_empty() {
        let line = root.field("Resources").map_or(root.line, |field| field.line);
        found.push(format_error(line, "At least one Resources member must be defined."));
    }
    for (kind, needs) in [("Parameter", "Type"), ("Resource", "Type"), ("Output", "Value")] {
        for Field { key, line, value } in root.section(&format!("{kind}s")) {
            let message = if found.len() > MAX_PROBLEMS {
                break;
            } else if key.starts_with("Fn::ForEach") {
                format!("`{key}` needs `Transform: {LANGUAGE_EXTENSIONS}`.")
            } else if key.is_empty() || !key.chars().all(|it| it.is_ascii_alphanumeric()) {
                format!("{kind} name {key} is non alphanumeric.")
            } else if value.get(needs).is_none_or(Node::is_null) {
                format!("{kind} {key} must have a `{needs}`.")
            } else {
                continue;
            };
            found.push(format_error(*line, &message));
        }
    }
    found
}

fn unresolved(root: &Node) -> Vec<LineProblem> {
    let names = |name| root.section(name).iter().map(|it| it.key.as_str()).collect::<BTreeSet<_>>();
    let (resources, conditions) = (names("Resources"), names("Conditions"));
    let mut referable = &names("Parameters") | &resources;
    referable.extend(PSEUDO_PARAMETERS);
    let mut found = Vec::new();
    for block in ["Conditions", "Resources", "Outputs"] {
        for reference in root.section(block).iter().flat_map(|it| references(&it.value)) {
            let (declared, kind) = match reference.target {
                Target::ParameterOrResource => (&referable, "resource"),
                Target::Resource => (&resources, "resource"),
                Target::Condition => (&conditions, "condition"),
            };
            let name = reference.name;
            if declared.contains(name) || found.len() > MAX_PROBLEMS {
                continue;
            }
            let alike = declared.iter().copied().filter(|it| it.len().abs_diff(name.len()) <= 2);
            let close = comparable(name, alike).map(|it| (strsim::osa_distance(it, name), it));
            let close = close.filter(|it| it.0 <= 2);
            let hint =
                close.min().map_or(String::new(), |(_, it)| format!(" Did you mean `{it}`?"));
            let message = format!(
                "Unresolved {kind} dependencies [{name}] in the {block} block of the template.{hint}"
            );
            found.push(format_error(reference.line, &message));
        }
    }
    found
}

/// YAML that CloudFormation takes, but not as its writer meant it. `key` is the nearest one above.
fn surprises(key: &str, node: &Node, found: &mut Vec<LineProblem>) {
    if found.len() > MAX_PROBLEMS {
        return;
    }
    let function = function_of(node);
    if let Some(("Fn::Sub", argument)) = function
        && let Kind::Scalar(text, Style::Block) = &argument.items().first().unwrap_or(argument).kind
        && text.ends_with('\n')
        && !text.trim_end().contains('\n')
        && (text.starts_with("arn:") || NAME_ENDINGS.iter().any(|it| key.ends_with(it)))
    {
        let message = "This `!Sub` keeps its final newline, which becomes part of the ARN or name. \
                       Write `|-` or `>-` to drop it.";
        found.push((node.line, Problem::warning(message)));
    }
    let is_misread = |it: &&str| it.starts_with('0') && is_inexact_number(it) && !it.contains('.');
    if let Some(text) = node.plain().filter(is_misread) {
        let message =
            format!("CloudFormation may read `{text}` as another number. Put it in quotes.");
        found.push((node.line, Problem::warning(message)));
    }
    node.items().iter().for_each(|item| surprises(key, item, found));
    for field in node.fields() {
        let passes_through = function.is_some() && field.key != "Fn::ImportValue";
        surprises(if passes_through { key } else { &field.key }, &field.value, found);
    }
}

/// Schemas go stale, so these are only notes.
fn unknown_to_the_schemas(stack: &EvaluatedStack) -> BTreeSet<Problem> {
    let mut notes = BTreeSet::new();
    for resource in stack.resources.values() {
        if notes.len() > MAX_PROBLEMS {
            break;
        }
        let (name, file) = (&resource.resource_type, &resource.file);
        if is_custom(name) || is_sam(name) || is_module(name) {
            continue;
        }
        let Some(schema) = Schema::bundled(name) else {
            let message = format!(
                "`{name}` is not a type that this release knows, so a forecast may take any change to it as a replacement."
            );
            notes.insert(Problem::note(message).at(file, resource.line));
            continue;
        };
        for (property, found) in &resource.properties {
            let is_known = schema.properties.contains(property) || property.starts_with("Fn::");
            if !is_known && notes.len() <= MAX_PROBLEMS {
                let message = format!(
                    "`{property}` is not a property of `{name}` that this release knows, so a forecast may take a change to it as a replacement."
                );
                notes.insert(Problem::note(message).at(file, found.line));
            }
        }
    }
    notes
}

/// For each of SAM's resources, those that it still refers to once the transform has run. SAM moves
/// most references, such as those of `Events`, to resources that it makes.
fn outlasting_sam(stack: &EvaluatedStack) -> HashMap<&Address, HashSet<&Address>> {
    let of_sam = stack.resources.iter().filter(|(_, it)| is_sam(&it.resource_type));
    let kept = of_sam.map(|(address, resource)| {
        let kept = ["Environment", "Parameters", "Role"].map(|name| resource.properties.get(name));
        let origins = kept.into_iter().flatten().flat_map(|it| &it.references);
        (address, origins.filter_map(|it| it.resource()).collect())
    });
    kept.collect()
}

/// A cycle that only an unknown condition closes is a warning.
fn cycle(stack: &EvaluatedStack) -> Option<Problem> {
    let kept = outlasting_sam(stack);
    let find = |only_certain: bool| {
        let edges = stack.edges.iter().filter(|(.., certain)| *certain || !only_certain);
        let edges = edges.filter(|(from, to, _)| kept.get(from).is_none_or(|it| it.contains(to)));
        let mut graph = DiGraph::<&str, ()>::new();
        let mut nodes = HashMap::new();
        for (from, to, _) in edges {
            let [from, to] =
                [from, to].map(|it| *nodes.entry(it).or_insert_with(|| graph.add_node(it)));
            graph.add_edge(from, to, ());
        }
        let rings = petgraph::algo::kosaraju_scc(&graph).into_iter();
        let rings = rings.filter(|ring| ring.len() > 1 || graph.contains_edge(ring[0], ring[0]));
        rings.map(|ring| ring.into_iter().map(|node| graph[node]).collect::<BTreeSet<_>>()).min()
    };
    let possible = find(false)?;
    let certain = find(true).filter(|_| stack.gaps.iter().all(|it| it.kind != GapKind::Rewritten));
    let ring = certain.as_ref().unwrap_or(&possible);
    let message = format!("Circular dependency between resources: [{}]", ring.iter().join(", "));
    let problem = match certain {
        Some(_) => Problem::error(message),
        None => Problem::warning(format!("{message}, unless a condition or a macro breaks it.")),
    };
    let first = stack.resources.get(*ring.first()?)?;
    Some(problem.at(&first.file, first.line))
}
