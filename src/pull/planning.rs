//! Choosing what to plan for a pull request, and having the engine plan it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::base::unplanned_users;
use super::builds::{self, Builds};
use super::commits::{Commits, Merged, Revision, forbidden};
use super::publish::publish;
use super::status::{APPLY, PLAN, planning_failed};
use super::{JobResult, PullRequest, issue, names, overrun, reuse};
use crate::budget::{self, Overrun};
use crate::config::FILE;
use crate::engine::{Base, Run, Selection};
use crate::github::StatusState::Pending;
use crate::graph::Restriction;
use crate::model::{CommitSha, MemberName, Plan, Problem, StackKey};
use crate::store::{IssueFindings, LatestPlan, PlanBuilds};

/// A plan, with what is stored beside it.
#[derive(Default)]
pub struct MadePlan {
    pub plan: Plan,
    /// The builds that it is made from.
    builds: PlanBuilds,
    /// On an issue, who is behind its changes.
    issue: Option<IssueFindings>,
    /// Why the commit was not read, if it was not.
    overrun: Option<Overrun>,
}

impl MadePlan {
    fn from_builds(plan: Plan, builds: &Builds) -> Self {
        Self { plan, builds: builds.record(), ..Self::default() }
    }
}

/// Plans the pull request, stores the plan, and shows it.
pub async fn plan_and_publish(pull: &mut PullRequest<'_>, commits: &Commits) -> Result<JobResult> {
    let commit = &commits.subject().id;
    pull.stored.watch_runs(commit, &commits.rules.config.builds);
    pull.stored.invalidate_plan().await?;
    if pull.stored.latest().is_some_and(|last| last.base_branch != pull.base.name) {
        // The commit may be green from its old base.
        pull.statuses().set(commit, APPLY, (Pending, "Planning")).await?;
    }
    let planned_at = pull.cx.store.now().await?;
    let statuses = pull.statuses();
    let pending = statuses.set(commit, PLAN, (Pending, "Planning"));
    let (plan, pending) = tokio::join!(plan(pull, commits), pending);
    let (made, ()) = (plan?, pending?);
    if pull.cx.cancel.is_cancelled() {
        let cancelled = "The plan was cancelled. Say /plan to plan again";
        pull.statuses().set(commit, PLAN, (Pending, cancelled)).await?;
        return Ok(JobResult::Noted);
    }
    let result = result(&made.plan);
    store(pull, commit, made, planned_at).await?;
    publish(pull, commits).await.map(|_| result)
}

/// Plans the pull request and stores the plan, for a later job to show.
pub async fn plan_unseen(pull: &mut PullRequest<'_>, commits: &Commits) -> Result<JobResult> {
    let planned_at = pull.cx.store.now().await?;
    let made = plan(pull, commits).await?;
    if !pull.cx.cancel.is_cancelled() {
        store(pull, &commits.subject().id, made, planned_at).await?;
    }
    Ok(JobResult::Noted)
}

/// Stores a failed plan of the head, which says that it is too much for a job.
pub async fn store_refusal(pull: &mut PullRequest<'_>, overrun: Overrun) -> Result<()> {
    let plan = Plan::broken(overrun::problems(overrun));
    let made = MadePlan { plan, overrun: Some(overrun), ..MadePlan::default() };
    let (head, now) = (pull.head.sha.clone(), pull.cx.store.now().await?);
    store(pull, &head, made, now).await
}

async fn store(
    pull: &mut PullRequest<'_>,
    commit: &CommitSha,
    MadePlan { plan, builds, issue, overrun }: MadePlan,
    planned_at: i64,
) -> Result<()> {
    overrun::require_room_for(&plan);
    let (commit, base_branch) = (commit.clone(), pull.base.name.clone());
    if pull.is_merged() && plan.members.is_empty() {
        // A merged pull request plans what it planned before, and this plan does not say.
        pull.stored.select(pull.stored.members().iter().map(|it| it.name.clone()).collect());
    }
    let issue = pull.is_issue().then(|| issue.unwrap_or_default());
    let latest = LatestPlan {
        plan,
        commit,
        base_branch,
        planned_at,
        previous: None,
        builds,
        issue,
        overrun,
    };
    pull.stored.replace_plan(latest).await
}

