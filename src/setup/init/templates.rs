//! The templates of a repository, and which of them are stacks of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::layout::is_usual;
use super::names::{is_set_aside, key_of, name_words};
use super::nested;
use super::stack::{DraftStack, Notes, TemplateSource};
use crate::files::{self, Files};
use crate::package::{self, TemplateCache};
use crate::template::{Document, MAX_BYTES, Template};

const FIXTURES: [&str; 6] = ["test", "tests", "__tests__", "fixtures", "__fixtures__", "testdata"];

/// The templates that could be read, by path.
#[derive(Default)]
pub struct Templates {
    parsed: BTreeMap<String, Arc<Template>>,
    /// The words that each goes by, in the order of `parsed`.
    names: Vec<Vec<String>>,
    /// The parameters that any of them declares.
    declared: BTreeSet<String>,
    /// The template that each nested or included one is part of.
    parents: BTreeMap<String, String>,
}

impl Templates {
    pub fn load(files: &dyn Files, paths: &[String], notes: &mut Notes) -> Self {
        let (mut all, cache) = (Self::default(), TemplateCache::default());
        let mut parents = BTreeMap::new();
        for path in paths {
            if files.stat(&files::child(files::parent(path), "cdk.out")).is_ok()
                && path.ends_with(".template.json")
            {
                notes
                    .leave_out(path, "it is part of a CDK cloud assembly, which needs its assets.");
                continue;
            }
            let Ok(bytes) = files.read_up_to(path, MAX_BYTES as u64) else { continue };
            match Template::parse(path, &bytes) {
                Ok(template) => _ = all.parsed.insert(path.clone(), Arc::new(template)),
                Err(problem) => _ = notes.left_out.insert(problem.to_string()),
            }
            let parts =
                package::load(files, path, &cache).map_or_else(|it| it.files, |it| it.files);
            parents.extend(parts.into_iter().filter(|it| it != path).map(|it| (it, path.clone())));
        }
        for template in all.all() {
            let children = nested::children(template, &all);
            parents.extend(children.into_iter().map(|it| (it, template.file().to_owned())));
        }
        let names = all.all().map(|it| name_words(it.file())).collect();
        let declared = all.all().flat_map(|it| it.parameters().keys().cloned()).collect();
        Self { names, declared, parents, ..all }
    }

    /// Each template with the words that it goes by.
    pub fn named(&self) -> impl Iterator<Item = (&Arc<Template>, &Vec<String>)> {
        self.all().zip(&self.names)
    }

    /// Whether any template has this parameter.
    pub fn declares(&self, name: &str) -> bool {
        self.declared.contains(name)
    }

