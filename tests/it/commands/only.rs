//! `--only`

use testkit::aws::new_account;

use super::*;

#[tokio::test]
async fn what_is_left_out_needs_no_credentials() {
    let aws = Aws::start().await;
    let (project, staging) = (chain(&aws), aws.at(&new_account(), aws.region()));
    let environments = format!(
        "environments:\n  staging: {{plan_role: '{}'}}\n  prod: {{account: '{}', after: [staging]}}\n",
        staging.role("plan"),
        aws.account()
    );
    project.write("stackgate.yml", format!("{CHAIN}{environments}"));

    let checked = project.run("check --format json --only staging/app prod/network").await.ok();
    assert_eq!(members(&checked), ["prod/network planned", "staging/app planned"]);
    let plan = project.run("plan --only prod --format json --out ../plan.json").await.ok();
    assert_eq!(members(&plan), ["prod/app planned", "prod/network planned"]);
    plan.says("leaves out `staging/app`, `staging/network`, which `after` puts first");
    project.apply().await.ok();
    project.run("drift --only prod").await.ok().says("No drift in 2 stacks");
    project.run("status --only prod/app,prod/network").await.ok().says("2 stacks: 2 deployed");

    assert_eq!(aws.calls_to("AssumeRole").len(), 0);
    assert!(aws.calls().iter().all(|call| call.place.account == aws.account()));
}

#[tokio::test]
async fn a_stack_that_is_left_out_is_read_as_it_is_deployed_and_never_changed() {
    let aws = Aws::start().await;
    let project = chain(&aws);
    project.run("plan --only app").await.exits(1).says("Add `network` to `--only`");
    project.run("apply --yes").await.ok();

    project.edit("stackgate.yml", "orders", "sales");
    let downstream = project.run("plan --only app --format json").await.ok();
    assert_eq!(downstream.member("app")["operation"], "nothing");
    let untouched = project.run("plan --only app --base main --format json").await.ok();
    assert_eq!(members(&untouched), NONE);

    let upstream = project.run("apply --only network --yes --destructive").await.ok();
    upstream.says("leaves out `app`, whose inputs this plan may change");
    assert_eq!(aws.executed(), ["network", "app", "network"]);
}

#[tokio::test]
async fn a_word_that_names_nothing_is_an_error_and_not_an_empty_plan() {
    let project = chain(&Aws::start().await);
    for (words, advice) in [
        ("app Netwrok", "Did you mean `network`?"),
        ("database", "The stacks are `app`, `network`."),
        ("app .", "If it is the folder, put it before `--only`."),
    ] {
        project.run(&format!("check --only {words}")).await.exits(1).says(advice);
    }
}
