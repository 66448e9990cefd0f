//! A real bare repository, driven through git's plumbing.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::files::{Change, Files};

/// Where `fast-import` puts its commits. Clients never see it.
const SCRATCH_REF: &str = "refs/scratch/import";

const CONFIG: &str = "[core]\n\tbare = true\n\tfsync = none\n\
    [uploadpack]\n\tallowAnySHA1InWant = true\n\tallowFilter = true\n\thideRefs = refs/scratch\n";

pub(super) struct Git {
    pub dir: PathBuf,
    /// A copy of the refs on disk, so that reading one starts no process.
    refs: BTreeMap<String, String>,
    commits_made: u64,
}

pub(super) struct Commit {
    pub sha: String,
    pub tree: String,
    pub parents: Vec<String>,
    pub author: String,
    pub date: String,
    pub message: String,
}

pub(super) struct TreeEntry {
    pub mode: String,
    pub kind: String,
    pub sha: String,
    pub path: String,
}

impl Git {
    pub fn init(dir: PathBuf) -> Result<Self> {
        std::fs::create_dir_all(dir.join("objects"))?;
        std::fs::create_dir_all(dir.join("refs"))?;
        std::fs::write(dir.join("HEAD"), "ref: refs/heads/main\n")?;
        std::fs::write(dir.join("config"), CONFIG)?;
        Ok(Self { dir, refs: BTreeMap::new(), commits_made: 0 })
    }

    pub fn refs(&self) -> &BTreeMap<String, String> {
        &self.refs
    }

    /// Changes what the refs are said to be, and nothing on disk.
    pub fn swap_refs(&mut self, refs: &mut BTreeMap<String, String>) {
        std::mem::swap(&mut self.refs, refs);
    }

    pub fn tip(&self, branch: &str) -> Option<String> {
        self.refs.get(&format!("refs/heads/{branch}")).cloned()
    }

    pub fn set_ref(&mut self, name: &str, sha: &str) -> Result<()> {
        self.text(&["update-ref", "--", name, sha])?;
        self.refs.insert(name.to_owned(), sha.to_owned());
        Ok(())
    }

    pub fn delete_ref(&mut self, name: &str) -> Result<()> {
        self.text(&["update-ref", "-d", "--", name])?;
        self.refs.remove(name);
        Ok(())
    }

    /// The commit that a branch, a full or short ref, or a SHA names.
    pub fn resolve(&self, name: &str) -> Option<String> {
        let known = ["", "refs/", "refs/heads/"]
            .iter()
            .find_map(|prefix| self.refs.get(&format!("{prefix}{name}")));
        known.cloned().or_else(|| {
            let commit = format!("{name}^{{commit}}");
            self.text(&["rev-parse", "--verify", "--end-of-options", &commit]).ok()
        })
    }

    /// Commits `files` on top of `parent`, and moves no branch.
    pub fn commit(&mut self, author: &str, parent: Option<&str>, files: &Files) -> Result<String> {
        // The number keeps two commits of the same content within one second apart.
        self.commits_made += 1;
        let message = format!("Change {}", self.commits_made);
        let mut stream = Vec::new();
        writeln!(stream, "commit {SCRATCH_REF}\nmark :1")?;
        writeln!(stream, "committer {author} <{author}@example.com> now")?;
        writeln!(stream, "data {}\n{message}", message.len())?;
        if let Some(parent) = parent {
            writeln!(stream, "from {parent}")?;
        }
        for (path, change) in &files.0 {
            match change {
                Change::Delete => writeln!(stream, "D {path}")?,
                Change::Write { mode, bytes } => {
                    writeln!(stream, "M {mode} inline {path}\ndata {}", bytes.len())?;
                    stream.extend(bytes);
                    stream.push(b'\n');
                }
            }
        }
        writeln!(stream, "\nget-mark :1")?;
        self.text_from(&["fast-import", "--quiet", "--force", "--date-format=now"], &stream)
    }

