//! An apply as a whole: plan again, compare with what was approved, then start each member as soon
//! as its own upstreams are done.

mod cause;
mod compare;
mod effects;
pub(super) mod event_log;
mod execute;
mod member;
mod monitor;
mod receipt;
mod schedule;
mod snapshots;
mod withdraw;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use anyhow::{Result, bail};
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tracing::warn;

use super::session::EngineSession;
use super::{Applied, ApplyOutcome, Step, load};
use crate::config::ParameterValue;
use crate::gate::{Authorization, Cleared};
use crate::graph::Graph;
use crate::masking::Secrets;
use crate::model::{
    MemberName, MemberPlan, MemberState, Problem, ProgressEvent, Status, ValueHash,
};
use crate::planner::context::Members;
use compare::{compare, paused};
use member::MemberApply;
use schedule::Quickest;

struct Applier<'a> {
    session: &'a EngineSession<'a>,
    graph: &'a Graph,
    quickest: &'a Quickest,
    /// The members that have not been started.
    waiting: BTreeMap<MemberName, &'a Cleared>,
    done: BTreeMap<MemberName, MemberPlan>,
    /// The values that this apply's members have left for others to read.
    left: BTreeSet<ValueHash>,
}

/// Applies the members that the gate cleared, or goes on from where an earlier attempt stopped.
pub async fn apply(session: &EngineSession<'_>, authorization: &Authorization) -> Result<Applied> {
    let waiting = authorization.members().iter().map(|it| (it.member().name.clone(), it));
    let waiting: BTreeMap<_, _> = waiting.collect();
    let members = &session.tree.config.members;
    let lost = Vec::from_iter(waiting.keys().filter(|it| !members.contains_key(it)).cloned());
    // A build may have gone while one of its stacks executes, which is still followed to its end.
    let has_stand_in =
        |name: &MemberName| members.get(&name.whole()).is_some_and(|it| it.stands_for().is_some());
    if let Some(name) = lost.iter().find(|it| !has_stand_in(it)) {
        bail!("`{name}` is in the plan, but not in the config. Plan again");
    }
    let nodes = session.engine.nodes(session.tree).await?;
    let graph = &load::graph(session, nodes, &waiting.keys().cloned().collect()).await?;
    let (quickest, done, left) = Default::default();
    let mut applier = Applier { session, graph, quickest: &quickest, waiting, done, left };

    let resumed = applier.resume().await?;
    for name in &lost {
        let Some(cleared) = applier.waiting.get(name) else { continue };
        let why = "Its cloud assembly is missing, or cannot be used. Build it again.".to_owned();
        applier.record(member::failed(cleared.member().clone(), why));
    }
    applier.block_dependents(|name| {
        approved(authorization, name).map(MemberPlan::depends_on).unwrap_or_default()
    });
    let fresh = match session.solve(graph, &applier.waiting.keys().cloned().collect()).await {
        Err(error) if error.is::<Problem>() && session.run.cancel.is_cancelled() => {
            return Ok(applier.finish(ApplyOutcome::of_run));
        }
        fresh => fresh?,
    };
    session.keep_published_masked(&fresh);
    let differing = applier.compare(&fresh);
    // After a crash, what has begun cannot be taken back: only the members that differ stop.
    let refused = !differing.is_empty() && !resumed;
    differing.into_iter().for_each(|member| applier.record(member));
    if !refused {
        applier.run(&fresh).await?;
        applier.pause_surprised(authorization).await?;
    }
    Ok(applier.finish(if refused { ApplyOutcome::of_refusal } else { ApplyOutcome::of_run }))
}

fn approved<'a>(authorization: &'a Authorization, name: &MemberName) -> Option<&'a MemberPlan> {
    authorization.members().iter().map(Cleared::member).find(|member| member.name == *name)
}

impl<'a> Applier<'a> {
    /// Sees the executions of earlier attempts to their end. Returns whether there were any, apart
    /// from those that are withdrawn.
    async fn resume(&mut self) -> Result<bool> {
        let (session, graph, quickest) = (self.session, self.graph, self.quickest);
        let executions = session.run.journal.executions().await?;
        let mut resumed = false;
        let ends = join_all(executions.into_iter().map(|execution| {
            let mut secrets = Secrets::default();
            let node = graph.nodes.get(&execution.member.name);
            node.and_then(|it| it.offline_side(&graph.config)).inspect(|side| secrets.add(side));
            secrets.outputs.clone_from(&execution.secret_outputs);
            secrets.unread = &execution.unread_secrets | &execution.secret_readers;
            // A build or a template in S3 may have gone since, and with it the names of its secrets.
            if node.is_none_or(|it| matches!(it.bundle, Some(Err(_)))) {
                secrets.unread.insert(String::new());
            }
            async move {
                if withdraw::withdraw_if_due(session, &execution).await? {
                    return anyhow::Ok(None);
                }
                let step = execution.step;
                let member = execute::carry_out(session, execution, &secrets, quickest, true);
                Ok(Some((step, member.await?)))
            }
        }));
        for end in ends.await {
            let Some((step, member)) = end? else { continue };
            resumed = true;
            if step == Step::Apply || member.status() == Status::Failed {
                self.record(member);
            }
        }
        Ok(resumed)
    }

