//! What an asset holds, in a form in which a build's copy and a published one can be compared.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::Arc;

use itertools::{EitherOrBoth, Itertools};
use sha2::{Digest as _, Sha256};
use zip::write::SimpleFileOptions;
use zip::{DateTime, ZipWriter};

use super::{Assembly, AssetKind, nested};
use crate::files::{self, FileError, Files, Stat};
use crate::model::Digest;
use crate::model::review::FileChange;
use crate::package::Payload;
use crate::package::blob::{SharedPayload, changed, copy};
use crate::source::Artifact;
use crate::template::MAX_BYTES;

/// Of one file or folder. It is sent in one request.
pub const MAX_ASSET_BYTES: u64 = 2 << 30;
/// As many as a build's artifact may have.
const MAX_FILES: usize = 200_000;

/// The contents of an object or an image.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Contents {
    pub digest: Digest,
    /// A zip's files, each with its hash and whether it is executable.
    files: BTreeMap<String, (Digest, bool)>,
}

impl Contents {
    /// Contents of which only the digest is known.
    pub fn opaque(digest: Digest) -> Self {
        Self { digest, files: BTreeMap::new() }
    }

    /// Reads a downloaded object whose bytes have the hash `raw`. One that is not of its kind is
    /// equal to no asset of that kind. It blocks.
    pub fn of_object(kind: AssetKind, mut file: File, raw: Digest) -> io::Result<Self> {
        file.rewind()?;
        let read = match kind {
            AssetKind::File | AssetKind::Image => Some(Self::opaque(raw)),
            AssetKind::Zip => Self::of_zip(file).ok(),
            AssetKind::Template if file.metadata()?.len() > MAX_BYTES as u64 => None,
            AssetKind::Template => {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes)?;
                nested::digest(&bytes).map(Self::opaque)
            }
        };
        Ok(read.unwrap_or_else(Self::unreadable))
    }

    /// The contents of an object that cannot be compared, and so is equal to no asset.
    pub fn unreadable() -> Self {
        Self::opaque(Digest::of("stackgate.unreadable.v1", &()))
    }

    fn of_zip(file: File) -> anyhow::Result<Self> {
        let (zip, mut files) = (Artifact::open(file, String::new())?, BTreeMap::new());
        for (name, executable) in zip.files() {
            let (digest, _) = Digest::of_copy(zip.reader(name)?, io::sink())?;
            files.insert(name.to_owned(), (digest, executable));
        }
        Ok(Self::of_files(files))
    }

    fn of_files(files: BTreeMap<String, (Digest, bool)>) -> Self {
        let mut hash = Sha256::new_with_prefix("stackgate.zip.v1\0");
        for (name, (digest, executable)) in &files {
            hash.update(format!("{name}\0{digest}\0{executable}\0"));
        }
        Self { digest: hash.into(), files }
    }

    /// How many files a zip has. It is 0 where they are not known.
    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// Lists the files that differ from those of `earlier`.
    pub fn since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (&'a str, FileChange)> {
        let pairs = self.files.iter().merge_join_by(&earlier.files, |new, old| new.0.cmp(old.0));
        pairs.filter_map(|pair| match pair {
            EitherOrBoth::Left((name, _)) => Some((name.as_str(), FileChange::Added)),
            EitherOrBoth::Right((name, _)) => Some((name.as_str(), FileChange::Removed)),
            EitherOrBoth::Both((name, new), (_, old)) => {
                (new != old).then_some((name.as_str(), FileChange::Changed))
            }
        })
    }
}

/// A folder that is published as a zip.
#[derive(Debug)]
pub struct Folder {
    path: String,
    pub contents: Contents,
    /// Of its files, unzipped.
    pub size: u64,
    zip: SharedPayload,
}

impl Folder {
    /// Hashes every file, whatever git ignores. Symlinks are followed, as by CDK. It blocks.
    pub(super) fn read(
        files: &dyn Files,
        assembly: &Assembly,
        folder: &str,
    ) -> Result<Self, FileError> {
        let refuse = |why: &str| Err(FileError::unreadable(folder, why));
        let (paths, mut modes, mut size) = (files.list_all(folder)?, Vec::new(), 0);
        if paths.is_empty() {
            return refuse("it has no files");
        } else if paths.len() > MAX_FILES {
            return refuse(&format!("it has more than {MAX_FILES} files; bundle them"));
        }
        for path in &paths {
            assembly.confine(files, path)?;
            let Stat::File { size: own, executable } = files.stat(path)? else {
                return Err(FileError::unreadable(
                    path,
                    "it is a symlink to a folder that holds it",
                ));
            };
            size += own;
            modes.push(executable);
        }
        if size > MAX_ASSET_BYTES {
            return refuse(&format!("it holds more than {} GiB; split it", MAX_ASSET_BYTES >> 30));
        }
        let (inside, mut hashed) = (files::child(folder, ""), BTreeMap::new());
        for (path, executable) in paths.iter().zip(modes) {
            let name = path.strip_prefix(&inside).unwrap_or(path);
            hashed.insert(name.to_owned(), (copy(files, path, io::sink())?.0, executable));
        }
        let (path, contents) = (folder.to_owned(), Contents::of_files(hashed));
        Ok(Self { path, contents, size, zip: SharedPayload::default() })
    }

    /// Zips the files, and fails unless each is the one that was hashed. No key or digest depends on
    /// the zip's own bytes, so it is compressed. It blocks.
    pub(super) fn payload(&self, files: &dyn Files) -> Result<Arc<Payload>, FileError> {
        let failed = |error: zip::result::ZipError| FileError::unreadable(&self.path, error);
        let options = SimpleFileOptions::default().last_modified_time(DateTime::default());
        self.zip.get_or_write(&self.path, |out| {
            let mut zip = ZipWriter::new(out);
            for (name, (digest, executable)) in &self.contents.files {
                let mode = if *executable { 0o755 } else { 0o644 };
                zip.start_file(name, options.unix_permissions(mode)).map_err(failed)?;
                let path = files::child(&self.path, name);
                if copy(files, &path, &mut zip)?.0 != *digest {
                    return Err(changed(&path));
                }
            }
            zip.finish().map(drop).map_err(failed)
        })
    }
}
