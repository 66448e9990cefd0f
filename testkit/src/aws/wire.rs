//! AWS's query protocol, to and from JSON values: forms in, XML out.

use std::fmt::Write;

use roxmltree::{Document, Node};
use serde_json::{Map, Value, json};

/// An error reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub status: u16,
    pub code: String,
    pub message: String,
}

pub type Reply = Result<Value, Error>;

impl Error {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.to_owned(), message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, "ValidationError", message)
    }

    /// The proxy could not do its own job.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        Self::new(500, "InternalFailure", format!("test proxy: {cause}"))
    }
}

/// Reads values in which anything may be absent.
pub trait Loose {
    /// The string at `key`, or an empty one.
    fn text(&self, key: &str) -> &str;
    /// The list at `key`, or an empty one.
    fn list(&self, key: &str) -> &[Value];
    /// The entries of the map at `key`, if any.
    fn entries(&self, key: &str) -> impl Iterator<Item = (&String, &Value)>;
}

impl Loose for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self, key: &str) -> impl Iterator<Item = (&String, &Value)> {
        self[key].as_object().into_iter().flatten()
    }
}

/// Turns `Tags.member.1.Key=team` into `{"Tags": [{"Key": "team"}]}`.
pub fn read_form(body: &[u8]) -> Value {
    let mut form = json!({});
    for (name, value) in url::form_urlencoded::parse(body) {
        *name.split('.').fold(&mut form, |node, step| &mut node[step]) = value.into();
    }
    gather_members(form)
}

fn gather_members(value: Value) -> Value {
    let Value::Object(mut map) = value else { return value };
    match map.remove("member") {
        Some(mut members) => {
            let items = (1..).map_while(|n| members.get_mut(n.to_string()).map(Value::take));
            items.map(gather_members).collect()
        }
        None => map.into_iter().map(|(key, value)| (key, gather_members(value))).collect(),
    }
}

pub fn write_form(request: &Value) -> Vec<(String, String)> {
    fn walk(name: &str, value: &Value, form: &mut Vec<(String, String)>) {
        match value {
            Value::Null => {}
            Value::Object(map) => {
                for (key, value) in map {
                    walk(format!("{name}.{key}").trim_start_matches('.'), value, form);
                }
            }
            Value::Array(items) if items.is_empty() => form.push((name.to_owned(), String::new())),
            Value::Array(items) => {
                for (n, item) in (1..).zip(items) {
                    walk(&format!("{name}.member.{n}"), item, form);
                }
            }
            scalar => form.push((name.to_owned(), scalar_text(scalar))),
        }
    }
    let mut form = Vec::new();
    walk("", request, &mut form);
    form
}

fn scalar_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn read_reply(action: &str, status: u16, xml: &str) -> Reply {
    let document =
        Document::parse(xml).map_err(|error| Error::internal(format!("{error}: {xml}")))?;
    let mut root = read_element(document.root_element());
    if status != 200 {
        let error = &root["Error"];
        return Err(Error::new(status, error.text("Code"), error.text("Message")));
    }
    let result = root.get_mut(format!("{action}Result")).map(Value::take);
    Ok(result.filter(Value::is_object).unwrap_or_else(|| json!({})))
}

fn read_element(node: Node) -> Value {
    let children = node.children().filter(Node::is_element);
    match node.first_element_child() {
        None => node.text().unwrap_or_default().into(),
        Some(first) if first.tag_name().name() == "member" => children.map(read_element).collect(),
        Some(_) => {
            let field = |child: Node| (child.tag_name().name().to_owned(), read_element(child));
            children.map(field).collect::<Map<_, _>>().into()
        }
    }
}

pub fn write_xml(name: &str, value: &Value) -> String {
    let inner = match value {
        Value::Null => return String::new(),
        Value::Object(map) => map.iter().map(|(key, value)| write_xml(key, value)).collect(),
        Value::Array(items) => items.iter().map(|item| write_xml("member", item)).collect(),
        scalar => scalar_text(scalar).chars().fold(String::new(), |mut out, c| {
            match c {
                '&' | '<' | '>' | '\r' => write!(out, "&#{};", u32::from(c)).expect("infallible"),
                _ => out.push(c),
            }
            out
        }),
    };
    format!("<{name}>{inner}</{name}>")
}

pub fn unique_id() -> String {
    let hex = hex::encode(rand::random::<[u8; 16]>());
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

pub fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}
