//! GitHub opens a check suite for the App at each push. On a commit that is never planned it would
//! stay queued, and stall the tools that wait for every suite.

use anyhow::Result;
use tracing::warn;

use crate::github::{CheckRun, Conclusion};
use crate::model::CommitSha;
use crate::pull::{JobContext, JobResult};
use crate::render::CheckOutput;

/// Not the name of a plan's check run, which a later run of that name would hide.
const NAME: &str = "stackgate (installed)";

/// Ends this suite, and asks GitHub to open no more in the repository. If it will not, each is ended.
pub async fn end(cx: &JobContext, head: &CommitSha, app: i64) -> Result<JobResult> {
    if let Err(error) = cx.client.open_suites_on_demand(app).await {
        warn!(%error, "Could not stop GitHub from opening a check suite at each push");
    }
    let run = CheckRun {
        name: NAME.to_owned(),
        external_id: String::new(),
        conclusion: Conclusion::Neutral,
        details_url: None,
        output: CheckOutput {
            title: "Nothing was checked".to_owned(),
            summary: "This only ends the check suite that GitHub opened for the App.".to_owned(),
            annotations: Vec::new(),
        },
    };
    cx.client.create_check_run(head, &run).await?;
    Ok(JobResult::Noted)
}
