//! `stackgate init` and `stackgate schema`.

use std::fmt::Write as _;
use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::{Exit, print};
use crate::config::{self, Config};
use crate::setup::init::{self, ConfigDraft, SceptreVariables};
use crate::{render, source};

#[derive(clap::Args)]
pub struct InitArgs {
    /// The repository's root
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Read the deployed stacks, and write their names, parameters, tags and settings. It only reads
    #[arg(long)]
    from_aws: bool,
    /// With --from-aws: a profile whose account to read; repeat it for more [default: your credentials]
    #[arg(long, value_name = "NAME", requires = "from_aws")]
    profile: Vec<String>,
    /// With --from-aws: a region to read; repeat it for more [default: your AWS settings]
    #[arg(long, value_name = "NAME", requires = "from_aws", value_delimiter = ',')]
    region: Vec<String>,
    /// For a Sceptre project: a variable, as Sceptre takes it
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    var: Vec<(String, String)>,
    /// For a Sceptre project: a file of variables, from the repository's root
    #[arg(long, value_name = "PATH")]
    var_file: Vec<String>,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub async fn run(args: InitArgs) -> Result<Exit> {
    let files = source::working_tree(&args.dir)?;
    ensure!(
        matches!(Config::load(&*files), Ok(None)),
        "{} already has a config, which is never overwritten; `stackgate check` tests it",
        args.dir.display()
    );
    let deployed = match args.from_aws {
        true => Some(init::read_accounts(&args.profile, &args.region).await?),
        false => None,
    };
    let variables = SceptreVariables { files: args.var_file, values: args.var };
    let draft = ConfigDraft::of(&files, &variables, deployed.as_deref())?;
    ensure!(create(&args.dir, config::FILE, &draft.to_string())?, "{} is in the way", config::FILE);
    let mut kept = Vec::new();
    for (path, text) in draft.companions() {
        kept.extend((!create(&args.dir, &path, &text)?).then_some(path));
    }

    let problems = Config::load(&*source::working_tree(&args.dir)?).err().unwrap_or_default();
    let mut sections = draft.sections();
    sections.push(("Already there, and not overwritten", kept));
    sections.push(("To fix", problems.iter().map(ToString::to_string).collect_vec()));
    let mut report = draft.summary() + "\n";
    for (heading, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        writeln!(report, "\n{heading}:")?;
        lines.iter().try_for_each(|line| writeln!(report, "  {}", render::plain(line)))?;
    }
    report.push_str(match draft.guesses_names() {
        true => "\nNext: make each `stack` the deployed stack's name, and run `stackgate check`.",
        false => "\nNext: run `stackgate check`, and then `stackgate plan`.",
    });
    print(&report)?;
    Ok(Exit::Done)
}

/// Writes a new file under `root`. Returns `false` where there is one already.
fn create(root: &Path, path: &str, text: &str) -> Result<bool> {
    let path = root.join(path);
    let write = || {
        // A symlink in the repository must not lead a file out of it.
        let existing = path.ancestors().skip(1).find_map(|it| it.canonicalize().ok());
        if existing.is_some_and(|it| root.canonicalize().is_ok_and(|root| !it.starts_with(root))) {
            return Err(std::io::Error::other("its folder leads outside the repository"));
        }
        path.parent().map(std::fs::create_dir_all).transpose()?;
        std::fs::File::create_new(&path)?.write_all(text.as_bytes())
    };
    match write() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        written => written.map(|()| true).with_context(|| format!("writing {}", path.display())),
    }
}

pub fn schema() -> Result<Exit> {
    print(config::SCHEMA)?;
    Ok(Exit::Done)
}
