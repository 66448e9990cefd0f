//! The end of an apply, and of a job that keeps failing.

use std::collections::BTreeSet;

use anyhow::Result;
use tracing::warn;

use super::apply::stacks;
use super::apply_reply::{done, line, report};
use super::reply::Reply;
use super::standing::PLAN;
use super::{Bot, Job, JobResult, Session, is_github_outage, route};
use crate::engine::{Execution, Journal, Step};
use crate::gate::Stage;
use crate::github::StatusState;
use crate::model::{Failure, MemberPlan, Operation, Outcome, Receipt, StackKey, Status};
use crate::store::{ApplyEnd, ApplyRecord, AuditEntry, ClaimKind, Class, LatestPlan};

impl Session<'_> {
    pub async fn finish_apply(&mut self, record: ApplyRecord, end: ApplyEnd) -> Result<JobResult> {
        self.state.outdated = false;
        self.take_in(record, &end).await?;
        // An apply can be long: its comments, the pull request and its branches may all have moved.
        *self = Self::open(self.bot, self.job, self.key.number).await?;
        self.catch_up().await?;
        self.release_locks_if_closed().await?;
        let commits = self.commits().await?;
        let standing = self.publish(&commits).await?;
        let reply = report(&end, &standing);
        let remind = standing.owes_apply() && !reply.mentions("`/apply");
        self.reply(reply.then(remind.then_some("It is merged, so the rest needs an `/apply`.")))
            .await?;
        Ok(done(&end))
    }

    /// Stores what an apply did. It asks nothing of GitHub.
    async fn take_in(&mut self, record: ApplyRecord, end: &ApplyEnd) -> Result<()> {
        let audit: Vec<_> = end.members.iter().map(|member| audit(&record, member)).collect();
        let record = ApplyRecord { end: Some(end.clone()), ..record };
        self.bot.store.save_apply(&self.job.lease, self.key, &record, &audit).await?;
        Receipt::add_all(&mut self.state.receipts, &end.members);
        let mut executed = BTreeSet::new();
        for member in &end.members {
            if let Some(outcome) = member.outcome() {
                self.remember(member, outcome);
                executed.extend(outcome.executed.then(|| member.stack.clone()));
            }
            if let Some(latest) = &mut self.latest {
                latest.plan.put(member.clone());
            }
        }
        let mut plan = std::mem::take(&mut self.state.applying);
        if !executed.is_empty() {
            plan.extend(end.members.iter().map(|member| member.name.clone()));
            self.state.selected.extend(plan);
        }
        self.state.executed.extend(executed.iter().cloned());
        self.save_plan().await?;
        self.settle_claims(&record, end, &executed).await
    }

    fn remember(&mut self, member: &MemberPlan, outcome: &Outcome) {
        let operation = member.spec().map(|spec| spec.operation);
        if outcome.executed && matches!(operation, Some(Operation::Create | Operation::Recreate)) {
            self.state.created.extend(outcome.stack_id.clone());
        }
    }

    async fn settle_claims(
        &self,
        record: &ApplyRecord,
        end: &ApplyEnd,
        executed: &BTreeSet<StackKey>,
    ) -> Result<()> {
        let (locks, holder) = (&self.bot.locks, self.holder());
        for stack in &(&stacks(&record.authorization) - &self.state.executed) {
            locks.release(&self.job.lease, stack, ClaimKind::Lock, &holder).await?;
        }
        for stack in executed {
            locks.mark(&self.job.lease, stack, ClaimKind::Applied, &holder).await?;
        }
        let applied = end.members.iter().filter(|member| member.status() == Status::Applied);
        let applied: BTreeSet<_> = applied.map(|member| member.stack.clone()).collect();
        for claim in locks.claims_on(&applied).await? {
            if claim.kind == ClaimKind::Diverged {
                locks.release(&self.job.lease, &claim.stack, claim.kind, &claim.holder).await?;
            }
        }
        self.bot.refresh_others(self.job, &holder, executed).await
    }
}

