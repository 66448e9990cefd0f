//! Telling which stacks a repository's parameter and tag files describe.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::layout::{self, Position};
use super::names::{key_of, name_words, nearness, slug, words};
use super::stack::{DraftStack, Notes, TemplateSource};
use super::templates::Templates;
use super::value_files::{self, FoundFile, says_parameters};
use crate::files::{self, Files};
use crate::template::Template;

/// A parameter file with one template that it is used for, if that is known.
struct FileUse<'a> {
    found: &'a FoundFile<'a>,
    position: &'a Position,
    template: Option<&'a Arc<Template>>,
    role: Role,
}

/// What a parameter file is to a template.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It describes one stack of it.
    Own,
    /// It is for a whole environment, and has enough for a stack of it there.
    Shared,
    /// It is for a whole environment, and only adds to a stack that another file describes.
    Addition,
}

/// The stacks that the parameter files among `paths` describe, with their tag files.
pub fn stacks(
    files: &dyn Files,
    paths: &[String],
    all: &Templates,
    notes: &mut Notes,
) -> Vec<DraftStack> {
    let (found, mut tag_files) = value_files::find(files, paths, all, notes);
    let positions = layout::positions(&found.iter().map(FoundFile::entry).collect_vec());
    let environments = positions.iter().filter_map(|it| it.environment.as_deref()).collect();
    let uses = found.iter().zip(&positions).flat_map(|(it, at)| uses(it, at, all, &environments));
    let mut slots: BTreeMap<_, Vec<FileUse>> = BTreeMap::new();
    uses.for_each(|it| slots.entry(it.template.map(|it| it.file())).or_default().push(it));
    // Where folders stand for stacks whose templates are elsewhere, the ones beside them do too.
    let by_folder = slots.get(&None).is_some_and(|all| all.iter().any(|it| it.folder().is_some()));
    let mut stacks = slots.values().flat_map(|uses| stacks_of(uses, by_folder)).collect_vec();

    let used: BTreeSet<_> =
        stacks.iter().flat_map(|it| &it.files.parameter_files).map(String::as_str).collect();
    for unused in found.iter().filter(|it| !used.contains(it.path)) {
        notes.leave_out(unused.path, why_unused(unused, all));
    }
    tag_files.sort_by_cached_key(|it| (layout::labels_of(it).len(), it.matches('/').count()));
    let labels = stacks.iter().map(labels_of).collect_vec();
    for path in tag_files {
        // A tag file is for each stack of which all that its path says is true.
        let (said, region) = (layout::labels_of(path), layout::region_in(path));
        let tagged = stacks.iter_mut().zip(&labels).filter(|(stack, own)| {
            said.iter().all(|it| own.contains(it))
                && (region.is_none() || region == stack.place.region)
        });
        if tagged.map(|(stack, _)| stack.files.tag_files.push(path.clone())).count() == 0 {
            notes.leave_out(path, "these tags lie beside no stack's parameter file.");
        }
    }
    let used =
        stacks.iter().flat_map(|it| it.files.parameter_files.iter().chain(&it.files.tag_files));
    value_files::note_siblings(paths, &used.map(String::as_str).collect(), notes);
    stacks
}

/// All that the paths of a stack's files say about it.
fn labels_of(stack: &DraftStack) -> BTreeSet<String> {
    let paths = stack.files.parameter_files.iter().map(String::as_str).chain(stack.path());
    paths.flat_map(layout::labels_of).chain(stack.environment.clone()).collect()
}

fn why_unused(found: &FoundFile, all: &Templates) -> String {
    let size = found.file.parameters.len();
    let fitting = all.stacks().filter(|it| found.known(it) * 2 > size);
    match fitting.map(|it| it.file()).take(5).join("` or `") {
        _ if size == 0 => "it sets no parameter.".to_owned(),
        none if none.is_empty() => "its parameters fit no template.".to_owned(),
        some => format!("it could be for `{some}`."),
    }
}

