//! Tags, as `stackgate.yml`, parameter files and tag files write them.

use std::collections::BTreeMap;

use super::reader::Reader;
use super::settings::is_empty;
use super::shorthand::{self, TAG};
use super::text_file::FilePiece;
use crate::model::{Problem, capped};
use crate::template::{Field, Kind, Node};

/// A stack's tags, by key.
pub type Tags = BTreeMap<String, String>;

const MALFORMED: &str = "A tag needs a key and a plain value, as in `team: web`.";

/// What a file in `tag_files` holds, in any of the formats that are accepted.
#[derive(Debug, Clone, Default)]
pub struct TagFile {
    pub tags: Tags,
    pub problems: Vec<Problem>,
}

impl TagFile {
    pub fn parse(path: &str, bytes: &[u8]) -> Self {
        let (mut tags, mut reader) = (Tags::new(), Reader::new(path));
        reader.read_file(bytes, |reader, piece| match piece {
            FilePiece::Pair(text, line) => {
                if let Some((_, value)) = text.split_once('=').filter(|_| !TAG.starts(text)) {
                    reader.warn_if_ambiguous(value, line);
                }
                reader.add_tag_text(&mut tags, text, line);
            }
            // CodePipeline's and Git sync's files have theirs under a key.
            FilePiece::Document(root) => {
                let section = field_named(root, "Tags").filter(|it| it.text().is_none());
                tags = reader.tags_in(section.unwrap_or(root));
            }
        });
        Self { tags, problems: capped(reader.problems) }
    }
}

/// The value under a key, in any letter case.
pub fn field_named<'n>(node: &'n Node, key: &str) -> Option<&'n Node> {
    node.fields().iter().find(|it| it.key.eq_ignore_ascii_case(key)).map(|it| &it.value)
}

impl Reader<'_> {
    /// Reads a map, or the AWS CLI's list of `Key` and `Value`.
    pub fn tags(&mut self, field: &Field) -> Tags {
        if field.value.text().is_some() && !is_empty(&field.value) {
            self.map(field);
            return Tags::new();
        }
        self.tags_in(&field.value)
    }

    fn tags_in(&mut self, node: &Node) -> Tags {
        let mut tags = Tags::new();
        match &node.kind {
            Kind::Map(fields) => {
                for Field { key, line, value } in fields {
                    self.add_tag(&mut tags, Some(key), value.text(), *line);
                }
            }
            Kind::List(items) => {
                for item in items {
                    let part = |key| field_named(item, key).and_then(Node::text);
                    match item.text() {
                        Some(text) => self.add_tag_text(&mut tags, text, item.line),
                        None => self.add_tag(&mut tags, part("Key"), part("Value"), item.line),
                    }
                }
            }
            Kind::Scalar(..) if node.is_null() || is_empty(node) => {}
            Kind::Scalar(..) => self.error(node.line, MALFORMED),
        }
        tags
    }

    /// `team=web`, or the AWS CLI's `Key=team,Value=web`.
    fn add_tag_text(&mut self, tags: &mut Tags, text: &str, line: u32) {
        if !TAG.starts(text) {
            let (key, value) = text.split_once('=').unzip();
            return self.add_tag(tags, key, value, line);
        }
        match TAG.parse(text) {
            Err(why) => self.error(line, format!("This is not `Key=…,Value=…`: {why}.")),
            Ok(all) => {
                for tag in &all {
                    let [key, value] = ["Key", "Value"].map(|it| shorthand::get(tag, it));
                    self.add_tag(tags, key, value, line);
                }
            }
        }
    }

    fn add_tag(&mut self, tags: &mut Tags, key: Option<&str>, value: Option<&str>, line: u32) {
        let Some((key, value)) = key.filter(|key| !key.is_empty()).zip(value) else {
            return self.error(line, MALFORMED);
        };
        let key = match self.variables.is_version_2() {
            true => self.expand(key, line),
            false => Some(key.to_owned()),
        };
        if let Some((key, value)) = key.zip(self.expand(value, line))
            && tags.insert(key.clone(), value).is_some()
        {
            self.warn(line, format!("The tag `{key}` is given twice, and this one wins."));
        }
    }
}
