//! What is uploaded, as a hash and a way to make the bytes again. Only templates are kept in memory.

use std::io::{self, BufWriter, Read, Seek, Write};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tempfile::{NamedTempFile, TempPath};

use super::archive;
use crate::files::{FileError, Files};
use crate::model::Digest;

/// A larger zip goes through a temporary file to be hashed.
const MAX_ZIP_IN_MEMORY: usize = 4 << 20;

/// The contents of one object. It is cheap to clone.
#[derive(Debug, Clone)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
    source: Source,
}

#[derive(Debug, Clone)]
enum Source {
    Memory(Arc<[u8]>),
    File(String, SharedPayload),
    /// A folder, and the files of it that are in the zip.
    Zip(String, Arc<[String]>, SharedPayload),
}

/// Bytes that are ready to be sent, as often as a request has to be repeated.
#[derive(Debug)]
pub struct Payload {
    pub digest: Digest,
    pub size: u64,
    pub body: PayloadBody,
}

/// Where a payload's bytes are. The file is deleted with the payload.
#[derive(Debug)]
pub enum PayloadBody {
    Memory(Arc<[u8]>),
    File(TempPath),
}

/// Lets uploads of one content that run at the same time, as to many accounts, share one payload.
#[derive(Debug, Clone, Default)]
pub(super) struct SharedPayload(Arc<Mutex<Weak<Payload>>>);

impl SharedPayload {
    /// Returns the payload that is in use, or else one that `write` fills from the file or folder
    /// at `path`.
    pub fn get_or_write(
        &self,
        path: &str,
        write: impl FnOnce(&mut BufWriter<&mut NamedTempFile>) -> Result<(), FileError>,
    ) -> Result<Arc<Payload>, FileError> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(payload) = kept.upgrade() {
            return Ok(payload);
        }
        let mut file = NamedTempFile::with_prefix("stackgate-upload-").map_err(no_room(path))?;
        let (digest, size) = write_and_hash(path, &mut file, write)?;
        let body = PayloadBody::File(file.into_temp_path());
        let payload = Arc::new(Payload { digest, size, body });
        *kept = Arc::downgrade(&payload);
        Ok(payload)
    }
}

impl Blob {
    pub fn of_bytes(bytes: impl Into<Arc<[u8]>>) -> Self {
        let bytes = bytes.into();
        let (digest, size) = (Digest::of_bytes(&bytes), bytes.len() as u64);
        Self { digest, size, source: Source::Memory(bytes) }
    }

    /// A file as it is.
    pub(super) fn of_file(files: &dyn Files, path: &str) -> Result<Self, FileError> {
        let (digest, size) = copy(files, path, io::sink())?;
        Ok(Self { digest, size, source: Source::File(path.to_owned(), SharedPayload::default()) })
    }

    /// The zip of some of a folder's files.
    pub(super) fn of_zip(
        files: &dyn Files,
        folder: &str,
        paths: Arc<[String]>,
    ) -> Result<Self, FileError> {
        let mut scratch = tempfile::spooled_tempfile(MAX_ZIP_IN_MEMORY);
        let (digest, size) =
            write_and_hash(folder, &mut scratch, |out| archive::zip(files, folder, &paths, out))?;
        let source = Source::Zip(folder.to_owned(), paths, SharedPayload::default());
        Ok(Self { digest, size, source })
    }

    /// The bytes of a template or an included file. Anything else is not kept.
    pub fn bytes(&self) -> Option<&[u8]> {
        if let Source::Memory(bytes) = &self.source { Some(bytes) } else { None }
    }

    /// Makes the bytes again, and fails unless they are the ones that were hashed. It blocks.
    pub fn payload(&self, files: &dyn Files) -> Result<Arc<Payload>, FileError> {
        let Self { digest, size, source } = self;
        let (path, payload) = match source {
            Source::Memory(bytes) => {
                let body = PayloadBody::Memory(bytes.clone());
                return Ok(Arc::new(Payload { digest: *digest, size: *size, body }));
            }
            Source::File(path, shared) => {
                (path, shared.get_or_write(path, |out| copy(files, path, out).map(drop))?)
            }
            Source::Zip(folder, paths, shared) => (
                folder,
                shared.get_or_write(folder, |out| archive::zip(files, folder, paths, out))?,
            ),
        };
        if payload.digest == *digest { Ok(payload) } else { Err(changed(path)) }
    }
}

/// Copies a file. Returns its hash and size.
pub(super) fn copy(
    files: &dyn Files,
    path: &str,
    out: impl Write,
) -> Result<(Digest, u64), FileError> {
    Digest::of_copy(files.open(path)?, out).map_err(|error| FileError::unreadable(path, error))
}

/// The error for a file that is no longer what the plan's digest binds.
pub(super) fn changed(path: &str) -> FileError {
    FileError::unreadable(path, "it has changed since this run began")
}

fn write_and_hash<F: Read + Write + Seek>(
    path: &str,
    file: &mut F,
    write: impl FnOnce(&mut BufWriter<&mut F>) -> Result<(), FileError>,
) -> Result<(Digest, u64), FileError> {
    let mut out = BufWriter::with_capacity(1 << 16, &mut *file);
    write(&mut out)?;
    out.rewind().map_err(no_room(path))?;
    drop(out);
    Digest::of_copy(file, io::sink()).map_err(no_room(path))
}

fn no_room(path: &str) -> impl Fn(io::Error) -> FileError {
    move |error| FileError::unreadable(path, format!("the temporary folder takes no copy: {error}"))
}
