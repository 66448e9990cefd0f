//! Zips whose bytes depend only on the files' names, contents and executable bits.

use std::io::{self, Read, Seek, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use super::saved_plan::reads_as_saved_plan;
use crate::files::{self, FileError, Files, Stat};

/// Lambda's limit, unzipped.
const MAX_BYTES: u64 = 250 << 20;
/// A file that is no longer than this is read only once.
const START_BYTES: u64 = 1 << 20;

/// Whether a file is a zip archive.
pub fn is_zip(files: &dyn Files, path: &str) -> Result<bool, FileError> {
    let mut start = Vec::new();
    let read = files.open(path)?.take(4).read_to_end(&mut start);
    read.map_err(|error| FileError::unreadable(path, error))?;
    Ok(start == b"PK\x03\x04")
}

/// Makes a zip archive of files. `paths` are sorted, and are named in the zip from `folder`. A saved
/// plan is left out: it would change the very code that it is the plan of.
pub fn zip(
    files: &dyn Files,
    folder: &str,
    paths: &[String],
    out: impl Write + Seek,
) -> Result<(), FileError> {
    let (mut total, mut modes) = (0, Vec::new());
    for path in paths {
        let Stat::File { size, executable } = files.stat(path)? else {
            return Err(FileError::unreadable(path, "it is a symlink to a folder that holds it"));
        };
        total += size;
        modes.push(if executable { 0o755 } else { 0o644 });
    }
    if total > MAX_BYTES {
        return Err(FileError::unreadable(
            folder,
            "it holds more than 250 MiB, which is Lambda's limit; make it smaller",
        ));
    }
    let failed = |error: zip::result::ZipError| FileError::unreadable(folder, error);
    // Nothing is compressed: a new version of a compressor would change every key and digest.
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .last_modified_time(DateTime::default());
    let (mut zip, inside) = (ZipWriter::new(out), files::child(folder, ""));
    for (path, mode) in paths.iter().zip(modes) {
        let (mut file, mut start) = (files.open(path)?, Vec::new());
        let unreadable = |error| FileError::unreadable(path, error);
        file.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(unreadable)?;
        let is_plan = match (start.len() as u64) < START_BYTES {
            true => reads_as_saved_plan(&start[..]),
            false => reads_as_saved_plan(files.open(path)?),
        };
        if is_plan {
            continue;
        }
        let name = path.strip_prefix(&inside).unwrap_or(path);
        zip.start_file(name, options.unix_permissions(mode)).map_err(failed)?;
        io::copy(&mut start.chain(file), &mut zip).map_err(unreadable)?;
    }
    zip.finish().map(drop).map_err(failed)
}
