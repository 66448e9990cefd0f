//! `stackgate check`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::local::{self, OutputFormat};
use super::scope::Only;
use super::{Exit, print};
use crate::engine::Engine;
use crate::graph::Restriction;
use crate::render;

#[derive(clap::Args)]
pub struct CheckArgs {
    /// The folder that holds stackgate.yml
    #[arg(default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    only: Only,
    #[arg(long, value_enum, default_value = "text")]
    format: OutputFormat,
    /// Fail on a blocking policy's findings too, although a deployed stack may have them already
    #[arg(long)]
    strict: bool,
}

pub async fn run(args: CheckArgs) -> Result<Exit> {
    let plan = match local::tree(&args.dir)? {
        Err(broken) => broken,
        Ok(mut tree) => {
            let offline = |name: &String| (name.clone(), Restriction::Offline(String::new()));
            tree.limits = tree.config.environments.keys().map(offline).collect();
            Engine::from_env()?
                .for_one_check()
                .plan(&tree, &args.only.selection(&tree.config)?, &local::run(Arc::new(drop))?)
                .await?
        }
    };
    match args.format {
        OutputFormat::Json => print(&render::json::pretty(render::json::check(&plan)))?,
        format => format.print(&plan, render::Extent::Check)?,
    }
    let is_blocked = plan.members.iter().any(|it| it.blocking_findings().next().is_some());
    let fails = plan.has_broken_rules() || (args.strict && is_blocked);
    Ok(if plan.failed() || fails { Exit::Failed } else { Exit::Done })
}
