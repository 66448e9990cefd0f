//! Payloads that GitHub really sent, from the optional corpus.

use serde_json::Value;
use testkit::github::{APP_ID, Event, id_of};
use testkit::tools;

use super::*;

/// Moves a payload to the stand-in's repository and pull request. All else stays as GitHub sent it.
fn readdressed(mut payload: Value, pr: &testkit::github::Pull) -> Value {
    let repo = pr.repo();
    let queue = format!("refs/heads/gh-readonly-queue/main/pr-{}-{}", pr.number(), pr.head());
    for (pointer, value) in [
        ("/repository/id", repo.id().into()),
        ("/repository/full_name", repo.name().into()),
        ("/number", pr.number().into()),
        ("/issue/number", pr.number().into()),
        ("/pull_request/number", pr.number().into()),
        ("/check_run/pull_requests/0/number", pr.number().into()),
        ("/check_suite/pull_requests/0/number", pr.number().into()),
        ("/check_run/head_sha", pr.head().into()),
        ("/check_run/app/id", APP_ID.into()),
        ("/merge_group/head_ref", queue.into()),
        ("/merge_group/head_sha", pr.head().into()),
        ("/merge_group/base_sha", repo.tip("main").into()),
    ] {
        if let Some(field) = payload.pointer_mut(pointer) {
            *field = value;
        }
    }
    payload["installation"]["id"] = repo.installation().into();
    payload
}

#[tokio::test]
#[ignore = "needs STACKGATE_TEST_DATA"]
async fn every_recorded_webhook_is_handled_or_ignored_without_an_error() {
    let folder = tools::test_data("webhooks");
    let w = repository(NETWORK_ONLY).env("STACKGATE_ATTEMPTS", "1").start().await;
    let pr = w.open([("README.md", "Hello")]).await;
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths.sort();
    assert!(!paths.is_empty());

    for path in paths {
        let file = path.file_name().unwrap().to_str().unwrap();
        let name = file.split('.').next().unwrap();
        let recorded: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        for (form, payload) in [("as sent", recorded.clone()), ("ours", readdressed(recorded, &pr))]
        {
            let guid = id_of(&format!("{file} {form}")).to_string();
            w.github.redeliver(&Event { name: name.to_owned(), guid: guid.clone(), payload });
            w.idle().await;
            let delivery = w.github.deliveries().into_iter().find(|sent| sent.event.guid == guid);
            assert!(matches!(delivery.unwrap().status, 200..300), "{file}, {form}");
            assert!(!w.logs().contains(r#""level":"ERROR""#), "{file}, {form}");
        }
    }
    assert_eq!(w.aws.executed(), [""; 0]);
    w.finish().await;
}
