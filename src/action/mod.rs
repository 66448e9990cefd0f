//! A pull request's flow for one GitHub Actions event, with no server.
//!
//! Each run has an empty database, plans afresh, and reads the approvals from the comments. What it
//! keeps for later runs is in git refs. Any writer can rewrite those, so they hold nothing that
//! could let an unapproved change through: see [`memory`].

mod awaited_builds;
mod cancel;
mod edits;
mod host;
mod locks;
mod memory;
mod notifications;
mod pace;
mod ref_document;
mod report;
mod run;
mod run_lock;
mod runner;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

pub use report::RunReport;
pub use runner::Runner;

use crate::github::{Client, EventKind, PullAction, StatusState};
use crate::model::{CommitSha, PullNumber};
use crate::pull::{self, APPLY, Command, JobResult, Trigger};
use crate::store::{Job, JobKind};
use cancel::ApplyComment;
use run::ActionRun;
use run_lock::RunLock;

/// Reviews are left out, since they approve nothing here.
const EVENTS: [&str; 5] =
    ["pull_request", "pull_request_target", "issue_comment", "merge_group", "workflow_run"];

/// Turns the runner's event into jobs, and does them. `cancel` has the effect of `/cancel`.
pub async fn run(runner: &Runner, cancel: CancellationToken) -> Result<RunReport> {
    anyhow::ensure!(
        EVENTS.contains(&runner.event_name.as_str()),
        "stackgate runs on {}, not on `{}`",
        EVENTS.join(", "),
        runner.event_name
    );
    let Some(job) = runner.event()?.map(Job::from) else { return Ok(RunReport::default()) };
    let client = runner.client(&job.repository)?;
    if let JobKind::GitHub(EventKind::RunEnded { head, .. }) = &job.kind {
        let mut report = RunReport::default();
        let mut waiting = waiting_for_build(&client, head).await?;
        let issues = awaited_builds::take(&client, head).await?;
        waiting.extend(issues.iter().map(|&number| (number, JobKind::Replan { number })));
        for (number, kind) in waiting {
            let on_issue = issues.contains(&number);
            let run = ActionRun::new(runner, &client, number, on_issue, cancel.clone()).await?;
            let job = Job { kind, ..job.clone() };
            report = exclusively(&run, async |_| run.handle(&job).await).await?;
        }
        return Ok(report);
    }
    let (number, trigger) = match Trigger::of(&job) {
        // An edit is left to the next run, which finds it in the comment's history.
        None | Some((_, Trigger::CommentChanged(_))) => return Ok(RunReport::default()),
        // A merge queue's run has no way into AWS, so its group gets the head's statuses.
        Some((number, Trigger::Enqueued(group))) => {
            let own = client.statuses(&client.pull(number).await?.head.sha).await?;
            let done = pull::answer_queue(&client, number, &group, &own).await?;
            return Ok(RunReport::of(done, None));
        }
        Some(found) => found,
    };
    let on_issue = matches!(&trigger, Trigger::Command(said) if said.on_issue);
    let run = &ActionRun::new(runner, &client, number, on_issue, cancel).await?;
    // GitHub gives such a run a token that cannot write, and no way into AWS.
    if runner.event_name == "pull_request" && client.pull(number).await?.is_fork() {
        return run.preview(&job).await;
    }
    let replan = Job { kind: JobKind::Replan { number }, sender: None, ..job.clone() };
    let handle = async |job: &Job| exclusively(run, async |_| run.handle(job).await).await;
    let said = match trigger {
        Trigger::Command(said) => said,
        // The event's own job knows a read that is older than the event. It plans, as no plan is kept.
        Trigger::Opened | Trigger::Pushed(_) | Trigger::Closed | Trigger::Merged(_) => {
            return handle(&job).await;
        }
        _ => return handle(&replan).await,
    };
    let is_obeyed = run.obeys(&job, &said).await?;
    // The gate decides on a plan that was made in this run, never on a stored one.
    match said.command.ok().filter(|_| is_obeyed) {
        None | Some(Command::Help | Command::Cancel) => {
            Ok(RunReport::of(run.handle(&job).await?, None))
        }
        Some(Command::Plan(_) | Command::Unlock | Command::Recover(_)) => handle(&job).await,
        Some(Command::Approve(_)) => {
            let approve = async |_: &RunLock| {
                if let Err(error) = run.vet_with(&job, said.id).await {
                    tracing::warn!("Could not read the comments: {error:#}");
                }
                run.handle(&replan).await?;
                run.handle(&job).await
            };
            exclusively(run, approve).await
        }
        Some(command @ (Command::Apply(_) | Command::Emergency(_))) => {
            let comment = ApplyComment { id: said.id, at: said.at };
            let watched = async |lock: &RunLock| {
                if matches!(command, Command::Emergency(_))
                    && let Err(error) = run.vet_with(&job, said.id).await
                {
                    tracing::warn!("Could not read the comments: {error:#}");
                }
                tokio::select! {
                    done = apply(run, lock, &replan, &job) => done,
                    never = cancel::watch(run, comment) => match never {},
                }
            };
            exclusively(run, watched).await
        }
    }
}

