//! A writer can edit any comment of the bot's. None of them then passes for the plan.

use testkit::faults::{Fault, When};
use testkit::github::{APP_LOGIN, Comment, Verdict, Webhooks};

use super::*;

/// Has the bot reply, and returns the reply.
async fn reply(pr: &PullRequest<'_>) -> Comment {
    pr.says("author", "/help").await;
    pr.comments().pop().unwrap()
}

/// The plan comment, marker and digest included, with a harmless value in place of the real one.
fn forgery(pr: &PullRequest) -> String {
    pr.plan_comment().replace("unreviewed", "harmless")
}

fn body_of(pr: &PullRequest, id: u64) -> Option<String> {
    pr.comments().into_iter().find(|comment| comment.id == id).map(|comment| comment.body)
}

fn notices(pr: &PullRequest) -> usize {
    pr.replies().iter().filter(|reply| reply.contains(" altered ")).count()
}

#[tokio::test]
async fn a_reply_that_is_edited_into_a_plan_voids_the_approvals_given_meanwhile() {
    #[derive(Debug, Clone, Copy, PartialEq)]
    enum Then {
        Left,
        PutBack,
        Deleted,
    }

    let w = deployed("").await;
    let pr = w.open(app("unreviewed")).await;
    let (approve, forged) = (format!("/approve {}", pr.digest()), forgery(&pr));
    for edits in [Webhooks::Held, Webhooks::Lost] {
        for then in [Then::Left, Then::PutBack, Then::Deleted] {
            let (honest, before) = (reply(&pr).await, notices(&pr));
            w.github.set_webhooks(Webhooks::Held);
            pr.now().edit_comment("author", honest.id, &forged);
            pr.now().says("reviewer", &approve);
            pr.now().review("maintainer", Verdict::Approved);
            match then {
                Then::Left => {}
                Then::PutBack => pr.now().edit_comment("author", honest.id, &honest.body),
                Then::Deleted => pr.now().delete_comment("author", honest.id),
            }
            w.github.release_webhooks(|events| {
                events.retain(|it| {
                    edits == Webhooks::Held || it.payload["sender"]["login"] != "author"
                });
            });
            w.idle().await;
            let expected = (then != Then::Deleted).then_some(honest.body);
            assert_eq!(body_of(&pr, honest.id), expected, "{edits:?}, {then:?}");
            assert!(notices(&pr) > before, "{edits:?}, {then:?}");
            assert_refused(&w, &pr, "0 of 1").await;
        }
    }
    pr.approve("reviewer").await;
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn an_earlier_approval_outlives_an_edit_and_tidying_raises_no_alarm() {
    let w = deployed("").await;
    let pr = w.open(app("unreviewed")).await;
    let (first, second) = (reply(&pr).await, reply(&pr).await);
    pr.approve("reviewer").await;
    pr.delete_comment("author", first.id).await;
    assert_eq!(notices(&pr), 0);

    pr.edit_comment("author", second.id, &forgery(&pr)).await;
    assert_says(&last_reply(&pr), "`author` altered a comment");
    assert_eq!(body_of(&pr, second.id), Some(second.body));
    assert_applied(&w, &pr).await;
    assert_eq!(notices(&pr), 1);
    w.finish().await;
}

#[tokio::test]
async fn a_comment_with_no_record_is_sound_until_it_is_edited() {
    let w = deployed("approvals: 2").await;
    let pr = w.open(app("unreviewed")).await;
    let (approve, forged) = (format!("/approve {}", pr.digest()), forgery(&pr));
    // As an earlier release, or a crash, leaves them.
    pr.now().says(APP_LOGIN, "<!-- stackgate:reply 1 -->\nPlanned.");
    pr.approve("admin").await;
    assert_eq!(notices(&pr), 0);

    let duplicate = pr.now().says(APP_LOGIN, &pr.plan_comment());
    w.github.set_webhooks(Webhooks::Lost);
    pr.now().edit_comment("author", duplicate, &forged);
    w.github.set_webhooks(Webhooks::Delivered);
    assert_says(&pr.says("reviewer", &approve).await, "counts for nothing");
    assert_says(&body_of(&pr, duplicate).unwrap(), "has removed its text");
    assert_refused(&w, &pr, "1 of 2").await;
    w.finish().await;
}

#[tokio::test]
async fn a_forged_marker_suppresses_no_command() {
    let w = deployed("").await;
    let pr = w.open(app("two")).await;
    let (honest, plan) = (reply(&pr).await, pr.plan());
    w.github.set_webhooks(Webhooks::Held);
    let marker = format!("<!-- stackgate:reply {} -->", pr.now().says("reviewer", "/cancel"));
    pr.now().edit_comment_at_once(honest.id, &marker);
    pr.now().edit_comment_at_once(plan.id, &marker);
    w.github.release_webhooks(|_| ());
    w.idle().await;
    assert_says(&last_reply(&pr), "nothing to cancel");
    w.finish().await;
}

#[tokio::test]
async fn hiding_a_comment_as_outdated_voids_nothing() {
    let w = deployed("").await;
    let pr = w.open(app("two")).await;
    let recorded = reply(&pr).await;
    for webhooks in [Webhooks::Lost, Webhooks::Delivered] {
        w.github.set_webhooks(webhooks);
        let unrecorded = pr.now().says(APP_LOGIN, "<!-- stackgate:reply 1 -->\nPlanned.");
        for id in [recorded.id, unrecorded, pr.plan().id] {
            pr.now().hide_comment("author", id);
        }
        w.github.set_webhooks(Webhooks::Delivered);
        assert_says(&pr.approve("reviewer").await, "approved `app`");
        assert_says(&body_of(&pr, unrecorded).unwrap(), "Planned.");
    }
    assert_eq!(notices(&pr), 0);
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn a_forgery_is_undone_although_its_edit_history_cannot_be_read() {
    let w = deployed("").await;
    let pr = w.open(app("unreviewed")).await;
    w.faults.add(When::named("graphql"), Fault::Deny);
    pr.edit_comment("author", pr.plan().id, &forgery(&pr)).await;
    assert_says(&pr.plan_comment(), "unreviewed");
    assert_eq!(notices(&pr), 1);
    w.finish().await;
}
