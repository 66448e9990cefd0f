//! `stackgate db`

use std::path::PathBuf;

use anyhow::Result;
use secrecy::{ExposeSecret, SecretString};

use super::{Exit, print};
use crate::{server, store};

#[derive(clap::Args)]
pub struct DbArgs {
    /// The server's settings, for `database_url`; STACKGATE_DATABASE_URL wins over them
    #[arg(long, value_name = "FILE", env = "STACKGATE_CONFIG", global = true)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: DbCommand,
}

#[derive(clap::Subcommand)]
enum DbCommand {
    /// Write the database to a new file, while the server runs
    Backup { file: PathBuf },
    /// Fill a new or empty database from a backup
    Restore { file: PathBuf },
    /// Copy a stopped server's SQLite database into an empty PostgreSQL database
    Copy {
        /// Such as postgres://stackgate@HOST/stackgate; PGPASSWORD can give the password
        #[arg(long, value_name = "URL")]
        to: SecretString,
    },
}

pub async fn run(args: DbArgs) -> Result<Exit> {
    let url = server::database_url(args.config.as_deref())?;
    let url = url.expose_secret();
    print(&match args.command {
        DbCommand::Backup { file } => {
            store::backup(url, &file).await?;
            format!("Wrote {}.", file.display())
        }
        DbCommand::Restore { file } => {
            format!("Restored {} rows from {}.", store::restore(&file, url).await?, file.display())
        }
        DbCommand::Copy { to } => format!(
            "Copied {} rows. Set STACKGATE_DATABASE_URL to the new database and start the server.",
            store::copy(url, to.expose_secret()).await?
        ),
    })?;
    Ok(Exit::Done)
}
