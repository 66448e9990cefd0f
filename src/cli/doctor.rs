//! `stackgate doctor`

use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, print};
use crate::setup::doctor::{self, Diagnosis};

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
}

pub async fn run(args: DoctorArgs) -> Result<Exit> {
    let findings = doctor::examine(&args.dir, args.config.as_deref()).await;
    let failures = findings.iter().filter(|finding| finding.is_failure()).count();
    let lines: Vec<_> = findings.iter().map(Diagnosis::to_string).collect();
    let verdict = match failures {
        0 => "Nothing failed.".to_owned(),
        _ => format!("{failures} of {} checks failed.", findings.len()),
    };
    print(&format!("{}\n\n{verdict}", lines.join("\n")))?;
    Ok(if failures == 0 { Exit::Done } else { Exit::Failed })
}
