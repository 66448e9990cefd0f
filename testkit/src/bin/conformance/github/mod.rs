//! The probes of GitHub, and the repository that they run in.

mod accounts;
mod builds;
mod lab;
mod pulls;
mod refs;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use testkit::github::{GitHub, Repo};

use self::lab::Lab;
use crate::probe::{HOLDS, Patience, Probe, Service, probes};

pub fn probes() -> Vec<Probe<Lab>> {
    probes![
        refs::create_ref_once => HOLDS,
        refs::fast_forward => "not checked outside branches",
        refs::compare_and_swap => HOLDS,
        refs::fetch_by_id => HOLDS,
        refs::fetch_without_trees => HOLDS,
        refs::push_activity => HOLDS,
        refs::status_limit => "a long description is refused",
        pulls::edit_history => HOLDS,
        pulls::hidden_comment => HOLDS,
        pulls::deleted_comment => HOLDS,
        pulls::comment_limit => HOLDS,
        pulls::stale_reads => "no lag was seen",
        pulls::merge_base => "base.sha stays behind",
        pulls::rebase_merge => HOLDS,
        builds::artifact => HOLDS,
        accounts::route_by_id => HOLDS,
        accounts::missing_team => "the token may not read teams",
        accounts::hourly_limit => "1,000, as a workflow has",
    ]
}

/// A repository in which branches and pull requests may be made.
pub struct Scratch(Lab);

impl Scratch {
    pub fn stand_in() -> Result<Self> {
        let github = GitHub::start();
        let repo = github.repo("acme/scratch", [("README.md", "")]);
        let token = repo.actions_token(&["contents", "pull_requests", "statuses"]);
        Self::new(github.api_url(), repo.name().to_owned(), token, Some(repo))
    }

    pub async fn real(api: String, repository: String) -> Result<Self> {
        let token = std::env::var("GITHUB_TOKEN").ok().filter(|it| !it.is_empty());
        let scratch = Self::new(api, repository, token.context("GITHUB_TOKEN is not set")?, None)?;
        let (status, _) =
            scratch.0.send("GET /contents/stackgate.yml", serde_json::Value::Null).await?;
        ensure!(
            status == 404,
            "the repository may have a `stackgate.yml`. Name a scratch repository"
        );
        scratch.0.get("/").await?;
        Ok(scratch)
    }

    fn new(api: String, repository: String, token: String, stand_in: Option<Repo>) -> Result<Self> {
        let http = reqwest::Client::builder()
            .user_agent("stackgate-conformance")
            .timeout(Duration::from_secs(120));
        let http = http.redirect(reqwest::redirect::Policy::none());
        let (http, patience) = match stand_in {
            Some(_) => (http.no_proxy().build()?, Patience::STAND_IN),
            None => (http.build()?, Patience::REAL),
        };
        let (prefix, made, turn) = Default::default();
        Ok(Self(Lab { http, patience, api, repository, token, stand_in, prefix, made, turn }))
    }

    pub fn token(&self) -> String {
        self.0.token.clone()
    }
}

impl Service for Scratch {
    type Lab = Lab;

    fn lab(&self, prefix: String) -> Lab {
        Lab { prefix, made: Default::default(), ..self.0.clone() }
    }

    async fn clean_up(lab: Lab) -> Result<()> {
        lab.clean_up().await
    }
}
