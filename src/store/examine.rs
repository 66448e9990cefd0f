//! Testing a database without making or changing it.

use anyhow::{Context, Result, ensure};

use super::Store;
use super::connection::{DatabaseLocation, MIGRATOR};

impl Store {
    /// Says how the server will find the database, or why it could not use it.
    pub async fn examine(url: &str) -> Result<String> {
        let location = DatabaseLocation::parse(url)?;
        if let DatabaseLocation::Sqlite(path) = &location {
            // SQLite keeps its log beside the file.
            let folder = path.parent().unwrap_or(path);
            tempfile::tempfile_in(folder)
                .with_context(|| format!("writing in {}", folder.display()))?;
            if !path.exists() {
                return Ok(format!("{location} will be created"));
            }
        }
        let store = Self::connect(DatabaseLocation::parse(url)?).await?;
        let tables = match location {
            DatabaseLocation::Sqlite(_) => {
                "SELECT 1 FROM sqlite_master WHERE name = '_sqlx_migrations'"
            }
            DatabaseLocation::Postgres(_) => {
                "SELECT 1 WHERE to_regclass('_sqlx_migrations') IS NOT NULL"
            }
        };
        if sqlx::query(tables).fetch_optional(&store.pool).await?.is_none() {
            return Ok(format!("{location} is empty, and will be set up"));
        }
        let versions: Vec<(i64,)> = store.rows("SELECT version FROM _sqlx_migrations", &[]).await?;
        store.close().await;
        ensure!(
            versions.iter().all(|(version,)| MIGRATOR.version_exists(*version)),
            "{location} is from a newer release of stackgate"
        );
        Ok(format!("{location} answers"))
    }
}
