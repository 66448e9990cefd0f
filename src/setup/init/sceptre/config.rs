//! A stack's config as Sceptre sees it: rendered by Jinja, and merged with that of its groups.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior, Value};
use regex::Regex;

use super::yaml::{Written, items, pairs};
use crate::files::{self, Files};
use crate::setup::init::stack::Notes;
use crate::template::{Document, MAX_BYTES, decode};

/// Stands in for a variable that was not given, so that the rest of a file can still be read.
pub const UNSET: char = '\u{e000}';
const GROUP_FILE: &str = "config.yaml";
/// The most steps that one file may take to render.
const FUEL: u64 = 2_000_000;
const MAX_JSON_VALUES: usize = 100_000;
const MAX_JSON_DEPTH: usize = 100;

pub static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"\b(var|environment_variable)(?:\.get\(['"]|\.|\[['"])(\w+(?:\.\w+)*)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// The settings of a stack or of a group.
#[derive(Clone, Default)]
pub struct StackConfig {
    values: IndexMap<String, Value>,
    /// The file and line of each.
    places: BTreeMap<String, String>,
}

impl StackConfig {
    /// A setting, unless it is null or empty.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.values.get(key).filter(|it| it.is_true())
    }

    pub fn at(&self, key: &str) -> &str {
        self.places.get(key).map_or("", String::as_str)
    }

    pub fn to_value(&self) -> Value {
        Value::from_pairs(self.values.clone())
    }

    /// A child's setting replaces its parent's, unless the two are lists or maps that Sceptre joins.
    fn inherit(&mut self, child: Self) {
        for (key, value) in &child.values {
            let how = format!("{key}_inheritance");
            let how = child.get(&how).or(self.get(&how)).and_then(Value::as_str);
            let merges = how.map_or(key == "dependencies", |it| it == "merge");
            let value = match self.get(key).filter(|_| merges) {
                Some(old) if pairs(old).is_empty() => {
                    items(old).into_iter().chain(items(value)).collect()
                }
                Some(old) => Value::from_pairs(IndexMap::<_, _>::from_iter(
                    pairs(old).into_iter().chain(pairs(value)),
                )),
                None => value.clone(),
            };
            self.values.insert(key.clone(), value);
        }
        self.places.extend(child.places);
    }
}

/// Reads one project's config with one set of variables.
pub struct ProjectReader<'a> {
    files: &'a Arc<dyn Files>,
    /// The project's `config` folder.
    folder: &'a str,
    variables: Value,
    groups: BTreeMap<String, Result<StackConfig, String>>,
}

impl<'a> ProjectReader<'a> {
    pub fn new(files: &'a Arc<dyn Files>, folder: &'a str, variables: Value) -> Self {
        Self { files, folder, variables, groups: BTreeMap::new() }
    }

    /// The config of the stack at this path in the `config` folder. The error has its file and line.
    pub fn stack(&mut self, path: &str, notes: &mut Notes) -> Result<StackConfig, String> {
        let (group, name) = (files::parent(path), files::file_name(path));
        let inherited = self.groups.get(group).cloned().unwrap_or_else(|| {
            let mut start = StackConfig::default();
            start.values.insert("project_path".to_owned(), Value::from("."));
            start.values.insert("stack_group_path".to_owned(), Value::from(group));
            self.descend(group, GROUP_FILE, start, None, notes)
        });
        self.groups.insert(group.to_owned(), inherited.clone());
        let inherited = inherited?;
        self.descend(group, name, inherited.clone(), Some(inherited.to_value()), notes)
    }

    /// Adds the file of this name in each folder from the top down to `group`. Sceptre does so for a
    /// stack's file too.
    fn descend(
        &self,
        group: &str,
        name: &str,
        mut config: StackConfig,
        group_config: Option<Value>,
        notes: &mut Notes,
    ) -> Result<StackConfig, String> {
        let ends = group.match_indices('/').map(|(at, _)| at).chain([group.len()]);
        for end in [0].into_iter().chain(ends.filter(|end| *end > 0)) {
            let path = files::child(self.folder, &files::child(&group[..end], name));
            if self.files.stat(&path).is_err() {
                continue;
            }
            let mut context = config.values.clone();
            context.insert("command_path".to_owned(), group.split('/').collect());
            context.insert("var".to_owned(), self.variables.clone());
            // The shell's variables may be secrets, and the draft is to be committed.
            context.insert("environment_variable".to_owned(), empty());
            context.extend(group_config.clone().map(|it| ("stack_group_config".to_owned(), it)));
            let own = self.file(&path, context, &config, notes)?;
            config.inherit(own);
        }
        Ok(config)
    }

