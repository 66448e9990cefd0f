//! Putting what CI has built among a commit's files.
//!
//! The default branch says which workflow builds which folder. An artifact is the author's data, like
//! the commit: the digest binds what is read of it, and never a run or an artifact's id.

mod fetch;
mod runs;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

pub use runs::{BuildOrigin, Lack};

use super::commits::{Commits, Revision};
use super::{JobContext, PullRequest, names};
use crate::budget::spawn_blocking;
use crate::config::{Build, Config, Dependents, FILE};
use crate::engine::moves_shared_values;
use crate::gate::{MemberIdentity, Push};
use crate::graph::MemberNode;
use crate::model::{EdgeKind, MemberName, Plan, Problem, Spec};
use crate::source::Artifact;
use crate::store::{PlanBuilds, UsedBuild};

/// The builds of one commit that any member is made from.
#[derive(Default)]
pub struct Builds {
    /// Each with the folder that it becomes.
    folders: Vec<(String, Arc<Artifact>)>,
    used: Vec<UsedBuild>,
    /// Each with the members that are made from it.
    lacking: Vec<(Lack, BTreeSet<MemberName>)>,
    /// The members as they are without any build.
    bare: Vec<MemberNode>,
}

impl Builds {
    /// Finds and downloads a version's builds. With no `origin`, none is looked for.
    pub async fn fetch(
        cx: &JobContext,
        version: &Revision,
        rules: &Revision,
        origin: Option<BuildOrigin<'_>>,
    ) -> Result<Self> {
        if rules.config.builds.is_empty() {
            return Ok(Self::default());
        }
        let bare = cx.engine.nodes(&version.offline(rules)).await?;
        Self::fetch_for(bare, cx, version, rules, origin).await
    }

    /// Does as [`Self::fetch`], for a caller that has loaded the version's members.
    pub async fn fetch_for(
        bare: Vec<MemberNode>,
        cx: &JobContext,
        version: &Revision,
        rules: &Revision,
        origin: Option<BuildOrigin<'_>>,
    ) -> Result<Self> {
        let mut builds = Self { bare, ..Self::default() };
        let wanted = rules.config.builds.iter().map(|build| (build, users(build, &builds.bare)));
        let wanted = Vec::from_iter(wanted.filter(|(_, users)| !users.is_empty()));
        let one = async |build: &Build| {
            version.commit.has_room_for(&build.path).map_err(|why| {
                Lack::failed(
                    build,
                    format!("has no room: {why}. Remove that, or change its `path`."),
                )
            })?;
            let origin = origin.ok_or_else(|| Lack::unvetted(build))?;
            let uploads = fetch::find(&cx.client, build, &version.id, origin).await?;
            anyhow::Ok((fetch::files(cx, build, &uploads).await?, uploads))
        };
        // One at a time, which bounds what a job has on the way to its disk.
        for (build, members) in wanted {
            match one(build).await {
                Ok((artifact, uploads)) => {
                    builds.folders.push((build.path.clone(), artifact));
                    builds.used.push(UsedBuild { name: build.name.clone(), uploads, members });
                }
                Err(error) => {
                    let members = members.into_iter().map(|it| it.member).collect();
                    builds.lacking.push((error.downcast()?, members));
                }
            }
        }
        Ok(builds)
    }

    /// Downloads again what the latest plan was made from. An error that is a [`Lack`] says that it
    /// is gone.
    pub async fn of_latest_plan(pull: &PullRequest<'_>, rules: &Revision) -> Result<Self> {
        let mut builds = Self::default();
        for UsedBuild { name, uploads, .. } in used(pull) {
            if let Some(build) = rules.config.builds.iter().find(|it| it.name == *name) {
                let artifact = fetch::files(pull.cx, build, uploads).await?;
                builds.folders.push((build.path.clone(), artifact));
            }
        }
        Ok(builds)
    }

