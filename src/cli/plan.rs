//! `stackgate plan`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::local::{self, OutputFormat};
use super::{Exit, progress, saved};
use crate::config::Config;
use crate::engine::{Base, Engine, Selection};
use crate::render::Extent;
use crate::source;

#[derive(clap::Args)]
pub struct PlanArgs {
    /// The folder that holds stackgate.yml
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Plan only what differs from the merge base with this git revision
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    #[arg(long, value_enum, default_value = "text")]
    format: OutputFormat,
    /// Save the plan, for `stackgate apply --plan`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Leave each resource's values out of the text
    #[arg(long)]
    summary: bool,
}

pub async fn run(args: PlanArgs) -> Result<Exit> {
    let plan = match local::tree(&args.dir)? {
        Err(broken) => broken,
        Ok(tree) => {
            let base = args.base.map(|revision| base(&args.dir, &revision)).transpose()?;
            let selection = Selection { base, ..Selection::default() };
            Engine::from_env()?.plan(&tree, &selection, &local::run(progress::on_stderr())?).await?
        }
    };
    args.format.print(&plan, if args.summary { Extent::Summary } else { Extent::Whole })?;
    // A failed plan is saved too, or an older one could be applied in its place.
    if let Some(path) = &args.out {
        saved::write(path, &plan)?;
    }
    Ok(if plan.failed() { Exit::Failed } else { Exit::Done })
}

fn base(dir: &Path, revision: &str) -> Result<Base> {
    let (files, changes) = source::working_tree_base(dir, revision)?;
    // Against a base with no usable config, every member is new.
    let config = Config::load(&*files).ok().flatten().unwrap_or_default();
    Ok(Base { config: Arc::new(config), changes: Arc::new(changes) })
}
