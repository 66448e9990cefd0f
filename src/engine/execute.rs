//! One member's turn: the last check against its approval, snapshots, and the execution's record.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use futures::future::join_all;

use super::session::{Kept, Session};
use super::{Execution, Step, unique_id, watch};
use crate::aws::Cloud;
use crate::gate::Cleared;
use crate::plan::graph::Graph;
use crate::plan::walk::Planned;
use crate::plan::{
    Difference, Digest, Entry, Failure, MemberPlan, Operation, Outcome, Snapshot, Source, Status,
    covers,
};

pub struct Turn<'a> {
    pub session: &'a Session<'a>,
    pub graph: Graph,
    pub cleared: &'a Cleared,
    pub trusted: BTreeSet<Digest>,
}

/// Holds a new plan to its approval. The error is the member as it is to be published instead.
pub fn compare(
    cleared: &Cleared,
    now: &MemberPlan,
    trusted: &BTreeSet<Digest>,
) -> Result<(), Box<MemberPlan>> {
    let (Some(approved), Some(spec)) = (&cleared.member().spec, &now.spec) else {
        return Err(Box::new(now.clone()));
    };
    let mut held = now.clone();
    // While it is still a forecast, the approved one stands: newer schemas void no approval.
    if let Some(spec) = held.spec.as_mut().filter(|spec| spec.has_holes() && approved.has_holes()) {
        (spec.source, spec.entries) = (approved.source, approved.entries.clone());
    }
    let mut differences = covers(approved, &held, trusted).err().unwrap_or_default();
    if approved.has_holes() && !spec.has_holes() && spec.has_changes() && !cleared.within_forecast()
    {
        differences.push(
            "its inputs are known now, and its environment has `holes: reapprove`".to_owned(),
        );
    }
    if differences.is_empty() { Ok(()) } else { Err(Box::new(paused(now.clone(), differences))) }
}

/// A member that could not be planned stays failed.
pub fn paused(member: MemberPlan, differences: Vec<Difference>) -> MemberPlan {
    let status = if member.spec.is_some() { Status::Paused } else { member.status };
    MemberPlan { status, outcome: Some(Outcome { differences, ..Outcome::default() }), ..member }
}

fn failed(member: MemberPlan, reason: String) -> MemberPlan {
    let failure = Some(Failure { address: None, reason, stack_status: None });
    MemberPlan {
        status: Status::Failed,
        outcome: Some(Outcome { failure, ..Outcome::default() }),
        ..member
    }
}

