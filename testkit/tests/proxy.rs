//! The proxy stands in for AWS in every scenario, so its own behaviour is tested too.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::aws::{Aws, Loose, Timing};
use testkit::cli::Project;
use testkit::postgres::Postgres;
use testkit::tools;

const TOPIC: &str = "
Parameters:
  Name: {Type: String}
Resources:
  Topic: {Type: AWS::SNS::Topic, Properties: {TopicName: !Ref Name}}
Outputs:
  Arn: {Value: !Ref Topic, Export: {Name: topic}}
";

fn named(name: &str) -> Value {
    json!([{"ParameterKey": "Name", "ParameterValue": name}])
}

/// Creates a change set, and describes it.
async fn change_set(aws: &Aws, stack: &str, kind: &str, body: &str, parameters: Value) -> Value {
    let request = json!({
        "StackName": stack, "ChangeSetName": format!("c{}", rand::random::<u64>()), "ChangeSetType": kind,
        "TemplateBody": body, "Parameters": parameters, "IncludeNestedStacks": "true",
        "Capabilities": ["CAPABILITY_NAMED_IAM"],
    });
    let created = aws.call("CreateChangeSet", request).await.unwrap();
    describe(aws, &created["Id"]).await
}

async fn describe(aws: &Aws, id: &Value) -> Value {
    aws.call("DescribeChangeSet", json!({"ChangeSetName": id})).await.unwrap()
}

async fn execute(aws: &Aws, set: &Value) -> String {
    aws.call("ExecuteChangeSet", json!({"ChangeSetName": set["ChangeSetId"]})).await.unwrap();
    aws.settled(set.text("StackName")).await
}

fn entries(reply: &Value) -> BTreeSet<String> {
    let line = |change: &Value| {
        let change = &change["ResourceChange"];
        let target = |detail: &Value| {
            detail["Target"]["Name"]
                .as_str()
                .unwrap_or(detail["Target"].text("Attribute"))
                .to_owned()
        };
        let targets: BTreeSet<_> = change.list("Details").iter().map(target).collect();
        let words =
            ["Action", "LogicalResourceId", "Replacement"].map(|key| change.text(key).to_owned());
        words
            .into_iter()
            .chain(targets)
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    };
    reply.list("Changes").iter().map(line).collect()
}

