//! A commit that is too much for a job's budget, or for the process that a job runs in.
//!
//! A job that has passed its budget is run once more, and first stores a failed plan with the cause.
//! While that plan is current no job reads the commit: it counts as one with a broken config, so
//! everything that follows is refused in the usual way.

use anyhow::Result;

use super::{Command, PullRequest, Trigger, planning};
use crate::budget::{self, Overrun, Resource};
use crate::model::{Plan, Problem};

/// The error of a job that is about to read an unvetted fork outside a process for those, or the reverse.
#[derive(Debug, thiserror::Error)]
#[error("the job belongs to another worker")]
pub struct Misplaced;

/// Refuses the head if this job has just passed its budget, or lets a job that asks for a plan try
/// a refused head again.
pub async fn take_in(pull: &mut PullRequest<'_>) -> Result<()> {
    let Some(overrun) = pull.cx.overrun else {
        if asks_for_a_plan(pull.trigger) && pull.overrun().is_some() {
            pull.stored.doubt_plan();
        }
        return Ok(());
    };
    // The first two plan the default branch, which has no stand-in. The last may write no plan.
    if pull.is_merged() || pull.is_issue() || pull.trigger.runs_at_once() {
        return Err(overrun.into());
    }
    planning::store_refusal(pull, overrun).await
}

/// A push is among them because its commit may have been refused for the one before, unread.
fn asks_for_a_plan(trigger: &Trigger) -> bool {
    match trigger {
        Trigger::Pushed(_) | Trigger::Replan | Trigger::Built(_) => true,
        Trigger::Command(said) => matches!(said.command, Ok(Command::Plan(_))),
        _ => false,
    }
}

/// What the plan of a refused commit says.
pub fn problems(overrun: Overrun) -> Vec<Problem> {
    vec![Problem::error(overrun.to_string())]
}

/// Stops the job if its plan is too large to store.
pub fn require_room_for(plan: &Plan) {
    let of_members = plan.members.iter().map(|member| member.problems.len());
    budget::require(Resource::Problems, || plan.problems.len() + of_members.sum::<usize>());
    budget::require(Resource::Stored, || serde_json::to_vec(plan).map_or(0, |json| json.len()));
}
