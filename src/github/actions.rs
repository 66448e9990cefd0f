//! Workflow runs and their artifacts.

use http::Method;
use http_body_util::BodyExt;
use serde::{Deserialize, Serialize};

use super::api::{Error, Result, retry};
use super::types::WithId;
use super::{Client, User, encode};
use crate::model::CommitSha;

/// One run of a workflow, as its latest attempt left it.
#[derive(Debug, Clone, Deserialize)]
pub struct WorkflowRun {
    pub id: i64,
    /// The workflow's file. GitHub may add `@` and a ref.
    pub path: String,
    pub event: String,
    pub head_sha: CommitSha,
    pub head_branch: Option<String>,
    pub head_repository: Option<WithId>,
    pub status: Option<String>,
    pub conclusion: Option<String>,
    #[serde(default)]
    pub run_attempt: u32,
    /// Who started the attempt.
    pub triggering_actor: Option<User>,
}

/// An upload of a workflow run. An id names the same bytes for as long as it exists.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunArtifact {
    pub id: i64,
    pub name: String,
    pub size_in_bytes: u64,
    pub expired: bool,
    /// `sha256:` and the hash of the download. Older uploads have none.
    pub digest: Option<String>,
}

/// A download that is under way.
pub struct Download<'a> {
    client: &'a Client,
    request: String,
    body: http_body_util::combinators::BoxBody<bytes::Bytes, octocrab::Error>,
}

impl Client {
    /// Lists the newest hundred runs of the workflow with this file name for a commit and an event.
    /// Returns `None` where GitHub knows no such workflow.
    pub async fn runs_of(
        &self,
        file: &str,
        commit: &CommitSha,
        event: &str,
    ) -> Result<Option<Vec<WorkflowRun>>> {
        #[derive(Deserialize)]
        struct Page {
            workflow_runs: Vec<WorkflowRun>,
        }

        let (file, commit) = (encode(file), encode(commit.as_str()));
        let tail =
            format!("/actions/workflows/{file}/runs?head_sha={commit}&event={event}&per_page=100");
        Ok(self.api.find::<Page>(&self.route(tail)).await?.map(|page| page.workflow_runs))
    }

    /// Reads a run as one of its attempts left it.
    pub async fn run_attempt(&self, run: i64, attempt: u32) -> Result<WorkflowRun> {
        self.api.get(&self.route(format!("/actions/runs/{run}/attempts/{attempt}"))).await
    }

    /// Finds a run's artifact. A run that was repeated may have several of one name: this is the last.
    pub async fn artifact_of(&self, run: i64, name: &str) -> Result<Option<RunArtifact>> {
        #[derive(Deserialize)]
        struct Page {
            artifacts: Vec<RunArtifact>,
        }

        let tail = format!("/actions/runs/{run}/artifacts?name={}&per_page=100", encode(name));
        let Page { artifacts } = self.api.get(&self.route(tail)).await?;
        Ok(artifacts.into_iter().filter(|it| it.name == name).max_by_key(|it| it.id))
    }

    /// Starts to download an artifact. Returns `None` where it is gone. GitHub redirects to its
    /// storage, and the HTTP client drops the token on the way to any other origin.
    pub async fn download(&self, artifact: i64) -> Result<Option<Download<'_>>> {
        let (route, crab) =
            (self.route(format!("/actions/artifacts/{artifact}/zip")), &self.api.crab);
        let start = || async {
            let request = format!("GET {route}");
            self.api.limiter.wait_to_read().await;
            let builder = http::Request::builder().method(Method::GET).uri(&route);
            let ask = async { crab.execute(crab.build_request(builder, None::<&()>)?).await };
            let response = self.api.in_time(&request, ask).await?;
            match response.status().as_u16() {
                200 => Ok(Some(Download { client: self, request, body: response.into_body() })),
                404 | 410 => Ok(None),
                // The storage's answer may quote its address, which is a secret.
                status => Err(Error::Status { request, status, message: "no download".to_owned() }),
            }
        };
        retry(start).await
    }
}

impl Download<'_> {
    /// Waits for the next bytes. Returns `None` at the end.
    pub async fn next(&mut self) -> Result<Option<bytes::Bytes>> {
        let frame = async { self.body.frame().await.transpose() };
        let frame = self.client.api.in_time(&self.request, frame).await?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }
}
