//! Bytes to a tree, within limits.

use std::borrow::Cow;
use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_saphyr::granit_parser::{self as yaml, Event, Parser, ScalarStyle, StrInput, Tag};

use super::json;
use super::node::{Field, Kind, Node, Style, has_repeats};
use super::spelling::{json_comment, missing_space};
use crate::model::{MAX_PROBLEMS, Problem};

/// CloudFormation takes 1 MB. A source may be larger, since packaging drops comments and indents.
pub const MAX_BYTES: usize = 4 << 20;
pub const MAX_DEPTH: usize = 100;
/// Keys, scalars, lists and maps, with aliases expanded. A megabyte of real templates has about 70,000.
pub const MAX_NODES: usize = 500_000;

/// How much text may be parsed again for one file, after spellings of YAML 1.1 are mended.
const MAX_REPARSED_BYTES: usize = 4 * MAX_BYTES;

/// Ends the message for a document that is past a limit. Unlike others, that quotes nothing of it.
pub const PAST_LIMIT: &str = "Simplify or split it.";

/// A parsed YAML or JSON file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Document {
    /// Null where the file is empty.
    pub root: Node,
    /// Aliases or merge keys were expanded. CloudFormation refuses both, so send [`Node::to_json`].
    pub uses_aliases: bool,
    /// The first keys that are repeated. The last value wins, as in CloudFormation.
    pub duplicates: Vec<DuplicateKey>,
}

/// A key that a map has more than once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DuplicateKey {
    pub key: String,
    pub line: u32,
    pub earlier_line: u32,
}

impl DuplicateKey {
    /// The warning for a file in which the last value wins.
    pub fn warning(&self, file: &str) -> Problem {
        let Self { key, line, earlier_line } = self;
        Problem::warning(format!("`{key}` is also on line {earlier_line}, and this one wins."))
            .at(file, *line)
    }
}

/// A file's text: UTF-8, or what its byte order mark says.
pub fn decode<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Problem> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if !is_malformed {
        return Ok(text);
    }
    let line = text.lines().position(|line| line.contains('\u{fffd}')).unwrap_or(0) + 1;
    Err(Problem::error("This is not UTF-8 text. Save the file as UTF-8.").at(file, line as u32))
}

/// As [`decode`], for a file that is to be parsed.
pub(super) fn text_of<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Problem> {
    if bytes.len() > MAX_BYTES {
        let message = format!("The file is larger than {} MiB. Split it.", MAX_BYTES >> 20);
        return Err(Problem::error(message).in_file(file));
    }
    decode(file, bytes)
}

impl Document {
    /// Reads YAML or JSON. `file` is what problems are reported against.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Problem> {
        Self::parse_text(file, &text_of(file, bytes)?)
    }

    pub(super) fn parse_text(file: &str, text: &str) -> Result<Self, Problem> {
        match json::read(text) {
            Some(root) => Ok(Self { root, uses_aliases: false, duplicates: Vec::new() }),
            None => Self::parse_yaml(file, text),
        }
    }

    pub(super) fn parse_yaml(file: &str, text: &str) -> Result<Self, Problem> {
        if let Some(line) = json_comment(text) {
            let message = "JSON has no comments. Remove this one, or write the file as YAML.";
            return Err(Problem::error(message).at(file, line));
        }
        let disguised = disguise_dashes(text);
        let is_disguised = disguised.is_some();
        let (mut text, mut reparsed) = (disguised.map_or(Cow::Borrowed(text), Cow::Owned), 0);
        loop {
            let (parsed, missing_space) = Self::parse_once(file, &text, is_disguised);
            reparsed += text.len();
            match missing_space.filter(|_| reparsed <= MAX_REPARSED_BYTES) {
                Some(at) => text.to_mut().insert(at, ' '),
                None => return parsed,
            }
        }
    }

    /// Returns the document, and with a failure the place where a space would mend it, if any.
    fn parse_once(
        file: &str,
        text: &str,
        disguised: bool,
    ) -> (Result<Self, Problem>, Option<usize>) {
        let options = yaml::options! { block_scalar_eof_without_line_feed: true };
        let mut reader = TreeBuilder {
            file,
            text,
            events: Parser::new_from_str_with_options(text, options),
            disguised,
            anchors: HashMap::new(),
            open_fields: Vec::new(),
            size: Size::default(),
            uses_aliases: false,
            duplicates: Vec::new(),
            missing_space: None,
        };
        let root = reader.document();
        let TreeBuilder { uses_aliases, mut duplicates, missing_space, .. } = reader;
        duplicates.sort_by_key(|it| it.line);
        (root.map(|root| Self { root, uses_aliases, duplicates }), missing_space)
    }
}

