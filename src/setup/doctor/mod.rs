//! Tests a set-up by using it, and gives each failure its fix.

mod app;
mod bootstrap;
mod deployment;
mod environment;
mod templates;
mod trial;

use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use secrecy::ExposeSecret;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, FILE};
use crate::model::Problem;
use crate::server::Settings;
use crate::source::working_tree;
use crate::store::Store;

/// The first to take settings from the environment, which is how git gets the token.
const OLDEST_GIT: (u32, u32) = (2, 31);

/// How far `doctor` goes in each environment.
pub enum Depth {
    /// It only plans.
    Plan,
    /// It also deploys a trial stack. Once cancelled, it goes straight to deleting that.
    Deploy { cancel: CancellationToken },
}

/// The result of one of `doctor`'s checks.
#[derive(derive_more::Display)]
pub enum Diagnosis {
    #[display("ok    {_0}")]
    Fine(String),
    #[display("warn  {_0}")]
    Warning(String),
    #[display("FAIL  {_0}")]
    Failure(String),
}

impl Diagnosis {
    fn fine(subject: impl Display, detail: impl Display) -> Self {
        Self::Fine(describe(subject, detail))
    }

    /// Trouble comes with its fix.
    fn trouble(is_failure: bool, subject: impl Display, detail: impl Display, fix: &str) -> Self {
        let text = format!("{}\n      Fix: {fix}", describe(subject, detail));
        if is_failure { Self::Failure(text) } else { Self::Warning(text) }
    }

    fn failure(subject: impl Display, detail: impl Display, fix: &str) -> Self {
        Self::trouble(true, subject, detail, fix)
    }

    fn warning(subject: impl Display, detail: impl Display, fix: &str) -> Self {
        Self::trouble(false, subject, detail, fix)
    }

    fn of(subject: impl Display, result: Result<String>, fix: &str) -> Self {
        match result {
            Ok(detail) => Self::fine(subject, detail),
            Err(error) => Self::failure(subject, error, fix),
        }
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failure(_))
    }
}

fn describe(subject: impl Display, detail: impl Display) -> String {
    format!("{subject}: {}", format!("{detail:#}").replace('\n', "\n      "))
}

/// Runs every check. The server is tested only where a file or the variables configure one.
pub async fn examine(dir: &Path, server_file: Option<&Path>, depth: &Depth) -> Vec<Diagnosis> {
    let has_server = server_file.is_some() || std::env::var_os("STACKGATE_GITHUB_APP_ID").is_some();
    let mut findings = vec![Diagnosis::of("git", git().await, "Put git 2.31 or later on PATH.")];
    findings.extend(repository(dir, has_server, depth).await);
    if has_server {
        findings.extend(server(server_file).await);
    }
    findings
}

async fn git() -> Result<String> {
    let output = tokio::process::Command::new("git").arg("version").output().await;
    let text = String::from_utf8(output.context("it did not start")?.stdout)?;
    let version = text.split_whitespace().nth(2).context("it gave no version")?;
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    ensure!(numbers.next().zip(numbers.next()) >= Some(OLDEST_GIT), "{version} is too old");
    Ok(version.to_owned())
}

async fn repository(dir: &Path, has_server: bool, depth: &Depth) -> Vec<Diagnosis> {
    let files = working_tree(dir).map_err(|error| vec![Problem::error(format!("{error:#}"))]);
    match files.and_then(|files| Ok(Config::load(&*files)?.map(|config| (files, config)))) {
        Ok(Some((files, config))) => {
            let detail = format!("valid; members: {}", config.members.len());
            let mut findings = vec![Diagnosis::fine(FILE, detail)];
            findings.extend(environment::examine(&files, &config, depth).await);
            findings.extend(templates::examine(files, config).await);
            findings
        }
        Ok(None) => {
            let detail = format!("there is none in {}, so AWS was not tested", dir.display());
            let fix = "Name your repository's folder, or run `stackgate init` there.";
            vec![Diagnosis::trouble(!has_server, FILE, detail, fix)]
        }
        Err(problems) => {
            let fix = "Correct that; `stackgate check` tests it offline.";
            vec![Diagnosis::failure(FILE, problems.iter().join("\n"), fix)]
        }
    }
}

async fn server(file: Option<&Path>) -> Vec<Diagnosis> {
    let fix = "Correct that; docs/operations.md lists the settings.";
    let settings = match Settings::load(file) {
        Ok(settings) => settings,
        Err(error) => return vec![Diagnosis::failure("server settings", error, fix)],
    };
    let mut findings = vec![if settings.access.roles.is_some() {
        Diagnosis::fine("server settings", "valid")
    } else {
        let detail = "every allowed repository may use any role that the server can assume";
        Diagnosis::warning("server settings", detail, "List each repository's `roles` there.")
    }];
    let database = Store::examine(settings.database_url.expose_secret()).await;
    let fix = "Correct `database_url`, or give this user access to the database.";
    findings.push(Diagnosis::of("database", database, fix));
    findings.extend(app::examine(&settings).await);
    findings
}
