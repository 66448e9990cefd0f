//! Telling which template each parameter file is for, and which stacks the files describe.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::layout::{self, Entry, Position};
use super::names::{key_of, name_words, slug, words};
use super::stack::{Notes, Source, Stack, ValueFiles};
use super::templates::Templates;
use crate::config::{ParameterFile, ParameterValue};
use crate::files::{self, Files};
use crate::template::{Document, Node, Template, decode};

const EXTENSIONS: [&str; 10] =
    ["json", "yaml", "yml", "properties", "env", "params", "parameters", "txt", "ini", "conf"];

/// A parameter file of the repository.
struct Found<'a> {
    path: &'a str,
    file: ParameterFile,
    /// Its format is one that only CloudFormation's tools use.
    is_certain: bool,
    template: Option<&'a Arc<Template>>,
    /// It names its template, in its text or in its path.
    names_template: bool,
}

/// A parameter file with one template that it is used for, if that is known.
struct Use<'a> {
    found: &'a Found<'a>,
    position: &'a Position,
    template: Option<&'a Arc<Template>>,
}

/// The stacks that the parameter files among `paths` describe, with their tag files.
pub fn stacks(
    files: &dyn Files,
    paths: &[String],
    all: &Templates,
    notes: &mut Notes,
) -> Vec<Stack> {
    let (mut found, mut tag_files) = (Vec::new(), Vec::new());
    for path in paths.iter().filter(|path| may_hold_values(path)) {
        let Ok(bytes) = files.read_up_to(path, ParameterFile::MAX_BYTES) else {
            if says_parameters(path) {
                notes.leave_out(path, "it cannot be read, or is over 1 MiB.");
            }
            continue;
        };
        if is_tag_file(path, &bytes) {
            tag_files.push(path);
        } else {
            found.extend(read(path, &bytes, all, notes));
        }
    }
    let positions = layout::positions(&found.iter().map(Found::entry).collect_vec());
    let mut slots: BTreeMap<_, Vec<Use>> = BTreeMap::new();
    for (found, position) in found.iter().zip(&positions) {
        for template in found.users(position, all, notes) {
            slots.entry(template.map(|it| it.file())).or_default().push(Use {
                found,
                position,
                template,
            });
        }
    }
    let mut stacks = slots.values().flat_map(|uses| stacks_of(uses)).collect_vec();
    tag_files.sort_by_key(|path| (layout::labels_of(path).len(), path.matches('/').count()));
    for path in tag_files {
        let tagged = stacks.iter_mut().filter(|it| is_tagged_by(it, path));
        if tagged.map(|it| it.files.tag_files.push(path.clone())).count() == 0 {
            notes.leave_out(path, "these tags lie beside no stack's parameter file.");
        }
    }
    stacks
}

fn may_hold_values(path: &str) -> bool {
    let name = files::file_name(path);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    // A hidden file such as `.env` is for a developer's own machine.
    !name.starts_with('.') && EXTENSIONS.iter().any(|it| it.eq_ignore_ascii_case(extension))
}

fn says_parameters(path: &str) -> bool {
    words(path).iter().any(|it| ["param", "params", "parameter", "parameters"].contains(&&**it))
}

/// The AWS CLI's list of `Key` and `Value`, or a flat map in a file that is called so.
fn is_tag_file(path: &str, bytes: &[u8]) -> bool {
    if !words(path).iter().any(|it| it == "tags" || it == "tag") {
        return false;
    }
    let Ok(Document { root, .. }) = Document::parse(path, bytes) else { return false };
    let is_tag = |it: &Node| it.get("Key").is_some() && it.get("Value").is_some();
    let is_flat = root.is_map() && root.fields().iter().all(|it| it.value.text().is_some());
    let name = words(super::names::stem(path));
    let is_called_so = name.iter().any(|it| it == "tags") || files::parent(path).ends_with("tags");
    root.items().first().is_some_and(is_tag) || (is_flat && is_called_so)
}

fn read<'a>(
    path: &'a str,
    bytes: &[u8],
    all: &'a Templates,
    notes: &mut Notes,
) -> Option<Found<'a>> {
    let (file, text) = (ParameterFile::parse(path, bytes), decode(path, bytes).unwrap_or_default());
    let is_certain = file.template.is_some()
        || text.contains("ParameterKey")
        || (text.contains("\"Parameters\"") && !file.parameters.is_empty());
    let mut found = Found { path, file, is_certain, template: None, names_template: false };
    let is_declared = |name: &&String| all.all().any(|it| it.parameters().contains_key(*name));
    let known = found.file.parameters.keys().filter(is_declared).count();
    let fits = known * 2 > found.file.parameters.len();
    let is_meant = says_parameters(path);
    if let Some(error) = found.file.problems.iter().find(|it| it.is_error()) {
        if is_meant || fits || (is_certain && path.ends_with(".json")) {
            notes.left_out.insert(error.to_string());
        }
        return None;
    }
    if !(is_certain || fits || is_meant) {
        return None;
    }
    match &found.file.template {
        Some(named) => {
            let named = files::join("", named.trim_start_matches('/')).unwrap_or_default();
            (found.template, found.names_template) = (all.get(&named), true);
        }
        None => found.tie(all),
    }
    let is_part = |it: &&Arc<Template>| found.file.template.is_none() && !all.is_stack(it.file());
    if let Some(part) = found.template.filter(is_part) {
        notes
            .leave_out(path, format!("it is for `{}`, which is no stack of its own.", part.file()));
        return None;
    }
    Some(found)
}

