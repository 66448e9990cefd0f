use sha2::{Digest, Sha256};

use super::*;
use crate::store::connection::MIGRATOR;

async fn refusal(url: &str) -> String {
    format!("{:#}", Store::open(url).await.err().expect("it opened"))
}

/// A database refuses a migration that differs from the one it ran, so an edit would stop every
/// installation at its next upgrade. Add a file, and a line here.
#[test]
fn released_migrations_are_never_edited() {
    let sum = |sql: &str| hex::encode(&Sha256::digest(sql)[..8]);
    let sums: Vec<_> = MIGRATOR.iter().map(|it| (it.version, sum(it.sql.as_str()))).collect();
    let released = [
        (1, "63eb723e42152158"),
        (2, "a0c393e312208993"),
        (3, "611f4ff8c1cb7bc1"),
        (4, "113edc5845c4f874"),
        (5, "b50528ae067649ae"),
        (6, "921c3bab12d26327"),
        (7, "03cf4ea575b4b529"),
        (8, "794cef0345ac574f"),
    ];
    assert_eq!(sums, released.map(|(version, sum)| (version, sum.to_owned())));
}

#[tokio::test]
async fn a_database_from_a_newer_release_is_refused() {
    let db = Fixture::new().await;
    db.execute("UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1").await;
    let Fixture { store, url, folder: _folder } = db;
    store.close().await;
    drop(store);
    let message = refusal(&url).await;
    assert!(message.contains("is from a newer release of stackgate"), "{message}");
}

#[tokio::test]
async fn an_sqlite_file_has_one_server_whatever_it_is_called() {
    let folder = tempfile::tempdir().unwrap();
    let [url, alias] =
        ["a b.db", "link.db"].map(|name| format!("sqlite://{}/{name}", folder.path().display()));
    let first = Store::open(&url).await.unwrap();
    std::os::unix::fs::symlink("a b.db", folder.path().join("link.db")).unwrap();
    for url in [&url, &alias] {
        let message = refusal(url).await;
        assert!(message.contains("another stackgate is using"), "{message}");
    }
    let durable = sqlx::query_scalar::<_, i64>("PRAGMA synchronous").fetch_one(&first.writer);
    assert_eq!(durable.await.unwrap(), 2, "a commit must reach the disk");
}

#[tokio::test]
async fn a_bad_url_is_explained_and_never_repeated() {
    for (url, expected) in [
        ("mysql://user:hunter2@127.0.0.1/db", "must start with `sqlite://` or `postgres://`"),
        ("stackgate.db", "must start with `sqlite://` or `postgres://`"),
        ("postgres://user:hunter2@127.0.0.1:port/db", "invalid port number"),
        ("sqlite::memory:", "would lose accepted events"),
        ("sqlite://no/such/folder/stackgate.db", "no/such/folder/stackgate.db for writing"),
    ] {
        let message = refusal(url).await;
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
}
