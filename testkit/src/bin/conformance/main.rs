//! The suite that `scripts/conformance` runs. `docs/assumptions.md` says what each probe claims.

mod aws;
mod github;
mod probe;
mod report;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;

use self::probe::Suite;

/// Probes what stackgate assumes of AWS and GitHub: the stand-ins, or else only what is named here.
#[derive(Parser)]
struct Options {
    /// The id of a sandbox account, which the keys in the environment must belong to
    #[arg(long, requires = "region")]
    account: Option<String>,
    /// The region to use in it
    #[arg(long, requires = "account")]
    region: Option<String>,
    /// A scratch repository, as OWNER/NAME, that the token in $GITHUB_TOKEN can write to
    #[arg(long)]
    repository: Option<String>,
    /// GitHub's API, such as https://HOST/api/v3
    #[arg(long, default_value = "https://api.github.com")]
    github_api: String,
    /// Runs only these probes
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let Options { account, region, repository, github_api, only } = Options::parse();
    let (aws_probes, github_probes) = (aws::probes(), github::probes());
    for name in &only {
        let known =
            aws_probes.iter().map(|it| it.name()).chain(github_probes.iter().map(|it| it.name()));
        ensure!(known.into_iter().any(|it| it == *name), "no probe is called `{name}`");
    }
    let is_real = account.is_some() || repository.is_some();
    let aws = match account.zip(region) {
        Some((account, region)) => Some(aws::Sandbox::real(account, region).await?),
        None if is_real => None,
        None => Some(aws::Sandbox::stand_in().await?),
    };
    let github = match repository {
        Some(repository) => Some(github::Scratch::real(github_api, repository).await?),
        None if is_real => None,
        None => Some(github::Scratch::stand_in()?),
    };
    let secrets = Vec::from_iter(
        aws.iter().flat_map(|it| it.secrets()).chain(github.iter().map(|it| it.token())),
    );

    let suite = Suite::new(only, is_real);
    eprintln!("Everything that this run makes is named {}-…", suite.prefix);
    let (mut rows, more) =
        tokio::join!(suite.run(aws, aws_probes), suite.run(github, github_probes));
    rows.extend(more);
    print!("{}", report::table(&rows, &secrets));
    Ok(if rows.iter().all(|row| row.passed) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
