//! Backups, restores and moves. A backup is an SQLite file, whichever database it was taken of.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Arguments, AssertSqlSafe, ConnectOptions, Connection, Row};

use super::connection::{DatabaseLocation, MIGRATOR, claim, sqlite_url};
use super::{Store, Tx};

/// Few enough for large plans to fit in memory, and for any table's values in one statement.
const ROWS_PER_INSERT: usize = 50;

/// Writes one moment of the database at `url` to a new `file`, while servers go on using it.
pub async fn backup(url: &str, file: &Path) -> Result<()> {
    let file = std::path::absolute(file)?;
    ensure!(!file.exists(), "{} exists already: name a new file", file.display());
    let folder = file.parent().context("name a file")?;
    // Nothing has the final name until it is whole.
    let scratch = tempfile::tempdir_in(folder);
    let scratch = scratch.with_context(|| format!("writing in {}", folder.display()))?;
    let source = match DatabaseLocation::parse(url)? {
        DatabaseLocation::Sqlite(path) => path,
        DatabaseLocation::Postgres(_) => export(url, scratch.path()).await?,
    };
    let draft = snapshot(&source, scratch.path()).await?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(&file).with_context(|| format!("writing {}", file.display()))?;
    Ok(())
}

/// Fills the new or empty database at `url` from a backup, all or nothing. Returns the number of rows.
pub async fn restore(file: &Path, url: &str) -> Result<u64> {
    // An older backup is migrated on the way, and that must not change the backup itself.
    let scratch = tempfile::tempdir()?;
    let draft = snapshot(file, scratch.path()).await?;
    let source = Store::open(&sqlite_url(draft.path())?).await;
    let source = source.with_context(|| format!("reading a copy of {}", file.display()))?;
    let target = Store::open(url).await?;
    let rows = copy_tables(&tables(&source).await?, source.pool.begin().await?, &target).await;
    source.close().await;
    target.close().await;
    rows
}

/// Copies an SQLite database whose server has stopped, as [`restore`] copies a backup.
pub async fn copy(from_url: &str, to_url: &str) -> Result<u64> {
    let DatabaseLocation::Sqlite(path) = DatabaseLocation::parse(from_url)? else {
        bail!(
            "the database to copy must be SQLite: to leave PostgreSQL, back it up and restore that"
        )
    };
    ensure!(path.is_file(), "there is no database at {}", path.display());
    // What a running server stored after the copy would be lost.
    let _claim = claim(&path)?;
    restore(&path, to_url).await
}

/// A compact copy, with the write-ahead log folded in.
async fn snapshot(database: &Path, folder: &Path) -> Result<tempfile::NamedTempFile> {
    ensure!(database.is_file(), "there is no database at {}", database.display());
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    let vacuum = async {
        let options = SqliteConnectOptions::new().filename(database).read_only(true);
        let mut connection = options.connect().await?;
        let ours = sqlx::query("SELECT name FROM sqlite_master WHERE name = 'deliveries'");
        let ours = ours.fetch_optional(&mut connection).await?.is_some();
        ensure!(ours, "it is not a stackgate database");
        let vacuum = sqlx::query("VACUUM INTO $1").bind(draft.path().to_str());
        vacuum.execute(&mut connection).await?;
        anyhow::Ok(connection.close().await?)
    };
    vacuum.await.with_context(|| format!("reading {}", database.display()))?;
    Ok(draft)
}

/// Copies PostgreSQL into an SQLite file in `folder`.
async fn export(url: &str, folder: &Path) -> Result<std::path::PathBuf> {
    let source = Store::connect(DatabaseLocation::parse(url)?).await?;
    let path = folder.join("export.db");
    let target = Store::open(&sqlite_url(&path)?).await?;
    let mut from =
        source.pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    // The limit is for replicas that freeze; this transaction idles while the file is written.
    sqlx::query("SET LOCAL idle_in_transaction_session_timeout = 0").execute(&mut *from).await?;
    let versions = sqlx::query_scalar("SELECT version FROM _sqlx_migrations ORDER BY version");
    let versions: Vec<i64> = versions.fetch_all(&mut *from).await.context("reading its schema")?;
    ensure!(
        versions.into_iter().eq(MIGRATOR.iter().map(|migration| migration.version)),
        "the database is from another release of stackgate: back it up with the servers' release"
    );
    copy_tables(&tables(&target).await?, from, &target).await?;
    target.close().await;
    Ok(path)
}

