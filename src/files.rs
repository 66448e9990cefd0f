//! A repository's files, as the pure code sees them. `source` supplies them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Read};
use std::ops::Bound;
use std::sync::Arc;

/// The most that is read whole, or packaged as one file: just above what Lambda takes.
pub const MAX_FILE_BYTES: u64 = 256 << 20;
/// The most symlinks that one path may go through, as on Linux.
const MAX_LINKS: usize = 40;
/// The longest path that a file may name, as on Linux.
pub const MAX_PATH_BYTES: usize = 4096;

/// One version of a repository's files. Paths are from its root, with `/`, and neither a path nor a
/// symlink can leave the root. Calls may block.
pub trait Files: Send + Sync {
    fn read(&self, path: &str) -> Result<Arc<[u8]>, FileError>;

    /// Reads a file of any size, a piece at a time.
    fn open(&self, path: &str) -> Result<Box<dyn Read + '_>, FileError> {
        Ok(Box::new(Cursor::new(self.read(path)?)))
    }

    /// What is at a path, after symlinks, without reading it.
    fn stat(&self, path: &str) -> Result<Stat, FileError>;

    /// Every file under a folder, at any depth, sorted. The root is `""`. A submodule or a symlink
    /// that leads nowhere is listed too, so that reading it names the trouble.
    fn list(&self, folder: &str) -> Result<Vec<String>, FileError>;

    /// As [`Self::list`], with what git ignores.
    fn list_all(&self, folder: &str) -> Result<Vec<String>, FileError> {
        self.list(folder)
    }

    /// Where a path leads, after symlinks.
    fn real_path(&self, path: &str) -> Result<String, FileError> {
        Ok(path.to_owned())
    }

    /// A name for a file's content, where one is known without reading it. Caches use it as a key.
    fn content_id(&self, path: &str) -> Option<String>;

    /// Whether git tracks a file. Only a working tree has others.
    fn is_tracked(&self, _path: &str) -> Result<bool, FileError> {
        Ok(true)
    }

    /// Refuses a file of more than `limit` bytes without reading it.
    fn read_up_to(&self, path: &str, limit: u64) -> Result<Arc<[u8]>, FileError> {
        match self.stat(path) {
            Ok(Stat::File { size, .. }) if size > limit => Err(FileError::unreadable(
                path,
                format!("it has {size} bytes, and the limit is {limit}; make it smaller"),
            )),
            _ => self.read(path),
        }
    }
}

/// What is at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stat {
    File { size: u64, executable: bool },
    Folder,
}

/// Why a file could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    #[error("`{0}` does not exist")]
    Missing(String),
    #[error("`{path}` cannot be read: {reason}")]
    Unreadable { path: String, reason: String },
}

impl FileError {
    pub fn unreadable(path: &str, reason: impl ToString) -> Self {
        Self::Unreadable { path: path.to_owned(), reason: reason.to_string() }
    }

    /// The error for a file of more than [`MAX_FILE_BYTES`].
    pub fn too_large(path: &str) -> Self {
        let limit = MAX_FILE_BYTES >> 20;
        Self::unreadable(path, format!("it is larger than {limit} MiB; make it smaller"))
    }
}

/// The folder that holds a path.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub fn child(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// Whether a path is a folder other than the root, or is under it.
pub fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Turns a path that someone wrote, relative to `folder`, into one from the root.
pub fn join(folder: &str, written: &str) -> Result<String, FileError> {
    if written.len() > MAX_PATH_BYTES {
        let start = format!("{}…", &written[..written.floor_char_boundary(60)]);
        let reason = format!("it is longer than {MAX_PATH_BYTES} bytes; write a shorter path");
        return Err(FileError::unreadable(&start, reason));
    }
    let path = written.replace('\\', "/");
    if path.starts_with('/') || path.get(1..3) == Some(":/") {
        return Err(FileError::unreadable(written, "it is absolute; write a relative path"));
    }
    resolve(&child(folder, &path), |_| Ok(None))
}

