//! Where a drift check is reported: in one issue, or else on the default branch's commit.

use anyhow::Result;
use tracing::warn;

use crate::github::{self, CheckRun, Client, CommitStatus, Conclusion, IssueState, StatusState};
use crate::model::drift::Drift;
use crate::model::{CommitSha, Digest};
use crate::pull::JobContext;
use crate::render::{self, CheckOutput};
use crate::store::ReportPlace;

const TITLE: &str = "Stacks have drifted, or could not be checked";
/// The first line of the drift issue.
pub const MARKER: &str = "<!-- stackgate:drift -->";
const STATUS: &str = "stackgate/drift";
const CHECK: &str = "stackgate drift";

/// Reports a check, for which the default branch was at `tip`.
pub async fn publish(cx: &JobContext, tip: &CommitSha, drift: &Drift) -> Result<()> {
    let client = &cx.client;
    let is_refused = match write_issue(client, drift).await {
        // Issues are turned off, or the App may not write them.
        Err(error) if matches!(error.status(), Some(403 | 410)) => {
            warn!("Reporting drift on the commit, since {error}");
            true
        }
        written => written.map(|()| false)?,
    };
    let shown = client.statuses(tip).await?.into_iter().find(|it| it.context == STATUS);
    if shown.is_some() || (is_refused && needs_attention(drift)) {
        mark_commit(cx, tip, drift, shown).await?;
    }
    Ok(())
}

fn needs_attention(drift: &Drift) -> bool {
    drift.found() || drift.failed()
}

/// An unchanged report is not written again, so an issue that someone closed stays closed.
async fn write_issue(client: &Client, drift: &Drift) -> Result<(), github::Error> {
    let body = format!("{MARKER}\n{}", render::drift::markdown(drift));
    let needs_attention = needs_attention(drift);
    let issues = client.own_issues().await?;
    match issues.iter().find(|issue| issue.body.as_ref().is_some_and(|it| it.starts_with(MARKER))) {
        None if needs_attention => client.create_issue(TITLE, &body).await.map(drop),
        Some(issue)
            if issue.body.as_deref().map(str::trim) != Some(body.trim())
                || (issue.state == IssueState::Open && !needs_attention) =>
        {
            let state = if needs_attention { IssueState::Open } else { IssueState::Closed };
            client.update_issue(issue.number, &body, state).await
        }
        _ => Ok(()),
    }
}

/// The status has the headline, and a check run has the whole report.
async fn mark_commit(
    cx: &JobContext,
    tip: &CommitSha,
    drift: &Drift,
    shown: Option<CommitStatus>,
) -> Result<()> {
    let (state, conclusion) = match needs_attention(drift) {
        true => (StatusState::Failure, Conclusion::Failure),
        false => (StatusState::Success, Conclusion::Success),
    };
    let title = render::drift::headline(drift);
    let description = Some(render::status_text(&title));
    let status = CommitStatus { context: STATUS.to_owned(), state, description, target_url: None };
    // A commit takes only 1,000 statuses of one name.
    let is_new = shown.as_ref() != Some(&status);
    let summary = render::drift::markdown(drift);
    let place = ReportPlace { repository: cx.job.repository.id, commit: tip, name: CHECK };
    let content = Digest::of_bytes(&summary);
    if is_new || !cx.store.is_last_report(place, content).await? {
        let output = CheckOutput { title, summary, annotations: Vec::new() };
        let (name, external_id) = (CHECK.to_owned(), "drift".to_owned());
        let run = CheckRun { name, external_id, conclusion, details_url: None, output };
        if let Err(error) =
            cx.store.report(place, content, cx.client.create_check_run(tip, &run)).await
        {
            warn!("Could not post the drift report: {error}");
        }
    }
    if is_new {
        cx.client.set_status(tip, &status).await?;
    }
    Ok(())
}