/// A table's name and columns.
pub(super) struct Table {
    pub name: String,
    /// Each with its declared type.
    pub columns: Vec<(String, String)>,
}

/// Read from the schema, so that no table can be forgotten. They come in the order in which they
/// were made, which puts each after those that it refers to.
pub(super) async fn tables(sqlite: &Store) -> Result<Vec<Table>> {
    let sql = "SELECT name FROM sqlite_master
               WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name <> '_sqlx_migrations'
               ORDER BY rowid";
    let mut tables = Vec::new();
    for (name,) in sqlite.rows::<(String,)>(sql, &[]).await? {
        let sql = "SELECT name, upper(type) FROM pragma_table_info($1)";
        let columns = sqlite.rows(sql, &[&name]).await?;
        tables.push(Table { name, columns });
    }
    Ok(tables)
}

async fn copy_tables(tables: &[Table], mut from: Tx, target: &Store) -> Result<u64> {
    let mut to = target.begin().await?;
    // All that a server leaves if it was started and has had no event.
    sqlx::query("DELETE FROM chores").execute(&mut *to).await?;
    let mut rows = 0;
    for table @ Table { name, .. } in tables {
        let any = sqlx::query(AssertSqlSafe(format!("SELECT 1 FROM {} LIMIT 1", quote(name))));
        ensure!(
            any.fetch_optional(&mut *to).await?.is_none(),
            "{} is not empty (it has {name}), so nothing was copied: name a new one",
            target.location
        );
        let copied = table.copy(&mut from, &mut to).await;
        rows += copied.with_context(|| format!("copying the table {name}"))?;
    }
    to.commit().await?;
    Ok(rows)
}

impl Table {
    async fn copy(&self, from: &mut Tx, to: &mut Tx) -> Result<u64> {
        let columns: Vec<_> = self.columns.iter().map(|(name, _)| quote(name)).collect();
        let (table, columns) = (quote(&self.name), columns.join(", "));
        let select = sqlx::query(AssertSqlSafe(format!("SELECT {columns} FROM {table}")));
        let mut batches = select.fetch(&mut **from).try_chunks(ROWS_PER_INSERT);
        let mut copied = 0;
        while let Some(batch) = batches.next().await {
            let mut values = AnyArguments::default();
            let tuples = batch?.into_iter().map(|row| self.bind(&row, &mut values));
            let tuples = tuples.collect::<Result<Vec<_>>>()?.join(", ");
            let insert = AssertSqlSafe(format!("INSERT INTO {table} ({columns}) VALUES {tuples}"));
            copied += sqlx::query_with(insert, values).execute(&mut **to).await?.rows_affected();
        }
        Ok(copied)
    }

    /// Adds a row to `values`, and returns its placeholders.
    fn bind(&self, row: &AnyRow, values: &mut AnyArguments) -> Result<String> {
        let mut placeholders = Vec::new();
        for (index, (name, kind)) in self.columns.iter().enumerate() {
            let added = match kind.as_str() {
                "TEXT" => values.add(row.try_get::<Option<String>, _>(index)?),
                "BIGINT" => values.add(row.try_get::<Option<i64>, _>(index)?),
                _ => bail!("the column {name} is {kind}, and only TEXT and BIGINT are portable"),
            };
            added.map_err(anyhow::Error::from_boxed)?;
            placeholders.push(format!("${}", values.len()));
        }
        Ok(format!("({})", placeholders.join(", ")))
    }
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
