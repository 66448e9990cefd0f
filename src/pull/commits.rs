//! The versions of the repository that a job needs, and how far each is trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use globset::GlobSet;
use tokio::task::spawn_blocking;

use super::Session;
use crate::config::{Config, Dependents, Environment, FILE};
use crate::engine::{Base, Checkout, Engine};
use crate::files::Changes;
use crate::gate::MemberIdentity;
use crate::graph::Restriction;
use crate::model::Problem;
use crate::source::{Commit, Remote};

#[derive(Clone)]
pub struct Version {
    pub id: String,
    pub commit: Commit,
    /// Empty where there is none, or a broken one.
    pub config: Arc<Config>,
    /// What is wrong with the config.
    pub problems: Vec<Problem>,
}

pub struct Commits {
    pub head: Version,
    pub merge_base: Version,
    /// The base branch as it is now.
    pub tip: Version,
    /// The default branch as it is now.
    pub rules: Version,
    pub merged: Option<Merged>,
}

pub struct Merged {
    pub landed: Version,
    /// The default branch before the merge.
    pub rules: Version,
}

impl Commits {
    /// What is planned and applied.
    pub fn subject(&self) -> &Version {
        self.merged.as_ref().map_or(&self.head, |merged| &merged.landed)
    }

    /// What the pull request changes.
    pub fn changes(&self) -> Changes {
        self.head.commit.changes_since(&self.merge_base.commit)
    }

    /// The members of `version` that have a file in `changes`, or another configuration in `before`.
    pub async fn touched(
        &self,
        engine: &Engine,
        version: &Version,
        before: &Version,
        changes: Changes,
    ) -> Result<BTreeSet<MemberIdentity>> {
        if changes.paths().next().is_none() {
            return Ok(BTreeSet::new());
        }
        let tree = version.offline(&self.rules);
        let base = Base { config: before.config_under(&self.rules), changes: Arc::new(changes) };
        let names = engine.touched(&tree, &base).await?;
        let members = names.iter().filter_map(|name| version.config.members.get(name));
        Ok(members.map(|member| MemberIdentity::from(&**member)).collect())
    }
}

impl Version {
    pub fn load(id: String, commit: Commit) -> Self {
        let (config, problems) = match Config::load(&*commit.files()) {
            Ok(config) => (config.unwrap_or_default(), Vec::new()),
            Err(problems) => (Config::default(), problems),
        };
        Self { id, commit, config: Arc::new(config), problems }
    }

    /// This version's members under the default branch's environments and its `dependents: always`.
    pub fn config_under(&self, rules: &Self) -> Arc<Config> {
        let mut config = Config::clone(&self.config);
        if rules.config.dependents == Dependents::Always {
            config.dependents = Dependents::Always;
        }
        for (name, environment) in &mut config.environments {
            if let Some(merged) = rules.config.environments.get(name) {
                environment.clone_from(merged);
            }
        }
        Arc::new(config)
    }

    /// This version, for work that asks AWS nothing.
    pub fn offline(&self, rules: &Self) -> Checkout {
        self.tree(rules, |_| Some(Restriction::Offline(String::new())))
    }

    /// `limit` is asked about each environment that the default branch has. Any other is offline.
    pub fn tree(
        &self,
        rules: &Self,
        limit: impl Fn(&Environment) -> Option<Restriction>,
    ) -> Checkout {
        let unmerged = |name: &str| {
            Restriction::Offline(if rules.problems.is_empty() {
                format!(
                    "Checked offline only, since the default branch has no environment `{name}` \
                     yet. Merge it, then say `/plan all` on any pull request."
                )
            } else {
                format!("Checked offline only, since the default branch's `{FILE}` is broken.")
            })
        };
        let limits: BTreeMap<_, _> = (self.config.environments.keys())
            .filter_map(|name| match rules.config.environments.get(name) {
                Some(environment) => Some((name.clone(), limit(environment)?)),
                None => Some((name.clone(), unmerged(name))),
            })
            .collect();
        Checkout { files: self.commit.files(), config: self.config_under(rules), limits }
    }
}

