//! A merge's apply outlasts an outage, and nothing is green while it has not happened.

use testkit::faults::{Fault, Side, When};
use testkit::github::{NewPull, Webhooks};
use testkit::world::{Builder, until};

use super::*;

/// One failure would end a job, were it counted.
fn setting(rules: &str) -> Builder {
    let config = config(&format!("apply: after-merge, {rules}"), APP);
    world([("stackgate.yml", config), ("app.yaml", topic("one"))]).env("STACKGATE_ATTEMPTS", "1")
}

async fn approved(w: &World) -> PullRequest<'_> {
    deploy(w, "app", &topic("one")).await;
    let pr = w.open(app("two")).await;
    pr.approve("reviewer").await;
    assert_says(&pr.plan_comment(), "merging applies it");
    pr
}

fn waits(w: &World) -> usize {
    w.logs().matches("Waiting for an outage to end").count()
}

async fn waits_again(w: &World) {
    let before = waits(w);
    until("the job waits or ends", async || waits(w) > before || w.logs().contains("Gave up"))
        .await;
    assert!(waits(w) > before, "the job was given up");
}

/// The apply's status on the head and on the merge commit.
fn states(pr: &PullRequest, merge: &str) -> [String; 2] {
    [&pr.head(), merge].map(|it| pr.repo().status(it, APPLY).map(|it| it.state).unwrap_or_default())
}

async fn assert_owed_until_apply(w: &World, pr: &PullRequest<'_>, merge: &str) {
    for commit in [&pr.head(), merge] {
        let status = w.repo.status(commit, APPLY).expect("a status");
        assert!(
            status.state != "success" && status.description.contains("not applied"),
            "{status:?}"
        );
    }
    assert!(!pr.plan_comment().contains("merging applies"), "{}", pr.plan_comment());
    assert_says(&last_reply(pr), "`/apply`");
    assert_eq!(executed(w), [""; 0]);

    w.faults.clear();
    pr.approve("reviewer").await;
    assert_applied(w, pr).await;
    assert_eq!(states(pr, merge), ["success"; 2]);
    w.finish().await;
}

#[tokio::test]
async fn a_merges_apply_outlasts_one_outage_after_another() {
    let w = setting("").start().await;
    let pr = approved(&w).await;
    let github = w.faults.add(When::any().on(Side::GitHub), Fault::FailBefore);
    let git = w.faults.add(When::named("git"), Fault::FailBefore);
    let aws = w.faults.add(When::any().on(Side::Aws), Fault::FailBefore);
    let merge = pr.now().merge("author");
    waits_again(&w).await;
    github.release();
    until("git has failed", async || w.logs().contains("`git fetch` failed")).await;
    assert_eq!(states(&pr, &merge), ["pending"; 2]);
    git.release();
    until("AWS has failed", async || w.logs().contains("AWS is down")).await;

    // The execution begins, and its answer is lost.
    let answer = w.faults.add(When::named("ExecuteChangeSet"), Fault::FailAfter);
    aws.release();
    until("it cannot be followed", async || w.logs().contains("cannot be followed")).await;
    answer.release();
    w.finish().await;
    assert_eq!(executed(&w), ["app"]);
    assert_says(&last_reply(&pr), "Applied `app`");
    assert_eq!(states(&pr, &merge), ["success"; 2]);
}

#[tokio::test]
async fn a_request_that_always_fails_ends_a_merges_apply_and_nothing_stays_green() {
    let w = setting("").env("STACKGATE_OUTAGE_LIMIT", "1s").start().await;
    let pr = approved(&w).await;
    w.faults.add(When::named("git/get-ref"), Fault::FailBefore);
    let merge = pr.merge("author").await;
    assert!(waits(&w) > 0);
    assert_says(&last_reply(&pr), "has given up");
    assert_owed_until_apply(&w, &pr, &merge).await;
}

#[tokio::test]
async fn a_merges_apply_can_be_cancelled_while_it_waits() {
    let w = setting("").start().await;
    let pr = approved(&w).await;
    w.faults.add(When::named("git"), Fault::FailBefore);
    let merge = pr.now().merge("author");
    waits_again(&w).await;
    pr.says("author", "/cancel").await;
    assert!(states(&pr, &merge).iter().all(|state| state != "success"));
    assert_says(&pr.replies().concat(), "say `/apply`");
    w.finish().await;
}

#[tokio::test]
async fn a_refused_merge_says_that_it_is_not_applied() {
    let w = setting("").start().await;
    deploy(&w, "app", &topic("one")).await;
    let pr = w.open(app("two")).await;
    let merge = pr.merge("author").await;
    assert_owed_until_apply(&w, &pr, &merge).await;
}

#[tokio::test]
async fn a_role_that_is_refused_is_no_outage_but_an_unreachable_sts_is() {
    let w = setting("").start().await;
    let roles =
        format!("plan_role: '{}', apply_role: '{}'", w.aws.role("plan"), w.aws.role("apply"));
    w.repo.push("main", [("stackgate.yml", config(&format!("apply: after-merge, {roles}"), APP))]);
    let pr = approved(&w).await;
    let down = w.faults.add(When::named("AssumeRole"), Fault::FailBefore);
    let merge = pr.now().merge("author");
    waits_again(&w).await;
    w.faults.add(When::named("AssumeRole"), Fault::Deny);
    down.release();
    w.idle().await;
    assert_owed_until_apply(&w, &pr, &merge).await;
}

#[tokio::test]
async fn a_merges_apply_does_not_turn_the_promotion_of_its_commit_green() {
    let environments = "{staging: {branch: staging, apply: after-merge}, prod: {}}";
    let components = "{app: {template: app.yaml, stack: '${env}-app'}}";
    let config = format!("version: 1\nenvironments: {environments}\ncomponents: {components}\n");
    let w = world([("stackgate.yml", config), ("app.yaml", topic("one"))]).start().await;
    w.repo.push("staging", [("notes", "")]);
    let into_staging = NewPull { base: Some("staging"), ..NewPull::by("author") };
    let pr = w.open_as(into_staging, app("two")).await;
    pr.approve("reviewer").await;

    w.github.set_webhooks(Webhooks::Held);
    let merge = pr.now().merge("author");
    let promotion =
        w.repo.open_branch(NewPull { branch: Some("staging"), ..NewPull::by("author") });
    // The promotion is planned first, so the merge's apply is the last to report.
    w.github.release_webhooks(|events| events.retain(|it| it.payload["action"] == "opened"));
    w.idle().await;
    assert_says(&pr.says("author", "/apply").await, "Applied `");

    assert_eq!(promotion.head(), merge);
    let statuses = w.repo.statuses(&merge);
    assert!(
        statuses.iter().all(|it| it.context != APPLY || it.state != "success"),
        "{statuses:#?}"
    );
    assert_eq!(pr.status(APPLY).state, "success");
    w.finish().await;
}
