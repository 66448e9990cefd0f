//! A real PostgreSQL on loopback, with a database for each test.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use tokio::sync::OnceCell;

use crate::background::{Cleanup, free_port};
use crate::tools;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// A new database: a SQLite file in `folder`, or PostgreSQL under `STACKGATE_TEST_DATABASE=postgres`.
pub async fn database_url(folder: &Path) -> String {
    if std::env::var("STACKGATE_TEST_DATABASE").is_ok_and(|kind| kind == "postgres") {
        Postgres::shared().await.database().await
    } else {
        format!("sqlite://{}", folder.join("stackgate.db").display())
    }
}

pub struct Postgres {
    cluster: Cluster,
    databases: AtomicUsize,
    _cleanup: Cleanup,
}

impl Postgres {
    /// The server that the tests of this process share. Don't stop it.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Postgres> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await
    }

    /// A server of the caller's own, which ends when it is dropped.
    pub async fn start() -> Self {
        let cluster = Cluster::new().expect("preparing PostgreSQL's folder");
        let script = r#""$1/pg_ctl" stop -D data -m immediate; rm -rf "$2""#;
        let paths = [cluster.programs.as_os_str(), cluster.folder.as_os_str()];
        let cleanup = Cleanup::new(cluster.command(Path::new("sh")), script, &paths);
        let _cleanup = cleanup.expect("arranging PostgreSQL's end");
        let options = "-D data -U postgres --auth=trust --no-sync --encoding=UTF8 --locale=C";
        cluster.run("initdb", options.split(' ')).await.expect("creating a cluster");
        let server = Self { cluster, databases: AtomicUsize::new(0), _cleanup };
        server.resume().await;
        server
    }

    /// Creates an empty database and gives its URL.
    pub async fn database(&self) -> String {
        let name = format!("test{}", self.databases.fetch_add(1, Ordering::Relaxed));
        let port = self.cluster.port;
        let options = format!("-h 127.0.0.1 -p {port} -U postgres {name}");
        self.cluster.run("createdb", options.split(' ')).await.expect("creating a database");
        format!("postgres://postgres@127.0.0.1:{port}/{name}")
    }

    /// Drops every connection and stops. The data stays.
    pub async fn stop(&self) {
        let options = ["stop", "-D", "data", "-m", "fast"];
        self.cluster.run("pg_ctl", options).await.expect("stopping PostgreSQL");
    }

    /// Starts again on the same port.
    pub async fn resume(&self) {
        let port = self.cluster.port;
        let settings = format!("-h 127.0.0.1 -p {port} -k '' -N 300 -c fsync=off");
        let options = ["start", "-D", "data", "-l", "log", "-o", &settings];
        self.cluster.run("pg_ctl", options).await.expect("starting PostgreSQL");
    }

    pub async fn restart(&self) {
        self.stop().await;
        self.resume().await;
    }
}

struct Cluster {
    programs: PathBuf,
    folder: PathBuf,
    port: u16,
    as_root: bool,
}

impl Cluster {
    fn new() -> Result<Self> {
        let programs = tools::postgres()?.canonicalize()?;
        let folder = tempfile::Builder::new().prefix("stackgate-postgres-").tempdir()?.keep();
        let as_root = folder.metadata()?.uid() == 0;
        if as_root {
            chown(&folder, Some(NOBODY), Some(NOBODY))?;
        }
        Ok(Self { programs, folder, port: free_port(), as_root })
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder);
        if self.as_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    async fn run(&self, program: &str, options: impl IntoIterator<Item = &str>) -> Result<()> {
        let mut command = tokio::process::Command::from(self.command(&self.programs.join(program)));
        let output = command.args(options).output().await?;
        let log = || std::fs::read_to_string(self.folder.join("log")).unwrap_or_default();
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{program} failed: {errors}{}", log());
        Ok(())
    }
}
