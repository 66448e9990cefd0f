//! The bot's flow for one GitHub Actions event, with no server.
//!
//! Each run has an empty database, plans afresh, and reads the approvals from the comments. What it
//! keeps for later runs is in git refs. Any writer can rewrite those, so they hold nothing that
//! could let an unapproved change through: see [`memory`].

mod comments;
mod edits;
mod jobs;
mod locks;
mod memory;
mod queue;
mod ref_document;
mod report;
mod run_lock;
mod runner;

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub use report::RunReport;
pub use runner::Runner;

use crate::gate::Command;
use crate::github::{Event, EventKind, PullAction};
use crate::pull;
use jobs::Jobs;
use run_lock::RunLock;

/// Reviews are left out, since they approve nothing here.
const EVENTS: [&str; 4] = ["pull_request", "pull_request_target", "issue_comment", "merge_group"];

/// `cancel` has the effect of `/cancel`.
pub async fn run(runner: &Runner, cancel: CancellationToken) -> Result<RunReport> {
    anyhow::ensure!(
        EVENTS.contains(&runner.event_name.as_str()),
        "stackgate runs on {}, not on `{}`",
        EVENTS.join(", "),
        runner.event_name
    );
    let event = runner.event()?.filter(is_for_us);
    let Some((number, event)) = event.and_then(|it| Some((pull::pull_number(&it)?, it))) else {
        return Ok(RunReport::default());
    };
    let client = runner.client(&event.repository)?;
    if let EventKind::MergeGroup { head, .. } = &event.kind {
        return Ok(RunReport::of(queue::answer(&client, number, head).await?, None));
    }
    let jobs = Jobs::new(runner, &client, number, cancel).await?;
    // GitHub gives such a run a token that cannot write, and no way into AWS.
    if runner.event_name == "pull_request" && client.pull(number).await?.is_fork() {
        return jobs.preview(&event).await;
    }
    match (pull::command(&event), &event.kind) {
        (Some(command), EventKind::Comment { id, .. }) => {
            obey(&jobs, &event, *id, command.ok()).await
        }
        (_, EventKind::Pull { action: PullAction::Closed | PullAction::Merged, .. }) => {
            in_turn(&jobs, None, &event).await
        }
        _ => in_turn(&jobs, None, &planning(&event, number)).await,
    }
}

/// An edit is left to the next run, which finds it in the comment's history.
fn is_for_us(event: &Event) -> bool {
    !matches!(event.kind, EventKind::Comment { .. }) || pull::command(event).is_some()
}

/// The event that has the bot plan, whatever it has planned before.
fn planning(cause: &Event, number: i64) -> Event {
    let kind = EventKind::Rerun { head: String::new(), external_id: None, numbers: vec![number] };
    Event { kind, ..cause.clone() }
}

async fn obey(
    jobs: &Jobs<'_>,
    event: &Event,
    id: i64,
    command: Option<Command>,
) -> Result<RunReport> {
    let writes = jobs.client.permission(&event.sender.login).await?.can_write();
    // The gate decides on a plan that was made in this run, never on a stored one.
    let plan = planning(event, jobs.number);
    match command.filter(|_| writes) {
        None | Some(Command::Help | Command::Cancel) => {
            Ok(RunReport::of(jobs.run(event).await?, None))
        }
        Some(Command::Plan(_) | Command::Unlock) => in_turn(jobs, None, event).await,
        Some(Command::Approve { .. }) => in_turn(jobs, Some(&plan), event).await,
        Some(Command::Apply(_)) => {
            comments::heed_cancel(jobs, id).await;
            tokio::select! {
                report = in_turn(jobs, Some(&plan), event) => report,
                never = watch_for_cancel(jobs, id) => match never {},
            }
        }
    }
}

async fn watch_for_cancel(jobs: &Jobs<'_>, id: i64) -> std::convert::Infallible {
    let start = Instant::now();
    loop {
        pause(start).await;
        comments::heed_cancel(jobs, id).await;
    }
}

/// Handles `first` and then `event`, while no other run works on the pull request.
async fn in_turn(jobs: &Jobs<'_>, first: Option<&Event>, event: &Event) -> Result<RunReport> {
    let mut turn = RunLock::take(jobs.client, jobs.number, jobs.runner.run).await?;
    let work = async {
        jobs.recall(event, &turn.memory).await?;
        if let Some(first) = first {
            jobs.run(first).await?;
        }
        // Were a killed apply forgotten, reverting its files would hide the stack that it changed.
        if matches!(pull::command(event), Some(Ok(Command::Apply(_)))) {
            let plan = jobs.plan().await?.unwrap_or_default();
            turn.leave(&turn.memory.after_applying(&plan)).await?;
        }
        jobs.run(event).await
    };
    let done = work.await;
    let flushed = jobs.locks.flush().await;
    jobs.remember(&mut turn.memory).await?;
    let ended = turn.end().await;
    let done = done?;
    flushed.and(ended)?;
    Ok(RunReport::of(done, jobs.plan().await?))
}

/// Grows with the wait, since a workflow's token has 1,000 requests an hour.
async fn pause(since: Instant) {
    sleep((since.elapsed() / 4).clamp(Duration::from_secs(1), Duration::from_secs(30))).await;
}
