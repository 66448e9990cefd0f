//! A first `stackgate.yml`, drafted from what a repository already holds, or from what is deployed.
//!
//! Each kind of evidence has a file that turns it into [`stack::Stack`]s. Those are then sorted into
//! environments and components, and written out.

mod accounts;
mod builds;
mod deployed;
mod environments;
mod layout;
mod likeness;
mod matching;
mod names;
mod needs;
mod nested;
mod report;
mod samconfig;
mod sceptre;
mod stack;
mod templates;
#[cfg(test)]
mod tests;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use accounts::read_accounts;
use anyhow::{Result, anyhow, ensure};
use deployed::Account;
use itertools::Itertools;
pub use sceptre::Variables;

use crate::files::Files;
use crate::package;
use builds::Builds;
use needs::{Needs, Packager};
use stack::{Notes, Source, Stack};
use templates::Templates;

/// Other people's files, and build output.
const SKIPPED: [&str; 8] = [
    "node_modules",
    ".aws-sam",
    ".sceptre-build",
    ".serverless",
    ".venv",
    "venv",
    ".github",
    "site-packages",
];

/// The `stackgate.yml` that `init` proposes.
pub struct ConfigDraft {
    /// Sorted by component, then by environment.
    members: Vec<Member>,
    builds: Builds,
    notes: Notes,
}

/// One stack, in its environment and its component.
struct Member {
    environment: String,
    component: String,
    stack: Stack,
    needs: Needs,
    /// The template that the config names, where that is a path.
    path: Option<String>,
}

impl ConfigDraft {
    /// Drafts a config from a repository's files. With `deployed`, it has those stacks and no others.
    pub fn of(
        files: &Arc<dyn Files>,
        variables: &Variables,
        deployed: Option<&[Account]>,
    ) -> Result<Self> {
        let mut paths = files.list("")?;
        paths.retain(|path| !path.split('/').any(|part| SKIPPED.contains(&part)));
        let projects = sceptre::projects(&**files, &paths);
        ensure!(
            !projects.is_empty() || (variables.files.is_empty() && variables.values.is_empty()),
            "`--var` and `--var-file` are for Sceptre, and no `config/config.yaml` here has a `project_code`"
        );
        let found = paths.extract_if(.., |it| package::is_template(&**files, it)).collect_vec();
        let mut notes = Notes::default();
        let templates = Templates::load(&**files, &found, &mut notes);

        let mut stacks = Vec::new();
        for folder in &projects {
            let project = sceptre::Project { files, folder, templates: &templates };
            stacks.extend(
                project.stacks(&mut paths, variables, &mut notes).map_err(|why| anyhow!(why))?,
            );
        }
        for path in paths.extract_if(.., |it| samconfig::is_one(it)).collect_vec() {
            stacks.extend(samconfig::stacks(&**files, &path, &templates, &mut notes));
        }
        stacks.extend(matching::stacks(&**files, &paths, &templates, &mut notes));
        if let Some(accounts) = deployed {
            stacks = deployed::stacks(accounts, &stacks, &templates, &mut notes);
        }
        let mut lone = templates.unused(&stacks, &mut notes);
        let is_sceptres = |path: &str| {
            projects.iter().any(|it| path.starts_with(&crate::files::child(it, "templates/")))
        };
        for template in lone.extract_if(.., |it| deployed.is_some() || is_sceptres(it.file())) {
            let why = if deployed.is_some() {
                "no deployed stack is made from it."
            } else {
                "no stack of Sceptre's uses it."
            };
            notes.leave_out(template.file(), why);
        }
        stacks.extend(templates::lone_stacks(&lone, &stacks, &mut notes));
        templates::note_generators(&**files, &paths, &stacks, &mut notes);
        Ok(Self::assemble(&**files, &templates, stacks, notes))
    }

    fn assemble(
        files: &dyn Files,
        templates: &Templates,
        mut stacks: Vec<Stack>,
        mut notes: Notes,
    ) -> Self {
        environments::assign(&mut stacks, &mut notes);
        // A component has one stack in an environment, and is either a comment or not.
        let mut taken = BTreeSet::new();
        for stack in &mut stacks {
            let wanted = stack.key.clone() + if stack.is_drafted() { "" } else { "#?" };
            let (path, kind) = wanted.split_once('#').unwrap_or((&wanted, ""));
            let own = stack.name.iter().map(|name| format!("{path}/{name}#"));
            let mut keys = [format!("{path}#{kind}")]
                .into_iter()
                .chain(own)
                .chain((2..).map(|it| format!("{path}#{it}")));
            stack.key = keys
                .find(|it| taken.insert((stack.environment.clone(), it.clone())))
                .unwrap_or_default();
        }
        let names = names::components(stacks.iter().map(|it| &*it.key));
        let (mut packager, mut builds) = (Packager::new(files, templates), Builds::default());
        let member = |mut stack: Stack| {
            let needs = packager.needs(&stack, &mut notes);
            if let (Source::File(path), true) = (&stack.source, needs.build) {
                stack.source = Source::Sam(path.clone());
            }
            Member {
                environment: stack.environment.clone().unwrap_or_default(),
                component: names[&stack.key].clone(),
                path: builds.add(files, &stack.source, stack.template.as_deref()),
                needs,
                stack,
            }
        };
        let mut members = stacks.into_iter().map(member).collect_vec();
        members.sort_by_key(|it| {
            (!it.stack.is_drafted(), it.component.clone(), it.environment.clone())
        });
        Self { members, builds, notes }
    }

    /// The other files that the config relies on, each with its text.
    pub fn companions(&self) -> Vec<(String, String)> {
        self.builds.files()
    }

    /// The members of each environment.
    fn environments(&self) -> BTreeMap<&str, Vec<&Member>> {
        self.members.iter().map(|it| (&*it.environment, it)).into_group_map().into_iter().collect()
    }

    /// The members of each component.
    fn components(&self) -> impl Iterator<Item = &[Member]> {
        self.members.chunk_by(|a, b| a.component == b.component)
    }
}
