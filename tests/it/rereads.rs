//! Values that CloudFormation reads anew while it executes, and that no change set sees.

use serde_json::json;
use testkit::aws::Aws;
use testkit::cli::Project;

const REFERENCE: &str = "'{{resolve:ssm:/queue}}'";
const LABEL: &str = "  Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: first}}\n";
const STACK_OUTPUT: &str = "{'Fn::GetStackOutput': {StackName: up, OutputName: Name}}";

fn queue(name: &str) -> String {
    format!("  Queue: {{Type: AWS::SQS::Queue, Properties: {{QueueName: {name} }}}}\n")
}

/// Applies these components, and then edits the topic of `app.yaml`.
async fn edited(aws: &Aws, components: &str, files: &[(&str, String)]) -> Project {
    let environment = format!("{{artifact_bucket: {}}}", aws.make_bucket().await);
    let config =
        format!("version: 1\nenvironments: {{prod: {environment}}}\ncomponents: {{{components}}}");
    let project = Project::new([&[("stackgate.yml", config)], files].concat()).on(aws);
    project.plan().await.ok();
    project.apply().await.ok();
    project.edit("app.yaml", "first", "second");
    project
}

const APP: &str = "app: {template: app.yaml}";

#[tokio::test]
async fn a_reader_of_a_moved_parameter_is_listed_and_gated() {
    let aws = Aws::start().await;
    aws.put_parameter("/queue", "old").await;
    let copy = "  Copy: {Type: AWS::SSM::Parameter, Properties: {Name: /copy, Type: String, Value: !Ref Queue}}\n";
    let template = format!("Resources:\n{LABEL}{}{copy}", queue(REFERENCE));
    let project = edited(&aws, APP, &[("app.yaml", template)]).await;

    let quiet = project.plan().await.ok();
    assert_eq!(quiet.entries("app"), ["update Topic"]);
    aws.put_parameter("/queue", "old").await;
    assert_eq!(project.plan().await.ok().json()["digest"], quiet.json()["digest"], "same value");

    aws.put_parameter("/queue", "new").await;
    assert_eq!(
        project.plan().await.ok().entries("app"),
        ["update? Copy", "replace? Queue", "update Topic"]
    );
    project.run("plan").await.ok().says("changes with");
    project.apply().await.exits(3).says("may replace `Queue`");
    project.apply_destructive().await.ok();
    assert!(aws.parameter("/copy").await.unwrap().ends_with("/new"));

    project.edit("app.yaml", "second", "third");
    assert_eq!(project.plan().await.ok().entries("app"), ["update Topic"], "it is read by now");
}

#[tokio::test]
async fn a_reader_is_found_in_nested_stacks_and_behind_transforms() {
    let aws = Aws::start().await;
    aws.put_parameter("/queue", "old").await;
    let child = "  Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: child.yaml, Parameters: {Path: /queue}}}\n";
    let made = format!(
        "  Made: {{Type: AWS::Serverless::SimpleTable, Properties: {{TableName: {REFERENCE}}}}}\n"
    );
    let files = [
        (
            "app.yaml",
            format!("Transform: AWS::Serverless-2016-10-31\nResources:\n{LABEL}{child}{made}"),
        ),
        (
            "child.yaml",
            format!(
                "Parameters: {{Path: {{Type: String}}}}\nResources:\n{}",
                queue("!Sub '{{resolve:ssm:${Path}}}'")
            ),
        ),
    ];
    let project = edited(&aws, APP, &files).await;
    assert_eq!(project.plan().await.ok().entries("app"), ["update Child", "update Topic"]);

    aws.put_parameter("/queue", "new").await;
    assert_eq!(
        project.plan().await.ok().entries("app"),
        ["update Child", "replace? Child/Queue", "replace? Made", "update Topic"]
    );
}

