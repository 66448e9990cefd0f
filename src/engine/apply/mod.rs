//! An apply as a whole: plan again, compare with what was approved, then start each member as soon
//! as its own upstreams are done.

mod cause;
mod compare;
mod effects;
mod event_log;
mod execute;
mod member;
mod monitor;
mod receipt;
mod snapshots;
mod withdraw;

use std::collections::{BTreeMap, BTreeSet};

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
use crate::model::{MemberName, MemberPlan, MemberState, ProgressEvent, Status, ValueHash};
use crate::planner::context::Members;
use compare::{compare, paused};
use member::MemberApply;

struct Applier<'a> {
    session: &'a EngineSession<'a>,
    graph: &'a Graph,
    /// The members that have not been started.
    waiting: BTreeMap<MemberName, &'a Cleared>,
    done: BTreeMap<MemberName, MemberPlan>,
    /// The values that this apply's members have left for others to read.
    left: BTreeSet<ValueHash>,
}

/// Applies the members that the gate cleared, or goes on from where an earlier attempt stopped.
pub async fn apply(session: &EngineSession<'_>, authorization: &Authorization) -> Result<Applied> {
    let waiting: BTreeMap<_, _> =
        authorization.members().iter().map(|c| (c.member().name.clone(), c)).collect();
    if let Some(name) = waiting.keys().find(|name| !session.tree.config.members.contains_key(name))
    {
        bail!("`{name}` is in the plan, but not in the config. Plan again");
    }
    let nodes = load::nodes(session.engine, session.tree).await?;
    let graph = load::graph(session, nodes, &waiting.keys().cloned().collect()).await;
    let graph = &graph.map_err(|cycle| anyhow::anyhow!("{cycle}"))?;

    let mut applier =
        Applier { session, graph, waiting, done: BTreeMap::new(), left: BTreeSet::new() };

    let resumed = applier.resume().await?;
    applier.block_dependents(|name| {
        approved(authorization, name).map(MemberPlan::depends_on).unwrap_or_default()
    });
    let Some(fresh) = applier.plan_again().await? else {
        return Ok(applier.finish(ApplyOutcome::of_run));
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
        let executions = self.session.run.journal.executions().await?;
        let mut resumed = false;
        let ends = join_all(executions.into_iter().map(|execution| {
            let mut secrets = Secrets::default();
            let side = self
                .graph
                .nodes
                .get(&execution.member.name)
                .and_then(|node| node.offline_side(&self.graph.config));
            side.inspect(|side| secrets.add(side));
            let session = self.session;
            async move {
                if withdraw::withdraw_if_due(session, &execution).await? {
                    return anyhow::Ok(None);
                }
                Ok(Some((execution.step, execute::resume(session, execution, &secrets).await?)))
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
                let blocked_by: Vec<_> =
                    upstream(name).into_iter().filter(stopped).cloned().collect();
                (!blocked_by.is_empty()).then(|| {
                    cleared
                        .member()
                        .clone()
                        .advance(|spec| MemberState::Blocked { spec, by: blocked_by })
                })
            });
            let Some(blocked) = blocked else { return };
            self.record(blocked);
        }
    }

    /// Plans the waiting members again. Returns `None` where the apply was cancelled meanwhile.
    async fn plan_again(&self) -> Result<Option<Members>> {
        match self.session.solve(self.graph, &self.waiting.keys().cloned().collect()).await? {
            Ok(members) => Ok(Some(members)),
            Err(_) if self.session.run.cancel.is_cancelled() => Ok(None),
            Err(problem) => bail!("{problem}"),
        }
    }

    fn member_apply(&self, cleared: &'a Cleared) -> MemberApply<'a> {
        MemberApply { session: self.session, graph: self.graph, cleared, left: self.left.clone() }
    }

    /// The members whose new plan is not what was approved.
    fn compare(&mut self, fresh: &Members) -> Vec<MemberPlan> {
        let mut differing = Vec::new();
        for name in &self.graph.order {
            let (Some(cleared), Some(planned)) = (self.waiting.get(name), fresh.get(name)) else {
                continue;
            };
            match compare(cleared, &planned.plan, &self.left) {
                // It is as an approved apply would leave it, so it may fill the holes of others.
                Ok(()) => self.left.extend(planned.resting_outputs()),
                Err(member) => differing.push(*member),
            }
        }
        differing
    }

    async fn run(&mut self, fresh: &Members) -> Result<()> {
        let upstream = |name: &MemberName| {
            fresh.get(name).map(|planned| planned.plan.depends_on()).unwrap_or_default()
        };
        let mut unfinished: BTreeSet<MemberName> = self.waiting.keys().cloned().collect();
        let mut running = FuturesUnordered::new();
        let mut fault = Ok(());
        loop {
            self.block_dependents(upstream);
            unfinished.retain(|name| !self.done.contains_key(name));
            if fault.is_ok() && !self.session.run.cancel.is_cancelled() {
                let ready = |name: &MemberName| {
                    upstream(name).iter().all(|from| !unfinished.contains(from))
                };
                let ready: Vec<_> = self.waiting.extract_if(.., |name, _| ready(name)).collect();
                running
                    .extend(ready.into_iter().map(|(_, cleared)| self.member_apply(cleared).run()));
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
        let was_predicted_to_stay = |member: &MemberName, output: &String| {
            approved(authorization, member)
                .and_then(|approved| approved.spec())
                .is_some_and(|spec| !spec.outputs.contains_key(output))
        };
        let surprising = |value: &ParameterValue| match value {
            ParameterValue::Output { member, output } => {
                let moved = self.done.get(member).and_then(|done| done.outcome());
                moved.is_some_and(|outcome| outcome.moved.contains(output))
                    && was_predicted_to_stay(member, output)
            }
            _ => false,
        };
        let outside = self
            .graph
            .nodes
            .values()
            .filter(|node| !self.done.contains_key(node.name()) && node.limit.is_none());
        let surprised = outside.filter(|node| {
            node.member.parameters.values().any(|assignment| surprising(&assignment.value))
        });
        let surprised: BTreeSet<_> = surprised.map(|node| node.name().clone()).collect();
        if surprised.is_empty() {
            return Ok(());
        }
        let members = self.session.solve(self.graph, &surprised).await?;
        let members = members
            .inspect_err(|it| warn!("Cannot plan the dependents whose inputs moved: {it}"))
            .unwrap_or_default();
        for planned in members.into_values().filter(|planned| !planned.plan.is_settled()) {
            self.record(paused(
                planned.plan,
                vec!["an input that was expected to stay has moved".to_owned()],
            ));
        }
        Ok(())
    }

    fn finish(self, verdict: fn(&[MemberPlan]) -> ApplyOutcome) -> Applied {
        let untouched = self.waiting.into_values().map(|cleared| cleared.member().clone());
        let members: Vec<_> = self.done.into_values().chain(untouched).collect();
        Applied { verdict: verdict(&members), members }
    }
}
