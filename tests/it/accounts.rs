//! Several accounts and regions in one plan.

use testkit::aws::{Aws, new_account};
use testkit::cli::Project;
use testkit::faults::{Fault, When};

const TOPIC: &str = "
Parameters:
  Name: {Type: String, Default: first}
  Upstream: {Type: String, Default: none}
Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties: {TopicName: !Ref Name, DisplayName: !Ref Upstream}
Outputs:
  Arn: {Value: !Ref Topic}
  Upstream: {Value: !Ref Upstream}
";

struct Estate {
    edge: Aws,
    prod: Aws,
    project: Project,
}

/// Two stacks of one name: a certificate's in us-east-1, and its reader's in another account and
/// region. The ambient credentials are those of a third account.
async fn estate() -> Estate {
    let aws = Aws::start().await;
    let (edge, prod) = (aws.at(&new_account(), "us-east-1"), aws.at(&new_account(), "eu-west-1"));
    let environment = |aws: &Aws| {
        let (plan, apply, service) =
            (aws.role("plan"), aws.role("apply"), aws.role("cloudformation"));
        let place = format!("region: {}, account: '{}'", aws.region(), aws.account());
        format!(
            "{{{place}, plan_role: '{plan}', apply_role: '{apply}', service_role: '{service}', on_replace: allow}}"
        )
    };
    let config = format!(
        "version: 1
environments:
  edge: {}
  prod: {}
components:
  cert:
    template: topic.yaml
    stack: site
    parameters: {{Name: first}}
    environments: {{edge: {{}}}}
  app:
    template: topic.yaml
    stack: site
    parameters: {{Upstream: {{output: edge/cert.Arn}}}}
    environments: {{prod: {{}}}}
",
        environment(&edge),
        environment(&prod)
    );
    let project =
        Project::new([("stackgate.yml", config.as_str()), ("topic.yaml", TOPIC)]).on(&aws);
    Estate { edge, prod, project }
}

/// Every CloudFormation call from `start` on was made under that account's role of this name.
#[track_caller]
fn assert_role(aws: &Aws, start: usize, name: &str) {
    let calls = aws.calls();
    let mut calls =
        calls[start..].iter().filter(|call| call.service == "cloudformation").peekable();
    assert!(calls.peek().is_some());
    for call in calls {
        let role = aws.at(&call.place.account, &call.place.region).role(name);
        assert_eq!(call.caller.role, Some(role), "{}", call.action);
    }
}

#[tokio::test]
async fn an_output_crosses_accounts_and_regions_under_each_ones_roles() {
    let Estate { edge, prod, project } = estate().await;

    let plan = project.plan().await.ok();
    assert_eq!(plan.member("prod/app")["holes"][0]["from"], "edge/cert");
    assert_role(&edge, 0, "plan");

    let planned = edge.calls().len();
    project.apply().await.ok();
    assert_role(&edge, planned, "apply");
    let arn = format!("arn:aws:sns:us-east-1:{}:first", edge.account());
    assert_eq!(prod.outputs("site").await["Upstream"], arn);
    assert_eq!(
        prod.outputs("site").await["Arn"],
        format!("arn:aws:sns:eu-west-1:{}:first", prod.account())
    );
    assert_eq!(prod.describe("site").await["RoleARN"], prod.role("cloudformation"));

    let settled = project.plan().await.ok();
    assert_eq!(settled.member("prod/app")["parameters"]["Upstream"], arn);
    assert_eq!(settled.entries("prod/app"), [""; 0]);

    project.commit();
    project.edit("stackgate.yml", "Name: first", "Name: second");
    let moved = project.run("plan --base main --format json --out ../plan.json").await.ok();
    assert_eq!(moved.entries("edge/cert"), ["replace Topic"]);
    assert!(
        moved.member("prod/app")["parameters"]["Upstream"].is_null(),
        "the old ARN is not planned with"
    );
    project.apply().await.ok();
    assert_eq!(prod.outputs("site").await["Upstream"], arn.replace("first", "second"));
    assert_eq!(edge.litter().await, [""; 0]);
}

#[tokio::test]
async fn credentials_of_the_wrong_account_create_nothing_there() {
    let Estate { edge, prod, project } = estate().await;
    let stray = edge.at(&new_account(), "us-east-1");
    project.edit("stackgate.yml", &edge.role("plan"), &stray.role("plan"));

    let plan = project.plan().await.exits(1).says(stray.account()).says(edge.account());
    assert_eq!(plan.member("edge/cert")["status"], "failed");
    assert_eq!(plan.member("prod/app")["status"], "blocked");
    assert!(prod.calls_to("CreateChangeSet").is_empty());
}

#[tokio::test]
async fn a_role_that_cannot_be_assumed_fails_only_its_own_environment() {
    let Estate { prod, project, .. } = estate().await;
    prod.faults().add(When::named("AssumeRole").containing(prod.account()), Fault::Deny);

    let plan = project.plan().await.exits(1).says(&prod.role("plan"));
    assert_eq!(plan.entries("edge/cert"), ["create Topic"]);
    assert_eq!(plan.member("prod/app")["status"], "failed");
    assert_role(&prod, 0, "plan");
}