impl<'a> Found<'a> {
    fn known(&self, template: &Template) -> usize {
        self.file.parameters.keys().filter(|it| template.parameters().contains_key(*it)).count()
    }

    /// How many of a template's parameters have no `Default`, and how many of those it sets.
    fn required(&self, template: &Template) -> (usize, usize) {
        let required = template.parameters().iter().filter(|(_, it)| it.default.is_none());
        let given = required.clone().filter(|(name, _)| self.file.parameters.contains_key(*name));
        (required.count(), given.count())
    }

    /// Finds the one template that it fits best: by name, then by folder, then by its parameters.
    fn tie(&mut self, all: &'a Templates) {
        let (own, size) = (words(self.path), self.file.parameters.len());
        let score = |template: &&Arc<Template>| {
            let (name, known) = (name_words(template.file()), self.known(template));
            let named = if name.iter().all(|it| own.contains(it)) { name.len() } else { 0 };
            let folders = files::parent(template.file()).split('/');
            let near = folders.zip(self.path.split('/')).take_while(|(a, b)| a == b).count();
            let (required, given) = self.required(template);
            // Most of its names will do, since templates drop parameters that files still have.
            let most = known * 2 > size;
            let is_beside = files::parent(template.file()) == files::parent(self.path);
            let fits = match named {
                0 if !all.is_stack(template.file()) => false,
                0 if is_beside || all.stacks().nth(1).is_none() => most,
                0 => most && known * 5 >= size * 4 && given * 2 >= required,
                _ => most || size == 0 || (known > 0 && given == required),
            };
            fits.then_some((named, near, known))
        };
        let best = all.all().filter(|it| score(it).is_some()).max_set_by_key(score);
        if let [only] = best[..] {
            self.names_template = score(&only).is_some_and(|(named, ..)| named > 0);
            self.template = Some(only);
        }
    }

    fn text(&self, name: &str) -> Option<&String> {
        match &self.file.parameters.get(name)?.value {
            ParameterValue::Text(text) => Some(text),
            _ => None,
        }
    }

    fn entry(&self) -> Entry<'_> {
        let keys = self.file.parameters.keys().map(String::as_str);
        let is_stage =
            |name: &&str| ["env", "stage"].iter().any(|it| name.to_lowercase().contains(it));
        let stated = keys.clone().filter(is_stage).filter_map(|name| self.text(name));
        Entry {
            path: self.path,
            template: self.template.map(|it| it.file()),
            stated: stated.map(|it| slug(it).to_lowercase()).collect(),
            keys: keys.collect(),
            folders_only: false,
        }
    }

    /// The templates that it is used for. `None` stands for one that is not in the repository.
    fn users(
        &self,
        position: &Position,
        all: &'a Templates,
        notes: &mut Notes,
    ) -> Vec<Option<&'a Arc<Template>>> {
        let size = self.file.parameters.len();
        let has_subject = !position.folders.is_empty() || !position.name.is_empty();
        let is_whole = self.template.is_some_and(|it| self.known(it) == size);
        if !self.names_template && !has_subject && !is_whole {
            // A file that is named only for its environment may serve several templates.
            let fitting = all.stacks().filter(|it| self.known(it) > 0).collect_vec();
            let declared = fitting.iter().flat_map(|it| it.parameters().keys()).counts();
            let is_its_own = |name: &String| self.text(name).is_some() && declared[name] == 1;
            let shares = |it: &&&Arc<Template>| {
                let (required, given) = self.required(it);
                (required > 0 && given == required) || it.parameters().keys().any(is_its_own)
            };
            let sharing = fitting.iter().filter(shares).map(|it| Some(*it)).collect_vec();
            if !sharing.is_empty() {
                return sharing;
            }
        }
        if self.template.is_some() || (self.is_certain && size > 0) {
            return vec![self.template];
        }
        let fitting = all.stacks().filter(|it| self.known(it) * 2 > size);
        match fitting.map(|it| it.file()).take(5).join("` or `") {
            _ if size == 0 => notes.leave_out(self.path, "it sets no parameter."),
            none if none.is_empty() => {
                notes.leave_out(self.path, "its parameters fit no template.")
            }
            some => notes.leave_out(self.path, format!("it could be for `{some}`.")),
        }
        Vec::new()
    }
}

