//! A repository's files, as the pure code sees them. `source` supplies them.

use std::sync::Arc;

/// Paths are from the repository's root, with `/`. Neither a path nor a symlink can leave the root.
/// Calls may block.
pub trait Files: Send + Sync {
    fn read(&self, path: &str) -> Result<Arc<[u8]>, FileError>;

    /// Every file under a folder, at any depth, sorted. The root is `""`.
    fn list(&self, folder: &str) -> Result<Vec<String>, FileError>;

    /// A name for a file's content, where one is known without reading it. Caches use it as a key.
    fn content_id(&self, path: &str) -> Option<String>;
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    #[error("`{0}` does not exist")]
    Missing(String),
    #[error("`{path}` cannot be read: {reason}")]
    Unreadable { path: String, reason: String },
}

/// What differs between two versions of a repository.
#[derive(Debug, Clone, Default)]
pub struct Changes {}

impl Changes {
    /// Whether the file, anything under the folder, or the target of a symlink there differs.
    pub fn touches(&self, path: &str) -> bool {
        todo!()
    }

    /// Every path that was added, edited or removed, sorted.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        std::iter::empty()
    }
}
