//! A pull request's flow for one GitHub Actions event, with no server.
//!
//! Each run has an empty database, plans afresh, and reads the approvals from the comments. What it
//! keeps for later runs is in git refs. Any writer can rewrite those, so they hold nothing that
//! could let an unapproved change through: see [`memory`].

mod edits;
mod host;
mod locks;
mod memory;
mod ref_document;
mod report;
mod run;
mod run_lock;
mod runner;

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub use report::RunReport;
pub use runner::Runner;

use crate::github::EventKind;
use crate::pull::{self, Command, Trigger};
use crate::store::{Class, Job, JobKind};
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
        // The event names no pull request for a fork.
        let mut report = RunReport::default();
        for pull in client.open_pulls().await?.iter().filter(|it| it.head.sha == *head) {
            let run = ActionRun::new(runner, &client, pull.number, cancel.clone()).await?;
            let replan = Job { kind: JobKind::Replan { number: pull.number }, ..job.clone() };
            report = exclusively(&run, None, &replan).await?;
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
    let run = &ActionRun::new(runner, &client, number, cancel).await?;
    // GitHub gives such a run a token that cannot write, and no way into AWS.
    if runner.event_name == "pull_request" && client.pull(number).await?.is_fork() {
        return run.preview(&job).await;
    }
    let replan = Job { kind: JobKind::Replan { number }, sender: None, ..job.clone() };
    let said = match trigger {
        Trigger::Command(said) => said,
        Trigger::Closed | Trigger::Merged(_) => return exclusively(run, None, &job).await,
        _ => return exclusively(run, None, &replan).await,
    };
    let writes = client.permission(&said.sender.actor()).await?.can_write();
    // The gate decides on a plan that was made in this run, never on a stored one.
    match said.command.ok().filter(|_| writes) {
        None | Some(Command::Help | Command::Cancel) => {
            Ok(RunReport::of(run.handle(&job).await?, None))
        }
        Some(Command::Plan(_) | Command::Unlock) => exclusively(run, None, &job).await,
        Some(Command::Approve(_)) => exclusively(run, Some(&replan), &job).await,
        Some(Command::Apply(_)) => {
            heed_cancel(run, said.id).await;
            tokio::select! {
                report = exclusively(run, Some(&replan), &job) => report,
                never = watch_for_cancel(run, said.id) => match never {},
            }
        }
    }
}

/// Does the `first` job and then the other, while no other run works on the pull request.
async fn exclusively(run: &ActionRun<'_>, first: Option<&Job>, job: &Job) -> Result<RunReport> {
    let mut lock = RunLock::take(run.client, run.key.number, run.runner.run).await?;
    let work = async {
        run.recall(&lock.memory).await?;
        if let Some(first) = first {
            run.handle(first).await?;
        }
        // Were a killed apply forgotten, reverting its files would hide the stack that it changed.
        if pull::route(job).is_some_and(|route| route.class == Class::Apply) && first.is_some() {
            let plan = run.plan().await?.unwrap_or_default();
            lock.leave(&lock.memory.after_applying(&plan)).await?;
        }
        run.handle(job).await
    };
    let done = work.await;
    let flushed = run.locks.flush().await;
    run.remember(&mut lock.memory).await?;
    let ended = lock.end().await;
    let done = done?;
    flushed.and(ended)?;
    Ok(RunReport::of(done, run.plan().await?))
}

async fn watch_for_cancel(run: &ActionRun<'_>, after: i64) -> Infallible {
    let start = Instant::now();
    loop {
        pause(start).await;
        heed_cancel(run, after).await;
    }
}

/// Cancels the run if someone with write access has said `/cancel` since the comment `after`.
async fn heed_cancel(run: &ActionRun<'_>, after: i64) {
    let search = async {
        pull::canceller(run.client, &run.client.comments(run.key.number).await?, after).await
    };
    match run.cancel.run_until_cancelled(search).await {
        Some(Ok(Some(login))) => {
            info!("Cancelled by {login}");
            run.cancel.cancel();
        }
        Some(Err(error)) => warn!("Could not look for a `/cancel`: {error:#}"),
        Some(Ok(None)) | None => {}
    }
}

/// Sleeps for longer as the wait grows, since a workflow's token has 1,000 requests an hour.
async fn pause(since: Instant) {
    sleep((since.elapsed() / 4).clamp(Duration::from_secs(1), Duration::from_secs(30))).await;
}
