//! The intrinsic functions that need nothing but their arguments.

use std::net::Ipv4Addr;

use base64::Engine as _;
use itertools::Itertools;

use super::{Secret, Value};

/// An unquoted number that CloudFormation may not read as it is typed, such as `1.10` or `0755`.
pub const NUMBER: &str = "Number";
pub const BASE64: &str = "Fn::Base64";

impl Value {
    pub(super) fn call(function: &str, arguments: impl Into<Vec<Value>>) -> Self {
        Self::Call(function.to_owned(), arguments.into())
    }

    pub(super) fn boolean(holds: bool) -> Self {
        Self::Text(holds.to_string())
    }

    /// A condition's value, or `None` where that is not known.
    pub(super) fn truth(&self) -> Option<bool> {
        self.expose()?.parse().ok()
    }

    pub(super) fn choice(condition: Value, yes: Value, no: Value) -> Self {
        Self::If(Box::new([condition, yes, no]))
    }

    pub(super) fn list(items: impl IntoIterator<Item = Value>) -> Self {
        let items = items.into_iter();
        let mut list = Vec::with_capacity(items.size_hint().0);
        list.extend(items.filter(|item| !matches!(item, Self::Absent)));
        Self::List(list)
    }

    pub(super) fn tainted_if(mut self, secret: bool) -> Self {
        if secret {
            self.taint();
        }
        self
    }

    fn taint(&mut self) {
        match self {
            Self::Absent | Self::Secret(_) => {}
            Self::Text(text) => *self = Self::Secret(Secret(std::mem::take(text))),
            Self::Unknown(unknown) => unknown.secret = true,
            Self::List(items) | Self::Concat(items) | Self::Call(_, items) => {
                items.iter_mut().for_each(Self::taint);
            }
            Self::Map(map) => map.values_mut().for_each(Self::taint),
            Self::If(parts) => parts[1..].iter_mut().for_each(Self::taint),
        }
    }

    /// What is under a key of a map, or under `*` in each item of a list.
    pub fn at(&self, key: &str) -> Self {
        self.at_path(&[key])
    }

    pub fn at_path(&self, path: &[&str]) -> Self {
        let Some((key, rest)) = path.split_first() else { return self.clone() };
        match self {
            Self::Map(map) => map.get(key).map_or(Self::Absent, |value| value.at_path(rest)),
            Self::List(items) => {
                // Some schemas leave the `*` out.
                let rest = if *key == "*" { rest } else { path };
                match Self::list(items.iter().map(|item| item.at_path(rest))) {
                    Self::List(found) if found.is_empty() => Self::Absent,
                    found => found,
                }
            }
            Self::If(parts) => match (parts[1].at_path(path), parts[2].at_path(path)) {
                (Self::Absent, Self::Absent) => Self::Absent,
                (yes, no) => Self::choice(parts[0].clone(), yes, no),
            },
            Self::Absent => Self::Absent,
            // Text may be JSON that holds the path.
            _ => Self::call("At", [self.clone(), Self::Text(path.join("/"))]),
        }
    }

    /// The text with `Fn::Base64` carried out. It is otherwise left undone, so that people can
    /// read what changes in user data, and so that the `?` of `GetTemplate` can still be told.
    pub fn encoded(&self) -> Option<Self> {
        match self {
            Self::Text(_) | Self::Secret(_) => Some(self.clone()),
            Self::Concat(parts) => {
                Some(concat(parts.iter().map(Self::encoded).collect::<Option<Vec<_>>>()?))
            }
            Self::Call(function, arguments) if function == BASE64 => {
                let plain = arguments.first()?.encoded()?;
                let text = plain.expose().filter(|text| !text.contains("{{resolve:"))?;
                let encoded = base64::engine::general_purpose::STANDARD.encode(text);
                Some(Self::Text(encoded).tainted_if(plain.is_secret()))
            }
            _ => None,
        }
    }

