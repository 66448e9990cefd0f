//! Whose approval counts, for what, and until when.

use testkit::github::{Files, Role, Verdict, Webhooks};

use super::*;

#[tokio::test]
async fn apply_needs_a_writer_and_someone_elses_approval() {
    let w = deployed("").await;
    let lowered = ("stackgate.yml", config("approvals: 0", APP_AND_DB));
    let pr = w.open([("app.yaml", topic("two")), lowered]).await;
    assert_says(&pr.plan_comment(), "take effect once they are merged");
    assert_refused(&w, &pr, "`app` has 0 of 1 approvals").await;

    assert_says(&pr.approve("author").await, "`author` is the author");
    assert_says(&pr.approve("reader").await, "no write access");
    assert_says(&pr.says("reviewer", &format!("/approve {}", "0".repeat(32))).await, "no plan");
    assert_refused(&w, &pr, "0 of 1 approvals").await;

    assert_says(&pr.approve("reviewer").await, "`reviewer` approved `app`");
    assert_says(&pr.says("reader", "/apply").await, "no write access");
    w.repo.set_role("reviewer", Role::Read);
    assert_refused(&w, &pr, "`reviewer` has no write access").await;
    assert_eq!(executed(&w), [""; 0]);

    w.repo.set_role("reviewer", Role::Write);
    assert_says(&assert_applied(&w, &pr).await, "Applied `app`");
    assert_eq!(label_of(&w, "app").await, "two");
    assert_says(&pr.says("author", "/apply").await, "Nothing to apply");
    w.finish().await;
}

#[tokio::test]
async fn help_and_mistakes_are_answered_and_conversation_is_not() {
    let w = deployed("").await;
    let pr = w.open(app("two")).await;
    assert_says(&pr.says("author", "/stackgate help").await, "| `/unlock` |");
    assert_says(&pr.says("author", "/approve").await, "32 hex digits");
    assert_says(
        &pr.says("author", "/apply ap").await,
        "is called `ap`. The stacks are `app`, `db`",
    );
    assert_says(&pr.says("author", "/cancel").await, "nothing to cancel");
    assert_eq!(pr.says("author", "Shall I /apply?\n> /apply").await, "");
    assert_says(&pr.says("author", "LGTM\n/apply").await, "first line");
    assert_says(&pr.says("author", "/aply").await, "`/apply`");
    assert_eq!(pr.says("stranger", "/aply").await, "");
    pr.review_saying("reviewer", Verdict::Approved, "/apply").await;
    assert_says(&last_reply(&pr), "A review's text holds no commands");
    assert_eq!(executed(&w), [""; 0]);

    assert_says(&pr.says("author", "/plan db").await, "2 members");
    pr.push(app("three")).await;
    assert_eq!(pr.row("db"), "planned | 1 | 0 | 0 | 0", "what `/plan` added stays");

    let plans = w.aws.calls_to("CreateChangeSet").len();
    pr.rerun_check("author").await;
    assert_eq!(w.aws.calls_to("CreateChangeSet").len(), plans + 2);
    w.finish().await;
}