    fn file(
        &self,
        path: &str,
        mut context: IndexMap<String, Value>,
        parent: &StackConfig,
        notes: &mut Notes,
    ) -> Result<StackConfig, String> {
        let text = read(&**self.files, path)?;
        let rendered = loop {
            let error = match render(self.files, path, Value::from_pairs(context.clone()), parent) {
                Ok(rendered) => break rendered,
                Err(error) => error,
            };
            let number = error.line().unwrap_or(1);
            let is_here = error.kind() == ErrorKind::UndefinedError
                && error.name() == Some(files::file_name(path));
            let line =
                text.lines().nth(number.saturating_sub(1)).filter(|_| is_here).unwrap_or_default();
            let Some((scope, name)) = first_unset(line, &context) else {
                return Err(describe(path, &error));
            };
            let advice = match scope {
                "var" => format!("`var.{name}` is not set. Give it with `--var` or `--var-file`."),
                _ => format!("the environment variable `{name}` is not read."),
            };
            // Which way a condition or a loop goes cannot be guessed.
            if line.contains("{%") || line.contains(" if ") {
                return Err(format!("{path}:{number}: {advice}"));
            }
            notes.needed.insert(format!("{path}:{number}: {advice}"));
            context[scope] = with(&context[scope], name, Value::from(UNSET.to_string()));
        };
        for (line, number) in text.lines().zip(1..).filter(|(it, _)| it.contains("default")) {
            if let Some((scope, name)) = first_unset(line, &context) {
                notes.assumed.insert(format!("{path}:{number}: `{scope}.{name}` has its default."));
            }
        }
        for (_, number) in
            text.lines().zip(1..).filter(|(it, _)| it.replace(' ', "").contains("|random"))
        {
            notes
                .no_equivalent
                .insert(format!("{path}:{number}: `random`, so this value is not known."));
        }
        let root = Document::parse(path, rendered.as_bytes()).map_err(|it| it.to_string())?.root;
        let (written, mut config) = (Written { path, text: &text }, StackConfig::default());
        for field in root.fields() {
            config.values.insert(field.key.clone(), written.value(&field.value));
            config.places.insert(field.key.clone(), written.at(&field.key, field.line));
        }
        Ok(config)
    }
}

/// The first variable on a line that has no value, with the map that it belongs in.
fn first_unset<'a>(line: &'a str, context: &IndexMap<String, Value>) -> Option<(&'a str, &'a str)> {
    let mut used = VARIABLE
        .captures_iter(line)
        .filter_map(|found| {
            let (whole, [scope, name]) = found.extract();
            let rest = line[found.get(0)?.end()..].trim_start();
            // `var.name.upper()` calls a method of `var.name`.
            let name = if rest.starts_with('(') { name.rsplit_once('.')?.0 } else { name };
            let value = name
                .split('.')
                .try_fold(context.get(scope)?.clone(), |it, key| it.get_attr(key).ok());
            let has_default = whole.contains(".get(")
                || rest.trim_start_matches(['|', ' ']).starts_with("default");
            value.is_none_or(|it| it.is_undefined()).then_some((has_default, scope, name))
        })
        .collect::<Vec<_>>();
    used.sort_by_key(|(has_default, ..)| *has_default);
    used.first().map(|(_, scope, name)| (*scope, *name))
}

pub fn empty() -> Value {
    Value::from_pairs(Vec::<(String, Value)>::new())
}

/// A copy of a map with one more value, at a path such as `network.cidr`.
pub fn with(map: &Value, path: &str, value: Value) -> Value {
    let mut all: IndexMap<_, _> = pairs(map).into_iter().collect();
    let (key, value) = match path.split_once('.') {
        Some((key, rest)) => (key, with(all.get(key).unwrap_or(&empty()), rest, value)),
        None => (path, value),
    };
    all.insert(key.to_owned(), value);
    Value::from_pairs(all)
}