/// Finds the pull requests that a build of this commit is for, each with the job that it needs. The
/// event names none for a fork or a merge.
async fn waiting_for_build(
    client: &Client,
    commit: &CommitSha,
) -> Result<Vec<(PullNumber, JobKind)>> {
    let mut jobs = Vec::new();
    if let Some(landed) = client.pull_landed_as(commit).await? {
        // Once it is applied, later merges may change its stacks, so it is not planned again.
        let is_green = async |commit| {
            let shown = client.statuses(commit).await?.into_iter().find(|it| it.context == APPLY);
            anyhow::Ok(shown.is_some_and(|status| status.state == StatusState::Success))
        };
        // The commit alone may be green as the head of another pull request.
        if !(is_green(commit).await? && is_green(&landed.head.sha).await?) {
            let (number, head, action) = (landed.number, landed.head.sha, PullAction::Merged);
            let merge = EventKind::Pull { number, head, action, at: None, base: None };
            jobs.push((number, JobKind::GitHub(merge)));
        }
    }
    let open = client.open_pulls().await?.into_iter().filter(|it| it.head.sha == *commit);
    jobs.extend(open.map(|it| (it.number, JobKind::Replan { number: it.number })));
    Ok(jobs)
}

async fn apply(run: &ActionRun<'_>, lock: &RunLock, replan: &Job, job: &Job) -> Result<JobResult> {
    run.prepare(replan).await?;
    // Were a killed apply forgotten, reverting its files would hide the stack that it changed.
    if let Some(plan) = run.revertible_plan().await? {
        lock.leave(&lock.memory.after_applying(&plan)).await?;
    }
    run.handle(job).await
}

/// Does the work while no other run works on the pull request, and sends its notifications.
async fn exclusively(
    run: &ActionRun<'_>,
    work: impl AsyncFnOnce(&RunLock) -> Result<JobResult>,
) -> Result<RunReport> {
    notifications::sent_beside(run, Box::pin(in_turn(run, work))).await
}

async fn in_turn(
    run: &ActionRun<'_>,
    work: impl AsyncFnOnce(&RunLock) -> Result<JobResult>,
) -> Result<RunReport> {
    let mut lock = RunLock::take(run.client, run.key.number, run.runner.run, &run.cancel).await?;
    let done = async {
        run.recall(&lock.memory).await?;
        work(&lock).await
    };
    let done = done.await;
    let flushed = run.locks.flush().await;
    run.remember(&mut lock.memory).await?;
    let ended = lock.end().await;
    let done = done?;
    flushed.and(ended)?;
    run.await_builds().await?;
    Ok(RunReport::of(done, run.plan().await?))
}
