//! A merge queue's run has no way into AWS, so its group gets the pull request's own statuses.

use anyhow::Result;
use serde::Deserialize;

use crate::github::{Client, CommitStatus, StatusState};
use crate::pull::{APPLY, JobResult, PLAN};

#[derive(Deserialize)]
struct Reported {
    context: String,
    state: StatusState,
    description: Option<String>,
}

/// The queue would time out on a pending status, so anything but success fails at once.
pub async fn answer(client: &Client, number: i64, group: &str) -> Result<JobResult> {
    let head = client.pull(number).await?.head.sha;
    let route = client.route(format!("/commits/{head}/statuses"));
    let newest_first: Vec<Reported> = client.api().list(&route).await?;
    for context in [PLAN, APPLY] {
        let last = newest_first.iter().find(|status| status.context == context);
        let passed = last.is_some_and(|status| status.state == StatusState::Success);
        let unplanned = || format!("#{number} has no plan. Say /plan there");
        let status = CommitStatus {
            context: context.to_owned(),
            state: if passed { StatusState::Success } else { StatusState::Failure },
            description: last.and_then(|it| it.description.clone()).unwrap_or_else(unplanned),
            target_url: None,
        };
        client.set_status(group, &status).await?;
    }
    Ok(JobResult::Noted)
}
