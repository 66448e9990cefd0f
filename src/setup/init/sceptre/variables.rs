//! The variables that a Sceptre project is rendered with.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use minijinja::Value;

use super::config::{VARIABLE, empty, read, with};
use super::yaml::{Written, pairs};
use crate::files::{self, Files};
use crate::setup::init::layout::{is_noise, is_usual};
use crate::setup::init::names::{is_example, sounds_secret, stem, words};
use crate::setup::init::stack::Notes;
use crate::template::Document;

const MAX_NAME_PARTS: usize = 100;
/// A shorter text is part of many others by chance.
const SHORTEST_TELLING: usize = 6;

/// Whether a text gives another one away.
pub fn reveals(text: &str, part: &str) -> bool {
    part.len() >= SHORTEST_TELLING && text.contains(part)
}

/// What `--var-file` and `--var` give, as on Sceptre's own command line.
#[derive(Clone, Default)]
pub struct SceptreVariables {
    /// Paths from the repository's root, of which later ones win.
    pub files: Vec<String>,
    /// Names with their values, which win over all files.
    pub values: Vec<(String, String)>,
}

impl SceptreVariables {
    /// Reads them all into the map that Jinja knows as `var`.
    pub fn load(&self, files: &dyn Files) -> Result<Value, String> {
        let mut all = Vec::new();
        for path in &self.files {
            let text = read(files, path)?;
            let root = Document::parse(path, text.as_bytes()).map_err(|it| it.to_string())?.root;
            all.extend(pairs(&Written { path, text: &text }.value(&root)));
        }
        if self.values.iter().any(|(name, _)| name.matches('.').count() >= MAX_NAME_PARTS) {
            return Err(format!("the name of a `--var` has more than {MAX_NAME_PARTS} parts"));
        }
        let from_files = if all.is_empty() { empty() } else { Value::from_pairs(all) };
        Ok(self.values.iter().fold(from_files, |all, (name, it)| with(&all, name, it.into())))
    }

    /// The values of `--var` that are part of one of `secrets`, as they were typed.
    pub fn secret_values(&self, secrets: &[String]) -> Vec<String> {
        let is_secret = |(name, value): &&(String, String)| {
            // YAML may have made a number of it, as it makes 83 of `0123`.
            let root = Document::parse(name, value.as_bytes()).ok().map(|it| it.root);
            let typed = root.map(|it| Written { path: name, text: value }.value(&it).to_string());
            let is_in = |secret: &String| {
                [value].into_iter().chain(&typed).any(|it| it == secret || reveals(secret, it))
            };
            secrets.iter().any(is_in)
        };
        self.values.iter().filter(is_secret).map(|(_, value)| value.clone()).collect()
    }

    /// Returns the variables as options for a Sceptre that runs in the folder `project`. A value that is
    /// one of `secrets`, or is called like one, is replaced: the script is to be committed.
    pub fn options(&self, project: &str, secrets: &[String], notes: &mut Notes) -> Vec<String> {
        let up = "../".repeat(project.split('/').filter(|it| !it.is_empty()).count());
        let files = self.files.iter().map(|path| format!("--var-file={up}{path}"));
        let values = self.values.iter().map(|(name, value)| {
            let is_secret = sounds_secret(name) || secrets.contains(value);
            if is_secret {
                notes.assumed.insert(format!(
                    "`--var {name}` is a secret, so the build is given `withheld`. No template may use it."
                ));
            }
            format!("--var={name}={}", if is_secret { "withheld" } else { value })
        });
        files.chain(values).collect()
    }

    /// The sets of variables to render a project with. Unless files are given, those are looked for
    /// whose keys the config reads, and each that has a name of its own is an environment's.
    pub fn sets(
        &self,
        files: &dyn Files,
        configs: &[String],
        others: &[String],
    ) -> Vec<(String, Self)> {
        let texts = configs.iter().filter_map(|path| read(files, path).ok()).collect_vec();
        let used =
            texts.iter().flat_map(|text| VARIABLE.captures_iter(text)).map(|it| it.extract().1);
        let used = used.filter(|[scope, _]| *scope == "var");
        let used: BTreeSet<_> = used.filter_map(|[_, name]| name.split('.').next()).collect();
        if !self.files.is_empty() || used.is_empty() {
            return vec![(String::new(), self.clone())];
        }
        let with_keys = |path: &String| {
            let document = Document::parse(path, read(files, path).ok()?.as_bytes()).ok()?;
            let keys = BTreeSet::from_iter(document.root.fields().iter().map(|it| it.key.clone()));
            let known = keys.iter().filter(|it| used.contains(it.as_str())).count();
            (known > 0 && (known * 2 >= keys.len() || known * 2 > used.len()))
                .then(|| (path.clone(), keys))
        };

        let found = others.iter().filter(|it| it.ends_with(".yaml") || it.ends_with(".yml"));
        let found = BTreeMap::from_iter(found.filter(|it| !is_example(it)).filter_map(with_keys));
        let name = |path: &str| set_name(path, &found);
        let (shared, own): (Vec<_>, Vec<_>) =
            found.keys().cloned().partition(|it| name(it).is_empty());
        let set = |more: &[String]| Self {
            files: [&shared[..], more].concat(),
            values: self.values.clone(),
        };
        let named = own.iter().map(|path| (name(path), path.clone())).into_group_map();
        let named = named.into_iter().sorted().map(|(name, paths)| (name, set(&paths)));
        [(String::new(), set(&[]))].into_iter().chain(named).collect()
    }
}

/// Names the set that a file of variables belongs to. That is empty for one that all sets share.
/// Files that set the same variable are for different environments, and others are layers of one.
fn set_name(path: &str, all: &BTreeMap<String, BTreeSet<String>>) -> String {
    let telling =
        |part: &str| words(part).iter().filter(|it| !is_noise(it) && *it != "sceptre").join("-");
    let (own, folder) = (telling(stem(path)), telling(files::file_name(files::parent(path))));
    let rivals = all.iter().filter(|(other, keys)| *other != path && !keys.is_disjoint(&all[path]));
    let (beside, elsewhere): (Vec<_>, Vec<_>) =
        rivals.map(|(other, _)| other).partition(|it| files::parent(it) == files::parent(path));
    let is_in_environment = is_usual(&folder)
        || (!folder.is_empty() && elsewhere.iter().any(|it| stem(it) == stem(path)));
    let is_layer = beside.is_empty()
        && elsewhere.is_empty()
        && all.len() > 1
        && !words(&own).iter().any(|it| is_usual(it));
    match () {
        () if own.is_empty() || (is_in_environment && beside.is_empty()) => folder,
        () if is_in_environment && own != folder => format!("{folder}-{own}"),
        () if is_layer => String::new(),
        () => own,
    }
}
