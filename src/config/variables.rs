//! `vars`, and filling in `${…}` in the config's texts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Version;
use super::reader::{Reader, advice, given};
use crate::template::{Kind, Node};

pub const ENV: &str = "env";
pub const GROUP: &str = "group";
pub const COMPONENT: &str = "component";
pub const ACCOUNT: &str = "account";
pub const ACCOUNT_NAME: &str = "account_name";
pub const REGION: &str = "region";
const VAR: &str = "var.";

const MAX_NAME: usize = 100;
/// The most in one block. Advice on a misspelt name compares it with them all.
const MAX_VARS: usize = 1000;
const MAX_ERRORS: usize = 600;
/// How many variables may be defined in terms of each other.
const MAX_DEPTH: usize = 10;
/// Variables that are made of variables can double a text at each step.
const MAX_FILLED_BYTES: usize = 64 << 20;
/// What a text counts for beside its length, so that empty ones reach the limit too.
const TEXT_OVERHEAD: usize = 16;

/// One `vars` block: each variable's text as written, with its line.
pub type Vars = Arc<BTreeMap<String, (String, u32)>>;

/// What each `${…}` stands for at one place in the config.
#[derive(Clone, Default)]
pub struct Variables {
    /// `None` where nothing is filled in, as in a parameter file.
    version: Option<Version>,
    built_in: BTreeMap<&'static str, String>,
    /// Later blocks win.
    blocks: Vec<Vars>,
}

impl Variables {
    pub fn new(version: Version) -> Self {
        Self { version: Some(version), ..Self::default() }
    }

    pub fn is_version_2(&self) -> bool {
        self.version == Some(Version::Two)
    }

    /// Gives a built-in variable its value, if there is one.
    pub fn set(&mut self, name: &'static str, value: Option<&str>) {
        if self.is_version_2() || [ENV, COMPONENT].contains(&name) {
            self.built_in.extend(value.map(|value| (name, value.to_owned())));
        }
    }

    fn var(&self, name: &str) -> Option<&(String, u32)> {
        let name = name.strip_prefix(VAR)?;
        self.blocks.iter().rev().find_map(|block| block.get(name))
    }

    /// Says why a version 2 config cannot use `${name}` here.
    fn unknown(&self, name: Option<&str>) -> String {
        let Some(name) = name else {
            return "This `${` starts no variable. Write `$${…}` for the text itself.".to_owned();
        };
        let vars = self.blocks.iter().flat_map(|block| block.keys());
        let vars = BTreeSet::from_iter(vars.map(String::as_str));
        let fix = match (name, name.strip_prefix(VAR)) {
            (ENV | GROUP | COMPONENT, _) => "It has no value at this place.".to_owned(),
            (ACCOUNT, _) => "Give the environment an `account` or `accounts`.".to_owned(),
            (ACCOUNT_NAME, _) => "Give the environment `accounts`.".to_owned(),
            (REGION, _) => "Give the environment a `region` or `regions`.".to_owned(),
            (_, Some(_)) if vars.is_empty() => "Add it to `vars`.".to_owned(),
            (_, Some(var)) => format!("It is not in `vars`. {}", advice(var, vars)),
            _ if vars.contains(name) => format!("Did you mean `${{{VAR}{name}}}`?"),
            _ => advice(name, [ENV, GROUP, COMPONENT, ACCOUNT, ACCOUNT_NAME, REGION, "var.NAME"]),
        };
        let whose =
            self.built_in.get(ENV).filter(|_| name.starts_with(VAR) && self.blocks.len() > 1);
        let whose = whose.map(|it| format!(" in environment `{it}`")).unwrap_or_default();
        format!(
            "`${{{name}}}` cannot be filled in{whose}. {fix} Write `$${{…}}` for the text itself."
        )
    }
}

/// The name in `NAME}…`. Anything else is never quoted, since it may be part of a password.
fn name_at(text: &str) -> Option<&str> {
    let fits = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.:".contains(byte);
    let length = text.bytes().take(VAR.len() + MAX_NAME).take_while(fits).count();
    (length > 0 && text[length..].starts_with('}')).then(|| &text[..length])
}

fn is_of_version_2(name: &str) -> bool {
    [GROUP, ACCOUNT, ACCOUNT_NAME, REGION].contains(&name) || name.starts_with(VAR)
}

