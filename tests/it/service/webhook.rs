use testkit::faults::{Fault, Side, When};
use testkit::github::Webhooks;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

#[tokio::test]
async fn only_a_signed_readable_event_of_a_listed_repository_starts_a_job() {
    let w = world(1).env("STACKGATE_GITHUB_PREVIOUS_WEBHOOK_SECRET", "old").start().await;
    w.github.set_webhooks(Webhooks::Held);
    w.github.repo("stranger/infra", components(1)).open(change(0, "second"));
    let foreign = Hook::of(&w, &last_event(&w, "pull_request"));
    let pull = w.repo.open(change(0, "second"));
    let hook = Hook::of(&w, &last_event(&w, "pull_request"));
    let with = |body: &[u8]| Hook { body: body.to_vec(), ..hook.clone() };

    for (case, hook, answer) in [
        ("unsigned", Hook { secret: None, ..hook.clone() }, "401 unsigned"),
        ("another secret", Hook { secret: Some("guess".into()), ..hook.clone() }, "401 unsigned"),
        ("no id", Hook { delivery: String::new(), ..hook.clone() }, "400 malformed"),
        ("cut short", with(&hook.body[..100]), "400 malformed"),
        ("not text", with(&[0xff; 8]), "400 malformed"),
        ("nested", with(&[b'['; 100_000]), "400 malformed"),
        ("unknown", Hook { event: "sponsorship".into(), ..hook.clone() }, "202 ignored"),
        ("not listed", foreign, "202 unlisted"),
    ] {
        let answered = hook.send(&w.service()).await;
        assert!(answered.starts_with(answer), "{case}: {answered}");
    }
    w.idle().await;
    assert_eq!(w.github.tokens(), Vec::<String>::new(), "a job ran");

    // A form, above axum's usual limit, signed with the secret that is being retired.
    let json = String::from_utf8(hook.body.clone()).unwrap() + &" ".repeat(3 << 20);
    let form =
        url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", &json).finish();
    let rotated = Hook { secret: Some("old".into()), ..with(form.as_bytes()) };
    assert_eq!(rotated.send(&w.service()).await, "202 queued");
    assert_eq!(hook.send(&w.service()).await, "202 duplicate");
    succeeds(&pull, "stackgate/plan").await;
    w.finish().await;
}

#[tokio::test]
async fn a_body_that_is_too_large_is_refused_before_it_is_read() {
    let w = world(1).start().await;
    let mut stream = tokio::net::TcpStream::connect(w.service().address()).await.unwrap();
    let head = "POST /webhook HTTP/1.1\r\nhost: localhost\r\nx-hub-signature-256: sha256=00\r\n\
                content-length: 26214401\r\n\r\n";
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut answer = [0; 12];
    stream.read_exact(&mut answer).await.unwrap();
    assert_eq!(&answer, b"HTTP/1.1 413");
}

#[tokio::test]
async fn a_command_is_obeyed_once_under_any_delivery_id() {
    let w = world(1).start().await;
    let pr = w.open([("README", "text")]).await;
    w.github.set_webhooks(Webhooks::Held);
    pr.now().says("author", "/help");
    let hook = Hook::of(&w, &last_event(&w, "issue_comment"));
    assert_eq!(hook.clone().send(&w.service()).await, "202 queued");
    let replayed = Hook { delivery: "another".into(), ..hook };
    assert_eq!(replayed.send(&w.service()).await, "202 duplicate");
    w.finish().await;
    assert_eq!(pr.replies().len(), 1);
}

#[tokio::test]
async fn an_accepted_event_survives_a_kill() {
    let w = world(1).start().await;
    let held = w.faults.add(When::any().on(Side::GitHub), Fault::HoldBefore);
    let pull = w.repo.open(change(0, "second"));
    w.github.webhooks_sent().await;
    assert!(w.github.deliveries().iter().all(|delivery| delivery.status == 202));
    w.service().kill();
    held.discard();

    w.start_service().await;
    succeeds(&pull, "stackgate/plan").await;
    w.finish().await;
}

#[tokio::test]
#[ignore = "needs STACKGATE_TEST_DATA"]
async fn every_example_payload_is_queued_or_ignored() {
    let folder = testkit::tools::test_data("webhooks");
    let w = world(1).env("STACKGATE_REPOSITORIES", "*/*").start().await;
    let mut queued = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let file = entry.file_name().into_string().unwrap();
        let Some(name) = file.strip_suffix(".json") else { continue };
        // Several examples have none, and every delivery to an App does.
        let mut payload: Value =
            serde_json::from_slice(&std::fs::read(entry.path()).unwrap()).unwrap();
        payload["installation"] = serde_json::json!({"id": 1});
        let hook = Hook {
            event: name.split('.').next().unwrap().to_owned(),
            delivery: name.to_owned(),
            body: payload.to_string().into_bytes(),
            secret: Some(w.github.webhook_secret()),
        };
        match hook.send(&w.service()).await.as_str() {
            "202 queued" => queued.push(name.to_owned()),
            answer => assert_eq!(answer, "202 ignored", "{file}"),
        }
    }
    for name in ["pull_request.opened", "pull_request.synchronize", "merge_group.checks_requested"]
    {
        assert!(queued.iter().any(|it| it == name), "{name} is not among {queued:?}");
    }
    assert!(!queued.iter().any(|it| it == "pull_request.labeled"));
}
