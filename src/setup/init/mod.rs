//! A first `stackgate.yml`, drafted from what a repository already holds, or from what is deployed.
//!
//! Each kind of evidence has a file that turns it into [`stack::DraftStack`]s. Those are then sorted into
//! environments and components, and written out.

mod accounts;
mod builds;
mod cdk;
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
mod value_files;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use accounts::read_accounts;
use anyhow::{Result, anyhow, ensure};
use deployed::Account;
use itertools::Itertools;
pub use sceptre::SceptreVariables;

use crate::files::Files;
use crate::package;
use builds::DraftBuilds;
use needs::{Needs, Packager};
use stack::{DraftStack, Notes, TemplateSource};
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
    members: Vec<DraftMember>,
    builds: DraftBuilds,
    notes: Notes,
}

/// One stack, in its environment and its component.
struct DraftMember {
    environment: String,
    component: String,
    stack: DraftStack,
    needs: Needs,
    /// The template that the config names, where that is a path.
    path: Option<String>,
}

impl ConfigDraft {
    /// Drafts a config from a repository's files. With `deployed`, it has those stacks and no others.
    pub fn of(
        files: &Arc<dyn Files>,
        variables: &SceptreVariables,
        deployed: Option<&[Account]>,
    ) -> Result<Self> {
        let mut paths = files.list("")?;
        paths.retain(|path| !path.split('/').any(|part| SKIPPED.contains(&part)));
        let mut notes = Notes::default();
        let apps = cdk::stacks(&**files, &mut paths, &mut notes);
        let projects = sceptre::projects(&**files, &paths);
        ensure!(
            !projects.is_empty() || (variables.files.is_empty() && variables.values.is_empty()),
            "`--var` and `--var-file` are for Sceptre, and no `config/config.yaml` here has a `project_code`"
        );
        let found = paths.extract_if(.., |it| package::is_template(&**files, it)).collect_vec();
        let templates = Templates::load(&**files, &found, &mut notes);

        let mut stacks = Vec::new();
        let keys = projects.iter().map(|it| it.trim_end_matches("sceptre")).collect_vec();
        let names = names::components(keys.iter().copied());
        for (folder, key) in projects.iter().zip(keys) {
            let name = (projects.len() > 1).then(|| &*names[key]);
            let project = sceptre::Project { files, folder, name, templates: &templates };
            stacks.extend(
                project.stacks(&mut paths, variables, &mut notes).map_err(|why| anyhow!(why))?,
            );
        }
        let mut of_sam = Vec::new();
        for path in paths.extract_if(.., |it| samconfig::is_one(it)).collect_vec() {
            of_sam.extend(samconfig::stacks(&**files, &path, &templates, &mut notes));
        }
        let of_files = matching::stacks(&**files, &paths, &templates, &mut notes);
        stacks.extend(samconfig::merge(of_sam, of_files, &mut notes));
        if let Some(accounts) = deployed {
            let of_apps =
                apps.iter().filter_map(DraftStack::app).flat_map(|it| &it.names).collect();
            stacks = deployed::stacks(accounts, &stacks, &of_apps, &templates, &mut notes);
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
        templates::note_unreadable(&**files, &paths, &stacks, &mut notes);
        stacks.extend(apps);
        Ok(Self::assemble(&**files, &templates, stacks, notes))
    }

    fn assemble(
        files: &dyn Files,
        templates: &Templates,
        mut stacks: Vec<DraftStack>,
        mut notes: Notes,
    ) -> Self {
        environments::assign(&mut stacks, &mut notes);
        let mut owners = BTreeSet::new();
        for stack in stacks.iter_mut().filter(|it| it.is_drafted()) {
            let Some(name) = &stack.name else { continue };
            if !owners.insert((stack.environment.clone(), name.clone())) {
                let why = format!("another component is the stack `{name}` in its environment");
                stack.source = TemplateSource::Unknown(why);
            }
        }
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
        let mut packager = Packager::new(files, templates);
        let needs = stacks.iter().map(|it| packager.needs(it, &mut notes)).collect_vec();
        for (stack, _) in stacks.iter_mut().zip(&needs).filter(|(_, needs)| needs.build) {
            if let TemplateSource::File(path) = &stack.source {
                stack.source = TemplateSource::Sam(path.clone());
            }
        }
        let mut builds = DraftBuilds::for_sources(stacks.iter().map(|it| &it.source));
        let member = |(stack, needs): (DraftStack, Needs)| DraftMember {
            environment: stack.environment.clone().unwrap_or_default(),
            component: names[&stack.key].clone(),
            path: builds.add(files, &stack.source, stack.template.as_deref()),
            needs,
            stack,
        };
        let mut members = stacks.into_iter().zip(needs).map(member).collect_vec();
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
    fn environments(&self) -> BTreeMap<&str, Vec<&DraftMember>> {
        self.members.iter().map(|it| (&*it.environment, it)).into_group_map().into_iter().collect()
    }

    /// The members of each component.
    fn components(&self) -> impl Iterator<Item = &[DraftMember]> {
        self.members.chunk_by(|a, b| a.component == b.component)
    }
}
