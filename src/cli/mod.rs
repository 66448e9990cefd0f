//! The command line: one file a command.

mod action;
mod apply;
mod audit;
mod check;
mod completions;
mod confirm;
mod db;
mod doctor;
mod drift;
mod forecast;
mod init;
mod local;
mod output;
mod plan;
mod probe;
mod progress;
mod recover;
mod saved;
mod scope;
mod serve;
mod setup;
mod status;
mod templates_out;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use output::{note, print, wants_colour};

/// Plans CloudFormation stacks on a pull request, and applies exactly what was approved.
#[derive(Parser)]
#[command(name = "stackgate", version)]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Validate the config and templates offline, and print members, parameters and edges
    Check(check::CheckArgs),
    /// Plan the working tree through change sets. Nothing is changed or left behind
    Plan(plan::PlanArgs),
    /// Plan, show the plan, ask and apply; or apply a saved plan, if its digests still match
    Apply(apply::ApplyArgs),
    /// Show each stack, its state and outputs, and the commit and pull request that last applied it
    Status(status::StatusArgs),
    /// Name the resources that a failed rollback is stuck at, and continue it
    Recover(recover::RecoverArgs),
    /// Work out offline the most that a change to one stack may do
    Forecast(forecast::ForecastArgs),
    /// Report resources that were changed by hand, and stacks that differ from the files
    Drift(drift::DriftArgs),
    /// Draft a stackgate.yml from the templates and parameter files that are there
    Init(init::InitArgs),
    /// Print the JSON Schema of stackgate.yml, for editors
    Schema,
    /// Print a script that completes commands and options in a shell
    Completions(completions::CompletionsArgs),
    /// Run the GitHub App
    Serve(serve::ServeArgs),
    /// Back up, restore or move the server's database
    Db(db::DbArgs),
    /// Print the server's audit log as JSON lines, the oldest first
    Audit(audit::AuditArgs),
    /// Handle one GitHub Actions event; action.yml runs this
    Action,
    /// Register the GitHub App, and write the server's settings
    Setup(setup::SetupArgs),
    /// Test git, the config, AWS, the App and the database, and say how to fix each failure
    Doctor(doctor::DoctorArgs),
    /// Exit with 0 if the server on this machine is ready
    Probe(probe::ProbeArgs),
    #[command(name = crate::engine::RULES_COMMAND, hide = true)]
    EvaluateRules,
    #[command(name = crate::server::JOB_COMMAND, hide = true)]
    RunJob,
}

/// How a command ends. Usage errors, code 2, are clap's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Refused = 3,
    Paused = 4,
}

/// A job's calls nest deeper than tokio's 2 MiB hold in a debug build. Only what is used is resident.
const THREAD_STACK: usize = 16 << 20;

pub fn main() -> ExitCode {
    let exit = start(Cli::parse().command).unwrap_or_else(|error| {
        note(&format!("error: {error:#}"));
        Exit::Failed
    });
    ExitCode::from(exit as u8)
}

fn start(command: CliCommand) -> Result<Exit> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if matches!(command, CliCommand::EvaluateRules | CliCommand::RunJob) {
        // The stacks of idle threads would count against its memory.
        builder.worker_threads(1);
    }
    let runtime = builder.enable_all().thread_stack_size(THREAD_STACK).build()?;
    let exit = runtime.block_on(run(command));
    // A blocking read that a dropped job left behind must not hold up the exit.
    runtime.shutdown_background();
    exit
}

async fn run(command: CliCommand) -> Result<Exit> {
    match command {
        CliCommand::Check(args) => check::run(args).await,
        CliCommand::Plan(args) => plan::run(args).await,
        CliCommand::Apply(args) => apply::run(args).await,
        CliCommand::Status(args) => status::run(args).await,
        CliCommand::Recover(args) => recover::run(args).await,
        CliCommand::Forecast(args) => forecast::run(&args),
        CliCommand::Drift(args) => drift::run(args).await,
        CliCommand::Init(args) => init::run(args).await,
        CliCommand::Schema => init::schema(),
        CliCommand::Completions(args) => completions::run(&args, Cli::command()),
        CliCommand::Serve(args) => serve::run(args).await,
        CliCommand::Db(args) => db::run(args).await,
        CliCommand::Audit(args) => audit::run(args).await,
        CliCommand::Action => action::run().await,
        CliCommand::Setup(args) => setup::run(args).await,
        CliCommand::Doctor(args) => doctor::run(args).await,
        CliCommand::Probe(args) => probe::run(args).await,
        CliCommand::RunJob => crate::server::serve_job().await.map(|()| Exit::Done),
        CliCommand::EvaluateRules => crate::engine::serve_rules().map(|()| Exit::Done),
    }
}