#[tokio::test]
async fn approvers_are_people_teams_or_the_default_branchs_code_owners() {
    let w = deployed("approvals: 3, approvers: ['@admin', '@acme/platform', codeowners]").await;
    w.github.team("acme/platform", &["maintainer"]);
    w.repo.push("main", [(".github/CODEOWNERS", "/app.yaml @reviewer")]);
    let own_owners = Files::from(app("two")).with(".github/CODEOWNERS", "* @second-reviewer");
    let pr = w.open(own_owners).await;

    assert_says(&pr.approve("second-reviewer").await, "not among its approvers");
    pr.approve("maintainer").await;
    pr.review("reviewer", Verdict::Approved).await;
    assert_refused(&w, &pr, "2 of 3 approvals").await;
    pr.approve("admin").await;
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn a_dismissal_or_a_request_for_changes_withdraws() {
    let w = deployed("").await;
    let pr = w.open(app("two")).await;

    let review = pr.review("reviewer", Verdict::Approved).await;
    assert_says(&pr.plan_comment(), "Ready to apply");
    pr.dismiss("admin", review).await;
    assert_refused(&w, &pr, "0 of 1").await;

    pr.approve("maintainer").await;
    w.github.set_webhooks(Webhooks::Lost);
    pr.review("maintainer", Verdict::ChangesRequested).await;
    w.github.set_webhooks(Webhooks::Delivered);
    assert_refused(&w, &pr, "0 of 1").await;

    pr.approve("maintainer").await;
    pr.review("maintainer", Verdict::Commented).await;
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn a_review_holds_for_the_plan_that_was_read() {
    let w = deployed("").await;
    let pr = w.open(app("two")).await;
    let first = pr.head();
    let review = pr.review("reviewer", Verdict::Approved).await;

    pr.push(app("three")).await;
    pr.move_review(review);
    assert_refused(&w, &pr, "0 of 1").await;

    pr.review_at("maintainer", Verdict::Approved, &first).await;
    assert_says(&last_reply(&pr), "The review by `maintainer` counts for nothing");

    // Now this commit has had two plans, and a review cannot say which one it is for.
    deploy(&w, "app", &topic("by hand")).await;
    pr.says("author", "/plan").await;
    pr.review("admin", Verdict::Approved).await;
    assert_says(&last_reply(&pr), &format!("/approve {}", pr.digest()));
    assert_refused(&w, &pr, "0 of 1").await;
    w.finish().await;
}

#[tokio::test]
async fn a_rebase_or_a_change_to_another_member_keeps_an_approval() {
    let w = deployed("").await;
    let pr = w.open([("app.yaml", topic("two")), ("db.yaml", topic("two"))]).await;
    pr.review("reviewer", Verdict::Approved).await;
    w.repo.push("main", [("README.md", "news")]);
    pr.rebase("author").await;
    pr.push([("db.yaml", topic("three"))]).await;

    assert_refused(&w, &pr, "`db` has 0 of 1").await;
    assert_says(&last_reply(&pr), "`/apply app` would apply what is ready");
    pr.says("author", "/apply app").await;
    assert_eq!(executed(&w), ["app"]);
    assert_status(&pr, APPLY, "pending", "1 of 2");
    w.finish().await;
}

#[tokio::test]
async fn a_pusher_does_not_count_but_updating_the_branch_is_no_change() {
    let w = deployed("").await;
    let pr = w.open([("app.yaml", topic("two")), ("db.yaml", topic("two"))]).await;
    pr.push_as("reviewer", app("three")).await;
    w.github.set_webhooks(Webhooks::Lost);
    pr.push_as("admin", app("four")).await;
    w.github.set_webhooks(Webhooks::Delivered);
    // Both sides have changed this file, so the merge has content that neither had.
    w.repo.push("main", [("app.yaml", topic("one").replace("first", "second"))]);
    pr.update_branch("maintainer").await;

    for pusher in ["reviewer", "admin"] {
        let reply = pr.approve(pusher).await;
        assert_says(&reply, &format!("`{pusher}` approved `db`"));
        assert_says(&reply, &format!("`app`: `{pusher}` pushed a change"));
    }
    assert_refused(&w, &pr, "`app` has 0 of 1").await;
    pr.approve("maintainer").await;
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn an_altered_comment_is_restored_and_approvals_given_meanwhile_are_void() {
    let w = deployed("approvals: 2").await;
    let pr = w.open(app("two")).await;
    let approve = format!("/approve {}", pr.digest());
    pr.approve("admin").await;
    let honest = pr.plan();

    // The edit is undone before the service hears of it.
    w.github.set_webhooks(Webhooks::Held);
    pr.now().edit_comment("author", honest.id, "Nothing changes.");
    pr.now().says("reviewer", &approve);
    pr.now().review("maintainer", Verdict::Approved);
    pr.now().edit_comment("author", honest.id, &honest.body);
    w.github.release_webhooks(|_| ());
    w.idle().await;
    let notices = || pr.replies().iter().filter(|it| it.contains("altered the plan")).count();
    assert_says(&pr.replies().concat(), "`author` altered the plan comment");
    assert_refused(&w, &pr, "1 of 2").await;

    // Here it never hears of it.
    let before = notices();
    w.github.set_webhooks(Webhooks::Lost);
    pr.now().edit_comment("author", honest.id, "Nothing changes.");
    w.github.set_webhooks(Webhooks::Delivered);
    assert_says(&pr.says("second-reviewer", &approve).await, "counts for nothing");
    assert_eq!((notices(), pr.row("app")), (before + 1, "planned | 0 | 1 | 0 | 0".into()));

    pr.delete_comment("author", honest.id).await;
    assert_eq!(pr.row("app"), "planned | 0 | 1 | 0 | 0");
    pr.approve("reviewer").await;
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn the_audit_log_says_who_approved_and_applied_which_digest() {
    let w = deployed("").await;
    let pr = w.open(app("two")).await;
    pr.approve("reviewer").await;
    assert_applied(&w, &pr).await;
    pr.says("admin", "/unlock").await;

    sqlx::any::install_default_drivers();
    let database = sqlx::AnyPool::connect(w.database_url()).await.unwrap();
    let log = sqlx::query_as("SELECT actor || ' ' || action, digest FROM audit ORDER BY sequence");
    let log: Vec<(String, String)> = log.fetch_all(&database).await.unwrap();
    let (deeds, digests): (Vec<_>, Vec<_>) = log.into_iter().unzip();
    assert_eq!(
        deeds,
        ["reviewer approved", "author began applying", "author applied", "admin unlocked"]
    );
    assert!(digests[0].starts_with("sha256:") && digests[1..3].iter().all(|it| *it == digests[0]));
    w.finish().await;
}

#[tokio::test]
async fn a_review_that_goes_stale_ends_alone() {
    let w = deployed("approvals: 2").await;
    let pr = w.open(app("two")).await;
    let reviews = [
        pr.review("reviewer", Verdict::Approved).await,
        pr.review("admin", Verdict::Approved).await,
    ];
    pr.approve("reviewer").await;
    pr.push([("README.md", "No stack changes.")]).await;
    for review in reviews {
        pr.dismiss_as_stale(review).await;
    }
    assert_refused(&w, &pr, "1 of 2").await;
    w.finish().await;
}

#[tokio::test]
async fn a_team_that_cannot_be_read_is_named_and_the_people_beside_it_count() {
    let w = deployed("approvers: ['@acme/platform', '@acme/platfrom', '@admin']").await;
    w.github.team("acme/platform", &["reviewer"]);
    let pr = w.open(app("two")).await;
    assert_says(&pr.plan_comment(), "`@acme/platfrom` counts as empty: it does not exist");
    assert!(!pr.plan_comment().contains("`@acme/platform` counts as empty"));

    w.github.withhold_permission("members");
    w.github.expire_tokens();
    assert_says(&pr.approve("reviewer").await, "counts for nothing");
    assert_refused(&w, &pr, "lacks the permission `members: read`").await;
    pr.approve("admin").await;
    assert_applied(&w, &pr).await;
    w.finish().await;
}
