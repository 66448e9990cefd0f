//! The parameter files of other tools, told apart by their shape.
//!
//! No message here quotes a parameter's value, which may be `NoEcho`.

use std::collections::BTreeMap;

use super::ParameterValue;
use super::reader::{ANY, Reader, stray_text};
use super::values::Parameters;
use crate::model::Problem;
use crate::template::{Document, Field, Kind, Node, decode};

const TEMPLATE: &str = "template-file-path";
const SECTIONS: [&str; 4] = ["Parameters", "Tags", "StackPolicy", TEMPLATE];
/// `ResolvedValue` comes along when a file is saved from `describe-stacks`.
const ENTRY_KEYS: [&str; 4] =
    ["ParameterKey", "ParameterValue", "UsePreviousValue", "ResolvedValue"];

/// What a parameter file holds, in any of the formats that are accepted.
#[derive(Debug, Clone, Default)]
pub struct ParameterFile {
    pub parameters: Parameters,
    pub tags: Option<BTreeMap<String, String>>,
    pub stack_policy: Option<String>,
    /// The template that a Git sync deployment file is for.
    pub template: Option<String>,
    pub problems: Vec<Problem>,
}

impl ParameterFile {
    /// CloudFormation takes 200 parameters of 4,096 bytes.
    pub const MAX_BYTES: u64 = 1 << 20;

    pub fn parse(path: &str, bytes: &[u8]) -> Self {
        let (mut file, mut reader) = (Self::default(), Reader::new(path));
        match decode(path, bytes) {
            Err(problem) => reader.problems.push(problem),
            Ok(_) if path.ends_with(".toml") => reader.error(
                1,
                "TOML is not a parameter format. Copy the values into `parameters:`, as \
                 `stackgate init` does.",
            ),
            Ok(text) if text.trim().is_empty() => {
                reader
                    .warn(1, "The file is empty, so it sets nothing. Write `{}` if that is meant.");
            }
            Ok(text) if is_lines(&text) => file.parameters = read_lines(&mut reader, &text),
            Ok(_) => {
                file.read_document(&mut reader, bytes);
                let error = reader.problems.iter().find(|problem| problem.is_error());
                if let Some(cause) = error.and_then(|error| stray_text(bytes, error)) {
                    reader.problems = vec![cause];
                }
            }
        }
        Self { problems: reader.problems, ..file }
    }

    fn read_document(&mut self, reader: &mut Reader, bytes: &[u8]) {
        let document = match Document::parse(reader.file, bytes) {
            Ok(document) => document,
            // The parser's own words may quote the file.
            Err(problem) => {
                let message = "This is not valid YAML or JSON. Check the commas, quotes and \
                               indentation, and put quotes around a value that starts with a symbol.";
                return reader.error(problem.line.unwrap_or(1), message);
            }
        };
        reader.problems.extend(document.duplicates.iter().map(|it| it.warning(reader.file)));
        let root = &document.root;
        if root.get("Resources").is_some_and(Node::is_map) {
            reader.error(root.line, "This is a template, not a parameter file.");
        } else if has_sections(root) {
            root.fields().iter().for_each(|field| self.read_section(reader, field));
        } else {
            self.parameters = read_parameters(reader, root);
        }
    }

    fn read_section(&mut self, reader: &mut Reader, field: &Field) {
        match among(&SECTIONS, &field.key) {
            None => reader.only([field], &SECTIONS),
            Some(_) if field.value.is_null() => {}
            Some("Parameters") => self.parameters = read_parameters(reader, &field.value),
            Some("Tags") => self.tags = Some(reader.tags(field)),
            Some("StackPolicy") => self.stack_policy = reader.stack_policy(&field.value),
            Some(_) => self.template = reader.text(field, &ANY),
        }
    }
}

