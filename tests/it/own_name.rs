//! New stacks that compute with `AWS::StackName`, which a scratch name would mislead.

use testkit::aws::Aws;
use testkit::cli::Project;

use crate::world;

const CONFIG: &str =
    "version: 1\ncomponents: {app: {template: app.yaml, stack: acme-eu-prod-shop}}";

const SAM_CONDITION: &str = "
Transform: AWS::Serverless-2016-10-31
Conditions: {IsShop: !Equals [!Sub '${AWS::StackName}', acme-eu-prod-shop]}
Resources:
  Always: {Type: AWS::SNS::Topic}
  Topic: {Type: AWS::SNS::Topic, Condition: IsShop}
";

fn labelled(label: &str) -> String {
    format!(
        "Mappings: {{Stacks: {{acme-eu-prod-shop: {{Label: shop}}}}}}
Resources:
  Always: {{Type: AWS::SNS::Topic}}
  Topic: {{Type: AWS::SNS::Topic, Properties: {{DisplayName: {label} }}}}
"
    )
}

#[tokio::test]
async fn a_new_stack_that_computes_with_its_name_is_created_from_one_plan() {
    let mapped = labelled("!FindInMap [Stacks, !Ref 'AWS::StackName', Label]");
    for template in [
        SAM_CONDITION.to_owned(),
        format!("Transform: AWS::Serverless-2016-10-31\n{mapped}"),
        mapped,
        labelled("!Select [3, !Split ['-', !Ref 'AWS::StackName']]"),
    ] {
        let aws = Aws::start().await;
        let project = Project::new([("stackgate.yml", CONFIG), ("app.yaml", &template)]).on(&aws);
        let plan = project.plan().await.ok();
        assert_eq!(plan.entries("app"), ["create Always", "create Topic"], "{template}");
        assert_eq!(aws.status("acme-eu-prod-shop").await, None);

        project.apply().await.ok();
        let executed = aws.calls_to("CreateChangeSet").pop().unwrap();
        assert_eq!(executed.parameters["TemplateBody"], template.as_str());
        assert_eq!(aws.executed(), ["acme-eu-prod-shop"]);
        assert_eq!(aws.litter().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_mapping_that_lacks_the_real_name_fails_the_plan() {
    let aws = Aws::start().await;
    let template = labelled("!FindInMap [Stacks, !Ref 'AWS::StackName', Size]");
    let project = Project::new([("stackgate.yml", CONFIG), ("app.yaml", &template)]).on(&aws);
    project.plan().await.exits(1).says("Unable to get mapping for Stacks::acme-eu-prod-shop::Size");
}

#[tokio::test]
async fn a_new_sam_stack_that_reads_its_name_needs_one_approval() {
    let w = world([("stackgate.yml", "version: 1\ncomponents: {}")]).start().await;
    let pr = w.open([("stackgate.yml", CONFIG), ("app.yaml", SAM_CONDITION)]).await;
    assert_eq!(pr.row("app"), "planned | 2 | 0 | 0 | 0");
    pr.approve("reviewer").await;
    let reply = pr.says("author", "/apply").await;
    assert_eq!(w.aws.executed(), ["acme-eu-prod-shop"], "{reply}");
    w.finish().await;
}