/// It uses neither git nor AWS, since either may be what is failing.
pub async fn give_up(bot: &Bot, job: &Job, number: i64, error: &str) -> Result<()> {
    let mut session = Session::open(bot, job, number).await?;
    let class = route(&job.event).map(|route| route.class);
    let (shown, next, members) = match bot.store.apply_record(&job.lease.job).await? {
        Some(mut record) => {
            let end = match record.end.take() {
                Some(end) => end,
                None => abandoned(bot.store.journal(&job.lease).executions().await?),
            };
            // What is deployed is in doubt, so the next `/apply` plans first.
            session.state.outdated = true;
            session.take_in(record, &end).await?;
            let shown = match session.pull.is_merged() {
                true => session.show_not_applied(error).await,
                false => session.set_apply_status(StatusState::Error, error).await,
            };
            (shown, "Say `/plan` to see what is deployed now, then `/apply` to go on.", end.members)
        }
        None if session.stage() == Stage::Closed => {
            (Ok(()), "If this pull request still holds locks, `/unlock` releases them.", Vec::new())
        }
        None if class == Some(Class::Plan) => {
            let head = &session.pull.head.sha;
            let shown = session.set_status(head, PLAN, StatusState::Error, error).await;
            (shown, "Say `/plan` to try again.", Vec::new())
        }
        None if class == Some(Class::Apply) => {
            let settled = |it: &LatestPlan| it.plan.members.iter().all(MemberPlan::is_settled);
            let owed = session.is_merging() && !session.current().is_some_and(settled);
            let shown = if owed { session.show_not_applied(error).await } else { Ok(()) };
            (shown, "Nothing was applied. Once the cause is fixed, say `/apply`.", Vec::new())
        }
        None if route::command(&job.event).is_some() => {
            (Ok(()), "Once the cause is fixed, repeat the command.", Vec::new())
        }
        None => (Ok(()), "Once the cause is fixed, say `/plan`.", Vec::new()),
    };
    let first = format!("stackgate has given up after several attempts: {error}");
    session.reply(Reply::new(first).list(members.iter().map(line)).then(Some(next))).await?;
    match shown {
        // The status may be green still, so it is worth waiting for. The reply is not repeated.
        Err(error) if session.pull.is_merged() && is_github_outage(&error) => return Err(error),
        Err(error) => warn!("Could not set the status of a job that keeps failing: {error:#}"),
        Ok(()) => {}
    }
    Ok(())
}

fn abandoned(mut executions: Vec<Execution>) -> ApplyEnd {
    executions
        .sort_by_key(|execution| (execution.member.name.clone(), execution.step != Step::Apply));
    executions.dedup_by_key(|execution| execution.member.name.clone());
    let member = |execution: Execution| {
        if execution.finished && execution.step == Step::Apply {
            return execution.member;
        }
        let reason = "stackgate stopped watching it, so it may still be running".to_owned();
        let outcome = Outcome {
            executed: true,
            stack_id: Some(execution.stack_id),
            failure: Some(Failure { address: None, reason, stack_status: None }),
            ..Outcome::default()
        };
        execution.member.finished(outcome)
    };
    ApplyEnd { members: executions.into_iter().map(member).collect(), ..ApplyEnd::default() }
}

fn audit(record: &ApplyRecord, member: &MemberPlan) -> AuditEntry {
    let action = match member.status() {
        Status::Applied => "applied",
        Status::Failed => "failed to apply",
        Status::Paused => "paused",
        Status::Blocked | Status::Planned | Status::Checked => "did not apply",
    };
    let snapshots = member.outcome().into_iter().flat_map(|outcome| &outcome.snapshots);
    let snapshots: Vec<_> = snapshots.map(|it| format!(", snapshot {}", it.id)).collect();
    AuditEntry::new(&record.login, action).of(&member.name, member.digest()).noting(format!(
        "commit {}{}",
        record.commit,
        snapshots.concat()
    ))
}