    pub fn get(&self, path: &str) -> Option<&Arc<Template>> {
        self.parsed.get(path)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Template>> {
        self.parsed.values()
    }

    /// Whether a template is part of no other.
    pub fn is_stack(&self, path: &str) -> bool {
        !self.parents.contains_key(path)
    }

    pub fn stacks(&self) -> impl Iterator<Item = &Arc<Template>> {
        self.all().filter(|it| self.is_stack(it.file()))
    }

    /// The templates that none of `stacks` is made from. Those that are nested are noted.
    pub fn unused(&self, stacks: &[DraftStack], notes: &mut Notes) -> Vec<&Arc<Template>> {
        let used: BTreeSet<_> = stacks.iter().filter_map(DraftStack::path).collect();
        let mut unused = self.all().filter(|it| !used.contains(it.file())).collect_vec();
        unused.retain(|it| match self.parents.get(it.file()) {
            Some(parent) => {
                notes.leave_out(
                    it.file(),
                    format!("it is no stack of its own, but part of `{parent}`."),
                );
                false
            }
            None => true,
        });
        unused
    }
}

/// A stack for each template that no other file speaks of. It is in an environment only if it lies
/// in that environment's folder.
pub fn lone_stacks(
    lone: &[&Arc<Template>],
    others: &[DraftStack],
    notes: &mut Notes,
) -> Vec<DraftStack> {
    let known: BTreeSet<_> = others.iter().filter_map(|it| it.environment.clone()).collect();
    let folders = |template: &Template| {
        let parts = files::parent(template.file()).split('/').map(str::to_owned).collect_vec();
        (0..parts.len()).map(|at| (parts[..at].join("/"), parts[at].clone())).collect_vec()
    };
    // The folders in which two or more environments sit side by side.
    let all = lone.iter().copied().chain(others.iter().filter_map(|it| it.template.as_ref()));
    let places = all.flat_map(|it| folders(it));
    let places = places.filter(|(_, name)| is_usual(name) || known.contains(name)).unique();
    let parents: BTreeSet<_> = places.map(|(above, _)| above).duplicates().collect();
    // A path without one of its folders, which a copy in the folder beside it shares.
    let around = |path: &str, above: &str, name: &str| {
        (above.to_owned(), path[files::child(above, name).len()..].to_owned())
    };
    let copies = lone.iter().flat_map(|it| {
        folders(it).into_iter().map(|(above, name)| around(it.file(), &above, &name))
    });
    let copies: BTreeSet<_> = copies.duplicates().collect();
    let is_fixture =
        |template: &Template| folders(template).iter().any(|(_, it)| FIXTURES.contains(&&**it));
    // Where all is in such a folder, that is just where the stacks are.
    let has_current = lone
        .iter()
        .map(|it| it.file())
        .chain(others.iter().filter_map(DraftStack::path))
        .any(|it| !is_set_aside(it));
    let is_aside = |path| has_current && is_set_aside(path);
    let has_real = !others.is_empty() || lone.iter().any(|it| !is_fixture(it));

    let mut stacks = Vec::new();
    for template in lone {
        let path = template.file();
        let is_named = |(above, name): &(String, String)| {
            (parents.contains(above) && is_usual(name))
                || (known.contains(name) && !FIXTURES.contains(&&**name))
        };
        let is_beside = |(above, name): &(String, String)| {
            parents.contains(above) && copies.contains(&around(path, above, name))
        };
        let own = folders(template);
        let environment =
            own.iter().find(|it| is_named(it)).or(own.iter().find(|it| is_beside(it)));
        let environment = environment.map(|(_, name)| name.clone()).filter(|_| !is_aside(path));
        if environment.is_none() && has_real && is_fixture(template) {
            notes.leave_out(
                path,
                "it lies among tests, and no other file says that it is deployed.",
            );
            continue;
        }
        let key =
            key_of(&path.split('/').filter(|it| Some(*it) != environment.as_deref()).join("/"));
        stacks.push(DraftStack { key, environment, ..DraftStack::of(template) });
    }
    stacks
}

/// Notes the files among `paths` that look like templates, but are Jinja or are broken.
pub fn note_unreadable(
    files: &dyn Files,
    paths: &[String],
    stacks: &[DraftStack],
    notes: &mut Notes,
) {
    let sources = stacks.iter().map(|it| &it.source);
    let generated = sources
        .filter_map(|it| if let TemplateSource::Generated(it) = it { Some(it) } else { None });
    let used: BTreeSet<_> = generated.flat_map(|it| &it.sources).collect();
    for path in paths.iter().filter(|it| !used.contains(it)) {
        let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
        let is_jinja = ["j2", "jinja", "jinja2"].contains(&extension);
        let text = || {
            String::from_utf8_lossy(&files.read_up_to(path, MAX_BYTES as u64).unwrap_or_default())
                .into_owned()
        };
        if extension == "py" && text().contains("def sceptre_handler") {
            notes.leave_out(path, "no stack of Sceptre's uses it.");
        }
        if !is_jinja && !["yaml", "yml", "json", "template"].contains(&extension) {
            continue;
        }
        let text = text();
        if !text.contains("Resources") || !text.contains("AWS::") {
            continue;
        }
        if is_jinja {
            let why = "it is Jinja, and no stack of Sceptre's renders it. It needs a build.";
            notes.leave_out(path, why);
        } else if let Err(problem) = Document::parse(path, text.as_bytes()) {
            notes.left_out.insert(problem.to_string());
        }
    }
}
