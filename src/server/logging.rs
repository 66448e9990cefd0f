//! The service's log, on stderr.

use std::io::IsTerminal;

use anyhow::Result;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

/// How log lines are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum LogFormat {
    Json,
    Text,
}

pub fn start(level: Level, format: LogFormat) -> Result<()> {
    // Below warnings the libraries log whole requests, with credentials and parameter values, so
    // the level opens up stackgate's own lines only.
    let filter =
        Targets::new().with_default(level.min(Level::WARN)).with_target("stackgate", level);
    // With no reader left on stderr, reporting a failed write there would panic.
    let lines = fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let lines = match format {
        LogFormat::Json => lines.json().flatten_event(true).with_current_span(false).boxed(),
        LogFormat::Text => {
            lines.with_target(false).with_ansi(std::io::stderr().is_terminal()).boxed()
        }
    };
    tracing_subscriber::registry().with(lines).with(filter).try_init()?;
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Ok(())
}
