//! Choosing what to plan for a pull request, and having the engine plan it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::base::unplanned_users;
use super::commits::{Commits, Version, forbidden};
use super::publish::publish;
use super::status::{APPLY, PLAN, planning_failed};
use super::{Comments, JobResult, PullSnapshot, StoredPull, names, statuses};
use crate::config::FILE;
use crate::engine::{Base, Selection};
use crate::github::StatusState::Pending;
use crate::graph::Restriction;
use crate::model::{MemberName, Plan, Problem};
use crate::store::LatestPlan;

/// Plans the pull request, stores the plan, and shows it.
pub async fn plan_and_publish(
    pull: &PullSnapshot<'_>,
    comments: &mut Comments<'_>,
    stored: &mut StoredPull<'_>,
    commits: &Commits,
) -> Result<JobResult> {
    let commit = &commits.subject().id;
    stored.invalidate_plan().await?;
    if stored.latest().is_some_and(|last| last.base_branch != pull.base.name) {
        // The commit may be green from its old base.
        statuses::set(pull, commit, APPLY, (Pending, "Planning")).await?;
    }
    let planned_at = pull.cx.store.now().await?;
    let (plan, pending) = tokio::join!(
        plan(pull, stored, commits),
        statuses::set(pull, commit, PLAN, (Pending, "Planning")),
    );
    let (plan, ()) = (plan?, pending?);
    if pull.cx.cancel.is_cancelled() {
        let cancelled = "The plan was cancelled. Say /plan to plan again";
        statuses::set(pull, commit, PLAN, (Pending, cancelled)).await?;
        return Ok(JobResult::Noted);
    }
    let (result, commit, base_branch) = (result(&plan), commit.clone(), pull.base.name.clone());
    stored
        .replace_plan(LatestPlan { plan, commit, base_branch, planned_at, previous: None })
        .await?;
    publish(pull, comments, stored, commits).await.map(|_| result)
}

/// The result of a job that has made this plan.
pub fn result(plan: &Plan) -> JobResult {
    if planning_failed(plan) { JobResult::Failed } else { JobResult::Planned }
}

/// Asks the engine for the plan. It stores and shows nothing.
pub async fn plan(
    pull: &PullSnapshot<'_>,
    stored: &StoredPull<'_>,
    commits: &Commits,
) -> Result<Plan> {
    let subject = commits.subject();
    let unused = [subject, &commits.merge_base, &commits.tip]
        .iter()
        .all(|it| it.config.environments.is_empty());
    if unused || !subject.problems.is_empty() || pull.cx.cancel.is_cancelled() {
        return Ok(Plan::broken(subject.problems.clone()));
    }
    let tree = subject.tree(&commits.rules, |environment| {
        let fork = stored.is_unvetted(pull).then(|| Restriction::Offline(String::new()));
        fork.or_else(|| forbidden(environment, pull.cx.roles.as_ref()))
    });
    let selection = selection(pull, stored, commits).await?;
    let mut plan = pull.cx.engine.plan(&tree, &selection, &pull.run(Arc::new(drop))).await?;
    plan.problems.extend(unknown_to_branch(pull, commits, &plan).await?);
    plan.problems.extend(remarks(pull, stored, commits, &plan));
    Ok(plan)
}

async fn selection(
    pull: &PullSnapshot<'_>,
    stored: &StoredPull<'_>,
    commits: &Commits,
) -> Result<Selection> {
    let mut also = &stored.state().selected | &stored.state().applying;
    let (mut before, mut changes) = (&commits.merge_base, commits.changes());
    if let Some(merged) = &commits.merged {
        // What landed holds others' changes too, so the branch's own say what is selected.
        let (engine, landed) = (&pull.cx.engine, &merged.landed);
        let mut own = commits.touched(engine, &commits.head, before, changes.clone()).await?;
        own.extend(commits.touched(engine, landed, landed, changes).await?);
        also.extend(own.into_iter().map(|place| place.member));
        also.extend(stored.members().iter().map(|m| m.name.clone()));
        (before, changes) = (&merged.landed, Default::default());
    }
    let base = Base { config: before.config_under(&commits.rules), changes: Arc::new(changes) };
    Ok(Selection { base: Some(base), also })
}

/// The base branch may have begun to use a file that this branch changes. Merging would then
/// change a stack that was never planned.
async fn unknown_to_branch(
    pull: &PullSnapshot<'_>,
    commits: &Commits,
    plan: &Plan,
) -> Result<Option<Problem>> {
    if commits.merged.is_some() {
        return Ok(None);
    }
    let new =
        unplanned_users(pull, commits, &commits.merge_base, &commits.tip, &plan.members).await?;
    Ok((!new.is_empty()).then(|| {
        Problem::error(format!(
            "This pull request changes files of {}, which `{}` has gained since the branch was \
             made. Update the branch.",
            names(new),
            pull.base.name
        ))
    }))
}

fn remarks(
    pull: &PullSnapshot<'_>,
    stored: &StoredPull<'_>,
    commits: &Commits,
    plan: &Plan,
) -> Vec<Problem> {
    let (was, is) = (&commits.merge_base.config, &commits.head.config);
    let planned: BTreeSet<_> = plan.members.iter().map(|member| &member.stack.name).collect();
    let left = stored.state().executed.iter().filter(|stack| !planned.contains(&stack.name));
    let mut remarks: Vec<_> = left
        .map(|stack| {
            Problem::warning(format!(
                "This pull request applied the stack `{}` and no longer names it. It stays as \
                 it was applied.",
                stack.name
            ))
        })
        .collect();
    if pull.is_open() && !was.environments.is_empty() && was.environments != is.environments {
        let note = "Changes to `environments` take effect once they are merged. This plan and \
                    its approvals follow the default branch's.";
        remarks.push(Problem::note(note).in_file(FILE));
    }
    remarks
}

/// Finds the members that a command names, or says which names are unknown. Returns `None` where
/// it names nothing, or the config is broken.
pub fn named(version: &Version, given: &[String]) -> Result<Option<BTreeSet<MemberName>>, String> {
    let config = &version.config;
    if given.is_empty() || !version.problems.is_empty() {
        return Ok(None);
    }
    let unknown: Vec<_> = given.iter().filter(|name| config.named(name).is_empty()).collect();
    if unknown.is_empty() {
        return Ok(Some(given.iter().flat_map(|name| config.named(name)).collect()));
    }
    let known = match config.members.len() {
        0 => format!("`{FILE}` has no components."),
        _ => format!("The members are {}.", names(config.members.keys())),
    };
    Err(format!("no member, component or environment is called {}. {known}", names(unknown)))
}
