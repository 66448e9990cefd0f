//! What every source of files shares: symlinks, limits, and naming the cause of a failed read.

use std::io::{Cursor, Read};
use std::sync::Arc;

use crate::budget::checkpoint;
use crate::files::{self, FileError, Files, MAX_FILE_BYTES, Stat};

/// A smaller file is read whole, even by a caller that takes it in pieces.
const MIN_STREAMED_BYTES: u64 = 1 << 20;
/// Symlinks to folders can multiply a listing without end.
const MAX_LISTED: usize = 500_000;
const MAX_DEPTH: usize = 100;
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

/// What is at a path, before any symlink is followed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PathKind {
    Plain(Stat),
    Link(String),
    Submodule,
}

/// Raw access by real path: one without `..`, and without a symlink before its last part.
pub trait Storage: Send + Sync {
    fn kind(&self, real: &str) -> anyhow::Result<Option<PathKind>>;

    /// The names in a folder.
    fn names(&self, real: &str) -> anyhow::Result<Vec<String>>;

    fn bytes(&self, real: &str) -> anyhow::Result<Vec<u8>>;

    /// Reads a large file a piece at a time.
    fn reader(&self, real: &str) -> anyhow::Result<Box<dyn Read + '_>> {
        Ok(Box::new(Cursor::new(self.bytes(real)?)))
    }

    /// Whether listings leave this out.
    fn is_ignored(&self, _real: &str) -> anyhow::Result<bool> {
        Ok(false)
    }

    fn is_tracked(&self, _real: &str) -> anyhow::Result<bool> {
        Ok(true)
    }

    fn content_id(&self, _real: &str) -> Option<String> {
        None
    }
}

/// The [`Files`] of a [`Storage`], with symlinks followed inside it.
pub struct FileTree<S>(pub S);

fn failed(path: &str) -> impl Fn(anyhow::Error) -> FileError {
    move |error| FileError::unreadable(path, format!("{error:#}"))
}

impl<S: Storage> FileTree<S> {
    fn find(&self, path: &str) -> Result<(String, Stat), FileError> {
        checkpoint();
        let missing = || FileError::Missing(path.to_owned());
        let real = files::resolve(path, |step| match self.0.kind(step).map_err(failed(path))? {
            None => Err(missing()),
            Some(PathKind::Link(target)) => Ok(Some(target)),
            Some(PathKind::Plain(_)) => Ok(None),
            Some(PathKind::Submodule) => Err(FileError::unreadable(
                path,
                format!("`{step}` is a git submodule, which is not fetched; commit the files here"),
            )),
        })?;
        if real.is_empty() {
            return Ok((real, Stat::Folder));
        }
        match self.0.kind(&real).map_err(failed(path))? {
            Some(PathKind::Plain(stat)) => Ok((real, stat)),
            _ => Err(missing()),
        }
    }

    /// A path that works on its author's Mac or Windows machine may not work here.
    fn find_or_explain(&self, path: &str) -> Result<(String, Stat), FileError> {
        self.find(path).map_err(|error| match (&error, self.in_another_case(path)) {
            (FileError::Missing(_), Some(found)) if found != path => {
                FileError::unreadable(path, format!("it is spelled `{found}`, and case matters"))
            }
            _ => error,
        })
    }

    fn walk(&self, folder: &str, with_ignored: bool) -> Result<Vec<String>, FileError> {
        let (real, Stat::Folder) = self.find_or_explain(folder)? else {
            return Err(FileError::unreadable(folder, "it is a file, not a folder"));
        };
        let mut walk =
            Walk { tree: self, with_ignored, above: Vec::new(), steps: 0, found: Vec::new() };
        walk.folder(folder, real).map_err(failed(folder))?;
        walk.found.sort();
        Ok(walk.found)
    }

    fn in_another_case(&self, path: &str) -> Option<String> {
        path.split('/').try_fold(String::new(), |folder, name| {
            let names = self.0.names(&self.find(&folder).ok()?.0).ok()?;
            let same = names.iter().filter(|other| other.eq_ignore_ascii_case(name));
            Some(files::child(&folder, same.max_by_key(|other| *other == name)?))
        })
    }
}

/// One listing. `above` has the real folders that are being walked, to notice a loop.
struct Walk<'a, S> {
    tree: &'a FileTree<S>,
    with_ignored: bool,
    above: Vec<String>,
    steps: usize,
    found: Vec<String>,
}

impl<S: Storage> Walk<'_, S> {
    fn folder(&mut self, path: &str, real: String) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.above.len() < MAX_DEPTH,
            "it is more than {MAX_DEPTH} folders deep; flatten it"
        );
        checkpoint();
        let storage = &self.tree.0;
        // Whoever names an ignored folder, such as a build's output, wants all of it.
        let whole = self.with_ignored || storage.is_ignored(&real)?;
        self.above.push(real.clone());
        for name in storage.names(&real)? {
            self.steps += 1;
            anyhow::ensure!(
                self.steps <= MAX_LISTED,
                "it holds more than {MAX_LISTED} files and folders; name a smaller folder"
            );
            let (path, real) = (files::child(path, &name), files::child(&real, &name));
            if !whole && storage.is_ignored(&real)? {
                continue;
            }
            match storage.kind(&real)? {
                None => {}
                Some(PathKind::Plain(Stat::Folder)) => self.folder(&path, real)?,
                Some(PathKind::Link(_)) => match self.tree.find(&real) {
                    Ok((real, Stat::Folder)) if !self.above.contains(&real) => {
                        self.folder(&path, real)?;
                    }
                    _ => self.found.push(path),
                },
                Some(_) => self.found.push(path),
            }
        }
        self.above.pop();
        Ok(())
    }
}

impl<S: Storage> Files for FileTree<S> {
    fn read(&self, path: &str) -> Result<Arc<[u8]>, FileError> {
        let refuse = |reason: &str| Err(FileError::unreadable(path, reason));
        let bytes = match self.find_or_explain(path)? {
            (_, Stat::Folder) => return refuse("it is a folder, or a symlink to one"),
            (_, Stat::File { size, .. }) if size > MAX_FILE_BYTES => {
                return Err(FileError::too_large(path));
            }
            (real, _) => self.0.bytes(&real).map_err(failed(path))?,
        };
        if bytes.starts_with(LFS_POINTER) {
            return refuse(
                "it is a Git LFS pointer, and LFS objects are not fetched; commit the file itself, \
                 or upload it from CI and pass its S3 key as a parameter",
            );
        }
        Ok(bytes.into())
    }

    fn open(&self, path: &str) -> Result<Box<dyn Read + '_>, FileError> {
        match self.find_or_explain(path)? {
            (real, Stat::File { size, .. }) if size >= MIN_STREAMED_BYTES => {
                self.0.reader(&real).map_err(failed(path))
            }
            _ => Ok(Box::new(Cursor::new(self.read(path)?))),
        }
    }

    fn stat(&self, path: &str) -> Result<Stat, FileError> {
        Ok(self.find_or_explain(path)?.1)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, FileError> {
        self.walk(folder, false)
    }

    fn list_all(&self, folder: &str) -> Result<Vec<String>, FileError> {
        self.walk(folder, true)
    }

    fn real_path(&self, path: &str) -> Result<String, FileError> {
        Ok(self.find_or_explain(path)?.0)
    }

    fn is_tracked(&self, path: &str) -> Result<bool, FileError> {
        self.0.is_tracked(&self.find(path)?.0).map_err(failed(path))
    }

    fn content_id(&self, path: &str) -> Option<String> {
        self.0.content_id(&self.find(path).ok()?.0)
    }
}