/// The stacks of one template, or of all the templates that are not known.
fn stacks_of<'a>(uses: &[Use<'a>]) -> Vec<Stack> {
    let is_placed = |it: &Use| it.position.environment.is_some() || it.position.region.is_some();
    let has_places = uses.iter().any(|it| it.template.is_some() && is_placed(it));
    let is_base = |it: &&Use| {
        let is_plain = it.position.folders.is_empty() && it.position.name.is_empty();
        has_places && !is_placed(it) && is_plain && it.found.file.template.is_none()
    };
    let (bases, own): (Vec<_>, Vec<_>) = uses.iter().partition(is_base);

    let mut groups: Vec<Vec<&Use>> = Vec::new();
    for it in own.into_iter().sorted_by_key(|it| !it.position.name.is_empty()) {
        match groups.iter_mut().find(|group| group.iter().all(|other| it.is_layer_of(other))) {
            Some(group) => group.push(it),
            None => groups.push(vec![it]),
        }
    }
    let is_crowded = !groups.iter().map(|it| it[0].place()).all_unique();
    let mut taken = BTreeSet::new();
    let stack = |group: &Vec<&Use<'a>>| {
        let Use { found, position, template } = group[0];
        let mut stack = template.map(Stack::of).unwrap_or_default();
        let folders = position.folders.join("/");
        if let Some(template) = template {
            let path = template.file().split('/');
            // Each environment may have its own copy of the template.
            let mut path = path.filter(|it| Some(it.to_lowercase()) != position.environment);
            stack.key = key_of(&path.join("/"));
            let subject = slug(&format!("{folders}-{}", position.name));
            if is_crowded && !subject.is_empty() {
                let name = name_words(template.file()).join("-");
                stack.key = format!("{}/{name}-{subject}#", files::parent(template.file()));
            }
        } else {
            let is_first = taken.insert((group[0].place(), folders.clone()));
            let is_stack_folder =
                is_first && !folders.is_empty() && !found.is_named_for_stack(position);
            stack.key =
                if is_stack_folder { folders } else { format!("{folders}/{}", position.name) };
            stack.name = position.folders.last().filter(|_| is_stack_folder).cloned();
            stack.source = Source::Unknown(match &found.file.template {
                Some(named) => format!("`{named}` is not a template in this repository"),
                None => "no one template in this repository fits its parameters".to_owned(),
            });
        }
        stack.environment = position.environment.clone();
        stack.place.region = position.region.clone();
        stack.place.account = stack.environment.clone().filter(|it| layout::is_account(it));
        bases.iter().chain(group).for_each(|it| it.found.add_to(&mut stack.files));
        stack
    };
    groups.iter().map(stack).collect()
}

impl Found<'_> {
    /// Whether its own name, and not its folder's, says which stack it is for.
    fn is_named_for_stack(&self, position: &Position) -> bool {
        position.depth.is_none()
            || (!position.name.is_empty() && !says_parameters(files::file_name(self.path)))
    }

    fn add_to(&self, files: &mut ValueFiles) {
        files.parameter_files.push(self.path.to_owned());
        let names = self.file.parameters.keys();
        files.values.extend(names.map(|name| (name.clone(), self.text(name).cloned())));
        if let Some(tags) = &self.file.tags {
            files.tags.get_or_insert_default().extend(tags.clone());
        }
        files.has_policy |= self.file.stack_policy.is_some();
    }
}

impl<'a> Use<'a> {
    fn place(&self) -> (&'a Option<String>, &'a Option<String>) {
        (&self.position.environment, &self.position.region)
    }

    /// Files that set different parameters of one template, in one place, are layers of one stack.
    fn is_layer_of(&self, other: &Self) -> bool {
        let (own, its) = (&self.found.file, &other.found.file);
        self.template.is_some()
            && self.place() == other.place()
            && own.template.is_none()
            && own.parameters.keys().all(|name| !its.parameters.contains_key(name))
    }
}

/// Whether all that a tag file's path says is also true of a stack.
fn is_tagged_by(stack: &Stack, path: &str) -> bool {
    let paths = stack.files.parameter_files.iter().map(String::as_str).chain(stack.path());
    let mut own: BTreeSet<_> = paths.flat_map(layout::labels_of).collect();
    own.extend(stack.environment.clone());
    layout::labels_of(path).iter().all(|it| own.contains(it))
        && layout::region_in(path).is_none_or(|it| stack.place.region == Some(it))
}