    fn record(&mut self, member: MemberPlan) {
        self.waiting.remove(&member.name);
        self.left.extend(member.outcome().into_iter().flat_map(|outcome| &outcome.values));
        (self.session.run.progress)(ProgressEvent::Finished(Box::new(member.clone())));
        self.done.insert(member.name.clone(), member);
    }

    /// Blocks every waiting member that depends, however indirectly, on one that was not applied.
    fn block_dependents<'e>(&mut self, upstream: impl Fn(&MemberName) -> BTreeSet<&'e MemberName>) {
        while !self.session.run.cancel.is_cancelled() {
            let stopped = |from: &&MemberName| {
                self.done.get(*from).is_some_and(|done| done.status() != Status::Applied)
            };
            let blocked = self.waiting.iter().find_map(|(name, cleared)| {
                let by: Vec<_> = upstream(name).into_iter().filter(stopped).cloned().collect();
                (!by.is_empty()).then(|| (cleared.member().clone(), by))
            });
            let Some((member, by)) = blocked else { return };
            self.record(member.advance(|spec| MemberState::Blocked { spec, by }));
        }
    }

    /// The members whose new plan is not what was approved.
    fn compare(&mut self, fresh: &Members) -> Vec<MemberPlan> {
        let (mut differing, mut covered) = (Vec::new(), BTreeSet::new());
        for name in &self.graph.order {
            let Some((cleared, planned)) = self.waiting.get(name).zip(fresh.get(name)) else {
                continue;
            };
            // A value that follows from a covered plan will do for now. The member is checked again
            // when its turn comes, against what that plan really left.
            let origins = planned.plan.provenance.origins();
            let computed = origins.filter(|it| it.is_computed && covered.contains(&it.source.from));
            match compare(
                cleared,
                &planned.plan,
                &(&self.left | &computed.map(|it| it.value).collect()),
            ) {
                // It is as an approved apply would leave it, so it may fill the holes of others.
                ControlFlow::Continue(()) => {
                    self.left.extend(planned.resting_outputs());
                    covered.insert(name);
                }
                ControlFlow::Break(member) => differing.push(member),
            }
        }
        differing
    }

    async fn run(&mut self, fresh: &Members) -> Result<()> {
        let (session, graph, quickest) = (self.session, self.graph, self.quickest);
        let upstream =
            |name: &_| fresh.get(name).map(|it| it.plan.depends_on()).unwrap_or_default();
        let mut unfinished: BTreeSet<MemberName> = self.waiting.keys().cloned().collect();
        let mut running = FuturesUnordered::new();
        let mut fault = Ok(());
        loop {
            self.block_dependents(upstream);
            unfinished.retain(|name| !self.done.contains_key(name));
            if fault.is_ok() && !self.session.run.cancel.is_cancelled() {
                let is_ready = |name: &_| upstream(name).iter().all(|it| !unfinished.contains(it));
                for (_, cleared) in self.waiting.extract_if(.., |name, _| is_ready(name)) {
                    let left = self.left.clone();
                    running.push(MemberApply { session, graph, quickest, cleared, left }.run());
                }
            }
            match running.next().await {
                None => return fault,
                Some(Ok(member)) => self.record(member),
                // What is running is still seen to its end.
                Some(Err(error)) if fault.is_ok() => fault = Err(error),
                Some(Err(error)) => warn!("Another member's apply broke off too: {error:#}"),
            }
        }
    }

    /// A dependent is left out of a plan when its inputs are predicted to stay. If one moved all the
    /// same, it is planned now, to be approved.
    async fn pause_surprised(&mut self, authorization: &Authorization) -> Result<()> {
        let is_surprise = |value: &ParameterValue| {
            let ParameterValue::Output { member, output } = value else { return false };
            let predicted = approved(authorization, member).and_then(MemberPlan::spec);
            let outcome = self.done.get(member).and_then(MemberPlan::outcome);
            outcome.is_some_and(|outcome| outcome.moved.contains(output))
                && predicted.is_some_and(|spec| !spec.outputs.contains_key(output))
        };
        let reachable = self.graph.nodes.values().filter(|node| node.limit.is_none());
        let outside = reachable.filter(|node| !self.done.contains_key(node.name()));
        let surprised =
            outside.filter(|node| node.member.values().any(|(_, _, it)| is_surprise(it)));
        let surprised: BTreeSet<_> = surprised.map(|node| node.name().clone()).collect();
        if surprised.is_empty() {
            return Ok(());
        }
        let members = match self.session.solve(self.graph, &surprised).await {
            Err(error) if error.is::<Problem>() => {
                warn!("Cannot plan the dependents whose inputs moved: {error}");
                return Ok(());
            }
            members => members?,
        };
        let why = "an input that was expected to stay has moved";
        for planned in members.into_values().filter(|planned| !planned.plan.is_settled()) {
            self.record(paused(planned.plan, vec![why.to_owned()]));
        }
        Ok(())
    }

    fn finish(self, verdict: fn(&[MemberPlan]) -> ApplyOutcome) -> Applied {
        let untouched = self.waiting.into_values().map(|cleared| cleared.member().clone());
        let members: Vec<_> = self.done.into_values().chain(untouched).collect();
        Applied { verdict: verdict(&members), members }
    }
}
