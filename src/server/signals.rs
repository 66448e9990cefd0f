//! The signals that ask a process to stop.

use std::io::IsTerminal;

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

/// Who has asked the process to stop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// A person or a supervisor, by SIGINT or SIGTERM.
    Asked,
    /// A terminal that has closed, by SIGHUP. That often comes twice.
    HungUp,
}

/// While this exists, none of the signals ends the process.
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl StopSignals {
    pub fn listen() -> Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: (!is_under_nohup()).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    pub async fn next(&mut self) -> Stop {
        let hangup = async { self.hangup.as_mut()?.recv().await };
        tokio::select! {
            _ = self.interrupt.recv() => Stop::Asked,
            _ = self.terminate.recv() => Stop::Asked,
            Some(()) = hangup => Stop::HungUp,
        }
    }
}

/// Whether SIGHUP is ignored, which listening for it would undo. Only Linux tells; elsewhere this
/// goes by `nohup` taking stderr off the terminal.
fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    ignored.map_or_else(|| !std::io::stderr().is_terminal(), |mask| mask & 1 == 1)
}

/// Makes a token that the first of the signals cancels.
pub fn stop_on_signal() -> Result<CancellationToken> {
    let (mut signals, stopping) = (StopSignals::listen()?, CancellationToken::new());
    let stop = stopping.clone();
    tokio::spawn(async move {
        signals.next().await;
        info!("Stopping");
        stop.cancel();
    });
    Ok(stopping)
}
