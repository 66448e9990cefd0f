//! The server's own settings. `docs/operations.md` is their reference.

#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use secrecy::SecretString;
use tracing::Level;
use url::Url;

use super::access::{RepositoryAccess, parse_grants, parse_repositories};
use super::logging::LogFormat;
use super::sources::{Snapshot, Sources, variable};
use crate::budget::{Budget, MIB, process};
use crate::config::duration;
use crate::github::Options;
use crate::notify::Receivers;

/// The server's settings, validated.
pub struct Settings {
    pub listen: String,
    pub database_url: SecretString,
    /// Where people reach this server.
    pub public_url: Option<Url>,
    pub github: GitHub,
    pub access: RepositoryAccess,
    pub jobs: JobSettings,
    pub budget: Budget,
    pub upkeep_interval: Duration,
    pub drift_interval: Option<Duration>,
    pub retention: Duration,
    pub receivers: Arc<Receivers>,
    pub log_level: Level,
    pub log_format: LogFormat,
    pub(super) snapshot: Snapshot,
}

/// How the server reaches GitHub, and the App's secrets.
pub struct GitHub {
    pub options: Options,
    /// How long a read that may be lagging is waited for.
    pub lag: Duration,
    pub web_url: Url,
    pub app_id: u64,
    pub private_key: SecretString,
    /// The current one, then the previous one during a rotation.
    pub webhook_secrets: Vec<SecretString>,
    /// For signing in to the pages.
    pub client_id: Option<String>,
    pub client_secret: Option<SecretString>,
}

/// How jobs are run and retried.
pub struct JobSettings {
    /// For each class of job, on this replica.
    pub workers: usize,
    /// For the jobs of forks that nobody has vetted, on this replica.
    pub fork_workers: usize,
    pub lease: Duration,
    pub poll: Duration,
    pub attempts: u32,
    pub retry_delay: Duration,
    pub outage_limit: Duration,
    pub shutdown_grace: Duration,
}

impl Settings {
    pub fn load(file: Option<&Path>) -> Result<Self> {
        Self::read(&Sources::load(file)?)
    }

    /// Gives a job's process the settings that its server started with.
    pub(super) fn restore(snapshot: Snapshot) -> Result<Self> {
        Self::read(&Sources::restore(snapshot)?)
    }

    fn read(from: &Sources) -> Result<Self> {
        let app_id = from.get("github_app_id", app_id)?;
        let private_key = from.secret("github_private_key")?;
        let webhook_secret = from.secret("github_webhook_secret")?;
        let previous_secret = from.secret("github_previous_webhook_secret")?;
        let repositories = from.get("repositories", parse_repositories)?;
        let required = [
            ("github_app_id", app_id.is_none()),
            ("github_private_key_file", private_key.is_none()),
            ("github_webhook_secret", webhook_secret.is_none()),
            ("repositories", repositories.is_none()),
        ];
        let missing =
            required.iter().filter(|(_, unset)| *unset).map(|(key, _)| variable(key)).join(", ");
        let api_url = from.or("github_api_url", &Options::default().api_url, http_url)?;
        let settings = Self {
            listen: from.or("listen", "127.0.0.1:8080", listen)?,
            database_url: database_url_in(from)?,
            public_url: from.get("public_url", http_url)?,
            github: GitHub {
                web_url: from.or("github_web_url", &web_url_of(&api_url), http_url)?,
                options: Options {
                    api_url: api_url.into(),
                    timeout: from.or("github_timeout", "20s", positive_duration)?,
                    write_interval: from.or("github_write_interval", "1s", duration)?,
                    ..Options::default()
                },
                lag: from.or("github_lag", "10s", duration)?,
                app_id: app_id.unwrap_or_default(),
                private_key: private_key.unwrap_or_default(),
                webhook_secrets: webhook_secret.into_iter().chain(previous_secret).collect(),
                client_id: from.get("github_client_id", |id| Ok(id.to_owned()))?,
                client_secret: from.secret("github_client_secret")?,
            },
            access: RepositoryAccess {
                repositories: repositories.unwrap_or_default(),
                roles: from.table("roles", parse_grants)?,
            },
            jobs: JobSettings {
                workers: from.or("workers", "16", count)?.into(),
                fork_workers: from.or("fork_workers", "1", count)?.into(),
                lease: from.or("lease", "1m", positive_duration)?,
                poll: from.or("poll", "500ms", positive_duration)?,
                attempts: from.or("attempts", "6", count)?.into(),
                retry_delay: from.or("retry_delay", "5s", duration)?,
                outage_limit: from.or("outage_limit", "24h", duration)?,
                shutdown_grace: from.or("shutdown_grace", "5s", duration)?,
            },
            budget: budget(from, process::memory_limit())?,
            upkeep_interval: from.or("upkeep_interval", "1m", positive_duration)?,
            drift_interval: from.get("drift_interval", positive_duration)?,
            retention: from.or("retention", "90d", positive_duration)?,
            receivers: Arc::new(receivers(from)?),
            log_level: from.or("log", "info", level)?,
            log_format: from.or("log_format", "json", log_format)?,
            snapshot: from.snapshot(),
        };
        // A misspelt key is the better explanation of a missing one, so it is reported first.
        from.refuse_unknown_keys()?;
        ensure!(
            missing.is_empty(),
            "set {missing}, or pass --config with the file that `stackgate setup` writes"
        );
        Ok(settings)
    }
}

