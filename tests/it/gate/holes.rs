//! After a forecast is approved, only its own source may fill a hole, with the value that it left.

use testkit::cli::Project;

use super::*;

const OUTSIDER: &str = "arn:aws:iam::999999999999:root";

/// A role that trusts whoever its parameter names.
const TRUSTING: &str = "Parameters: {Who: {Type: String}, Note: {Type: String, Default: none}}
Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      Description: !Ref Note
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: 'sts:AssumeRole', Principal: {AWS: !Ref Who}}]
";

/// A role whose ARN is offered as an output and as an SSM parameter.
const BUILDER: &str = "Resources:
  Builder:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: 'sts:AssumeRole', Principal: {Service: codebuild.amazonaws.com}}]
  Shared: {Type: AWS::SSM::Parameter, Properties: {Name: /builder, Type: String, Value: !GetAtt Builder.Arn}}
Outputs:
  Arn: {Value: !GetAtt Builder.Arn}
  Name: {Value: !Ref Builder}
";

fn wired(who: &str) -> [(&'static str, String); 3] {
    let down =
        format!("{{template: down.yaml, parameters: {{Who: {who}, Note: {{output: up.Name}}}}}}");
    let config = config("", &format!("{{up: {{template: up.yaml}}, down: {down}}}"));
    [("stackgate.yml", config), ("up.yaml", BUILDER.into()), ("down.yaml", TRUSTING.into())]
}

async fn empty() -> World {
    world([("stackgate.yml", config("", "{}"))]).start().await
}

#[tokio::test]
async fn a_hole_is_filled_only_from_the_source_that_was_approved() {
    let w = empty().await;
    let pr = w.open(wired("{output: up.Arn}")).await;
    pr.approve("reviewer").await;
    pr.says("author", "/apply up").await;

    w.aws.put_parameter("/mine", OUTSIDER).await;
    for who in [&format!("'{OUTSIDER}'"), "{output: up.Name}", "{ssm: /mine}", "{stack: up}"] {
        pr.push(wired(who)).await;
        assert!(!pr.plan_comment().contains("Approvals that hold"), "{}", pr.plan_comment());
        assert_refused(&w, &pr, "`Who` no longer comes from `Arn` of `up`").await;
    }

    pr.push(wired("{output: up.Arn}")).await;
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn an_upstream_that_changes_under_weaker_rules_fills_no_approved_hole() {
    let config = |components: &str| {
        format!("environments: {{dev: {{approvals: 0}}, prod: {{}}}}\ncomponents: {{{components}}}")
    };
    let components = "up: {template: up.yaml, environments: [dev]}, down: {template: down.yaml, \
                      environments: [prod], parameters: {Who: {output: dev/up.Arn}}}";
    let w = world([("stackgate.yml", config(""))]).start().await;
    let files =
        [("stackgate.yml", &*config(components)), ("up.yaml", BUILDER), ("down.yaml", TRUSTING)];
    let pr = w.open(files).await;
    pr.approve("reviewer").await;

    // The output stays a hole, so the dependent's digest is the one that was approved.
    let forged = BUILDER.replace("Arn: {Value: !GetAtt Builder.Arn}", "Arn: {Value: !Ref Builder}");
    pr.push([("up.yaml", forged)]).await;
    assert_refused(&w, &pr, "`Who` comes from `dev/up`, whose plan is not the one approved").await;
    pr.says("author", "/apply dev").await;
    assert_refused(&w, &pr, "whose plan is not the one approved").await;
    pr.says("author", "/plan").await;
    assert_refused(&w, &pr, "is not as an approved apply left it").await;

    pr.approve("reviewer").await;
    assert_applied(&w, &pr).await;
    assert_eq!(executed(&w), ["up", "down"]);
    w.finish().await;
}

#[tokio::test]
async fn whoever_pushed_to_a_source_cannot_approve_its_reader() {
    let w = empty().await;
    let pr = w.open(wired("{output: up.Arn}")).await;
    let literal = BUILDER.replace("Arn: {Value: !GetAtt Builder.Arn}", "Arn: {Value: '*'}");
    pr.push_as("reviewer", [("up.yaml", literal)]).await;
    assert_says(&pr.approve("reviewer").await, "`down`, `up`: `reviewer` pushed a change");
    w.finish().await;
}

#[tokio::test]
async fn a_forecast_can_be_approved_after_its_source_is_applied() {
    let w = empty().await;
    let pr = w.open(wired("{ssm: /builder}")).await;
    pr.approve("reviewer").await;
    pr.says("author", "/apply up").await;
    pr.review("reviewer", testkit::github::Verdict::ChangesRequested).await;
    pr.approve("admin").await;
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn an_ssm_value_that_was_overwritten_fills_no_hole() {
    let w = empty().await;
    let pr = w.open(wired("{ssm: /builder}")).await;
    pr.approve("reviewer").await;
    pr.says("author", "/apply up").await;
    w.aws.put_parameter("/builder", OUTSIDER).await;
    assert_refused(&w, &pr, "is not as an approved apply left it").await;
    assert!(!pr.plan_comment().contains("Approvals that hold"), "{}", pr.plan_comment());
    w.finish().await;
}

#[tokio::test]
async fn in_a_terminal_an_ssm_value_written_before_it_is_read_back_fills_no_hole() {
    use testkit::faults::{Fault, When};

    let aws = testkit::aws::Aws::start().await;
    let project = Project::new(wired("{ssm: /builder}")).on(&aws);
    project.plan().await.ok();
    let held = aws.faults().add(When::named("ExecuteChangeSet").once(), Fault::HoldAfter);
    let overwrite = async {
        held.reached().await;
        aws.settled("up").await;
        aws.put_parameter("/builder", OUTSIDER).await;
        held.release();
    };
    let (apply, ()) = tokio::join!(project.apply(), overwrite);
    assert_eq!(
        apply.says("is not as an approved apply left it").member("down")["status"],
        "paused"
    );
    assert_eq!(aws.executed(), ["up"]);
}

#[tokio::test]
async fn an_applied_reader_goes_stale_when_another_pull_request_applies_its_source() {
    let up = "up: {template: up.yaml}";
    let files =
        [("stackgate.yml", &*config("approvals: 0", &format!("{{{up}}}"))), ("up.yaml", BUILDER)];
    let w = world(files).start().await;
    deploy(&w, "up", BUILDER).await;
    let both =
        format!("{{{up}, down: {{template: down.yaml, parameters: {{Who: {{ssm: /builder}}}}}}}}");
    let reader =
        w.open([("stackgate.yml", &*config("approvals: 0", &both)), ("down.yaml", TRUSTING)]).await;
    assert_applied(&w, &reader).await;

    let moved =
        BUILDER.replace("Value: !GetAtt Builder.Arn}}", &format!("Value: '{OUTSIDER}'}}}}"));
    let source = w.open([("up.yaml", moved)]).await;
    assert_applied(&w, &source).await;
    assert_status(&reader, APPLY, "pending", "Stale: #2 has applied up since");

    reader.says("author", "/plan").await;
    assert_applied(&w, &reader).await;
    assert_eq!(executed(&w), ["down", "up", "down"]);
    w.finish().await;
}

#[tokio::test]
async fn a_value_that_is_passed_along_a_chain_needs_no_second_approval_after_a_partial_apply() {
    let passing = format!("{TRUSTING}Outputs: {{Who: {{Value: !Ref Who}}}}\n");
    let components = "{up: {template: up.yaml}, \
                      mid: {template: mid.yaml, parameters: {Who: {output: up.Arn}}}, \
                      down: {template: down.yaml, parameters: {Who: {output: mid.Who}}}}";
    let w = empty().await;
    let config = config("", components);
    let files = [
        ("stackgate.yml", &*config),
        ("up.yaml", BUILDER),
        ("mid.yaml", &passing),
        ("down.yaml", TRUSTING),
    ];
    let pr = w.open(files).await;
    pr.approve("reviewer").await;
    pr.says("author", "/apply up").await;
    assert_applied(&w, &pr).await;
    assert_eq!(executed(&w), ["up", "mid", "down"]);
    w.finish().await;
}