/// The result of a job that has made this plan.
pub fn result(plan: &Plan) -> JobResult {
    match (plan.awaits_build, planning_failed(plan)) {
        (true, _) => JobResult::Noted,
        (false, true) => JobResult::Failed,
        (false, false) => JobResult::Planned,
    }
}

/// Asks the engine for the plan. It shows nothing, and stores only CloudFormation's answers.
pub async fn plan(pull: &PullRequest<'_>, commits: &Commits) -> Result<MadePlan> {
    let made = budget::until(&pull.cx.cancel, make_plan(pull, commits)).await;
    made.unwrap_or_else(|| Ok(MadePlan { plan: Plan::cancelled(), ..MadePlan::default() }))
}

async fn make_plan(pull: &PullRequest<'_>, commits: &Commits) -> Result<MadePlan> {
    // First, so that a `/plan` which must wait for a build still voids the answers.
    let reuse = reuse::begin(pull).await?;
    let subject = commits.subject();
    let versions = [subject, &commits.merge_base, &commits.tip];
    let unused = versions.iter().all(|it| it.config.environments.is_empty());
    if unused || !subject.problems.is_empty() || pull.cx.cancel.is_cancelled() {
        let plan = Plan::broken(subject.problems.clone());
        return Ok(MadePlan { plan, overrun: commits.overrun, ..MadePlan::default() });
    }
    let (mut builds, rules) = (Builds::default(), &commits.rules);
    let mut selection = selection(pull, commits).await?;
    if let Some(base) = selection.base.as_mut().filter(|_| !rules.config.builds.is_empty()) {
        let tree = subject.offline(rules);
        let bare = commits.engine.nodes(&tree).await?;
        let selected = &base.touched(&bare, &tree) | &selection.also;
        if !selected.is_empty() {
            builds = Builds::fetch_for(bare, pull.cx, subject, rules, builds::origin(pull)).await?;
        }
        if let Some(obstacle) = builds.obstacle(&selected) {
            return Ok(MadePlan::from_builds(obstacle, &builds));
        }
        // Or a member whose parameter file is built would always differ.
        base.config = builds.lay_over(commits.known()).await?.config_under(rules);
    }
    let subject = builds.lay_over(subject).await?;
    let unlisted = builds.unlisted_sources(pull.cx, &subject, rules).await?;
    if !subject.problems.is_empty() {
        return Ok(MadePlan::from_builds(Plan::broken(subject.problems), &builds));
    }
    let mut tree = subject.tree(&commits.rules, |environment| {
        let fork = pull.is_unvetted().then(|| Restriction::Offline(String::new()));
        fork.or_else(|| forbidden(environment, pull.cx.roles.as_ref()))
    });
    // So that a merge cannot loosen the policies of its own apply.
    tree.policies.extend(commits.merged.as_ref().map(|merged| merged.rules.policies()));
    let run = Run { reuse, ..pull.run(&subject.id, Arc::new(drop)) };
    let mut plan = pull.cx.engine.plan(&tree, &selection, &run).await?;
    reuse::keep(pull, run.reuse.as_deref()).await?;
    if let Some(obstacle) = builds.obstacle_to(&plan, &tree.config) {
        return Ok(MadePlan::from_builds(obstacle, &builds));
    }
    let findings = issue::examine(pull, commits, (&tree, &run), &plan).await?;
    plan.problems.extend(unlisted);
    plan.problems.extend(builds.gaps().chain(builds::remarks(commits)));
    plan.problems.extend(unknown_to_branch(&pull.base.name, commits, &plan).await?);
    plan.problems.extend(remarks(pull, commits, &plan));
    Ok(MadePlan { issue: findings, ..MadePlan::from_builds(plan, &builds) })
}

