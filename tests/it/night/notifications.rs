use base64::Engine as _;
use hmac::{Hmac, KeyInit, Mac};
use itertools::Itertools;
use testkit::receiver::{Mood, Received, Receiver, SECRET_PATH};
use testkit::world::until;

use super::*;

const KEY: &str = "the-key-that-signs-webhooks";

fn is_signed(Received { headers, body, .. }: &Received) -> bool {
    let [id, time, signature] = ["id", "timestamp", "signature"]
        .map(|it| headers[format!("webhook-{it}")].to_str().unwrap());
    let mac = Hmac::<sha2::Sha256>::new_from_slice(KEY.as_bytes()).unwrap();
    let mac = mac.chain_update(format!("{id}.{time}.{body}")).finalize().into_bytes();
    signature == format!("v1,{}", base64::engine::general_purpose::STANDARD.encode(mac))
}

async fn all_sent(w: &World) {
    let is_sent = async || w.service().metric("stackgate_notifications_unsent").await == Some(0.0);
    until("every notification is sent", is_sent).await;
}

#[tokio::test]
async fn no_receiver_holds_up_an_apply_and_no_notification_is_lost_to_one_or_to_a_kill() {
    let (slack, hook) =
        (Receiver::start(Mood::Hanging).await, Receiver::start(Mood::Failing(503)).await);
    let w = started("approvals: 0, emergency: '@maintainer'", |it| {
        it.env("STACKGATE_NOTIFY_SLACK_URL", &slack.url)
            .env("STACKGATE_NOTIFY_SLACK_EVENTS", "Emergency, failed")
            .env("STACKGATE_NOTIFY_WEBHOOK_URL", &hook.url)
            .env("STACKGATE_NOTIFY_WEBHOOK_SECRET", KEY)
            .env("STACKGATE_LOG", "trace")
    })
    .await;
    let pr = w.open(app("two")).await;
    let reply = pr.says("maintainer", &emergency(&pr, "<!channel> is *down*")).await;
    assert_says(&reply, "Applied `app`.");
    hook.wait_for(Mood::Failing(503), 1).await;
    hook.set_mood(Mood::Redirecting);
    pr.push(app("three")).await;
    w.aws.fail_execution("app", "Topic", "Limit exceeded");
    assert_says(&pr.says("author", "/apply").await, "Limit exceeded");

    slack.wait_for(Mood::Hanging, 1).await;
    hook.wait_for(Mood::Redirecting, 1).await;
    w.service().kill();
    slack.set_mood(Mood::Throttling(1));
    hook.set_mood(Mood::Accepting);
    w.start_service().await;
    let throttled = slack.wait_for(Mood::Throttling(1), 2).await;
    assert!((throttled[1].at - throttled[0].at).as_millis() >= 990, "`Retry-After` was not heeded");
    slack.set_mood(Mood::Accepting);
    all_sent(&w).await;

    let sent = hook.received(Mood::Accepting);
    assert!(
        sent.iter()
            .all(|it| is_signed(it) && it.headers["webhook-id"] == it.json["id"].as_str().unwrap())
    );
    let by_type = |it: &Received| it.json["type"].as_str().unwrap().to_owned();
    let [applied, declared, failed] = &sent.into_iter().sorted_by_key(by_type).collect_vec()[..]
    else {
        panic!("{:#?}", hook.received(Mood::Accepting))
    };
    assert_eq!([applied, declared, failed].map(by_type), ["applied", "emergency", "failed"]);
    assert_eq!(declared.body, hook.received(Mood::Failing(503))[0].body);
    assert_eq!(
        [&declared.json["actor"], &declared.json["reason"]],
        ["maintainer", "<!channel> is *down*"]
    );
    assert_eq!(
        [&failed.json["members"][0]["status"], &failed.json["members"][0]["stack"]["name"]],
        ["failed", "app"]
    );

    let messages = slack.received(Mood::Accepting);
    let titles = messages.iter().map(|it| &it.json["text"]).collect_vec();
    assert_eq!(titles, ["Emergency apply in acme/infra#1", "Failed in acme/infra#1"]);
    assert_says(&messages[0].body, "Reason: &lt;!channel&gt; is *down*");
    assert_says(&messages[1].body, "Limit exceeded");
    assert_says(&messages[1].body, failed.json["id"].as_str().unwrap());
    let kept = w.logs() + &stored(&w);
    assert!(!kept.contains(SECRET_PATH) && !kept.contains(KEY));
    w.finish().await;
}

#[tokio::test]
async fn drift_is_told_once_until_it_changes_or_comes_back() {
    let hook = Receiver::start(Mood::Accepting).await;
    let w = world(files(""))
        .env("STACKGATE_NOTIFY_WEBHOOK_URL", &hook.url)
        .env("STACKGATE_NOTIFY_WEBHOOK_SECRET", KEY)
        .env("STACKGATE_DRIFT_INTERVAL", "1s")
        .prepare()
        .await;
    w.aws.deploy("app", &topic("by-hand"), &[]).await;
    w.start_service().await;
    let first = hook.wait_for(Mood::Accepting, 1).await.remove(0);
    assert_eq!(
        [&first.json["type"], &first.json["members"][0]["summary"]],
        ["drift", "`app` is not as the files say."]
    );
    let checks = || w.logs().matches("ended: done").count();
    let before = checks();
    until("another check has ended", async || checks() >= before + 2).await;
    all_sent(&w).await;
    assert_eq!(hook.received(Mood::Accepting).len(), 1);

    w.repo.push("main", app("by-hand"));
    until("the drift is gone", async || w.repo.issues()[0].closed_at.is_some()).await;
    w.repo.push("main", app("one"));
    let again = hook.wait_for(Mood::Accepting, 2).await.remove(1);
    assert!(again.json["members"] == first.json["members"] && again.json["id"] != first.json["id"]);
}
