//! What a pull request may reach: forks, roles, accounts, macros and files.

use std::collections::BTreeSet;

use testkit::aws::{Aws, new_account};
use testkit::github::{Files, NewPull, Webhooks};

use super::*;

#[tokio::test]
async fn a_fork_reaches_aws_only_after_plan_for_that_commit() {
    let w = deployed("").await;
    let calls = || w.aws.calls().len();
    let before = calls();
    let pr = w.open_as(NewPull { fork: true, ..NewPull::by("stranger") }, app("two")).await;
    assert_status(&pr, PLAN, "pending", "From a fork");
    assert_eq!(pr.status(APPLY).state, "pending");
    assert_says(&pr.says("stranger", "/plan").await, "no write access");
    pr.rerun_check("reviewer").await;
    assert_refused(&w, &pr, "only checked offline").await;
    assert_eq!(calls(), before);

    pr.says("reviewer", "/plan").await;
    assert_eq!(pr.row("app"), "planned | 0 | 1 | 0 | 0");
    let before = calls();
    pr.push(app("three")).await;
    assert_status(&pr, PLAN, "pending", "From a fork");

    // The stranger pushes just after the maintainer has asked.
    w.github.set_webhooks(Webhooks::Held);
    pr.now().says("reviewer", "/plan");
    pr.now().push(app("four"));
    w.github.release_webhooks(|_| ());
    w.idle().await;
    assert_status(&pr, PLAN, "pending", "From a fork");
    assert_eq!(calls(), before);

    pr.says("reviewer", "/plan").await;
    pr.approve("reviewer").await;
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn roles_are_the_default_branchs_and_the_servers_and_name_the_pull_request() {
    let aws = Aws::start().await;
    let roles = |plan: &str, apply: &str| {
        let roles = format!("plan_role: '{}', apply_role: '{}'", aws.role(plan), aws.role(apply));
        [("stackgate.yml", config(&format!("approvals: 0, {roles}"), APP))]
    };
    let w = world(Files::from(roles("ci-plan", "ci-apply")).and(app("one")))
        .aws(&aws)
        .config("roles:\n  acme/infra: ['arn:aws:iam::{account}:role/ci-*']\n")
        .start()
        .await;
    let callers = |from: usize| {
        let calls = aws.calls().into_iter().skip(from).filter(|it| it.service == "cloudformation");
        calls.map(|it| (it.caller.role, it.caller.session)).collect::<BTreeSet<_>>()
    };
    let only = |role| [(Some(aws.role(role)), Some("stackgate-acme-infra-pr1".to_owned()))].into();

    let pr = w.open(Files::from(roles("ci-apply", "admin")).and(app("two"))).await;
    assert_eq!(callers(0), only("ci-plan"));
    let planned = aws.calls().len();
    assert_applied(&w, &pr).await;
    assert_eq!(callers(planned), only("ci-apply"));

    let applied = aws.calls().len();
    for (merged, why) in [
        (roles("ci-plan", "admin"), "does not let this repository use the role"),
        ([("stackgate.yml", config("", APP))], "needs a `plan_role` and an `apply_role`"),
    ] {
        w.repo.push("main", merged);
        pr.says("author", "/plan").await;
        assert_says(&pr.plan_comment(), why);
        assert_eq!(pr.status(PLAN).state, "failure");
    }
    assert_eq!(aws.calls().len(), applied);
    w.finish().await;
}

#[tokio::test]
async fn nothing_is_created_in_the_wrong_account_or_an_unmerged_environment() {
    let (w, other) = (deployed("").await, new_account());
    let before = w.aws.calls().len();
    let own = config("approvals: 0", APP).replace("prod", "mine");
    let pr = w.open([("stackgate.yml", own), ("app.yaml", topic("two"))]).await;
    assert_says(&pr.plan_comment(), "the default branch has no environment `mine`");
    assert_status(&pr, APPLY, "pending", "renames its environment");
    assert_refused(&w, &pr, "only checked offline").await;
    pr.push(app("one")).await;
    assert_eq!(pr.status(APPLY).state, "success");
    assert_eq!(w.aws.calls().len(), before);

    w.repo.push("main", [("stackgate.yml", config(&format!("account: '{other}'"), APP))]);
    let pr = w.open(app("two")).await;
    assert_eq!(pr.status(PLAN).state, "failure");
    assert_says(&pr.plan_comment(), &other);
    assert_eq!(w.aws.calls_to("CreateChangeSet").len(), 0);
    w.finish().await;
}

#[tokio::test]
async fn a_macro_runs_only_if_the_default_branch_lists_it() {
    let w = deployed("").await;
    let listed = [("stackgate.yml", config("macros: [Boilerplate]", APP_AND_DB))];
    let template = format!("Transform: Boilerplate\n{}", topic("two"));
    let pr = w.open(Files::from(listed.clone()).with("app.yaml", template)).await;
    assert_status(&pr, PLAN, "failure", "Boilerplate");
    assert_eq!(w.aws.calls_to("CreateChangeSet").len(), 0);

    w.repo.push("main", listed);
    pr.says("author", "/plan").await;
    assert_eq!(w.aws.calls_to("CreateChangeSet").len(), 1);
    w.finish().await;
}

#[tokio::test]
async fn no_path_or_symlink_leaves_the_repository() {
    let w = deployed("").await;
    let outside = w.folder().join("outside.yaml");
    std::fs::write(&outside, topic("private")).unwrap();
    let pr = w.open(Files::new().symlink("app.yaml", outside.to_str().unwrap())).await;
    assert_status(&pr, PLAN, "failure", "outside the repository");

    pr.push([("stackgate.yml", config("", "{app: {template: ../outside.yaml}}"))]).await;
    assert_status(&pr, PLAN, "failure", "outside the repository");
    assert_eq!(w.aws.calls_to("CreateChangeSet").len(), 0);
    w.finish().await;
}

#[tokio::test]
async fn a_broken_default_branch_lets_only_its_repair_through() {
    let w = deployed("").await;
    let pr = w.open(app("two")).await;
    w.repo.push("main", [("stackgate.yml", "components: [")]);
    pr.says("author", "/plan").await;
    assert_status(&pr, APPLY, "pending", "config is broken");
    let repair = w.open([("stackgate.yml", config("", APP_AND_DB))]).await;
    assert_eq!(repair.status(APPLY).state, "success");
    w.finish().await;
}
