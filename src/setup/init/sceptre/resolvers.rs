//! Sceptre's resolvers, as the values of a config.

use std::cell::Cell;
use std::collections::BTreeSet;

use itertools::Itertools;
use minijinja::Value as Yaml;
use minijinja::value::ValueKind;

use super::config::{StackConfig, UNSET, read};
use super::yaml::{Tag, Written, items, pairs, tag};
use crate::files::{self, Files};
use crate::setup::init::stack::DraftValue;
use crate::template::Document;

/// `!stack_attr` can refer to itself.
const MAX_DEPTH: usize = 8;
/// Lists of them can multiply at each level. Past this many, a resolver counts as open.
const MAX_STEPS: usize = 10_000;
/// How many of them in a row are followed into a value that is only partly known.
const MAX_HOPS: usize = 2;

/// Resolves the values of one stack.
pub struct Resolvers<'a> {
    pub files: &'a dyn Files,
    /// The project's folder, from which Sceptre reads a relative path.
    pub project: &'a str,
    pub config: &'a StackConfig,
    /// The [`id`](crate::setup::init::stack::DraftStack::id) of the stack with a config file.
    pub id: &'a dyn Fn(&str) -> String,
    /// How many resolvers have been worked out for the stack.
    pub steps: &'a Cell<usize>,
}

impl Resolvers<'_> {
    /// A parameter's value, or `None` where the config cannot say the same.
    pub fn parameter(&self, value: &Yaml) -> Option<DraftValue> {
        // A `!join` is not followed, since its list may hold this very value.
        let target = self.target(value).filter(|it| tag(it).is_some_and(|it| it.name != "join"));
        if let Some(source) = tag(target.as_ref().unwrap_or(value)).and_then(|it| self.source(it)) {
            return Some(source);
        }
        let value = if value.kind() == ValueKind::Seq {
            value.clone()
        } else {
            self.literal(value, &mut BTreeSet::new())?
        };
        match value.kind() {
            ValueKind::Seq => self.list(&value),
            ValueKind::Bool => Some(DraftValue::Text(value.is_true().to_string())),
            _ => text(&value).map(DraftValue::Text),
        }
    }

    /// What a `!stack_attr` refers to, as it is written.
    fn target(&self, value: &Yaml) -> Option<Yaml> {
        self.attribute(tag(value).filter(|it| it.name == "stack_attr")?.argument.as_str()?)
    }

    /// The part of the config at a path such as `sceptre_user_data.names.0`.
    fn attribute(&self, path: &str) -> Option<Yaml> {
        let step = |it: Yaml, key: &str| {
            it.get_item(&key.parse::<usize>().map_or(key.into(), Yaml::from)).ok()
        };
        path.split('.').try_fold(self.config.to_value(), step).filter(|it| !it.is_undefined())
    }

    /// Whether a profile, region or role that a resolver is given is the stack's own.
    fn is_own(&self, key: &str, given: &str) -> bool {
        given.is_empty() || self.config.get(key).and_then(Yaml::as_str) == Some(given)
    }

    fn list(&self, list: &Yaml) -> Option<DraftValue> {
        let given = items(list).into_iter().filter(|it| !is_no_value(it));
        let values: Vec<_> = given.map(|it| self.parameter(&it)).collect::<Option<_>>()?;
        let flat = |value| if let DraftValue::List(inner) = value { inner } else { vec![value] };
        let values = values.into_iter().flat_map(flat).collect_vec();
        let texts = values
            .iter()
            .map(|it| if let DraftValue::Text(text) = it { Some(&**text) } else { None });
        Some(match texts.collect::<Option<Vec<_>>>() {
            Some(texts) => DraftValue::Text(texts.join(",")),
            None => DraftValue::List(values),
        })
    }

    /// The value of a resolver that the config has a source for.
    fn source(&self, tag: &Tag) -> Option<DraftValue> {
        if let ("join", [separator, list]) = (&*tag.name, &items(&tag.argument)[..]) {
            return self
                .list(list)
                .filter(|_| separator.as_str() == Some(",") && list.kind() == ValueKind::Seq);
        }
        let mut argument = self.literal(&tag.argument, &mut BTreeSet::new())?;
        if tag.name == "ssm" && argument.kind() == ValueKind::Map {
            let is_here =
                |(key, it): &(String, Yaml)| key == "name" || self.is_own(key, &it.to_string());
            argument =
                argument.get_attr("name").ok().filter(|_| pairs(&argument).iter().all(is_here))?;
        }
        let argument = text(&argument)?;
        let output = argument.trim().split_once("::").map(|(stack, it)| (stack, it.to_owned()));
        match (&*tag.name, output) {
            ("stack_output", Some((path, output))) => {
                Some(DraftValue::Output { id: (self.id)(path), output })
            }
            ("stack_output_external", Some((stack, output))) => {
                let (output, place) = output.split_once(' ').unwrap_or((&output, ""));
                let mut place = ["profile", "region", "sceptre_role"].iter().zip(place.split("::"));
                let (stack, output) = (stack.to_owned(), output.to_owned());
                place
                    .all(|(key, it)| self.is_own(key, it))
                    .then_some(DraftValue::StackOutput { stack, output })
            }
            ("ssm", _) => Some(DraftValue::Ssm(argument)),
            ("file" | "file_contents", _) if !is_parsed(tag, &argument) => {
                self.path(&argument).map(DraftValue::File)
            }
            _ => None,
        }
    }

    fn path(&self, written: &str) -> Option<String> {
        files::join(self.project, written).ok().filter(|it| self.files.stat(it).is_ok())
    }

    /// A value with its resolvers worked out, if none of them needs more than the repository. The
    /// files that they read are added to `read_files`.
    pub fn literal(&self, value: &Yaml, read_files: &mut BTreeSet<String>) -> Option<Yaml> {
        self.resolve(value, read_files, 0)
    }

    /// The same, with `gap` for each part that takes more than the repository.
    pub fn with_gaps(&self, value: &Yaml, gap: &str, read_files: &mut BTreeSet<String>) -> Yaml {
        self.fill(value, gap, read_files, 0)
    }

    fn fill(&self, value: &Yaml, gap: &str, seen: &mut BTreeSet<String>, hops: usize) -> Yaml {
        if let Some(literal) = self.literal(value, seen) {
            return literal;
        }
        if let Some(target) = self.target(value).filter(|_| hops < MAX_HOPS) {
            return self.fill(&target, gap, seen, hops + 1);
        }
        let mut inner = |it: &Yaml| self.fill(it, gap, seen, hops);
        match value.kind() {
            ValueKind::Seq => {
                items(value).iter().filter(|it| !is_no_value(it)).map(inner).collect()
            }
            ValueKind::Map => {
                let given = pairs(value).into_iter().filter(|(_, it)| !is_no_value(it));
                Yaml::from_pairs(given.map(|(key, it)| (key, inner(&it))).collect_vec())
            }
            _ => gap.into(),
        }
    }

    /// Whether a resolver takes more than the repository.
    pub fn is_open(&self, tag: &Tag) -> bool {
        tag.name != "no_value" && self.resolve_tag(tag, &mut BTreeSet::new(), 0).is_none()
    }

    fn resolve(&self, value: &Yaml, seen: &mut BTreeSet<String>, depth: usize) -> Option<Yaml> {
        let Some(tag) = tag(value) else {
            let mut inner = |it: &Yaml| self.resolve(it, seen, depth);
            return match value.kind() {
                ValueKind::Seq => {
                    items(value).iter().filter(|it| !is_no_value(it)).map(inner).collect()
                }
                ValueKind::Map => {
                    let given = pairs(value).into_iter().filter(|(_, it)| !is_no_value(it));
                    let given = given.map(|(key, it)| Some((key, inner(&it)?)));
                    given.collect::<Option<Vec<_>>>().map(Yaml::from_pairs)
                }
                _ => Some(value.clone()).filter(|it| !it.to_string().contains(UNSET)),
            };
        };
        self.resolve_tag(tag, seen, depth)
    }

    fn resolve_tag(&self, tag: &Tag, seen: &mut BTreeSet<String>, depth: usize) -> Option<Yaml> {
        if self.steps.replace(self.steps.get() + 1) >= MAX_STEPS {
            return None;
        }
        let argument = self.resolve(&tag.argument, seen, depth)?;
        match (&*tag.name, &items(&argument)[..]) {
            ("join", [separator, list]) => {
                Some(items(list).iter().join(separator.as_str()?).into())
            }
            ("split", [separator, text]) => {
                Some(text.as_str()?.split(separator.as_str()?).collect())
            }
            ("select", [key, from]) => from.get_item(key).ok().filter(|it| !it.is_undefined()),
            ("sub", [pattern, values]) => {
                let fill = |text: String, (name, it): (String, Yaml)| {
                    text.replace(&format!("{{{name}}}"), &it.to_string())
                };
                let filled = pairs(values).into_iter().fold(pattern.as_str()?.to_owned(), fill);
                // Python's other uses of braces are not followed.
                (!filled.contains(['{', '}'])).then(|| filled.into())
            }
            ("stack_attr", _) if depth < MAX_DEPTH => {
                self.resolve(&self.attribute(argument.as_str()?)?, seen, depth + 1)
            }
            ("file" | "file_contents", _) => {
                let path = self.path(argument.as_str()?)?;
                let text = read(self.files, &path).ok()?;
                seen.insert(path.clone());
                if !is_parsed(tag, &path) {
                    return Some(text.into());
                }
                let root = Document::parse(&path, text.as_bytes()).ok()?.root;
                Some(Written { path: &path, text: &text }.value(&root))
            }
            _ => None,
        }
    }
}