    pub fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let mut args = vec!["commit-tree", tree];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        self.text_from(&args, message.as_bytes())
    }

    /// The tree of a merge. Fails on a conflict.
    pub fn merged_tree(&self, ours: &str, theirs: &str) -> Result<String> {
        self.text(&["merge-tree", "--write-tree", ours, theirs]).context("the branches conflict")
    }

    /// Makes each commit that `head` has and `base` lacks again, on top of `base`. Returns the last.
    pub fn replay(&self, base: &str, head: &str) -> Result<String> {
        self.commits_between(base, head)?.iter().try_fold(base.to_owned(), |parent, commit| {
            self.commit_tree(&self.merged_tree(base, &commit.sha)?, &[&parent], &commit.message)
        })
    }

    pub fn merge_base(&self, left: &str, right: &str) -> Option<String> {
        self.text(&["merge-base", left, right]).ok()
    }

    /// The commits that `to` has and `from` lacks, oldest first.
    pub fn commits_between(&self, from: &str, to: &str) -> Result<Vec<Commit>> {
        self.log(&["--reverse", &format!("{from}..{to}")])
    }

    pub fn read_commit(&self, name: &str) -> Result<Commit> {
        self.log(&["-1", "--end-of-options", name])?.pop().context("no such commit")
    }

    fn log(&self, range: &[&str]) -> Result<Vec<Commit>> {
        let args = [&["log", "-z", "--format=%H%n%T%n%P%n%an%n%cI%n%B"], range].concat();
        let log = self.text(&args)?;
        let commits = log.split_terminator('\0').map(|record| {
            let mut lines = record.splitn(6, '\n');
            let mut next = || lines.next().unwrap_or_default().to_owned();
            Commit {
                sha: next(),
                tree: next(),
                parents: next().split_whitespace().map(str::to_owned).collect(),
                author: next(),
                date: next(),
                message: next().trim_end().to_owned(),
            }
        });
        Ok(commits.collect())
    }

    pub fn read_tree(&self, name: &str, recursive: bool) -> Result<Vec<TreeEntry>> {
        let depth: &[&str] = if recursive { &["-r", "-t"] } else { &[] };
        let listing = self.text(&[&["ls-tree", "-z"], depth, &["--", name]].concat())?;
        let entries = listing.split_terminator('\0').map(|record| {
            let mut fields = record.splitn(4, [' ', '\t']);
            let mut next = || fields.next().unwrap_or_default().to_owned();
            TreeEntry { mode: next(), kind: next(), sha: next(), path: next() }
        });
        Ok(entries.collect())
    }

    /// Writes a tree from `base` and `update-index --index-info` records.
    pub fn write_tree(&self, base: Option<&str>, records: &str) -> Result<String> {
        self.text(&["read-tree", base.unwrap_or("--empty")])?;
        self.text_from(&["update-index", "-z", "--index-info"], records.as_bytes())?;
        self.text(&["write-tree"])
    }

    pub fn write_blob(&self, bytes: &[u8]) -> Result<String> {
        self.text_from(&["hash-object", "-w", "--stdin"], bytes)
    }

    pub fn read_blob(&self, name: &str) -> Result<Vec<u8>> {
        run(git_in(&self.dir).args(["cat-file", "blob", "--end-of-options", name]), &[])
    }

    pub fn text(&self, args: &[&str]) -> Result<String> {
        self.text_from(args, &[])
    }

    fn text_from(&self, args: &[&str], input: &[u8]) -> Result<String> {
        let output = run(git_in(&self.dir).args(args), input)?;
        Ok(String::from_utf8_lossy(&output).trim_end().to_owned())
    }
}

/// A git command that the developer's own git settings do not reach.
pub(super) fn git_in(dir: &Path) -> Command {
    let mut command = Command::new("git");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("GIT_DIR", dir).env("GIT_CONFIG_NOSYSTEM", "1").env("TZ", "UTC");
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "GitHub");
        command.env(format!("GIT_{role}_EMAIL"), "noreply@example.com");
    }
    command
}

pub(super) fn run(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("starting git")?;
    let mut stdin = child.stdin.take().context("opening git's input")?;
    let output = std::thread::scope(|scope| {
        // A git that stops reading has failed, and its exit status says so.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output()
    })?;
    let arguments: Vec<_> = command.get_args().collect();
    ensure!(
        output.status.success(),
        "git {arguments:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}
