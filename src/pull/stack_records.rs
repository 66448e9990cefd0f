//! What applies and drift checks record of each stack, for the repository's page. Pure.

use crate::model::deployment::{Deployment, StackState};
use crate::model::drift::{Drift, MemberDrift};
use crate::model::{MemberPlan, Operation, PullNumber, Status};
use crate::store::{ApplyRecord, StackApply, StackCheck, StackFact, StackRecord};

/// A record for each member that an apply executed.
pub fn of_apply(
    record: &ApplyRecord,
    pull: PullNumber,
    members: &[MemberPlan],
) -> Vec<StackRecord> {
    let executed = |member: &MemberPlan| {
        let outcome = member.outcome().filter(|outcome| outcome.executed)?;
        let apply = StackApply {
            pull,
            commit: record.commit.clone(),
            by: record.login.clone(),
            deletes: member.spec()?.operation == Operation::Destroy,
            status: outcome.failure.as_ref().and_then(|failure| failure.stack_status.clone()),
        };
        let kind =
            if member.status() == Status::Applied { StackFact::Applied } else { StackFact::Failed };
        Some(about(member, kind(apply)))
    };
    members.iter().filter_map(executed).collect()
}

/// A record for each member of a drift check, with what is `deployed` there.
pub fn of_check(drift: &Drift, deployed: &[Deployment]) -> Vec<StackRecord> {
    let checked = |member: &MemberDrift| {
        let deployment = deployed.iter().find(|it| it.stack == member.plan.stack);
        let check = StackCheck {
            by_hand: member.resources.iter().map(|it| it.address.clone()).collect(),
            differs: member.unapplied().is_some(),
            incomplete: member.failed(),
            absent: deployment.is_some_and(|it| it.state == StackState::NotDeployed),
            applied: deployment.and_then(|it| it.applied.clone()),
        };
        about(&member.plan, StackFact::Checked(check))
    };
    drift.members.iter().map(checked).collect()
}

fn about(member: &MemberPlan, fact: StackFact) -> StackRecord {
    let (stack, environment) = (member.stack.clone(), member.environment.clone());
    StackRecord { stack, member: member.name.clone(), environment, fact }
}
