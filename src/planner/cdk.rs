//! What planning does for the stacks of a CDK app alone.

use super::context::{Context, Planned};
use super::inputs::Lookups;
use super::live::LiveStack;
use super::upstream::NextValue;
use crate::catalog::cdk::BOOTSTRAP_PARAMETER;
use crate::graph::MemberNode;
use crate::model::prose::{clip, code};
use crate::model::{Address, EdgeKind, Problem};
use crate::template::{Given, Lookup, StackInputs};

const PATH_CHARS: usize = 200;

/// Returns what is wrong between a member and an assembly.
pub fn problems(cx: &Context, node: &MemberNode) -> Vec<Problem> {
    let mut problems = Vec::from_iter(unpublished_asset(node));
    if node.limit.is_some() {
        return problems;
    }
    // An environment need not state its account or its region, so only a plan can tell.
    if let Some(stack) = node.member.cdk.as_ref().filter(|it| !it.belongs_in(&node.key)) {
        problems.push(node.here(Problem::error(format!(
            "The app has `{}` in `{}`, but the environment `{}` is `aws://{}/{}`. State its `account` \
             and `region`, or change the stack's `env`.",
            stack.name, stack.place(), node.environment.name, node.key.account, node.key.region
        ))));
    }
    for edge in cx.graph.edges[node.name()].iter().filter(|it| it.kind != EdgeKind::DependsOn) {
        let app = cx.graph.nodes[&edge.from].member.stands_for();
        problems.extend(app.filter(|_| edge.blocks_planning()).map(|app| {
            node.here(Problem::error(format!(
                "It takes a value from `{}`, which needs a usable assembly in `{}`.",
                edge.from, app.root
            )))
        }));
    }
    problems
}

/// Only a `cdk:` component publishes assets. Without them a stack fails, or keeps its old code.
fn unpublished_asset(node: &MemberNode) -> Option<Problem> {
    let bundle = node.bundle.as_ref()?.as_ref().ok().filter(|_| node.member.app.is_none())?;
    let mut templates = [&bundle.template].into_iter().chain(bundle.children.values());
    let (template, (user, line)) = templates.find_map(|it| Some((it, it.asset_user()?)))?;
    let message = format!(
        "{} uses an asset of CDK, which `template:` does not publish. Name the assembly's folder \
         with `cdk:` and `stacks:` instead.",
        code(user)
    );
    Some(Problem::error(message).at(template.file(), *line))
}

/// Takes the bootstrap's version out of a member's inputs, since no resource reads it. Returns whether
/// it has moved since the stack was deployed.
pub fn set_bootstrap_aside(
    node: &MemberNode,
    deployed: Option<&LiveStack>,
    after: &mut StackInputs,
    lookups: &mut Lookups,
    problems: &mut Vec<Problem>,
) -> bool {
    let Some(path) = after.template.bootstrap_version().filter(|_| node.member.cdk.is_some())
    else {
        return false;
    };
    let (path, lookup) = (path.to_owned(), Lookup::Ssm(path.to_owned()));
    let mut without = after.clone();
    without.parameters.insert(BOOTSTRAP_PARAMETER.to_owned(), Given::Kept);
    if without.evaluate().refs.reads.contains_key(&lookup) {
        return false;
    }
    let Some(reading) = lookups.readings.remove(&lookup) else { return false };
    if matches!(reading.next, NextValue::Missing(_)) {
        problems.push(node.here(Problem::warning(format!(
            "SSM parameter {} does not exist. Run `cdk bootstrap aws://{}/{}`.",
            code(&path),
            node.key.account,
            node.key.region
        ))));
    }
    let live = reading.live.map(|it| it.expose().to_owned());
    let was = deployed.and_then(|it| it.parameters.get(BOOTSTRAP_PARAMETER)?.resolved.clone());
    let has_moved = was.is_some() && was != live;
    after.lookups.insert(lookup, was.or(live).map_or(Given::Kept, Given::Known));
    has_moved
}

/// Names each entry's construct, and hides the parameter that CDK adds for its own use.
pub fn present(node: &MemberNode, Planned { plan, analysis, .. }: &mut Planned) {
    let stack = node.member.cdk.as_ref();
    let template = node.bundle.iter().flatten().map(|it| &it.template).next();
    if stack.is_some() && template.is_some_and(|it| it.bootstrap_version().is_some()) {
        plan.parameters.remove(BOOTSTRAP_PARAMETER);
        plan.parameter_changes.remove(BOOTSTRAP_PARAMETER);
    }
    let start = stack.map(|it| format!("{}/", it.path)).unwrap_or_default();
    let construct = |address: &Address| {
        let path =
            analysis.after.iter().chain(&analysis.before).find_map(|it| path_in(it, address))?;
        let path = path.strip_prefix(&start).unwrap_or(path);
        let path = ["/Default", "/Resource"]
            .iter()
            .fold(path, |it, end| it.strip_suffix(end).unwrap_or(it));
        Some((address.clone(), clip(path, PATH_CHARS)))
    };
    let entries = plan.spec().into_iter().flat_map(|spec| &spec.entries);
    plan.review.constructs = entries.filter_map(|entry| construct(&entry.address)).collect();
}

fn path_in<'a>(side: &'a StackInputs, address: &Address) -> Option<&'a str> {
    let (template, logical_id) = match address.rsplit_once('/') {
        Some((parent, logical_id)) => (side.children.get(parent)?, logical_id),
        None => (&side.template, address.as_str()),
    };
    template.construct_path(logical_id)
}
