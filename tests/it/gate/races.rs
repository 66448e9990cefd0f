//! Things that happen at the same time as an apply.

use std::time::Duration;

use serde_json::json;
use testkit::aws::Timing;
use testkit::faults::{Fault, When};
use testkit::github::Webhooks;
use testkit::world::until;

use super::*;

#[tokio::test]
async fn a_push_during_an_apply_is_not_executed() {
    let w = deployed("").await;
    let pr = w.open(app("two")).await;
    pr.approve("reviewer").await;
    let held = w.faults.add(When::named("CreateChangeSet").once(), Fault::HoldBefore);
    pr.now().says("author", "/apply");
    held.reached().await;
    pr.now().push(app("unapproved"));
    w.github.webhooks_sent().await;
    held.release();
    w.idle().await;
    assert_eq!(label_of(&w, "app").await, "two");
    assert_eq!(pr.status(APPLY).state, "pending");
    assert_refused(&w, &pr, "0 of 1").await;
    w.finish().await;
}

#[tokio::test]
async fn a_push_between_the_command_and_its_job_is_not_executed_even_with_no_approvals() {
    let w = deployed("approvals: 0").await;
    let pr = w.open(app("two")).await;
    w.github.set_webhooks(Webhooks::Held);
    pr.now().says("reviewer", "/apply");
    pr.now().push(app("unseen"));
    w.github.release_webhooks(|_| ());
    w.idle().await;
    assert_says(&last_reply(&pr), "was planned anew after that command");
    assert_eq!(executed(&w), [""; 0]);
    w.finish().await;
}

#[tokio::test]
async fn two_applies_at_once_execute_once() {
    let w = deployed("approvals: 0").await;
    let pr = w.open(app("two")).await;
    pr.now().says("author", "/apply");
    pr.says("reviewer", "/apply").await;
    assert_eq!((executed(&w), pr.replies().len()), (vec!["app".to_owned()], 2));
    assert_eq!(pr.status(APPLY).state, "success");
    w.finish().await;
}

#[tokio::test]
async fn of_two_pull_requests_on_one_stack_one_applies() {
    let w = deployed("approvals: 0").await;
    let pulls = [w.open(app("a")).await, w.open(app("b")).await];
    pulls[0].now().says("author", "/apply");
    pulls[1].says("author", "/apply").await;
    assert_eq!(executed(&w), ["app"]);
    let winner = usize::from(label_of(&w, "app").await == "b");
    assert_eq!(pulls[winner].status(APPLY).state, "success");
    assert_eq!(pulls[1 - winner].status(APPLY).state, "pending");
    assert_says(&last_reply(&pulls[1 - winner]), "locked");
    w.finish().await;
}

#[tokio::test]
async fn a_stack_that_someone_else_changes_is_left_as_they_made_it() {
    let w = deployed("approvals: 0").await;
    let pr = w.open(app("two")).await;
    deploy(&w, "app", &topic("by hand")).await;
    assert_refused(&w, &pr, "the deployed stack changed").await;
    assert_says(&pr.says("author", "/unlock").await, "holds no locks");

    // Their execution deletes our change set, after we have checked it.
    let held = w.faults.add(When::named("ExecuteChangeSet").once(), Fault::HoldBefore);
    pr.now().says("author", "/apply");
    held.reached().await;
    let theirs = json!({ "TemplateBody": topic("theirs") });
    assert_eq!(w.aws.deploy_with("app", theirs).await, "UPDATE_COMPLETE");
    held.release();
    w.idle().await;
    assert_eq!((executed(&w).len(), label_of(&w, "app").await), (0, "theirs".into()));
    assert_ne!(pr.status(APPLY).state, "success", "{}", last_reply(&pr));
    w.finish().await;
}

