//! Running git, and reading objects through it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Output, Stdio};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};

use crate::network::NetworkSettings;

pub const NOT_STARTED: &str = "running git, which must be installed and on the PATH";

/// About 500,000 files. A few small tree objects can describe billions.
const MAX_OUTPUT: u64 = 64 << 20;

/// What an isolated git still needs to find its helpers.
const KEPT_VARIABLES: [&str; 4] = ["PATH", "GIT_EXEC_PATH", "LD_LIBRARY_PATH", "TMPDIR"];

/// A repository to run git in.
#[derive(Debug, Clone)]
pub enum Git {
    /// A folder of someone's own checkout, where their settings, such as what to ignore, count.
    Checkout(PathBuf),
    /// A bare repository of ours. No setting, hook or credential of the machine's reaches it.
    Isolated(PathBuf),
}

impl Git {
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        match self {
            Self::Checkout(dir) => {
                command.current_dir(dir).env("GIT_OPTIONAL_LOCKS", "0");
                // Without this, a file that was only touched counts as changed.
                command.args(["-c", "diff.autoRefreshIndex=true"]);
            }
            Self::Isolated(dir) => isolate(&mut command, dir),
        }
        command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        let mut child = self.command(args).spawn().context(NOT_STARTED)?;
        let (stdout, mut bytes) = (child.stdout.take().context(NOT_STARTED)?, Vec::new());
        // Each pipe has its own reader, since git stops when either is full.
        let (read, output) = std::thread::scope(|scope| {
            let output = scope.spawn(|| child.wait_with_output());
            (stdout.take(MAX_OUTPUT + 1).read_to_end(&mut bytes), output.join())
        });
        ensure!(
            read? as u64 <= MAX_OUTPUT,
            "the repository has more than about 500,000 files, since git's listing is over {} MiB; \
             keep the stacks in a smaller one",
            MAX_OUTPUT >> 20
        );
        let Ok(output) = output else { bail!("waiting for `git {}`", args[0]) };
        succeeded(args[0], &output?)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The records of a command that was given `-z`.
    pub fn records<C: FromIterator<String>>(&self, args: &[&str]) -> Result<C> {
        Ok(self.run(args)?.split_terminator('\0').map(str::to_owned).collect())
    }
}

fn isolate(command: &mut Command, dir: &Path) {
    let kept = KEPT_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    command.env_clear().envs(kept).current_dir(dir).env("HOME", dir).envs([
        ("GIT_DIR", "."),
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_ALLOW_PROTOCOL", "https:http:file"),
    ]);
    command.envs(NetworkSettings::from_env().git_variables());
}

pub fn succeeded(name: &str, output: &Output) -> Result<()> {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let said = stderr.lines().take(5).collect::<Vec<_>>().join(" ");
    ensure!(output.status.success(), "`git {name}` failed ({}): {said}", output.status);
    Ok(())
}

/// Reads blobs through one `git cat-file`, which starts at the first read.
pub struct GitObjects {
    pub git: Git,
    reader: Mutex<Option<CatFile>>,
    /// Keeps a cache's folder until its last commit is dropped.
    _folder: Option<super::cache::CacheFolder>,
}

impl GitObjects {
    pub fn new(git: Git, folder: Option<super::cache::CacheFolder>) -> Self {
        Self { git, reader: Mutex::default(), _folder: folder }
    }

    pub fn blob(&self, id: &str) -> Result<Vec<u8>> {
        let mut slot = self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        // A reader that fails is not put back: its pipe may be in the middle of an answer.
        let mut reader = slot.take().map_or_else(|| CatFile::start(&self.git), Ok)?;
        let bytes = reader.blob(id).with_context(|| format!("git could not read object {id}"))?;
        *slot = Some(reader);
        Ok(bytes)
    }

    /// Reads a large blob through a git of its own, so that other reads need not wait for it.
    pub fn stream(&self, id: &str) -> Result<BlobStream> {
        // Below this threshold, git would hold the whole blob in its own memory.
        let mut command =
            self.git.command(&["-c", "core.bigFileThreshold=1m", "cat-file", "blob", id]);
        let mut child = command.stderr(Stdio::null()).spawn().context(NOT_STARTED)?;
        let bytes = child.stdout.take().context(NOT_STARTED)?;
        Ok(BlobStream { child, bytes })
    }
}

/// One blob. It ends in an error if git does.
pub struct BlobStream {
    child: Child,
    bytes: ChildStdout,
}

impl Read for BlobStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer)?;
        if read == 0 && !buffer.is_empty() && !self.child.wait()?.success() {
            return Err(io::Error::other("git could not read it to the end"));
        }
        Ok(read)
    }
}

impl Drop for BlobStream {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

struct CatFile {
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl CatFile {
    fn start(git: &Git) -> Result<Self> {
        let mut command = git.command(&["cat-file", "--batch"]);
        command.stdin(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().context(NOT_STARTED)?;
        let (requests, answers) =
            child.stdin.take().zip(child.stdout.take()).context(NOT_STARTED)?;
        Ok(Self { child, requests, answers: BufReader::new(answers) })
    }

    fn blob(&mut self, id: &str) -> Result<Vec<u8>> {
        self.requests.write_all(format!("{id}\n").as_bytes())?;
        let mut header = String::new();
        self.answers.read_line(&mut header)?;
        let [_, "blob", size] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("it answered `{}`", header.trim());
        };
        let mut bytes = vec![0; size.parse::<usize>()? + 1];
        self.answers.read_exact(&mut bytes)?;
        bytes.pop();
        Ok(bytes)
    }
}

impl Drop for CatFile {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