/// Reads only the database's address, for commands that need nothing else.
pub fn database_url(file: Option<&Path>) -> Result<SecretString> {
    database_url_in(&Sources::load(file)?)
}

fn database_url_in(from: &Sources) -> Result<SecretString> {
    Ok(from.secret("database_url")?.unwrap_or_else(|| "sqlite://stackgate.db".into()))
}

/// `available` is the memory that the process has, if that is limited.
fn budget(from: &Sources, available: Option<u64>) -> Result<Budget> {
    let default = Budget::DEFAULT;
    // The jobs together may hold two of these quarters, and the server and its children need the rest.
    let memory = default.memory.min(available.unwrap_or(u64::MAX) / 4);
    Ok(Budget {
        memory: from.get("job_memory", size)?.unwrap_or(memory),
        work: from.get("job_work", positive_duration)?.unwrap_or(default.work),
        time: from.get("job_time", positive_duration)?.unwrap_or(default.time),
        fetched: from.get("job_fetch", size)?.unwrap_or(default.fetched),
        ..default
    })
}

fn size(text: &str) -> Result<u64> {
    let lower = text.to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
    let unit = match unit.trim() {
        "m" | "mb" | "mi" | "mib" => MIB,
        "g" | "gb" | "gi" | "gib" => 1024 * MIB,
        _ => 0,
    };
    let size = number.parse().ok().and_then(|number| unit.checked_mul(number));
    size.filter(|size| *size > 0)
        .with_context(|| format!("`{text}` is not a size, such as `512MiB` or `2GiB`"))
}

fn receivers(from: &Sources) -> Result<Receivers> {
    let setting = |key: &str| match key.ends_with("_events") {
        true => from.get(key, |list| Ok(list.into())),
        false => from.secret(key),
    };
    Receivers::read(setting, |key| format!("`{key}` ({})", variable(key)))
}

fn app_id(text: &str) -> Result<u64> {
    text.parse().ok().with_context(|| format!("`{text}` is not the App ID, which is a number"))
}

fn listen(text: &str) -> Result<String> {
    let (host, port) = text.rsplit_once(':').unwrap_or_default();
    let is_address = !host.is_empty() && port.parse::<u16>().is_ok();
    ensure!(is_address, "`{text}` is not an address with a port, such as `127.0.0.1:8080`");
    Ok(text.to_owned())
}

pub fn http_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.with_context(|| format!("`{text}` is not a URL that starts with `https://`"))
}

/// The API is at `api.HOST` on github.com and GHE.com, and at `HOST/api/v3` on Enterprise Server.
fn web_url_of(api_url: &Url) -> String {
    let api_url = api_url.as_str().trim_end_matches('/');
    let enterprise = api_url.strip_suffix("/api/v3");
    enterprise.map_or_else(|| api_url.replacen("://api.", "://", 1), Into::into)
}

fn count(text: &str) -> Result<u16> {
    let count = text.parse().ok().filter(|count| (1..=1000).contains(count));
    count.with_context(|| format!("`{text}` is not a number from 1 to 1000"))
}

fn positive_duration(text: &str) -> Result<Duration> {
    let duration = duration(text)?;
    ensure!(duration >= Duration::from_millis(1), "it must be 1ms or more");
    Ok(duration)
}

fn log_format(text: &str) -> Result<LogFormat> {
    text.parse().ok().with_context(|| format!("`{text}` is not `json` or `text`"))
}

fn level(text: &str) -> Result<Level> {
    let level = text.parse().ok();
    level.with_context(|| format!("`{text}` is not `error`, `warn`, `info`, `debug` or `trace`"))
}