/// What pasting leaves behind, and the parser's own words do not name.
fn likely_cause(text: &str, line: usize) -> Option<&'static str> {
    text.lines().take(line).skip(line.saturating_sub(2)).find_map(|line| match line.trim_start() {
        _ if line.contains('\u{a0}') => {
            Some("a space here, or on the line above, is a no-break space")
        }
        line if line.starts_with("```") => Some("remove the Markdown fence"),
        line if line.starts_with("//") => Some("`//` starts no comment"),
        _ => None,
    })
}

/// A noncharacter, which Unicode keeps for a program's own use.
const DASH: &str = "\u{fdd0}";

/// CloudFormation reads YAML 1.1, in which `!Join [-, [a, b]]` is valid. The parser refuses that
/// dash, so it gets a stand-in, which is turned back in every scalar.
fn disguise_dashes(text: &str) -> Option<String> {
    let bytes = text.as_bytes();
    let is_alone = |at: &usize| {
        *at > 0
            && b"[, ".contains(&bytes[at - 1])
            && matches!(bytes.get(at + 1), Some(b',' | b']' | b'}'))
    };
    let (mut disguised, mut done) = (String::new(), 0);
    for at in text.match_indices('-').map(|(at, _)| at).filter(is_alone) {
        disguised.extend([&text[done..at], DASH]);
        done = at + 1;
    }
    (done > 0 && !text.contains(DASH)).then(|| disguised + &text[done..])
}

#[derive(Debug, Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn of(node: &Node) -> Self {
        let keys: usize = node.fields().iter().map(|field| field.key.len()).sum();
        let bytes = keys + node.text().map_or(0, str::len);
        // As where it is written, an empty list or map is a level too.
        let own =
            Self { nodes: 1, bytes, depth: usize::from(!matches!(node.kind, Kind::Scalar(..))) };
        let children = node.items().iter().chain(node.fields().iter().map(|field| &field.value));
        children.map(Self::of).fold(own, |sum, child| Self {
            nodes: sum.nodes + child.nodes,
            bytes: sum.bytes + child.bytes,
            depth: sum.depth.max(child.depth + 1),
        })
    }
}

struct TreeBuilder<'a> {
    file: &'a str,
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    /// See [`disguise_dashes`].
    disguised: bool,
    anchors: HashMap<usize, (Node, Size)>,
    /// Those of all the maps that are open, so that each map is allocated once, at its size.
    open_fields: Vec<Field>,
    size: Size,
    uses_aliases: bool,
    duplicates: Vec<DuplicateKey>,
    /// See [`missing_space`].
    missing_space: Option<usize>,
}

impl<'a> TreeBuilder<'a> {
    fn error(&self, line: u32, message: impl Into<String>) -> Problem {
        Problem::error(message).at(self.file, line)
    }

