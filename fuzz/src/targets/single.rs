//! The targets whose input is one file or comment.

use std::io::{self, Write};

use super::input::{Tree, as_on_windows};
use crate::config::{ParameterFile, TagFile};
use crate::files;
use crate::gate::CodeOwners;
use crate::model::{Problem, any_error};
use crate::pull::Command;
use crate::source::Artifact;

pub fn parameters(input: &[u8]) -> bool {
    values(input, |bytes| {
        let file = ParameterFile::parse("file", bytes);
        (format!("{:?}", (file.parameters, file.tags, file.stack_policy)), file.problems)
    })
}

pub fn tags(input: &[u8]) -> bool {
    values(input, |bytes| {
        let file = TagFile::parse("file", bytes);
        (format!("{:?}", file.tags), file.problems)
    })
}

fn values(input: &[u8], parse: fn(&[u8]) -> (String, Vec<Problem>)) -> bool {
    let (values, problems) = parse(input);
    if let Some(windows) = as_on_windows(input) {
        let (again, others) = parse(windows.as_bytes());
        assert_eq!((&values, any_error(&problems)), (&again, any_error(&others)));
    }
    Tree(Default::default()).with("file", input).accepts(&problems)
}

pub fn command(input: &[u8]) -> bool {
    let command = Command::parse(&String::from_utf8_lossy(input));
    if let Some(windows) = as_on_windows(input) {
        assert_eq!(Command::parse(&windows), command);
    }
    matches!(command, Some(Ok(command)) if command.to_string().starts_with('/'))
}

/// Each word of the file is also tried as a path.
pub fn codeowners(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let owners = |file: &str| {
        let (file, paths) = (CodeOwners::parse(file), text.split_whitespace().take(20));
        Vec::from_iter(paths.map(|path| file.of(path.trim_matches('/'))))
    };
    let found = owners(&text);
    if let Some(windows) = as_on_windows(input) {
        assert_eq!(owners(&windows), found);
    }
    found.iter().any(|it| !it.is_empty())
}

pub fn artifact(input: &[u8]) -> bool {
    let mut file = tempfile::tempfile().expect("a temporary file");
    file.write_all(input).expect("room for it");
    let Ok(artifact) = Artifact::open(file, String::new()) else { return false };
    let is_sound = |(path, _): (&str, bool)| {
        assert_eq!(files::resolve(path, |_| Ok(None)).as_deref(), Ok(path), "it stays inside");
        artifact.reader(path).is_ok_and(|mut it| io::copy(&mut it, &mut io::sink()).is_ok())
    };
    let damaged = artifact.files().filter(|it| !is_sound(*it)).count();
    assert_eq!(artifact.fingerprint().is_ok(), damaged == 0);
    damaged == 0
}
