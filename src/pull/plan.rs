//! Planning a pull request, when it changes or someone asks.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::commits::{Commits, forbidden};
use super::reply::{Reply, names};
use super::standing::{APPLY, PLAN, planning_failed};
use super::{JobResult, Session};
use crate::config::{Config, FILE};
use crate::engine::{Base, Selection};
use crate::gate::{PublishedPlan, Stage};
use crate::github::StatusState;
use crate::graph::Restriction;
use crate::model::{MemberName, Plan, Problem};
use crate::render;
use crate::store::LatestPlan;

impl Session<'_> {
    /// After any change to the pull request itself.
    pub async fn follow(&mut self) -> Result<JobResult> {
        if !self.pull.is_open() || self.current().is_some() {
            return self.refresh().await;
        }
        self.rerun().await
    }

    pub async fn rerun(&mut self) -> Result<JobResult> {
        if !self.pull.is_open() {
            return Ok(JobResult::Noted);
        }
        let commits = self.commits().await?;
        self.plan_and_publish(&commits).await
    }

    pub async fn plan_command(&mut self, words: &[String], at: i64) -> Result<JobResult> {
        if self.stage() == Stage::Closed {
            return self.refuse(Reply::new("Not planned: the pull request is closed.")).await;
        }
        self.catch_up().await?;
        let commits = self.commits().await?;
        if commits.subject().problems.is_empty() {
            match named(&commits.subject().config, words) {
                Ok(members) => self.state.selected.extend(members),
                Err(why) => return self.refuse(Reply::new(format!("Not planned: {why}"))).await,
            }
        }
        // A comment names no commit, so it vouches only for one that its writer could have seen.
        let head = &self.pull.head.sha;
        let shown = || self.published.iter().filter(|plan| plan.shown_by(at));
        // A fork can also go back to a commit that was shown before the one that was read.
        let is_last = |plan: &PublishedPlan| match self.bot.stateless {
            true => shown().all(|other| other.at <= plan.at),
            false => self.latest.as_ref().is_some_and(|latest| latest.commit == plan.commit),
        };
        let seen = shown().any(|plan| plan.commit == *head && is_last(plan));
        if seen && self.pull.is_fork() {
            self.state.vetted = Some(head.clone());
        }
        let done = self.plan_and_publish(&commits).await?;
        let commit = short(&commits.subject().id);
        let answer = match self.current() {
            None => "The plan was cancelled, or a newer one has taken its place.".to_owned(),
            Some(_) if self.is_unvetted() => format!(
                "`{commit}` is from a fork and had not been checked when you asked, so it was only \
                 checked offline. Read it, then say `/plan` again."
            ),
            Some(latest) => format!("Planned `{commit}`. {}", render::plan_status(&latest.plan)),
        };
        self.reply(Reply::new(answer)).await?;
        Ok(done)
    }

    pub async fn plan_and_publish(&mut self, commits: &Commits) -> Result<JobResult> {
        let commit = &commits.subject().id;
        self.state.outdated = true;
        self.save_state().await?;
        if self.latest.as_ref().is_some_and(|last| last.base_branch != self.pull.base.name) {
            // The commit may be green from its old base.
            self.set_status(commit, APPLY, StatusState::Pending, "Planning").await?;
        }
        let planned_at = self.bot.store.now().await?;
        let (plan, pending) = tokio::join!(
            self.ask_engine(commits),
            self.set_status(commit, PLAN, StatusState::Pending, "Planning"),
        );
        let (plan, ()) = (plan?, pending?);
        if self.job.cancel.is_cancelled() {
            let cancelled = "The plan was cancelled. Say /plan to plan again";
            self.set_status(commit, PLAN, StatusState::Pending, cancelled).await?;
            return Ok(JobResult::Noted);
        }
        let done = if planning_failed(&plan) { JobResult::Failed } else { JobResult::Planned };
        let previous = self.latest.take().and_then(|last| {
            // Planning the same state again is not the plan before.
            let again = last.commit == *commit && last.plan.digest() == plan.digest();
            if again { last.previous } else { Some(last.plan) }
        });
        let (commit, base_branch) = (commit.clone(), self.pull.base.name.clone());
        self.latest = Some(LatestPlan { plan, commit, base_branch, planned_at, previous });
        self.state.outdated = false;
        self.save_plan().await?;
        self.publish(commits).await?;
        Ok(done)
    }

    pub async fn ask_engine(&self, commits: &Commits) -> Result<Plan> {
        let subject = commits.subject();
        let unused = [subject, &commits.merge_base, &commits.tip]
            .iter()
            .all(|it| it.config.environments.is_empty());
        if unused || !subject.problems.is_empty() || self.job.cancel.is_cancelled() {
            return Ok(Plan::broken(subject.problems.clone()));
        }
        let tree = subject.tree(&commits.rules, |environment| {
            let fork = self.is_unvetted().then(|| Restriction::Offline(String::new()));
            fork.or_else(|| forbidden(environment, self.job.roles.as_ref()))
        });
        let selection = self.selection(commits).await?;
        let mut plan = self.bot.engine.plan(&tree, &selection, &self.run(Arc::new(drop))).await?;
        plan.problems.extend(self.unknown_to_branch(commits, &plan).await?);
        plan.problems.extend(self.remarks(commits, &plan));
        Ok(plan)
    }

    async fn selection(&self, commits: &Commits) -> Result<Selection> {
        let mut also = &self.state.selected | &self.state.applying;
        let (mut before, mut changes) = (&commits.merge_base, commits.changes());
        if let Some(merged) = &commits.merged {
            // What landed holds others' changes too, so the branch's own say what is selected.
            let (engine, landed) = (&self.bot.engine, &merged.landed);
            let mut own = commits.touched(engine, &commits.head, before, changes.clone()).await?;
            own.extend(commits.touched(engine, landed, landed, changes).await?);
            also.extend(own.into_iter().map(|place| place.member));
            also.extend(self.plan().iter().flat_map(|plan| &plan.members).map(|m| m.name.clone()));
            (before, changes) = (&merged.landed, Default::default());
        }
        let base = Base { config: before.config_under(&commits.rules), changes: Arc::new(changes) };
        Ok(Selection { base: Some(base), also })
    }

    /// The base branch may have begun to use a file that this branch changes. Merging would then
    /// change a stack that was never planned.
    async fn unknown_to_branch(&self, commits: &Commits, plan: &Plan) -> Result<Option<Problem>> {
        if commits.merged.is_some() {
            return Ok(None);
        }
        let new =
            self.unplanned_users(commits, &commits.merge_base, &commits.tip, &plan.members).await?;
        Ok((!new.is_empty()).then(|| {
            Problem::error(format!(
                "This pull request changes files of {}, which `{}` has gained since the branch was \
                 made. Update the branch.",
                names(new),
                self.pull.base.name
            ))
        }))
    }

    fn remarks(&self, commits: &Commits, plan: &Plan) -> Vec<Problem> {
        let (was, is) = (&commits.merge_base.config, &commits.head.config);
        let planned: BTreeSet<_> = plan.members.iter().map(|member| &member.stack.name).collect();
        let left = self.state.executed.iter().filter(|stack| !planned.contains(&stack.name));
        let mut remarks: Vec<_> = left
            .map(|stack| {
                Problem::warning(format!(
                    "This pull request applied the stack `{}` and no longer names it. It stays as \
                     it was applied.",
                    stack.name
                ))
            })
            .collect();
        if self.pull.is_open()
            && !was.environments.is_empty()
            && was.environments != is.environments
        {
            let note = "Changes to `environments` take effect once they are merged. This plan and \
                        its approvals follow the default branch's.";
            remarks.push(Problem::note(note).in_file(FILE));
        }
        remarks
    }
}

/// The members that a command's words name, or a sentence on those that name none.
pub fn named(config: &Config, words: &[String]) -> Result<BTreeSet<MemberName>, String> {
    let unknown: Vec<_> = words.iter().filter(|word| config.named(word).is_empty()).collect();
    if unknown.is_empty() {
        return Ok(words.iter().flat_map(|word| config.named(word)).collect());
    }
    let known = match config.members.len() {
        0 => format!("`{FILE}` has no components."),
        _ => format!("The members are {}.", names(config.members.keys())),
    };
    Err(format!("no member, component or environment is called {}. {known}", names(unknown)))
}

pub fn short(commit: &str) -> &str {
    commit.get(..7).unwrap_or(commit)
}
