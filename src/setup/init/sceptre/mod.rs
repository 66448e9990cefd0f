//! The stacks of a Sceptre project. Its config is rendered, and none of its code is run.

mod config;
mod convert;
mod resolvers;
mod variables;
mod yaml;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
pub use variables::SceptreVariables;

use super::layout::{self, PathEvidence, is_usual};
use super::names::{key_of, words};
use super::stack::{DraftStack, DraftValue, Notes, TemplateSource};
use super::templates::Templates;
use super::value_files::says_parameters;
use crate::files::{self, Files};
use config::ProjectReader;
use convert::Conversion;
use variables::reveals;

/// The folders that hold a Sceptre project: each has a `config` folder with a `project_code` in it.
pub fn projects(files: &dyn Files, paths: &[String]) -> BTreeSet<String> {
    let project = |path: &String| {
        let depth = path.split('/').position(|it| it == "config")?;
        let is_one = files::file_name(path) == "config.yaml"
            && config::read(files, path).ok()?.lines().any(|it| it.starts_with("project_code"));
        is_one.then(|| path.split('/').take(depth).join("/"))
    };
    paths.iter().filter_map(project).collect()
}

/// One Sceptre project in a repository.
pub struct Project<'a> {
    pub files: &'a Arc<dyn Files>,
    pub folder: &'a str,
    /// What it is called, where the repository has others.
    pub name: Option<&'a str>,
    pub templates: &'a Templates,
}

impl Project<'_> {
    /// Reads its stacks. The files that they come from are taken out of `paths`.
    pub fn stacks(
        &self,
        paths: &mut Vec<String>,
        given: &SceptreVariables,
        notes: &mut Notes,
    ) -> Result<Vec<DraftStack>, String> {
        let folder = files::child(self.folder, "config");
        let inside = format!("{folder}/");
        let own = paths.extract_if(.., |it| it.starts_with(&inside)).collect_vec();
        let sets = given.sets(&**self.files, &own, paths);
        paths.retain(|path| sets.iter().all(|(_, it)| !it.files.contains(path)));
        for path in own.iter().filter(|it| {
            it.ends_with(".yml")
                || (says_parameters(files::file_name(it)) && !it.ends_with(".yaml"))
        }) {
            notes.leave_out(path, "Sceptre reads only `.yaml` files.");
        }
        let is_stack =
            |it: &&str| it.ends_with(".yaml") && !files::file_name(it).starts_with("config.");
        let configs =
            own.iter().filter_map(|it| it.strip_prefix(&inside)).filter(is_stack).collect_vec();
        let names = sets.iter().map(|(name, _)| &**name).filter(|it| !it.is_empty()).collect_vec();

        let (mut read, secrets) = (Vec::new(), RefCell::<Vec<String>>::default());
        for (name, variables) in &sets {
            let mut reader =
                ProjectReader::new(self.files, &folder, variables.load(&**self.files)?);
            let id = |path: &str| {
                let path =
                    files::join("", path.trim_end_matches(".yaml")).unwrap_or_default() + ".yaml";
                let of = sets_of(&path, &names);
                let set = if of.contains(&&**name) { name } else { of[0] };
                format!("{inside}{path}@{set}")
            };
            for path in configs.iter().filter(|path| sets_of(path, &names).contains(&&**name)) {
                let file = format!("{inside}{path}");
                match reader.stack(path, notes) {
                    Ok(config) => {
                        let conversion = Conversion {
                            project: self,
                            path,
                            file: &file,
                            config: &config,
                            set: name,
                            variables,
                            id: &id,
                            secrets: &secrets,
                            steps: Cell::new(0),
                        };
                        read.extend(conversion.stack(notes).map(|it| (*path, &**name, it)));
                        let used = variables.files.iter().filter(|it| !given.files.contains(it));
                        notes.assumed.extend(
                            used.map(|it| format!("{it}: Sceptre is given it as a `--var-file`.")),
                        );
                    }
                    Err(why) => {
                        let place = if why.starts_with(&file) {
                            String::new()
                        } else {
                            format!("{file}: ")
                        };
                        notes.left_out.insert(place + &why);
                        let source =
                            TemplateSource::Unknown("its config could not be read".to_owned());
                        read.push((
                            *path,
                            &**name,
                            DraftStack { id: id(path), source, ..DraftStack::default() },
                        ));
                    }
                }
            }
        }
        let mut secrets = secrets.into_inner();
        secrets.extend(given.secret_values(&secrets));
        for (_, set, stack) in &mut read {
            if let TemplateSource::Generated(generated) = &mut stack.source
                && let Some((_, variables)) = sets.iter().find(|(name, _)| name == set)
            {
                generated.options = variables.options(self.folder, &secrets, notes);
            }
            keep_out(stack, &secrets, notes);
        }
        Ok(self.place(read, &names))
    }

    /// Gives each stack its environment, from its set of variables and from its stack group.
    fn place(&self, read: Vec<(&str, &str, DraftStack)>, sets: &[&str]) -> Vec<DraftStack> {
        let entries = read.iter().map(|(path, ..)| PathEvidence {
            path,
            folders_only: true,
            ..PathEvidence::default()
        });
        let positions = layout::positions(&entries.collect_vec());
        let sets_name_groups = read.iter().any(|(path, ..)| named_set(path, sets).is_some());
        let mut stacks = Vec::new();
        for ((path, set, stack), position) in read.into_iter().zip(positions) {
            let mut parts = path.split('/').map(str::to_owned).collect_vec();
            let environment = if sets_name_groups && !set.is_empty() {
                let (own, last) = (words(set), parts.len() - 1);
                for group in &mut parts[..last] {
                    *group = words(group).iter().filter(|it| !own.contains(it)).join("-");
                }
                set.to_owned()
            } else {
                position.depth.into_iter().for_each(|depth| parts[depth].clear());
                let set = Some(set).filter(|_| sets.len() > 1);
                set.into_iter().chain(position.environment.as_deref()).join("-")
            };
            parts.retain(|it| !it.is_empty() && layout::region_in(it).as_ref() != Some(it));
            let key = key_of(&files::child(self.folder, &parts.join("/")));
            stacks.push(DraftStack {
                key,
                environment: Some(environment).filter(|it| !it.is_empty()),
                ..stack
            });
        }
        // A group beside the environments, such as `shared`, is deployed apart from each of them.
        let groups: BTreeMap<_, _> =
            stacks.iter().map(|it| (it.id.clone(), self.top_group(&it.id))).collect();
        if stacks.iter().any(|it| it.environment.is_some()) {
            for stack in stacks.iter_mut().filter(|it| it.environment.is_none()) {
                stack.environment = Some(groups[&stack.id].clone());
            }
        }
        // Two projects may each have a `prod`, in different accounts. Only credentials can tell.
        if let Some(name) = self.name
            && stacks.iter().all(|it| it.place.profile.is_none() && it.place.role.is_none())
        {
            for stack in &mut stacks {
                let own = stack.environment.take();
                let parts = [name].into_iter().chain(own.as_deref());
                stack.environment = Some(parts.dedup().join("-"));
            }
        }
        stacks
    }

    /// The outermost group of the stack with this id.
    fn top_group(&self, id: &str) -> String {
        let path = id.strip_prefix(&files::child(self.folder, "config/")).unwrap_or(id);
        path.split_once('/').map_or("default", |(group, _)| group).to_owned()
    }
}

