//! One member's apply: the last check against its approval, snapshots, and the execution's record.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};

use anyhow::{Context, Result};

use super::compare::{compare, paused};
use super::schedule::Quickest;
use super::{execute, receipt, snapshots};
use crate::engine::journal::Request;
use crate::engine::session::{EngineSession, Kept};
use crate::engine::{Execution, Step, assets};
use crate::gate::Cleared;
use crate::graph::Graph;
use crate::masking::Secrets;
use crate::model::{
    Activity, Failure, MemberPlan, MemberState, Operation, Outcome, Problem, Snapshot, Status,
    ValueHash,
};
use crate::planner::context::Planned;

/// The apply of one member whose upstreams are done.
pub struct MemberApply<'a> {
    pub session: &'a EngineSession<'a>,
    pub graph: &'a Graph,
    pub quickest: &'a Quickest,
    pub cleared: &'a Cleared,
    /// The values that the members before it have left in this apply.
    pub left: BTreeSet<ValueHash>,
}

pub fn failed(member: MemberPlan, reason: String) -> MemberPlan {
    let failure = Some(Failure::new(None, reason));
    member.finished(Outcome { failure, ..Outcome::default() })
}

impl MemberApply<'_> {
    /// Checks the member against its approval, executes it, and returns its new state.
    pub async fn run(self) -> Result<MemberPlan> {
        let mut checked = self.check().await?;
        if let Continue(planned) = &checked
            && planned.operation() == Some(Operation::Recreate)
        {
            let cleared = self.begin(Step::Clear, planned, None, Vec::new()).await?;
            if cleared.status() == Status::Failed {
                return Ok(cleared);
            }
            checked = self.check().await?;
        }
        let planned = match checked {
            Continue(planned) => planned,
            Break(stopped) => return Ok(stopped),
        };
        if planned.operation() == Some(Operation::Nothing) {
            let outcome = self.unchanged(&planned).await?;
            return Ok(planned.plan.finished(outcome));
        }
        // Nothing is left to wait for, so a rule that still waits would never be judged.
        if let Some(finding) = planned.plan.findings.iter().find(|it| it.is_owed()) {
            let why = format!("{} could not be judged", finding.title());
            return Ok(paused(planned.plan, vec![why]));
        }
        let snapshots = match self.prepare(&planned).await {
            Ok(snapshots) => snapshots,
            Err(it) => return Ok(failed(planned.plan, planned.secrets.scrub(&format!("{it:#}")))),
        };
        if self.session.run.cancel.is_cancelled() {
            return Ok(self.cleared.member().clone());
        }
        // Where only protections are set, a change set may still have come of the plan, and is unused.
        let request = planned.analysis.request.as_ref();
        let request = request.filter(|_| planned.operation() != Some(Operation::Settings));
        let kept = request.and_then(|request| self.session.take(request));
        let arn = kept.as_ref().map(|kept| kept.change_set.arn.as_str());
        if planned.operation().and_then(|it| Request::of(Step::Apply, it, arn)).is_none() {
            let why = "it has no change set that could be executed";
            return Ok(paused(planned.plan, vec![why.to_owned()]));
        }
        self.begin(Step::Apply, &planned, kept, snapshots).await
    }

    /// Plans the member alone, against what its upstreams really are by now. With unchanged inputs
    /// this finds the change set that was compared at the start. Where the member must not go on,
    /// this breaks with its new state.
    async fn check(&self) -> Result<ControlFlow<MemberPlan, Planned>> {
        let approved = self.cleared.member().clone();
        let solved = self.session.solve(self.graph, &[approved.name.clone()].into()).await;
        let mut planned = match solved {
            Ok(mut all) => all.remove(&approved.name).context("the member was not planned")?,
            Err(error) if !error.is::<Problem>() => return Err(error),
            Err(_) if self.session.run.cancel.is_cancelled() => return Ok(Break(approved)),
            Err(problem) => return Ok(Break(failed(approved, problem.to_string()))),
        };
        // Alone, it cannot see the edges that the order of the whole plan gave it.
        planned.plan.edges = approved.edges;
        if let MemberPlan { state: MemberState::Planned(spec), impacts, .. } = &mut planned.plan {
            self.cleared.impact_rules().judge(spec, impacts);
        }
        Ok(compare(self.cleared, &planned.plan, &self.left).map_continue(|()| planned))
    }

    /// The outcome of a member that turns out to have no changes. It is empty without a stack.
    async fn unchanged(&self, planned: &Planned) -> Result<Outcome> {
        let Some(stack) = &planned.analysis.stack else { return Ok(Outcome::default()) };
        let clients = self.session.clients_for(&planned.plan).await?;
        let (key, exports) = (&planned.plan.stack, planned.nested_exports());
        let values = receipt::values_left(&clients, key, stack, &exports, &[]).await;
        Ok(Outcome { values, ..execute::outcome_of(stack, &planned.secrets) })
    }

    async fn prepare(&self, planned: &Planned) -> Result<Vec<Snapshot>> {
        if planned.operation() != Some(Operation::Settings) && !planned.analysis.assets.is_empty() {
            let clients = self.session.clients_for(&planned.plan).await?;
            self.session.stage(&planned.plan.name, Activity::Publishing);
            let publish = assets::publish(self.session, &clients, &planned.analysis.assets);
            match self.session.run.cancel.run_until_cancelled(Box::pin(publish)).await {
                Some(published) => published?,
                None => return Ok(Vec::new()),
            }
        }
        let snapshots = snapshots::take(self.session, self.cleared, planned).await?;
        // Lambda and others read their objects only during the execution.
        if let Some(request) = &planned.analysis.request {
            self.session.prepare(&self.graph.nodes[&request.member], &request.package).await?;
        }
        Ok(snapshots)
    }

    async fn begin(
        &self,
        step: Step,
        planned: &Planned,
        kept: Option<Kept>,
        snapshots: Vec<Snapshot>,
    ) -> Result<MemberPlan> {
        let stack = planned.analysis.stack.as_ref();
        let stack_id = kept.as_ref().map(|it| &it.change_set.stack_id).or(stack.map(|it| &it.id));
        let mut deployed = Secrets::default();
        planned.analysis.before.iter().for_each(|before| deployed.add_unread(before));
        let outcome = Outcome { snapshots, ..Outcome::default() };
        let execution = Execution {
            step,
            member: planned.plan.clone().advance(|spec| MemberState::Executing { spec, outcome }),
            stack_id: stack_id.context("there is no stack to apply to")?.clone(),
            change_set_arn: kept.as_ref().map(|kept| kept.change_set.arn.clone()),
            change_set: kept.map(|kept| kept.pending),
            outputs_before: stack.map(|stack| execute::fingerprints(stack)).unwrap_or_default(),
            nested_exports: planned.nested_exports(),
            ssm_regions: planned.analysis.refs.ssm_regions.clone(),
            unread_secrets: planned.secrets.unread.clone(),
            unread_deployed_secrets: deployed.unread,
            secret_readers: planned.secret_readers(),
            replacement_rules: self.cleared.impact_rules().clone(),
            secret_outputs: planned.secrets.outputs.clone(),
            token: self.session.run.origin.token(&planned.plan.files),
            started: jiff::Timestamp::now().as_second(),
            finished: false,
        };
        self.session.run.journal.begin(&execution).await?;
        execute::carry_out(self.session, execution, &planned.secrets, self.quickest, false).await
    }
}