    /// Each text that it may be, under unknown conditions. Secrets and unknowns give none.
    pub(super) fn alternatives(&self) -> Vec<String> {
        // No export, stack or SSM parameter has a name of this size.
        let mut size = 0;
        let is_too_large = self.any(&mut |part| {
            size += 8 + part.expose().map_or(0, str::len);
            size > 4096
        });
        if is_too_large { Vec::new() } else { self.texts() }
    }

    fn texts(&self) -> Vec<String> {
        const MOST: usize = 64;
        match self {
            Self::Text(text) => vec![text.clone()],
            Self::If(parts) => parts[1..].iter().flat_map(Self::texts).take(MOST).collect(),
            Self::Concat(parts) => parts.iter().fold(vec![String::new()], |heads, part| {
                let pairs = heads.iter().cartesian_product(part.texts());
                pairs.map(|(head, tail)| format!("{head}{tail}")).take(MOST).collect()
            }),
            Self::Call(function, digits) if function == NUMBER => {
                digits.iter().flat_map(Self::texts).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// One form for `Fn::Sub` and `Fn::Join`, so that rewriting one as the other is no change.
pub(super) fn concat(parts: impl IntoIterator<Item = Value>) -> Value {
    let mut joined: Vec<Value> = Vec::new();
    let mut add = |part| match (joined.last_mut(), part) {
        (_, Value::Absent) => {}
        (_, Value::Text(text)) if text.is_empty() => {}
        (Some(Value::Text(last)), Value::Text(text)) => last.push_str(&text),
        (
            Some(last @ (Value::Text(_) | Value::Secret(_))),
            Value::Text(text) | Value::Secret(Secret(text)),
        ) => {
            last.taint();
            if let Value::Secret(Secret(last)) = last {
                last.push_str(&text);
            }
        }
        (_, part) => joined.push(part),
    };
    for part in parts {
        match part {
            Value::Concat(inner) => inner.into_iter().for_each(&mut add),
            part => add(part),
        }
    }
    match joined.len() {
        0 => Value::from(""),
        1 => joined.remove(0),
        _ => Value::Concat(joined),
    }
}

/// The items of a list whose length is known.
fn items(list: &Value) -> Option<&[Value]> {
    fn may_vanish(item: &Value) -> bool {
        match item {
            Value::If(parts) => parts[1..].iter().any(may_vanish),
            item => *item == Value::Absent,
        }
    }
    match list {
        Value::List(items) if !items.iter().any(may_vanish) => Some(items),
        _ => None,
    }
}

/// Computes an intrinsic function. Returns `None` where the arguments are not known well enough, or
/// make no sense.
pub(super) fn apply(function: &str, arguments: &[Value]) -> Option<Value> {
    match (function, arguments) {
        ("Fn::Join", [delimiter, list]) => {
            let parts = items(list)?.iter().flat_map(|item| [delimiter.clone(), item.clone()]);
            Some(concat(parts.skip(1)))
        }
        ("Fn::Split", [delimiter, source]) => {
            let on = delimiter.expose().filter(|on| !on.is_empty())?;
            let parts = Value::list(source.expose()?.split(on).map(Value::from));
            Some(parts.tainted_if(delimiter.is_secret() || source.is_secret()))
        }
        ("Fn::Select", [index, list]) => {
            let item = items(list)?.get(index.expose()?.parse::<usize>().ok()?)?;
            Some(item.clone().tainted_if(index.is_secret()))
        }
        ("Fn::Length", [list]) => {
            Some(Value::Text(items(list)?.len().to_string()).tainted_if(list.is_secret()))
        }
        ("Fn::Cidr", [block, count, bits]) => {
            let blocks =
                cidr(block.expose()?, count.expose()?.parse().ok()?, bits.expose()?.parse().ok()?)?;
            Some(blocks.tainted_if(arguments.iter().any(Value::is_secret)))
        }
        ("Fn::Equals", [left, right]) => equals(left, right).map(Value::boolean),
        ("Fn::Not", [condition]) => Some(Value::boolean(!condition.truth()?)),
        ("Fn::And" | "Fn::Or", _) => {
            let decisive = function == "Fn::Or";
            if arguments.iter().any(|condition| condition.truth() == Some(decisive)) {
                return Some(Value::boolean(decisive));
            }
            arguments.iter().all(|it| it.truth().is_some()).then(|| Value::boolean(!decisive))
        }
        _ => None,
    }
}

fn equals(left: &Value, right: &Value) -> Option<bool> {
    match (left, right) {
        (Value::List(left), Value::List(right)) => {
            let mut pairs = left.iter().zip(right);
            pairs.try_fold(left.len() == right.len(), |same, (l, r)| Some(equals(l, r)? && same))
        }
        _ => Some(left.expose()? == right.expose()?),
    }
}

/// IPv4 only: how CloudFormation spells IPv6 blocks is not documented.
fn cidr(block: &str, count: u64, bits: u32) -> Option<Value> {
    let (address, length) = block.split_once('/')?;
    let room = 32u32.checked_sub(length.parse().ok()?)?;
    if count > 256 || count > 1 << room.checked_sub(bits)? {
        return None;
    }
    let first = u64::from(address.parse::<Ipv4Addr>().ok()?.to_bits()) >> room << room;
    let block =
        |at: u64| format!("{}/{}", Ipv4Addr::from((first + (at << bits)) as u32), 32 - bits);
    Some(Value::list((0..count).map(block).map(Value::Text)))
}

/// Whether YAML 1.1 reads this unquoted text as a number that would be printed in another way.
pub(super) fn is_inexact_number(text: &str) -> bool {
    let digits = |text: &str, radix| !text.is_empty() && text.chars().all(|it| it.is_digit(radix));
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    match unsigned.split_once('.') {
        Some((whole, fraction)) => {
            digits(whole, 10) && fraction.strip_suffix('0').is_some_and(|rest| digits(rest, 10))
        }
        None => {
            unsigned.strip_prefix('0').is_some_and(|rest| digits(rest, 8))
                || unsigned.strip_prefix("0x").is_some_and(|rest| digits(rest, 16))
        }
    }
}

/// A part of the text of `Fn::Sub`.
pub(super) enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str),
    /// The inside of `${ !Name }`. It names nothing, and what AWS makes of the spaces is not
    /// documented.
    Unsure(&'a str),
}

/// The parts of a `Fn::Sub` string.
pub(super) fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    // A search for one character starts far more quickly than one for a text.
    let start = |text: &str| {
        text.match_indices('$').find(|it| text[it.0 + 1..].starts_with('{')).map(|it| it.0)
    };
    while let Some(at) = start(text) {
        let (head, tail) = (&text[..at], &text[at + 2..]);
        if let Some(literal) = tail.strip_prefix('!') {
            pieces.extend([Piece::Text(head), Piece::Text("${")]);
            text = literal;
        } else if let Some((name, rest)) = tail.split_once('}') {
            let is_escape = name.trim_start().starts_with('!');
            let piece = if is_escape { Piece::Unsure(name) } else { Piece::Variable(name.trim()) };
            pieces.extend([Piece::Text(head), piece]);
            text = rest;
        } else {
            break;
        }
    }
    pieces.push(Piece::Text(text));
    pieces
}

/// The parts of each `{{resolve:…}}` in a text, such as `["ssm", "/name", "3"]`. One that is never
/// closed has none.
pub fn dynamic_references(text: &str) -> impl Iterator<Item = Vec<&str>> {
    let references = text.split("{{resolve:").skip(1).map(|rest| rest.split_once("}}"));
    references.map(|it| it.map_or(Vec::new(), |(reference, _)| reference.split(':').collect()))
}

/// The names that `{{resolve:ssm:…}}` reads, but for those that pin a version.
pub fn ssm_references(text: &str) -> impl Iterator<Item = &str> {
    dynamic_references(text).filter(|parts| matches!(parts[..], ["ssm", _])).map(|parts| parts[1])
}
