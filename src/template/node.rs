//! A YAML or JSON document as a tree that remembers its lines.

use std::collections::HashMap;
use std::fmt;

use itertools::Itertools;

use super::references::function_of;

/// Short forms are stored as long ones: `!Ref X` is the map `{Ref: X}`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    /// From 1.
    pub line: u32,
    pub kind: Kind,
}

/// What a node holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    /// The text as typed: `1.10` and `012` are not turned into numbers.
    Scalar(String, Style),
    List(Vec<Node>),
    /// In the file's order, with no key twice.
    Map(Vec<Field>),
}

/// How a scalar is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Unquoted, so it may mean null, a boolean or a number.
    Plain,
    Quoted,
    /// Written with `|` or `>`.
    Block,
}

/// One key of a map, with its value.
#[derive(Debug, Clone, PartialEq, Eq, derive_more::Display)]
#[display("{}:{value}", quoted(key))]
pub struct Field {
    pub key: String,
    /// The key's line.
    pub line: u32,
    pub value: Node,
}

impl Node {
    pub fn string(text: impl Into<String>, line: u32) -> Self {
        Self { line, kind: Kind::Scalar(text.into(), Style::Quoted) }
    }

    pub fn map<K: Into<String>>(fields: impl IntoIterator<Item = (K, Node)>, line: u32) -> Self {
        let field = |(key, value): (K, Node)| Field { key: key.into(), line, value };
        Self { line, kind: Kind::Map(fields.into_iter().map(field).collect()) }
    }

    /// The text of a scalar that is not null.
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar(text, _) if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.plain(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    /// What an unquoted scalar means to CloudFormation, which reads YAML 1.1.
    pub fn boolean(&self) -> Option<bool> {
        match self.plain()? {
            "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
            "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
            _ => None,
        }
    }

    /// The text of an unquoted scalar.
    pub fn plain(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar(text, Style::Plain) => Some(text),
            _ => None,
        }
    }

