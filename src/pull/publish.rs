//! Showing the latest plan: its comment, its two statuses and its check run.

use anyhow::{Context, Result};
use tracing::warn;

use super::commits::Commits;
use super::standing::{APPLY, PLAN, PlanStatus, UNLOCKED};
use super::sticky::MARKER;
use super::{Job, JobResult, Session};
use crate::gate::{ApplyTiming, PublishedPlan, Stage};
use crate::github::{CheckRun, CommitStatus, Conclusion, StatusState};
use crate::render;

/// A check run with a status's name would have to pass as well as that status.
const CHECK: &str = "stackgate";

impl Session<'_> {
    /// Shows the current plan as things stand now, without planning.
    pub async fn refresh(&mut self) -> Result<JobResult> {
        self.release_locks_if_closed().await?;
        if self.current().is_some() {
            let commits = self.commits().await?;
            self.publish(&commits).await?;
        }
        Ok(JobResult::Noted)
    }

    pub async fn publish(&mut self, commits: &Commits) -> Result<PlanStatus> {
        let standing = self.standing(commits).await?;
        let latest = self.latest.as_ref().context("there is no plan to publish")?;
        let (plan, commit, link) = (&standing.plan, latest.commit.clone(), self.link());
        let pull = render::PullContext {
            marker: MARKER,
            head: &commit,
            notices: standing.notices(),
            next: standing.next(),
            approvals: standing.approvals(),
            previous: latest.previous.as_ref(),
            link: link.clone(),
            ..render::PullContext::default()
        };
        let worth_a_comment = !(plan.members.is_empty() && plan.problems.is_empty());
        let body =
            (worth_a_comment || self.sticky().is_some()).then(|| render::comment(plan, &pull));
        if self.pull.is_open() {
            self.state.rules = Some(commits.rules.id.clone());
            self.state.after_merge = standing.has_member_whose_turn_is(&ApplyTiming::AfterMerge);
        }
        let (bot, sharing) = (self.bot, self.sharing(&commit));
        let place =
            Place { bot, job: self.job, number: self.key.number, commit: &commit, link, sharing };
        let check = !self.state.reported && worth_a_comment;
        let (shown, statuses) =
            tokio::join!(self.show(body, &standing, &commit), place.report(&standing, check));
        shown.and(statuses)?;
        let (state, text) = standing.owed_apply_status();
        for other in self.apply_status_commits().iter().filter(|other| **other != commit) {
            self.set_status(other, APPLY, state, &text).await?;
        }
        self.state.reported = true;
        self.explain_reviews(&standing).await?;
        self.save_state().await?;
        Ok(standing)
    }

    /// The plan is stored as published first, since people may see it even if we hear no answer.
    async fn show(
        &mut self,
        body: Option<String>,
        standing: &PlanStatus,
        commit: &str,
    ) -> Result<()> {
        let (store, lease, plan) = (&self.bot.store, &self.job.lease, &standing.plan);
        let mut published = PublishedPlan::of(plan, commit, None);
        let known = self
            .published
            .iter()
            .any(|it| it.at.is_some() && PublishedPlan { at: None, ..it.clone() } == published);
        if !known {
            store.add_published(lease, self.key, plan, &published).await?;
        }
        published.at = Some(match body {
            Some(body) => self.write_comment(body).await?,
            None => jiff::Timestamp::now().as_second(),
        });
        if !known {
            store.add_published(lease, self.key, plan, &published).await?;
            self.published.push(published);
        }
        Ok(())
    }

    /// A merge queue would time out on a pending status, so anything but success fails at once.
    pub async fn answer_queue(&mut self, group: &str) -> Result<JobResult> {
        let statuses = match self.current() {
            Some(_) => {
                let standing = self.standing(&self.commits().await?).await?;
                [standing.plan_status(), standing.apply_status()]
            }
            None => {
                let unplanned = format!("#{} has no plan. Say /plan there", self.key.number);
                [PLAN, APPLY].map(|_| (StatusState::Failure, unplanned.clone()))
            }
        };
        for (context, (state, text)) in [PLAN, APPLY].into_iter().zip(statuses) {
            let state = if state == StatusState::Success { state } else { StatusState::Failure };
            self.set_status(group, context, state, &text).await?;
        }
        Ok(JobResult::Noted)
    }

    pub async fn reset_apply_status(&self) -> Result<()> {
        if self.stage() == Stage::Merged {
            return Ok(());
        }
        self.set_status(&self.pull.head.sha, APPLY, StatusState::Pending, UNLOCKED).await
    }

    pub async fn set_status(
        &self,
        commit: &str,
        context: &str,
        state: StatusState,
        text: &str,
    ) -> Result<()> {
        let (bot, link, sharing) = (self.bot, self.link(), self.sharing(commit));
        let place = Place { bot, job: self.job, number: self.key.number, commit, link, sharing };
        place.set_status(context, (state, text.to_owned())).await
    }

    fn sharing(&self, commit: &str) -> Vec<i64> {
        let others =
            self.others.iter().filter(|it| it.head.sha == commit && it.number != self.key.number);
        others.map(|it| it.number).collect()
    }
}

/// A commit to report on.
struct Place<'a> {
    bot: &'a super::Bot,
    /// The other open pull requests whose head it is.
    sharing: Vec<i64>,
    job: &'a Job,
    number: i64,
    commit: &'a str,
    link: Option<String>,
}

impl Place<'_> {
    async fn report(&self, standing: &PlanStatus, with_check: bool) -> Result<()> {
        let check = async {
            // It only repeats the statuses, so a token without that permission loses nothing else.
            if with_check && let Err(error) = self.check_run(standing).await {
                warn!("Could not post the check run: {error:#}");
            }
        };
        let (plan, apply, ()) = tokio::join!(
            self.set_status(PLAN, standing.plan_status()),
            self.set_status(APPLY, standing.owed_apply_status()),
            check,
        );
        plan.and(apply)
    }

    async fn set_status(&self, context: &str, (state, text): (StatusState, String)) -> Result<()> {
        // A status is the commit's, so only they may turn it green.
        if state == StatusState::Success && !self.sharing.is_empty() {
            for other in &self.sharing {
                self.bot.refresh_later(self.job, *other).await?;
            }
            return Ok(());
        }
        let status = CommitStatus {
            context: context.to_owned(),
            state,
            description: render::status_text(&text),
            target_url: self.link.clone(),
        };
        Ok(self.job.client.set_status(self.commit, &status).await?)
    }

    async fn check_run(&self, standing: &PlanStatus) -> Result<()> {
        let output = render::check_run(&standing.plan, self.link.as_deref());
        let run = CheckRun {
            name: CHECK.to_owned(),
            external_id: self.number.to_string(),
            conclusion: match standing.plan_status().0 {
                StatusState::Success => Conclusion::Success,
                StatusState::Pending => Conclusion::Neutral,
                StatusState::Failure | StatusState::Error => Conclusion::Failure,
            },
            details_url: self.link.clone(),
            output,
        };
        Ok(self.job.client.create_check_run(self.commit, &run).await?)
    }
}
