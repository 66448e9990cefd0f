//! Replacing, deleting, taking over and snapshotting.

use testkit::github::{Files, Verdict};

use super::*;

fn named(name: &str) -> String {
    format!("{}      TopicName: {name}\n", topic("one"))
}

#[tokio::test]
async fn a_replacement_needs_the_flag_whatever_the_pull_request_says() {
    let w = deployed("").await;
    let renamed =
        "{new: {template: app.yaml, stack: app, on_replace: allow}, db: {template: db.yaml}}";
    let lax = config("on_replace: allow, replace_freely: [AWS::SNS::Topic]", renamed);
    let pr = w.open([("stackgate.yml", lax), ("app.yaml", named("other"))]).await;
    assert_says(&pr.plan_comment(), &format!("/approve {} --destructive", pr.digest()));

    pr.review("reviewer", Verdict::Approved).await;
    pr.approve_destructive("author").await;
    assert_refused(&w, &pr, "`new` replaces `Topic`").await;
    pr.approve_destructive("reviewer").await;
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn a_free_type_is_replaced_but_deleting_or_taking_over_a_stack_needs_the_flag() {
    let w = deployed("approvals: 0, replace_freely: [AWS::SNS::Topic]").await;
    let pr = w.open([("app.yaml", named("other"))]).await;
    assert_eq!(pr.row("app"), "planned | 0 | 0 | 1 | 0");
    assert_applied(&w, &pr).await;
    pr.merge("author").await;

    deploy(&w, "billing", &topic("theirs")).await;
    let components = "{app: {template: app.yaml, destroy: true}, billing: {template: db.yaml}}";
    let pr = w.open([("stackgate.yml", config("approvals: 0", components))]).await;
    assert_refused(&w, &pr, "deletes the stack `app`").await;
    assert_says(&last_reply(&pr), "takes over the stack `billing`");
    pr.approve_destructive("author").await;
    assert_applied(&w, &pr).await;
    assert_eq!((w.aws.status("app").await, label_of(&w, "billing").await), (None, "one".into()));
    w.finish().await;
}

#[tokio::test]
async fn a_stack_that_the_pull_request_created_is_its_own() {
    let w = deployed("approvals: 0").await;
    let components = APP_AND_DB.replace("db:", "cache: {template: cache.yaml}, db:");
    let files = Files::new().with("stackgate.yml", config("approvals: 0", &components));
    let pr = w.open(files.with("cache.yaml", topic("one"))).await;
    assert_applied(&w, &pr).await;
    pr.push([("cache.yaml", topic("two"))]).await;
    assert_applied(&w, &pr).await;
    w.finish().await;
}

fn data(suffix: &str, queue_policy: &str) -> String {
    format!(
        "Resources:
  Table:
    Type: AWS::DynamoDB::Table
    Properties:
      TableName: orders-{suffix}
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{{AttributeName: id, AttributeType: S}}]
      KeySchema: [{{AttributeName: id, KeyType: HASH}}]
  Database:
    Type: AWS::RDS::DBInstance
    Properties:
      DBInstanceIdentifier: orders-{suffix}
      DBInstanceClass: db.t3.micro
      Engine: postgres
      AllocatedStorage: '20'
      MasterUsername: orders
      ManageMasterUserPassword: true
  Queue:
    Type: AWS::SQS::Queue
    UpdateReplacePolicy: {queue_policy}
    Properties:
      QueueName: orders-{suffix}
"
    )
}

#[tokio::test]
async fn snapshot_first_saves_what_it_can_and_blocks_the_rest() {
    let rules = config("approvals: 0, on_replace: snapshot-first", APP);
    let w = world([("stackgate.yml", rules), ("app.yaml", data("old", "Delete"))]).start().await;
    deploy(&w, "app", &data("old", "Delete")).await;
    let pr = w.open([("app.yaml", data("new", "Delete"))]).await;
    assert_refused(&w, &pr, "`UpdateReplacePolicy: Retain` would keep its data").await;

    pr.push([("app.yaml", data("new", "Retain"))]).await;
    let reply = assert_applied(&w, &pr).await;
    let calls = w.aws.calls();
    let execution = calls.iter().position(|call| call.action == "ExecuteChangeSet").unwrap();
    let before = |action: &str| {
        let call = calls[..execution].iter().find(|call| call.action == action && call.took_effect);
        call.unwrap_or_else(|| panic!("no {action} before the execution")).parameters.clone()
    };
    assert_eq!(before("CreateBackup")["TableName"], "orders-old");
    assert_says(&reply, "`Table` has the snapshot `arn:aws:dynamodb:");
    let snapshot = before("CreateDBSnapshot");
    assert_eq!(snapshot["DBInstanceIdentifier"], "orders-old");
    assert_says(&reply, snapshot["DBSnapshotIdentifier"].as_str().unwrap());
    w.finish().await;
}
