//! The scheduled drift check, and the one issue that reports it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio::task::spawn_blocking;

use super::commits::{Version, forbidden};
use super::{Bot, Job, JobResult};
use crate::engine::Run;
use crate::github::{Client, Repository};
use crate::model::drift::Drift;
use crate::model::{Problem, any_error};
use crate::render;
use crate::source::Remote;
use crate::store::ClaimKind;

const TITLE: &str = "Stacks have drifted, or could not be checked";
const MARKER: &str = "<!-- stackgate:drift -->";

pub async fn check(bot: &Bot, job: &Job) -> Result<JobResult> {
    let repository = job.client.repository().await?;
    let Some(rules) = version(bot, job, &repository, &repository.default_branch).await? else {
        return Ok(JobResult::Noted);
    };
    let mut drift = Drift { problems: rules.problems.clone(), ..Drift::default() };
    let run = Run {
        session: format!("{}-drift", repository.full_name),
        journal: Arc::new(bot.store.journal(&job.lease)),
        progress: Arc::new(drop),
        cancel: job.cancel.clone(),
    };
    for (branch, environments) in by_branch(&rules, &repository.default_branch) {
        let subject = match branch == repository.default_branch {
            true => Some(rules.clone()),
            false => version(bot, job, &repository, branch).await?,
        };
        let Some(subject) = subject.filter(|it| !any_error(&it.problems)) else {
            let message = format!("The branch `{branch}` is missing, or its config is broken.");
            drift.problems.push(Problem::error(message));
            continue;
        };
        let tree = subject.tree(&rules, |environment| forbidden(environment, job.roles.as_ref()));
        let found = bot.engine.drift(&tree, &environments, &run).await?;
        drift.members.extend(found.members);
        drift.problems.extend(found.problems);
    }
    ensure!(!job.cancel.is_cancelled(), "the drift check was cancelled");
    drift.members.sort_by(|a, b| a.plan.name.cmp(&b.plan.name));
    name_unmerged(bot, job, &mut drift).await?;
    if !repository.private {
        drift.mask_every_value();
    }
    publish(&job.client, &drift).await?;
    Ok(JobResult::Noted)
}

/// The environments that each branch deploys.
fn by_branch<'a>(rules: &'a Version, default: &'a str) -> BTreeMap<&'a str, BTreeSet<String>> {
    let mut branches: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (name, environment) in &rules.config.environments {
        let branch = environment.branch.as_deref().unwrap_or(default);
        branches.entry(branch).or_default().insert(name.clone());
    }
    branches
}

/// `None` where there is no such branch, as in an empty repository.
async fn version(
    bot: &Bot,
    job: &Job,
    repository: &Repository,
    branch: &str,
) -> Result<Option<Version>> {
    let Some(tip) = job.client.branch_tip(branch).await? else { return Ok(None) };
    let remote = Remote { url: repository.clone_url.clone(), token: job.client.git_token().await? };
    let [commit] = bot.git.fetch(&remote, [&tip]).await?;
    Ok(Some(spawn_blocking(|| Version::load(tip, commit)).await?))
}

async fn name_unmerged(bot: &Bot, job: &Job, drift: &mut Drift) -> Result<()> {
    let stacks = drift.members.iter().map(|member| member.plan.stack.clone()).collect();
    let claims = bot.locks.claims_on(&stacks).await?;
    for member in &mut drift.members {
        let claim =
            claims.iter().find(|it| it.stack == member.plan.stack && it.kind != ClaimKind::Applied);
        member.applied_from = claim.map(|claim| claim.holder.seen_from(job.client.repo()));
    }
    Ok(())
}

/// An unchanged report is not written again, so an issue that someone closed stays closed.
async fn publish(client: &Client, drift: &Drift) -> Result<()> {
    let body = format!("{MARKER}\n{}", render::drift::markdown(drift));
    let needs_attention = drift.found() || drift.failed();
    let issues = client.own_issues().await?;
    match issues.iter().find(|issue| issue.body.as_ref().is_some_and(|it| it.starts_with(MARKER))) {
        None if needs_attention => client.create_issue(TITLE, &body).await?,
        Some(issue)
            if issue.body.as_deref().map(str::trim) != Some(body.trim())
                || (issue.is_open() && !needs_attention) =>
        {
            client.update_issue(issue.number, &body, needs_attention).await?;
        }
        _ => {}
    }
    Ok(())
}
