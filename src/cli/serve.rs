//! `stackgate serve`

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use crate::server::{self, Settings, logging};

#[derive(clap::Args)]
#[command(after_help = "\
Without a file, set STACKGATE_GITHUB_APP_ID, STACKGATE_GITHUB_PRIVATE_KEY_FILE,
STACKGATE_GITHUB_WEBHOOK_SECRET and STACKGATE_REPOSITORIES. docs/operations.md lists every setting.")]
pub struct ServeArgs {
    /// The server's settings; STACKGATE_* variables win over them
    #[arg(long, value_name = "FILE", env = "STACKGATE_CONFIG")]
    config: Option<PathBuf>,
}

pub async fn run(args: ServeArgs) -> Result<Exit> {
    let settings = Settings::load(args.config.as_deref())?;
    logging::start(settings.log_level, settings.log_format)?;
    server::serve(settings).await?;
    Ok(Exit::Done)
}
