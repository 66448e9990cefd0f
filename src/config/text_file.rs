//! What parameter files and tag files share: each is `Name=value` lines, or else YAML or JSON.
//!
//! No message here quotes a value, which may be `NoEcho`.

use super::reader::{Reader, stray_text};
use crate::template::{Document, Node, PAST_LIMIT, decode, json_comment};

/// The words with which a shell script sets a variable.
const SHELL_WORDS: [&str; 5] = ["export", "set", "declare", "readonly", "local"];

/// A piece of a file: one of its lines, or all of its YAML or JSON.
pub enum FilePiece<'a> {
    /// `Name=value`, without the spaces around the `=`, and its line.
    Pair(&'a str, u32),
    Document(&'a Node),
}

impl Reader<'_> {
    /// Hands each piece of the file to `read`.
    pub fn read_file(&mut self, bytes: &[u8], mut read: impl FnMut(&mut Self, FilePiece)) {
        match decode(self.file, bytes) {
            Err(problem) => self.problems.push(problem),
            Ok(text) if text.trim().is_empty() => {
                self.warn(1, "The file is empty, so it sets nothing. Write `{}` if that is meant.");
            }
            Ok(text) if lines(&text).next().is_some_and(|(first, _)| starts_with_name(first)) => {
                for (text, line) in lines(&text) {
                    self.pair(text, line).inspect(|pair| read(self, FilePiece::Pair(pair, line)));
                }
            }
            Ok(text) if let Some(line) = json_comment(&text) => {
                self.error(line, "JSON has no comments. Remove this one.");
            }
            Ok(_) => {
                self.document(bytes).inspect(|it| read(self, FilePiece::Document(&it.root)));
                let error = self.problems.iter().find(|problem| problem.is_error());
                if let Some(cause) = error.and_then(|error| stray_text(bytes, error)) {
                    self.problems = vec![cause];
                }
            }
        }
    }

    fn document(&mut self, bytes: &[u8]) -> Option<Document> {
        match Document::parse(self.file, bytes) {
            Ok(document) => {
                self.problems.extend(document.duplicates.iter().map(|it| it.warning(self.file)));
                Some(document)
            }
            Err(problem) if problem.message.ends_with(PAST_LIMIT) => {
                self.fail(problem.line.unwrap_or(1), problem.message)
            }
            // The parser's own words may quote the file.
            Err(problem) => {
                let message = "This is not valid YAML or JSON. Check the commas, quotes and \
                               indentation, and put quotes around a value that starts with a symbol.";
                self.fail(problem.line.unwrap_or(1), message)
            }
        }
    }

    fn pair(&mut self, text: &str, line: u32) -> Option<String> {
        let Some((name, value)) = text.split_once('=') else {
            return self.fail(line, "Write this as `Name=value`, on one line.");
        };
        let first_word = name.trim_end().split_once(char::is_whitespace).map(|(word, _)| word);
        let is_it = |word: &&str| first_word.is_some_and(|it| it.eq_ignore_ascii_case(word));
        if let Some(word) = SHELL_WORDS.into_iter().find(is_it) {
            let fix = "Remove that word, and any quotes that are meant for the shell.";
            return self
                .fail(line, format!("This file is not run, so `{word}` means nothing. {fix}"));
        }
        Some(format!("{}={}", name.trim_end(), value.trim_start()))
    }

    /// Says how a line's value is read, where tools disagree about it.
    pub fn warn_if_ambiguous(&mut self, value: &str, line: u32) {
        let quoted = |quote| value.len() > 1 && value.starts_with(quote) && value.ends_with(quote);
        if quoted('"') || quoted('\'') {
            self.warn(
                line,
                "The quotes are sent as part of this value. Remove them if they are not.",
            );
        } else if value.split_whitespace().skip(1).any(|it| starts_with_name(it) || it == "#") {
            let message = "The rest of this line is sent as one value. Give another value, \
                           or a comment, a line of its own.";
            self.warn(line, message);
        }
    }
}

/// The lines that are neither blank nor comments, trimmed as a shell would, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (&str, u32)> {
    let lines = text
        .lines()
        .zip(1..)
        .flat_map(|(line, at)| line.split('\r').map(move |it| (it.trim(), at)));
    lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
}

fn starts_with_name(text: &str) -> bool {
    text.split_once('=').is_some_and(|(name, _)| {
        // A tag's key may have `:` and `/`, but `: ` is YAML.
        name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || "_-.:/ \t".contains(c))
            && !name.contains(": ")
            && !name.contains(":\t")
    })
}
