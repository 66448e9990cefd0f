//! `stackgate completions`

use anyhow::Result;
use clap_complete::Shell;

use super::{Exit, print};

#[derive(clap::Args)]
#[command(after_help = "For bash, add `source <(stackgate completions bash)` to ~/.bashrc.")]
pub struct CompletionsArgs {
    #[arg(value_enum)]
    shell: Shell,
}

pub fn run(args: &CompletionsArgs, mut command: clap::Command) -> Result<Exit> {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(args.shell, &mut command, name, &mut script);
    print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Done)
}
