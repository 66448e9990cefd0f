//! Workflow runs and their artifacts.

use reqwest::header::LOCATION;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::api::{Error, Result, retry};
use super::types::WithId;
use super::{Client, User, encode};
use crate::model::CommitSha;
use crate::network::{NetworkSettings, Redirects, explain};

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
pub struct Download {
    request: String,
    response: reqwest::Response,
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
    /// storage, which is asked by a client that has no token.
    pub async fn download(&self, artifact: i64) -> Result<Option<Download>> {
        let (route, options) =
            (self.route(format!("/actions/artifacts/{artifact}/zip")), &self.api.options);
        let (request, url) =
            (format!("GET {route}"), format!("{}{route}", options.api_url.trim_end_matches('/')));
        let failed = |error| silence(&request, error);
        let client = |redirects| {
            let builder = NetworkSettings::from_env().client(redirects).map_err(|error| {
                Error::Silence { request: request.clone(), cause: format!("{error:#}") }
            })?;
            let builder = builder.user_agent("stackgate").connect_timeout(options.timeout);
            builder.read_timeout(options.timeout).build().map_err(failed)
        };
        let (api, storage) = (client(Redirects::SameOrigin)?, client(Redirects::Anywhere)?);
        let token = self.git_token().await?;
        let start = || async {
            self.api.limiter.wait_to_read().await;
            let mut response =
                api.get(&url).bearer_auth(token.expose_secret()).send().await.map_err(failed)?;
            if let Some(location) = response.headers().get(LOCATION).and_then(|it| it.to_str().ok())
            {
                response = storage.get(location).send().await.map_err(failed)?;
            }
            let request = request.clone();
            match response.status().as_u16() {
                200 => Ok(Some(Download { request, response })),
                404 | 410 => Ok(None),
                // The storage's answer may quote its address.
                status => Err(Error::Status { request, status, message: "no download".to_owned() }),
            }
        };
        retry(start).await
    }
}

impl Download {
    /// Waits for the next bytes. Returns `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let chunk = self.response.chunk().await.map_err(|error| silence(&self.request, error))?;
        Ok(chunk.map(Vec::from))
    }
}

/// The storage's address is a secret, so it is left out.
fn silence(request: &str, error: reqwest::Error) -> Error {
    Error::Silence { request: request.to_owned(), cause: explain(&error.without_url()) }
}