    /// Returns a version with the builds among its files. Its parameter files may be built too.
    pub async fn lay_over(&self, version: &Revision) -> Result<Revision> {
        let (version, folders) = (version.clone(), self.folders.clone());
        if folders.is_empty() {
            return Ok(version);
        }
        let files = version.commit.files_with(folders);
        Ok(spawn_blocking(move || Revision::load(version.id, version.commit, files)).await?)
    }

    /// Returns what is stored with a plan.
    pub fn record(&self) -> PlanBuilds {
        PlanBuilds { used: self.used.clone(), is_lacking: !self.lacking.is_empty() }
    }

    /// Lists the members that lack a build.
    pub fn unbuilt(&self) -> impl Iterator<Item = &MemberName> {
        self.lacking.iter().flat_map(|(_, users)| users)
    }

    /// Returns what stands in for a plan that cannot do without a build. That is one with a member
    /// that lacks it, or one that may affect such a member, whose imports are not known.
    pub fn obstacle_to(&self, plan: &Plan, config: &Config) -> Option<Plan> {
        let dependents = config.dependents;
        let is_app =
            |name: &MemberName| config.members.get(name).is_some_and(|it| it.app.is_some());
        let reaches_others =
            |spec: &Spec| dependents == Dependents::Always || moves_shared_values(spec);
        match plan.members.iter().filter_map(|it| it.pending()).any(reaches_others) {
            true => self.obstacle(self.unbuilt()),
            false => self.obstacle(plan.members.iter().flat_map(|member| {
                // Without its assembly, not even the name of an app's stack is known.
                let edges = member
                    .edges
                    .iter()
                    .filter(|it| matches!(it.kind, EdgeKind::Output | EdgeKind::Stack));
                edges.map(|edge| &edge.from).filter(|it| is_app(it)).chain([&member.name])
            })),
        }
    }

    /// Finds the tracked files that only a built template leads to, and that are not among its
    /// build's `sources`. An edit of one would select nothing. `version` has the builds laid over it.
    pub async fn unlisted_sources(
        &self,
        cx: &JobContext,
        version: &Revision,
        rules: &Revision,
    ) -> Result<Vec<Problem>> {
        if self.folders.is_empty() {
            return Ok(Vec::new());
        }
        let built = cx.engine.nodes(&version.offline(rules)).await?;
        let (mut problems, builds) = (BTreeSet::new(), &rules.config.builds);
        let bare = BTreeMap::from_iter(self.bare.iter().map(|node| (node.name().clone(), node)));
        for built in &built {
            let Some(bare) = bare.get(built.name()).or(bare.get(&built.name().whole())) else {
                continue;
            };
            // The config names these itself, so a change to one is planned.
            let mut before = bare.files();
            before.extend(built.member.shared_files.values().flatten().cloned());
            let after = built.files();
            let own =
                Vec::from_iter(builds.iter().filter(|it| before.iter().any(|file| it.holds(file))));
            let is_listed =
                |path: &str| own.iter().any(|it| it.holds(path) || it.is_made_from(path));
            let mut unlisted = after.difference(&before).filter(|path| !is_listed(path));
            problems.extend(unlisted.next().map(|path| {
                let message = format!(
                    "A built template uses `{path}`, so a change to it would not be planned. Add it \
                     to the build's `sources`, and merge that."
                );
                Problem::error(message).in_file(FILE)
            }));
        }
        Ok(Vec::from_iter(problems))
    }

    /// Returns what stands in for the plan of these members, where one of them lacks its build.
    pub fn obstacle<'m>(&self, members: impl IntoIterator<Item = &'m MemberName>) -> Option<Plan> {
        let members = BTreeSet::from_iter(members);
        let needed =
            self.lacking.iter().filter(|(_, users)| members.iter().any(|it| it.is_among(users)));
        let (waiting, failed): (Vec<_>, Vec<_>) =
            needed.map(|(lack, _)| lack).partition(|lack| matches!(lack, Lack::Waiting(_)));
        let awaits_build = failed.is_empty();
        let lacks = if awaits_build { waiting } else { failed };
        let problems = Vec::from_iter(lacks.into_iter().map(|it| Problem::error(it.to_string())));
        (!problems.is_empty()).then(|| Plan { awaits_build, ..Plan::broken(problems) })
    }

    /// Says why each build that is not at hand is not.
    pub fn lacks(&self) -> impl Iterator<Item = &Lack> {
        self.lacking.iter().map(|(lack, _)| lack)
    }

    /// Says which members a plan could not look at.
    pub fn gaps(&self) -> impl Iterator<Item = Problem> {
        self.lacking.iter().map(|(lack, users)| {
            Problem::note(format!("Whether this reaches {} is not known. {lack}", names(users)))
        })
    }
}

