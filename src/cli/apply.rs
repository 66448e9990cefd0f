//! `stackgate apply`

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::local::{self, OutputFormat};
use super::{Exit, progress, saved};
use crate::config::ALL;
use crate::engine::{ApplyOutcome, Engine};
use crate::gate::authorize_saved;
use crate::model::{MemberPlan, Plan, Status};
use crate::render::{Extent, plain};

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// The folder that holds stackgate.yml
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// A file from `stackgate plan --out`
    #[arg(long, value_name = "FILE")]
    plan: PathBuf,
    /// Also approve the destructive changes: all, or those of these members, components or environments
    #[arg(long, value_name = "NAMES", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = ALL, value_delimiter = ',')]
    destructive: Vec<String>,
    #[arg(long, value_enum, default_value = "text")]
    format: OutputFormat,
}

pub async fn run(args: ApplyArgs) -> Result<Exit> {
    let Some(mut plan) = saved::read(&args.plan)? else {
        return Ok(refuse(&[
            "The file was edited: the plan in it does not match its digest. Plan again.".to_owned(),
        ]));
    };
    let tree = match local::tree(&args.dir)? {
        Ok(tree) => tree,
        Err(broken) => return args.format.print(&broken, Extent::Whole).map(|()| Exit::Failed),
    };
    let mut destructive = BTreeSet::new();
    for name in &args.destructive {
        let named = tree.config.named(name);
        ensure!(
            name == ALL || !named.is_empty(),
            "`--destructive` names `{name}`, which is no stack, component or environment"
        );
        destructive.extend(named);
    }
    let authorization = match authorize_saved(&plan, &tree.config, &destructive) {
        Ok(authorization) => authorization,
        Err(reasons) => return Ok(refuse(&reasons)),
    };
    let applied = Engine::from_env()?
        .apply(&tree, &authorization, &local::run(progress::on_stderr())?)
        .await?;
    applied.members.into_iter().for_each(|member| plan.put(member));
    args.format.print(&plan, Extent::Results)?;
    Ok(match applied.verdict {
        ApplyOutcome::Applied => Exit::Done,
        ApplyOutcome::Paused => {
            eprintln!("Paused. Plan again, review what is left, and apply that.");
            Exit::Paused
        }
        ApplyOutcome::Failed => Exit::Failed,
        ApplyOutcome::PlanChanged => refuse(&differences(&plan)),
        ApplyOutcome::PlanningFailed => {
            refuse(&differences(&plan));
            Exit::Failed
        }
    })
}

fn differences(plan: &Plan) -> Vec<String> {
    let differing = plan
        .members
        .iter()
        .filter(|member| matches!(member.status(), Status::Paused | Status::Failed));
    let reasons = differing.map(|member @ MemberPlan { name, .. }| match member.outcome() {
        Some(outcome) if !outcome.differences.is_empty() => {
            let how = outcome.differences.join("; ");
            format!("`{name}` does not match the saved plan: {how}. Plan again.")
        }
        _ => format!("`{name}` could not be planned again."),
    });
    reasons.collect()
}

fn refuse(reasons: &[impl ToString]) -> Exit {
    eprintln!("Nothing was applied.");
    reasons.iter().for_each(|reason| eprintln!("- {}", plain(&reason.to_string())));
    Exit::Refused
}
