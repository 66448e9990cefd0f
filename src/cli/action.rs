//! `stackgate action`

use anyhow::Result;
use tracing::Level;

use super::{Exit, note};
use crate::action::{self, RunReport, Runner};
use crate::pull::JobResult;
use crate::render;
use crate::server::{logging, stop_on_signal};

pub async fn run() -> Result<Exit> {
    let runner = Runner::from_env()?;
    logging::start(Level::INFO, logging::LogFormat::Text)?;
    // The runner obeys commands in a step's log, and this log quotes the pull request.
    let resume = hex::encode(rand::random::<[u8; 16]>());
    note(&format!("::stop-commands::{resume}"));
    let report = action::run(&runner, stop_on_signal()?).await;
    let report = report.unwrap_or_else(|error| RunReport::failure(&error));
    note(&format!("{}\n::{resume}::", render::plain(&report.headline())));
    report.deliver(&runner)?;
    Ok(match report.done {
        None | Some(JobResult::Noted | JobResult::Planned | JobResult::Applied) => Exit::Done,
        Some(JobResult::Recovered) => Exit::Done,
        Some(JobResult::Failed) => Exit::Failed,
        Some(JobResult::Refused) => Exit::Refused,
        Some(JobResult::Paused) => Exit::Paused,
    })
}
