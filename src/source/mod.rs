//! The files of a working tree, or of a commit in a git cache.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::files::{Changes, Files};

/// The files under `dir`, which need not be in a git repository.
pub fn working_tree(dir: &Path) -> Result<Arc<dyn Files>> {
    todo!()
}

/// The merge base of `base` and `HEAD`, with how the working tree, untracked files included,
/// differs from it. `dir` may be a folder inside the repository; paths are from `dir`.
pub fn working_tree_base(dir: &Path, base: &str) -> Result<(Arc<dyn Files>, Changes)> {
    todo!()
}
