//! What the commands that work on a folder share: its config, a run, and the output formats.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;

use super::{note, output, print, wants_colour};
use crate::config::{self, Config};
use crate::engine::{Base, Checkout, MemoryJournal, Progress, Run, RunOrigin};
use crate::model::{Plan, Problem, Starter};
use crate::render::{self, Extent};
use crate::server::{Stop, StopSignals};
use crate::{package, source};

/// A changed file that is larger is not read to see whether it is a saved plan.
const SAVED_PLAN_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, ValueEnum)]
pub enum OutputFormat {
    Text,
    Markdown,
    Json,
}

impl OutputFormat {
    /// Prints a plan. Only the text is cut down to `extent`.
    pub fn print(self, plan: &Plan, extent: Extent) -> Result<()> {
        print(&match self {
            Self::Text => render::text(plan, extent, wants_colour()),
            Self::Markdown => render::markdown(plan),
            Self::Json => render::json::pretty(render::json::plan(plan)),
        })
    }
}

/// Opens a folder and loads its config. The inner error is the plan to show for a config that is
/// missing or broken.
pub fn tree(dir: &Path) -> Result<Result<Checkout, Plan>> {
    let files = source::working_tree(dir)?;
    let missing = || {
        let message = format!("There is none in `{}`. `stackgate init` writes one.", dir.display());
        vec![Problem::error(message).in_file(config::FILE)]
    };
    let config = Config::load(&*files).and_then(|config| config.ok_or_else(missing));
    Ok(config.map(|config| Checkout::trusted(files, config)).map_err(Plan::broken))
}

/// Loads the merge base with a git revision, and how the folder differs from it.
pub fn base(dir: &Path, revision: &str) -> Result<Base> {
    let (files, changes) = source::working_tree_base(dir, revision)?;
    // Against a base with no usable config, every member is new.
    let config = Config::load(&*files).ok().flatten().unwrap_or_default();
    let tree = source::working_tree(dir)?;
    let is_plan = |path: &&str| {
        tree.read_up_to(path, SAVED_PLAN_BYTES).is_ok_and(|bytes| package::is_saved_plan(&bytes))
    };
    let paths = changes.paths().filter(|path| !is_plan(path)).map(str::to_owned).collect();
    Ok(Base { config: Arc::new(config), changes: Arc::new(changes.only(paths)) })
}

/// A [`run`] that shows no progress, and whose work in AWS names the folder's commit.
pub fn traced_run(dir: &Path) -> Result<Run> {
    let run = run(Arc::new(drop))?;
    Ok(Run { origin: committed(dir).unwrap_or(run.origin.clone()), ..run })
}

/// Returns `None` where the folder is in no commit, since it needs no git repository.
fn committed(dir: &Path) -> Option<RunOrigin> {
    let commit = source::checked_out(dir).ok()?;
    let mut uncommitted = Arc::unwrap_or_clone(base(dir, &commit).ok()?.changes);
    // As for git, a build's output is no change.
    uncommitted.ignored.clear();
    Some(RunOrigin {
        starter: Starter::Terminal,
        repository: None,
        commit: Some(commit.into()),
        uncommitted: Arc::new(uncommitted),
    })
}

/// A run that the first Ctrl-C or SIGTERM cancels, so that it still cleans up. The second ends it.
/// A pipe or a terminal that closes cancels it too, and counts as neither.
pub fn run(progress: Progress) -> Result<Run> {
    let (mut signals, cancel) = (StopSignals::listen()?, output::until_gone());
    let token = cancel.clone();
    tokio::spawn(async move {
        while signals.next().await == Stop::HungUp {
            token.cancel();
        }
        token.cancel();
        note("Cancelling and cleaning up. Interrupt again to stop at once.");
        while signals.next().await == Stop::HungUp {}
        std::process::exit(130);
    });
    let session = format!("cli-{}", std::env::var("USER").unwrap_or_default());
    let origin = RunOrigin { starter: Starter::Terminal, ..RunOrigin::default() };
    let journal = Arc::new(MemoryJournal::default());
    Ok(Run { session, origin, journal, progress, reuse: None, cancel })
}
