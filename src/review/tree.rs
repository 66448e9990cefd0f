//! A resource's values in one form, whether they come from the evaluator or from CloudFormation.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use crate::model::review::{MASKED, UNKNOWN};
use crate::model::{MASK, reads_as};
use crate::template::{Unknown, Value};

const REPORTED_UNKNOWN: &str = "{{changeSet:KNOWN_AFTER_APPLY}}";

const REPORTED_TRUNCATED: &str = "(Truncated-Signature):";

/// Top-level properties, and attributes such as `Metadata`.
pub type Fields = BTreeMap<String, ValueTree>;

/// A value of a resource, with its secrets masked.
#[derive(Clone, PartialEq, Eq)]
pub enum ValueTree {
    Text(String),
    /// An expression such as `${Topic.Arn}`. `moves` is set on the new side where it may differ.
    Pending {
        text: String,
        moves: bool,
    },
    /// The text only tells one secret from another. It is never shown.
    Masked(String),
    List(Vec<ValueTree>),
    Map(Fields),
    /// The branches of an unknown condition.
    Either(Vec<ValueTree>),
}

impl ValueTree {
    /// Converts a value from the evaluator.
    pub fn evaluated(value: &Value, moves: &impl Fn(&Unknown) -> bool) -> Self {
        let each = |values: &[Value]| {
            let present = values.iter().filter(|value| **value != Value::Absent);
            present.map(|value| Self::evaluated(value, moves)).collect()
        };
        let moving = || value.unknowns().into_iter().any(moves);
        match value {
            Value::Text(text) => Self::text(text),
            Value::List(items) => Self::List(each(items)),
            Value::If(parts) => Self::Either(each(&parts[1..])),
            Value::Map(map) => {
                Self::map(map.iter().map(|(key, it)| (key, Self::evaluated(it, moves))))
            }
            _ if value.is_secret() => {
                let mut key = format!("{value:?} {}", moving());
                value.any(&mut |part| {
                    key.push_str(part.expose().unwrap_or_default());
                    false
                });
                Self::Masked(key)
            }
            _ => match Self::text(&value.to_string()) {
                // JSON inside `Fn::Sub`, with its unknown parts left as `${Name}`.
                document @ Self::Map(_) => document,
                _ => Self::Pending { text: value.to_string(), moves: moving() },
            },
        }
    }

    /// Converts a value from the values view of a change set.
    pub fn reported(json: &Json) -> Self {
        Self::json(json, |text| match text.strip_prefix(REPORTED_TRUNCATED) {
            _ if text.contains(MASK) => Self::Masked(text.to_owned()),
            _ if text.contains(REPORTED_UNKNOWN) => {
                Self::Pending { text: String::new(), moves: true }
            }
            Some(hash) => {
                Self::Pending { text: format!("(a long value, {hash:.8}…)"), moves: false }
            }
            None => Self::text(text),
        })
    }

    fn json(json: &Json, text: fn(&str) -> Self) -> Self {
        match json {
            Json::String(string) => text(string),
            Json::Array(items) => Self::List(items.iter().map(|it| Self::json(it, text)).collect()),
            Json::Object(map) => Self::map(map.iter().map(|(key, it)| (key, Self::json(it, text)))),
            scalar => Self::Text(scalar.to_string()),
        }
    }

    /// A policy or a state machine that is written as a string is compared as what it holds.
    fn text(text: &str) -> Self {
        match serde_json::from_str(text) {
            Ok(json @ Json::Object(_)) => Self::json(&json, |text| Self::Text(text.to_owned())),
            _ => Self::Text(text.to_owned()),
        }
    }

    fn map<'a>(fields: impl Iterator<Item = (&'a String, Self)>) -> Self {
        Self::Map(fields.map(|(key, tree)| (key.clone(), tree.readable(key))).collect())
    }

    /// Decodes `UserData`, since nobody can review a boot script in Base64.
    pub fn readable(self, key: &str) -> Self {
        let Self::Text(text) = &self else { return self };
        let bytes = (key == "UserData").then(|| STANDARD.decode(text).ok()).flatten();
        bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map_or(self, Self::Text)
    }

    /// The whole of it, as one secret.
    pub fn mask(&self) -> Self {
        Self::Masked(self.show() + &self.secrets().concat())
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Map(fields) => fields.get(key),
            _ => None,
        }
    }

    /// Each value of a place that takes one or a list, whichever way its conditions go.
    pub fn each(&self) -> Vec<&Self> {
        match self {
            Self::List(items) | Self::Either(items) => items.iter().flat_map(Self::each).collect(),
            one => vec![one],
        }
    }

    fn secrets(&self) -> Vec<&str> {
        match self {
            Self::Masked(key) => vec![key],
            Self::List(items) | Self::Either(items) => {
                items.iter().flat_map(Self::secrets).collect()
            }
            Self::Map(fields) => fields.values().flat_map(Self::secrets).collect(),
            _ => Vec::new(),
        }
    }

    pub fn has_secret(&self) -> bool {
        !self.secrets().is_empty()
    }

    /// Returns a text that is equal only where the secrets inside are. It is never to be shown.
    pub fn secret_key(&self) -> String {
        self.secrets().concat()
    }

    /// Whether `self`, as deployed, is what `after` says. `GetTemplate` turns other text than
    /// ASCII into `?`, which alone is no change.
    pub fn stays(&self, after: &Self) -> bool {
        match (self, after) {
            (Self::Text(was), Self::Text(is)) => reads_as(is, was),
            (_, Self::Pending { moves: true, .. }) => false,
            (Self::List(was), Self::List(is)) | (Self::Either(was), Self::Either(is)) => {
                was.len() == is.len() && was.iter().zip(is).all(|(was, is)| was.stays(is))
            }
            (Self::Map(was), Self::Map(is)) => {
                was.keys().eq(is.keys()) && was.values().zip(is.values()).all(|(a, b)| a.stays(b))
            }
            _ => self == after,
        }
    }

    /// Prints it on one line, with text in quotes so that it cannot pass for a mark.
    pub fn show(&self) -> String {
        let join = |items: &[Self], by| items.iter().map(Self::show).collect::<Vec<_>>().join(by);
        match self {
            Self::Text(text) if is_bare(text) => text.clone(),
            Self::Text(text) => Json::from(text.as_str()).to_string(),
            Self::Pending { text, moves: false } => text.clone(),
            Self::Pending { text, moves: true } => format!("{text} {UNKNOWN}").trim().to_owned(),
            Self::Masked(_) => MASKED.to_owned(),
            Self::List(items) => format!("[{}]", join(items, ", ")),
            Self::Either(items) if items.len() == 1 => format!("({} or absent)", items[0].show()),
            Self::Either(items) => format!("({})", join(items, " or ")),
            Self::Map(fields) => {
                let fields = fields.iter().map(|(key, it)| format!("{key}: {}", it.show()));
                format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
            }
        }
    }

    /// Prints it as [`Self::show`] does, without the quotes and the mark of a single value.
    pub fn label(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Pending { text, .. } if !text.is_empty() => text.clone(),
            other => other.show(),
        }
    }
}

fn is_bare(text: &str) -> bool {
    matches!(text, "true" | "false") || text.parse::<serde_json::Number>().is_ok()
}
