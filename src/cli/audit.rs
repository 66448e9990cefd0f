//! `stackgate audit`

use std::path::PathBuf;
use std::pin::pin;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use secrecy::ExposeSecret;

use super::{Exit, output, print};
use crate::server;
use crate::store::{AuditedRepository, Store};

#[derive(clap::Args)]
pub struct AuditArgs {
    /// Only this repository, by its name or its id
    #[arg(long, value_name = "OWNER/NAME")]
    repository: Option<String>,
    /// Only lines from this day in UTC, such as 2026-03-02, or this time, such as 2026-03-02T14:05:00Z
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// The server's settings, for `database_url`; STACKGATE_DATABASE_URL wins over them
    #[arg(long, value_name = "FILE", env = "STACKGATE_CONFIG")]
    config: Option<PathBuf>,
}

pub async fn run(args: AuditArgs) -> Result<Exit> {
    let url = server::database_url(args.config.as_deref())?;
    let store = Store::open_beside_server(url.expose_secret()).await?;
    let repositories = chosen(store.audited_repositories().await?, args.repository.as_deref())?;
    for repository in repositories {
        let mut lines =
            pin!(store.clone().export_audit(repository, args.since.unwrap_or_default()));
        while let Some(text) = lines.try_next().await?.filter(|_| !output::is_gone()) {
            print(&text)?;
        }
    }
    store.close().await;
    Ok(Exit::Done)
}

/// A name that matches nothing is an error, so that a typo cannot pass for an empty log.
fn chosen(known: Vec<AuditedRepository>, wanted: Option<&str>) -> Result<Vec<AuditedRepository>> {
    let Some(wanted) = wanted else { return Ok(known) };
    let label = |it: &AuditedRepository| it.name.clone().unwrap_or(it.id.to_string());
    let (chosen, others): (Vec<_>, Vec<_>) = (known.into_iter())
        .partition(|it| label(it).eq_ignore_ascii_case(wanted) || it.id.to_string() == wanted);
    let others = others.iter().map(label).join(", ");
    let others = if others.is_empty() { "none" } else { &others };
    ensure!(!chosen.is_empty(), "the database knows no repository `{wanted}`. It knows {others}");
    Ok(chosen)
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    // A date's parser also takes a time with no offset, and would drop that time.
    let date = text.parse::<Date>().ok().filter(|date| date.to_string() == text);
    let midnight = date.and_then(|date| date.to_zoned(TimeZone::UTC).ok());
    let moment = midnight.map(|it| it.timestamp()).or(text.parse().ok());
    moment.ok_or("write a day, such as 2026-03-02, or a time, such as 2026-03-02T14:05:00Z")
}
