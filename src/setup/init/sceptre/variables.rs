//! The variables that a Sceptre project is rendered with.

use std::collections::BTreeSet;

use itertools::Itertools;
use minijinja::Value;

use super::config::{VARIABLE, empty, read, with};
use super::yaml::{Written, pairs};
use crate::files::Files;
use crate::setup::init::layout::is_noise;
use crate::setup::init::names::{is_example, sounds_secret, stem, words};
use crate::template::Document;

/// What `--var-file` and `--var` give, as on Sceptre's own command line.
#[derive(Clone, Default)]
pub struct Variables {
    /// Paths from the repository's root, of which later ones win.
    pub files: Vec<String>,
    /// Names with their values, which win over all files.
    pub values: Vec<(String, String)>,
}

impl Variables {
    /// Reads them all into the map that Jinja knows as `var`.
    pub fn load(&self, files: &dyn Files) -> Result<Value, String> {
        let mut all = Vec::new();
        for path in &self.files {
            let text = read(files, path)?;
            let root = Document::parse(path, text.as_bytes()).map_err(|it| it.to_string())?.root;
            all.extend(pairs(&Written { path, text: &text }.value(&root)));
        }
        let from_files = if all.is_empty() { empty() } else { Value::from_pairs(all) };
        Ok(self.values.iter().fold(from_files, |all, (name, it)| with(&all, name, it.into())))
    }

    /// The same as options for a Sceptre that runs in the folder `project`. A value that is part of
    /// one of `secrets`, or is called like one, is replaced: the script is to be committed.
    pub fn options(&self, project: &str, secrets: &[String]) -> Vec<String> {
        let up = "../".repeat(project.split('/').filter(|it| !it.is_empty()).count());
        let files = self.files.iter().map(|path| format!("--var-file={up}{path}"));
        let values = self.values.iter().map(|(name, value)| {
            let is_secret = sounds_secret(name) || secrets.iter().any(|it| it.contains(value));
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
        let is_read = |path: &&String| {
            let document =
                read(files, path).ok().and_then(|it| Document::parse(path, it.as_bytes()).ok());
            let keys = document.as_ref().map_or(&[][..], |it| it.root.fields());
            let known = keys.iter().filter(|it| used.contains(&*it.key)).count();
            known > 0 && (known * 2 >= keys.len() || known * 2 > used.len())
        };
        let name = |path: &str| {
            let parts =
                [stem(path)].into_iter().chain(crate::files::parent(path).rsplit('/').take(1));
            let mut names = parts.map(|it| {
                words(it).iter().filter(|it| !is_noise(it) && *it != "sceptre").join("-")
            });
            names.find(|it| !it.is_empty()).unwrap_or_default()
        };
        let found = others.iter().filter(|it| it.ends_with(".yaml") || it.ends_with(".yml"));
        let found = found.filter(|it| !is_example(it));
        let (shared, own): (Vec<_>, Vec<_>) =
            found.filter(is_read).cloned().partition(|it| name(it).is_empty());
        let set = |more: &[String]| Self {
            files: [&shared[..], more].concat(),
            values: self.values.clone(),
        };
        let named = own.iter().map(|path| (name(path), path.clone())).into_group_map();
        let named = named.into_iter().sorted().map(|(name, paths)| (name, set(&paths)));
        [(String::new(), set(&[]))].into_iter().chain(named).collect()
    }
}
