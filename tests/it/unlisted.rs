//! Data that no change set names: in stacks that are destroyed, in nested stacks that are removed,
//! and in Aurora clusters.

use testkit::aws::Aws;
use testkit::cli::Project;
use testkit::faults::{Fault, When};

const SAM: &str = "Transform: AWS::Serverless-2016-10-31\n";
const TOPIC: &str = "  Topic: {Type: AWS::SNS::Topic}\n";

fn table(id: &str, policy: &str) -> String {
    format!(
        "  {id}:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: {policy}
    Properties:
      TableName: {id}
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{{AttributeName: id, AttributeType: S}}]
      KeySchema: [{{AttributeName: id, KeyType: HASH}}]
"
    )
}

fn child(id: &str, url: &str) -> String {
    format!("  {id}: {{Type: AWS::CloudFormation::Stack, Properties: {{TemplateURL: {url}}}}}\n")
}

/// The component `app` under `snapshot-first`, applied from these files.
async fn deployed(files: &[(&str, String)]) -> (Aws, Project) {
    let aws = Aws::start().await;
    let rules = format!("on_replace: snapshot-first, artifact_bucket: {}", aws.make_bucket().await);
    let config = format!(
        "version: 1\nenvironments: {{prod: {{{rules}}}}}\ncomponents: {{app: {{template: app.yaml}}}}"
    );
    let project = Project::new([&[("stackgate.yml", config)], files].concat()).on(&aws);
    project.plan().await.ok();
    project.apply().await.ok();
    (aws, project)
}

fn destroy(project: &Project) {
    project.edit("stackgate.yml", "template: app.yaml", "destroy: true");
}

fn sent(aws: &Aws, action: &str, parameter: &str) -> Vec<String> {
    let calls = aws.calls_to(action).into_iter().filter(|call| call.took_effect);
    let mut values: Vec<_> =
        calls.map(|call| call.parameters[parameter].as_str().unwrap().to_owned()).collect();
    values.sort();
    values
}

#[tokio::test]
async fn destroying_a_sam_stack_lists_and_backs_up_what_it_holds() {
    let made = "  Made: {Type: AWS::Serverless::SimpleTable, Properties: {TableName: Made}}\n";
    let template = format!("{SAM}Resources:\n{made}{}", table("Kept", "Retain"));
    let (aws, project) = deployed(&[("app.yaml", template)]).await;
    destroy(&project);

    let denied = aws.faults().add(When::named("ListStackResources").once(), Fault::Deny);
    project.plan().await.exits(1).says("ListStackResources failed");
    assert_eq!(denied.hits().len(), 1);

    let plan = project.plan().await.ok();
    assert_eq!(plan.entries("app"), ["delete Kept", "delete Made"]);
    assert_eq!(plan.member("app")["entries"][0]["fate"], "retained");
    project.apply().await.exits(3).says("deletes `Made` (`AWS::DynamoDB::Table`)");
    project.apply_destructive().await.ok();
    assert_eq!(sent(&aws, "CreateBackup", "TableName"), ["Made"]);
    assert_eq!(aws.status("app").await, None);
}

#[tokio::test]
async fn removing_a_nested_stack_lists_and_backs_up_what_it_holds_at_any_depth() {
    let application =
        "  Data: {Type: AWS::Serverless::Application, Properties: {Location: data.yaml}}\n";
    for (head, nested) in [("", child("Data", "data.yaml").as_str()), (SAM, application)] {
        let data = format!("Resources:\n{}{}", table("Kept", "Retain"), child("Deep", "deep.yaml"));
        let (aws, project) = deployed(&[
            ("app.yaml", format!("{head}Resources:\n{TOPIC}{nested}")),
            ("data.yaml", data),
            ("deep.yaml", format!("Resources:\n{}", table("Orders", "Delete"))),
        ])
        .await;
        project.edit("app.yaml", nested, "");

        assert_eq!(
            project.plan().await.ok().entries("app"),
            ["delete Data", "delete Data/Deep", "delete Data/Deep/Orders", "delete Data/Kept"]
        );
        project.apply().await.exits(3).says("deletes `Data/Deep/Orders`");
        project.apply_destructive().await.ok();
        assert_eq!(sent(&aws, "CreateBackup", "TableName"), ["Orders"], "{head}");
    }
}

#[tokio::test]
async fn a_table_that_a_secret_condition_left_out_needs_no_backup() {
    let head = "Parameters: {Key: {Type: String, NoEcho: true, Default: none}}\n\
                Conditions: {Keyed: !Equals [!Ref Key, some]}\n";
    let absent = table("Orders", "Delete\n    Condition: Keyed");
    let template = format!("{head}Resources:\n{TOPIC}{absent}");
    let (aws, project) = deployed(&[("app.yaml", template)]).await;
    destroy(&project);

    assert_eq!(project.plan().await.ok().entries("app"), ["delete? Orders", "delete Topic"]);
    project.apply_destructive().await.ok();
    assert_eq!(aws.status("app").await, None);
}

const CLUSTER: &str = "OrdersAndInvoicesAuroraDatabaseCluster0123456789";

fn member(id: &str) -> String {
    format!(
        "  {id}:
    Type: AWS::RDS::DBInstance
    Properties:
      DBInstanceIdentifier: {}
      DBClusterIdentifier: !Ref {CLUSTER}
      DBInstanceClass: db.r6g.large
      Engine: aurora-postgresql
",
        id.to_lowercase()
    )
}

async fn aurora(head: &str) -> (Aws, Project) {
    let template = format!(
        "{head}Resources:
  {CLUSTER}:
    Type: AWS::RDS::DBCluster
    DeletionPolicy: Delete
    Properties:
      DBClusterIdentifier: orders
      Engine: aurora-postgresql
      MasterUsername: orders
      ManageMasterUserPassword: true
{}{}",
        member("Writer"),
        member("Reader")
    );
    deployed(&[("app.yaml", template)]).await
}

#[tokio::test]
async fn an_aurora_instance_holds_no_data_of_its_own() {
    let (aws, project) = aurora("").await;
    project.edit("app.yaml", &member("Reader"), "");

    let plan = project.run("plan --out ../plan.json").await.ok().says("Destroys");
    assert!(!plan.stdout.contains("Its data"), "{plan}");
    project.apply().await.ok();
    assert_eq!(aws.calls_to("CreateDBSnapshot").len(), 0);
}

#[tokio::test]
async fn a_busy_aurora_cluster_is_waited_for_and_snapshotted_once() {
    let (aws, project) = aurora(SAM).await;
    destroy(&project);
    project.plan().await.ok();

    aws.keep_database_busy("orders", usize::MAX);
    let project = project.with_env("STACKGATE_BUSY_WAIT_SECONDS", "0");
    project.apply_destructive().await.exits(1).says("not currently in the available state");
    assert_eq!(aws.status("app").await.unwrap(), "CREATE_COMPLETE");

    aws.keep_database_busy("orders", 2);
    project.with_env("STACKGATE_BUSY_WAIT_SECONDS", "600").apply_destructive().await.ok();
    assert_eq!(sent(&aws, "CreateDBClusterSnapshot", "DBClusterIdentifier"), ["orders"]);
    assert_eq!(aws.calls_to("CreateDBSnapshot").len(), 0);
    assert_eq!(aws.status("app").await, None);
}
