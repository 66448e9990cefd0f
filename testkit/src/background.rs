//! What servers that outlive one test need: a runtime, a port, and a certain end.

use std::ffi::OsStr;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::runtime::{Builder, Runtime};

/// A runtime for the whole process. Servers on it go on answering while a test's own thread blocks.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
            .expect("a runtime starts")
    });
    &RUNTIME
}

/// A free loopback port below the range that outgoing connections take theirs from, so that it
/// stays free while a server starts or restarts.
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| rand::random_range(10_000..32_000))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("the search is endless")
}

/// Polls until `check` gives a value, for two minutes at most.
pub async fn until<T, F>(what: &str, mut check: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Option<T>>,
{
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(120) {
        if let Some(value) = check().await {
            return Ok(value);
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    bail!("gave up waiting for {what}")
}

/// Runs a shell script when it is dropped or when this process ends, even by SIGKILL: the shell
/// waits for the end of a pipe that only this process holds.
pub struct Cleanup(Child);

impl Cleanup {
    pub fn new(mut shell: Command, script: &str, arguments: &[&OsStr]) -> Result<Self> {
        shell.args(["-c", &format!("read -r _; {script}"), "cleanup"]).args(arguments);
        // Its own process group keeps Ctrl-C from ending it first.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(shell.spawn().context("starting sh")?))
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}
