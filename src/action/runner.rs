//! What a GitHub runner tells a step.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::config::duration;
use crate::github::{Client, Event, Options, Repo};
use crate::notify::Receivers;

/// The runner's variables.
pub struct Runner {
    pub(super) event_name: String,
    event_file: PathBuf,
    token: SecretString,
    options: Options,

    pub(super) run: RunId,
    pub(super) temp: PathBuf,
    pub(super) output_file: PathBuf,
    pub(super) summary_file: PathBuf,
    pub(super) receivers: Arc<Receivers>,
    /// Why nothing is notified. That does not stop the run, which may be an emergency.
    pub(super) receivers_error: Option<String>,
}

/// One attempt at a workflow run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunId {
    pub id: u64,
    pub attempt: u32,
}

impl Runner {
    pub fn from_env() -> Result<Self> {
        let variable = |name: &str| {
            let value = std::env::var(name).ok().filter(|value| !value.is_empty());
            value.with_context(|| format!("{name} is not set; run this through action.yml"))
        };
        let pace = "STACKGATE_GITHUB_WRITE_INTERVAL";
        let write_interval = variable(pace).map_or(Ok(Duration::from_secs(1)), |it| duration(&it));
        let receivers = super::notifications::receivers();
        Ok(Self {
            receivers_error: receivers.as_ref().err().map(|error| format!("{error:#}")),
            receivers: Arc::new(receivers.unwrap_or_default()),
            event_name: variable("GITHUB_EVENT_NAME")?,
            event_file: variable("GITHUB_EVENT_PATH")?.into(),
            token: variable("GITHUB_TOKEN")?.into(),
            options: Options {
                api_url: variable("GITHUB_API_URL")?,
                write_interval: write_interval.context(pace)?,
                ..Options::default()
            },

            run: RunId {
                id: variable("GITHUB_RUN_ID")?.parse().context("GITHUB_RUN_ID")?,
                attempt: variable("GITHUB_RUN_ATTEMPT")?.parse().context("GITHUB_RUN_ATTEMPT")?,
            },
            temp: variable("RUNNER_TEMP")?.into(),
            output_file: variable("GITHUB_OUTPUT")?.into(),
            summary_file: variable("GITHUB_STEP_SUMMARY")?.into(),
        })
    }

    pub(super) fn event(&self) -> Result<Option<Event>> {
        let payload = std::fs::read(&self.event_file);
        let payload = payload.with_context(|| format!("reading {}", self.event_file.display()))?;
        Event::parse(&self.event_name, &payload)
    }

    pub(super) fn client(&self, repo: &Repo) -> Result<Client> {
        Client::of_action(&self.options, repo.clone(), self.token.clone())
    }
}
