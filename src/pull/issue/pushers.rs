//! Who pushed the default branch's changes that are not applied yet.
//!
//! The branch's moves are followed back from its head. For each member that ends at the version
//! which its stack was last applied from. Where that is not known, every move counts.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use tracing::warn;

use crate::engine::StackPast;
use crate::files::Changes;
use crate::github::BranchActivity;
use crate::model::{CommitSha, Login, MemberName, MemberPlan, Plan};
use crate::pull::PullRequest;
use crate::pull::commits::{Commits, Revision, merge_base, versions};
use crate::pull::lag::{LagWait, ReadLag};
use crate::pull::pushes::{UNNAMED, pushes_until};

/// The moves whose commits are fetched with one request.
const MOVES_A_FETCH: usize = 16;

/// A member whose last applied version has not been reached yet.
struct Unapplied<'a> {
    member: &'a MemberPlan,
    /// Its template, code and settings are deployed, so only its parameters can be unapplied.
    has_template: bool,
    /// What it was last applied from.
    applied: Option<Revision>,
}

/// Lists the people and bots, each with the members whose unapplied changes they had a hand in.
pub async fn find(
    pull: &PullRequest<'_>,
    commits: &Commits,
    plan: &Plan,
    pasts: &BTreeMap<MemberName, StackPast>,
) -> Result<BTreeMap<Login, BTreeSet<MemberName>>> {
    let (mut open, rules) = (unapplied(pull, plan, pasts).await, &commits.rules);
    let mut pushers = BTreeMap::<_, BTreeSet<_>>::new();
    open.retain(|it| !it.is_applied_at(&commits.head, rules));
    if open.is_empty() {
        return Ok(pushers);
    }
    for batch in moves(pull, &commits.head.id).await?.chunks(MOVES_A_FETCH) {
        for (step, (before, after)) in batch.iter().zip(ends(pull, batch).await) {
            let changes = after
                .as_ref()
                .zip(before.as_ref())
                .map(|(after, before)| (after, before, after.commit.changes_since(&before.commit)));
            let mut touched = BTreeSet::new();
            for it in std::mem::take(&mut open) {
                let is_touched = changes.as_ref().is_none_or(|(after, before, changes)| {
                    it.differs(after, before, changes, rules)
                });
                if is_touched && it.includes(pull, &step.after).await {
                    continue;
                }
                touched.extend(is_touched.then(|| it.member.name.clone()));
                let is_reached = before.as_ref().is_some_and(|at| it.is_applied_at(at, rules));
                open.extend((!is_reached).then_some(it));
            }
            if !touched.is_empty() {
                for login in hands(pull, step).await? {
                    pushers.entry(login).or_default().extend(touched.iter().cloned());
                }
            }
            if open.is_empty() || step.before.is_null() {
                return Ok(pushers);
            }
        }
    }
    // The log has ended, and the version that these were applied from lies beyond it.
    for it in open.iter().filter(|it| it.applied.is_some()) {
        pushers.entry(UNNAMED.into()).or_default().insert(it.member.name.clone());
    }
    Ok(pushers)
}

async fn unapplied<'a>(
    pull: &PullRequest<'_>,
    plan: &'a Plan,
    pasts: &BTreeMap<MemberName, StackPast>,
) -> Vec<Unapplied<'a>> {
    let mut applied = BTreeMap::new();
    for commit in BTreeSet::from_iter(pasts.values().flat_map(|past| &past.commit)) {
        applied.extend(version(pull, commit).await.map(|it| (commit, it)));
    }
    let of = |member: &'a MemberPlan| {
        let StackPast { commit, has_template, .. } = pasts.get(&member.name)?;
        let applied = commit.as_ref().and_then(|commit| applied.get(commit)).cloned();
        // A CDK stack's settings come from its assembly, as its template does.
        let has_template = *has_template && member.setting_changes.is_empty();
        Some(Unapplied { member, has_template, applied })
    };
    plan.members.iter().filter_map(of).collect()
}