#[tokio::test]
async fn cancel_rolls_back_what_runs_and_starts_nothing_more() {
    let components = "{app: {template: app.yaml}, db: {template: db.yaml, depends_on: [app]}}";
    let w = deployed("").await;
    w.repo.push("main", [("stackgate.yml", config("approvals: 0", components))]);
    let pr = w.open([("app.yaml", topic("two")), ("db.yaml", topic("two"))]).await;
    w.aws.set_stack_timing(
        "app",
        Timing { execution: Duration::from_secs(600), ..Timing::default() },
    );
    pr.now().says("author", "/apply");
    let shown = async || !executed(&w).is_empty() && !pr.plan_comment().contains("Ready to apply");
    until("the comment shows progress", shown).await;

    let answer = async |who, command| {
        let id = pr.now().says(who, command);
        until("it is answered", async || !pr.replies_after(id).is_empty()).await;
        pr.replies_after(id).concat()
    };
    assert_says(&answer("reviewer", "/unlock").await, "an apply is running");
    assert_says(&answer("reader", "/cancel").await, "no write access");
    assert_eq!(w.aws.calls_to("CancelUpdateStack").len(), 0);
    assert_says(&answer("reviewer", "/cancel").await, "ancel");
    w.idle().await;

    assert_eq!(w.aws.status("app").await.unwrap(), "UPDATE_ROLLBACK_COMPLETE");
    assert_eq!((executed(&w), w.aws.status("db").await), (vec!["app".to_owned()], None));
    assert_says(&pr.replies().concat(), "It was cancelled");
    assert_ne!(pr.status(APPLY).state, "success");
    w.finish().await;
}

#[tokio::test]
async fn a_long_execution_outlives_tokens_and_credentials() {
    let w = deployed("").await;
    let roles =
        format!("plan_role: '{}', apply_role: '{}'", w.aws.role("plan"), w.aws.role("apply"));
    w.repo.push("main", [("stackgate.yml", config(&format!("approvals: 0, {roles}"), APP))]);
    w.aws.set_session_life(Duration::from_secs(2));
    let pr = w.open(app("two")).await;
    w.aws
        .set_stack_timing("app", Timing { execution: Duration::from_secs(3), ..Timing::default() });
    pr.now().says("author", "/apply");
    until("it executes", async || !executed(&w).is_empty()).await;
    w.github.expire_tokens();
    w.idle().await;
    assert_says(&last_reply(&pr), "Applied `app`");
    assert_eq!(pr.status(APPLY).state, "success");
    w.finish().await;
}

#[tokio::test]
async fn a_job_that_keeps_failing_ends_in_a_reply_and_an_error() {
    let files = [("stackgate.yml", config("", APP)), ("app.yaml", topic("one"))];
    let w = world(files).env("STACKGATE_ATTEMPTS", "2").start().await;
    w.faults.add(When::named("git"), Fault::Deny);
    let pr = w.open(app("two")).await;
    assert_says(&last_reply(&pr), "has given up");
    assert_eq!(pr.status(PLAN).state, "error");

    w.faults.clear();
    pr.says("author", "/plan").await;
    assert_eq!(pr.status(PLAN).state, "success");
    w.finish().await;
}

#[tokio::test]
async fn a_cancel_that_overtakes_its_apply_still_stops_it() {
    let w = deployed("approvals: 0").await;
    let pr = w.open(app("two")).await;
    w.github.set_webhooks(Webhooks::Held);
    pr.now().says("author", "/apply");
    pr.now().says("author", "/cancel");
    w.github.release_webhooks(|events| events.reverse());
    w.idle().await;
    assert_says(&pr.replies().concat(), "Not applied: it was cancelled");
    assert_eq!(executed(&w), [""; 0]);
    w.finish().await;
}

#[tokio::test]
async fn a_base_that_moves_while_apply_plans_is_noticed() {
    let w = deployed("approvals: 0").await;
    let (first, second) = (w.open(app("a")).await, w.open(app("b")).await);
    assert_applied(&w, &first).await;
    let held = w.faults.add(When::named("CreateChangeSet").once(), Fault::HoldBefore);
    second.now().says("author", "/apply");
    held.reached().await;
    first.now().merge("author");
    held.release();
    w.idle().await;
    assert_says(&last_reply(&second), "that this pull request lacks");
    w.finish().await;
}
