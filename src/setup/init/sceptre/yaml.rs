//! YAML as Sceptre reads it: typed by the rules of YAML 1.1, with resolvers and hooks as objects.

use std::sync::LazyLock;

use minijinja::Value;
use minijinja::value::{Object, ObjectRepr, ValueKind};
use regex::Regex;

use crate::template::{Kind, Node};

static FLOAT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)([eE][-+]\d+)?$").expect("the pattern is valid")
});

/// A resolver or a hook, such as `!stack_output`.
#[derive(Debug)]
pub struct Tag {
    pub name: String,
    pub argument: Value,
    /// Its file and line.
    pub at: String,
}

impl Object for Tag {
    fn repr(self: &std::sync::Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

/// A file as it is written, in which to find what Jinja has moved to another line.
pub struct Written<'a> {
    pub path: &'a str,
    pub text: &'a str,
}

impl Written<'_> {
    /// The file and line of the `word` that is nearest to a line of the rendered text.
    pub fn at(&self, word: &str, rendered: u32) -> String {
        let lines = self.text.lines().zip(1u32..).filter(|(it, _)| it.contains(word));
        let line = lines.map(|(_, line)| line).min_by_key(|it| it.abs_diff(rendered));
        format!("{}:{}", self.path, line.unwrap_or(rendered))
    }

    pub fn value(&self, node: &Node) -> Value {
        match &node.kind {
            Kind::List(items) => items.iter().map(|it| self.value(it)).collect(),
            Kind::Map(fields) => {
                // The parser writes `!name` as `Fn::name`, and only CloudFormation's own are capitalised.
                let name = fields.first().and_then(|it| it.key.strip_prefix("Fn::"));
                match name.filter(|it| fields.len() == 1 && it.starts_with(char::is_lowercase)) {
                    Some(name) => Value::from_object(Tag {
                        name: name.to_owned(),
                        argument: self.value(&fields[0].value),
                        at: self.at(&format!("!{name}"), node.line),
                    }),
                    None => Value::from_pairs(
                        fields.iter().map(|it| (it.key.clone(), self.value(&it.value))),
                    ),
                }
            }
            Kind::Scalar(..) if node.is_null() => Value::from(()),
            Kind::Scalar(text, _) => (node.boolean().map(Value::from))
                .or_else(|| number(node.plain()?))
                .unwrap_or_else(|| Value::from(text)),
        }
    }
}

/// Sceptre sends `0123` as `83` and `1.10` as `1.1`, so those are the deployed values.
fn number(text: &str) -> Option<Value> {
    let digits = text.replace('_', "");
    if FLOAT.is_match(text) {
        return digits.parse::<f64>().ok().map(Value::from);
    }
    let unsigned = digits.strip_prefix(['-', '+']).unwrap_or(&digits);
    let (radix, figures) = match unsigned.split_at_checked(2) {
        _ if text.starts_with('_') || !unsigned.starts_with(|c: char| c.is_ascii_digit()) => {
            return None;
        }
        Some(("0x", rest)) => (16, rest),
        Some(("0b", rest)) => (2, rest),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let number = i128::from_str_radix(figures, radix).ok()?;
    Some(Value::from(if digits.starts_with('-') { -number } else { number }))
}

pub fn tag(value: &Value) -> Option<&Tag> {
    value.downcast_object_ref()
}

/// The items of a list, and none for anything else.
pub fn items(value: &Value) -> Vec<Value> {
    let items = value.try_iter().ok().filter(|_| value.kind() == ValueKind::Seq);
    items.into_iter().flatten().collect()
}

/// The keys and values of a map, and none for anything else.
pub fn pairs(value: &Value) -> Vec<(String, Value)> {
    let keys = value.try_iter().ok().filter(|_| value.kind() == ValueKind::Map);
    let pair = |key: Value| Some((key.to_string(), value.get_item(&key).ok()?));
    keys.into_iter().flatten().filter_map(pair).collect()
}

/// Calls `visit` with each outermost resolver or hook in a value.
pub fn each_tag(value: &Value, visit: &mut impl FnMut(&Tag)) {
    if let Some(tag) = tag(value) {
        return visit(tag);
    }
    let inner = items(value).into_iter().chain(pairs(value).into_iter().map(|(_, it)| it));
    inner.for_each(|it| each_tag(&it, visit));
}
