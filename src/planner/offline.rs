//! What the files alone tell about a member. Every member is checked so before AWS is asked.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::context::Context;
use crate::config::{self, Assignment, ParameterValue, Version};
use crate::forecast::predict_outputs;
use crate::graph::{MemberNode, Restriction};
use crate::model::spelling::comparable;
use crate::model::{MAX_PROBLEMS, MemberPlan, Problem, Shown, capped};
use crate::package::assets::Asset;
use crate::package::{Bundle, Package, REMOTE_TEMPLATES};
use crate::template::{CrossStackRefs, GapKind, Given, Node, StackInputs, Template};

/// The most that CloudFormation takes in one template, and so the most that a message lists.
const MAX_OUTPUTS: usize = 200;

/// Returns what is wrong with a member whatever is deployed, or `None` while it is being packaged.
pub fn problems(cx: &Context, node: &MemberNode) -> Option<Vec<Problem>> {
    let mut problems = node.member.problems.clone();
    if let Some(Restriction::Forbidden(reason)) = &node.limit {
        problems.push(Problem::error(reason));
    }
    let rivals = cx.graph.members_on(&node.key).iter().filter(|other| *other != node.name());
    problems.extend(rivals.filter(|_| node.limit.is_none()).map(|other| {
        node.here(Problem::error(format!(
            "`{other}` is also stack `{}` in this account and region. Give each its own `stack`, such as `${{env}}-{0}`.",
            node.key.name
        )))
    }));
    match &node.bundle {
        None => {}
        Some(Err(broken)) if broken.is_absent && awaits_build(cx, node) => {
            problems.push(node.here(Problem::warning(format!(
                "`{}` is not built yet, so it is not checked. Run its build before a plan.",
                node.member.template
            ))));
        }
        Some(Err(broken)) => {
            let located = |it: Problem| if it.file.is_some() { it } else { node.here(it) };
            problems.extend(broken.problems.iter().cloned().map(located));
        }
        Some(Ok(bundle)) => {
            let mut given = node.member.parameters.clone();
            given.retain(|name, it| {
                bundle.template.parameters().contains_key(name) || !is_anothers(cx, node, name, it)
            });
            problems.extend(undeclared(&given, &bundle.template));
            problems.extend(bundle.unread.values().cloned());
            match cx.queries.package(node.name())? {
                Ok(package) => problems.extend(package_problems(node, bundle, package)),
                Err(more) => problems.extend(more.iter().cloned()),
            }
        }
    }
    Some(problems)
}

/// Whether a value in a parameter file is there for another member, whose template declares it.
/// Version 1 warns of those too.
fn is_anothers(cx: &Context, node: &MemberNode, name: &str, given: &Assignment) -> bool {
    node.environment.version == Version::Two && cx.graph.is_declared_for(&given.file, name)
}

/// Whether a build makes the member's template, and this is `stackgate check`, which needs no build.
fn awaits_build(cx: &Context, node: &MemberNode) -> bool {
    matches!(&node.limit, Some(Restriction::Offline(reason)) if reason.is_empty())
        && cx.graph.config.builds.iter().any(|build| build.holds(&node.member.template))
}

