//! The small projects that `doctor` plans and deploys in an environment's name.

use std::sync::Arc;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, Environment};
use crate::engine::{Checkout, MemoryJournal, Run, RunOrigin};
use crate::source::working_tree;

/// The name of `doctor`'s role sessions.
pub const SESSION: &str = "doctor";

/// A project in a temporary folder.
pub struct TrialProject {
    pub tree: Checkout,
    _folder: TempDir,
}

impl TrialProject {
    /// Writes the files, and gives their one environment the account, roles and bucket of another.
    pub fn new(files: &[(&str, &str)], environment: &Environment) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        for (path, text) in files {
            std::fs::write(folder.path().join(path), text)?;
        }
        let files = working_tree(folder.path())?;
        let mut config =
            Config::load(&*files).ok().flatten().context("the trial's config is invalid")?;
        for default in config.environments.values_mut() {
            let name = default.name.clone();
            let (after, policies) = Default::default();
            *default = Arc::new(Environment { name, after, policies, ..environment.clone() });
        }
        let tree = Checkout::trusted(files, config);
        Ok(Self { tree, _folder: folder })
    }
}

/// A run that records nothing and shows no progress.
pub fn run() -> Run {
    Run {
        session: SESSION.to_owned(),
        origin: RunOrigin::default(),
        journal: Arc::new(MemoryJournal::default()),
        progress: Arc::new(drop),
        reuse: None,
        cancel: CancellationToken::new(),
    }
}