/// Follows `..` and symlinks. `link` is asked about each step of the way, in order, and gives the
/// target where that step is a symlink.
pub fn resolve(
    path: &str,
    mut link: impl FnMut(&str) -> Result<Option<String>, FileError>,
) -> Result<String, FileError> {
    let steps = |path: &str| path.rsplit('/').map(str::to_owned).collect::<Vec<_>>();
    let outside = || FileError::unreadable(path, "it leads outside the repository");
    if path.starts_with('/') {
        return Err(outside());
    }
    let (mut real, mut ahead, mut links) = (String::new(), steps(path), 0);
    while let Some(step) = ahead.pop() {
        match step.as_str() {
            "" | "." => {}
            ".." if real.is_empty() => return Err(outside()),
            ".." => real.truncate(parent(&real).len()),
            name => {
                let next = child(&real, name);
                match link(&next)? {
                    None => real = next,
                    Some(target) if target.starts_with('/') => return Err(outside()),
                    Some(_) if links == MAX_LINKS => {
                        let why = format!(
                            "its symlinks form a loop, or are more than {MAX_LINKS}; link to the \
                             file itself"
                        );
                        return Err(FileError::unreadable(path, why));
                    }
                    Some(target) => {
                        links += 1;
                        ahead.extend(steps(&target));
                    }
                }
            }
        }
    }
    Ok(real)
}

/// What differs between two versions of a repository.
#[derive(Debug, Clone, Default)]
pub struct Changes {
    paths: BTreeSet<String>,
    links: BTreeMap<String, String>,
    /// Files and folders that git ignores. No commit has them, so one that is used by name differs,
    /// but the folder around it does not.
    pub ignored: BTreeSet<String>,
    /// Folders that are built, each with those of its sources that differ.
    built: BTreeMap<String, BTreeSet<String>>,
}

impl Changes {
    /// `links` has the target of each symlink of the newer version.
    pub fn new(paths: BTreeSet<String>, links: BTreeMap<String, String>) -> Self {
        Self { paths, links, ..Self::default() }
    }

    /// Makes all that is in a built folder differ wherever one of its sources does.
    pub fn with_build(mut self, folder: &str, is_source: impl Fn(&str) -> bool) -> Self {
        let sources = self.paths.iter().filter(|path| is_source(path)).cloned();
        self.built.entry(folder.to_owned()).or_default().extend(sources);
        self
    }

    /// The same version, as if exactly these paths differed.
    pub fn only(self, paths: BTreeSet<String>) -> Self {
        Self { paths, ..self }
    }

    /// Whether the file, anything under the folder, or the target of a symlink there differs.
    pub fn touches(&self, path: &str) -> bool {
        !self.affecting(path).is_empty()
    }

    /// The differing paths that [`Self::touches`] goes by.
    pub fn affecting(&self, path: &str) -> BTreeSet<&str> {
        let (mut waiting, mut seen, mut found) = (vec![path], BTreeSet::new(), BTreeSet::new());
        while let Some(path) = waiting.pop() {
            let real = resolve(path, |step| {
                found.extend(self.paths.get(step).or(self.ignored.get(step)).map(String::as_str));
                found.extend(self.built.get(step).into_iter().flatten().map(String::as_str));
                Ok(self.links.get(step).cloned())
            });
            let Ok(real) = real else { continue };
            let inside = child(&real, "");
            let from = (Bound::Included(inside.as_str()), Bound::Unbounded);
            let paths = self.paths.range::<str, _>(from).map(String::as_str);
            found.extend(paths.take_while(|path| path.starts_with(&inside)));
            let links = self.links.range::<str, _>(from).map(|(link, _)| link.as_str());
            waiting
                .extend(links.take_while(|l| l.starts_with(&inside)).filter(|l| seen.insert(*l)));
        }
        found
    }

    /// Every path that was added, edited or removed, sorted.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(String::as_str)
    }
}