/// Returns a problem for each parameter that is set and not declared. A parameter file is often
/// shared by several templates, and the AWS CLI drops what one does not declare: so there it is a
/// warning.
pub fn undeclared(parameters: &BTreeMap<String, Assignment>, template: &Template) -> Vec<Problem> {
    let (declared, path) = (template.parameters(), template.file());
    let is_error =
        |it: &Assignment| it.file == config::FILE && it.value != ParameterValue::Previous;
    let problem = |(name, assignment): (&String, &Assignment)| {
        let distance =
            |other: &str| strsim::levenshtein(&other.to_lowercase(), &name.to_lowercase());
        let alike = declared.keys().filter(|it| it.len().abs_diff(name.len()) <= 1);
        let fix = match comparable(name, alike.map(String::as_str)).find(|it| distance(it) <= 1) {
            Some(other) => format!("Did you mean `{other}`?"),
            None => "Remove it, or declare it.".to_owned(),
        };
        let message = format!("Parameters: [{name}] do not exist in the template `{path}`");
        let Assignment { file, line, .. } = assignment;
        if is_error(assignment) {
            Problem::error(format!("{message}. {fix}")).at(file, *line)
        } else {
            Problem::warning(format!("{message}, so it is left out. {fix}")).at(file, *line)
        }
    };
    let mut strangers = Vec::from_iter(parameters.iter().filter(|it| !declared.contains_key(it.0)));
    if strangers.len() > MAX_PROBLEMS {
        strangers.sort_by_key(|(_, it)| (!is_error(it), &it.file, it.line));
    }
    capped(strangers.into_iter().take(MAX_PROBLEMS + 1).map(problem).collect())
}

fn package_problems(node: &MemberNode, bundle: &Bundle, package: &Package) -> Vec<Problem> {
    let environment = &node.environment;
    let forbidden = package.macros.iter().filter(|(name, ..)| !environment.macros.contains(name));
    let refusal = |(name, file, line): &(String, String, u32)| {
        let why = if name == REMOTE_TEMPLATES {
            "A template outside the repository cannot be inspected for macros, which run"
        } else {
            &format!("`{name}` is a macro, which runs")
        };
        let advice = bundle.advice.get(&(file.clone(), *line)).filter(|_| name == REMOTE_TEMPLATES);
        let how = advice.map_or("To allow it".to_owned(), |it| format!("{it} To allow it unread"));
        let message = format!(
            "{why} code while a change set is made. {how}, add `{name}` to the `macros` of environment `{}` \
             on the default branch.",
            environment.name
        );
        // Offline nothing runs, and the rule that counts may be on another branch.
        if node.limit.is_some() { Problem::warning(message) } else { Problem::error(message) }
            .at(file, *line)
    };
    let mut problems: Vec<_> = forbidden.take(MAX_PROBLEMS + 1).map(refusal).collect();
    let has_uploads = !package.uploads.is_empty() || !bundle.unread.is_empty();
    if node.limit.is_some() {
        let unbuilt = |it: &Asset| Some(it.here(Problem::warning(it.unbuilt()?)));
        problems.extend(package.assets.iter().filter_map(unbuilt));
    }
    if has_uploads && environment.artifact_bucket.is_none() && package.bootstrap_bucket.is_none() {
        problems.push(node.here(Problem::warning(format!(
            "`{}` has to be uploaded: planning it needs an `artifact_bucket` in environment `{}`.",
            node.member.template, environment.name
        ))));
    }
    let imported = node.member.settings.imports.keys();
    let written = LazyCell::new(|| {
        let resources = package.template.section("Resources").iter();
        let typed = resources.filter(|it| it.value.get("Type").and_then(Node::text).is_some());
        BTreeSet::from_iter(typed.map(|it| &it.key))
    });
    for logical_id in imported.filter(|id| !written.contains(id)).take(MAX_PROBLEMS + 1) {
        problems.push(node.here(Problem::error(format!(
            "`{logical_id}` cannot be imported: `{}` has no such resource. Add it, or remove it from `import`.",
            node.member.template
        ))));
    }
    capped(problems)
}

