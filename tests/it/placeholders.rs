//! Nested stacks that take values from each other, for which a change set has only placeholders.

use testkit::aws::Aws;
use testkit::cli::{Project, Run};

const ROOT: &str = "
Resources:
  Note: {Type: AWS::SNS::Topic, Properties: {DisplayName: one}}
  A: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: a.yaml}}
  B:
    Type: AWS::CloudFormation::Stack
    Properties: {TemplateURL: b.yaml, Parameters: {Team: !GetAtt A.Outputs.Team}}
";

const A: &str = "
Resources: {Queue: {Type: AWS::SQS::Queue, Properties: {QueueName: orders}}}
Outputs: {Team: {Value: !GetAtt Queue.QueueName}}
";

/// The role has a name of its own, and its path, which replaces it, reads the parameter.
const B: &str = "
Parameters: {Team: {Type: String}}
Resources:
  Role:
    Type: AWS::IAM::Role
    Properties: {RoleName: worker, Path: !Sub '/${Team}/', AssumeRolePolicyDocument: {Statement: []}}
  Alerts: {Type: AWS::SNS::Topic, Properties: {TopicName: !Ref Role}}
";

const SELECTING: &str = "
Parameters: {Team: {Type: String}}
Resources:
  Part: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Select [1, !Split [r, !Ref Team]]}}
  Jobs: {Type: AWS::SQS::Queue, Properties: {QueueName: jobs}}
";

async fn project(aws: &Aws, root: &str, b: &str) -> Project {
    let config = format!(
        "version: 2\nenvironments: {{prod: {{artifact_bucket: {}}}}}\ncomponents: {{app: {{template: root.yaml}}}}",
        aws.make_bucket().await
    );
    Project::new([("stackgate.yml", &*config), ("root.yaml", root), ("a.yaml", A), ("b.yaml", b)])
        .on(aws)
}

fn destructive(plan: &Run) -> Vec<String> {
    serde_json::from_value(plan.member("app")["destructive"].clone()).unwrap()
}

#[tokio::test]
async fn a_reader_of_a_value_that_stays_needs_no_flag_whatever_cloudformation_calls_it() {
    let imported = ROOT.replace("!GetAtt A.Outputs.Team", "!ImportValue team");
    for (root, is_sure) in [(ROOT, false), (ROOT, true), (&imported, true)] {
        let aws = Aws::start().await;
        if is_sure {
            aws.trust_placeholders();
        }
        let exporter = "Resources: {T: {Type: AWS::SNS::Topic}}\nOutputs: {T: {Value: x, Export: {Name: team}}}";
        aws.deploy("base", exporter, &[]).await;
        let project = project(&aws, root, B).await;
        project.run("apply --yes").await.ok();

        project.edit("root.yaml", "one", "two");
        let plan = project.plan().await.ok();
        assert!(plan.entries("app").contains(&"replace? B/Role".to_owned()), "{plan}");
        assert_eq!(destructive(&plan), [""; 0], "{plan}");
        project.apply().await.ok();
        assert_eq!(project.plan().await.ok().member("app")["operation"], "nothing");

        project.edit("stackgate.yml", "root.yaml", "root.yaml, termination_protection: true");
        project.run("apply --yes").await.ok();
        assert_eq!((aws.executed().len(), aws.litter().await.len()), (2, 0));
    }
}

#[tokio::test]
async fn a_reader_of_a_value_that_moves_is_still_replaced() {
    let aws = Aws::start().await;
    aws.trust_placeholders();
    let project = project(&aws, ROOT, &B.replace("RoleName: worker, ", "")).await;
    project.run("apply --yes").await.ok();

    project.edit("a.yaml", "QueueName: orders", "QueueName: sales");
    let plan = project.plan().await.ok();
    assert!(destructive(&plan).contains(&"B/Role".to_owned()), "{plan}");
}

#[tokio::test]
async fn an_ssm_value_that_moves_inside_a_child_is_gated_beside_a_placeholder() {
    let typed = "Parameters: {Name: {Type: 'AWS::SSM::Parameter::Value<String>', Default: /name}, ";
    for (b, old, new, gated) in [
        (B, "/${Team}/", "/${Team}/${Name}/", "B/Role"),
        (SELECTING, "QueueName: jobs", "QueueName: !Ref Name", "B"),
    ] {
        let aws = Aws::start().await;
        aws.trust_placeholders();
        aws.put_parameter("/name", "old").await;
        let b =
            b.replace("Parameters: {", typed).replace(old, new).replace("RoleName: worker, ", "");
        let project = project(&aws, ROOT, &b).await;
        project.run("apply --yes").await.ok();

        aws.put_parameter("/name", "new").await;
        project.edit("root.yaml", "one", "two");
        let plan = project.plan().await.ok();
        assert!(destructive(&plan).contains(&gated.to_owned()), "{plan}");
    }
}

#[tokio::test]
async fn a_child_that_fails_on_its_placeholder_is_forecast_and_still_gated() {
    let aws = Aws::start().await;
    let project = project(&aws, ROOT, SELECTING).await;
    let plan = project.plan().await.ok().says("Their entries are a forecast").says("Fn::Select");
    assert!(plan.entries("app").contains(&"create B/Part".to_owned()), "{plan}");
    project.apply().await.ok();
    assert_eq!(project.plan().await.ok().member("app")["operation"], "nothing");

    project.edit("root.yaml", "one", "two");
    assert_eq!(destructive(&project.plan().await.ok()), [""; 0]);
    project.apply().await.ok();

    project.edit("b.yaml", "QueueName: jobs", "QueueName: tasks");
    assert_eq!(destructive(&project.plan().await.ok()), ["B/Jobs"]);
    project.apply().await.exits(3);
    project.apply_destructive().await.ok();
    assert_eq!((aws.executed().len(), aws.litter().await.len()), (3, 0));
}