/// What a parameter file is used for. `environments` are those of all the files.
fn uses<'a>(
    found: &'a FoundFile<'a>,
    position: &'a Position,
    all: &'a Templates,
    environments: &BTreeSet<&str>,
) -> Vec<FileUse<'a>> {
    let one = |template, role| FileUse { found, position, template, role };
    let (own, size) = (one(found.template, Role::Own), found.file.parameters.len());
    let has_subject = !position.folders.is_empty() || !position.name.is_empty();
    let is_whole = found.template.is_some_and(|it| found.known(it) == size);
    if found.names_template || (is_whole && !own.is_placed()) {
        return vec![own];
    }
    // A template in one environment's folder is not for another's files.
    let is_here = |template: &&Arc<Template>| {
        let folders = files::parent(template.file()).split('/').map(|it| words(it).join("-"));
        let homes = folders.filter(|it| environments.contains(&**it)).collect_vec();
        homes.is_empty() || position.environment.as_ref().is_none_or(|it| homes.contains(it))
    };
    let fitting = all.stacks().filter(|it| found.known(it) > 0).collect_vec();
    if has_subject || fitting.is_empty() {
        // A folder for a stack says that there is one, even if it takes no parameter.
        let is_stack = if size == 0 { own.folder().is_some() } else { found.is_certain };
        let is_used = found.template.as_ref().map_or(is_stack, is_here);
        return Vec::from_iter(is_used.then_some(own));
    }

    // A file that is named only for its environment may serve several templates.
    let fitting = fitting.into_iter().filter(is_here);
    let fitting = fitting.max_set_by_key(|it| nearness(it.file(), found.path));
    let declared = fitting.iter().flat_map(|it| it.parameters().keys()).counts();
    let role = |template: &Template| {
        let (required, given) = found.required(template);
        let is_only_its = |name: &String| found.text(name).is_some() && declared[name] == 1;
        let is_asked = required > 0
            || found.known(template) == size
            || found.stages().any(|name| template.parameters().contains_key(name));
        let is_enough = (given == required && is_asked)
            || template.parameters().keys().any(is_only_its)
            || found.template.is_some_and(|it| it.file() == template.file());
        if is_enough { Role::Shared } else { Role::Addition }
    };
    fitting.iter().map(|it| one(Some(*it), role(it))).collect()
}

