//! `stackgate recover`

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::local::{self, OutputFormat};
use super::scope::Credentials;
use super::{Exit, confirm, note, print};
use crate::gate::authorize_own_recovery;
use crate::model::recovery::{RecoveryEnd, StuckResource};
use crate::render::{Extent, plain};

#[derive(clap::Args)]
pub struct RecoverArgs {
    /// The stack whose rollback has failed, by the name that plans give it
    name: String,
    /// The folder that holds stackgate.yml
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Leave these stuck resources as they are, such as `Queue` or `Child/Table`
    #[arg(long, value_name = "ADDRESS", num_args = 1.., value_delimiter = ',')]
    skip: Vec<String>,
    /// Allow the skipping, after which those resources no longer match the template
    #[arg(long, requires = "skip")]
    destructive: bool,
    /// Continue the rollback without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    credentials: Credentials,
}

pub async fn run(args: RecoverArgs) -> Result<Exit> {
    let tree = match local::tree(&args.dir)? {
        Ok(tree) => tree,
        Err(broken) => {
            return OutputFormat::Text.print(&broken, Extent::Whole).map(|()| Exit::Failed);
        }
    };
    let (engine, run) = (args.credentials.engine()?, local::traced_run(&args.dir)?);
    let rollback = engine.failed_rollback(&tree, &args.name, None, &run);
    let rollback = run.cancel.run_until_cancelled(rollback).await.context("it was cancelled")??;
    show(&rollback.headline(), &rollback.stuck)?;

    let approve = async {
        let recovery = rollback.skipping(&args.skip)?;
        let cleared =
            authorize_own_recovery(&recovery, args.destructive).map_err(|it| it.to_string())?;
        let question = match args.skip.join(", ") {
            skip if skip.is_empty() => "Continue the rollback?".to_owned(),
            skip => format!("Continue the rollback without {skip}?"),
        };
        match (args.yes, confirm::is_possible()) {
            (true, _) => {}
            (false, true) => confirm::question(&question, &run.cancel).await?,
            (false, false) => {
                return Err("There is no terminal to ask at. Run again with `--yes`.".to_owned());
            }
        }
        Ok::<_, String>(cleared)
    };
    let cleared = match approve.await {
        Ok(cleared) => cleared,
        Err(why) => {
            note(&format!("The rollback was not continued.\n- {}", plain(&why)));
            return Ok(Exit::Refused);
        }
    };

    note("Continuing the rollback.");
    let token = run.origin.token(&BTreeSet::new());
    let end =
        run.cancel.run_until_cancelled(engine.recover(&tree, &cleared, &token, false, &run)).await;
    let end = end.context("a rollback cannot be cancelled, so it may still be running")??;
    show(&cleared.recovery().summary(&end), end.stuck())?;
    if let RecoveryEnd::StillStuck(now) = &end {
        note("Fix the cause, and run this again.");
        if let skip @ [_, ..] = now.skippable().as_slice() {
            note(&format!(
                "As a last resort, add `--skip {} --destructive`.",
                plain(&skip.join(","))
            ));
        }
    }
    Ok(if matches!(end, RecoveryEnd::Recovered(_)) { Exit::Done } else { Exit::Failed })
}

fn show(headline: &str, stuck: &[StuckResource]) -> Result<()> {
    let lines = stuck.iter().map(|resource| format!("\n  {}", plain(&resource.to_string())));
    print(&format!("{}{}", plain(headline), lines.collect::<String>()).replace('`', ""))
}
