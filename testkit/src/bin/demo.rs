//! What `scripts/demo` runs.

use anyhow::Result;
use clap::Parser;
use testkit::aws::Timing;
use testkit::demo::{self, CdkDemo};
use testkit::github::Pull;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

/// Runs stackgate against a stand-in for GitHub and an emulator of AWS, all on loopback.
#[derive(Parser)]
#[command(bin_name = "scripts/demo")]
struct Arguments {
    /// Play the whole story in the terminal, check the result, and exit
    #[arg(long)]
    once: bool,
    /// Use a CDK app, which the real CDK deploys and builds
    #[arg(long)]
    cdk: bool,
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
    let listener = TcpListener::bind(("127.0.0.1", arguments.port.unwrap_or(0))).await?;
    match (arguments.cdk, arguments.once) {
        (false, true) => {
            let (world, pull) = demo::open(&stackgate, Timing::default()).await?;
            demo::play(&world, pull).await
        }
        (false, false) => {
            let (_world, pull) = demo::open(&stackgate, demo::LIFELIKE).await?;
            serve(listener, pull).await
        }
        (true, true) => CdkDemo::open(&stackgate, Timing::default()).await?.play().await,
        (true, false) => {
            let demo = CdkDemo::open(&stackgate, demo::LIFELIKE).await?;
            tokio::try_join!(serve(listener, demo.pull.clone()), demo.build()).map(drop)
        }
    }
}

async fn serve(listener: TcpListener, pull: Pull) -> Result<()> {
    println!("\nThe pull request is at http://{}/\n", listener.local_addr()?);
    println!("Read the plan, approve it as `reviewer`, then comment /apply. Ctrl-C ends the demo.");
    demo::serve_page(listener, pull).await
}
