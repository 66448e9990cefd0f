//! Setting commit statuses and the check run.

use std::collections::BTreeSet;

use anyhow::Result;

use super::status::{APPLY, PlanStatus, UNLOCKED};
use super::{PullSnapshot, StoredPull};
use crate::github::{CheckRun, CommitStatus, Conclusion, StatusState};
use crate::model::CommitSha;
use crate::render;

/// A check run with a status's name would have to pass as well as that status.
const CHECK: &str = "stackgate";

/// Sets one status. A status is the commit's, so where a merged pull request's commit is the head
/// of an open one, success is left for that one to report.
pub async fn set(
    pull: &PullSnapshot<'_>,
    commit: &CommitSha,
    context: &str,
    (state, text): (StatusState, &str),
) -> Result<()> {
    // Where the open one cannot be made to report again, a pending status would never be lifted.
    let yields = state == StatusState::Success
        || (state == StatusState::Pending && !pull.cx.host.keeps_plans());
    if pull.is_merged() && yields {
        let mut sharing = pull.cx.client.open_pulls().await?;
        sharing.retain(|it| it.number != pull.key.number && it.head.sha == *commit);
        for other in &sharing {
            pull.cx.host.refresh_later(pull.cx, other.number).await?;
        }
        if !sharing.is_empty() {
            return Ok(());
        }
    }
    let status = of(pull, context, (state, text));
    Ok(pull.cx.client.set_status(commit, &status).await?)
}

/// Makes a status that links to the pull request's plan.
pub fn of(pull: &PullSnapshot, context: &str, (state, text): (StatusState, &str)) -> CommitStatus {
    let description = Some(render::status_text(text));
    CommitStatus { context: context.to_owned(), state, description, target_url: pull.link() }
}

/// Sets the apply's status on each of [`apply_commits`].
pub async fn set_apply(
    pull: &PullSnapshot<'_>,
    stored: &StoredPull<'_>,
    status: (StatusState, &str),
) -> Result<()> {
    for commit in apply_commits(pull, stored) {
        set(pull, &commit, APPLY, status).await?;
    }
    Ok(())
}

/// The commits that show the apply's status: the planned one, and after a merge the head too, and
/// the merge commit if something was left for it.
pub fn apply_commits(pull: &PullSnapshot, stored: &StoredPull) -> BTreeSet<CommitSha> {
    let head = &pull.head.sha;
    let mut commits = BTreeSet::from([stored.latest().map_or(head, |it| &it.commit).clone()]);
    if let Some(landed) = pull.landed() {
        commits.insert(head.clone());
        commits.extend(stored.state().after_merge.then(|| landed.clone()));
    }
    commits
}

/// Takes the apply's green status back from a pull request that loses its locks unmerged.
pub async fn show_unlocked(pull: &PullSnapshot<'_>) -> Result<()> {
    if pull.is_merged() {
        return Ok(());
    }
    set(pull, &pull.head.sha, APPLY, (StatusState::Pending, UNLOCKED)).await
}

/// Posts the check run, which carries the plan's annotations.
pub async fn post_check_run(
    pull: &PullSnapshot<'_>,
    commit: &CommitSha,
    status: &PlanStatus,
) -> Result<()> {
    let output = render::check_run(&status.plan, pull.link().as_deref());
    let run = CheckRun {
        name: CHECK.to_owned(),
        external_id: pull.key.number.to_string(),
        conclusion: match status.plan_status().0 {
            StatusState::Success => Conclusion::Success,
            StatusState::Pending => Conclusion::Neutral,
            StatusState::Failure | StatusState::Error => Conclusion::Failure,
        },
        details_url: pull.link(),
        output,
    };
    Ok(pull.cx.client.create_check_run(commit, &run).await?)
}
