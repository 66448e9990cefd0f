//! `stackgate apply`

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;

use super::local::{self, OutputFormat};
use super::scope::{self, Credentials, Only};
use super::{Exit, confirm, note, progress, saved};
use crate::config::ALL;
use crate::engine::{ApplyOutcome, Checkout, Engine, Run};
use crate::gate::{Authorization, authorize_saved};
use crate::model::{MemberName, MemberPlan, Plan, Status};
use crate::render::{self, Extent, plain};

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// The folder that holds stackgate.yml
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Apply this file from `stackgate plan --out`, without asking
    #[arg(long, value_name = "FILE", conflicts_with_all = ["only", "base"])]
    plan: Option<PathBuf>,
    #[command(flatten)]
    only: Only,
    /// Plan only what differs from the merge base with this git revision
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Apply the plan without asking
    #[arg(long, short)]
    yes: bool,
    /// Also approve the destructive changes: all, or those of these members, components or environments
    #[arg(long, value_name = "NAMES", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = ALL, value_delimiter = ',')]
    destructive: Vec<String>,
    /// Also lift the plan's blocking findings: all, or those of these members, components or environments
    #[arg(long = "override", value_name = "NAMES", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = ALL, value_delimiter = ',')]
    overrides: Vec<String>,
    #[command(flatten)]
    credentials: Credentials,
    #[arg(long, value_enum, default_value = "text")]
    format: OutputFormat,
}

pub async fn run(args: ApplyArgs) -> Result<Exit> {
    let saved = args.plan.as_deref().map(saved::read).transpose()?;
    if matches!(saved, Some(None)) {
        return Ok(refuse(&[
            "The file was edited: the plan in it does not match its digest. Plan again.",
        ]));
    }
    let tree = match local::tree(&args.dir)? {
        Ok(tree) => tree,
        Err(broken) => return args.format.print(&broken, Extent::Whole).map(|()| Exit::Failed),
    };
    let apply = Apply {
        destructive: scope::named(&tree.config, "--destructive", &args.destructive)?,
        overridden: scope::named(&tree.config, "--override", &args.overrides)?,
        engine: args.credentials.engine()?,
        run: local::traced_run(&args.dir)?,
        tree,
        args,
    };
    match saved.flatten() {
        Some(plan) => apply.saved(plan).await,
        None => apply.planned_now().await,
    }
}

/// One `stackgate apply`, once its folder is open.
struct Apply {
    args: ApplyArgs,
    tree: Checkout,
    /// The members whose destructive changes are allowed.
    destructive: BTreeSet<MemberName>,
    /// The members whose findings are lifted.
    overridden: BTreeSet<MemberName>,
    engine: Engine,
    run: Run,
}

impl Apply {
    async fn saved(&self, plan: Plan) -> Result<Exit> {
        match self.authorize(&plan) {
            Ok(authorization) => self.execute(plan, &authorization, "the saved plan").await,
            Err(exit) => Ok(exit),
        }
    }

    /// Plans, shows the plan, asks, and applies it as if it had been saved.
    async fn planned_now(&self) -> Result<Exit> {
        let ApplyArgs { dir, only, base, yes, format, .. } = &self.args;
        let mut selection = only.selection(&self.tree.config)?;
        selection.base = base.as_deref().map(|revision| local::base(dir, revision)).transpose()?;
        let plan = self.engine.plan(&self.tree, &selection, &self.run_with_progress()).await?;
        if plan.failed() || plan.members.iter().all(MemberPlan::is_settled) {
            format.print(&plan, Extent::Whole)?;
            note("Nothing was applied.");
            return Ok(if plan.failed() { Exit::Failed } else { Exit::Done });
        }
        // Whoever is asked must see the plan, and a program that reads stdout wants one document.
        let is_text = matches!(format, OutputFormat::Text);
        if is_text && (*yes || !confirm::is_possible() || std::io::stdout().is_terminal()) {
            format.print(&plan, Extent::Whole)?;
        } else {
            note(render::text(&plan, Extent::Whole, false).trim_end());
        }
        match self.approve(&plan).await {
            Ok(authorization) => self.execute(plan, &authorization, "the plan above").await,
            Err(exit) if is_text => Ok(exit),
            Err(exit) => format.print(&plan, Extent::Whole).map(|()| exit),
        }
    }

    /// The gate comes first, so that nobody is asked about a plan that cannot be applied.
    async fn approve(&self, plan: &Plan) -> Result<Authorization, Exit> {
        let authorization = self.authorize(plan)?;
        if !self.args.yes {
            confirm::ask(plan, &self.run.cancel).await.map_err(|reason| refuse(&[reason]))?;
        }
        Ok(authorization)
    }

    fn authorize(&self, plan: &Plan) -> Result<Authorization, Exit> {
        authorize_saved(plan, &self.tree.config, &self.destructive, &self.overridden)
            .map_err(|why| refuse(&why))
    }

    /// Applies what the gate cleared, and prints the results. `approved` is what to call the plan.
    async fn execute(
        &self,
        mut plan: Plan,
        authorization: &Authorization,
        approved: &str,
    ) -> Result<Exit> {
        let applied =
            self.engine.apply(&self.tree, authorization, &self.run_with_progress()).await?;
        applied.members.into_iter().for_each(|member| plan.put(member));
        self.args.format.print(&plan, Extent::Results)?;
        Ok(match applied.verdict {
            ApplyOutcome::Applied => Exit::Done,
            ApplyOutcome::Paused => {
                note("Paused. Plan again, review what is left, and apply that.");
                Exit::Paused
            }
            ApplyOutcome::Failed => Exit::Failed,
            ApplyOutcome::PlanChanged => refuse(&differences(&plan, approved)),
            ApplyOutcome::PlanningFailed => {
                refuse(&differences(&plan, approved));
                Exit::Failed
            }
        })
    }

    /// Each step has spinners of its own, which are wiped before anything is printed or asked.
    fn run_with_progress(&self) -> Run {
        Run { progress: progress::on_stderr(), ..self.run.clone() }
    }
}

fn differences(plan: &Plan, approved: &str) -> Vec<String> {
    let differing = plan
        .members
        .iter()
        .filter(|member| matches!(member.status(), Status::Paused | Status::Failed));
    let reasons = differing.map(|member @ MemberPlan { name, .. }| match member.outcome() {
        Some(outcome) if !outcome.differences.is_empty() => {
            let how = outcome.differences.join("; ");
            format!("`{name}` does not match {approved}: {how}. Plan again.")
        }
        _ => format!("`{name}` could not be planned again."),
    });
    reasons.collect()
}

fn refuse(reasons: &[impl ToString]) -> Exit {
    note("Nothing was applied.");
    reasons.iter().for_each(|reason| note(&format!("- {}", plain(&reason.to_string()))));
    Exit::Refused
}
