//! `stackgate init` and `stackgate schema`.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Exit, print};
use crate::config::{self, Config};
use crate::setup::init::ConfigDraft;
use crate::{render, source};

#[derive(clap::Args)]
pub struct InitArgs {
    /// The repository's root
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn run(args: &InitArgs) -> Result<Exit> {
    let (files, path) = (source::working_tree(&args.dir)?, args.dir.join(config::FILE));
    ensure!(
        matches!(Config::load(&*files), Ok(None)),
        "{} already has a config, which is never overwritten; `stackgate check` tests it",
        args.dir.display()
    );
    let draft = ConfigDraft::of(&*files)?;
    std::fs::File::create_new(&path)
        .and_then(|mut file| file.write_all(draft.to_string().as_bytes()))
        .with_context(|| format!("writing {}", path.display()))?;

    let mut report = match draft.component_count() {
        0 => format!("Wrote {} without components: no usable template was found.\n", config::FILE),
        1 => format!("Wrote {} with 1 component.\n", config::FILE),
        count => format!("Wrote {} with {count} components.\n", config::FILE),
    };
    let problems = Config::load(&*files).err().unwrap_or_default();
    let problems: Vec<_> = problems.iter().map(ToString::to_string).collect();
    for (heading, lines) in [
        ("Left out", &draft.left_out),
        (
            "Values still needed (a deployed stack keeps the parameters that it has)",
            &draft.needed(),
        ),
        ("To fix", &problems),
    ] {
        if !lines.is_empty() {
            writeln!(report, "\n{heading}:")?;
        }
        for line in lines {
            writeln!(report, "  {}", render::plain(line))?;
        }
    }
    report.push_str(
        "\nNext: make each `stack` the deployed stack's name, and run `stackgate check`.",
    );
    print(&report)?;
    Ok(Exit::Done)
}

pub fn schema() -> Result<Exit> {
    print(config::SCHEMA)?;
    Ok(Exit::Done)
}