impl Reader<'_> {
    /// Reports a key that only version 2 has. Returns whether it may be used.
    pub fn needs_version_2(&mut self, key: &str, line: u32) -> bool {
        if !self.variables.is_version_2() {
            self.error(line, format!("`{key}` needs `version: 2` at the top of this file."));
        }
        self.variables.is_version_2()
    }

    /// Adds the `vars` of the file or of an environment to those that are filled in.
    pub fn add_vars(&mut self, parent: &Node) {
        let Some(block) = given(parent, "vars") else { return };
        if !self.needs_version_2(&block.key, block.line) {
            return;
        }
        let mut vars = BTreeMap::new();
        let fields = self.map(block);
        if let Some(extra) = fields.get(MAX_VARS) {
            let fix = "Move values into parameter files.";
            self.error(extra.line, format!("`vars` has more than {MAX_VARS} variables. {fix}"));
        }
        for field in fields.iter().take(MAX_VARS) {
            let name = &field.key;
            let text = match &field.value.kind {
                Kind::List(items) => {
                    let texts: Option<Vec<_>> = items.iter().map(Node::text).collect();
                    texts.map(|texts| texts.join(","))
                }
                _ => field.value.text().map(str::to_owned),
            };
            let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            if !(1..=MAX_NAME).contains(&name.len()) || !name.bytes().all(fits) {
                let fix = format!("Use up to {MAX_NAME} letters, digits, `-` and `_`.");
                self.error(field.line, format!("`{name}` cannot be a variable's name. {fix}"));
            } else if text.is_none() {
                let message = format!(
                    "The variable `{name}` takes a plain value, or a list of them. Write `\"\"` for \
                     an empty one."
                );
                self.error(field.line, message);
            }
            vars.insert(name.clone(), (text.unwrap_or_default(), field.line));
        }
        self.variables.blocks.push(Arc::new(vars));
    }

    /// Fills in the variables. `$${` gives `${`, in version 1 only before a name that is filled in.
    pub fn expand(&mut self, text: &str, line: u32) -> Option<String> {
        if self.variables.version.is_none() {
            return Some(text.to_owned());
        }
        let mut filled = String::new();
        self.fill(&mut filled, text, line, &mut Vec::new())?;
        Some(filled)
    }

    /// Whether so much text has been made, or so much is wrong, that reading must stop.
    pub fn is_exhausted(&self) -> bool {
        self.filled_bytes > MAX_FILLED_BYTES || self.errors > MAX_ERRORS
    }

    /// `within` has the variables whose own text this is, outermost first.
    fn fill(
        &mut self,
        into: &mut String,
        text: &str,
        line: u32,
        within: &mut Vec<String>,
    ) -> Option<()> {
        self.count(text, line)?;
        let (mut rest, is_strict) = (text, self.variables.is_version_2());
        while let Some((before, after)) = rest.split_once("${") {
            let name = name_at(after);
            let built_in = name.and_then(|name| self.variables.built_in.get(name)).cloned();
            let escaped = before.strip_suffix('$');
            rest = after;
            if let Some(before) = escaped.filter(|_| is_strict || built_in.is_some()) {
                into.extend([before, "${"]);
                continue;
            }
            into.push_str(before);
            match (name, built_in, name.and_then(|name| self.variables.var(name)).cloned()) {
                (Some(_), Some(value), _) => {
                    self.count(&value, line)?;
                    into.push_str(&value);
                }
                (Some(name), None, Some((value, line))) => {
                    self.fill_var(into, name, &value, line, within)?;
                }
                _ if is_strict => return self.fail(line, self.variables.unknown(name)),
                _ => {
                    if let Some(name) = name.filter(|it| escaped.is_none() && is_of_version_2(it)) {
                        self.warn_unfilled(name, line);
                    }
                    into.push_str("${");
                    continue;
                }
            }
            rest = &after[name.map_or(0, str::len) + 1..];
        }
        into.push_str(rest);
        Some(())
    }

    fn fill_var(
        &mut self,
        into: &mut String,
        name: &str,
        value: &str,
        line: u32,
        within: &mut Vec<String>,
    ) -> Option<()> {
        if within.iter().any(|outer| outer == name) {
            return self.fail(line, format!("`${{{name}}}` is made from itself. Write it out."));
        }
        if within.len() == MAX_DEPTH {
            let message =
                format!("Variables may be made from others only {MAX_DEPTH} deep. Write one out.");
            return self.fail(line, message);
        }
        within.push(name.to_owned());
        self.fill(into, value, line, within)?;
        within.pop().map(drop)
    }

    fn warn_unfilled(&mut self, name: &str, line: u32) {
        // One warning a line is enough, however many of them it has.
        if self.problems.last().is_none_or(|last| last.line != Some(line)) {
            let message = format!(
                "`${{{name}}}` stays as it is typed. To have it filled in, set `version: 2`."
            );
            self.warn(line, message);
        }
    }

    fn count(&mut self, text: &str, line: u32) -> Option<()> {
        if self.is_exhausted() {
            return None;
        }
        self.filled_bytes += text.len() + TEXT_OVERHEAD;
        if self.is_exhausted() {
            let message = "With their variables filled in, the settings add up to more than 64 MiB. \
                           Shorten the variables.";
            return self.fail(line, message);
        }
        Some(())
    }
}
