//! Finding the parameter and tag files of a repository, and the template that each fits best.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::layout::{PathEvidence, is_usual};
use super::names::{is_example, is_set_aside, nearness, stem, words};
use super::stack::{Notes, ValueFiles};
use super::templates::Templates;
use crate::config::{ParameterFile, ParameterValue, TagFile};
use crate::files::{self, Files};
use crate::template::{Template, decode};

const EXTENSIONS: [&str; 10] =
    ["json", "yaml", "yml", "properties", "env", "params", "parameters", "txt", "ini", "conf"];
/// A folder called `test` may be an environment's, but none of these is.
const FIXTURES: [&str; 5] = ["tests", "__tests__", "fixtures", "__fixtures__", "testdata"];

/// A parameter file of the repository.
pub struct FoundFile<'a> {
    pub path: &'a str,
    pub file: ParameterFile,
    /// Its format is one that only CloudFormation's tools use.
    pub is_certain: bool,
    pub template: Option<&'a Arc<Template>>,
    /// It names its template, in its text or in its path.
    pub names_template: bool,
}

/// The parameter files and the tag files among `paths`. Those that cannot be used are noted.
pub fn find<'a>(
    files: &dyn Files,
    paths: &'a [String],
    all: &'a Templates,
    notes: &mut Notes,
) -> (Vec<FoundFile<'a>>, Vec<&'a String>) {
    let (mut found, mut tag_files) = (Vec::new(), Vec::new());
    for path in paths.iter().filter(|path| may_hold_values(path)) {
        let Ok(bytes) = files.read_up_to(path, ParameterFile::MAX_BYTES) else {
            if says_parameters(path) {
                notes.leave_out(path, "it cannot be read, or is over 1 MiB.");
            }
            continue;
        };
        let text = decode(path, &bytes).unwrap_or_default();
        if !is_tag_file(path, &text) {
            found.extend(read(path, &bytes, &text, all, notes));
            continue;
        }
        match TagFile::parse(path, &bytes).problems.iter().find(|it| it.is_error()) {
            Some(error) => _ = notes.left_out.insert(error.to_string()),
            None if is_example(path) => notes.leave_out(path, "it is an example."),
            None => tag_files.push(path),
        }
    }
    (found, tag_files)
}

fn may_hold_values(path: &str) -> bool {
    let name = files::file_name(path);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    // A hidden file such as `.env` is for a developer's own machine.
    !name.starts_with('.') && EXTENSIONS.iter().any(|it| it.eq_ignore_ascii_case(extension))
}

/// Notes the files that were not read, although they lie beside `used` ones and seem to be of their kind.
pub fn note_siblings(paths: &[String], used: &BTreeSet<&str>, notes: &mut Notes) {
    let folders = BTreeSet::from_iter(used.iter().map(|it| files::parent(it)));
    for path in
        paths.iter().filter(|it| folders.contains(files::parent(it)) && !used.contains(it.as_str()))
    {
        let name = files::file_name(path);
        let is_akin =
            says_parameters(files::parent(path)) || words(stem(path)).iter().any(|it| is_usual(it));
        let is_prose = name.starts_with('.') || name.to_lowercase().ends_with(".md");
        if is_akin && !is_prose && !notes.left_out.iter().any(|it| it.contains(path.as_str())) {
            notes.leave_out(path, "it lies beside parameter files, but was not recognised as one.");
        }
    }
}

pub fn says_parameters(path: &str) -> bool {
    words(path).iter().any(|it| ["param", "params", "parameter", "parameters"].contains(&&**it))
}

/// The AWS CLI's list of `Key` and `Value`, or any other form in a file that is called so.
fn is_tag_file(path: &str, text: &str) -> bool {
    let is_called_so = words(stem(path)).iter().any(|it| it == "tags")
        || files::file_name(files::parent(path)).eq_ignore_ascii_case("tags");
    let is_listed = ["\"Key\"", "- Key:"].iter().any(|it| text.contains(it))
        && words(path).iter().any(|it| it == "tags" || it == "tag");
    let has_parameters =
        ["ParameterKey", "\"Parameters\"", "template-file-path"].iter().any(|it| text.contains(it));
    (is_called_so || is_listed) && !has_parameters
}