pub fn read(files: &dyn Files, path: &str) -> Result<String, String> {
    let bytes = files.read_up_to(path, MAX_BYTES as u64).map_err(|error| format!("{error}."))?;
    Ok(decode(path, &bytes).map_err(|it| it.to_string())?.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Renders a file as Sceptre's Jinja does. It can include files of the repository, and nothing else.
pub fn render(
    files: &Arc<dyn Files>,
    path: &str,
    context: Value,
    config: &StackConfig,
) -> Result<String, minijinja::Error> {
    let options = config.get("j2_environment");
    let option =
        |name| options.and_then(|it| it.get_attr(name).ok()).is_some_and(|it| it.is_true());
    let mut syntax = SyntaxConfig::builder();
    syntax.trim_blocks(option("trim_blocks")).lstrip_blocks(option("lstrip_blocks"));
    syntax.keep_trailing_newline(option("keep_trailing_newline"));

    let mut jinja = Environment::new();
    jinja.set_syntax(syntax.build()?);
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.set_fuel(Some(FUEL));
    minijinja_contrib::add_to_environment(&mut jinja);
    jinja.add_filter("tojson", to_json);
    // What Sceptre drew when it last ran cannot be known.
    jinja.add_filter("random", |_: Value| UNSET.to_string());
    let (files, folder) = (files.clone(), files::parent(path).to_owned());
    jinja.set_loader(move |name| {
        Ok(files::join(&folder, name).ok().and_then(|it| read(&*files, &it).ok()))
    });
    // Fuel bounds the steps, and a buffer that fills up bounds the text.
    let mut text = Cursor::new(vec![0; MAX_BYTES].into_boxed_slice());
    jinja.get_template(files::file_name(path))?.render_captured_to(context, &mut text)?;
    Ok(String::from_utf8_lossy(&text.get_ref()[..text.position() as usize]).into_owned())
}

/// Python's `tojson`, which sorts keys and writes only ASCII. The text may be a deployed value.
fn to_json(
    value: &Value,
    indent: Option<Value>,
    options: Kwargs,
) -> Result<String, minijinja::Error> {
    let mut left = MAX_JSON_VALUES;
    let sorted = sorted(value, 0, &mut left).ok_or_else(|| {
        let why = format!("`tojson` takes {MAX_JSON_VALUES} values, {MAX_JSON_DEPTH} levels deep");
        minijinja::Error::new(ErrorKind::OutOfFuel, why)
    })?;
    let json = minijinja::filters::tojson(&sorted, indent, options)?.to_string();
    let escaped = json.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    Ok(escaped.collect())
}

/// A copy with each map in the order of its keys, or `None` if it is too deep or too large.
fn sorted(value: &Value, depth: usize, left: &mut usize) -> Option<Value> {
    *left = left.checked_sub(1).filter(|_| depth < MAX_JSON_DEPTH)?;
    let mut inner = |it: &Value| sorted(it, depth + 1, left);
    match value.kind() {
        ValueKind::Seq => items(value).iter().map(inner).collect(),
        ValueKind::Map => {
            let all = pairs(value).into_iter().map(|(key, it)| Some((key, inner(&it)?)));
            all.collect::<Option<BTreeMap<_, _>>>().map(Value::from_pairs)
        }
        _ => Some(value.clone()),
    }
}

/// Says where and why a file could not be rendered, without quoting a value.
pub fn describe(path: &str, error: &minijinja::Error) -> String {
    let file = error.name().map_or(path.to_owned(), |it| files::child(files::parent(path), it));
    // The detail of any other kind of error may quote a secret.
    let why = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, Some(limit)) => format!("{limit}. Simplify it"),
        (ErrorKind::OutOfFuel, None) => format!("it takes more than {FUEL} steps. Simplify it"),
        (ErrorKind::WriteFailure, _) => format!("it makes over {} MiB. Split it", MAX_BYTES >> 20),
        (kind, _) => kind.to_string(),
    };
    format!("{file}:{}: its Jinja cannot be rendered here: {why}.", error.line().unwrap_or(1))
}

#[cfg(test)]
mod tests {
    use testkit::limits::{holds, stated};

    use super::*;
    use crate::source::in_memory;

    /// Renders a text, in which `it` is the given value.
    fn rendered(text: &str, it: Value) -> Result<String, String> {
        let (files, context) = (in_memory(&[("a.yaml", text)]), Value::from_pairs([("it", it)]));
        render(&files, "a.yaml", context, &StackConfig::default())
            .map_err(|error| describe("a.yaml", &error))
    }

    #[test]
    fn the_limits_on_text_and_depth() {
        holds("The text that it renders", 4 << 20, "a.yaml:…over 4 MiB. Split it.", |bytes| {
            rendered("{{ it }}", "x".repeat(bytes).into())
        });
        holds(
            "Depth of one `tojson`",
            100,
            "a.yaml:1: …100 levels deep. Simplify it.",
            |levels| {
                let nested = (1..levels).fold(Value::from(1), |inner, _| vec![inner].into());
                rendered("{{ it | tojson }}", nested)
            },
        );
    }

    #[test]
    #[ignore = "run by scripts/check-limits"]
    fn the_limits_on_values_and_steps() {
        holds(
            "Values in one `tojson`",
            100_000,
            "a.yaml:1: …100000 values…Simplify it.",
            |count| rendered("{{ it | tojson }}", vec![Value::from(1); count - 1].into()),
        );
        // A turn of an empty loop takes three steps, and the loop itself a few.
        let turns = stated("Steps to render a file of Sceptre's", 2_000_000) / 3;
        let looping =
            |turns| rendered("{% for _ in it %}{% endfor %}", vec![Value::from(1); turns].into());
        looping(turns - 5).unwrap();
        let refusal = looping(turns + 1).unwrap_err();
        assert!(refusal.starts_with("a.yaml:1: ") && refusal.contains("more than 2000000 steps"));
    }
}
