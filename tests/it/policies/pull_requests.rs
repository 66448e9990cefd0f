//! Findings and overrides, in the App and in the Action.

use std::collections::BTreeSet;

use super::*;
use crate::action::runner::Runner;
use crate::world;

/// The ACL of `site` is a hole.
const CHAIN: &str =
    "up: {template: up.yaml}, site: {template: bucket.yaml, parameters: {Acl: {output: up.Acl}}}";

const NAMED: &str = "rule named { AWS::S3::Bucket { Properties.BucketName exists } }";

fn start(more: &str) -> [(&'static str, String); 3] {
    [
        ("stackgate.yml", config(more, "")),
        (RULES, NO_PUBLIC_BUCKETS.into()),
        ("bucket.yaml", BUCKET.into()),
    ]
}

#[tokio::test]
async fn a_finding_stands_until_an_owner_overrides_what_was_shown() {
    let w = world(start("")).start().await;
    let loosened = config("", &public("site")).replace("'@maintainer'", "'@reviewer'");
    let pr =
        w.open([("stackgate.yml", loosened.as_str()), (RULES, "rule any { Plan exists }")]).await;
    let (comment, first) = (pr.plan_comment(), pr.digest());
    assert_says(
        &comment,
        "**Blocking policy** `no_public_buckets` fails for `Files` in `site` at `bucket.yaml:7`",
    );
    assert_says(&comment, &format!("/approve {first} --override"));
    assert_says(&comment, "Changes to rules take effect once they are merged");
    assert_says(&format!("{:?}", pr.check_runs()), "Policy no_public_buckets");

    let reply = pr.says("reviewer", &format!("/approve {first} --override")).await;
    assert_says(&reply, "`reviewer` is not an owner of the policy");
    pr.approve("maintainer").await;
    assert_says(&pr.says("author", "/apply").await, "`site` is blocked by `no_public_buckets`");
    let reply = pr.says("maintainer", &format!("/approve {first} --override")).await;
    assert_says(&reply, "That overrides findings in `site`");
    assert_says(&pr.plan_comment(), "**Overridden policy** `no_public_buckets`");

    // The stored plan does not know of the new rule, but the last check before the execution does.
    w.repo.push("main", [("policies/named.guard", NAMED)]);
    assert_says(
        &pr.says("author", "/apply").await,
        "`named` for `Files` that nobody has overridden",
    );
    pr.says("maintainer", &format!("/approve {first} --override")).await;
    assert_says(
        &pr.says("author", "/apply").await,
        "`site` is blocked by `named` for `Files`. Fix",
    );
    assert_eq!(executed(&w.aws), [""; 0]);

    pr.says("maintainer", &format!("/approve {} --override", pr.digest())).await;
    assert_says(&pr.says("author", "/apply").await, "Applied `site`");
    let audit = w.audit_log().await.join("\n");
    assert!(audit.contains("approved with override"));
    assert!(audit.contains("no_public_buckets for Files; named for Files, by maintainer"));
    w.finish().await;
}

#[tokio::test]
async fn a_filled_hole_is_judged_before_its_member_executes() {
    let w = world(start("")).start().await;
    let pr = w.open([("stackgate.yml", config("", CHAIN).as_str()), ("up.yaml", SOURCE)]).await;
    assert_says(&pr.plan_comment(), "`no_public_buckets` is not yet judged for `Files` in `site`");
    pr.says("maintainer", &format!("/approve {} --override", pr.digest())).await;
    assert_says(&pr.says("author", "/apply").await, "`site` is paused: it has a finding of");
    assert_eq!(executed(&w.aws), ["up"]);
    assert_says(&pr.plan_comment(), "`Properties.AccessControl` is `PublicRead`");

    pr.says("maintainer", &format!("/approve {} --override", pr.digest())).await;
    assert_says(&pr.says("author", "/apply").await, "Applied `site`");
    w.finish().await;
}

#[tokio::test]
async fn an_emergency_overrides_the_findings_of_its_own_plan_and_no_later_one() {
    let rules = "emergency: '@author'";
    let w = world(start(rules)).start().await;
    let components = format!("{}, {CHAIN}", public("open"));
    let pr =
        w.open([("stackgate.yml", config(rules, &components).as_str()), ("up.yaml", SOURCE)]).await;
    let reply = pr.says("author", &format!("/apply {} --emergency down", pr.digest())).await;
    assert_says(&reply, "`site` is paused: it has a finding of");
    assert_eq!(BTreeSet::from_iter(executed(&w.aws)), ["open", "up"].map(String::from).into());
    assert_says(&format!("{:?}", w.repo.issues()), "It overrides `no_public_buckets` for `Files`");
    assert_says(&pr.says("author", "/apply").await, "`site` is blocked by");

    let reply = pr.says("author", &format!("/apply {} --emergency still down", pr.digest())).await;
    assert_says(&reply, "Applied `site`");
    w.finish().await;
}

#[tokio::test]
async fn a_merge_cannot_drop_the_policy_of_its_own_apply() {
    let w = world(start("apply: after-merge")).start().await;
    let config = format!(
        "version: 2\nenvironments: {{prod: {{apply: after-merge}}}}\ncomponents: {{{CHAIN}}}"
    );
    let pr = w.open([("stackgate.yml", config.as_str()), ("up.yaml", SOURCE)]).await;
    pr.approve("reviewer").await;
    pr.merge("author").await;
    assert_eq!(executed(&w.aws), ["up"], "{:?}", pr.replies());
    pr.says("author", "/plan").await;
    assert_says(&pr.says("author", "/apply").await, "`site` is blocked by `no_public_buckets`");
    w.finish().await;
}

#[tokio::test]
async fn the_action_keeps_an_override_to_the_findings_that_its_digest_names() {
    let runner = Runner::start(start("")).await;
    let pull = runner.repo.open([("stackgate.yml", config("", &public("site")))]);
    runner.run().await.ends("planned", 0);
    pull.says("maintainer", &format!("/approve {} --override", pull.digest()));
    runner.repo.push("main", [("policies/named.guard", NAMED)]);
    pull.says("author", "/apply");
    runner.run().await;
    assert_says(&pull.replies().pop().unwrap(), "`site` is blocked by `named` for `Files`. Fix");
    assert_eq!(executed(&runner.aws), [""; 0]);

    pull.says("maintainer", &format!("/approve {} --override", pull.digest()));
    pull.says("author", "/apply");
    runner.run().await.ends("applied", 0);
}
