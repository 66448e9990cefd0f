//! What a plan costs in requests to GitHub, and an apply in calls to AWS.

use itertools::Itertools;
use testkit::aws::Aws;
use testkit::cli::Project;
use testkit::faults::{Fault, When};
use testkit::github::Webhooks;
use testkit::world::{World, until};

use crate::watching::hold_executions;
use crate::world;

const CONFIG: &str = "version: 1\ncomponents: {app: {template: app.yaml}}\n";

fn topic(label: &str) -> String {
    let properties = format!("Properties: {{DisplayName: {label}}}");
    format!("Resources: {{Topic: {{Type: AWS::SNS::Topic, {properties}}}}}")
}

/// The requests to GitHub's API while `work` runs, sorted. Upkeep runs on a timer, and is left out.
async fn requests<T>(w: &World, work: impl Future<Output = T>) -> (T, Vec<&'static str>) {
    let before = w.github.requests().len();
    let result = work.await;
    let all = w.github.requests().into_iter().skip(before).map(|it| it.operation);
    let own = all.filter(|it| !["git", "apps/list-webhook-deliveries"].contains(it));
    (result, own.sorted().collect())
}

#[tokio::test]
async fn a_plan_takes_at_most_12_requests_to_github() {
    let w = world([("stackgate.yml", CONFIG), ("app.yaml", &topic("one"))]).start().await;
    w.aws.deploy("app", &topic("one"), &[]).await;
    let with = |more: &[&'static str]| {
        let reads = ["pulls/get", "issues/list-comments", "git/get-ref", "repos/list-activities"];
        let others = ["repos/compare-commits-with-basehead", "checks/create"];
        let all = [&reads[..], &others, &["repos/create-commit-status"; 3], more].concat();
        all.into_iter().sorted().collect_vec()
    };

    let (pr, mut first) = requests(&w, w.open([("app.yaml", topic("two"))])).await;
    // A start waits for these only briefly, so on a busy machine they may fall to the job.
    if w.service().log().contains("the first job will ask") {
        first.retain(|it| !["apps/get-authenticated", "users/get-by-username"].contains(it));
    }
    let token = "apps/create-installation-access-token";
    assert_eq!(first, with(&[token, "git/get-tree", "issues/create-comment"]));

    let (_, second) = requests(&w, pr.push([("app.yaml", topic("three"))])).await;
    assert_eq!(second, with(&["pulls/list-reviews", "issues/update-comment"]));

    // Once a plan was shown, a review may count, whatever the event.
    pr.close("author").await;
    let (_, reopened) = requests(&w, pr.reopen("author")).await;
    assert!(reopened.contains(&"pulls/list-reviews"), "{reopened:?}");

    // One from before the App was installed may have a dismissal, which must precede its plan.
    w.github.set_webhooks(Webhooks::Lost);
    let old = w.watch(w.repo.open([("app.yaml", topic("four"))]));
    old.now().close("author");
    w.github.set_webhooks(Webhooks::Delivered);
    let (_, reopened) = requests(&w, old.reopen("author")).await;
    assert!(reopened.contains(&"pulls/list-reviews"), "{reopened:?}");
    w.finish().await;
}

#[tokio::test]
async fn an_execution_is_followed_by_its_events_alone_while_they_can_be_read() {
    let aws = Aws::start().await;
    aws.deploy("app", &topic("one"), &[]).await;
    let project = Project::new([("stackgate.yml", CONFIG), ("app.yaml", &topic("two"))]).on(&aws);
    project.plan().await.ok();
    hold_executions(&aws);
    let before = aws.calls().len();
    let actions = || aws.calls().into_iter().skip(before).map(|it| it.action).collect_vec();
    let looks = || aws.calls_to("DescribeStackEvents").len();
    let running = async {
        until("two looks", async || looks() >= 2).await;
        aws.finish_execution("app");
    };
    tokio::join!(project.apply(), running).0.ok();

    let mut actions = actions();
    actions.dedup_by(|one, next| one == next && one == "DescribeStackEvents");
    let expected = [
        &["GetCallerIdentity", "DescribeStacks", "GetTemplate", "CreateChangeSet"][..],
        // Its entries, and then their values.
        &["DescribeChangeSet", "DescribeChangeSet"],
        // The stack is checked afresh when its turn comes.
        &["DescribeStacks", "GetTemplate", "ExecuteChangeSet"],
        // The last events vouch that nobody has changed the stack since.
        &["DescribeStackEvents", "DescribeStacks", "DescribeStackEvents"],
    ];
    assert_eq!(actions, expected.concat());

    // Events that showed it running are no longer believed once they cannot be read.
    project.write("app.yaml", topic("three"));
    project.plan().await.ok();
    let earlier = looks();
    aws.faults().add(When::named("DescribeStackEvents").nth(2), Fault::Deny);
    let running = async {
        until("three looks", async || looks() >= earlier + 3).await;
        aws.finish_execution("app");
    };
    tokio::join!(project.apply(), running).0.ok();
    let calls = aws.calls();
    let denied = calls.iter().rposition(|it| it.action == "DescribeStackEvents" && !it.took_effect);
    assert_eq!(calls[denied.expect("a denial") + 1].action, "DescribeChangeSet");
}
