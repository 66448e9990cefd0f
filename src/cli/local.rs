//! What the commands that work on a folder share: its config, a run, and the output formats.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;
use tokio_util::sync::CancellationToken;

use super::{print, wants_colour};
use crate::config::{self, Config};
use crate::engine::{Checkout, MemoryJournal, Progress, Run};
use crate::model::{Plan, Problem};
use crate::render::{self, Extent};
use crate::source;

#[derive(Clone, Copy, ValueEnum)]
pub enum OutputFormat {
    Text,
    Markdown,
    Json,
}

impl OutputFormat {
    /// Prints a plan. Only the text is cut down to `extent`.
    pub fn print(self, plan: &Plan, extent: Extent) -> Result<()> {
        print(&match self {
            Self::Text => render::text(plan, extent, wants_colour()),
            Self::Markdown => render::markdown(plan),
            Self::Json => format!("{:#}", render::json::plan(plan)),
        })
    }
}

/// Opens a folder and loads its config. The inner error is the plan to show for a config that is
/// missing or broken.
pub fn tree(dir: &Path) -> Result<Result<Checkout, Plan>> {
    let files = source::working_tree(dir)?;
    let missing = || {
        let message = format!("There is none in `{}`. `stackgate init` writes one.", dir.display());
        vec![Problem::error(message).in_file(config::FILE)]
    };
    let config = Config::load(&*files).and_then(|config| config.ok_or_else(missing));
    Ok(config
        .map(|config| Checkout { files, config: Arc::new(config), limits: BTreeMap::new() })
        .map_err(Plan::broken))
}

/// A run that the first Ctrl-C or SIGTERM cancels, so that it still cleans up. The second ends it.
pub fn run(progress: Progress) -> Result<Run> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let cancel = CancellationToken::new();
    let token = cancel.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if token.is_cancelled() {
                std::process::exit(130);
            }
            eprintln!("Cancelling and cleaning up. Interrupt again to stop at once.");
            token.cancel();
        }
    });
    let session = format!("cli-{}", std::env::var("USER").unwrap_or_default());
    Ok(Run { session, journal: Arc::new(MemoryJournal::default()), progress, cancel })
}