fn among(known: &[&'static str], key: &str) -> Option<&'static str> {
    known.iter().copied().find(|name| name.eq_ignore_ascii_case(key))
}

/// A flat map may have a parameter that is called `Tags`, but its value is plain.
fn has_sections(root: &Node) -> bool {
    root.fields().iter().any(|Field { key, value, .. }| match among(&SECTIONS, key) {
        None => false,
        Some(TEMPLATE) => true,
        Some("Parameters") => value.text().is_none(),
        Some(_) => value.is_map() || value.items().iter().any(Node::is_map),
    })
}

fn read_parameters(reader: &mut Reader, node: &Node) -> Parameters {
    let mut parameters = Parameters::new();
    match &node.kind {
        Kind::Map(fields) => return reader.parameters(fields),
        Kind::List(items) => {
            for item in items {
                match item.text() {
                    Some(text) => read_pair(reader, &mut parameters, text, item.line),
                    None => read_entry(reader, &mut parameters, item),
                }
            }
        }
        Kind::Scalar(..) if node.is_null() => {}
        Kind::Scalar(..) => reader.error(
            node.line,
            "This is not a parameter file. Write `Name: value` or `Name=value` on each line.",
        ),
    }
    parameters
}

/// One of the AWS CLI's `{"ParameterKey": …, "ParameterValue": …}`.
fn read_entry(reader: &mut Reader, into: &mut Parameters, entry: &Node) {
    let find = |key| entry.fields().iter().find(|field| field.key.eq_ignore_ascii_case(key));
    let Some(name) = find("ParameterKey").and_then(|field| field.value.text()) else {
        let message = "An item of this list is `\"Name=value\"`, or has a `ParameterKey`.";
        return reader.error(entry.line, message);
    };
    reader.only(
        entry.fields().iter().filter(|it| among(&ENTRY_KEYS, &it.key).is_none()),
        &ENTRY_KEYS,
    );
    let previous = find("UsePreviousValue").and_then(|field| reader.boolean(field)) == Some(true);
    let given = find("ParameterValue").map(|field| &field.value);
    let value = match given {
        // `--generate-cli-skeleton` leaves an empty value beside `UsePreviousValue`.
        _ if previous && given.is_none_or(|it| it.is_null() || it.text() == Some("")) => {
            Some(ParameterValue::Previous)
        }
        Some(node) if !previous => reader.value(name, node),
        _ => reader.fail(
            entry.line,
            format!(
                "`{name}` needs either `ParameterValue` or `UsePreviousValue: true`, not both."
            ),
        ),
    };
    if let Some(value) = value {
        reader.assign(into, name, value, entry.line);
    }
}

/// `Name=value`, or the AWS CLI's `ParameterKey=Name,ParameterValue=value`.
fn read_pair(reader: &mut Reader, into: &mut Parameters, text: &str, line: u32) {
    let pair = match text.strip_prefix("ParameterKey=") {
        None => {
            text.split_once('=').map(|(name, value)| (name, ParameterValue::Text(value.to_owned())))
        }
        Some(rest) => match rest.split_once(",ParameterValue=") {
            Some((name, value)) => Some((name, ParameterValue::Text(value.replace("\\,", ",")))),
            None => rest
                .strip_suffix(",UsePreviousValue=true")
                .map(|name| (name, ParameterValue::Previous)),
        },
    };
    match pair {
        Some((name, value)) => reader.assign(into, name, value, line),
        None => reader.error(line, "Write this as `Name=value`, on one line."),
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
        name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || "_-. \t".contains(c))
    })
}

fn is_lines(text: &str) -> bool {
    lines(text).next().is_some_and(|(first, _)| starts_with_name(first))
}

fn read_lines(reader: &mut Reader, text: &str) -> Parameters {
    let mut parameters = Parameters::new();
    for (text, line) in lines(text) {
        let Some((name, value)) = text.split_once('=') else {
            reader.error(line, "Write this as `Name=value`, on one line.");
            continue;
        };
        let value = value.trim_start();
        read_pair(reader, &mut parameters, &format!("{}={value}", name.trim_end()), line);
        // Tools disagree about each of these, so say which reading this is.
        let quoted = |quote| value.len() > 1 && value.starts_with(quote) && value.ends_with(quote);
        if quoted('"') || quoted('\'') {
            reader.warn(
                line,
                "The quotes are sent as part of this value. Remove them if they are not.",
            );
        } else if value.split_whitespace().skip(1).any(|it| starts_with_name(it) || it == "#") {
            let message = "The rest of this line is sent as one value. Give another parameter, \
                           or a comment, a line of its own.";
            reader.warn(line, message);
        }
    }
    parameters
}
