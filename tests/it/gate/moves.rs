//! Names change, forks go, and commits land under new ids.

use testkit::faults::{Fault, When};
use testkit::github::{NewPull, Webhooks};
use testkit::world::until;

use super::*;

/// One failure ends a job.
async fn strict() -> World {
    let files = [("stackgate.yml", config("", APP)), ("app.yaml", topic("one"))];
    world(files).env("STACKGATE_ATTEMPTS", "1").start().await
}

#[tokio::test]
async fn a_renamed_app_still_knows_its_comments() {
    let w = deployed("").await;
    let pr = w.open(app("two")).await;
    w.github.rename_app("deployer");
    assert_says(&pr.approve("reviewer").await, "approved `app`");
    pr.now().hide_comment("author", pr.plan().id);
    assert_applied(&w, &pr).await;
    assert_eq!(pr.replies().len(), 2, "{:#?}", pr.replies());
    assert_says(&pr.row("app"), "applied");
    w.finish().await;
}

#[tokio::test]
async fn an_app_whose_account_is_hidden_outlasts_a_rename_too() {
    let w = deployed("").await;
    w.faults.add(When::named("users/get-by-username"), Fault::Deny);
    w.restart().await;
    let pr = w.open(app("two")).await;
    w.github.rename_app("deployer");
    assert_says(&pr.approve("reviewer").await, "approved `app`");
    assert_eq!(pr.replies().len(), 1, "{:#?}", pr.replies());
    w.finish().await;
}

#[tokio::test]
async fn a_job_goes_on_when_its_repository_is_renamed() {
    let w = strict().await;
    let held = w.faults.add(When::named("CreateChangeSet").once(), Fault::HoldAfter);
    let pr = w.watch(w.repo.open(app("two")));
    held.reached().await;
    w.repo.rename("acme/platform");
    held.release();
    w.idle().await;
    pr.approve("reviewer").await;

    let held = w.faults.add(When::named("ExecuteChangeSet").once(), Fault::HoldAfter);
    pr.now().says("author", "/apply");
    held.reached().await;
    w.repo.rename("acme/stacks");
    held.release();
    w.finish().await;
    assert_says(&last_reply(&pr), "Applied `app`");
    assert_eq!(pr.status(APPLY).state, "success");
    for status in [301, 307] {
        assert!(w.github.requests().iter().any(|it| it.status == status), "no {status}");
    }
}

#[tokio::test]
async fn a_stored_job_keeps_to_its_repository_when_another_takes_the_name() {
    let w = strict().await;
    let other = w.github.repo("acme/other", [("README.md", "")]);
    // It has a pull request of the same number.
    w.watch(other.open([("README.md", "Hello")]));
    w.idle().await;
    w.github.set_webhooks(Webhooks::Held);
    let pr = w.watch(w.repo.open(app("two")));
    w.repo.rename("acme/platform");
    other.rename("acme/infra");
    w.github.release_webhooks(|_| ());
    w.finish().await;
    assert_status(&pr, PLAN, "success", "1 to change");
}

#[tokio::test]
async fn a_rebase_merge_is_applied_and_its_first_commit_loosens_no_rule() {
    let w = deployed("apply: after-merge").await;
    let pr =
        w.open([("stackgate.yml", config("apply: after-merge, approvals: 0", APP_AND_DB))]).await;
    pr.push(app("two")).await;
    w.repo.push("main", [("README.md", "Someone else's change")]);
    let landed = pr.rebase_merge("author").await;
    assert_eq!(w.repo.git(&["rev-list", "--count", "--no-merges", "main"]), "4");
    assert_says(&last_reply(&pr), "0 of 1");
    assert_eq!(executed(&w), [""; 0]);

    pr.approve("reviewer").await;
    assert_applied(&w, &pr).await;
    assert_eq!(w.repo.status(&landed, APPLY).unwrap().state, "success");

    let pr = w.open(app("three")).await;
    pr.push(app("four")).await;
    pr.rebase_merge("author").await;
    assert_eq!(label_of(&w, "app").await, "four", "{}", last_reply(&pr));
    w.finish().await;
}

#[tokio::test]
async fn a_deleted_fork_is_still_a_fork_and_its_merge_is_applied() {
    let w = deployed("apply: after-merge").await;
    w.github.set_webhooks(Webhooks::Held);
    let pr = w.watch(w.repo.open_as(NewPull { fork: true, ..NewPull::by("stranger") }, app("two")));
    pr.delete_fork();
    w.github.release_webhooks(|_| ());
    until("it is checked", async || !pr.comments().is_empty()).await;
    w.idle().await;
    assert_status(&pr, PLAN, "pending", "From a fork");

    pr.says("reviewer", "/plan").await;
    pr.approve("reviewer").await;
    pr.squash("reviewer").await;
    assert_eq!(executed(&w), ["app"], "{}", last_reply(&pr));
    w.finish().await;
}
