//! A pull request's config under the rules of the default branch.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Config, Dependents, Environment, Version, load};
use crate::files::Files;

impl Config {
    /// Returns these members under the environments of `rules`, its builds and its `dependents: always`.
    /// `files` are those that this config was loaded from.
    pub fn under(&self, rules: &Self, files: &dyn Files) -> Self {
        let mut config = self.placed_under(rules, files);
        config.builds.clone_from(&rules.builds);
        config.merged_apps.clone_from(&rules.apps);
        if rules.dependents == Dependents::Always {
            config.dependents = Dependents::Always;
        }
        for (name, environment) in &mut config.environments {
            if let Some(merged) = rules.environments.get(name) {
                environment.clone_from(merged);
            }
        }
        for member in config.members.values_mut() {
            let Some(environment) = rules.environments.get(&member.environment) else { continue };
            let merged = (rules.app_of(&member.environment, &member.component))
                .or_else(|| rules.member_of(&member.environment, &member.component));
            let on_replace = merged.map_or(environment.on_replace, |it| it.on_replace);
            if member.on_replace != on_replace {
                Arc::make_mut(member).on_replace = on_replace;
            }
        }
        config
    }

    /// `${account}`, `${region}` and the placing of an assembly's stacks must say where a stack really
    /// goes, and `rules` decide that. So a config that would move an environment is read again.
    fn placed_under(&self, rules: &Self, files: &dyn Files) -> Self {
        let is_moved = |own: &&Arc<Environment>| {
            let differs =
                |own: Option<&str>, merged: Option<&str>| merged.is_some() && merged != own;
            rules.environments.get(&own.name).is_some_and(|merged| {
                differs(own.account(), merged.account())
                    || differs(own.region.as_deref(), merged.region.as_deref())
            })
        };
        let filled = (self.environments.values())
            .filter(|it| it.version == Version::Two || !self.apps.is_empty());
        let moved = BTreeSet::from_iter(filled.filter(is_moved).map(|it| &it.name));
        if moved.is_empty() {
            return self.clone();
        }
        let problems = match load::load(files, &rules.environments) {
            Ok(Some(config)) => return config,
            Ok(None) => Vec::new(),
            Err(problems) => problems,
        };
        let mut config = self.clone();
        for member in config.members.values_mut().filter(|it| moved.contains(&it.environment)) {
            Arc::make_mut(member).problems.extend(problems.iter().take(1).cloned());
        }
        config
    }
}