#[tokio::test]
async fn a_secure_string_that_moves_after_the_plan_pauses_the_apply() {
    let aws = Aws::start().await;
    let put = async |value: &str| {
        let request =
            json!({"Name": "/queue", "Value": value, "Type": "SecureString", "Overwrite": true});
        aws.call_json("ssm", "AmazonSSM.PutParameter", request).await.unwrap();
    };
    put("old").await;
    let template = format!("Resources:\n{LABEL}{}", queue("'{{resolve:ssm-secure:/queue}}'"));
    let project = edited(&aws, APP, &[("app.yaml", template)]).await;
    assert_eq!(project.plan().await.ok().entries("app"), ["update Topic"]);

    put("new").await;
    project.apply_destructive().await.exits(3).says("it would also replace `Queue`");
    assert!(aws.calls_to("GetParameters").iter().all(|it| it.parameters["WithDecryption"] != true));
}

/// `up` publishes a name as `/queue` and as an output, and `app` reads it with `read`.
async fn chain(aws: &Aws, read: &str) -> Project {
    let published = "{Name: /queue, Type: String, Value: old, Description: plain}";
    let up = format!(
        "Resources:\n  Name: {{Type: AWS::SSM::Parameter, Properties: {published}}}\n\
         Outputs: {{Name: {{Value: old}}}}\n"
    );
    let files = [("up.yaml", up), ("app.yaml", format!("Resources:\n{LABEL}{}", queue(read)))];
    edited(aws, &format!("{APP}, up: {{template: up.yaml}}"), &files).await
}

#[tokio::test]
async fn a_chain_needs_one_approval_whether_or_not_the_value_moves() {
    for read in [REFERENCE, STACK_OUTPUT] {
        let aws = Aws::start().await;
        let project = chain(&aws, read).await;
        project.edit("up.yaml", "plain", "described");
        assert_eq!(project.plan().await.ok().entries("app"), ["update Topic"], "{read}");
        project.apply().await.ok();

        project.edit("up.yaml", "old", "new");
        project.edit("app.yaml", "second", "third");
        assert_eq!(project.plan().await.ok().entries("app"), ["replace? Queue", "update Topic"]);
        assert_eq!(project.apply_destructive().await.ok().entries("app")[0], "replace? Queue");
    }
}

#[tokio::test]
async fn a_stack_that_keeps_an_old_value_says_so_and_its_next_update_lists_the_reader() {
    for read in [REFERENCE, STACK_OUTPUT] {
        let aws = Aws::start().await;
        let project = chain(&aws, read).await;
        project.edit("app.yaml", "second", "first");
        project.edit("up.yaml", "old", "new");
        project.plan().await.ok().says("until its next update");
        project.apply_destructive().await.ok().says("until its next update");

        project.edit("app.yaml", "first", "second");
        assert_eq!(project.plan().await.ok().entries("app"), ["replace? Queue", "update Topic"]);
    }
}

#[tokio::test]
async fn a_rollback_keeps_the_digest_of_a_stack_whose_last_update_read_the_value() {
    let aws = Aws::start().await;
    aws.put_parameter("/queue", "old").await;
    let template = format!("Resources:\n{LABEL}{}", queue(REFERENCE));
    let project = edited(&aws, APP, &[("app.yaml", template)]).await;
    aws.put_parameter("/queue", "new").await;
    project.plan().await.ok();
    project.apply_destructive().await.ok();

    project.edit("app.yaml", "second", "third");
    let approved = project.plan().await.ok();
    aws.fail_execution("app", "Topic", "The service is busy");
    project.apply().await.exits(1);
    assert_eq!(project.plan().await.ok().json()["digest"], approved.json()["digest"]);

    // An update that is rolled back does not count as having read the value.
    aws.put_parameter("/queue", "newer").await;
    project.plan().await.ok();
    aws.fail_execution("app", "Topic", "The service is busy");
    project.apply_destructive().await.exits(1);
    assert_eq!(project.plan().await.ok().entries("app"), ["replace? Queue", "update Topic"]);
}
