use serde_json::json;
use testkit::aws::Aws;
use testkit::faults::{Fault, When};

use super::*;

#[tokio::test]
async fn a_saved_plan_builds_a_chain_and_then_nothing_is_left_to_do() {
    let aws = Aws::start().await;
    let project = chain(&aws);
    project.plan().await.ok();
    assert_eq!(members(&project.apply().await.ok()), ["app applied", "network applied"]);
    assert_eq!(aws.outputs("app").await["SubscribedTo"], aws.outputs("network").await["TopicArn"]);

    project.apply().await.exits(3).says("the deployed stack changed");
    assert_eq!(project.plan().await.ok().member("app")["operation"], "nothing");
    project.apply().await.ok();
    assert_eq!(aws.executed(), ["network", "app"]);
    assert_eq!(aws.litter().await, NONE);
}

#[tokio::test]
async fn one_member_that_differs_stops_them_all() {
    let aws = Aws::start().await;
    let project = chain(&aws);
    project.plan().await.ok();
    project.edit("app.yaml", "Resources:", "# edited\nResources:");

    project.apply().await.exits(3).says("`app` does not match the saved plan: the template");
    assert_eq!(aws.executed(), NONE);
    assert_eq!(aws.litter().await, NONE);
}

#[tokio::test]
async fn an_edited_or_foreign_file_is_not_applied() {
    let aws = Aws::start().await;
    let project = chain(&aws);
    project.plan().await.ok();
    project.edit("../plan.json", "\"known\": \"orders\"", "\"known\": \"sales\"");
    project.edit("stackgate.yml", "orders", "sales");
    project.apply().await.exits(3).says("does not match its digest");

    project.run("apply --plan app.yaml").await.exits(1).says("is not a saved plan");
    project.write("../plan.json", "{\"version\": 2}");
    project.apply().await.exits(1).says("version 2");
    assert_eq!(aws.executed(), NONE);
}

#[tokio::test]
async fn a_replacement_needs_the_destructive_flag() {
    let (aws, project) = deployed_chain().await;
    project.edit("stackgate.yml", "orders", "sales");
    assert_eq!(project.plan().await.ok().entries("network"), ["replace Topic"]);

    project.apply().await.exits(3).says("--destructive");
    assert_eq!(aws.executed(), NONE);
    project.apply_destructive().await.ok();
    assert!(aws.outputs("app").await["SubscribedTo"].ends_with(":sales"));
}

#[tokio::test]
async fn a_member_beyond_its_forecast_pauses() {
    let aws = Aws::start().await;
    let project = chain(&aws);
    project.plan().await.ok();
    aws.alter_changes("app", |changes| changes[0]["LogicalResourceId"] = json!("Surprise"));

    let run = project.apply().await.exits(4).says("`Surprise`, which the forecast did not list");
    assert_eq!(members(&run), ["app paused", "network applied"]);
    assert_eq!(aws.executed(), ["network"]);
    assert_eq!(aws.litter().await, NONE);
}

#[tokio::test]
async fn a_failure_blocks_only_its_dependents() {
    let aws = Aws::start().await;
    let project = chain(&aws);
    let other = "  other:\n    template: network.yaml\n    parameters: {TopicName: other}\n";
    project.write("stackgate.yml", format!("{CHAIN}{other}"));
    project.plan().await.ok();
    aws.fail_execution("network", "Topic", "Topic limit exceeded");

    let run = project.apply().await.exits(1);
    assert_eq!(members(&run), ["app blocked", "network failed", "other applied"]);
    let failure = &run.member("network")["outcome"]["failure"];
    assert_eq!(
        (&failure["address"], &failure["reason"]),
        (&json!("Topic"), &json!("Topic limit exceeded"))
    );
}

/// CloudFormation says that `network` is updated in place, and then replaces its topic.
async fn wrongly_predicted() -> (Aws, Project) {
    let (aws, project) = deployed_chain().await;
    project.edit("stackgate.yml", "orders", "sales");
    aws.alter_changes("network", |changes| {
        changes.iter_mut().for_each(|change| change["Replacement"] = json!("False"))
    });
    (aws, project)
}

#[tokio::test]
async fn a_known_input_that_moves_pauses_its_member() {
    let (aws, project) = wrongly_predicted().await;
    project.edit("app.yaml", "Protocol: sqs", "Protocol: sqs\n      RawMessageDelivery: true");
    assert_eq!(project.plan().await.ok().member("app")["source"], "change-set");

    project.apply().await.exits(4).says("parameter `TopicArn` changed");
    assert_eq!(aws.executed(), ["network"]);
    assert_eq!(aws.litter().await, NONE);
}

#[tokio::test]
async fn a_dependent_that_was_left_out_is_planned_if_its_input_moves_after_all() {
    let (aws, project) = wrongly_predicted().await;
    let run = project.run("plan --base main --format json --out ../plan.json").await.ok();
    assert_eq!(members(&run), ["network planned"]);

    let run = project.apply().await.exits(4);
    assert_eq!(members(&run), ["app paused", "network applied"]);
    assert_eq!(aws.executed(), ["network"]);

    let run = project.run("plan --base main --format json").await.ok();
    assert_eq!(run.entries("app"), ["replace Sub"], "it still has the old value");
}

#[tokio::test]
async fn an_execution_whose_answer_is_lost_runs_once() {
    let aws = Aws::start().await;
    let project = chain(&aws);
    project.plan().await.ok();
    for action in ["CreateChangeSet", "ExecuteChangeSet"] {
        aws.faults().add(When::named(action).every(2), Fault::FailAfter);
    }
    project.apply().await.ok();
    assert_eq!(aws.executed(), ["network", "app"]);
    assert_eq!(aws.litter().await, NONE);
}

#[tokio::test]
async fn a_refused_execution_leaves_no_empty_stack() {
    let aws = Aws::start().await;
    let project = chain(&aws);
    project.plan().await.ok();
    aws.faults().add(When::named("ExecuteChangeSet"), Fault::Deny);

    let run = project.apply().await.exits(1).says("AccessDenied");
    assert_eq!(run.member("network")["outcome"]["executed"], false);
    assert_eq!(aws.litter().await, NONE);
}

#[tokio::test]
async fn an_apply_that_aws_denies_has_failed_and_is_not_called_stale() {
    let aws = Aws::start().await;
    let project = chain(&aws);
    project.plan().await.ok();
    aws.faults().add(When::named("DescribeStacks"), Fault::Deny);

    project.apply().await.exits(1).says("AccessDenied").says("Nothing was applied");
    assert_eq!(aws.executed(), NONE);
}
