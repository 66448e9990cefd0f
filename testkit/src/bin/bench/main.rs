//! The benchmark that `scripts/bench` runs. `docs/performance.md` describes the method.

mod accounts;
mod cdk;
mod check;
mod commands;
mod fleet;
mod forks;
mod peers;
mod policies;
mod pushes;
mod report;
mod service;
mod uploads;

use clap::{Parser, ValueEnum};

/// Measures the program in $STACKGATE_BINARY, which `scripts/bench` builds unless it is set.
#[derive(Parser)]
struct Options {
    /// Runs only these parts
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Leaves out Sceptre, the AWS CLI and the CDK CLI
    #[arg(long)]
    no_peers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    Plan,
    Policies,
    Comment,
    Pushes,
    Accounts,
    Throttled,
    Apply,
    Cdk,
    Large,
    Forks,
    Webhooks,
    Check,
    Uploads,
}

#[tokio::main]
async fn main() {
    let options = Options::parse();
    let parts = if options.only.is_empty() { Part::value_variants() } else { &options.only };
    let peers = if options.no_peers { &[][..] } else { &peers::ALL };
    println!("{}", report::heading());
    for part in parts {
        let rows = match part {
            Part::Plan => commands::plan(peers).await,
            Part::Policies => policies::plan().await,
            Part::Comment => service::comment().await,
            Part::Pushes => pushes::rows().await,
            Part::Accounts => accounts::plan().await,
            Part::Throttled => commands::throttled().await,
            Part::Apply => commands::apply(peers).await,
            Part::Cdk => cdk::rows(!peers.is_empty()).await,
            Part::Large => service::large_repository().await,
            Part::Forks => forks::rows().await,
            Part::Webhooks => service::webhooks().await,
            Part::Check => check::rows().await,
            Part::Uploads => uploads::rows().await,
        };
        for row in rows {
            println!("{row}");
        }
    }
}
