//! Turns a database into a fixture's lines, and back.

use serde_json::Value;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Column, Connection, Row};

use super::fixture::Line;

async fn connect(url: &str) -> AnyConnection {
    sqlx::any::install_default_drivers();
    let create = if url.starts_with("sqlite:") { "?mode=rwc" } else { "" };
    AnyConnection::connect(&format!("{url}{create}")).await.unwrap()
}

/// Every migration and every row of an SQLite database.
pub async fn dump(url: &str) -> Vec<Line> {
    let mut database = connect(url).await;
    let applied = sqlx::query_as("SELECT version, lower(hex(checksum)) FROM _sqlx_migrations");
    let applied = applied.fetch_all(&mut database).await.unwrap().into_iter();
    let mut lines: Vec<_> =
        applied.map(|(version, checksum)| Line::Migration { version, checksum }).collect();
    let tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%sqlx%'";
    for table in sqlx::query_scalar::<_, String>(tables).fetch_all(&mut database).await.unwrap() {
        let select = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}")));
        let rows = select.fetch_all(&mut database).await.unwrap();
        assert!(!rows.is_empty(), "the story leaves nothing in the table {table}");
        for row in rows {
            let names = row.columns().iter().map(Column::name);
            let columns = names.filter_map(|name| Some((name.to_owned(), cell(&row, name)?)));
            lines.push(Line::Row { table: table.clone(), columns: columns.collect() });
        }
    }
    lines
}

/// `None` for NULL.
fn cell(row: &AnyRow, column: &str) -> Option<Value> {
    let Ok(text) = row.try_get::<Option<String>, _>(column) else {
        return Some(row.get::<i64, _>(column).into());
    };
    let document = serde_json::from_str(text.as_ref()?).ok().filter(Value::is_object);
    document.or(text.map(Value::from))
}

/// Fills a new database as the release left it. The migrations since are left to the service.
pub async fn load(url: &str, lines: &[Line]) {
    let (mut database, migrator) = (connect(url).await, sqlx::migrate!());
    for line in lines {
        if let Line::Migration { version, checksum } = line {
            let ours = migrator.iter().find(|it| it.version == *version).unwrap();
            assert_eq!(hex::encode(&ours.checksum), *checksum, "migration {version} was edited");
            migrator.run_to(*version, &mut database).await.unwrap();
        } else if let Line::Row { table, columns } = line {
            let names = Vec::from_iter(columns.keys().map(String::as_str)).join(", ");
            let places = Vec::from_iter((1..=columns.len()).map(|n| format!("${n}"))).join(", ");
            let sql = format!("INSERT INTO {table} ({names}) VALUES ({places})");
            let insert = sqlx::query(AssertSqlSafe(sql));
            let insert = columns.values().fold(insert, |insert, value| match value {
                Value::Number(number) => insert.bind(number.as_i64()),
                Value::String(text) => insert.bind(text.clone()),
                document => insert.bind(document.to_string()),
            });
            insert.execute(&mut database).await.unwrap();
        }
    }
    database.close().await.unwrap();
}