    /// The next event that starts or ends a node.
    fn next(&mut self) -> Result<Option<(Event<'a>, u32)>, Problem> {
        while let Some(next) = self.events.next() {
            let (event, span) = next.map_err(|error| {
                self.missing_space = missing_space(self.text, &error);
                let line = error.marker().line();
                let cause = likely_cause(self.text, line).map_or(error.info(), str::to_owned);
                self.error(line as u32, format!("This is not valid YAML or JSON: {cause}."))
            })?;
            let is_end = matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. });
            if event.is_node() || is_end {
                return Ok(Some((event, span.tag_start.unwrap_or(span.start).line() as u32)));
            }
        }
        Ok(None)
    }

    fn document(&mut self) -> Result<Node, Problem> {
        let mut root = Node { line: 1, kind: Kind::Scalar(String::new(), Style::Plain) };
        while let Some(node) = self.node(0)? {
            if root.is_null() {
                root = node;
            } else if !node.is_null() {
                let message = "A second YAML document starts here. Keep one to a file.";
                return Err(self.error(node.line, message));
            }
        }
        Ok(root)
    }

    /// Parses the next node. Returns `None` at the end of a list, a map or the file.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Problem> {
        let Some((event, line)) = self.next()? else { return Ok(None) };
        let anchor = event.anchor_id();
        let bytes = event.scalar().map_or(0, |(text, _)| text.len());
        // The end of a list is no value, and an alias counts as what it names.
        let nodes = usize::from(event.is_node() && !matches!(event, Event::Alias { .. }));
        self.grow(Size { nodes, bytes, depth }, line)?;
        let (kind, tag) = match event {
            Event::Scalar { value, style, tag, .. } if self.disguised && !value.is_ascii() => {
                (Kind::Scalar(value.replace(DASH, "-"), style_of(style)), tag)
            }
            Event::Scalar { value, style, tag, .. } => {
                (Kind::Scalar(value.into_owned(), style_of(style)), tag)
            }
            Event::SequenceStart { tag, .. } => (Kind::List(self.items(depth + 1)?), tag),
            Event::MappingStart { tag, .. } => (Kind::Map(self.fields(depth + 1)?), tag),
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, depth, line).map(Some),
            _ => return Ok(None),
        };
        let node = match tag {
            Some(tag) => self.tagged(&tag, Node { line, kind })?,
            None => Node { line, kind },
        };
        if let Some(anchor) = anchor {
            let size = Size::of(&node);
            self.grow(size, line)?;
            self.anchors.insert(anchor, (node.clone(), size));
        }
        Ok(Some(node))
    }

    fn grow(&mut self, by: Size, line: u32) -> Result<(), Problem> {
        self.size.nodes += by.nodes;
        self.size.bytes += by.bytes;
        let excess = if by.depth > MAX_DEPTH {
            format!("is nested more than {MAX_DEPTH} levels deep")
        } else if self.size.nodes > MAX_NODES {
            format!("has more than {MAX_NODES} values, with its aliases expanded")
        } else if self.size.bytes > 2 * MAX_BYTES {
            format!("is larger than {} MiB, with its aliases expanded", (2 * MAX_BYTES) >> 20)
        } else {
            return Ok(());
        };
        Err(self.error(line, format!("The file {excess}. {PAST_LIMIT}")))
    }

    fn alias(&mut self, anchor: usize, depth: usize, line: u32) -> Result<Node, Problem> {
        let Some(&(_, size)) = self.anchors.get(&anchor) else {
            return Err(self.error(line, "This alias is inside the value that it names."));
        };
        self.grow(Size { depth: depth + size.depth, ..size }, line)?;
        self.uses_aliases = true;
        Ok(self.anchors[&anchor].0.clone())
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node>, Problem> {
        let mut items = Vec::new();
        while let Some(item) = self.node(depth)? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(items)
    }

    fn fields(&mut self, depth: usize) -> Result<Vec<Field>, Problem> {
        let (start, mut merged) = (self.open_fields.len(), Vec::new());
        while let Some(Node { line, kind }) = self.node(depth)? {
            let Kind::Scalar(key, style) = kind else {
                let message = "A key must be plain text. Put quotes around text that starts \
                               with `{`, `[` or `!`.";
                return Err(self.error(line, message));
            };
            let Some(value) = self.node(depth)? else { break };
            if key == "<<" && style == Style::Plain {
                merged.extend(self.merge(value)?);
            } else {
                self.open_fields.push(Field { key, line, value });
            }
        }
        let written = Vec::from_iter(self.open_fields.drain(start..));
        let is_plain = merged.is_empty() && !has_repeats(&written);
        Ok(if is_plain { written } else { self.each_key_once(written, merged) })
    }

    /// The last that is written wins, and then the first that is merged.
    fn each_key_once(&mut self, written: Vec<Field>, merged: Vec<Field>) -> Vec<Field> {
        let mut fields: IndexMap<String, (u32, Node)> = IndexMap::new();
        for Field { key, line, value } in written {
            if let Some(&(earlier_line, _)) = fields.get(&key)
                && self.duplicates.len() <= MAX_PROBLEMS
            {
                self.duplicates.push(DuplicateKey { key: key.clone(), line, earlier_line });
            }
            fields.insert(key, (line, value));
        }
        for Field { key, line, value } in merged {
            fields.entry(key).or_insert((line, value));
        }
        fields.into_iter().map(|(key, (line, value))| Field { key, line, value }).collect()
    }

    fn merge(&mut self, value: Node) -> Result<Vec<Field>, Problem> {
        self.uses_aliases = true;
        match value.kind {
            Kind::Map(fields) => Ok(fields),
            Kind::List(items) => items.into_iter().map(|it| self.merge(it)).flatten_ok().collect(),
            Kind::Scalar(..) => Err(self.error(value.line, "`<<` takes a map or a list of maps.")),
        }
    }

    /// Turns a short form into its long form.
    fn tagged(&self, tag: &Tag, mut node: Node) -> Result<Node, Problem> {
        let line = node.line;
        if let (Kind::Scalar(_, style @ Style::Plain), None | Some("str")) =
            (&mut node.kind, tag.core_suffix())
        {
            *style = Style::Quoted;
        }
        let name = match tag.parts() {
            _ if tag.is_yaml_core_schema() => return Ok(node),
            ("", "!") | ("!", "") => return Ok(node),
            ("!", name @ ("Ref" | "Condition")) => name.to_owned(),
            ("!", name) => ["Fn::", name].concat(),
            _ => {
                let message = format!("CloudFormation does not read the tag `{}`.", tag.original());
                return Err(self.error(line, message));
            }
        };
        if name == "Fn::GetAtt"
            && let Some((resource, attribute)) = node.text().and_then(|text| text.split_once('.'))
        {
            node.kind = Kind::List([resource, attribute].map(|it| Node::string(it, line)).into());
        }
        Ok(Node::map([(name, node)], line))
    }
}

fn style_of(style: ScalarStyle) -> Style {
    match style {
        ScalarStyle::Plain { .. } => Style::Plain,
        ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. } => Style::Block,
        _ => Style::Quoted,
    }
}
