//! `stackgate probe`: a health check for an image that has no HTTP client.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Exit, print};
use crate::server::Settings;

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct ProbeArgs {
    /// The server's settings
    #[arg(long, value_name = "FILE", env = "STACKGATE_CONFIG")]
    config: Option<PathBuf>,
}

pub async fn run(args: ProbeArgs) -> Result<Exit> {
    // A connection to the address that means "any" reaches this machine.
    let address = Settings::load(args.config.as_deref())?.listen;
    let answer = tokio::time::timeout(PATIENCE, ask(&address)).await;
    let answer = answer.unwrap_or_else(|late| Err(late.into()));
    let answer = answer.with_context(|| format!("no server answers at {address}"))?;
    let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
    ensure!(head.split(' ').nth(1) == Some("200"), "{address} is not ready: {}", body.trim());
    print(body)?;
    Ok(Exit::Done)
}

async fn ask(address: &str) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(address).await?;
    stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
    let mut answer = String::new();
    stream.take(4096).read_to_string(&mut answer).await?;
    Ok(answer)
}
