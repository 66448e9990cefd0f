//! `stackgate doctor`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::{Exit, local, note, print};
use crate::setup::doctor::{self, Depth, Diagnosis};

#[derive(clap::Args)]
#[command(after_help = "\
Run it with the AWS credentials that the server has. For each role it plans a trial stack, which \
leaves nothing, and it uploads one small object to each artifact bucket.")]
pub struct DoctorArgs {
    /// The folder of stackgate.yml
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The server's settings, to test the App and the database too
    #[arg(long, value_name = "FILE", env = "STACKGATE_CONFIG")]
    config: Option<PathBuf>,
    /// Also create, tag, update and delete one free stack in each environment, through its roles
    #[arg(long)]
    deploy: bool,
}

pub async fn run(args: DoctorArgs) -> Result<Exit> {
    let mut depth = Depth::Plan;
    if args.deploy {
        note("Deploying a trial stack in each environment, which takes a few minutes.");
        depth = Depth::Deploy { cancel: local::run(Arc::new(drop))?.cancel };
    }
    let findings = doctor::examine(&args.dir, args.config.as_deref(), &depth).await;
    let failures = findings.iter().filter(|finding| finding.is_failure()).count();
    let lines: Vec<_> = findings.iter().map(Diagnosis::to_string).collect();
    let verdict = match failures {
        0 => "Nothing failed.".to_owned(),
        _ => format!("{failures} of {} checks failed.", findings.len()),
    };
    print(&format!("{}\n\n{verdict}", lines.join("\n")))?;
    Ok(if failures == 0 { Exit::Done } else { Exit::Failed })
}
