//! Several pull requests, and a base that moves.

use testkit::github::{NewPull, Webhooks};

use super::*;

#[tokio::test]
async fn a_lock_holds_until_the_merge_and_then_the_branch_must_be_updated() {
    let w = deployed("approvals: 0").await;
    let described = topic("one").replace("first", "second") + "      TracingConfig: Active\n";
    let (first, second) = (
        w.open(app("two")).await,
        w.open([("app.yaml", described), ("db.yaml", topic("x"))]).await,
    );
    assert_applied(&w, &first).await;
    assert_says(&second.plan_comment(), "This plan is stale: #1 has applied `app`");
    assert_status(&second, PLAN, "pending", "Stale");
    assert_refused(&w, &second, "`app` is locked by #1").await;

    first.merge("author").await;
    assert_refused(&w, &second, "has changes on `main` that this pull request lacks").await;
    second.force_push("author", app("three")).await;
    assert_applied(&w, &second).await;
    assert_eq!(executed(&w), ["app", "app"]);
    w.finish().await;
}

#[tokio::test]
async fn unlocking_or_closing_leaves_the_stack_diverged() {
    let w = deployed("approvals: 0").await;
    let first = w.open(app("two")).await;
    assert_applied(&w, &first).await;
    assert_says(&first.says("reviewer", "/unlock").await, "Unlocked `app`");
    assert_status(&first, APPLY, "pending", "Unlocked");
    let second = w.open(app("three")).await;
    assert_says(&second.plan_comment(), "`app` is diverged by #1");

    assert_says(&first.says("author", "/apply").await, "locked again");
    assert_eq!(first.status(APPLY).state, "success");
    assert_refused(&w, &second, "locked by #1").await;

    w.github.set_webhooks(Webhooks::Lost);
    first.close("author").await;
    w.github.set_webhooks(Webhooks::Delivered);
    second.says("author", "/plan").await;
    assert_says(&second.plan_comment(), "diverged by #1");
    assert_applied(&w, &second).await;
    assert!(!second.plan_comment().contains("diverged"));

    second.close("author").await;
    first.reopen("author").await;
    assert_says(&first.plan_comment(), "diverged by #2");
    assert_eq!(first.status(APPLY).state, "pending");
    w.finish().await;
}

#[tokio::test]
async fn a_change_that_was_applied_and_then_reverted_is_still_planned() {
    let w = deployed("approvals: 0").await;
    let pr = w.open(app("two")).await;
    assert_applied(&w, &pr).await;
    pr.push(app("one")).await;
    assert_eq!(pr.row("app"), "planned | 0 | 1 | 0 | 0");
    assert_eq!(pr.status(APPLY).state, "pending");
    w.finish().await;
}

#[tokio::test]
async fn a_draft_or_another_base_is_planned_but_not_applied() {
    let w = deployed("approvals: 0").await;
    w.repo.push("feature", [("db.yaml", topic("two"))]);
    let stacked = NewPull { base: Some("feature"), draft: true, ..NewPull::by("author") };
    let pr = w.open_as(stacked, app("two")).await;
    assert_status(&pr, PLAN, "success", "1 member:");
    assert_eq!(pr.status(APPLY).state, "pending");
    assert_refused(&w, &pr, "is a draft").await;
    pr.set_draft(false).await;
    assert_refused(&w, &pr, "only from a pull request into `main`").await;

    pr.retarget("author", "main").await;
    assert_status(&pr, PLAN, "success", "2 members:");
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn a_merge_queue_is_answered_with_the_truth() {
    let w = deployed("approvals: 0").await;
    let pr = w.open(app("two")).await;
    let states = |commit: String| [PLAN, APPLY].map(|it| w.repo.status(&commit, it).unwrap().state);
    assert_eq!(states(pr.enqueue("author").await), ["success", "failure"]);
    assert_applied(&w, &pr).await;
    assert_eq!(states(pr.enqueue("author").await), ["success", "success"]);
    w.finish().await;
}

#[tokio::test]
async fn a_branch_that_predates_a_component_cannot_change_it_unplanned() {
    let w = world(app("one")).start().await;
    let pr = w.open(app("two")).await;
    assert_eq!((w.repo.statuses(&pr.head()).len(), pr.comments().len()), (0, 0));
    w.repo.push("main", [("stackgate.yml", config("", APP))]);
    pr.push(app("three")).await;
    assert_status(&pr, PLAN, "failure", "Update the branch");
    w.finish().await;
}
