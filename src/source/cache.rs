//! A bare git repository for each remote, filled by shallow fetches of pinned commits.
//!
//! A repository belongs to one process and is never repaired or collected: after a failed fetch, or
//! once it has grown, the next fetch starts a new one. So a stale lock or half a pack is never met.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use itertools::Itertools;
use secrecy::{ExposeSecret, SecretString};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::timeout;

use super::Commit;
use super::git::{self, Git, GitObjects};
use super::outage::{GitOutage, classify};
use crate::budget::{self, spawn_blocking};

const PREFIX: &str = "stackgate-git-";
const OWNER: &str = "owner";
const FETCH_TIMEOUT: Duration = Duration::from_secs(300);
/// How often a fetch is held against the job's budget.
const FETCH_POLL: Duration = Duration::from_millis(50);
const MAX_REMOTES: usize = 32;
/// Each fetch adds a pack, and git looks through all of them.
const MAX_COMMITS: usize = 200;
/// What a repository may gain after its first fetch.
const MAX_GROWTH_BYTES: u64 = 256 << 20;
/// Listings kept in memory for each remote. A plan uses three: head, merge base and default branch.
const MAX_LISTINGS: usize = 6;

/// A listing that is kept counts against no job's budget. This is about 100,000 files.
const MAX_KEPT_LISTING_BYTES: usize = 12 << 20;

const FETCH_SETTINGS: [(&str, &str); 9] = [
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("fetch.unpackLimit", "1"),
    ("core.fsync", "none"),
    // These two keep git's own memory small, whatever the files and the number of cores.
    ("core.bigFileThreshold", "16m"),
    ("pack.threads", "2"),
    // The token is for this address alone.
    ("http.followRedirects", "false"),
    // These two also end a fetch that has outlived its process.
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "60"),
];

/// A repository to fetch from.
#[derive(Clone)]
pub struct Remote {
    /// The clone URL, without credentials.
    pub url: String,
    pub token: SecretString,
}

type Slot = Arc<tokio::sync::Mutex<Option<BareRepository>>>;

/// Bare repositories on disk, one for each remote, which hold the commits fetched so far.
pub struct GitCache {
    pub(super) root: PathBuf,
    /// By URL, the least recently used first.
    remotes: Mutex<IndexMap<String, Slot>>,
}

impl GitCache {
    /// Makes a cache under `root`, which several processes may share, and which may be the system's
    /// temporary folder.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), remotes: Mutex::default() }
    }

    /// Gets commits by their full ids, with one request for all that are not cached.
    pub async fn fetch<const N: usize>(
        &self,
        remote: &Remote,
        ids: [&str; N],
    ) -> Result<[Commit; N]> {
        require_ids(&ids)?;
        let wanted: Vec<_> = ids.iter().map(|id| id.to_ascii_lowercase()).collect();
        let mut slot = self.slot(&remote.url).lock_owned().await;
        let (root, from) = (self.root.clone(), remote.clone());
        // A task of its own, so that a superseded plan does not waste the fetch for the next one.
        let task = budget::spawn(async move {
            let mut repository = match slot.take().filter(BareRepository::has_room) {
                Some(repository) => repository,
                None => spawn_blocking(move || BareRepository::create(&root)).await??,
            };
            repository.fetch(&from, &wanted).await?;
            spawn_blocking(move || {
                let commits: Vec<_> =
                    wanted.iter().map(|id| repository.commit(id)).try_collect()?;
                repository.listings.retain(|_, commit| commit.size() <= MAX_KEPT_LISTING_BYTES);
                *slot = Some(repository);
                anyhow::Ok(commits)
            })
            .await?
        });
        let fetching = || format!("fetching {} from {}", ids.join(", "), remote.url);
        task.await?.with_context(fetching)?.try_into().map_err(|_| anyhow!("expected {N} commits"))
    }

    /// Removes the repositories that other processes left under the same root when they were killed.
    pub fn remove_abandoned(&self) {
        CacheFolder::remove_abandoned(&self.root);
    }

    fn slot(&self, url: &str) -> Slot {
        let mut remotes = self.remotes.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = remotes.shift_remove(url).unwrap_or_default();
        keep_recent(&mut remotes, url, slot, MAX_REMOTES)
    }
}

pub(super) fn require_ids(ids: &[&str]) -> Result<()> {
    for id in ids {
        let is_id = id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(is_id, "`{id}` is not a full commit id");
    }
    Ok(())
}

fn keep_recent<T: Clone>(map: &mut IndexMap<String, T>, key: &str, value: T, limit: usize) -> T {
    if map.len() == limit {
        map.shift_remove_index(0);
    }
    map.insert(key.to_owned(), value.clone());
    value
}

struct BareRepository {
    objects: Arc<GitObjects>,
    fetched: HashSet<String>,
    listings: IndexMap<String, Commit>,
    first_size: Option<u64>,
    size: u64,
}

