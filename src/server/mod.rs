//! The service: webhooks in, stored jobs, workers, and the maintenance that keeps it tidy.

mod access;
mod apart;
mod attempt;
mod connections;
mod drift;
mod fairness;
mod host;
mod intake;
mod job;
pub mod logging;
mod maintenance;
mod metrics;
mod outage;
mod readiness;
mod routes;
mod settings;
mod signals;
mod sources;
mod web;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use secrecy::ExposeSecret;
use tokio::net::TcpListener;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub use access::parse_repositories;
pub use apart::{JOB_COMMAND, serve_job};
pub use settings::{Settings, database_url, http_url};
pub use signals::{Stop, StopSignals, stop_on_signal};

use crate::budget::MemoryPool;
use crate::engine::Engine;
use crate::github::App;
use crate::pull::HeldAnswers;

use crate::source::{ArtifactCache, GitCache};
use crate::store::Store;
use intake::Intake;
use metrics::Metrics;

const DATABASE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a start waits for GitHub, which it can do without.
const GREETING: Duration = Duration::from_secs(3);

/// What a process is there for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Server,
    /// One job that reads a fork which nobody has vetted.
    ForksJob,
    /// One job that may have brought a server down.
    LoneJob,
}

/// What the routes, the workers and the maintenance share.
struct Service {
    settings: Settings,
    role: Role,
    memory: MemoryPool,
    store: Store,
    app: App,
    engine: Arc<Engine>,
    git: Arc<GitCache>,
    artifacts: Arc<ArtifactCache>,
    answers: HeldAnswers,
    intake: Intake,
    metrics: Metrics,
    /// Tells this replica's workers of a new job. The others find it when they poll.
    work: Notify,
    stopping: CancellationToken,
}

/// Runs until SIGTERM, SIGINT or SIGHUP.
pub async fn serve(settings: Settings) -> Result<()> {
    let stopping = stop_on_signal()?;
    let store = Store::open(settings.database_url.expose_secret()).await?;
    store.end_leases_of_last_run().await?;
    let service = Arc::new(Service::new(settings, Role::Server, store, stopping)?);
    if !matches!(tokio::time::timeout(GREETING, service.app.learn_account()).await, Ok(Ok(()))) {
        info!("GitHub did not name the App's account, so the first job will ask");
    }
    let listen = &service.settings.listen;
    let listener =
        TcpListener::bind(listen).await.with_context(|| format!("listening on {listen}"))?;
    let address = listener.local_addr()?;
    let router = routes::router(&service).merge(web::router(&service));
    if service.settings.access.roles.is_none() {
        warn!(
            "No `roles` are set: every allowed repository may use any role that this server can \
             assume, and the server's own credentials"
        );
    }
    info!(%address, version = env!("CARGO_PKG_VERSION"), "Listening on http://{address}");

    let upkeep = service.stopping.run_until_cancelled(maintenance::run(&service));
    tokio::join!(answer(listener, router, &service), workers::run(&service), upkeep);
    // An unreachable database must not keep the process from ending.
    let closing = tokio::time::timeout(workers::LAST_WRITE, service.store.close());
    info!(clean = closing.await.is_ok(), "Stopped");
    Ok(())
}

impl Service {
    fn new(
        settings: Settings,
        role: Role,
        store: Store,
        stopping: CancellationToken,
    ) -> Result<Self> {
        let github = &settings.github;
        let app = App::new(&github.options, github.app_id, &github.private_key)?;
        let engine = Arc::new(Engine::from_env()?);
        let git = Arc::new(GitCache::new(std::env::temp_dir()));

        let intake = Intake::start(store.clone());
        let (metrics, work) = (Metrics::default(), Notify::new());
        let (artifacts, answers, memory) = Default::default();
        Ok(Self {
            settings,
            role,
            memory,
            store,
            app,
            engine,
            git,
            artifacts,
            answers,
            intake,
            metrics,
            work,
            stopping,
        })
    }

    /// Returns once the server has been stopping for its whole `shutdown_grace`.
    async fn out_of_grace(&self) {
        self.stopping.cancelled().await;
        tokio::time::sleep(self.settings.jobs.shutdown_grace).await;
    }
}

async fn answer(listener: TcpListener, router: axum::Router, service: &Service) {
    tokio::select! {
        () = connections::serve(listener, router, &service.stopping) => {}
        () = service.out_of_grace() => {}
    }
}

/// A database that has gone without closing its connections would keep the caller waiting for ever.
async fn in_time<T>(query: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(DATABASE_TIMEOUT, query).await;
    answer.context("the database does not answer")?
}
