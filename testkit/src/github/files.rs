//! The file changes of one commit.

use std::collections::BTreeMap;
use std::path::Path;

/// Files to write or delete. `[("path", "text")]` converts to this.
#[derive(Clone, Debug, Default)]
pub struct Files(pub(super) BTreeMap<String, Change>);

#[derive(Clone, Debug)]
pub(super) enum Change {
    Write { mode: &'static str, bytes: Vec<u8> },
    Delete,
}

impl Files {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(self, path: impl Into<String>, content: impl AsRef<[u8]>) -> Self {
        self.write(path, "100644", content.as_ref())
    }

    pub fn executable(self, path: impl Into<String>, content: impl AsRef<[u8]>) -> Self {
        self.write(path, "100755", content.as_ref())
    }

    pub fn symlink(self, path: impl Into<String>, target: &str) -> Self {
        self.write(path, "120000", target.as_bytes())
    }

    pub fn without(mut self, path: impl Into<String>) -> Self {
        self.0.insert(path.into(), Change::Delete);
        self
    }

    /// These files, then `later` on top.
    pub fn and(mut self, later: impl Into<Files>) -> Self {
        self.0.extend(later.into().0);
        self
    }

    /// Every file under `root`, by its relative path.
    pub fn from_dir(root: &Path) -> std::io::Result<Self> {
        let mut files = Self::new();
        let mut folders = vec![root.to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir()? {
                let path = entry?.path();
                if path.is_dir() {
                    folders.push(path);
                } else if let Ok(relative) = path.strip_prefix(root) {
                    files = files.with(relative.to_string_lossy(), std::fs::read(&path)?);
                }
            }
        }
        Ok(files)
    }

    fn write(mut self, path: impl Into<String>, mode: &'static str, bytes: &[u8]) -> Self {
        let bytes = bytes.to_vec();
        self.0.insert(path.into(), Change::Write { mode, bytes });
        self
    }
}

impl<P: Into<String>, C: AsRef<[u8]>> FromIterator<(P, C)> for Files {
    fn from_iter<I: IntoIterator<Item = (P, C)>>(pairs: I) -> Self {
        pairs.into_iter().fold(Self::new(), |files, (path, content)| files.with(path, content))
    }
}

impl<P: Into<String>, C: AsRef<[u8]>, const N: usize> From<[(P, C); N]> for Files {
    fn from(pairs: [(P, C); N]) -> Self {
        pairs.into_iter().collect()
    }
}

impl<P: Into<String>, C: AsRef<[u8]>> From<Vec<(P, C)>> for Files {
    fn from(pairs: Vec<(P, C)>) -> Self {
        pairs.into_iter().collect()
    }
}
