//! What `scripts/demo` runs.

use anyhow::Result;
use clap::Parser;
use testkit::aws::Timing;
use testkit::demo;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

/// Runs stackgate against a stand-in for GitHub and an emulator of AWS, all on loopback.
#[derive(Parser)]
#[command(bin_name = "scripts/demo")]
struct Arguments {
    /// Play the whole story in the terminal, check the result, and exit
    #[arg(long)]
    once: bool,
    /// The port of the pull request's page [default: any free one]
    #[arg(long, conflicts_with = "once")]
    port: Option<u16>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut terminate = signal(SignalKind::terminate())?;
    // Dropping the demo stops the service and removes its files.
    tokio::select! {
        result = run(&arguments) => result,
        _ = tokio::signal::ctrl_c() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

async fn run(arguments: &Arguments) -> Result<()> {
    let stackgate = std::env::current_exe()?.with_file_name("stackgate");
    eprintln!("Starting stackgate, a stand-in for GitHub and an emulator of AWS");
    if arguments.once {
        let (world, pull) = demo::open(&stackgate, Timing::default()).await?;
        return demo::play(&world, pull).await;
    }
    let listener = TcpListener::bind(("127.0.0.1", arguments.port.unwrap_or(0))).await?;
    let (_world, pull) = demo::open(&stackgate, demo::LIFELIKE).await?;
    println!("\nThe pull request is at http://{}/\n", listener.local_addr()?);
    println!("Read the plan, approve it as `reviewer`, then comment /apply. Ctrl-C ends the demo.");
    demo::serve_page(listener, pull).await
}
