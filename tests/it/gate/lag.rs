//! A webhook arrives before GitHub's reads show what it tells of.

use testkit::github::{Verdict, Webhooks};
use testkit::world::until;

use super::*;

/// One failure would end a job, were it counted.
async fn patient(rules: &str) -> World {
    let files = [("stackgate.yml", config(rules, APP)), ("app.yaml", topic("one"))];
    let setting = world(files).env("STACKGATE_GITHUB_LAG", "500ms").env("STACKGATE_ATTEMPTS", "1");
    let w = setting.start().await;
    deploy(&w, "app", &topic("one")).await;
    w
}

async fn approved(w: &World) -> PullRequest<'_> {
    let pr = w.open(app("two")).await;
    pr.approve("reviewer").await;
    pr
}

#[tokio::test]
async fn a_merge_is_applied_however_long_it_is_shown_as_open() {
    let w = patient("apply: after-merge").await;
    let pr = approved(&w).await;
    w.github.stick_reads("pulls/get", 14);
    pr.merge("author").await;
    assert_eq!(executed(&w), ["app"]);
    w.finish().await;
}

#[tokio::test]
async fn a_merge_is_applied_although_its_branch_has_not_moved_yet() {
    let w = patient("apply: after-merge").await;
    let pr = approved(&w).await;
    w.github.stick_reads("git/get-ref", 3);
    pr.merge("author").await;
    assert_eq!(executed(&w), ["app"], "{}", last_reply(&pr));
    w.finish().await;
}

#[tokio::test]
async fn where_the_payload_lags_too_the_read_tells_a_merge_from_a_closing() {
    let w = patient("apply: after-merge").await;
    for merges in [false, true] {
        let pr = approved(&w).await;
        w.github.set_webhooks(Webhooks::Held);
        if merges {
            drop(pr.now().merge("author"))
        } else {
            pr.now().close("author")
        }
        w.github.release_webhooks(|events| {
            let pull = &mut events.last_mut().unwrap().payload["pull_request"];
            (pull["state"], pull["merged"]) = ("open".into(), false.into());
        });
        w.idle().await;
        assert_eq!(executed(&w).len(), usize::from(merges));
    }
    w.finish().await;
}

#[tokio::test]
async fn a_merge_that_is_never_shown_leaves_nothing_green() {
    let files = [("stackgate.yml", config("apply: after-merge", APP)), ("app.yaml", topic("one"))];
    let setting = world(files).env("STACKGATE_OUTAGE_LIMIT", "1ms").env("STACKGATE_ATTEMPTS", "1");
    let w = setting.start().await;
    let pr = approved(&w).await;
    w.github.stick_reads("pulls/get", usize::MAX);
    pr.merge("author").await;
    assert_status(&pr, APPLY, "error", "not applied");
    assert_says(&last_reply(&pr), "GitHub does not show the merge yet");
    w.finish().await;
}

#[tokio::test]
async fn a_new_pull_request_a_push_and_a_reopening_are_planned_once_they_are_shown() {
    let w = patient("").await;
    w.github.stick_reads("pulls/get", 2);
    let pr = w.open(app("two")).await;
    assert_says(&pr.plan_comment(), "two");

    w.github.stick_reads("pulls/get", 2);
    pr.push(app("three")).await;
    assert_status(&pr, PLAN, "success", "1 to change");

    pr.close("author").await;
    w.github.stick_reads("pulls/get", 2);
    pr.reopen("author").await;
    assert_says(&pr.plan_comment(), "/approve");
    w.finish().await;
}

#[tokio::test]
async fn a_command_does_not_apply_a_head_that_was_seen_to_be_replaced() {
    let w = patient("").await;
    let pr = approved(&w).await;
    let before = w.github.replica();
    pr.push(app("three")).await;
    before.answer("pulls/get", 2);
    assert_refused(&w, &pr, "0 of 1").await;
    w.finish().await;
}

#[tokio::test]
async fn an_approval_counts_once_it_is_listed_and_not_if_it_never_is() {
    let w = patient("").await;
    let pr = w.open(app("two")).await;
    w.github.set_webhooks(Webhooks::Held);
    let id = pr.now().says("reviewer", &format!("/approve {}", pr.digest()));
    pr.now().delete_comment("reviewer", id);
    w.github.release_webhooks(|_| ());
    until("the bot replies", async || !pr.replies().is_empty()).await;
    assert_says(&last_reply(&pr), "edited or deleted");

    w.idle().await;
    w.github.stick_reads("issues/list-comments", 2);
    assert_says(&pr.approve("reviewer").await, "approved `app`");
    w.finish().await;
}

#[tokio::test]
async fn the_bots_own_last_edit_is_not_taken_for_a_forgery() {
    let w = patient("").await;
    let pr = w.open(app("two")).await;
    let before = w.github.replica();
    pr.review("reviewer", Verdict::Approved).await;
    before.answer("issues/list-comments", 2);
    pr.rerun_check("author").await;
    assert_eq!(pr.replies(), [""; 0]);
    assert_applied(&w, &pr).await;
    w.finish().await;
}
