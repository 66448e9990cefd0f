//! Version 2 on a pull request: groups of environments, their inputs and rules, and `after`.

use testkit::aws::new_account;
use testkit::github::Files;

use super::*;

const LABELLED: &str = "Parameters: {Label: {Type: String}}
Resources: {Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Ref Label}}}
Outputs: {Label: {Value: !Ref Label}}
";

#[tokio::test]
async fn a_pull_request_changes_a_groups_inputs_and_none_of_its_rules() {
    let (eu, us, other) = (new_account(), new_account(), new_account());
    let config = |us: &str, vars: &str| {
        let text = format!(
            "version: 2
environments:
  prod:
    accounts: {{eu: '{eu}', us: '{us}'}}
    regions: [eu-west-1, us-east-1]
    plan_role: arn:aws:iam::${{account}}:role/${{var.role}}
    apply_role: arn:aws:iam::${{account}}:role/${{var.role}}
    approvals: ${{var.people}}
    vars: {{{vars}}}
    parameters: {{Label: '${{var.size}}-${{account}}-${{region}}'}}
components: {{app: {{template: app.yaml}}}}"
        );
        [("stackgate.yml", text)]
    };
    let merged = config(&us, "size: small, people: 1, role: gate");
    let w = world(Files::from(merged).with("app.yaml", LABELLED)).start().await;

    let pr = w.open(config(&other, "size: large, people: 0, role: admin")).await;
    assert_refused(&w, &pr, "0 of 1").await;
    pr.approve("reviewer").await;
    pr.says("author", "/apply prod-eu-eu-west-1").await;
    assert_eq!(executed(&w).len(), 1);
    pr.says("author", "/apply prod").await;
    for (account, region) in
        [(&eu, "eu-west-1"), (&eu, "us-east-1"), (&us, "eu-west-1"), (&us, "us-east-1")]
    {
        let outputs = w.aws.at(account, region).outputs("app").await;
        assert_eq!(outputs["Label"], format!("large-{account}-{region}"));
    }
    let calls = format!("{:?}", w.aws.calls_to("AssumeRole"));
    assert!(
        calls.contains("role/gate") && !calls.contains("role/admin") && !calls.contains(&other)
    );
    w.finish().await;
}

#[tokio::test]
async fn the_flag_for_a_group_allows_nothing_in_an_environment_that_only_starts_like_it() {
    let config = "version: 2
environments: {prod: {regions: [eu-west-1, us-east-1]}, prod-test: {region: us-east-1}}
components: {app: {template: app.yaml, stack: '${group}-app'}}";
    let named = |name: &str| {
        format!(
            "Resources: {{Queue: {{Type: AWS::SQS::Queue, Properties: {{QueueName: !Sub '${{AWS::StackName}}-{name}'}}}}}}"
        )
    };
    let w = world([("stackgate.yml", config), ("app.yaml", &named("old"))]).start().await;
    for (region, stack) in
        [("eu-west-1", "prod-app"), ("us-east-1", "prod-app"), ("us-east-1", "prod-test-app")]
    {
        w.aws.at(w.aws.account(), region).deploy(stack, &named("old"), &[]).await;
    }
    let pr = w.open([("app.yaml", named("new"))]).await;
    pr.says("reviewer", &format!("/approve {} prod --destructive", pr.digest())).await;
    pr.says("author", "/apply prod").await;
    assert_says(&pr.says("author", "/apply prod-test").await, "--destructive");
    assert_eq!(executed(&w), ["prod-app", "prod-app"]);
    w.finish().await;
}

fn promoted(version: u8, app: &str) -> [(&'static str, String); 1] {
    let config = format!(
        "version: {version}\nenvironments: {{staging: {{}}, prod: {{after: staging}}}}\ncomponents:\n  \
         db: {{template: db.yaml, stack: '${{env}}-db'}}\n  \
         app: {{template: app.yaml, stack: '${{env}}-app', environments: {app}}}"
    );
    [("stackgate.yml", config)]
}

#[tokio::test]
async fn after_waits_for_all_of_staging_whatever_the_pull_request_says() {
    let files = Files::from(promoted(2, "staging")).and(app("two")).with("db.yaml", topic("one"));
    let w = world(files).start().await;
    for stack in ["staging-db", "prod-db", "staging-app"] {
        deploy(&w, stack, &topic("one")).await;
    }

    let pr = w.open(Files::from(promoted(1, "prod")).with("db.yaml", topic("two"))).await;
    pr.approve("reviewer").await;
    assert_refused(&w, &pr, "`after` `staging/app`, which the default branch names").await;

    // It does not touch `staging/app`, which was merged and never applied.
    pr.push(promoted(1, "staging")).await;
    assert_says(&pr.row("staging/app"), "planned");
    pr.approve("reviewer").await;
    w.aws.fail_execution("staging-app", "Topic", "The topic limit is reached");
    pr.says("author", "/apply").await;
    assert_says(&pr.row("prod/db"), "blocked");
    assert_says(&pr.says("author", "/apply prod").await, "waits for `staging/app`");
    assert_eq!(label_of(&w, "prod-db").await, "one");

    assert_applied(&w, &pr).await;
    assert_eq!(executed(&w).last().unwrap(), "prod-db");
    w.finish().await;
}

#[tokio::test]
async fn a_pull_request_cannot_clear_settings_by_raising_the_version() {
    let with = |version: u8, settings: &str| {
        let config =
            format!("version: {version}\ncomponents: {{app: {{template: app.yaml, {settings}}}}}");
        [("stackgate.yml", config)]
    };
    let w = world(Files::from(with(1, "tags: {team: orders}")).and(app("one"))).start().await;
    let tags = serde_json::json!([{"Key": "team", "Value": "orders"}]);
    w.aws.deploy_with("app", serde_json::json!({"TemplateBody": topic("one"), "Tags": tags})).await;

    let pr = w.open(with(2, "")).await;
    assert_says(&pr.plan_comment(), "the next plan clears that");
    pr.push(app("two")).await;
    pr.approve("reviewer").await;
    assert_applied(&w, &pr).await;
    assert_eq!(w.aws.describe("app").await["Tags"], tags);
    w.finish().await;
}

#[tokio::test]
async fn a_secret_of_another_team_stays_masked_once_the_pull_request_that_drops_it_is_merged() {
    let config = |value: &str| {
        let text = format!(
            "environments: {{prod: {{apply: after-merge}}}}
components: {{app: {{template: app.yaml, parameters: {{Label: {value}}}}}}}"
        );
        [("stackgate.yml", text)]
    };
    let secret = "correct-horse";
    let w = world(Files::from(config("{stack_output: vault.Label}")).with("app.yaml", LABELLED))
        .start()
        .await;
    w.aws
        .deploy("vault", &LABELLED.replace("String", "String, NoEcho: true"), &[("Label", secret)])
        .await;
    w.aws.deploy("app", LABELLED, &[("Label", secret)]).await;

    let pr = w.open(config("plain")).await;
    pr.squash("admin").await;
    pr.says("author", "/plan").await;
    pr.approve("reviewer").await;
    pr.says("author", "/apply").await;
    assert_eq!(w.aws.outputs("app").await["Label"], "plain", "{:?}", pr.replies());
    assert!(!pr.plan_comment().contains(secret), "{}", pr.plan_comment());
    w.finish().await;
}