/// Says where the build of what a pull request plans must have run. Returns `None` for a fork that
/// nobody has vetted.
pub fn origin<'a>(pull: &'a PullRequest) -> Option<BuildOrigin<'a>> {
    let repository = pull.key.repository;
    match () {
        () if pull.is_unvetted() => None,
        () if pull.landed().is_some() => {
            Some(BuildOrigin::Push { repository, branch: &pull.base.name })
        }
        () if pull.is_fork() => Some(BuildOrigin::Fork(pull.head.repo.as_ref().map(|it| it.id))),
        () => Some(BuildOrigin::Push { repository, branch: &pull.head.name }),
    }
}

/// Whether the latest plan lacked a build.
pub fn was_lacking(pull: &PullRequest) -> bool {
    pull.stored.latest().is_some_and(|latest| latest.builds.is_lacking)
}

/// Whether the latest plan was made from other builds than planning would find now.
pub async fn have_changed(pull: &PullRequest<'_>, commits: &Commits) -> Result<bool> {
    let commit = &commits.subject().id;
    let is_of_commit = pull.stored.latest().is_some_and(|latest| latest.commit == *commit);
    for UsedBuild { name, uploads, .. } in used(pull) {
        let build = commits.rules.config.builds.iter().find(|it| it.name == *name);
        let Some((build, origin)) = build.zip(origin(pull)).filter(|_| is_of_commit) else {
            return Ok(true);
        };
        match fetch::find(&pull.cx.client, build, commit, origin).await {
            Ok(now) if now == *uploads => {}
            Err(error) if !error.is::<Lack>() => return Err(error),
            Ok(_) | Err(_) => return Ok(true),
        }
    }
    Ok(false)
}

/// Counts building a commit again as a push to every member, since a link can lead any into a build.
pub fn rebuilds(pull: &PullRequest) -> Vec<Push> {
    let people = used(pull).iter().flat_map(|it| it.uploads.rebuilt_by.iter().cloned());
    people.map(|login| Push { login, touched: None }).collect()
}

/// Says what a pull request changes about how things are built.
pub fn remarks(commits: &Commits) -> Vec<Problem> {
    let (builds, changes) = (&commits.rules.config.builds, commits.changes());
    let edited =
        BTreeSet::from_iter(builds.iter().map(|it| &it.workflow).filter(|it| changes.touches(it)));
    let warning = Problem::warning(
        "This pull request edits the workflow of a build, and its own version has made what is \
         planned here. Read that edit as closely as the plan.",
    );
    let mut remarks = Vec::from_iter(edited.into_iter().map(|file| warning.clone().in_file(file)));
    if commits.merged.is_none() && commits.head.config.builds != commits.merge_base.config.builds {
        let note = "Changes to `builds` take effect once they are merged. Merge a new build \
                    before the components that are made from it.";
        remarks.push(Problem::note(note).in_file(FILE));
    }
    remarks
}

fn used<'a>(pull: &'a PullRequest) -> &'a [UsedBuild] {
    pull.stored.latest().map_or(&[], |latest| &latest.builds.used)
}

fn users(build: &Build, nodes: &[MemberNode]) -> BTreeSet<MemberIdentity> {
    let users = nodes.iter().filter(|node| node.files().iter().any(|file| build.holds(file)));
    users.map(|node| MemberIdentity::from(&*node.member)).collect()
}
