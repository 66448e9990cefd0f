//! `stackgate action`

use anyhow::Result;
use tracing::Level;

use super::Exit;
use crate::action::{self, Report, Runner};
use crate::pull::Done;
use crate::render;
use crate::server::{logging, stop_on_signal};

pub async fn run() -> Result<Exit> {
    let runner = Runner::from_env()?;
    logging::start(Level::INFO, logging::Format::Text)?;
    // The runner obeys commands in a step's log, and this log quotes the pull request.
    let resume = hex::encode(rand::random::<[u8; 16]>());
    eprintln!("::stop-commands::{resume}");
    let report = action::run(&runner, stop_on_signal()?).await;
    let report = report.unwrap_or_else(|error| Report::failure(&error));
    eprintln!("{}\n::{resume}::", render::plain(&report.headline()));
    report.deliver(&runner)?;
    Ok(match report.done {
        None | Some(Done::Noted | Done::Planned | Done::Applied) => Exit::Done,
        Some(Done::Failed) => Exit::Failed,
        Some(Done::Refused) => Exit::Refused,
        Some(Done::Paused) => Exit::Paused,
    })
}
