//! Zips whose bytes depend only on the files' names, contents and executable bits.

use std::io::{Cursor, Write};
use std::sync::Arc;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use super::is_saved_plan;
use crate::files::{self, FileError, Files, Stat};

/// Lambda's limit, unzipped.
const MAX_BYTES: u64 = 250 << 20;

/// Whether the bytes are a zip archive.
pub fn is_zip(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// Makes a zip archive of files. `paths` are sorted, and are named in the zip from `folder`. A saved
/// plan is left out: it would change the very code that it is the plan of.
pub fn zip(files: &dyn Files, folder: &str, paths: &[String]) -> Result<Arc<[u8]>, FileError> {
    let (mut total, mut modes) = (0, Vec::new());
    for path in paths {
        let Stat::File { size, executable } = files.stat(path)? else {
            return Err(FileError::unreadable(path, "it is a symlink to a folder that holds it"));
        };
        total += size;
        modes.push(if executable { 0o755 } else { 0o644 });
    }
    if total > MAX_BYTES {
        return Err(FileError::unreadable(folder, "it holds more than 250 MiB"));
    }
    let failed = |error: zip::result::ZipError| FileError::unreadable(folder, error);
    // Nothing is compressed: a new version of a compressor would change every key and digest.
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .last_modified_time(DateTime::default());
    let (mut zip, inside) = (ZipWriter::new(Cursor::new(Vec::new())), files::child(folder, ""));
    for (path, mode) in paths.iter().zip(modes) {
        let (name, bytes) = (path.strip_prefix(&inside).unwrap_or(path), files.read(path)?);
        if is_saved_plan(&bytes) {
            continue;
        }
        zip.start_file(name, options.unix_permissions(mode)).map_err(failed)?;
        zip.write_all(&bytes).map_err(|error| failed(error.into()))?;
    }
    Ok(zip.finish().map_err(failed)?.into_inner().into())
}
