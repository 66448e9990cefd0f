//! The files of a folder on disk.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};

use super::Commit;
use super::git::{Git, GitObjects};
use super::tree::{FileTree, PathKind, Storage};
use crate::files::{self, Changes, Files, Stat};

/// The files under `dir`, which need not be in a git repository.
pub fn working_tree(dir: &Path) -> Result<Arc<dyn Files>> {
    Ok(Arc::new(FileTree(Disk::open(dir)?)))
}

/// The merge base of `base` and `HEAD`, with how the working tree, untracked files included,
/// differs from it. `dir` may be a folder inside the repository; paths are from `dir`.
pub fn working_tree_base(dir: &Path, base: &str) -> Result<(Arc<dyn Files>, Changes)> {
    let disk = Disk::open(dir)?;
    ensure!(disk.is_checkout(), "--base needs a git repository, and {} is in none", dir.display());
    let git = Git::Checkout(disk.root.clone());
    let id = git.run(&["merge-base", "--end-of-options", base, "HEAD"]).with_context(|| {
        format!("finding where HEAD left `{base}` (a shallow clone needs `git fetch --unshallow`)")
    })?;
    let id = id.trim();
    let mut paths: BTreeSet<_> =
        git.records(&["diff", "--name-only", "--relative", "--no-renames", "-z", id, "--"])?;
    paths.extend(git.records::<Vec<_>>(&["ls-files", "--others", "--exclude-standard", "-z"])?);
    let commit = Commit::load(Arc::new(GitObjects::new(git, None)), id)?;
    // The base's symlinks will do: one that differs here is among the paths itself.
    let mut changes = Changes::new(paths, commit.links().clone());
    changes.ignored = disk.find_ignored()?;
    Ok((commit.files(), changes))
}

/// The id of the commit that is checked out around `dir`.
pub fn checked_out(dir: &Path) -> Result<String> {
    let id = Git::Checkout(dir.to_owned()).run(&["rev-parse", "--verify", "HEAD"])?;
    Ok(id.trim().to_owned())
}

struct Disk {
    root: PathBuf,
    submodules: BTreeSet<String>,
    /// Git is asked at the first listing, which most runs never make.
    ignored: OnceLock<Result<BTreeSet<String>>>,
    tracked: OnceLock<Result<BTreeSet<String>>>,
}

impl Disk {
    fn open(dir: &Path) -> Result<Self> {
        let root = dir.canonicalize().with_context(|| format!("opening {}", dir.display()))?;
        ensure!(root.is_dir(), "{} is a file; name the folder that holds it", dir.display());
        let modules = fs::read_to_string(root.join(".gitmodules")).unwrap_or_default();
        let paths = modules.lines().filter_map(|line| line.trim().strip_prefix("path = "));
        Ok(Self {
            submodules: paths.map(str::to_owned).collect(),
            root,
            ignored: OnceLock::new(),
            tracked: OnceLock::new(),
        })
    }

    fn is_checkout(&self) -> bool {
        self.root.ancestors().any(|folder| folder.join(".git").exists())
    }

    fn find_ignored(&self) -> Result<BTreeSet<String>> {
        let git = Git::Checkout(self.root.clone());
        // Git refuses to list from inside a folder that is ignored itself.
        if !self.is_checkout() || git.run(&["check-ignore", "--quiet", "."]).is_ok() {
            return Ok(BTreeSet::new());
        }
        let args = ["ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"];
        let paths: Vec<_> = git.records(&args)?;
        Ok(paths.iter().map(|path| path.trim_end_matches('/').to_owned()).collect())
    }
}

impl Storage for Disk {
    fn kind(&self, real: &str) -> Result<Option<PathKind>> {
        // No commit has it, and it may hold a token.
        if files::file_name(real).eq_ignore_ascii_case(".git") {
            return Ok(None);
        }
        if self.submodules.contains(real) {
            return Ok(Some(PathKind::Submodule));
        }
        let path = self.root.join(real);
        let about = match path.symlink_metadata() {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(None),
            about => about?,
        };
        let executable = about.permissions().mode() & 0o100 != 0;
        Ok(if about.is_symlink() {
            Some(PathKind::Link(path.read_link()?.to_string_lossy().into_owned()))
        } else if about.is_dir() {
            Some(PathKind::Plain(Stat::Folder))
        } else {
            about.is_file().then_some(PathKind::Plain(Stat::File { size: about.len(), executable }))
        })
    }

    fn names(&self, real: &str) -> Result<Vec<String>> {
        let entries = fs::read_dir(self.root.join(real))?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn bytes(&self, real: &str) -> Result<Vec<u8>> {
        Ok(fs::read(self.root.join(real))?)
    }

    fn reader(&self, real: &str) -> Result<Box<dyn Read + '_>> {
        Ok(Box::new(fs::File::open(self.root.join(real))?))
    }

    /// Where git tracks nothing yet, any file counts that it does not ignore.
    fn is_tracked(&self, real: &str) -> Result<bool> {
        let list = || match self.is_checkout() {
            true => Git::Checkout(self.root.clone()).records(&["ls-files", "-z"]),
            false => Ok(BTreeSet::new()),
        };
        let tracked =
            self.tracked.get_or_init(list).as_ref().map_err(|error| anyhow!("{error:#}"))?;
        if !tracked.is_empty() {
            return Ok(tracked.contains(real));
        }
        let mut steps = real.match_indices('/').map(|(at, _)| &real[..at]).chain([real]);
        steps.try_fold(true, |counts, step| Ok(counts && !self.is_ignored(step)?))
    }

    fn is_ignored(&self, real: &str) -> Result<bool> {
        let ignored = self.ignored.get_or_init(|| self.find_ignored());
        Ok(ignored.as_ref().map_err(|error| anyhow!("{error:#}"))?.contains(real))
    }
}
