//! One `stackgate serve` process.

use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Process, until};

pub(super) const CONFIG_FILE: &str = "server.yml";

#[derive(Clone)]
pub struct Service(Arc<Running>);

struct Running {
    child: Mutex<Child>,
    log: PathBuf,
    address: OnceLock<SocketAddr>,
    frozen: AtomicBool,
    client: reqwest::Client,
}

impl Service {
    /// Returns once it listens.
    pub(super) async fn start(mut command: Command, log: PathBuf) -> Self {
        command.arg("serve");
        if command.get_current_dir().is_some_and(|folder| folder.join(CONFIG_FILE).exists()) {
            command.args(["--config", CONFIG_FILE]);
        }
        let output =
            || File::options().create(true).append(true).open(&log).expect("opening the log");
        let child = command
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(output())
            .spawn()
            .expect("starting stackgate");
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(Duration::from_secs(30))
            .build()
            .expect("building an HTTP client");
        let service = Self(Arc::new(Running {
            child: Mutex::new(child),
            log,
            address: OnceLock::new(),
            frozen: AtomicBool::new(false),
            client,
        }));
        until("the service listens", async || {
            assert!(service.is_awake(), "the service did not start:\n{}", service.log());
            let address = service.log().lines().find_map(announced_address);
            address.is_some_and(|address| service.0.address.set(address).is_ok())
        })
        .await;
        service
    }

    pub fn address(&self) -> SocketAddr {
        *self.0.address.get().expect("the service has started")
    }

    /// This replica's own address.
    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    pub fn pid(&self) -> u32 {
        self.child().id()
    }

    /// The processes in which it is running a job apart from the others.
    pub fn job_processes(&self) -> Vec<Process> {
        let children = Process(self.pid()).children().into_iter();
        children.filter(|child| child.has_argument("run-job")).collect()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.0.log).unwrap_or_default()).into_owned()
    }

    pub(super) fn log_size(&self) -> u64 {
        self.0.log.metadata().map_or(0, |file| file.len())
    }

    /// Waits for a new line in the log, such as the end of a job, but not for long. This costs far
    /// less than asking the service again and again.
    pub(super) async fn wait_for_log_beyond(&self, size: u64) {
        let deadline = Instant::now() + Duration::from_millis(200);
        while self.log_size() == size && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// The status and body of a page, such as `/readyz`.
    pub async fn get(&self, path: &str) -> reqwest::Result<(u16, String)> {
        let response = self.0.client.get(format!("{}{path}", self.url())).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }

    /// A value from `/metrics`, by its name and labels as they are written there.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let (_, page) = self.get("/metrics").await.ok()?;
        page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    /// SIGKILL.
    pub fn kill(&self) {
        let mut child = self.child();
        child.kill().and_then(|()| child.wait()).expect("killing the service");
    }

    /// SIGTERM, without waiting.
    pub fn ask_to_stop(&self) {
        self.signal("TERM");
    }

    /// SIGTERM, and the exit that follows.
    pub async fn stop(&self) -> ExitStatus {
        self.ask_to_stop();
        self.exited().await
    }

    pub async fn exited(&self) -> ExitStatus {
        until("the service exits", async || self.exit_status().is_some()).await;
        self.exit_status().expect("it has exited")
    }

    /// SIGSTOP.
    pub fn freeze(&self) {
        self.0.frozen.store(true, Ordering::SeqCst);
        self.signal("STOP");
    }

    /// SIGCONT.
    pub fn wake(&self) {
        self.signal("CONT");
        self.0.frozen.store(false, Ordering::SeqCst);
    }

    pub(super) fn is_awake(&self) -> bool {
        !self.0.frozen.load(Ordering::SeqCst) && self.exit_status().is_none()
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.child().try_wait().expect("asking after the service")
    }

    fn signal(&self, name: &str) {
        assert_eq!(self.exit_status(), None, "the service has exited");
        Process(self.pid()).signal(name);
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.0.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let child = self.child.get_mut().unwrap_or_else(PoisonError::into_inner);
        child.kill().and_then(|()| child.wait()).ok();
    }
}

fn announced_address(line: &str) -> Option<SocketAddr> {
    serde_json::from_str::<Value>(line).ok()?["address"].as_str()?.parse().ok()
}
