//! Has each planned member judged by the policies that hold for its stack.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use futures::StreamExt;
use tracing::warn;

use super::fetch::parse_deployed;
use super::guard_process;
use super::session::EngineSession;
use crate::aws::AwsClients;
use crate::budget::block_in_place;
use crate::config::{Config, Environment, Policy, Setting};
use crate::files::Files;
use crate::gate::policing;
use crate::graph::{Graph, MemberNode};
use crate::model::{Address, Digest, MemberPlan, Status};
use crate::planner::context::{Members, Planned};
use crate::planner::queries::ChangeSetRequest;
use crate::policy::{self, Judgement, RuleSet, Sides, Subject};
use crate::template::Template;

/// How many members of one run are judged at a time, which bounds its memory.
const AT_ONCE: usize = 4;

/// A version of the repository whose policies hold: the default branch, or a terminal's working tree.
#[derive(Clone)]
pub struct PolicySource {
    pub config: Arc<Config>,
    pub files: Arc<dyn Files>,
}

type Templates = BTreeMap<Address, Arc<Template>>;

/// What one run keeps for its judgements.
#[derive(Default)]
pub struct PolicyCache {
    /// By the position of their source.
    rules: Mutex<BTreeMap<(usize, Policy), Arc<RuleSet>>>,
    /// The templates of change sets after their transforms, by [`ChangeSetRequest::key`].
    processed: Mutex<BTreeMap<Digest, Templates>>,
}

/// Finds and reads the policies that hold for a member, by the environment that has them. It blocks.
fn rule_sets(
    session: &EngineSession,
    member: &MemberPlan,
) -> Vec<(Environment, Vec<Arc<RuleSet>>)> {
    let mut cache = session.policies.rules.lock().unwrap_or_else(PoisonError::into_inner);
    let mut all = Vec::new();
    for (at, PolicySource { config, files }) in session.tree.policies.iter().enumerate() {
        for environment in policing(member, config) {
            let mut read = |policy: &Policy| {
                let load = || Arc::new(RuleSet::load(policy, &**files));
                cache.entry((at, policy.clone())).or_insert_with(load).clone()
            };
            let sets = (environment.clone(), environment.policies.iter().map(&mut read).collect());
            if !all.contains(&sets) {
                all.push(sets);
            }
        }
    }
    all
}

/// Reads what only CloudFormation can make of a member's templates, while its change set exists.
/// What cannot be read is missed by the judgement, which then denies.
pub async fn read_processed(
    session: &EngineSession<'_>,
    graph: &Graph,
    request: &ChangeSetRequest,
    clients: &AwsClients,
    arn: &str,
) {
    let (node, sources) = (&graph.nodes[&request.member], &session.tree.policies);
    let member = graph.blank(node);
    let has_gaps =
        || node.offline_side(&graph.config).is_none_or(|it| !it.evaluate().gaps.is_empty());
    if sources.iter().all(|it| policing(&member, &it.config).is_empty()) || !has_gaps() {
        return;
    }
    let texts = clients.processed_templates(arn).await;
    let texts = texts.inspect_err(|it| warn!("Cannot read the templates of `{arn}`: {it}"));
    let parse = |(at, text): (Address, Option<String>)| Some((at, parse_deployed(arn, &text?)?));
    let templates = texts.into_iter().flatten().filter_map(parse).collect();
    let mut processed = session.policies.processed.lock().unwrap_or_else(PoisonError::into_inner);
    processed.insert(request.key, templates);
}

/// Gives each member that was planned or checked its findings.
pub async fn judge(session: &EngineSession<'_>, graph: &Graph, members: &mut Members) {
    let sound = |it: &&mut Planned| matches!(it.plan.status(), Status::Planned | Status::Checked);
    let each = members.values_mut().filter(sound).map(|it| judge_member(session, graph, it));
    futures::stream::iter(Vec::from_iter(each)).buffer_unordered(AT_ONCE).count().await;
}

async fn judge_member(session: &EngineSession<'_>, graph: &Graph, planned: &mut Planned) {
    let Planned { plan, analysis, secrets } = planned;
    let sets = block_in_place(|| rule_sets(session, plan));
    if sets.is_empty() {
        return;
    }
    let node: &MemberNode = &graph.nodes[&plan.name];
    let offline = node.offline_side(&graph.config).filter(|_| plan.spec().is_none());
    let processed = analysis.request.as_ref().and_then(|request| {
        let all = session.policies.processed.lock().unwrap_or_else(PoisonError::into_inner);
        all.get(&request.key).cloned()
    });
    let sides = Sides {
        after: analysis.after.as_ref().or(offline.as_ref()),
        processed: processed.unwrap_or_default(),
        before: analysis.before.as_ref(),
        expanded: analysis.expanded.as_ref(),
        knows_tags: plan.spec().is_some()
            || node.member.settings.tags.is_some()
            || node.member.clears(Setting::Tags, &node.environment),
    };
    if sides.after.is_none() && !plan.spec().is_some_and(|spec| spec.has_changes()) {
        return;
    }
    let (limit, mut findings) = (session.engine.limits.rules, Vec::new());
    for (environment, sets) in &sets {
        // A rule that asks for `Plan.Environment` gets its own, wherever the stack has been put.
        let subject = block_in_place(|| Subject::new(plan, environment, &sides));
        for rules in sets {
            let after = guard_process::judge(rules, &subject.after, limit).await;
            // If this fails, nothing is known to be old.
            let before = match after.verdicts.is_empty() || subject.before.is_empty() {
                true => Judgement::default(),
                false => guard_process::judge(rules, &subject.before, limit).await,
            };
            findings.extend(block_in_place(|| policy::findings(&subject, rules, &after, &before)));
        }
    }
    let mut seen = BTreeSet::new();
    findings.retain(|finding| seen.insert((finding.id, finding.new)));
    findings.iter_mut().for_each(|it| policy::finish(it, |text| secrets.scrub(text)));
    plan.findings = findings;
}