/// A request over HTTP, as a program sends it: the status and the body.
async fn post(aws: &Aws, form: &[(&str, &str)]) -> (u16, String) {
    let scope = format!("Credential={}/0/us-east-1/cloudformation/aws4_request", aws.account());
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let response =
        client.post(aws.endpoint()).header("authorization", scope).form(form).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
#[ignore = "needs STACKGATE_TEST_DATA"]
async fn lists_what_aws_listed_in_the_recordings() {
    let cases = tools::test_data("recorded/cases");
    let (mut compared, mut different) = (0, Vec::new());
    for file in fs::read_dir(cases).unwrap() {
        let case: Value = serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        if !case.list("needs").is_empty() {
            continue;
        }
        let parameters = |side: &str| -> Value {
            case[side]
                .entries("parameters")
                .map(|(key, value)| json!({"ParameterKey": key, "ParameterValue": value}))
                .collect()
        };
        let aws = Aws::start().await;
        if case["type"] == "UPDATE" {
            let request = json!({"TemplateBody": case["before"]["template"], "Parameters": parameters("before")});
            // The emulator cannot build a few of them.
            if aws.deploy_with("stack", request).await != "CREATE_COMPLETE" {
                continue;
            }
        }
        let reply = change_set(
            &aws,
            "stack",
            case.text("type"),
            case["after"].text("template"),
            parameters("after"),
        )
        .await;
        let (ours, theirs) = (entries(&reply), entries(&case["describe"]));
        compared += 1;
        if ours != theirs || (reply["Status"] == "FAILED") != case["no_op"] {
            different.push(format!("{}: {} {ours:?}, not {theirs:?}", case["id"], reply["Status"]));
        }
    }
    assert!(compared > 0);
    eprintln!("compared {compared} recordings");
    assert!(different.is_empty(), "{different:#?}");
}

#[tokio::test]
async fn an_empty_stack_keeps_its_id_and_refuses_updates() {
    let aws = Aws::start().await;
    let first = change_set(&aws, "app", "CREATE", TOPIC, named("one")).await;
    let second = change_set(&aws, "app", "CREATE", TOPIC, named("two")).await;
    assert_eq!(first["StackId"], second["StackId"]);
    assert_eq!(aws.litter().await.len(), 3);
    let update = json!({"StackName": "app", "ChangeSetName": "u", "TemplateBody": TOPIC});
    assert_eq!(
        aws.call("CreateChangeSet", update).await.unwrap_err().message,
        "Stack [app] does not exist"
    );

    assert_eq!(execute(&aws, &first).await, "CREATE_COMPLETE");
    assert_eq!(aws.describe("app").await["StackId"], first["StackId"]);
    assert!(aws.outputs("app").await["Arn"].ends_with(":one"));
    assert_eq!(aws.litter().await, [""; 0]);
}

#[tokio::test]
async fn executes_a_change_of_outputs_alone() {
    let aws = Aws::start().await;
    aws.deploy("app", TOPIC, &[("Name", "one")]).await;
    assert_eq!(change_set(&aws, "app", "UPDATE", TOPIC, named("one")).await["Status"], "FAILED");

    let set = change_set(
        &aws,
        "app",
        "UPDATE",
        &format!("{TOPIC}  Word: {{Value: Grüße}}"),
        named("one"),
    )
    .await;
    assert_eq!((set.text("Status"), set.list("Changes").len()), ("CREATE_COMPLETE", 0));
    assert_eq!(execute(&aws, &set).await, "UPDATE_COMPLETE");
    assert_eq!(aws.outputs("app").await["Word"], "Grüße");
    let template = aws.call("GetTemplate", json!({"StackName": "app"})).await.unwrap();
    assert!(template.text("TemplateBody").contains("Gr??e"));
}

#[tokio::test]
async fn an_export_in_use_can_neither_move_nor_go() {
    let aws = Aws::start().await;
    aws.deploy("base", TOPIC, &[("Name", "one")]).await;
    let user = "Resources: {P: {Type: AWS::SSM::Parameter, Properties: {Type: String, Value: !ImportValue topic}}}";
    aws.deploy("user", user, &[]).await;

    let set = change_set(&aws, "base", "UPDATE", TOPIC, named("two")).await;
    assert_eq!(execute(&aws, &set).await, "UPDATE_ROLLBACK_COMPLETE");
    aws.call("DeleteStack", json!({"StackName": "base"})).await.unwrap();
    let reason = "Export topic cannot be deleted as it is in use by user";
    assert_eq!(aws.describe("base").await["StackStatusReason"], reason);

    for stack in ["user", "base"] {
        aws.call("DeleteStack", json!({"StackName": stack})).await.unwrap();
        assert_eq!(aws.settled(stack).await, "DELETE_COMPLETE");
    }
}

#[tokio::test]
async fn a_nested_stack_gets_a_change_set_of_its_own() {
    let aws = Aws::start().await;
    let bucket = aws.make_bucket().await;
    aws.put_object(&bucket, "child", TOPIC).await;
    let parent = format!(
        "Parameters: {{Name: {{Type: String}}}}\nResources: {{Child: {{Type: AWS::CloudFormation::Stack, Properties: \
         {{TemplateURL: 'https://s3.amazonaws.com/{bucket}/child', Parameters: {{Name: !Ref Name}}}}}}}}"
    );
    aws.deploy("app", &parent, &[("Name", "one")]).await;

    let root = change_set(&aws, "app", "UPDATE", &parent, named("two")).await;
    let child = describe(&aws, &root["Changes"][0]["ResourceChange"]["ChangeSetId"]).await;
    assert_eq!(entries(&child), ["Modify Topic True TopicName".to_owned()].into());
    assert_eq!(child["RootChangeSetId"], root["ChangeSetId"]);
    assert!(
        aws.call("DeleteChangeSet", json!({"ChangeSetName": child["ChangeSetId"]})).await.is_err()
    );
    let template = aws.call("GetTemplate", json!({"StackName": child["StackId"]})).await.unwrap();
    assert_eq!(template["TemplateBody"], TOPIC);
}

#[tokio::test]
async fn a_resent_execution_runs_once_and_can_be_cancelled() {
    let aws = Aws::start().await;
    aws.deploy("app", TOPIC, &[("Name", "one")]).await;
    let set = change_set(&aws, "app", "UPDATE", TOPIC, named("two")).await;
    aws.set_timing(Timing { execution: Duration::from_secs(600), ..Timing::default() });
    for (token, status) in [("first", 200), ("first", 200), ("second", 400)] {
        let form = [
            ("Action", "ExecuteChangeSet"),
            ("ChangeSetName", set.text("ChangeSetId")),
            ("ClientRequestToken", token),
        ];
        assert_eq!(post(&aws, &form).await.0, status, "{token}");
    }
    assert_eq!(aws.executed(), ["app"]);
    assert_eq!(aws.status("app").await.unwrap(), "UPDATE_IN_PROGRESS");

    aws.call("CancelUpdateStack", json!({"StackName": "app"})).await.unwrap();
    assert_eq!(aws.settled("app").await, "UPDATE_ROLLBACK_COMPLETE");
    assert_eq!(describe(&aws, &set["ChangeSetId"]).await["ExecutionStatus"], "EXECUTE_FAILED");
    assert!(aws.outputs("app").await["Arn"].ends_with(":one"));
}

#[tokio::test]
async fn the_aws_cli_deploys_through_it() {
    let aws = Aws::start().await;
    let bucket = aws.make_bucket().await;
    let project = Project::new([("topic.yaml", TOPIC)]).on(&aws);
    let deploy = "cloudformation deploy --stack-name app --template-file topic.yaml";
    project
        .aws_cli(&format!("{deploy} --s3-bucket {bucket} --parameter-overrides Name=one"))
        .await
        .ok();
    assert_eq!(aws.status("app").await.unwrap(), "CREATE_COMPLETE");
    assert!(aws.calls_to("PutObject")[0].took_effect);
}

#[tokio::test]
async fn postgres_comes_back_after_a_restart() {
    let postgres = Postgres::start().await;
    let first = postgres.database().await;
    postgres.restart().await;
    assert_ne!(postgres.database().await, first);
}