impl Unapplied<'_> {
    fn is_applied_at(&self, version: &Revision, rules: &Revision) -> bool {
        self.applied.as_ref().is_some_and(|applied| {
            !self.differs(version, applied, &version.commit.changes_since(&applied.commit), rules)
        })
    }

    /// Whether the commit is in the history of what was applied. In doubt it is not.
    async fn includes(&self, pull: &PullRequest<'_>, commit: &CommitSha) -> bool {
        let Some(applied) = &self.applied else { return false };
        merge_base(pull, &applied.id, commit).await.is_ok_and(|base| base == *commit)
    }

    fn differs(
        &self,
        now: &Revision,
        before: &Revision,
        changes: &Changes,
        rules: &Revision,
    ) -> bool {
        let MemberPlan { name, environment, component, files, .. } = self.member;
        // Without its assembly, a CDK app's component stands for each of its stacks.
        let [is, was] = [&now.config, &before.config].map(|config| {
            config.member_of(environment, name.local()).or(config.member_of(environment, component))
        });
        if is.map_or(was.is_some(), |member| !now.config.same_in(member, &before.config)) {
            return true;
        }
        let inputs =
            is.iter().flat_map(|it| it.files.iter().chain(it.shared_files.values().flatten()));
        inputs.chain(files.iter().filter(|_| !self.has_template)).any(|path| {
            // Any file can reach a build, whatever its `sources` say.
            let is_built = rules.config.builds.iter().any(|build| build.holds(path));
            changes.touches(path) || (is_built && changes.paths().next().is_some())
        })
    }
}

/// Lists the branch's moves up to `head`, newest first.
async fn moves(pull: &PullRequest<'_>, head: &CommitSha) -> Result<Vec<BranchActivity>> {
    let mut wait = LagWait::new(pull.cx);
    loop {
        let mut moves = pull.cx.client.activity(&pull.base.name).await?;
        if let Some(newer) = moves.iter().position(|it| it.after == *head) {
            return Ok(moves.split_off(newer));
        }
        if !wait.again(moves.first().map(|_| ReadLag::Possible("the last push"))).await? {
            let before = moves.first().map(|it| it.after.clone());
            let unlisted =
                before.map(|before| BranchActivity { before, after: head.clone(), actor: None });
            return Ok(unlisted.into_iter().chain(moves).collect());
        }
    }
}

/// Fetches the versions before and after each move. One that is gone is `None`.
async fn ends(
    pull: &PullRequest<'_>,
    batch: &[BranchActivity],
) -> Vec<(Option<Revision>, Option<Revision>)> {
    let ids = batch.iter().flat_map(|it| [&it.before, &it.after]).filter(|id| !id.is_null());
    let ids = Vec::from_iter(BTreeSet::from_iter(ids));
    let padded: [_; 2 * MOVES_A_FETCH] =
        std::array::from_fn(|at| ids.get(at).copied().unwrap_or(&pull.head.sha));
    let mut found = Vec::new();
    match versions(pull.cx, &pull.repository, padded).await {
        Ok(all) => found.extend(all),
        Err(_) => {
            for id in ids {
                found.extend(version(pull, id).await);
            }
        }
    }
    let find = |id: &CommitSha| found.iter().find(|it| it.id == *id).cloned();
    batch.iter().map(|it| (find(&it.before), find(&it.after))).collect()
}

/// A commit may have been forced away since, or never have been pushed.
async fn version(pull: &PullRequest<'_>, id: &CommitSha) -> Option<Revision> {
    let fetched = versions(pull.cx, &pull.repository, [id]).await;
    let fetched = fetched.inspect_err(|it| warn!("Taking {id} to differ in everything: {it:#}"));
    fetched.ok().map(|[version]| version)
}

/// Whoever moved the branch. For a merge, also the pull request's author and all who pushed to it.
async fn hands(pull: &PullRequest<'_>, step: &BranchActivity) -> Result<BTreeSet<Login>> {
    let client = &pull.cx.client;
    let mut hands = BTreeSet::from([step.actor.as_ref().map_or(UNNAMED.into(), |it| it.actor())]);
    if let Some(landed) = client.pull_landed_as(&step.after).await? {
        hands.extend(landed.user.iter().map(|user| user.actor()));
        let mut pushes = pull.cx.pull_store(pull.cx.key(landed.number)).pushes().await?;
        if landed.head.repo.is_some_and(|repo| repo.id == pull.key.repository) {
            let moves = client.activity(&landed.head.name).await?.into_iter();
            let moves = moves.skip_while(|it| it.after != landed.head.sha).collect();
            pushes.extend(pushes_until(moves, &step.before));
        }
        hands.extend(pushes.into_iter().map(|push| push.login));
    }
    Ok(hands)
}