fn read<'a>(
    path: &'a str,
    bytes: &[u8],
    text: &str,
    all: &'a Templates,
    notes: &mut Notes,
) -> Option<FoundFile<'a>> {
    let (file, is_meant) = (ParameterFile::parse(path, bytes), says_parameters(path));
    let is_certain = file.template.is_some()
        || text.contains("ParameterKey")
        || (text.contains("\"Parameters\"") && !file.parameters.is_empty());
    let known = file.parameters.keys().filter(|name| all.declares(name)).count();
    let fits = known * 2 > file.parameters.len();
    if let Some(error) = file.problems.iter().find(|it| it.is_error()) {
        let has_line = |start: &str| text.lines().any(|it| it.starts_with(start));
        if has_line("template_path:") || (has_line("template:") && has_line("parameters:")) {
            let why =
                "it looks like Sceptre's, but no `config/config.yaml` has a `project_code` for it.";
            notes.leave_out(path, why);
        } else if is_meant
            || fits
            || file.template.is_some()
            || (text.contains("ParameterKey") && path.ends_with(".json"))
        {
            notes.left_out.insert(error.to_string());
        }
        return None;
    }
    if !(is_certain || fits || is_meant) {
        return None;
    }
    let mut found = FoundFile { path, file, is_certain, template: None, names_template: false };
    match &found.file.template {
        Some(named) => {
            let named = files::join("", named.trim_start_matches('/')).unwrap_or_default();
            (found.template, found.names_template) = (all.get(&named), true);
        }
        None => found.tie(all),
    }
    let Some(why) = found.why_unfit(text, all) else { return Some(found) };
    notes.leave_out(path, why);
    None
}

impl<'a> FoundFile<'a> {
    /// Why it describes no deployed stack, if there is a reason.
    fn why_unfit(&self, text: &str, all: &Templates) -> Option<String> {
        let template = self.template.map_or("", |it| it.file());
        let is_fixture = |path: &str| path.split('/').any(|it| FIXTURES.contains(&it));
        if self.file.template.is_some() {
            None
        } else if self.template.is_some() && !all.is_stack(template) {
            Some(format!("it is for `{template}`, which is no stack of its own."))
        } else if is_example(self.path) && !is_example(template) {
            Some("it is an example.".to_owned())
        } else if self.template.is_some() && is_set_aside(self.path) && !is_set_aside(template) {
            Some("its folder says that it is not deployed.".to_owned())
        } else if is_fixture(self.path) || text.contains("$[taskcat_") {
            Some("its values are for tests.".to_owned())
        } else {
            None
        }
    }

    /// How many of its parameters a template declares.
    pub fn known(&self, template: &Template) -> usize {
        self.file.parameters.keys().filter(|it| template.parameters().contains_key(*it)).count()
    }

    /// How many of a template's parameters have no `Default`, and how many of those it sets.
    pub fn required(&self, template: &Template) -> (usize, usize) {
        let required = template.parameters().iter().filter(|(_, it)| it.default.is_none());
        let given = required.clone().filter(|(name, _)| self.file.parameters.contains_key(*name));
        (required.count(), given.count())
    }

    /// Finds the one template that it fits best: by name, then by folder, then by its parameters.
    fn tie(&mut self, all: &'a Templates) {
        let (own, size) = (words(self.path), self.file.parameters.len());
        let is_alone = all.stacks().nth(1).is_none();
        let score = |(template, name): (&'a Arc<Template>, &Vec<String>)| {
            let (file, known) = (template.file(), self.known(template));
            let named = if name.iter().all(|it| own.contains(it)) { name.len() } else { 0 };
            // Most of its names will do, since templates drop parameters that files still have.
            let most = known * 2 > size;
            if named == 0 && !most {
                return None;
            }
            let (required, given) = self.required(template);
            let fits = match named {
                0 if !all.is_stack(file) => false,
                0 if is_alone || files::parent(file) == files::parent(self.path) => true,
                0 => known * 5 >= size * 4 && given * 2 >= required,
                _ => most || size == 0 || (known > 0 && given == required),
            };
            // Each environment may have its own copy of a template, in a folder of its name.
            let folders = words(files::parent(file)).iter().filter(|it| own.contains(it)).count();
            fits.then(|| ((named, nearness(file, self.path), folders, known), template))
        };
        if let [((named, ..), only)] = all.named().filter_map(score).max_set_by_key(|it| it.0)[..] {
            (self.template, self.names_template) = (Some(only), named > 0);
        }
    }

    pub fn text(&self, name: &str) -> Option<&String> {
        match &self.file.parameters.get(name)?.value {
            ParameterValue::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Its parameters that are called `Environment`, `Stage` or the like.
    pub fn stages(&self) -> impl Iterator<Item = &String> {
        let is_stage =
            |name: &&String| ["env", "stage"].iter().any(|it| name.to_lowercase().contains(it));
        self.file.parameters.keys().filter(is_stage)
    }

    pub fn entry(&self) -> PathEvidence<'_> {
        let stated = self.stages().filter_map(|name| self.text(name));
        PathEvidence {
            path: self.path,
            template: self.template.map(|it| it.file()),
            stated: stated.map(|it| words(it).join("-")).collect(),
            keys: self.file.parameters.keys().map(String::as_str).collect(),
            folders_only: false,
        }
    }

    pub fn add_to(&self, files: &mut ValueFiles) {
        files.parameter_files.push(self.path.to_owned());
        let names = self.file.parameters.keys();
        files.values.extend(names.map(|name| (name.clone(), self.text(name).cloned())));
        if let Some(tags) = &self.file.tags {
            files.tags.get_or_insert_default().extend(tags.clone());
        }
        files.has_policy |= self.file.stack_policy.is_some();
    }
}