    /// Returns the items of a list, and none for anything else.
    pub fn items(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            _ => &[],
        }
    }

    /// Returns the fields of a map, and none for anything else.
    pub fn fields(&self) -> &[Field] {
        match &self.kind {
            Kind::Map(fields) => fields,
            _ => &[],
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(_))
    }

    pub fn field(&self, key: &str) -> Option<&Field> {
        self.fields().iter().find(|field| field.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.field(key).map(|field| &field.value)
    }

    /// Returns the fields of the map under a key, and none if there is no such map.
    pub fn section(&self, key: &str) -> &[Field] {
        self.get(key).map_or(&[], Node::fields)
    }

    pub fn fields_mut(&mut self) -> &mut [Field] {
        if let Kind::Map(fields) = &mut self.kind { fields } else { &mut [] }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.fields_mut().iter_mut().find(|field| field.key == key).map(|field| &mut field.value)
    }

    /// The text in which variables are filled in, if this is the argument of `Fn::Sub`.
    pub fn sub_text_mut(&mut self) -> Option<&mut String> {
        let kind = match &mut self.kind {
            Kind::List(items) => &mut items.first_mut()?.kind,
            kind => kind,
        };
        if let Kind::Scalar(text, _) = kind { Some(text) } else { None }
    }

    /// Replaces or adds a key of a map. Anything else is left as it is.
    pub fn set(&mut self, key: &str, value: Node) {
        if let Some(old) = self.get_mut(key) {
            *old = value;
        } else if let Kind::Map(fields) = &mut self.kind {
            fields.push(Field { key: key.to_owned(), line: value.line, value });
        }
    }

    /// Lays `over` on this node, as SAM lays a resource's properties on `Globals`: maps are merged
    /// and lists are joined. In any other case, a call of a function included, `over` wins.
    pub fn merged(self, over: Self) -> Self {
        // An include has been replaced by its file before SAM runs.
        let is_call = |node| function_of(node).is_some_and(|(name, _)| name != "Fn::Transform");
        if is_call(&self) || is_call(&over) {
            return over;
        }
        let kind = match (self.kind, over.kind) {
            (Kind::List(first), Kind::List(more)) => Kind::List([first, more].concat()),
            (Kind::Map(under), Kind::Map(over)) => {
                let mut under: HashMap<_, _> =
                    under.into_iter().enumerate().map(|it| (it.1.key.clone(), it)).collect();
                let merge = |field: Field| match under.remove(&field.key) {
                    Some((_, old)) => Field { value: old.value.merged(field.value), ..field },
                    None => field,
                };
                let over = over.into_iter().map(merge).collect_vec();
                let rest = under.into_values().sorted_by_key(|it| it.0).map(|it| it.1);
                Kind::Map(rest.chain(over).collect())
            }
            (_, kind) => kind,
        };
        Self { line: over.line, kind }
    }

    /// This node with all that is in it on one line.
    pub fn on_line(mut self, line: u32) -> Self {
        self.walk_mut(&mut |node| {
            node.line = line;
            node.fields_mut().iter_mut().for_each(|field| field.line = line);
        });
        self
    }

    /// Visits this node and every node under it, children first.
    pub fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Node)) {
        match &mut self.kind {
            Kind::List(items) => items.iter_mut().for_each(|item| item.walk_mut(visit)),
            Kind::Map(fields) => fields.iter_mut().for_each(|field| field.value.walk_mut(visit)),
            Kind::Scalar(..) => {}
        }
        visit(self);
    }

    /// Visits this node and every node under it, parents first.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        visit(self);
        self.items().iter().for_each(|item| item.walk(visit));
        self.fields().iter().for_each(|field| field.value.walk(visit));
    }

    /// Visits every map among this node and those under it, parents first.
    pub fn walk_maps<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        self.walk(&mut |node| {
            if node.is_map() {
                visit(node);
            }
        });
    }

    /// About how much memory it takes, with all that is in it.
    pub fn bytes_in_memory(&self) -> usize {
        /// The least that an allocator hands out.
        const ALLOCATION: usize = 32;
        let mut bytes = 0;
        self.walk(&mut |node| {
            let key = |it: &Field| size_of::<String>() + ALLOCATION + it.key.len();
            bytes += size_of::<Self>() + ALLOCATION + node.fields().iter().map(key).sum::<usize>();
            bytes += if let Kind::Scalar(text, _) = &node.kind { text.len() } else { 0 };
        });
        bytes
    }

    /// Compact JSON in which numbers keep their digits. It is all ASCII, because `GetTemplate`
    /// gives escapes back intact and turns other characters into `?`.
    pub fn to_json(&self) -> String {
        self.to_string()
    }

    /// Unquoted, and a number both in JSON and in YAML 1.1, where `1e5` is text.
    pub fn is_number(&self) -> bool {
        self.plain().is_some_and(|text| {
            text.starts_with(|first: char| first == '-' || first.is_ascii_digit())
                && (text.contains('.') || !text.contains(['e', 'E']))
                && text.parse::<serde_json::Number>().is_ok()
        })
    }
}

/// See [`Node::to_json`].
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Scalar(..) if self.is_null() => f.write_str("null"),
            Kind::Scalar(..) if let Some(boolean) = self.boolean() => write!(f, "{boolean}"),
            Kind::Scalar(text, _) if self.is_number() => f.write_str(text),
            Kind::Scalar(text, _) => f.write_str(&quoted(text)),
            Kind::List(items) => write!(f, "[{}]", items.iter().format(",")),
            Kind::Map(fields) => write!(f, "{{{}}}", fields.iter().format(",")),
        }
    }
}

/// Whether two of the fields have one key.
pub(super) fn has_repeats(fields: &[Field]) -> bool {
    match fields.len() {
        0..=32 => {
            (1..fields.len()).any(|at| fields[..at].iter().any(|it| it.key == fields[at].key))
        }
        _ => !fields.iter().map(|it| &it.key).all_unique(),
    }
}

fn quoted(text: &str) -> String {
    let mut json = String::new();
    for unit in serde_json::Value::from(text).to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => json.push(byte.into()),
            _ => json.push_str(&format!("\\u{unit:04x}")),
        }
    }
    json
}