/// Takes out the parameters and tags that have a secret in them, which then stay as they are deployed.
fn keep_out(stack: &mut DraftStack, secrets: &[String], notes: &mut Notes) {
    let is_secret =
        |text: &str| secrets.iter().any(|it| !it.is_empty() && (text == it || reveals(text, it)));
    let file = stack.id.rsplit_once('@').map_or("", |(file, _)| file);
    let mut note = |name: &str| {
        notes
            .assumed
            .insert(format!("{file}: `{name}` holds a secret, and keeps its deployed value."));
    };
    for (name, value) in &mut stack.parameters {
        if value.items().iter().any(|it| matches!(it, DraftValue::Text(text) if is_secret(text))) {
            *value = DraftValue::Previous;
            note(name);
        }
    }
    if stack.settings.tags.take_if(|tags| tags.values().any(|it| is_secret(it))).is_some() {
        note("stack_tags");
    }
}

/// The set of variables that one of a stack's groups is named after.
fn named_set<'a>(path: &str, sets: &[&'a str]) -> Option<&'a str> {
    let own = words(files::parent(path));
    let named = sets.iter().filter(|set| words(set).iter().all(|it| own.contains(it)));
    named.max_by_key(|it| it.len()).copied()
}

/// The sets of variables that a stack is deployed with, of which there is at least one.
fn sets_of<'a>(path: &str, sets: &[&'a str]) -> Vec<&'a str> {
    // One environment's variables are never those of a group that is named for another.
    let is_elsewhere = words(files::parent(path)).iter().any(|it| is_usual(it))
        && sets.iter().any(|set| words(set).iter().any(|it| is_usual(it)));
    match named_set(path, sets) {
        Some(set) => vec![set],
        None if sets.is_empty() || is_elsewhere => vec![""],
        None => sets.to_vec(),
    }
}
