use futures::TryStreamExt;
use jiff::Timestamp;
use serde_json::Value;

use super::*;

#[tokio::test]
async fn an_export_has_every_line_once_and_only_those_of_its_repository() {
    let fixture = Fixture::new().await;
    // More than one read takes, and with shared sequence numbers, as PostgreSQL may give them.
    fixture
        .execute(
            "WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < 1201)
             INSERT INTO audit SELECT 1 + n / 1201, n % 2, 'line-' || n, 1 + n / 7, n, 'a', 'b', '', '', '\"\n'
             FROM counted",
        )
        .await;
    let store = &fixture.store;
    store.name_repository(&Repo { id: 1, full_name: "acme/old".into() }).await.unwrap();
    store.name_repository(&Repo { id: 1, full_name: "acme/infra".into() }).await.unwrap();
    let known = store.audited_repositories().await.unwrap();
    let names = Vec::from_iter(known.iter().map(|it| (it.id, it.name.as_deref())));
    assert_eq!(names, [(1, Some("acme/infra")), (2, None)]);

    for (since, count) in [(0, 1200), (1001, 200)] {
        let since = Timestamp::from_millisecond(since).unwrap();
        let text: String =
            store.clone().export_audit(known[0].clone(), since).try_collect().await.unwrap();
        let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let ids = std::collections::BTreeSet::from_iter(lines.map(|line| line["id"].to_string()));
        assert_eq!((text.lines().count(), ids.len()), (count, count));
    }
}
