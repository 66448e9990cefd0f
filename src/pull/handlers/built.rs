//! The end of a workflow run, which may be a build that pull requests wait for.

use anyhow::Result;

use super::{canceller, merge, plan};
use crate::files::file_name;
use crate::github::{EndedRun, WorkflowRun};
use crate::model::{CommitSha, Login};
use crate::pull::lag::{LagWait, ReadLag};
use crate::pull::publish::refresh;
use crate::pull::{JobContext, JobResult, PullRequest, builds};
use crate::store::JobKind;

/// Queues a job for each pull request that plans this commit with a build of this workflow. The
/// event does not name them for a fork or a merge. It asks GitHub nothing until one is found, since
/// most runs are no builds.
pub async fn announce(
    cx: &JobContext,
    commit: &CommitSha,
    workflow: &str,
    run: Option<&EndedRun>,
) -> Result<JobResult> {
    let mut watching = cx.store.pulls_watching(cx.job.repository.id, commit).await?;
    watching.retain(|(_, state)| state.watched.workflows.contains(workflow));
    if let Some(run) = run.filter(|_| !watching.is_empty()) {
        await_listing(cx, commit, workflow, run).await?;
    }
    for (number, state) in watching {
        cx.host.later(cx, JobKind::Built { number, closed: state.closed }).await?;
    }
    Ok(JobResult::Noted)
}

/// Waits until the run is listed as ended. A job that found it running would wait for this event.
async fn await_listing(
    cx: &JobContext,
    commit: &CommitSha,
    workflow: &str,
    ended: &EndedRun,
) -> Result<()> {
    let has_ended = |run: &WorkflowRun| {
        let is_over = run.status.as_deref() == Some("completed");
        run.id == ended.id && (run.run_attempt, is_over) >= (ended.run_attempt, true)
    };
    let mut wait = LagWait::new(cx);
    loop {
        let runs = cx.client.runs_of(file_name(workflow), commit, &ended.event).await?;
        let lags = !runs.iter().flatten().any(has_ended);
        if !wait.again(lags.then_some(ReadLag::Possible("the end of the build"))).await? {
            return Ok(());
        }
    }
}

/// Whether someone has said `/cancel` since the merge, when there was no job to hear it.
async fn is_cancelled(pull: &PullRequest<'_>) -> Result<bool> {
    let Some(merged_at) = pull.merged_at else { return Ok(false) };
    let comments = &pull.comments.listed;
    let earlier = comments.iter().filter(|it| it.created_at < merged_at).map(|it| it.id).max();
    Ok(canceller(&pull.cx.client, comments, earlier.unwrap_or(0)).await?.is_some())
}

/// Plans an open pull request again, or goes on with a merge that was waiting for its build.
pub async fn built(pull: &mut PullRequest<'_>, by: Option<&Login>) -> Result<JobResult> {
    let is_unplanned = pull.stored.latest().is_some_and(|latest| latest.plan.members.is_empty());
    let is_waiting = is_unplanned && builds::was_lacking(pull) && !is_cancelled(pull).await?;
    match by {
        _ if pull.is_open() => plan::replan(pull).await,
        // An attempt that stopped half way has made a plan, or is making one.
        Some(by)
            if is_waiting || pull.stored.state().watched.is_resumed_by(&pull.cx.permit.job) =>
        {
            pull.stored.resume_merge(&pull.cx.permit.job).await?;
            merge::merged(pull, by).await
        }
        Some(_) | None => refresh(pull).await,
    }
}
