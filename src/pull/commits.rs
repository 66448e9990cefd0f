//! The versions of the repository that a job needs, and how far each is trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use globset::GlobSet;
use tracing::warn;

use super::lag::{LagWait, ReadLag};
use super::{JobContext, Misplaced, PullRequest, overrun};
use crate::budget::{Overrun, spawn_blocking};
use crate::config::{Config, Environment, FILE};
use crate::engine::{Base, Checkout, Engine, PolicySource};
use crate::files::{Changes, Files};
use crate::gate::MemberIdentity;
use crate::github::Repository;
use crate::graph::Restriction;
use crate::model::{CommitSha, Problem};
use crate::source::{Commit, Remote};

/// One commit, with its config.
#[derive(Clone)]
pub struct Revision {
    pub id: CommitSha,
    pub commit: Commit,
    /// The commit's files, with any builds that have been laid over them.
    files: Arc<dyn Files>,
    /// Empty where there is none, or a broken one.
    pub config: Arc<Config>,
    /// What is wrong with the config.
    pub problems: Vec<Problem>,
}

/// The versions that a pull request is judged by.
pub struct Commits {
    pub head: Revision,
    pub merge_base: Revision,
    /// The base branch as it is now.
    pub tip: Revision,
    /// The default branch as it is now.
    pub rules: Revision,
    pub merged: Option<Merged>,
    pub engine: Arc<Engine>,
    /// Set where the head is not read. It then has the base branch's files, and a broken config.
    pub overrun: Option<Overrun>,
}

/// The versions that only a merged pull request has.
pub struct Merged {
    pub landed: Revision,
    /// The default branch before the merge.
    pub rules: Revision,
}

impl Commits {
    /// Asks GitHub where the branches are now, and fetches their commits.
    pub async fn fetch(pull: &PullRequest<'_>) -> Result<Self> {
        let (cx, repository) = (pull.cx, &pull.repository);
        let overrun = pull.overrun();
        if overrun.is_none() && !cx.host.takes(pull.is_unvetted()) {
            return Err(Misplaced.into());
        }
        let (base, default) = (&pull.base.name, &repository.default_branch);
        let (rules, tip) = if base == default {
            let tip = tip_of(pull, default).await?;
            (tip.clone(), tip)
        } else {
            tokio::try_join!(tip_of(pull, default), tip_of(pull, base))?
        };
        let head = if overrun.is_some() { &tip } else { &pull.head.sha };
        let merge_base = match pull.is_issue() || overrun.is_some() {
            true => head.clone(),
            false => merge_base(pull, target(pull, &tip), head).await?,
        };
        let [mut head, merge_base, tip, rules] =
            versions(cx, repository, [head, &merge_base, &tip, &rules]).await?;
        if let Some(problems) = overrun.map(overrun::problems) {
            head = Revision { id: pull.head.sha.clone(), config: Arc::default(), problems, ..head };
        }
        let mut merged = None;
        if let Some(landed) = pull.landed() {
            // A merge into another branch does not move the default one.
            let before =
                if base == default { tip_before(pull, landed).await? } else { rules.id.clone() };
            let [landed, rules] = versions(cx, repository, [landed, &before]).await?;
            merged = Some(Merged { landed, rules });
        }
        Ok(Self { head, merge_base, tip, rules, merged, engine: cx.engine.clone(), overrun })
    }

    /// What is planned and applied.
    pub fn subject(&self) -> &Revision {
        self.merged.as_ref().map_or(&self.head, |merged| &merged.landed)
    }

    /// The last version of the base branch that is all in [`Self::subject`].
    pub fn known(&self) -> &Revision {
        self.merged.as_ref().map_or(&self.merge_base, |merged| &merged.landed)
    }

    /// What the pull request changes.
    pub fn changes(&self) -> Changes {
        self.through_builds(self.head.commit.changes_since(&self.merge_base.commit))
    }

    /// Every file of the head, as if all were new.
    pub fn everything(&self) -> Changes {
        self.through_builds(self.head.commit.all_as_changes())
    }

    /// Adds that what is built changes with its sources.
    fn through_builds(&self, changes: Changes) -> Changes {
        self.rules.config.builds.iter().fold(changes, |changes, build| build.carry(changes))
    }

    /// The members of `now` that differ from what they were `before`.
    pub async fn changed(
        &self,
        now: &Revision,
        before: &Revision,
    ) -> Result<BTreeSet<MemberIdentity>> {
        self.touched(now, before, now.commit.changes_since(&before.commit)).await
    }

    /// The members of `version` that have a file in `changes`, or another configuration in `before`.
    pub async fn touched(
        &self,
        version: &Revision,
        before: &Revision,
        changes: Changes,
    ) -> Result<BTreeSet<MemberIdentity>> {
        if changes.paths().next().is_none() {
            return Ok(BTreeSet::new());
        }
        let tree = version.offline(&self.rules);
        let changes = Arc::new(self.through_builds(changes));
        let base = Base { config: before.config_under(&self.rules), changes };
        let names = self.engine.touched(&tree, &base).await?;
        let members = names.iter().filter_map(|name| tree.config.members.get(name));
        Ok(members.map(|member| MemberIdentity::from(&**member)).collect())
    }
}

