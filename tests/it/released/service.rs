//! The service is upgraded in the middle of five pull requests.

use std::time::Duration;

use testkit::aws::{Aws, REGION, Timing};
use testkit::faults::{Fault, When};
use testkit::github::{Pull, Webhooks};
use testkit::tools::stackgate;
use testkit::world::{World, until};

use super::*;
use crate::main_job::assert_mentions;

const FIXTURE: &str = "service.jsonl";

/// With no service yet. An execution of `running` lasts until the test ends it.
async fn installation() -> World {
    let aws = Aws::start().await.at("100000000001", REGION);
    deploy(&aws).await;
    let endless = Timing { execution: Duration::from_hours(1), ..Timing::default() };
    aws.set_stack_timing("running", endless);
    World::builder(stackgate(), default_branch()).aws(&aws).prepare().await
}

fn open_pulls(w: &World) -> [Pull; 5] {
    let locked = w.repo.open(relabel(&["locked"], "draft"));
    locked.push_as("second-reviewer", relabel(&["locked"], "new"));
    [
        locked,
        w.repo.open(chain("approved")),
        w.repo.open(chain("half")),
        w.repo.open(relabel(&["running", "waiting"], "new")),
        w.repo.open(relabel(&["littered"], "new")),
    ]
}

#[tokio::test]
#[ignore = "rewrites the fixture: see docs/testing.md"]
async fn record() {
    let w = installation().await;
    w.start_service().await;
    w.faults.add(When::named("DeleteChangeSet").containing("littered"), Fault::Deny);
    let pulls = open_pulls(&w);
    w.idle().await;
    let [locked, approved, half, running, _] = pulls.clone().map(|pull| w.watch(pull));
    for pull in [&locked, &approved, &half, &running] {
        pull.approve("reviewer").await;
    }
    locked.says("author", "/apply").await;
    half.says("author", "/apply half-up").await;

    running.now().says("author", "/apply");
    w.aws.wait_for_status("running", "UPDATE_IN_PROGRESS").await;
    until("the comment shows it", async || !running.row("running").starts_with("planned")).await;
    running.now().says("author", "/plan");
    w.github.webhooks_sent().await;
    w.service().kill();
    fixture::write(FIXTURE, &w.aws, &pulls.each_ref(), database::dump(w.database_url()).await);
}

#[tokio::test]
async fn the_service_carries_on_from_the_released_database() {
    let w = installation().await;
    w.github.set_webhooks(Webhooks::Held);
    let pulls = open_pulls(&w);
    // The released service has had these events.
    w.github.release_webhooks(Vec::clear);
    let lines = fixture::read(FIXTURE, &pulls.each_ref());
    fixture::restore(&lines, &w.aws, &w.repo).await;
    database::load(w.database_url(), &lines).await;
    let [locked, approved, half, running, _] = pulls.map(|pull| w.watch(pull));
    assert_eq!(w.aws.executed(), ["locked", "half-up", "running"]);
    let executed_since = || w.aws.executed().split_off(3);
    let litter = w.aws.litter().await;
    assert!(!litter.is_empty());
    let replies = running.replies().len();

    // The apply is watched to its end, the `/plan` behind it runs, and the litter is swept.
    let watching = w.faults.add(When::named("DescribeStackEvents"), Fault::HoldAfter);
    w.start_service().await;
    watching.reached().await;
    watching.release();
    w.aws.finish_execution("running");
    w.idle().await;
    assert_eq!(executed_since(), ["waiting"], "{:#?}", running.replies());
    assert_eq!(running.replies().len(), replies + 2, "{:#?}", running.replies());
    assert_eq!(running.status("stackgate/apply").state, "success");
    until("the litter is swept", async || w.aws.litter().await.is_empty()).await;

    // The same state has the same digest, so the approval holds.
    let digest = approved.digest();
    approved.says("author", "/plan").await;
    assert_eq!(approved.digest(), digest);
    let reply = approved.says("author", "/apply").await;
    assert_eq!(executed_since(), ["waiting", "approved-up", "approved-down"], "{reply}");
    assert_chain_is_applied(&w.aws, "approved").await;

    // Nothing says which value the released service's apply left, so the hole needs an approval.
    let reply = half.says("author", "/apply").await;
    assert_eq!(w.aws.status("half-down").await, None, "{reply}");
    assert_eq!(half.status("stackgate/apply").state, "pending");
    half.approve("reviewer").await;
    let reply = half.says("author", "/apply").await;
    assert_eq!(executed_since()[3..], ["half-down"], "{reply}");
    assert_chain_is_applied(&w.aws, "half").await;

    // The lock holds until its pull request is merged.
    let rival = w.open(relabel(&["locked"], "rival")).await;
    rival.approve("reviewer").await;
    assert_mentions(&rival.says("author", "/apply").await, &format!("#{}", locked.number()));
    assert_eq!(w.aws.outputs("locked").await["Label"], "new");
    locked.merge("author").await;
    rival.force_push("author", relabel(&["locked"], "rival")).await;
    let reply = rival.says("author", "/apply").await;
    assert_eq!(w.aws.outputs("locked").await["Label"], "rival", "{reply}");
    w.finish().await;
}
