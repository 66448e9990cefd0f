//! The service stops after it has recorded a request, and before AWS has got it.

use sqlx::{AnyConnection, Connection};
use testkit::faults::{Fault, Rule, When};
use testkit::world::PullRequest;

use super::*;
use crate::main_job::assert_mentions;

const CONFIG: &str = "\
version: 1
environments: {prod: {on_replace: snapshot-first}}
components: {app: {template: app.yaml}}
";

const TABLE: &str = "\
Resources:
  Table:
    Type: AWS::DynamoDB::Table
    Properties:
      TableName: orders
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: id, AttributeType: S}]
      KeySchema: [{AttributeName: id, KeyType: HASH}]
";

const REQUESTS: [&str; 2] = ["ExecuteChangeSet", "DeleteStack"];

async fn deployed() -> World {
    let w = world([("stackgate.yml", CONFIG), ("app.yaml", TABLE)]);
    let w = w.env("STACKGATE_LEASE", "3s").start().await;
    w.aws.deploy("app", TABLE, &[]).await;
    w
}

/// Applies a change that loses the table through this request, which is held on its way to AWS.
async fn held_at<'w>(w: &'w World, request: &str) -> (PullRequest<'w>, Rule) {
    let change = match request {
        "DeleteStack" => ("stackgate.yml", CONFIG.replace("template: app.yaml", "destroy: true")),
        _ => ("app.yaml", TABLE.replace("orders", "sales")),
    };
    let pr = w.open([change]).await;
    pr.approve_destructive("reviewer").await;
    let held = w.faults.add(When::named(request).once(), Fault::HoldBefore);
    pr.now().says("author", "/apply");
    held.reached().await;
    (pr, held)
}

fn received(w: &World, action: &str) -> usize {
    w.aws.calls_to(action).iter().filter(|call| call.took_effect).count()
}

#[tokio::test]
async fn a_request_that_never_started_is_not_sent_after_a_cancel() {
    let story = async |request| {
        let w = deployed().await;
        let (pr, held) = held_at(&w, request).await;
        let replies = pr.replies().len();
        pr.now().says("author", "/cancel");
        until("the cancellation is stored", async || pr.replies().len() > replies).await;
        w.service().kill();
        held.discard();
        w.start_service().await;
        w.idle().await;
        assert_eq!(received(&w, request), 0, "{request}");
        assert_mentions(&pr.replies().pop().unwrap(), "`app` was not started");
        assert_eq!(pr.status("stackgate/apply").state, "pending");

        assert_mentions(&pr.says("author", "/apply").await, "Applied `app`");
        w.finish().await;
    };
    futures::future::join_all(REQUESTS.map(story)).await;
}

#[tokio::test]
async fn an_old_request_that_never_started_is_sent_once_after_a_new_snapshot() {
    let story = async |request| {
        let w = deployed().await;
        let (pr, held) = held_at(&w, request).await;
        w.service().kill();
        held.discard();
        backdate_by_an_hour(&w).await;
        w.start_service().await;
        w.idle().await;
        assert_mentions(&pr.replies().pop().unwrap(), "Applied `app`");
        assert_eq!([received(&w, "CreateBackup"), received(&w, request)], [2, 1], "{request}");
        assert_mentions(&w.service().log(), "Execution of `app` begins");
        assert_mentions(&w.service().log(), "Execution of `app` ended: succeeded");
        w.finish().await;
    };
    futures::future::join_all(REQUESTS.map(story)).await;
}

async fn backdate_by_an_hour(w: &World) {
    sqlx::any::install_default_drivers();
    let mut database = AnyConnection::connect(w.database_url()).await.unwrap();
    let select = sqlx::query_scalar("SELECT execution FROM executions");
    let stored: String = select.fetch_one(&mut database).await.unwrap();
    let mut execution: serde_json::Value = serde_json::from_str(&stored).unwrap();
    execution["started"] = (execution["started"].as_i64().unwrap() - 3600).into();
    let update = sqlx::query("UPDATE executions SET execution = $1").bind(execution.to_string());
    update.execute(&mut database).await.unwrap();
    database.close().await.unwrap();
}
