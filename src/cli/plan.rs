//! `stackgate plan`

use std::path::PathBuf;

use anyhow::Result;

use super::local::{self, OutputFormat};
use super::scope::{Credentials, Only};
use super::templates_out::TemplateFolder;
use super::{Exit, progress, saved};
use crate::engine::{Packages, Run};
use crate::model::{Plan, Problem};
use crate::render::Extent;

#[derive(clap::Args)]
pub struct PlanArgs {
    /// The folder that holds stackgate.yml
    #[arg(default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    only: Only,
    /// Plan only what differs from the merge base with this git revision
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    #[arg(long, value_enum, default_value = "text")]
    format: OutputFormat,
    /// Save the plan, for `stackgate apply --plan`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the packaged templates to this folder, for a scanner or a cost estimator
    #[arg(long, value_name = "FOLDER")]
    templates_out: Option<PathBuf>,
    /// Leave each resource's values out of the text
    #[arg(long)]
    summary: bool,
    #[command(flatten)]
    credentials: Credentials,
}

pub async fn run(args: PlanArgs) -> Result<Exit> {
    // Whatever is there now must be neither applied in this plan's place, nor zipped with the code.
    if let Some(path) = args.out.as_ref().filter(|path| path.is_file()) {
        saved::write(path, &Plan::broken(vec![Problem::error("The plan did not finish.")]))?;
    }
    let folder = args.templates_out.as_deref().map(TemplateFolder::prepare).transpose()?;
    let (plan, packages) = match local::tree(&args.dir)? {
        Err(broken) => (broken, Packages::new()),
        Ok(tree) => {
            let mut selection = args.only.selection(&tree.config)?;
            selection.base = args.base.map(|it| local::base(&args.dir, &it)).transpose()?;
            let run = Run { progress: progress::on_stderr(), ..local::traced_run(&args.dir)? };
            args.credentials.engine()?.plan_and_package(&tree, &selection, &run).await?
        }
    };
    args.format.print(&plan, if args.summary { Extent::Summary } else { Extent::Whole })?;
    if let Some(path) = &args.out {
        saved::write(path, &plan)?;
    }
    if let Some(folder) = folder {
        folder.fill(&plan, &packages)?;
    }
    Ok(if plan.failed() { Exit::Failed } else { Exit::Done })
}