impl Revision {
    /// Reads the config among `files`, which are the commit's. It blocks.
    pub fn load(id: CommitSha, commit: Commit, files: Arc<dyn Files>) -> Self {
        let (config, problems) = match Config::load(&*files) {
            Ok(config) => (config.unwrap_or_default(), Vec::new()),
            Err(problems) => (Config::default(), problems),
        };
        Self { id, commit, files, config: Arc::new(config), problems }
    }

    /// This version's members under the default branch's environments and its `dependents: always`.
    pub fn config_under(&self, rules: &Self) -> Arc<Config> {
        Arc::new(self.config.under(&rules.config, &*self.files))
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
                     yet. Merge it, then say `/plan {name}` on an issue."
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
        let (files, policies) = (self.files.clone(), vec![rules.policies()]);
        Checkout { files, config: self.config_under(rules), limits, policies }
    }

    /// This version's policies, which come from git alone and never from a build.
    pub fn policies(&self) -> PolicySource {
        PolicySource { config: self.config.clone(), files: self.commit.files() }
    }
}

/// Says why the server's list of roles rules an environment out, if it does. One with no role would
/// run on the server's own credentials.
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

/// The base branch's tip just before the merge. After a rebase merge, the parent of what landed
/// is the pull request's own, so GitHub's activity log is asked. Where that no longer has the
/// merge, an older commit of the branch stands in.
async fn tip_before(pull: &PullRequest<'_>, landed: &CommitSha) -> Result<CommitSha> {
    let merge = pull.cx.client.tip_before(&pull.base.name, landed).await?;
    Ok(merge.or(pull.stored.state().rules.clone()).unwrap_or_else(|| pull.base.sha.clone()))
}

/// A commit of the base branch that lacks the pull request.
pub fn target<'s>(pull: &'s PullRequest, tip: &'s CommitSha) -> &'s CommitSha {
    if pull.is_merged() { &pull.base.sha } else { tip }
}

async fn tip_of(pull: &PullRequest<'_>, branch: &str) -> Result<CommitSha> {
    let mut wait = LagWait::new(pull.cx);
    let tip = loop {
        let tip = pull.cx.client.branch_tip(branch).await?;
        let lags = branch == pull.base.name && tip.as_ref().is_some_and(|it| is_premerge(pull, it));
        if !wait.again(lags.then_some(ReadLag::Possible("the merge on its branch"))).await? {
            break tip;
        }
    };
    // The base of a closed pull request may have been deleted since.
    let last_seen = (!pull.is_open() && branch == pull.base.name)
        .then(|| pull.landed().unwrap_or(&pull.base.sha).to_owned());
    tip.or(last_seen).with_context(|| format!("the branch `{branch}` does not exist"))
}

/// Whether a merged pull request's base branch is known to have been at `tip` before the merge.
fn is_premerge(pull: &PullRequest, tip: &CommitSha) -> bool {
    pull.landed().is_some_and(|landed| landed != tip)
        && (*tip == pull.base.sha || pull.stored.state().rules.as_ref() == Some(tip))
}

/// Finds the merge base of two commits. GitHub gives up on a large diff, and then git is asked.
pub async fn merge_base(
    pull: &PullRequest<'_>,
    base: &CommitSha,
    head: &CommitSha,
) -> Result<CommitSha> {
    let (cx, ids) = (pull.cx, [base.as_str(), head.as_str()]);
    match cx.client.merge_base(base, head).await {
        Err(error) if error.is_giving_up() => {
            warn!("Asking git for the merge base, since {error}");
            let remote = remote(cx, &pull.repository).await?;
            let found = cx.git.find_merge_base(&remote, ids).await?.into();
            cx.client.remember_merge_base(base, head, &found);
            Ok(found)
        }
        found => Ok(found?),
    }
}

async fn remote(cx: &JobContext, repository: &Repository) -> Result<Remote> {
    Ok(Remote { url: repository.clone_url.clone(), token: cx.client.git_token().await? })
}

/// Fetches these commits, and loads the config of each.
pub async fn versions<const N: usize>(
    cx: &JobContext,
    repository: &Repository,
    ids: [&CommitSha; N],
) -> Result<[Revision; N]> {
    let remote = remote(cx, repository).await?;
    let commits = cx.git.fetch(&remote, ids.map(CommitSha::as_str)).await?;
    let ids = ids.map(CommitSha::clone);
    let load = move || {
        let mut loaded = BTreeMap::new();
        std::array::from_fn(|at| {
            let load = || Revision::load(ids[at].clone(), commits[at].clone(), commits[at].files());
            loaded.entry(ids[at].clone()).or_insert_with(load).clone()
        })
    };
    Ok(spawn_blocking(load).await?)
}