/// The stacks of one template, or of all the templates that are not known.
fn stacks_of<'a>(uses: &[FileUse<'a>], by_folder: bool) -> Vec<DraftStack> {
    let describing = || uses.iter().filter(|it| it.role != Role::Addition);
    // The folders that all of its files are in tell none of them apart.
    let is_telling =
        |folder: &&String| !describing().all(|it| it.position.folders.contains(folder));
    let subject = |it: &FileUse| {
        let folders = it.position.folders.iter().filter(is_telling).join("-");
        slug(&format!("{folders}-{}", it.position.name))
    };
    let has_places = describing().any(|it| it.template.is_some() && it.is_placed());
    // An environment's file lies under those of its regions.
    let has_regions = |it: &FileUse| {
        let is_below = |other: &FileUse| {
            other.position.environment == it.position.environment && other.position.region.is_some()
        };
        it.template.is_some() && it.position.region.is_none() && describing().any(is_below)
    };
    let is_base = |it: &&FileUse| {
        has_places
            && (!it.is_placed() || has_regions(it))
            && subject(it).is_empty()
            && it.found.file.template.is_none()
    };
    let (bases, rest): (Vec<_>, Vec<_>) = uses.iter().partition(is_base);
    let (own, wide): (Vec<_>, Vec<_>) = rest.into_iter().partition(|it| it.role == Role::Own);

    let mut places: BTreeMap<_, Vec<Vec<&FileUse>>> = BTreeMap::new();
    let described: BTreeSet<_> = own.iter().map(|it| it.place()).collect();
    // A template with files of its own is where those are, unless a wider file is mainly for it.
    let is_main =
        |it: &FileUse| it.found.template.map(|it| it.file()) == it.template.map(|it| it.file());
    let only_adds = |it: &&FileUse| {
        it.role == Role::Addition
            || described.contains(&it.place())
            || (!described.is_empty() && !is_main(it))
    };
    let (under, alone): (Vec<_>, Vec<_>) = wide.into_iter().partition(only_adds);
    for it in own.into_iter().chain(alone).sorted_by_key(|it| !it.position.name.is_empty()) {
        let groups = places.entry(it.place()).or_default();
        match groups.iter_mut().find(|group| group.iter().all(|other| it.is_layer_of(other))) {
            Some(group) => group.push(it),
            None => groups.push(vec![it]),
        }
    }
    let is_crowded = places.values().any(|groups| groups.len() > 1);
    let mut taken = BTreeSet::new();
    let stack = |group: &Vec<&FileUse<'a>>| {
        let first = group[0];
        let FileUse { found, position, template, .. } = first;
        let mut stack = template.map(DraftStack::of).unwrap_or_default();
        let folder =
            first.folder().filter(|it| by_folder && taken.insert((first.place(), it.clone())));
        stack.key = match (template, &folder) {
            (Some(template), None) if is_crowded && !subject(first).is_empty() => {
                let name = name_words(template.file()).join("-");
                format!("{}/{name}-{}#", files::parent(template.file()), subject(first))
            }
            (Some(template), _) if !is_crowded || folder.is_none() => {
                // Each environment may have its own copy of the template.
                let path = template.file().split('/');
                key_of(
                    &path.filter(|it| Some(words(it).join("-")) != position.environment).join("/"),
                )
            }
            (_, Some(_)) => position.folders.iter().chain(&folder).dedup().join("/"),
            (_, None) => format!("{}/{}", position.folders.join("/"), position.name),
        };
        (stack.is_named_by_folder, stack.name) = (folder.is_some(), folder);
        if template.is_none() {
            stack.source = TemplateSource::Unknown(match &found.file.template {
                Some(named) => format!("`{named}` is not a template in this repository"),
                None => "no one template in this repository fits its parameters".to_owned(),
            });
        }
        stack.environment = position.environment.clone();
        stack.place.region = position.region.clone();
        stack.place.account =
            position.environment.iter().flat_map(|it| words(it)).find(|it| layout::is_account(it));
        let adds = |it: &&&FileUse<'a>| it.place() == first.place() && it.adds_to(group);
        let bases = bases.iter().filter(|it| it.role != Role::Addition || it.adds_to(group));
        let bases =
            bases.filter(|it| !it.is_placed() || it.position.environment == position.environment);
        let layers =
            bases.sorted_by_key(|it| it.is_placed()).chain(under.iter().filter(adds)).chain(group);
        layers.for_each(|it| it.found.add_to(&mut stack.files));
        stack
    };
    places.values().flatten().map(stack).collect()
}

impl<'a> FileUse<'a> {
    fn place(&self) -> (&'a Option<String>, &'a Option<String>) {
        (&self.position.environment, &self.position.region)
    }

    fn is_placed(&self) -> bool {
        self.position.environment.is_some() || self.position.region.is_some()
    }

    /// The stack that its folder is called after, as in `prod/network/parameters.json`.
    fn folder(&self) -> Option<String> {
        let (path, name) = (self.found.path, files::file_name(self.found.path));
        let folder = files::file_name(files::parent(path));
        let is_inside = self.position.depth? + 2 < path.split('/').count();
        let is_unnamed = says_parameters(name) || layout::labels_of(name).is_empty();
        let is_name = folder.starts_with(|it: char| it.is_ascii_alphabetic())
            && layout::region_in(folder).as_deref() != Some(folder)
            && !layout::is_noise(&folder.to_lowercase());
        (is_inside && is_unnamed && is_name).then(|| slug(folder))
    }

    /// Whether it sets a parameter of the template that none of these files does.
    fn adds_to(&self, group: &[&Self]) -> bool {
        let declared = self.template.iter().flat_map(|it| it.parameters());
        let mut wanted =
            declared.filter(|(_, it)| self.role != Role::Addition || it.default.is_none());
        let sets = |it: &Self, name: &String| it.found.file.parameters.contains_key(name);
        wanted.any(|(name, _)| sets(self, name) && !group.iter().any(|it| sets(it, name)))
    }

    /// Files that set different parameters of one template, in one place, are layers of one stack.
    fn is_layer_of(&self, other: &Self) -> bool {
        let (own, its) = (&self.found.file, &other.found.file);
        self.template.is_some()
            && own.template.is_none()
            && own.parameters.keys().all(|name| !its.parameters.contains_key(name))
    }
}
