//! The scheduled drift check.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::drift_report;
use crate::engine::{RunOrigin, Selection};
use crate::github::Repository;
use crate::model::drift::Drift;
use crate::model::{Problem, any_error};
use crate::pull::builds::{BuildOrigin, Builds};
use crate::pull::commits::{Revision, forbidden, versions};
use crate::pull::{JobContext, JobResult, notifications, stack_records};
use crate::store::ClaimKind;

/// Checks every environment's stacks against its branch, and brings the report up to date.
pub async fn check(cx: &JobContext) -> Result<JobResult> {
    let repository = cx.client.repository().await?;
    let Some(rules) = version(cx, &repository, &repository.default_branch).await? else {
        return Ok(JobResult::Noted);
    };
    let mut drift = Drift { problems: rules.problems.clone(), ..Drift::default() };
    let (began, mut deployed) = (cx.store.now().await?, Vec::new());
    for (branch, environments) in by_branch(&rules, &repository.default_branch) {
        let subject = match branch == repository.default_branch {
            true => Some(rules.clone()),
            false => version(cx, &repository, branch).await?,
        };
        let Some(subject) = subject.filter(|it| !any_error(&it.problems)) else {
            let message = format!("The branch `{branch}` is missing, or its config is broken.");
            drift.problems.push(Problem::error(message));
            continue;
        };
        let origin = BuildOrigin::Push { repository: cx.job.repository.id, branch };
        let builds = Builds::fetch(cx, &subject, &rules, Some(origin)).await?;
        drift.problems.extend(builds.lacks().map(|lack| Problem::warning(lack.to_string())));
        let built = builds.lay_over(&subject).await?;
        drift.problems.extend(built.problems.iter().cloned());
        let tree = built.tree(&rules, |environment| forbidden(environment, cx.roles.as_ref()));
        let origin = RunOrigin {
            repository: Some(repository.full_name.clone()),
            commit: Some(subject.id.clone()),
            ..RunOrigin::default()
        };
        let run = cx.run(format!("{}-drift", repository.full_name), origin, Arc::new(drop));
        let found = cx.engine.drift(&tree, &Selection::default(), &environments, &run).await?;
        // The repository's page also shows what was applied from elsewhere.
        if cx.pages.is_some() && !found.members.is_empty() {
            let only = Some(found.members.iter().map(|it| it.plan.name.clone()).collect());
            let selection = Selection { only, ..Selection::default() };
            deployed.extend(cx.engine.status(&tree, &selection, &run).await?.members);
        }
        let is_built = |name| builds.unbuilt().all(|it| it != name);
        drift.members.extend(found.members.iter().filter(|it| is_built(&it.plan.name)).cloned());
        drift.problems.extend(found.problems);
    }
    ensure!(!cx.cancel.is_cancelled(), "the drift check was cancelled");
    drift.members.sort_by(|a, b| a.plan.name.cmp(&b.plan.name));
    let (records, is_whole) =
        (stack_records::of_check(&drift, &deployed), drift.problems.is_empty());
    cx.journal().record_checks(cx.job.repository.id, began, &records, is_whole).await?;
    name_unmerged(cx, &mut drift).await?;
    if !repository.private {
        drift.mask_every_value();
    }
    notifications::drift(cx, &repository, &rules.id, &drift).await?;
    drift_report::publish(cx, &rules.id, &drift).await?;
    Ok(JobResult::Noted)
}

/// The environments that each branch deploys.
fn by_branch<'a>(rules: &'a Revision, default: &'a str) -> BTreeMap<&'a str, BTreeSet<String>> {
    let mut branches: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (name, environment) in &rules.config.environments {
        let branch = environment.branch.as_deref().unwrap_or(default);
        branches.entry(branch).or_default().insert(name.clone());
    }
    branches
}

/// Fetches a branch's tip. Returns `None` where there is no such branch, as in an empty repository.
async fn version(
    cx: &JobContext,
    repository: &Repository,
    branch: &str,
) -> Result<Option<Revision>> {
    let Some(tip) = cx.client.branch_tip(branch).await? else { return Ok(None) };
    let [version] = versions(cx, repository, [&tip]).await?;
    Ok(Some(version))
}

async fn name_unmerged(cx: &JobContext, drift: &mut Drift) -> Result<()> {
    let stacks = drift.members.iter().map(|member| member.plan.stack.clone()).collect();
    let claims = cx.locks.claims_on(&stacks).await?;
    for member in &mut drift.members {
        let claim =
            claims.iter().find(|it| it.stack == member.plan.stack && it.kind != ClaimKind::Applied);
        member.applied_from = claim.map(|claim| claim.holder.seen_from(cx.client.repo()));
    }
    Ok(())
}
