//! `stackgate drift`

use std::path::PathBuf;

use anyhow::Result;

use super::local::{self, OutputFormat};
use super::scope::{Credentials, Only};
use super::{Exit, print, progress};
use crate::engine::Run;
use crate::model::drift::Drift;
use crate::render;

#[derive(clap::Args)]
pub struct DriftArgs {
    /// The folder that holds stackgate.yml
    #[arg(default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    only: Only,
    #[arg(long, value_enum, default_value = "text")]
    format: OutputFormat,
    /// Exit with 1 if there is drift, and not only if it could not be checked
    #[arg(long)]
    fail_on_drift: bool,
    #[command(flatten)]
    credentials: Credentials,
}

pub async fn run(args: DriftArgs) -> Result<Exit> {
    let drift = match local::tree(&args.dir)? {
        Err(broken) => Drift { problems: broken.problems, ..Drift::default() },
        Ok(tree) => {
            let environments = tree.config.environments.keys().cloned().collect();
            let selection = args.only.selection(&tree.config)?;
            let run = Run { progress: progress::on_stderr(), ..local::traced_run(&args.dir)? };
            args.credentials.engine()?.drift(&tree, &selection, &environments, &run).await?
        }
    };
    print(&match args.format {
        OutputFormat::Text => render::drift::text(&drift),
        OutputFormat::Markdown => render::drift::markdown(&drift),
        OutputFormat::Json => render::json::pretty(render::drift::json(&drift)),
    })?;
    let failed = drift.failed() || (args.fail_on_drift && drift.found());
    Ok(if failed { Exit::Failed } else { Exit::Done })
}
