//! Slow clients, a database that takes no writes, and events that change nothing.

use std::time::Duration;

use futures::future::join_all;
use testkit::faults::{Fault, When};
use testkit::github::Verdict;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;
use crate::review::sign_in::{get, session};

#[tokio::test]
async fn clients_that_stall_and_a_github_that_hangs_are_given_up_and_hold_up_no_webhook() {
    let w = world(1).sign_in().start().await;
    let reader = session(&w, "reader").await;
    let head = "POST /webhook HTTP/1.1\r\nhost: localhost\r\nx-hub-signature-256: sha256=00\r\n";
    let large = format!("{head}content-length: 2000000\r\n\r\n");
    let mut stalled = Vec::new();
    for (sent, answer) in [
        ("", ""),
        (head, ""),
        (&large, "HTTP/1.1 400"),
        (&large, "HTTP/1.1 400"),
        ("GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n", "HTTP/1.1 200"),
    ] {
        let mut stream = TcpStream::connect(w.service().address()).await.unwrap();
        stream.write_all(sent.as_bytes()).await.unwrap();
        stalled.push((stream, answer));
    }
    assert_eq!(hook_of(&w, 2 << 20).send(&w.service()).await, "202 ignored");
    let late = w.service().metric(r#"stackgate_webhooks_total{result="malformed"}"#).await;
    assert_eq!(late.unwrap_or_default(), 0., "it waited for the stalled ones to be given up");

    // Four bodies that lack their ends are more than may be held, and a small one still gets in.
    let most = format!("{head}content-length: {}\r\n\r\n{}", 25 << 20, " ".repeat(20 << 20));
    let unfinished = join_all([(); 4].map(async |()| {
        let mut stream = TcpStream::connect(w.service().address()).await.unwrap();
        (stream.write_all(most.as_bytes()).await, stream)
    }));
    let _unfinished = unfinished.await;
    let refused = async || w.service().metric(r#"stackgate_webhooks_total{result="busy"}"#).await;
    until("one is refused", async || refused().await >= Some(1.)).await;
    assert_eq!(hook_of(&w, 100 << 10).send(&w.service()).await, "202 ignored");

    w.faults.add(When::named("repos/get-collaborator-permission-level"), Fault::Hang);
    let page = get(&format!("{}/repos/acme/infra", w.url()), &reader).await;
    assert_eq!(page.status(), 503);
    assert!(page.text().await.unwrap().contains("Try again") && w.logs().contains("took too long"));

    for (mut stream, answer) in stalled {
        let mut text = String::new();
        let closed =
            tokio::time::timeout(Duration::from_secs(60), stream.read_to_string(&mut text));
        closed.await.expect("the server closes the connection").unwrap();
        assert!(text.starts_with(answer), "{text}");
    }
}

/// A signed event of no interest, padded to about that size.
fn hook_of(w: &World, bytes: usize) -> Hook {
    let (body, secret) = (format!("{{}}{}", " ".repeat(bytes)), w.github.webhook_secret());
    Hook {
        event: "sponsorship".into(),
        delivery: "any".into(),
        body: body.into(),
        secret: Some(secret),
    }
}

#[tokio::test]
async fn the_server_is_ready_only_while_it_can_store_an_event() {
    let w = world(1).start().await;
    sqlx::any::install_default_drivers();
    let database = sqlx::AnyPool::connect(w.database_url()).await.unwrap();
    for (change, status) in [
        ("SELECT 1", 200),
        ("ALTER TABLE deliveries RENAME TO elsewhere", 503),
        ("ALTER TABLE elsewhere RENAME TO deliveries", 200),
    ] {
        sqlx::query(change).execute(&database).await.unwrap();
        assert_eq!(w.service().get("/readyz").await.unwrap().0, status, "{change}");
    }
    let left = sqlx::query("SELECT id FROM jobs UNION ALL SELECT id FROM deliveries");
    assert_eq!(left.fetch_all(&database).await.unwrap().len(), 0);
}

#[tokio::test]
async fn a_review_that_changes_nothing_costs_no_write_but_a_status_of_anothers_is_replaced() {
    let w = world(1).start().await;
    let pr = w.open(change(0, "second")).await;
    let writes = || {
        let requests = w.github.requests().into_iter();
        requests.filter(|it| it.method != "GET" && it.path.starts_with("/repos/")).count()
    };
    let before = writes();
    for verdict in [Verdict::Approved, Verdict::ChangesRequested] {
        pr.review("stranger", verdict).await;
    }
    assert_eq!(writes(), before);

    // A workflow of the repository's own can set any status.
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).user_agent("test");
    let route = format!("{}/repos/acme/infra/statuses/{}", w.github.api_url(), pr.head());
    let request =
        client.build().unwrap().post(route).bearer_auth(w.repo.actions_token(&["statuses"]));
    let green = serde_json::json!({"context": "stackgate/apply", "state": "success"});
    request.json(&green).send().await.unwrap().error_for_status().unwrap();
    pr.review("stranger", Verdict::Approved).await;
    assert_eq!((state(&pr, "stackgate/apply").as_str(), writes()), ("pending", before + 2));
    w.finish().await;
}