/// The rest of the check, for a member that AWS is not asked about.
pub fn check(cx: &Context, node: &MemberNode, plan: &mut MemberPlan) {
    if let Some(Restriction::Offline(reason)) = &node.limit {
        plan.problems.extend((!reason.is_empty()).then(|| Problem::note(reason)));
    }
    let Some(side) = node.offline_side(&cx.graph.config) else { return };
    plan.problems
        .extend(node.summary.as_ref().map_or_else(|| side.check(), |it| it.problems.clone()));
    // What `check` has not read of S3 has a note of its own, and a plan reads it.
    let refs = (!node.lacks_templates()).then(|| &cx.graph.refs[node.name()]);
    plan.problems.extend(refs.and_then(|refs| unread_wiring(cx, node, refs)));
    let absent = node.member.values().filter_map(|(_, given, it)| absent_output(cx, given, it));
    plan.problems.extend(capped(absent.take(MAX_PROBLEMS + 1).collect()));

    let required = side.template.parameters().iter().filter(|(_, it)| it.default.is_none());
    let required = required.map(|(name, _)| name.as_str());
    let unset: Vec<&str> = required.filter(|name| !side.parameters.contains_key(*name)).collect();
    if !unset.is_empty() {
        let message = must_have_values(&unset, "unless the stack is deployed with them");
        plan.problems.push(node.here(Problem::warning(message)));
    }
    plan.parameters = shown(&side);
}

/// Says that a part of a member cannot be read, if there is another member that it could be tied to.
pub fn unread_wiring(cx: &Context, node: &MemberNode, refs: &CrossStackRefs) -> Option<Problem> {
    let part = refs.unread.first()?;
    cx.graph.has_other_beside(node).then(|| Problem {
        message: format!(
            "{} So the stack may import, export or read more than is seen here. If that ties it to \
             another component, say so with `depends_on`.",
            part.message
        ),
        ..part.clone()
    })
}

/// Returns the message for parameters that have no value.
pub fn must_have_values(names: &[&str], unless: &str) -> String {
    format!(
        "Parameters: [{}] must have values. Set them in `parameters` or a parameter file, {unless}.",
        names.join(", ")
    )
}

fn absent_output(cx: &Context, assignment: &Assignment, value: &ParameterValue) -> Option<Problem> {
    let ParameterValue::Output { member, output } = value else { return None };
    if cx.graph.refs[member].outputs.contains(output) {
        return None;
    }
    let upstream = &cx.graph.nodes[member];
    let message = if upstream.member.destroy {
        format!("`{member}` is to be deleted, so its output `{output}` cannot be read.")
    } else {
        let side = upstream.offline_side(&cx.graph.config).filter(|it| !may_gain_outputs(it))?;
        let predicted = predict_outputs(None, &side, None, &cx.queries.fetched.schemas);
        no_such_output(upstream, output, &predicted.outputs?)
    };
    Some(Problem::error(message).at(&assignment.file, assignment.line))
}

/// Whether a macro, an include or a loop over an unknown may add outputs to those that are written.
pub fn may_gain_outputs(side: &StackInputs) -> bool {
    side.evaluate().gaps.iter().any(|gap| gap.kind == GapKind::Rewritten)
}

/// Returns the message for an output that is not among those that a member `has`.
pub fn no_such_output<T>(upstream: &MemberNode, output: &str, has: &BTreeMap<String, T>) -> String {
    let (name, template) = (upstream.name(), &upstream.member.template);
    let others = has.keys().take(MAX_OUTPUTS).join("`, `");
    let others = if has.is_empty() { others } else { format!(", or use one of `{others}`") };
    format!("`{name}` has no output `{output}`. Add it to `{template}`{others}.")
}

/// Returns every declared parameter as people may see it.
pub fn shown(side: &StackInputs) -> BTreeMap<String, Shown> {
    let shown = side.template.parameters().iter().map(|(name, declared)| {
        let value = match (side.parameters.get(name), &declared.default) {
            (Some(Given::Unknown { from: Some(_) }), _) => Shown::Unknown,
            (Some(Given::Unknown { from: None }), _) => Shown::Unread,
            (None, None) => Shown::Unset,
            (Some(Given::Known(text)), _) | (None, Some(text)) if !declared.no_echo => {
                Shown::Text(text.clone())
            }
            _ => Shown::Masked,
        };
        (name.clone(), value)
    });
    shown.collect()
}
