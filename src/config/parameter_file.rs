//! The parameter files of other tools, told apart by their shape.
//!
//! No message here quotes a parameter's value, which may be `NoEcho`.

use super::ParameterValue;
use super::reader::{ANY, Reader};
use super::shorthand::{self, PARAMETER, Structure};
use super::tag_file::{Tags, field_named};
use super::text_file::FilePiece;
use super::values::Parameters;
use crate::model::{Problem, capped};
use crate::template::{Field, Kind, Node};

const TEMPLATE: &str = "template-file-path";
const SECTIONS: [&str; 4] = ["Parameters", "Tags", "StackPolicy", TEMPLATE];

/// What a parameter file holds, in any of the formats that are accepted.
#[derive(Debug, Clone, Default)]
pub struct ParameterFile {
    pub parameters: Parameters,
    pub tags: Option<Tags>,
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
        if path.ends_with(".toml") {
            let message = "TOML is not a parameter format. Copy the values into `parameters:`, as \
                           `stackgate init` does.";
            reader.error(1, message);
        } else {
            reader.read_file(bytes, |reader, piece| match piece {
                FilePiece::Pair(text, line) => {
                    read_pair(reader, &mut file.parameters, text, line);
                    let plain = text.split_once('=').filter(|_| !is_shorthand(text));
                    plain.inspect(|(_, value)| reader.warn_if_ambiguous(value, line));
                }
                FilePiece::Document(root) => file.read_document(reader, root),
            });
        }
        Self { problems: capped(reader.problems), ..file }
    }

    fn read_document(&mut self, reader: &mut Reader, root: &Node) {
        let is_tag =
            |item: &Node| ["Key", "Value"].iter().all(|it| field_named(item, it).is_some());
        if root.get("Resources").is_some_and(Node::is_map) {
            reader.error(root.line, "This is a template, not a parameter file.");
        } else if root.items().first().is_some_and(is_tag) {
            let message = "`Key` and `Value` make a tag, so list this file under `tag_files`. A \
                           parameter has a `ParameterKey` and a `ParameterValue`.";
            reader.error(root.line, message);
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
    let keys = PARAMETER.keys();
    reader.only(entry.fields().iter().filter(|it| among(keys, &it.key).is_none()), keys);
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

fn is_shorthand(text: &str) -> bool {
    text.starts_with("ParameterKey=") || PARAMETER.starts(text)
}

/// `Name=value`, or the AWS CLI's `ParameterKey=Name,ParameterValue=value`.
fn read_pair(reader: &mut Reader, into: &mut Parameters, text: &str, line: u32) {
    if is_shorthand(text) {
        match PARAMETER.parse(text) {
            Ok(all) => {
                let has_quotes = text.contains(['"', '\'']);
                for structure in &all {
                    read_entry(reader, into, &entry(structure, line));
                    let bare = shorthand::get(structure, "ParameterValue").filter(|_| !has_quotes);
                    bare.inspect(|value| reader.warn_if_ambiguous(value, line));
                }
            }
            Err(why) => {
                reader
                    .error(line, format!("This is not `ParameterKey=…,ParameterValue=…`: {why}."));
            }
        }
    } else if let Some((name, value)) = text.split_once('=') {
        reader.assign(into, name, ParameterValue::Text(value.to_owned()), line);
    } else {
        reader.error(line, "Write this as `Name=value`, on one line.");
    }
}

/// Returns a structure as JSON would have it.
fn entry(structure: &Structure, line: u32) -> Node {
    Node::map(structure.iter().map(|(key, value)| (*key, Node::string(value, line))), line)
}
