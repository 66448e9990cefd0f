//! What `init` tells its user about a draft.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::ConfigDraft;
use super::builds::{SCRIPT, WORKFLOW};
use super::environments::UNASSIGNED;
use super::stack::TemplateSource;
use crate::config;

impl ConfigDraft {
    /// One sentence on what the draft holds.
    pub fn summary(&self) -> String {
        let count = |count: usize, noun: &str| {
            format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
        };
        let (drafted, open): (Vec<_>, Vec<_>) =
            self.components().partition(|it| it[0].stack.is_drafted());
        let stacks = |components: &[&[super::DraftMember]]| {
            let members = components.iter().copied().flatten();
            count(members.map(|it| it.stack.app().map_or(1, |app| app.names.len())).sum(), "stack")
        };
        let mut text = match (drafted.len(), self.environments().len()) {
            (0, _) => {
                format!("Wrote {} without components: no usable template was found.", config::FILE)
            }
            (components, 1) => {
                format!("Wrote {} with {}.", config::FILE, count(components, "component"))
            }
            (components, environments) => format!(
                "Wrote {} with {}: {} in {}.",
                config::FILE,
                count(components, "component"),
                stacks(&drafted),
                count(environments, "environment")
            ),
        };
        if !open.is_empty() {
            text += &format!(" It has {} more in comments.", stacks(&open));
        }
        text
    }

    /// Whether any stack's name is a guess.
    pub fn guesses_names(&self) -> bool {
        let mut stacks = self.members.iter().map(|it| &it.stack).filter(|it| it.app().is_none());
        stacks.any(|it| it.name.is_none() || it.is_named_by_folder)
    }

    /// The rest of the report: each heading with its lines, of which there may be none.
    pub fn sections(&self) -> Vec<(&'static str, Vec<String>)> {
        let environments = self.environments();
        let counted =
            environments.iter().filter(|_| environments.len() > 1).map(|(name, members)| {
                let names = members.iter().map(|it| &it.component).join(", ");
                match (*name, members.len()) {
                    (UNASSIGNED, _) => {
                        format!("{name}: {names}. No file says where these are deployed.")
                    }
                    (_, ..=5) => format!("{name}: {names}"),
                    (_, count) => format!("{name}: {count} stacks"),
                }
            });
        let open = self.components().filter_map(|it| match &it[0].stack.source {
            TemplateSource::Unknown(why) => Some((why, &it[0].component)),
            _ => None,
        });
        let open = open.into_group_map().into_iter().sorted();
        let open = open.map(|(why, names)| match names.len() {
            ..=10 => format!("{}: {why}.", names.iter().join(", ")),
            count => format!("each of {count} components: {why}."),
        });
        let lines = |lines: &BTreeSet<String>| Vec::from_iter(lines.clone());
        vec![
            ("Environments", counted.collect()),
            ("Left out", lines(&self.notes.left_out)),
            ("Drafted as comments", open.collect()),
            ("Without an equivalent", lines(&self.notes.no_equivalent)),
            ("Assumed", lines(&self.notes.assumed)),
            ("Builds", self.build_lines()),
            ("Still needed (a deployed stack keeps the parameters that it has)", self.needed()),
        ]
    }

    fn build_lines(&self) -> Vec<String> {
        let builds = self.builds.named().into_iter();
        let mut lines = builds
            .map(|(name, path, _)| {
                format!("{WORKFLOW} runs {SCRIPT}, and uploads {path} as `{name}`.")
            })
            .collect_vec();
        if let Some(first) = self.builds.awaited.first() {
            let others = match self.builds.awaited.len() - 1 {
                0 => " does".to_owned(),
                more => format!(" and {more} more do"),
            };
            lines.push(format!("Run `sh {SCRIPT}` now: {first}{others} not exist until then."));
        }
        lines
    }

    /// What only the repository's owner can supply, a line each.
    fn needed(&self) -> Vec<String> {
        let (mut needed, environments) = (self.notes.needed.clone(), self.environments());
        let ids: BTreeMap<_, _> = self.members.iter().map(|it| (&it.stack.id, it)).collect();
        for (environment, members) in &environments {
            if members.iter().any(|it| it.needs.uploads)
                && members.iter().all(|it| it.stack.bucket.is_none())
            {
                needed.insert(format!("environment {environment}: artifact_bucket"));
            }
            for member in members {
                let name = match environments.len() {
                    1 => member.component.clone(),
                    _ => format!("{environment}/{}", member.component),
                };
                let missing = member.stack.missing().join(", ");
                needed.extend((!missing.is_empty()).then(|| format!("{name}: {missing}")));
                for id in member
                    .stack
                    .upstreams()
                    .into_iter()
                    .filter(|id| ids.get(id).is_none_or(|it| !it.stack.is_drafted()))
                {
                    let file = id.rsplit_once('@').map_or(&**id, |(file, _)| file);
                    needed.insert(format!("{name}: its link to {file}, which is not drafted"));
                }
            }
        }
        Vec::from_iter(needed)
    }
}