/// Whether a resolver gives a file's data, and not its text.
fn is_parsed(tag: &Tag, path: &str) -> bool {
    tag.name == "file" && [".json", ".yaml", ".yml"].iter().any(|it| path.ends_with(it))
}

pub fn is_no_value(value: &Yaml) -> bool {
    tag(value).is_some_and(|it| it.name == "no_value")
}

/// A scalar as Python prints it, unless a variable in it was not given.
pub fn text(value: &Yaml) -> Option<String> {
    let is_scalar = matches!(value.kind(), ValueKind::String | ValueKind::Number | ValueKind::Bool);
    Some(value.to_string()).filter(|it| is_scalar && !it.contains(UNSET))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resolver_past_the_limit_is_not_worked_out() {
        let (path, text) = ("a.yaml", "!join ['-', [a, b]]");
        let value =
            Written { path, text }.value(&Document::parse(path, text.as_bytes()).unwrap().root);
        let (files, config) = (crate::source::in_memory(&[]), StackConfig::default());
        testkit::limits::holds(
            "Resolvers that are worked out for one stack",
            10_000,
            "open",
            |count| {
                let (id, steps) = (&str::to_owned, &Cell::new(count - 1));
                let resolvers =
                    Resolvers { files: &*files, project: "", config: &config, id, steps };
                resolvers.literal(&value, &mut BTreeSet::new()).ok_or("open")
            },
        );
    }
}
