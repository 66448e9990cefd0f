//! Opening the database.

use std::fs::{File, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use derive_more::Display;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Any, AnyConnection, AnyPool, Connection, Executor, Transaction};
use tokio::sync::watch;

pub(super) static MIGRATOR: Migrator = sqlx::migrate!();

/// `FULL`, because a 202 promises that the event survives a power cut.
const SQLITE_SESSION: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA busy_timeout = 10000";

/// A replica that freezes inside a transaction would otherwise keep its job's row locked for ever.
const POSTGRES_SESSION: &str = "SET idle_in_transaction_session_timeout = '15s';
    SET client_min_messages = warning";

/// A transaction on either database.
pub type Tx = Transaction<'static, Any>;

/// The connections to the database. It is cheap to clone.
#[derive(Clone)]
pub struct Store {
    /// The connections for reads.
    pub(super) pool: AnyPool,
    /// On SQLite a single connection, so that writers queue here in order. SQLite's own way is to
    /// sleep and try again, which makes some wait long.
    pub(super) writer: AnyPool,
    pub(super) location: Arc<DatabaseLocation>,
    pub(super) cancelled: watch::Sender<()>,
    /// Held for as long as the server runs.
    _claim: Option<Arc<File>>,
}

/// Which database a URL names.
#[derive(Display)]
pub(super) enum DatabaseLocation {
    #[display("the database {}", _0.display())]
    Sqlite(PathBuf),
    #[display("the PostgreSQL database")]
    Postgres(String),
}

impl DatabaseLocation {
    /// No message repeats the URL, which may hold a password.
    pub(super) fn parse(url: &str) -> Result<Self> {
        match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(url.to_owned())),
            Some(("sqlite", rest)) if rest.contains(":memory:") || rest.contains("mode=memory") => {
                bail!("a database in memory would lose accepted events: name a file")
            }
            Some(("sqlite", _)) => {
                let options: SqliteConnectOptions = url.parse().context("in the database URL")?;
                Ok(Self::Sqlite(std::path::absolute(options.get_filename())?))
            }
            _ => bail!("the database URL must start with `sqlite://` or `postgres://`"),
        }
    }

    async fn connect(&self, connections: u32) -> Result<AnyPool> {
        sqlx::any::install_default_drivers();
        let (url, session) = match self {
            Self::Sqlite(path) => (sqlite_url(path)?, SQLITE_SESSION),
            Self::Postgres(url) => (url.clone(), POSTGRES_SESSION),
        };
        let pool = AnyPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(Duration::from_secs(8))
            .test_before_acquire(matches!(self, Self::Postgres(_)))
            .after_connect(move |connection, _| {
                Box::pin(async move { connection.execute(session).await.map(drop) })
            });
        // The pool retries in silence and reports only a timeout; one connection gives the cause.
        let opening = || format!("opening {self}");
        let mut first = AnyConnection::connect(&url).await.with_context(opening)?;
        first.execute(session).await.with_context(opening)?;
        first.close().await?;
        pool.connect(&url).await.with_context(opening)
    }
}

impl Store {
    /// Creates the database or brings its schema up to date. An SQLite file is this process's alone
    /// until the last clone is dropped.
    pub async fn open(url: &str) -> Result<Self> {
        let location = DatabaseLocation::parse(url)?;
        let claim = match &location {
            DatabaseLocation::Sqlite(path) => {
                private_file(path)?;
                Some(Arc::new(claim(path)?))
            }
            DatabaseLocation::Postgres(_) => None,
        };
        let store = Self { _claim: claim, ..Self::connect(location).await? };
        store.migrate().await?;
        Ok(store)
    }

    /// Opens a database that a server of this release has set up, and may be using.
    pub async fn open_beside_server(url: &str) -> Result<Self> {
        let location = DatabaseLocation::parse(url)?;
        if let DatabaseLocation::Sqlite(path) = &location {
            ensure!(path.is_file(), "there is no database at {}", path.display());
        }
        let store = Self::connect(location).await?;
        let versions =
            store.rows("SELECT version FROM _sqlx_migrations ORDER BY version", &[]).await;
        let versions: Vec<(i64,)> =
            versions.with_context(|| format!("{} is not stackgate's", store.location))?;
        ensure!(
            versions.into_iter().eq(MIGRATOR.iter().map(|migration| (migration.version,))),
            "{} is from another release of stackgate: use the server's own release",
            store.location
        );
        Ok(store)
    }

    /// Leaves the schema alone.
    pub(super) async fn connect(location: DatabaseLocation) -> Result<Self> {
        let (pool, writer) = match location {
            DatabaseLocation::Sqlite(_) => (location.connect(4).await?, location.connect(1).await?),
            DatabaseLocation::Postgres(_) => {
                let pool = location.connect(10).await?;
                (pool.clone(), pool)
            }
        };
        let (location, cancelled) = (Arc::new(location), watch::Sender::new(()));
        Ok(Self { pool, writer, location, cancelled, _claim: None })
    }

    async fn migrate(&self) -> Result<()> {
        let location = &self.location;
        match MIGRATOR.run(&self.writer).await {
            Err(MigrateError::VersionMissing(version)) => bail!(
                "{location} is from a newer release of stackgate (it has migration {version}): \
                 run that release, or restore a backup from before the upgrade"
            ),
            result => result.with_context(|| format!("migrating {location}")),
        }
    }

    /// Begins a transaction for writes. SQLite has one writer: open no second transaction inside
    /// this one, and wait for nothing but the database.
    pub(super) async fn begin(&self) -> Result<Tx> {
        Ok(match *self.location {
            DatabaseLocation::Sqlite(_) => self.writer.begin_with("BEGIN IMMEDIATE").await?,
            DatabaseLocation::Postgres(_) => self.writer.begin().await?,
        })
    }

    /// Milliseconds since the epoch by the database's clock, on which all replicas agree.
    pub async fn now(&self) -> Result<i64> {
        self.row("SELECT {now}", &[]).await.map(|(now,)| now)
    }

    /// Lets SQLite fold its log into the file.
    pub async fn close(&self) {
        self.pool.close().await;
        self.writer.close().await;
    }
}

pub(super) fn sqlite_url(path: &Path) -> Result<String> {
    let url = url::Url::from_file_path(path).ok().context("the database's path is not valid")?;
    Ok(format!("sqlite://{}", url.path()))
}

/// Creates `path` if need be, for its owner's eyes only.
fn private_file(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.create(true).append(true).open(path);
    file.with_context(|| format!("opening {} for writing", path.display()))
}

/// The lock is on a file of its own, since SQLite locks the database. It ends with the process.
pub(super) fn claim(database: &Path) -> Result<File> {
    let file = private_file(&database.canonicalize()?.with_added_extension("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!(
            "another stackgate is using {}: stop it first (several servers need PostgreSQL)",
            database.display()
        ),
        Err(TryLockError::Error(error)) => {
            Err(error).with_context(|| format!("locking {}", database.display()))
        }
    }
}
