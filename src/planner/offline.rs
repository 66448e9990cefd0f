//! What the files alone tell about a member. Every member is checked so before AWS is asked.

use std::collections::BTreeMap;

use super::context::Context;

use crate::config::{self, Assignment, ParameterValue};
use crate::forecast::predict_outputs;
use crate::graph::{MemberNode, Restriction};
use crate::model::{MemberPlan, Problem, Shown};
use crate::package::{Package, REMOTE_TEMPLATES};
use crate::template::{GapKind, Given, StackInputs, Template};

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
        Some(Err(broken)) => {
            problems.extend(broken.problems.iter().map(|problem| match problem.file {
                Some(_) => problem.clone(),
                None => node.here(problem.clone()),
            }))
        }
        Some(Ok(bundle)) => {
            problems.extend(undeclared(&node.member.parameters, &bundle.template));
            match cx.queries.package(node.name())? {
                Ok(package) => problems.extend(package_problems(node, package)),
                Err(more) => problems.extend(more.iter().cloned()),
            }
        }
    }
    Some(problems)
}

/// Returns a problem for each parameter that is set and not declared. A parameter file is often
/// shared by several templates, and the AWS CLI drops what one does not declare: so there it is a
/// warning.
pub fn undeclared(parameters: &BTreeMap<String, Assignment>, template: &Template) -> Vec<Problem> {
    let declared = template.parameters();
    let problem = |(name, assignment): (&String, &Assignment)| {
        let alike = declared
            .keys()
            .find(|other| strsim::levenshtein(&other.to_lowercase(), &name.to_lowercase()) <= 1);
        let fix = alike.map_or("Remove it, or declare it.".to_owned(), |other| {
            format!("Did you mean `{other}`?")
        });
        let message =
            format!("Parameters: [{name}] do not exist in the template `{}`", template.file());
        let problem =
            if assignment.file == config::FILE && assignment.value != ParameterValue::Previous {
                Problem::error(format!("{message}. {fix}"))
            } else {
                Problem::warning(format!("{message}, so it is left out. {fix}"))
            };
        problem.at(&assignment.file, assignment.line)
    };
    parameters.iter().filter(|(name, _)| !declared.contains_key(*name)).map(problem).collect()
}

fn package_problems(node: &MemberNode, package: &Package) -> Vec<Problem> {
    let environment = &node.environment;
    let forbidden = package.macros.iter().filter(|(name, ..)| !environment.macros.contains(name));
    let refusal = |(name, file, line): &(String, String, u32)| {
        let why = match name.as_str() {
            REMOTE_TEMPLATES => {
                "A template outside the repository cannot be inspected for macros, which run"
                    .to_owned()
            }
            _ => format!("`{name}` is a macro, which runs"),
        };
        let message = format!(
            "{why} code while a change set is made. To allow it, add `{name}` to the `macros` of environment `{}` \
             on the default branch.",
            environment.name
        );
        // Offline nothing runs, and the rule that counts may be on another branch.
        if node.limit.is_some() { Problem::warning(message) } else { Problem::error(message) }
            .at(file, *line)
    };
    let mut problems: Vec<_> = forbidden.map(refusal).collect();
    if !package.uploads.is_empty() && environment.artifact_bucket.is_none() {
        problems.push(node.here(Problem::warning(format!(
            "`{}` has to be uploaded: planning it needs an `artifact_bucket` in environment `{}`.",
            node.member.template, environment.name
        ))));
    }
    for logical_id in node
        .member
        .settings
        .imports
        .keys()
        .filter(|id| package.template.resource_type(id).is_none())
    {
        problems.push(node.here(Problem::error(format!(
            "`{logical_id}` cannot be imported: `{}` has no such resource. Add it, or remove it from `import`.",
            node.member.template
        ))));
    }
    problems
}

/// The rest of the check, for a member that AWS is not asked about.
pub fn check(cx: &Context, node: &MemberNode, plan: &mut MemberPlan) {
    if let Some(Restriction::Offline(reason)) = &node.limit {
        plan.problems.extend((!reason.is_empty()).then(|| Problem::note(reason)));
    }
    let Some(side) = node.offline_side(&cx.graph.config) else { return };
    plan.problems.extend(side.check());
    plan.problems.extend(
        node.member.parameters.values().filter_map(|assignment| absent_output(cx, assignment)),
    );

    let unset = side.template.parameters().iter().filter(|(name, declared)| {
        declared.default.is_none() && !side.parameters.contains_key(*name)
    });
    let unset: Vec<&str> = unset.map(|(name, _)| name.as_str()).collect();
    if !unset.is_empty() {
        plan.problems.push(node.here(Problem::warning(must_have_values(
            &unset,
            "unless the stack is deployed with them",
        ))));
    }
    plan.parameters = shown(&side);
}

/// Returns the message for parameters that have no value.
pub fn must_have_values(names: &[&str], unless: &str) -> String {
    format!(
        "Parameters: [{}] must have values. Set them in `parameters` or a parameter file, {unless}.",
        names.join(", ")
    )
}

fn absent_output(cx: &Context, assignment: &Assignment) -> Option<Problem> {
    let ParameterValue::Output { member, output } = &assignment.value else { return None };
    if cx.graph.refs[member].outputs.contains(output) {
        return None;
    }
    let upstream = &cx.graph.nodes[member];
    let message = if upstream.member.destroy {
        format!("`{member}` is to be deleted, so its output `{output}` cannot be read.")
    } else {
        let side =
            upstream.offline_side(&cx.graph.config).filter(|side| !may_gain_outputs(side))?;
        no_such_output(
            upstream,
            output,
            predict_outputs(None, &side, None, &cx.queries.fetched.schemas).outputs?.keys(),
        )
    };
    Some(Problem::error(message).at(&assignment.file, assignment.line))
}

/// Whether a macro, an include or a loop over an unknown may add outputs to those that are written.
pub fn may_gain_outputs(side: &StackInputs) -> bool {
    side.evaluate().gaps.iter().any(|gap| gap.kind == GapKind::Rewritten)
}

/// Returns the message for an output that a member does not have.
pub fn no_such_output<'a>(
    upstream: &MemberNode,
    output: &str,
    outputs: impl Iterator<Item = &'a String>,
) -> String {
    let outputs: Vec<String> = outputs.map(|name| format!("`{name}`")).collect();
    let others = if outputs.is_empty() {
        String::new()
    } else {
        format!(", or use one of {}", outputs.join(", "))
    };
    format!(
        "`{}` has no output `{output}`. Add it to `{}`{others}.",
        upstream.name(),
        upstream.member.template
    )
}

/// Returns every declared parameter as people may see it.
pub fn shown(side: &StackInputs) -> BTreeMap<String, Shown> {
    let shown = side.template.parameters().iter().map(|(name, declared)| {
        let value = match (side.parameters.get(name), &declared.default) {
            (Some(Given::Unknown { .. }), _) | (None, None) => Shown::Unknown,
            (Some(Given::Known(text)), _) | (None, Some(text)) if !declared.no_echo => {
                Shown::Text(text.clone())
            }
            _ => Shown::Masked,
        };
        (name.clone(), value)
    });
    shown.collect()
}