/// An environment with no role would run on the server's own credentials.
pub fn forbidden(environment: &Environment, allowed: Option<&GlobSet>) -> Option<Restriction> {
    let (allowed, Environment { name, plan_role, apply_role, service_role, .. }) =
        (allowed?, environment);
    let mut roles = [plan_role, apply_role, service_role].into_iter().flatten();
    let sentence = match roles.find(|role| !allowed.is_match(role)) {
        Some(role) => format!(
            "The server does not let this repository use the role `{role}`. Its operator can add \
             that to the repository's `roles`."
        ),
        None if plan_role.is_some() && apply_role.is_some() => return None,
        None => format!(
            "The server lets this repository use listed roles only, so the environment `{name}` \
             needs a `plan_role` and an `apply_role`."
        ),
    };
    Some(Restriction::Forbidden(sentence))
}

impl Session<'_> {
    pub async fn commits(&self) -> Result<Commits> {
        let (base, default) = (&self.pull.base.name, &self.repository.default_branch);
        let (rules, tip) = if base == default {
            let tip = self.tip_of(default).await?;
            (tip.clone(), tip)
        } else {
            tokio::try_join!(self.tip_of(default), self.tip_of(base))?
        };
        let head = &self.pull.head.sha;
        let merge_base = self.job.client.merge_base(self.target(&tip), head).await?;
        let [head, merge_base, tip, rules] =
            self.versions([head, &merge_base, &tip, &rules]).await?;
        let merged = match self.landed() {
            Some(landed) => {
                // A merge into another branch does not move the default one.
                let before =
                    if base == default { self.tip_before(landed).await? } else { rules.id.clone() };
                let [landed, rules] = self.versions([landed, &before]).await?;
                Some(Merged { landed, rules })
            }
            None => None,
        };
        Ok(Commits { head, merge_base, tip, rules, merged })
    }

    /// The base branch's tip just before the merge. After a rebase merge, the parent of what landed
    /// is the pull request's own, so GitHub's activity log is asked. Where that no longer has the
    /// merge, an older commit of the branch stands in.
    async fn tip_before(&self, landed: &str) -> Result<String> {
        let activity = self.job.client.activity(&self.pull.base.name).await?;
        let merge = activity.into_iter().rfind(|it| it.after == landed).map(|it| it.before);
        Ok(merge.or(self.state.rules.clone()).unwrap_or_else(|| self.pull.base.sha.clone()))
    }

    /// A commit of the base branch that lacks the pull request.
    pub fn target<'s>(&'s self, tip: &'s str) -> &'s str {
        if self.pull.is_merged() { &self.pull.base.sha } else { tip }
    }

    async fn tip_of(&self, branch: &str) -> Result<String> {
        let tip = self.job.client.branch_tip(branch).await?;
        // The base of a closed pull request may have been deleted since.
        let last_seen = (!self.pull.is_open() && branch == self.pull.base.name)
            .then(|| self.landed().unwrap_or(&self.pull.base.sha).to_owned());
        tip.or(last_seen).with_context(|| format!("the branch `{branch}` does not exist"))
    }

    pub async fn versions<const N: usize>(&self, ids: [&str; N]) -> Result<[Version; N]> {
        let token = self.job.client.git_token().await?;
        let remote = Remote { url: self.repository.clone_url.clone(), token };
        let commits = self.bot.git.fetch(&remote, ids).await?;
        let ids = ids.map(str::to_owned);
        let load = move || {
            let mut loaded = BTreeMap::new();
            std::array::from_fn(|at| {
                let load = || Version::load(ids[at].clone(), commits[at].clone());
                loaded.entry(ids[at].clone()).or_insert_with(load).clone()
            })
        };
        Ok(spawn_blocking(load).await?)
    }
}