async fn selection(pull: &PullRequest<'_>, commits: &Commits) -> Result<Selection> {
    let mut also = &pull.stored.state().selected | &pull.stored.state().applying;
    let mut changes = commits.changes();
    if let Some(Merged { landed, .. }) = &commits.merged {
        // What landed holds others' changes too, so the branch's own say what is selected.
        let mut own = commits.changed(&commits.head, &commits.merge_base).await?;
        own.extend(commits.touched(landed, landed, changes).await?);
        also.extend(own.into_iter().map(|place| place.member));
        also.extend(pull.stored.members().iter().map(|m| m.name.clone()));
        changes = Default::default();
    }
    let base =
        Base { config: commits.known().config_under(&commits.rules), changes: Arc::new(changes) };
    let before_merge =
        commits.merged.as_ref().map(|_| commits.merge_base.config_under(&commits.rules));
    Ok(Selection { base: Some(base), before_merge, also, only: None })
}

/// The base branch may have begun to use a file that this branch changes. Merging would then
/// change a stack that was never planned.
async fn unknown_to_branch(base: &str, commits: &Commits, plan: &Plan) -> Result<Option<Problem>> {
    if commits.merged.is_some() {
        return Ok(None);
    }
    let changed = commits.changed(&commits.tip, &commits.merge_base).await?;
    let new = unplanned_users(commits, &commits.tip, changed, &plan.members).await?;
    Ok((!new.is_empty()).then(|| {
        Problem::error(format!(
            "This pull request changes files of {}, which `{base}` has gained since the branch \
             was made. Update the branch.",
            names(new)
        ))
    }))
}

fn remarks(pull: &PullRequest, commits: &Commits, plan: &Plan) -> Vec<Problem> {
    let (was, is) = (&commits.merge_base.config, &commits.head.config);
    let mut remarks = Vec::new();
    for StackKey { name, .. } in &pull.stored.state().executed {
        if plan.members.iter().all(|member| member.stack.name != *name) {
            remarks.push(Problem::warning(format!(
                "This pull request applied the stack `{name}` and no longer names it. It stays as \
                 it was applied."
            )));
        }
    }
    if pull.is_open() && !was.environments.is_empty() && was.environments != is.environments {
        let note = "Changes to `environments` take effect once they are merged. This plan and \
                    its approvals follow the default branch's.";
        remarks.push(Problem::note(note).in_file(FILE));
    }
    let policies = commits.rules.config.environments.values().flat_map(|it| &it.policies);
    let (policies, changes) = (BTreeSet::from_iter(policies), commits.changes());
    let rule_file = changes.paths().find(|path| policies.iter().any(|it| it.has_file(path)));
    if let Some(path) = rule_file.filter(|_| pull.is_open()) {
        let note = "Changes to rules take effect once they are merged. This plan is judged by the \
                    default branch's. `stackgate check` tries the new ones.";
        remarks.push(Problem::note(note).in_file(path));
    }
    remarks
}

/// Says which `component:STACK` of a command the plan lacks. Until the assembly is read, any name that
/// `stacks` allows may be one.
pub fn not_in_assembly(version: &Revision, given: &[String], plan: &Plan) -> Option<String> {
    let is_unread = |it: &MemberName| version.config.members.contains_key(&it.whole());
    let is_absent = |word: &&String| {
        let meant = version.config.meant_by(word);
        word.contains(':') && meant.iter().all(|it| is_unread(it) && plan.member(it).is_none())
    };
    let absent = Vec::from_iter(given.iter().filter(is_absent));
    let planned = plan.members.iter().map(|member| &member.name);
    (!absent.is_empty() && !plan.failed()).then(|| match plan.members.is_empty() {
        true => format!("the plan has no stack called {}.", names(absent)),
        false => {
            format!("the plan has no stack called {}. It has {}.", names(absent), names(planned))
        }
    })
}

/// Finds the members that a command names, or says which names are unknown. Returns `None` where
/// it names nothing, or the config is broken.
pub fn named(version: &Revision, given: &[String]) -> Result<Option<BTreeSet<MemberName>>, String> {
    let config = &version.config;
    if given.is_empty() || !version.problems.is_empty() {
        return Ok(None);
    }
    let unknown: Vec<_> = given.iter().filter(|name| config.named(name).is_empty()).collect();
    if unknown.is_empty() {
        return Ok(Some(given.iter().flat_map(|name| config.meant_by(name)).collect()));
    }
    let known = match config.members.len() {
        0 => format!("`{FILE}` has no components."),
        _ => format!("The stacks are {}.", names(config.members.keys())),
    };
    Err(format!("no stack, component or environment is called {}. {known}", names(unknown)))
}
