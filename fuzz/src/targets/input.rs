//! Several files in one input, and what must hold of any file.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::files::{self, FileError, Files, Stat};
use crate::model::{Problem, any_error};

const MARK: &str = "\n=== ";

/// Files by path.
pub struct Tree(pub BTreeMap<String, Arc<[u8]>>);

impl Tree {
    /// An input's files, with the first at `first`, and without those that git could not hold.
    pub fn of(first: &str, input: &[u8]) -> Self {
        let mut files = split(input);
        files[0].0 = first.to_owned();
        files.retain(|(path, _)| path.split('/').all(|step| !matches!(step, "" | "." | "..")));
        Self(files.into_iter().map(|(path, bytes)| (path, bytes.into())).collect())
    }

    pub fn with(mut self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.0.insert(path.to_owned(), bytes.as_ref().into());
        self
    }

    /// Checks that each problem's line is one that its file has. Returns whether none is an error.
    pub fn accepts(&self, problems: &[Problem]) -> bool {
        let count = |bytes: &Arc<[u8]>| {
            let text = encoding_rs::UTF_8.decode(bytes).0;
            text.replace("\r\n", "\n").matches(['\n', '\r']).count() + 1
        };
        let mut counts = BTreeMap::new();
        for problem in problems {
            let (Some(file), Some(line)) = (&problem.file, problem.line) else { continue };
            let lines = *counts.entry(file).or_insert_with(|| self.0.get(file).map_or(0, count));
            assert!((1..=lines).contains(&(line as usize)), "it has {lines} lines: {problem}");
        }
        !any_error(problems)
    }
}

impl Files for Tree {
    fn read(&self, path: &str) -> Result<Arc<[u8]>, FileError> {
        self.0.get(path).cloned().ok_or_else(|| FileError::Missing(path.to_owned()))
    }

    fn stat(&self, path: &str) -> Result<Stat, FileError> {
        match self.read(path) {
            Ok(bytes) => Ok(Stat::File { size: bytes.len() as u64, executable: false }),
            Err(missing) if self.list(path)?.is_empty() => Err(missing),
            Err(_) => Ok(Stat::Folder),
        }
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, FileError> {
        let inside = files::child(folder, "");
        Ok(self.0.keys().filter(|path| path.starts_with(&inside)).cloned().collect())
    }

    fn content_id(&self, path: &str) -> Option<String> {
        Some(path.to_owned())
    }
}

/// Cuts an input into files. A line `=== PATH` starts one, and the first has no path.
pub fn split(input: &[u8]) -> Vec<(String, &[u8])> {
    let (mut files, mut path, mut rest) = (Vec::new(), String::new(), input);
    while let Some(at) = rest.windows(MARK.len()).position(|it| it == MARK.as_bytes()) {
        files.push((path, &rest[..at]));
        let mut parts = rest[at + MARK.len()..].splitn(2, |byte| *byte == b'\n');
        path = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
        rest = parts.next().unwrap_or_default();
    }
    files.push((path, rest));
    files
}

/// Undoes [`split`].
pub fn join(files: &[(String, &[u8])]) -> Vec<u8> {
    let mut input = Vec::new();
    for (nth, (path, bytes)) in files.iter().enumerate() {
        if nth > 0 {
            input.extend(format!("{MARK}{path}\n").bytes());
        }
        input.extend_from_slice(bytes);
    }
    input
}

/// Returns a Unix text as an editor on Windows saves it, with a byte order mark and CRLF.
pub fn as_on_windows(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok().filter(|it| !it.contains(['\r', '\u{feff}']))?;
    Some(format!("\u{feff}{}", text.replace('\n', "\r\n")))
}
