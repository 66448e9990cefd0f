//! `status`, and the traces in AWS that it reads.

use serde_json::{Value, json};
use testkit::cli::Run;
use testkit::faults::{Fault, When};

use super::*;
use crate::world;

const PASSWORD: &str = "correct-horse";

fn descriptions(aws: &Aws) -> Vec<Value> {
    let calls = aws.calls_to("CreateChangeSet");
    let mut all = Vec::from_iter(calls.iter().map(|call| call.parameters["Description"].clone()));
    all.dedup();
    all
}

#[tokio::test]
async fn it_names_the_pull_request_and_commit_that_the_app_applied() {
    let config = format!("{CHAIN}environments: {{prod: {{profile: only-in-a-terminal}}}}");
    let w = world([("stackgate.yml", &*config), ("network.yaml", NETWORK), ("app.yaml", APP)]);
    let w = w.start().await;
    w.aws.deploy("network", NETWORK, &[("TopicName", "orders")]).await;
    let pr = w.open([("app.yaml", format!("# edited\n{APP}"))]).await;
    pr.approve("reviewer").await;
    pr.says("author", "/apply").await;
    let (number, commit) = (pr.now().number(), pr.now().head());

    let status = chain(&w.aws).run("status --format json").await.ok();
    let (app, network) = (status.member("app"), status.member("network"));
    assert_eq!(app["state"], "CREATE_COMPLETE");
    assert_eq!(app["outputs"]["SubscribedTo"], network["outputs"]["TopicArn"]);
    assert_eq!(app["applied"]["pull_request"], number);
    assert_eq!(app["applied"]["commit"], commit);
    assert_eq!(network["applied"]["from"], "outside");
    let description = format!("From acme/infra, pull request #{number}, commit {commit}");
    assert_eq!(descriptions(&w.aws), [description]);
    assert!(w.aws.describe("app").await["Tags"][0].is_null());
    w.finish().await;
}

#[tokio::test]
async fn it_tells_an_apply_from_an_attempt_and_an_error_from_no_stack() {
    let aws = Aws::start().await;
    let project = chain(&aws);
    let before = project.run("status --format json").await.ok();
    assert_eq!(before.member("app")["state"], "NOT_DEPLOYED");

    project.edit("app.yaml", "Resources:", "# not committed\nResources:");
    project.run("apply --yes").await.ok();
    let head = Run::of(project.command("git").args(["rev-parse", "HEAD"])).await.stdout;
    project.edit("network.yaml", "one", "two");
    project.commit();
    aws.fail_execution("network", "Topic", "Topic limit exceeded");
    project.run("apply --yes").await.exits(1);

    aws.set_page_size(2);
    let start = aws.calls().len();
    let status = project.run("status --format json").await.ok();
    let (app, network) = (status.member("app"), status.member("network"));
    assert_eq!(network["state"], "UPDATE_ROLLBACK_COMPLETE");
    assert_eq!(network["applied"]["commit"], head.trim());
    assert_eq!(network["attempted"]["from"], "terminal");
    assert_ne!(network["attempted"]["commit"], head.trim());
    assert_eq!([&app, &network].map(|it| &it["applied"]["uncommitted_changes"]), [true, false]);
    let reads = |action: &str| action.starts_with("Describe") || action.starts_with("Get");
    assert!(aws.calls()[start..].iter().all(|call| reads(&call.action)));
    let words = format!("from a terminal, commit {} with uncommitted changes", &head[..7]);
    project.run("status").await.ok().says(&words).says("TopicArn = arn:aws:sns:");

    aws.faults().add(When::named("DescribeStacks").containing("StackName=app"), Fault::Deny);
    let denied = project.run("status --format json").await.exits(1).says("AccessDenied");
    assert!(denied.member("app")["state"].is_null());
    assert_eq!(denied.member("network")["state"], "UPDATE_ROLLBACK_COMPLETE");
}

#[tokio::test]
async fn an_output_that_is_made_from_a_secret_is_masked_whatever_the_files_say_by_now() {
    let relay = |no_echo: bool| {
        format!(
            "Parameters: {{In: {{Type: String, NoEcho: {no_echo}}}}}
Resources: {{Topic: {{Type: AWS::SNS::Topic}}}}
Outputs: {{Out: {{Value: !Sub 'via-${{In}}'}}, Plain: {{Value: shown}}}}"
        )
    };
    let config = "components:
  db: {template: db.yaml}
  app: {template: app.yaml, parameters: {In: {output: db.Out}}}";
    let aws = Aws::start().await;
    aws.deploy("db", &relay(true), &[("In", PASSWORD)]).await;
    aws.deploy("app", &relay(false), &[("In", &aws.outputs("db").await["Out"])]).await;
    let files = [("stackgate.yml", config), ("db.yaml", &relay(true)), ("app.yaml", &relay(false))];
    let project = Project::new(files).on(&aws);
    let outputs = async |options: &str, code| {
        let run = project.run(&format!("status --format json {options}")).await.exits(code);
        assert!(!run.to_string().contains(PASSWORD), "{run}");
        run.member("app")["outputs"].take()
    };
    let masked = json!({"Out": "****", "Plain": "shown"});

    assert_eq!(outputs("", 0).await, masked, "linked in the config");
    project.edit("stackgate.yml", "{output: db.Out}", "other");
    assert_eq!(outputs("--only app", 0).await, masked, "linked no longer");
    project.write("db.yaml", "not built yet");
    assert_eq!(
        outputs("--only app", 0).await["Out"],
        "****",
        "its source's template is not at hand"
    );
    project.write("db.yaml", relay(false));
    assert_eq!(outputs("", 0).await, masked, "`NoEcho` only as it is deployed");
    aws.faults().add(When::named("GetTemplate"), Fault::Deny);
    assert_eq!(outputs("", 1).await, json!({"Out": "****", "Plain": "****"}));
}
