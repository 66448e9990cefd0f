//! A merge queue's request for statuses.

use anyhow::Result;

use crate::github::{Client, CommitStatus, StatusState};
use crate::model::{CommitSha, PullNumber};
use crate::pull::commits::Commits;
use crate::pull::{APPLY, JobResult, PLAN, PullRequest, facts};

/// Answers the queue with where the current plan stands now.
pub async fn enqueued(pull: &PullRequest<'_>, group: &CommitSha) -> Result<JobResult> {
    let mut own = Vec::new();
    if pull.current_plan().is_some() {
        let status = facts::gather(pull, &Commits::fetch(pull).await?).await?;
        let both = [(PLAN, status.plan_status()), (APPLY, status.apply_status())];
        own.extend(both.map(|(name, (state, text))| pull.statuses().make(name, (state, &text))));
    }
    answer_queue(&pull.cx.client, pull.key.number, group, &own).await
}

/// Gives a merge group the pull request's `own` statuses, which are newest first. The queue would
/// time out on a pending status, so anything but success fails at once.
pub async fn answer_queue(
    client: &Client,
    number: PullNumber,
    group: &CommitSha,
    own: &[CommitStatus],
) -> Result<JobResult> {
    for context in [PLAN, APPLY] {
        let unplanned = || CommitStatus {
            context: context.to_owned(),
            state: StatusState::Failure,
            description: Some(format!("#{number} has no plan. Say /plan there")),
            target_url: None,
        };
        let mut status =
            own.iter().find(|it| it.context == context).map_or_else(unplanned, Clone::clone);
        if status.state != StatusState::Success {
            status.state = StatusState::Failure;
        }
        client.set_status(group, &status).await?;
    }
    Ok(JobResult::Noted)
}
