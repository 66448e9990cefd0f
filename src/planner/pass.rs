//! One pass over the graph: selects dependents and plans each member, upstream first.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::affected::is_affected;
use super::context::{Context, MemberAnalysis, Members, Planned, Purpose};
use super::member::plan_member;
use super::queries::{ChangeSetRequest, Fetched, Halt, Queries, Query};
use super::{cdk, names, offline, promotion, removals};
use crate::graph::{Graph, MemberNode};
use crate::masking::Secrets;
use crate::model::{MemberName, MemberState, any_error};
use crate::template::CrossStackRefs;

/// What must happen before the next pass.
pub enum Pass {
    /// Names of exports or lookups turned up that the files alone did not tell.
    Relink(Vec<(MemberName, CrossStackRefs)>),
    Ask(BTreeSet<Query>),
    /// These come last, so that they all start at once.
    Propose(Vec<ChangeSetRequest>),
    Done(Members),
}

/// Plans `seeds` and the members that they affect, as far as `fetched` allows. With `only`, no
/// member outside it is added.
pub fn run_pass(
    graph: &Graph,
    seeds: &BTreeSet<MemberName>,
    only: Option<&BTreeSet<MemberName>>,
    fetched: &Fetched,
    purpose: Purpose,
) -> Pass {
    let (mut seeds, mut transfers) = (seeds.clone(), BTreeMap::new());
    let cx = loop {
        let mut cx = Context {
            graph,
            queries: Queries::new(fetched),
            purpose,
            seeds: seeds.clone(),
            only,
            offered_secrets: RefCell::default(),
            foreign_fetched: RefCell::default(),
            members: BTreeMap::new(),
            transfers,
            relinked: RefCell::default(),
        };
        plan_all(&mut cx);
        let mut earlier = unplanned_earlier(&cx);
        earlier.retain(|name| cx.may_plan(name));
        // Only the plans show which names pass between members, which are then planned again.
        let is_first_look = earlier.is_empty() && cx.transfers.is_empty();
        transfers = if is_first_look { names::transfers(&cx) } else { BTreeMap::new() };
        if earlier.is_empty() && transfers.is_empty() {
            break cx;
        }
        seeds.extend(earlier);
    };
    let Context { queries, members, relinked, .. } = cx;
    if !relinked.borrow().is_empty() {
        return Pass::Relink(relinked.into_inner());
    }
    let mut members: Members =
        members.into_iter().filter_map(|(name, planned)| Some((name, planned?))).collect();
    if queries.pending_queries.borrow().is_empty() {
        if !queries.requests.borrow().is_empty() {
            return Pass::Propose(queries.requests.into_inner());
        }
        removals::settle(graph, &queries, &mut members);
    }
    let pending_queries = queries.pending_queries.into_inner();
    if !pending_queries.is_empty() {
        return Pass::Ask(pending_queries);
    }
    for member in members.values_mut() {
        crate::budget::checkpoint();
        member.secrets.scrub_plan(&mut member.plan);
    }
    Pass::Done(members)
}

/// Adds each member that is asked for or affected to `cx`.
fn plan_all(cx: &mut Context) {
    for name in &cx.graph.order {
        crate::budget::checkpoint();
        if !cx.may_plan(name) {
            continue;
        }
        let node = &cx.graph.nodes[name];
        let planned = match if cx.seeds.contains(name) { Ok(true) } else { is_affected(cx, node) } {
            Ok(false) => continue,
            Err(Halt::Waiting) => None,
            // If it cannot be told whether a member is affected, planning it says why.
            Ok(true) | Err(_) => plan(cx, node),
        };
        cx.members.insert(name.clone(), planned);
    }
}

/// The members that those with changes come `after`, and that are not planned yet.
fn unplanned_earlier(cx: &Context) -> Vec<MemberName> {
    let planned = cx.members.values().flatten().filter(|_| cx.purpose == Purpose::Plan);
    let mut awaited =
        promotion::awaited(cx.graph, planned.filter(|it| it.has_changes()).map(|it| &it.plan));
    awaited.retain(|name| !cx.members.contains_key(name));
    awaited
}

/// Plans one member. Returns `None` while it waits for an answer from AWS.
fn plan(cx: &Context, node: &MemberNode) -> Option<Planned> {
    let (analysis, secrets) = (MemberAnalysis::default(), Secrets::default());
    let mut planned = Planned { plan: cx.graph.blank(node), analysis, secrets };
    planned.secrets.add_offline(node, &cx.graph.config);
    planned.plan.problems = offline::problems(cx, node)?;
    planned.plan.problems.extend(cdk::problems(cx, node));
    if node.limit.is_some() || any_error(&planned.plan.problems) {
        offline::check(cx, node, &mut planned.plan);
    } else if let Err(halt) = plan_member(cx, node, &mut planned) {
        match halt {
            Halt::Waiting => return None,
            Halt::Blocked(by) => {
                planned.withdraw(MemberState::PlanBlocked { by: Vec::from_iter(by) })
            }
            Halt::Failed(problems) => planned.plan.problems.extend(problems),
        }
    }
    cdk::present(node, &mut planned);
    planned.plan.problems.sort();
    planned.plan.problems.dedup();
    if any_error(&planned.plan.problems) {
        planned.withdraw(MemberState::PlanFailed);
    }
    Some(planned)
}
