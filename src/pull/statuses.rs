//! Setting commit statuses and the check run.

use std::collections::BTreeSet;

use anyhow::Result;
use tokio::sync::OnceCell;

use super::status::{APPLY, PlanStatus, UNLOCKED};
use super::{JobContext, PullRequest};
use crate::github::{CheckRun, CommitStatus, Conclusion, OpenPull, StatusState};
use crate::model::{CommitSha, Digest, PullNumber};
use crate::render;
use crate::store::{JobKind, ReportPlace};

/// A check run with a status's name would have to pass as well as that status.
const CHECK: &str = "stackgate";

type StateAndText<'a> = (StatusState, &'a str);

/// Sets statuses that belong together. It lists the open pull requests at most once, so it must not
/// be kept through a plan or an apply.
pub struct Statuses<'a> {
    cx: &'a JobContext,
    number: PullNumber,
    is_merged: bool,
    /// An issue sets none: the default branch's commit has those of its own pull request.
    is_issue: bool,
    link: Option<String>,
    open_pulls: OnceCell<Vec<OpenPull>>,
}

impl<'a> Statuses<'a> {
    pub fn new(pull: &PullRequest<'a>) -> Self {
        let (number, is_merged) = (pull.key.number, pull.is_merged());
        let (is_issue, link) = (pull.is_issue(), pull.link());
        Self { cx: pull.cx, number, is_merged, is_issue, link, open_pulls: OnceCell::new() }
    }

    /// Sets one status. A status is the commit's, so where a merged pull request's commit is the
    /// head of an open one, success is left for that one to report.
    pub async fn set(&self, commit: &CommitSha, context: &str, to: StateAndText<'_>) -> Result<()> {
        if self.is_issue {
            return Ok(());
        }
        let (cx, status) = (self.cx, self.make(context, to));
        // Where the open one cannot be made to report again, a pending status would never be lifted.
        let yields = status.state == StatusState::Success
            || (status.state == StatusState::Pending && !cx.host.keeps_plans());
        if self.is_merged && yields {
            let open = self.open_pulls.get_or_try_init(|| cx.client.open_pulls()).await?;
            let shares = |it: &&OpenPull| it.number != self.number && it.head.sha == *commit;
            let sharing: Vec<_> = open.iter().filter(shares).collect();
            for other in &sharing {
                cx.host.later(cx, JobKind::Refresh { number: other.number }).await?;
            }
            if !sharing.is_empty() {
                return Ok(());
            }
        }
        set_unless_shown(cx, commit, &status).await
    }

    /// Makes a status that links to the pull request's plan.
    pub fn make(&self, context: &str, (state, text): StateAndText) -> CommitStatus {
        let (description, target_url) = (Some(render::status_text(text)), self.link.clone());
        CommitStatus { context: context.to_owned(), state, description, target_url }
    }

    /// Posts the check run, which carries the plan's annotations.
    pub async fn post_check_run(&self, commit: &CommitSha, status: &PlanStatus) -> Result<()> {
        if self.is_issue {
            return Ok(());
        }
        let run = CheckRun {
            name: CHECK.to_owned(),
            external_id: self.number.to_string(),
            conclusion: match status.plan_status().0 {
                StatusState::Success => Conclusion::Success,
                StatusState::Pending => Conclusion::Neutral,
                StatusState::Failure | StatusState::Error => Conclusion::Failure,
            },
            details_url: self.link.clone(),
            output: render::check_run(&status.plan, self.link.as_deref()),
        };
        Ok(self.cx.client.create_check_run(commit, &run).await?)
    }
}

/// Sets a status, unless that would change nothing. Both our record and GitHub must say so: the
/// record misses what others wrote, and GitHub's answer may lag behind our own last write.
async fn set_unless_shown(
    cx: &JobContext,
    commit: &CommitSha,
    status: &CommitStatus,
) -> Result<()> {
    let place = ReportPlace { repository: cx.job.repository.id, commit, name: &status.context };
    let content = Digest::of("stackgate.status", status);
    if cx.store.is_last_report(place, content).await?
        && cx.client.shows_as_ours(commit, status).await.unwrap_or(false)
    {
        return Ok(());
    }
    cx.store.report(place, content, cx.client.set_status(commit, status)).await
}

/// Sets the apply's status on each of [`apply_commits`].
pub async fn set_apply(pull: &PullRequest<'_>, to: StateAndText<'_>) -> Result<()> {
    let statuses = pull.statuses();
    for commit in apply_commits(pull) {
        statuses.set(&commit, APPLY, to).await?;
    }
    Ok(())
}

/// The commits that show the apply's status: the planned one, and after a merge the head too, and
/// the merge commit if something was left for it.
pub fn apply_commits(pull: &PullRequest) -> BTreeSet<CommitSha> {
    let head = &pull.head.sha;
    let mut commits = BTreeSet::from([pull.stored.latest().map_or(head, |it| &it.commit).clone()]);
    if let Some(landed) = pull.landed() {
        commits.insert(head.clone());
        commits.extend(pull.stored.state().after_merge.then(|| landed.clone()));
    }
    commits
}

/// Takes the apply's green status back from a pull request that loses its locks unmerged.
pub async fn show_unlocked(pull: &PullRequest<'_>) -> Result<()> {
    if pull.is_merged() {
        return Ok(());
    }
    pull.statuses().set(&pull.head.sha, APPLY, (StatusState::Pending, UNLOCKED)).await
}
