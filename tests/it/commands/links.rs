//! Edges that no config states, and what CloudFormation would find only while executing.

use serde_json::json;

use super::*;

const CONFIG: &str = "\
version: 1
components:
  producer: {template: producer.yaml}
  consumer: {template: consumer.yaml}
";

const PRODUCER: &str = "\
Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties: {TopicName: first}
  Published:
    Type: AWS::SSM::Parameter
    Properties: {Name: /topic, Type: String, Value: !Ref Topic}
Outputs:
  Arn:
    Value: !Ref Topic
    Export: {Name: !Sub '${AWS::StackName}-Arn'}
";

const IMPORT: &str = "!ImportValue producer-Arn";

fn consumer(value: &str) -> String {
    let copy = format!(
        "Type: AWS::SSM::Parameter, Properties: {{Name: /copy, Type: String, Value: {value} }}"
    );
    format!("Resources:\n  Copy: {{{copy}}}\n")
}

fn pair(aws: &Aws, consumer: &str) -> Project {
    Project::new([
        ("stackgate.yml", CONFIG),
        ("producer.yaml", PRODUCER),
        ("consumer.yaml", consumer),
    ])
    .on(aws)
}

async fn deployed_pair() -> (Aws, Project) {
    let aws = Aws::start().await;
    aws.deploy("producer", PRODUCER, &[]).await;
    aws.deploy("consumer", &consumer(IMPORT), &[]).await;
    let project = pair(&aws, &consumer(IMPORT));
    (aws, project)
}

#[tokio::test]
async fn what_cloudformation_looks_up_makes_an_edge_and_a_hole() {
    let typed =
        "Parameters:\n  Arn: {Type: 'AWS::SSM::Parameter::Value<String>', Default: /topic}\n";
    for (kind, template) in [
        ("import", consumer(IMPORT)),
        ("ssm", format!("{typed}{}", consumer("!Ref Arn"))),
        ("ssm", consumer("'{{resolve:ssm:/topic}}'")),
        (
            "stack-output",
            consumer("{'Fn::GetStackOutput': {StackName: producer, OutputName: Arn}}"),
        ),
    ] {
        let aws = Aws::start().await;
        let project = pair(&aws, &template);
        let planned = project.plan().await.ok().member("consumer");
        assert_eq!(planned["edges"][0]["kind"], kind);
        assert_eq!(planned["holes"][0]["from"], "producer", "{kind}");

        project.apply().await.ok();
        assert_eq!(
            aws.parameter("/copy").await.as_ref(),
            Some(&aws.outputs("producer").await["Arn"]),
            "{kind}"
        );
    }
}

#[tokio::test]
async fn an_import_that_nothing_exports_fails_the_plan() {
    let aws = Aws::start().await;
    let project = pair(&aws, &consumer("!ImportValue elsewhere"));
    project.run("plan").await.exits(1).says("consumer.yaml:2`: No export named `elsewhere` found");
}

#[tokio::test]
async fn an_export_in_use_can_neither_move_nor_go() {
    let (_aws, project) = deployed_pair().await;
    for (from, to, what) in
        [("first", "second", "would change"), ("-Arn'", "-Topic'", "would be removed")]
    {
        project.write("producer.yaml", PRODUCER.replace(from, to));
        let run = project.run("plan --base main --format json").await.exits(1);
        assert_eq!(run.member("producer")["status"], "failed");
        run.says(&format!("Export `producer-Arn` {what}")).says("imported by `consumer`");
    }
}

#[tokio::test]
async fn an_importer_that_lets_go_is_applied_first() {
    let (aws, project) = deployed_pair().await;
    project.edit("producer.yaml", "first", "second");
    project.write("consumer.yaml", consumer("none"));

    assert_eq!(project.plan().await.ok().member("producer")["depends_on"], json!(["consumer"]));
    project.apply_destructive().await.ok();
    assert_eq!(aws.executed(), ["consumer", "producer"]);
}

#[tokio::test]
async fn an_import_named_by_a_deployed_value_is_found() {
    let aws = Aws::start().await;
    let named = consumer("{'Fn::ImportValue': !Sub '${Parent}-Arn'}");
    let named = format!("Parameters:\n  Parent: {{Type: String}}\n{named}");
    aws.deploy("producer", PRODUCER, &[]).await;
    aws.deploy("consumer", &named, &[("Parent", "producer")]).await;

    let run = pair(&aws, &named).plan().await.ok();
    assert_eq!(run.member("consumer")["depends_on"], json!(["producer"]));
}

