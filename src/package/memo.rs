//! What one run has made of its files, so that members which share code share the work.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::Blob;
use super::assets::{Folder, Image, Manifests};
use crate::files::FileError;

/// The results for one version of a repository, by path.
#[derive(Default)]
pub struct UploadCache {
    pub(super) listings: Memo<Result<Arc<[String]>, FileError>>,
    /// By [`super::build::question`].
    pub(super) unbuilt: Memo<Result<Option<String>, FileError>>,
    pub(super) files: Memo<Result<Blob, FileError>>,
    pub(super) zips: Memo<Result<Blob, FileError>>,
    pub(super) manifests: Memo<Option<Arc<Manifests>>>,
    pub(super) folders: Memo<Result<Arc<Folder>, FileError>>,
    pub(super) images: Memo<Result<Arc<Image>, FileError>>,
}

/// Computes each path's value once. A second caller waits for the first.
pub(super) struct Memo<T>(Mutex<HashMap<String, Arc<OnceLock<T>>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Memo<T> {
    pub fn get(&self, path: &str, make: impl FnOnce() -> T) -> T {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let cell = lock().entry(path.to_owned()).or_default().clone();
        cell.get_or_init(make).clone()
    }
}
