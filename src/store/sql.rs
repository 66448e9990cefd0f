//! Making and running statements.

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Any, AssertSqlSafe, FromRow, SqlSafeStr};

use super::Store;
use super::connection::DatabaseLocation;

/// SQL with its values bound.
pub type Statement = sqlx::query::Query<'static, Any, AnyArguments>;

/// What stands for `$1`, `$2` and so on.
pub type SqlBindings<'a> = &'a [&'a dyn Bind];

/// Something that fills a statement's next placeholder, or its next few.
pub trait Bind: Sync {
    fn bind(&self, statement: Statement) -> Statement;
}

impl Bind for i64 {
    fn bind(&self, statement: Statement) -> Statement {
        statement.bind(*self)
    }
}

impl Bind for &str {
    fn bind(&self, statement: Statement) -> Statement {
        statement.bind(*self)
    }
}

impl Bind for String {
    fn bind(&self, statement: Statement) -> Statement {
        statement.bind(self.as_str())
    }
}

/// Fills the statement's next placeholders.
pub fn bind(statement: Statement, values: SqlBindings) -> Statement {
    values.iter().fold(statement, |statement, value| value.bind(statement))
}

/// Reads rows as tuples, or as structs.
pub fn decode<T: for<'r> FromRow<'r, AnyRow>>(rows: Vec<AnyRow>) -> Result<Vec<T>> {
    rows.iter().map(|row| Ok(T::from_row(row)?)).collect()
}

impl Store {
    /// Binds the values, and puts the database's clock wherever `sql` says `{now}`.
    pub(super) fn statement(&self, sql: impl SqlSafeStr, values: SqlBindings) -> Statement {
        let now = match *self.location {
            DatabaseLocation::Sqlite(_) => "CAST(unixepoch('subsec') * 1000 AS BIGINT)",
            DatabaseLocation::Postgres(_) => {
                "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)"
            }
        };
        bind(sqlx::query(AssertSqlSafe(sql.into_sql_str().as_str().replace("{now}", now))), values)
    }

    /// Runs a write that needs no permit. Returns the number of rows that it changed.
    pub(super) async fn run(&self, sql: &'static str, values: SqlBindings<'_>) -> Result<u64> {
        Ok(self.statement(sql, values).execute(&self.writer).await?.rows_affected())
    }

    /// Runs a read.
    pub(super) async fn rows<T>(
        &self,
        sql: impl SqlSafeStr,
        values: SqlBindings<'_>,
    ) -> Result<Vec<T>>
    where
        T: for<'r> FromRow<'r, AnyRow>,
    {
        decode(self.statement(sql, values).fetch_all(&self.pool).await?)
    }

    /// Runs a read that always gives one row.
    pub(super) async fn row<T>(&self, sql: &'static str, values: SqlBindings<'_>) -> Result<T>
    where
        T: for<'r> FromRow<'r, AnyRow>,
    {
        Ok(T::from_row(&self.statement(sql, values).fetch_one(&self.pool).await?)?)
    }

    /// Runs a read of one column of JSON.
    pub(super) async fn json<T>(&self, sql: &'static str, values: SqlBindings<'_>) -> Result<Vec<T>>
    where
        T: DeserializeOwned,
    {
        let rows: Vec<(String,)> = self.rows(sql, values).await?;
        rows.iter()
            .map(|(row,)| serde_json::from_str(row).context("reading a stored row"))
            .collect()
    }
}