#[tokio::test]
async fn an_output_that_another_member_reads_cannot_be_removed() {
    let (_aws, project) = deployed_chain().await;
    project.edit("network.yaml", "  TopicArn:\n", "  Arn:\n");
    let run = project.run("plan --base main --format json").await.exits(1);
    assert_eq!(run.member("network")["status"], "failed");
    run.says("Output `TopicArn` would be removed, but `app` reads it");
}

#[tokio::test]
async fn an_ssm_parameter_that_another_member_reads_cannot_be_removed() {
    let aws = Aws::start().await;
    let topic = "Resources:\n  T: {Type: AWS::SNS::Topic}\n";
    let writer = format!(
        "{topic}  P: {{Type: AWS::SSM::Parameter, Properties: {{Name: /arn, Type: String, Value: !Ref T}}}}\n"
    );
    aws.deploy("writer", &writer, &[]).await;
    let config = "version: 1\ncomponents:\n  writer: {template: writer.yaml}\n  \
                  reader: {template: reader.yaml, parameters: {Arn: {ssm: /arn}}}\n";
    let reader = format!("Parameters: {{Arn: {{Type: String}}}}\n{topic}");
    let files = [("stackgate.yml", config), ("writer.yaml", topic), ("reader.yaml", &reader)];
    let project = Project::new(files).on(&aws);
    project.plan().await.exits(1).says("`/arn` would be removed, but `reader` reads it");

    project.write("writer.yaml", writer.replace("Name: /arn", "Name: /arn, Description: kept"));
    project.plan().await.ok();
    project.write("writer.yaml", topic);
    project.edit("stackgate.yml", "{ssm: /arn}", "none");
    project.plan().await.ok();
}

#[tokio::test]
async fn a_named_resource_cannot_be_replaced_under_its_own_name() {
    let aws = Aws::start().await;
    let role = "Resources:\n  Role:\n    Type: AWS::IAM::Role\n    Properties:\n      RoleName: worker\n      \
                Path: /a/\n      AssumeRolePolicyDocument: {Statement: []}\n";
    aws.deploy("consumer", role, &[]).await;
    let run = pair(&aws, &role.replace("/a/", "/b/")).plan().await.exits(1);
    assert_eq!(members(&run), ["consumer failed", "producer planned"]);
    run.says("RoleName");
}

/// Gives the pair a bucket, so that the producer may have more files.
async fn allow_uploads(aws: &Aws, project: &Project) {
    let bucket = aws.make_bucket().await;
    let environments = format!("environments:\n  test: {{artifact_bucket: {bucket}}}\ncomponents:");
    project.edit("stackgate.yml", "components:", &environments);
}

#[tokio::test]
async fn an_export_of_a_nested_stack_is_a_hole_only_while_it_may_move() {
    let aws = Aws::start().await;
    let project = pair(&aws, &consumer(IMPORT));
    allow_uploads(&aws, &project).await;
    project.write("child.yaml", PRODUCER.replace("!Sub '${AWS::StackName}-Arn'", "producer-Arn"));
    let child = "Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: child.yaml}}";
    project.write("producer.yaml", format!("Resources:\n  {child}\n"));

    let holes = json!([{"input": "export producer-Arn", "from": "producer"}]);
    assert_eq!(project.plan().await.ok().member("consumer")["holes"], holes);

    // The emulator lists no export of a nested stack, so another stack makes this one.
    aws.deploy("stand-in", &project.read("child.yaml"), &[]).await;
    assert_eq!(project.plan().await.ok().member("consumer")["source"], "change-set");
}

#[tokio::test]
async fn an_output_that_an_include_adds_can_be_read() {
    let aws = Aws::start().await;
    let project =
        pair(&aws, &format!("Parameters: {{In: {{Type: String}}}}\n{}", consumer("!Ref In")));
    allow_uploads(&aws, &project).await;
    let taking = "consumer.yaml, parameters: {In: {output: producer.Added}}";
    project.edit("stackgate.yml", "consumer.yaml", taking);
    project.write("outputs.yaml", "Added: {Value: added}\n");
    let include = "Fn::Transform: {Name: AWS::Include, Parameters: {Location: outputs.yaml}}";
    project.edit("producer.yaml", "Outputs:\n", &format!("Outputs:\n  {include}\n"));

    project.run("check").await.ok();
    assert_eq!(project.plan().await.ok().member("consumer")["holes"][0]["from"], "producer");
    project.apply().await.ok();
    assert_eq!(aws.parameter("/copy").await.as_deref(), Some("added"));

    project.edit("producer.yaml", "TopicName: first", "TopicName: first, DisplayName: one");
    let run = project.plan().await.ok();
    assert!(run.member("producer")["output_changes"]["Added"].get("after").is_some(), "{run}");
}
