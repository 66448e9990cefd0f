//! `stackgate status`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;

use super::scope::{Credentials, Only};
use super::{Exit, local, print};
use crate::model::deployment::Deployments;
use crate::render::{self, deployments};

#[derive(clap::Args)]
pub struct StatusArgs {
    /// The folder that holds stackgate.yml
    #[arg(default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    only: Only,
    #[arg(long, value_enum, default_value = "text")]
    format: StatusFormat,
    #[command(flatten)]
    credentials: Credentials,
}

#[derive(Clone, Copy, ValueEnum)]
enum StatusFormat {
    Text,
    Json,
}

pub async fn run(args: StatusArgs) -> Result<Exit> {
    let found = match local::tree(&args.dir)? {
        Err(broken) => Deployments { members: Vec::new(), problems: broken.problems },
        Ok(tree) => {
            let (selection, run) =
                (args.only.selection(&tree.config)?, local::run(Arc::new(drop))?);
            args.credentials.engine()?.status(&tree, &selection, &run).await?
        }
    };
    print(&match args.format {
        StatusFormat::Text => deployments::text(&found),
        StatusFormat::Json => render::json::pretty(deployments::json(&found)),
    })?;
    Ok(if found.failed() { Exit::Failed } else { Exit::Done })
}
