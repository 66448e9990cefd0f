use testkit::faults::{Fault, When};
use testkit::github::Webhooks;

use super::*;

#[tokio::test]
async fn deliveries_that_were_missed_are_fetched_in_order_and_once() {
    let w = world(1).env("STACKGATE_UPKEEP_INTERVAL", "200ms").start().await;
    let pr = w.open(change(0, "second")).await;
    w.service().stop().await;
    w.github.limit_pages(2);
    pr.now().says("reviewer", &format!("/approve {}", pr.digest()));
    pr.now().says("author", "/apply");
    w.github.webhooks_sent().await;

    let service = w.start_service().await;
    succeeds(&pr, "stackgate/apply").await;
    assert_eq!(w.aws.executed(), ["c0"]);

    w.idle().await;
    w.github.set_webhooks(Webhooks::Lost);
    let asked = pr.now().says("author", "/help");
    until("it answers while running too", async || !pr.replies_after(asked).is_empty()).await;
    let runs = async || {
        service.metric(r#"stackgate_chores_total{chore="deliveries",result="done"}"#).await
    };
    let before = runs().await;
    until("it has looked again", async || runs().await > before.map(|runs| runs + 1.)).await;
    w.finish().await;
    assert_eq!(pr.replies_after(asked).len(), 1);
}

#[tokio::test]
async fn the_janitor_clears_what_a_dead_job_left_and_spares_a_live_one() {
    let settings = world(1).env("STACKGATE_ATTEMPTS", "1").env("STACKGATE_LEASE", "3s");
    let w = settings.env("STACKGATE_UPKEEP_INTERVAL", "100ms").start().await;
    let held = w.faults.add(When::named("DescribeChangeSet").once(), Fault::HoldBefore);
    w.repo.open(change(0, "second"));
    held.reached().await;
    let runs = async || {
        w.service().metric(r#"stackgate_chores_total{chore="janitor",result="done"}"#).await
    };
    let before = runs().await.unwrap_or_default();
    // That many runs outlast the lease, so only its renewal keeps the job alive.
    until("the janitor has been by", async || runs().await > Some(before + 35.)).await;
    assert!(w.aws.calls_to("DeleteChangeSet").is_empty());
    assert!(!w.aws.litter().await.is_empty());

    w.service().kill();
    held.discard();
    let denied = w.faults.add(When::named("DeleteChangeSet").once(), Fault::Deny);
    w.start_service().await;
    denied.reached().await;
    until("nothing is left", async || w.aws.litter().await.is_empty()).await;
    w.finish().await;
}