impl BareRepository {
    fn create(root: &Path) -> Result<Self> {
        let (folder, git) = CacheFolder::with_repository(root)?;
        let objects = Arc::new(GitObjects::new(git, Some(folder)));
        let (fetched, listings) = Default::default();
        Ok(Self { objects, fetched, listings, first_size: None, size: 0 })
    }

    fn has_room(&self) -> bool {
        self.fetched.len() < MAX_COMMITS
            && self.size < self.first_size.unwrap_or_default() + MAX_GROWTH_BYTES
            // Something may have tidied the temporary folder.
            && self.size == packed_size(&self.objects.git)
    }

    async fn fetch(&mut self, remote: &Remote, ids: &[String]) -> Result<()> {
        let missing: BTreeSet<_> = ids.iter().filter(|id| !self.fetched.contains(*id)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        // The refs let the next fetch say what it has, so that only the difference is sent.
        let refs = Vec::from_iter(missing.iter().map(|id| format!("{id}:refs/fetched/{id}")));
        let mut args = vec!["--depth=1", "--", &remote.url];
        args.extend(refs.iter().map(String::as_str));
        fetch_into(&self.objects.git, &args, &remote.token).await?;
        self.fetched.extend(missing.into_iter().cloned());
        self.size = packed_size(&self.objects.git);
        self.first_size.get_or_insert(self.size);
        Ok(())
    }

    fn commit(&mut self, id: &str) -> Result<Commit> {
        let known = self.listings.shift_remove(id);
        let commit = known.map_or_else(|| Commit::load(self.objects.clone(), id), Ok)?;
        Ok(keep_recent(&mut self.listings, id, commit, MAX_LISTINGS))
    }
}

/// The bytes of a bare repository's packs, with any that is still arriving.
fn packed_size(git: &Git) -> u64 {
    let (Git::Isolated(folder) | Git::Checkout(folder)) = git;
    let packs = fs::read_dir(folder.join("objects/pack")).into_iter().flatten().flatten();
    packs.filter_map(|pack| pack.metadata().ok()).map(|about| about.len()).sum()
}

/// Runs `git fetch` with these arguments, within the time limit and the job's budget.
pub(super) async fn fetch_into(git: &Git, args: &[&str], token: &SecretString) -> Result<()> {
    let mut command = Command::from(git.command(&["fetch", "--quiet", "--no-tags"]));
    configure(command.args(args).kill_on_drop(true), token);
    let mut counted = packed_size(git);
    let mut fetch = std::pin::pin!(timeout(FETCH_TIMEOUT, command.output()));
    let output = loop {
        let ended = timeout(FETCH_POLL, &mut fetch).await;
        let size = packed_size(git).max(counted);
        budget::fetched(size - counted);
        counted = size;
        if let Ok(output) = ended {
            break output;
        }
    };
    let output = output.map_err(|_| {
        GitOutage(format!("git took more than {} seconds", FETCH_TIMEOUT.as_secs()))
    })?;
    let output = output.context(git::NOT_STARTED)?;
    git::succeeded("fetch", &output).map_err(|error| classify(error, &output.stderr))
}

/// Settings go in the environment, because anyone on the machine can read arguments.
fn configure(command: &mut Command, token: &SecretString) {
    let login = BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose_secret()));
    let header = format!("Authorization: Basic {login}");
    let settings = FETCH_SETTINGS.into_iter().chain([("http.extraHeader", header.as_str())]);
    command.env("GIT_CONFIG_COUNT", (FETCH_SETTINGS.len() + 1).to_string());
    for (index, (key, value)) in settings.enumerate() {
        command.env(format!("GIT_CONFIG_KEY_{index}"), key);
        command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
    }
}

/// A private folder that is removed when dropped, or by the next process if this one is killed.
pub struct CacheFolder {
    dir: TempDir,
    _lock: File,
}

impl CacheFolder {
    /// Makes a folder under `root` that holds an empty bare repository.
    pub(super) fn with_repository(root: &Path) -> Result<(Self, Git)> {
        let folder = Self::create(root)
            .with_context(|| format!("making a git cache in {}", root.display()))?;
        let git = Git::Isolated(folder.dir.path().to_owned());
        git.run(&["init", "--quiet", "--bare", "--template="])?;
        Ok((folder, git))
    }

    fn create(root: &Path) -> Result<Self> {
        fs::create_dir_all(root)?;
        Self::remove_abandoned(root);
        let private = fs::Permissions::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(root)?;
        let mut lock = File::create(dir.path().join(OWNER))?;
        lock.lock()?;
        // Written only once the lock is held, so that a folder being made is not seen as abandoned.
        write!(lock, "{}", std::process::id())?;
        Ok(Self { dir, _lock: lock })
    }

    fn remove_abandoned(root: &Path) {
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        for entry in entries.filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX)) {
            // Whatever is left is tried again next time.
            if let Ok(owner) = File::open(entry.path().join(OWNER))
                && owner.metadata().is_ok_and(|about| about.len() > 0)
                && owner.try_lock().is_ok()
                && let Err(error) = fs::remove_dir_all(entry.path())
            {
                tracing::warn!("Cannot remove {}: {error}", entry.path().display());
            }
        }
    }
}
