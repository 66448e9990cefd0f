use sqlx::{AssertSqlSafe, Row};
use testkit::postgres::{Postgres, database_url};

use super::*;
use crate::store::transfer::{Table, tables};

/// The schema's tables, whoever added them.
async fn schema() -> Vec<Table> {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}/schema.db", folder.path().display());
    tables(&Store::open(&url).await.unwrap()).await.unwrap()
}

/// More rows than one statement takes, with values that a careless copy would change.
async fn fill(store: &Store, schema: &[Table]) {
    for Table { name, columns } in schema {
        let row = |n: i64| {
            let values = columns.iter().map(|(_, kind)| match kind.as_str() {
                "BIGINT" => ((1 << 60) + n).to_string(),
                _ => format!("'{n:03} it''s \"é\" \\ $1\n'"),
            });
            format!("({})", values.collect::<Vec<_>>().join(", "))
        };
        let rows: Vec<_> = (0..60).map(row).collect();
        let insert = AssertSqlSafe(format!("INSERT INTO {name} VALUES {}", rows.join(", ")));
        sqlx::query(insert).execute(&store.writer).await.unwrap();
    }
    store.enqueue(&[job("with nulls", "one", Class::Plan)]).await.unwrap();
}

async fn contents(store: &Store, schema: &[Table]) -> Vec<(String, Vec<Option<String>>)> {
    let mut contents = Vec::new();
    for Table { name, columns } in schema {
        let texts: Vec<_> = columns.iter().map(|(it, _)| format!("CAST({it} AS TEXT)")).collect();
        let select = AssertSqlSafe(format!("SELECT {} FROM {name}", texts.join(", ")));
        for row in sqlx::query(select).fetch_all(&store.pool).await.unwrap() {
            contents.push((name.clone(), (0..columns.len()).map(|index| row.get(index)).collect()));
        }
    }
    contents.sort();
    contents
}

#[tokio::test]
async fn a_backup_of_an_open_database_restores_every_row() {
    let (db, schema) = (Fixture::new().await, schema().await);
    fill(&db.store, &schema).await;
    let file = db.folder.path().join("backup.db");
    backup(&db.url, &file).await.unwrap();
    let bytes = std::fs::read(&file).unwrap();

    let elsewhere = tempfile::tempdir().unwrap();
    let url = database_url(elsewhere.path()).await;
    assert_eq!(restore(&file, &url).await.unwrap(), 60 * schema.len() as u64 + 2);
    let restored = Store::open(&url).await.unwrap();
    assert_eq!(contents(&restored, &schema).await, contents(&db.store, &schema).await);
    assert!(std::fs::read(&file).unwrap() == bytes, "the restore changed the backup");
}

#[tokio::test]
async fn sqlite_is_copied_whole_into_postgres_once_its_server_has_stopped() {
    let (folder, schema) = (tempfile::tempdir().unwrap(), schema().await);
    let from = format!("sqlite://{}/stackgate.db", folder.path().display());
    let to = Postgres::shared().await.database().await;
    let source = Store::open(&from).await.unwrap();
    fill(&source, &schema).await;
    let expected = contents(&source, &schema).await;
    let message = copy(&from, &to).await.unwrap_err().to_string();
    assert!(message.contains("another stackgate is using"), "{message}");

    source.close().await;
    drop(source);
    copy(&from, &to).await.unwrap();
    let message = copy(&from, &to).await.unwrap_err().to_string();
    assert!(message.contains("is not empty"), "{message}");
    assert_eq!(contents(&Store::open(&to).await.unwrap(), &schema).await, expected);
}

#[tokio::test]
async fn nothing_is_overwritten_and_no_other_file_passes_for_a_backup() {
    let db = Fixture::new().await;
    let file = db.folder.path().join("notes.txt");
    let target = format!("sqlite://{}/new.db", db.folder.path().display());
    for (text, expected) in [("", "not a stackgate database"), ("notes", "not a database")] {
        std::fs::write(&file, text.repeat(200)).unwrap();
        let message = backup(&db.url, &file).await.unwrap_err().to_string();
        assert!(message.contains("exists already"), "{message}");
        let message = format!("{:#}", restore(&file, &target).await.unwrap_err());
        assert!(message.contains(expected), "{message}");
        assert_eq!(std::fs::read_to_string(&file).unwrap(), text.repeat(200));
    }
}
