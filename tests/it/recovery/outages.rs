//! AWS, GitHub and the webhooks misbehave, and the service stays up.

use testkit::faults::{Fault, Rule, Side, When};
use testkit::github::Webhooks;

use super::*;

const WRITES: [&str; 9] = [
    "CreateChangeSet",
    "DeleteChangeSet",
    "DeleteStack",
    "ExecuteChangeSet",
    "issues/create-comment",
    "issues/update-comment",
    "reactions/create-for-issue-comment",
    "repos/create-commit-status",
    "checks/create",
];

/// Tells the story under these rules, each of which must come into play.
async fn tell_under(setting: Builder, rules: impl IntoIterator<Item = (When, Fault)>) {
    let mut story = Story::start(setting).await;
    let add = |(when, fault): (When, Fault)| (story.w.faults.add(when.clone(), fault), when);
    let rules: Vec<(Rule, When)> = rules.into_iter().map(add).collect();
    story.tell().await;
    for (rule, when) in rules {
        assert!(!rule.hits().is_empty(), "nothing met {when:?}");
    }
}

#[tokio::test]
async fn throttling_by_both() {
    let aws = When::any().on(Side::Aws).every(8);
    let github = When::any().on(Side::GitHub).containing("/repos/").every(15);
    tell_under(setting(), [(aws, Fault::Throttle), (github, Fault::Throttle)]).await;
}

#[tokio::test]
async fn server_errors_after_stored_writes() {
    tell_under(setting(), WRITES.map(|call| (When::named(call).every(3), Fault::FailAfter))).await;
}

#[tokio::test]
async fn hung_connections() {
    let impatient =
        setting().env("STACKGATE_AWS_TIMEOUT_SECONDS", "2").env("STACKGATE_GITHUB_TIMEOUT", "2s");
    let hangs = [
        ("pulls/get", Fault::Hang),
        ("DescribeStacks", Fault::Hang),
        ("CreateChangeSet", Fault::HangAfter),
        ("issues/create-comment", Fault::HangAfter),
        ("ExecuteChangeSet", Fault::HangAfter),
    ];
    tell_under(impatient, hangs.map(|(call, fault)| (When::named(call).once(), fault))).await;
}

#[tokio::test]
async fn lost_webhooks() {
    let mut story = Story::start(setting()).await;
    story.w.github.set_webhooks(Webhooks::Lost);
    story.tell().await;
}

#[tokio::test]
async fn repeated_webhooks() {
    let mut story = Story::start(setting()).await;
    story.w.github.set_webhooks(Webhooks::Repeated);
    story.tell().await;

    // The delivery's id is not signed, so a replay can have a new one.
    let github = &story.w.github;
    for mut event in github.events().into_iter().filter(|event| event.name == "issue_comment") {
        event.guid = event.guid.chars().rev().collect();
        github.redeliver(&event);
    }
    story.verify(Step::Apply).await;
}

#[tokio::test]
async fn reordered_webhooks() {
    let mut story = Story::start(setting()).await;
    let github = story.w.github.clone();
    for step in STEPS {
        github.set_webhooks(Webhooks::Held);
        story.begin(step);
        if step == Step::Open {
            story.pull().push([("app.yaml", "Not a template")]);
            story.pull().close("author");
            story.pull().reopen("author");
            story.pull().push([("app.yaml", APP)]);
        } else {
            story.pull().set_draft(true);
            story.pull().set_draft(false);
        }
        github.release_webhooks(|events| events.reverse());
        story.verify(step).await;
    }
}

#[tokio::test]
async fn lagging_reads() {
    let mut story = Story::start(setting().lagging(7)).await;
    story.tell().await;
    assert!(story.w.github.stale_answers() > 0, "no read lagged");
}
