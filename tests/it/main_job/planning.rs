//! What a plan shows, and that it leaves nothing.

use testkit::faults::{Fault, When};
use testkit::github::{Verdict, openapi};
use testkit::world::until;

use super::*;

#[tokio::test]
async fn an_update_upstream_and_a_create_downstream_are_counted_and_applied() {
    let w = with_network(repository(NETWORK_ONLY).enterprise()).await;
    w.github.limit_pages(2);
    let pr = w.open([("stackgate.yml", both()), ("network.yaml", relabelled("two"))]).await;

    assert_eq!(pr.row("network"), "planned | 0 | 1 | 0 | 0");
    assert_eq!(pr.row("app"), "planned | 2 | 0 | 0 | 0");
    let status = pr.status("stackgate/plan");
    assert_eq!(status.state, "success");
    assert_eq!(status.description, "2 members: 2 to change, 0 to destroy or replace");
    assert_eq!(pr.status("stackgate/apply").state, "pending");

    assert_mentions(&pr.says("reviewer", "/help").await, "/apply");
    pr.review("reviewer", Verdict::Approved).await;
    w.github.expire_tokens();
    let reply = pr.says("author", "/apply").await;

    assert_eq!(w.aws.executed(), ["network", "app"], "{reply}");
    assert_eq!(w.aws.outputs("app").await["SubscribedTo"], topic(&w).await);
    assert_eq!(pr.row("app"), "applied | 2 | 0 | 0 | 0");
    assert_eq!(pr.status("stackgate/apply").state, "success");
    pr.merge("author").await;
    w.finish().await;
    assert_eq!(openapi::departures(&w.github), [""; 0], "the traffic is as GitHub describes it");
}

#[tokio::test]
async fn a_pull_request_that_touches_no_component_passes_at_once() {
    let w = repository(NETWORK_ONLY).start().await;
    let pr = w.open([("README.md", "Hello")]).await;

    assert_eq!(pr.status("stackgate/plan").state, "success");
    assert_eq!(pr.status("stackgate/apply").state, "success");
    assert!(w.aws.calls_to("CreateChangeSet").is_empty());
    let conclusions = Vec::from_iter(pr.check_runs().into_iter().filter_map(|it| it.conclusion));
    assert_eq!(conclusions, ["success"], "the App's check suite does not stay queued");
    w.finish().await;
}

#[tokio::test]
async fn no_check_suite_stays_queued_on_a_commit_that_is_never_planned() {
    let w = repository(NETWORK_ONLY).start().await;
    w.repo.open_suites_at_each_push();
    let push = async |text: &str| {
        let commit = w.repo.push("main", [("README.md", text)]);
        w.idle().await;
        assert_eq!(w.repo.queued_suites(), [""; 0], "{text}");
        w.repo.check_runs(&commit).len()
    };
    w.faults.add(When::named("checks/set-suites-preferences").once(), Fault::Deny);
    assert_eq!(push("GitHub refuses the preference").await, 1);
    assert_eq!(push("GitHub takes it").await, 1);
    w.repo.rerun_suite("author", &w.repo.tip("main"));
    assert_eq!(push("No suite is opened").await, 0);
    w.finish().await;
}

#[tokio::test]
async fn a_plan_leaves_nothing_and_executes_nothing() {
    let w = with_network(repository(NETWORK_ONLY)).await;
    let assert_no_trace = async |case: &str| {
        assert_eq!(w.aws.litter().await, [""; 0], "{case}");
        assert!(w.aws.calls_to("ExecuteChangeSet").is_empty(), "{case}");
        assert_eq!(w.aws.status("app").await, None, "{case}");
    };

    let pr = w.open([("network.yaml", format!("# A remark\n{NETWORK}"))]).await;
    assert_mentions(&pr.row("network"), "0 | 0 | 0 | 0");
    assert_eq!(w.aws.calls_to("CreateChangeSet").len(), 1);
    assert_no_trace("no changes").await;

    pr.push([("stackgate.yml", both()), ("network.yaml", relabelled("two"))]).await;
    assert_eq!(pr.status("stackgate/plan").state, "success");
    assert_no_trace("changes").await;

    let finding = testkit::aws::Finding {
        resource: "Queue",
        path: "/Resources/Queue",
        reason: "The name is taken",
        fatal: true,
    };
    w.aws.add_finding("stackgate-plan-*", finding);
    pr.says("author", "/plan").await;
    assert_mentions(&pr.row("app"), "failed");
    assert_eq!(pr.status("stackgate/plan").state, "failure");
    assert_no_trace("a failed change set").await;

    for (case, interruption) in [("cancelled", Some("/cancel")), ("superseded", None)] {
        let scratch = When::named("CreateChangeSet").containing("stackgate-plan-");
        let held = w.faults.add(scratch.once(), Fault::HoldAfter);
        pr.now().push([("network.yaml", relabelled(case))]);
        held.reached().await;
        match interruption {
            Some(command) => {
                let id = pr.now().says("author", command);
                until("the bot replies", async || !pr.replies_after(id).is_empty()).await;
            }
            None => {
                pr.now().push([("stackgate.yml", NETWORK_ONLY)]);
                w.github.webhooks_sent().await;
            }
        }
        held.release();
        w.idle().await;
        assert_no_trace(case).await;
    }
    assert_eq!(
        pr.status("stackgate/plan").description,
        "1 member: 1 to change, 0 to destroy or replace"
    );
    w.finish().await;
}

#[tokio::test]
async fn a_repository_without_a_config_is_left_alone_until_someone_asks() {
    let w = world([("README.md", "")]).start().await;
    let pr = w.open([("README.md", "Hello")]).await;
    let group = pr.enqueue("author").await;
    pr.merge("author").await;
    assert_eq!([w.repo.statuses(&pr.head()), w.repo.statuses(&group)].concat(), []);
    assert!(w.github.requests().iter().all(|request| request.operation != "git"));

    let pr = w.open([("README.md", "Again")]).await;
    pr.says("author", "/plan").await;
    pr.push([("README.md", "And again")]).await;
    assert_eq!(pr.status("stackgate/apply").state, "success");

    let pr = w.open([("stackgate.yml", NETWORK_ONLY), ("network.yaml", NETWORK)]).await;
    assert_mentions(&pr.row("network"), "checked");
    w.finish().await;
}

#[tokio::test]
async fn a_diff_that_github_gives_up_on_is_planned() {
    let w = with_both().await;
    w.repo.limit_diffs(1);
    let pr = w.open([("network.yaml", relabelled("two")), ("README.md", "Hello".into())]).await;
    assert_eq!(pr.row("network"), "planned | 0 | 1 | 0 | 0");

    // With another merge base, `app` would seem to be changed back.
    w.repo.push("main", [("app.yaml", format!("{APP}Description: new\n"))]);
    w.faults.add(When::named("repos/compare-commits-with-basehead"), Fault::FailBefore);
    pr.push([("README.md", "Again")]).await;
    assert_mentions(&pr.status("stackgate/plan").description, "1 member: 1 to change");
    w.finish().await;
}