impl Turn<'_> {
    pub async fn take(self) -> Result<MemberPlan> {
        let mut planned = match self.check().await? {
            Ok(planned) => planned,
            Err(stopped) => return Ok(*stopped),
        };
        if planned.operation() == Some(Operation::Recreate) {
            let cleared = self.begin(Step::Clear, &planned, None, Vec::new()).await?;
            if cleared.status == Status::Failed {
                return Ok(cleared);
            }
            planned = match self.check().await? {
                Ok(planned) => planned,
                Err(stopped) => return Ok(*stopped),
            };
        }
        if planned.operation() == Some(Operation::Nothing) {
            let stack = planned.draft.as_ref().and_then(|draft| draft.stack.as_deref());
            let outcome = stack.map(|stack| watch::outcome_of(stack, &planned.secrets));
            return Ok(MemberPlan { status: Status::Applied, outcome, ..planned.plan });
        }
        let snapshots = match self.prepare(&planned).await {
            Ok(snapshots) => snapshots,
            Err(error) => {
                return Ok(failed(planned.plan, planned.secrets.scrub(&format!("{error:#}"))));
            }
        };
        if self.session.run.cancel.is_cancelled() {
            return Ok(self.cleared.member().clone());
        }
        let proposal = planned.draft.as_ref().and_then(|draft| draft.proposal.as_ref());
        let kept = proposal.and_then(|proposal| self.session.take(proposal));
        if kept.is_none()
            && !matches!(planned.operation(), Some(Operation::Settings | Operation::Destroy))
        {
            return Ok(paused(
                planned.plan,
                vec!["it has no change set that could be executed".to_owned()],
            ));
        }
        self.begin(Step::Apply, &planned, kept, snapshots).await
    }

    /// Plans the member alone, against what its upstreams really are by now. With unchanged inputs
    /// this finds the change set that was compared at the start.
    async fn check(&self) -> Result<Result<Planned, Box<MemberPlan>>> {
        let approved = self.cleared.member();
        let members =
            self.session.solve(self.graph.clone(), &[approved.name.clone()].into()).await?;
        let mut planned = match members {
            Ok(mut members) => {
                members.remove(&approved.name).context("the member was not planned")?
            }
            Err(_) if self.session.run.cancel.is_cancelled() => {
                return Ok(Err(Box::new(approved.clone())));
            }
            Err(problem) => {
                return Ok(Err(Box::new(failed(approved.clone(), problem.to_string()))));
            }
        };
        // Alone, it cannot see the edges that the order of the whole plan gave it.
        planned.plan.edges.clone_from(&approved.edges);
        Ok(compare(self.cleared, &planned.plan, &self.trusted).map(|()| planned))
    }

    async fn prepare(&self, planned: &Planned) -> Result<Vec<Snapshot>> {
        let (node, draft) = (
            &self.graph.nodes[&planned.plan.name],
            planned.draft.as_ref().context("it has no plan")?,
        );
        let spec = planned.plan.spec.as_ref().context("it has no plan")?;
        let cloud = self.session.cloud(&node.site()).await.map_err(|error| anyhow!(error))?;
        let mut snapshots = Vec::new();
        if let Some(stack) = draft.stack.as_ref().filter(|_| spec.source != Source::None) {
            let wanted = |entry: &&Entry| {
                entry.destroys_or_replaces() && self.cleared.snapshots().contains(&entry.address)
            };
            let taken = spec.entries.iter().filter(wanted).map(|entry| {
                self.session.stage(node.name(), format!("taking a snapshot of {}", entry.address));
                snapshot(&cloud, &stack.id, entry)
            });
            snapshots = join_all(taken).await.into_iter().collect::<Result<_>>()?;
        }
        // Lambda and others read their objects only during the execution.
        if let Some(proposal) = &draft.proposal {
            self.session.prepare(node, &proposal.package).await.map_err(|error| anyhow!(error))?;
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
        let stack = planned.draft.as_ref().and_then(|draft| draft.stack.as_ref());
        let stack_id =
            kept.as_ref().map(|kept| &kept.change_set.stack_id).or(stack.map(|stack| &stack.id));
        let execution = Execution {
            step,
            member: MemberPlan {
                outcome: Some(Outcome { snapshots, ..Outcome::default() }),
                ..planned.plan.clone()
            },
            stack_id: stack_id.context("there is no stack to apply to")?.clone(),
            change_set_arn: kept.as_ref().map(|kept| kept.change_set.arn.clone()),
            change_set: kept.map(|kept| kept.litter),
            outputs_before: stack.map(|stack| watch::fingerprints(stack)).unwrap_or_default(),
            unread_secrets: planned.secrets.unread.clone(),
            secret_outputs: planned.secrets.outputs.clone(),
            token: format!("stackgate-{}", unique_id()),
            started: jiff::Timestamp::now().as_second(),
            finished: false,
        };
        self.session.run.journal.begin(&execution).await?;
        watch::carry_out(self.session, execution, &planned.secrets).await
    }
}

async fn snapshot(cloud: &Cloud, stack_id: &str, entry: &Entry) -> Result<Snapshot> {
    let take = async {
        let (mut physical_id, mut logical_id) = (stack_id.to_owned(), "");
        for part in entry.address.split('/') {
            let resource = cloud
                .resources(&physical_id)
                .await?
                .into_iter()
                .find(|resource| resource.logical_id == part);
            physical_id = resource
                .and_then(|resource| resource.physical_id)
                .context("it is not in the stack")?;
            logical_id = part;
        }
        // Always a new one: a snapshot from an earlier attempt would lack what was written since.
        let name = format!("stackgate-{logical_id:.100}-{}", unique_id()).to_lowercase();
        cloud.snapshot(&entry.resource_type, &physical_id, &name).await
    };
    let id = take.await.with_context(|| {
        format!("Nothing was executed, since no snapshot of `{}` was taken", entry.address)
    })?;
    Ok(Snapshot { address: entry.address.clone(), id })
}
