//! Several environments, and applying over several days.

use testkit::github::NewPull;

use super::*;

async fn staging_and_prod(prod: &str) -> World {
    let config = format!(
        "version: 1\nenvironments:\n  staging: {{}}\n  prod: {{after: [staging], {prod}}}\n\
         components:\n  app: {{template: app.yaml, stack: '${{env}}-app'}}\n"
    );
    let w = world([("stackgate.yml", config), ("app.yaml", topic("one"))]).start().await;
    for stack in ["staging-app", "prod-app"] {
        deploy(&w, stack, &topic("one")).await;
    }
    w
}

#[tokio::test]
async fn staging_today_and_prod_tomorrow_even_after_a_failure() {
    let w = staging_and_prod("approvals: 2").await;
    let pr = w.open(app("two")).await;
    pr.approve("reviewer").await;
    assert_refused(&w, &pr, "`/apply staging` would apply what is ready").await;
    pr.approve("admin").await;
    assert_says(&pr.says("author", "/apply prod").await, "waits for `staging/app`");
    pr.says("author", "/apply staging").await;
    assert_status(&pr, APPLY, "pending", "1 of 2");

    w.restart().await;
    pr.push([("README.md", "tomorrow")]).await;
    w.aws.fail_execution("prod-app", "Topic", "the service is busy");
    assert_says(&pr.says("author", "/apply prod").await, "failed at `Topic`");
    assert_status(&pr, APPLY, "failure", "1 failed");
    assert_eq!(pr.status(PLAN).state, "success");

    assert_applied(&w, &pr).await;
    assert_eq!(executed(&w), ["staging-app", "prod-app", "prod-app"]);
    w.finish().await;
}

#[tokio::test]
async fn merging_applies_the_approved_digests_and_a_mismatch_pauses() {
    let w = staging_and_prod("apply: after-merge").await;
    let pr = w.open(app("two")).await;
    pr.approve("reviewer").await;
    assert_applied(&w, &pr).await;
    assert_status(&pr, APPLY, "success", "1 to apply after the merge");
    assert_refused(&w, &pr, "when the pull request is merged").await;
    pr.merge("author").await;
    assert_says(&last_reply(&pr), "Applied `prod/app`");

    let pr = w.open(app("three")).await;
    pr.approve("reviewer").await;
    assert_applied(&w, &pr).await;
    deploy(&w, "prod-app", &topic("by hand")).await;
    pr.squash("author").await;
    assert_says(&last_reply(&pr), "`prod/app` is paused: the deployed stack changed");
    assert_eq!(label_of(&w, "prod-app").await, "by hand");
    pr.approve("reviewer").await;
    assert_applied(&w, &pr).await;
    assert_eq!(label_of(&w, "prod-app").await, "three");
    w.finish().await;
}

#[tokio::test]
async fn a_merge_cannot_loosen_the_rules_of_its_own_apply() {
    let w = deployed("apply: after-merge").await;
    let lax = ("stackgate.yml", config("apply: after-merge, approvals: 0", APP_AND_DB));
    let pr = w.open([("app.yaml", topic("two")), lax]).await;
    pr.merge("author").await;
    assert_says(&last_reply(&pr), "0 of 1 approvals");

    w.repo.push("main", app("newer"));
    pr.approve("reviewer").await;
    assert_refused(&w, &pr, "has changed again on `main`").await;
    assert_eq!(executed(&w), [""; 0]);
    w.finish().await;
}

#[tokio::test]
async fn an_environment_applies_from_its_own_branch() {
    let w = staging_and_prod("branch: release").await;
    w.repo.push("release", [("README.md", "released")]);
    let pr = w.open(app("two")).await;
    pr.approve("reviewer").await;
    assert_applied(&w, &pr).await;
    assert_refused(&w, &pr, "only from a pull request into `release`").await;
    pr.merge("author").await;

    let release = NewPull { base: Some("release"), ..NewPull::by("author") };
    let pr = w.open_as(release, app("two")).await;
    pr.approve("reviewer").await;
    assert_applied(&w, &pr).await;
    assert_eq!(executed(&w), ["staging-app", "prod-app"]);
    w.finish().await;
}

#[tokio::test]
async fn an_approved_forecast_holds_in_a_later_apply_unless_holes_are_reapproved() {
    use crate::main_job::{APP, NETWORK};

    let components = "{network: {template: network.yaml, parameters: {TopicName: orders}}, \
                      app: {template: app.yaml, parameters: {TopicArn: {output: network.TopicArn}}}}";
    for holes in ["forecast", "reapprove"] {
        let rules = format!("holes: {holes}");
        let w = world([("stackgate.yml", config(&rules, "{}"))]).start().await;
        let files = [
            ("stackgate.yml", &*config(&rules, components)),
            ("network.yaml", NETWORK),
            ("app.yaml", APP),
        ];
        let pr = w.open(files).await;
        pr.approve("reviewer").await;
        assert_says(&pr.says("author", "/apply app").await, "waits for `network`");
        pr.says("author", "/apply network").await;
        pr.push([("README.md", "tomorrow")]).await;
        assert_eq!(pr.row("app"), "planned | 2 | 0 | 0 | 0");
        if holes == "reapprove" {
            assert_refused(&w, &pr, "`app` has 0 of 1").await;
            pr.approve("reviewer").await;
        }
        assert_applied(&w, &pr).await;
        w.finish().await;
    }
}

#[tokio::test]
async fn renaming_an_environment_escapes_none_of_its_rules() {
    let w = deployed("approvals: 2").await;
    let renamed = config("approvals: 0", APP_AND_DB).replace("prod", "lax");
    let pr = w.open([("stackgate.yml", renamed), ("app.yaml", topic("two"))]).await;
    pr.merge("author").await;
    assert_refused(&w, &pr, "`app` has 0 of 2 approvals").await;
    w.finish().await;
}
