//! Members whose inputs do not exist until an upstream member is applied.

use serde_json::json;

use super::*;

const HOLE: &str = "planned; inputs from network; re-checked on apply";

/// The value of `TopicArn` in each change set that had one.
fn planned_topics(w: &World) -> Vec<String> {
    let calls = w.aws.calls_to("CreateChangeSet");
    let parameters = calls.iter().filter_map(|call| call.parameters["Parameters"].as_array());
    let topics = parameters.flatten().filter(|parameter| parameter["ParameterKey"] == "TopicArn");
    topics.map(|parameter| parameter["ParameterValue"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn a_new_chain_is_planned_with_a_hole_and_then_built() {
    let w = repository(NOTHING_YET).start().await;
    let pr = w.open([("stackgate.yml", both())]).await;

    assert_eq!(pr.row("network"), "planned | 1 | 0 | 0 | 0");
    assert_eq!(pr.row("app"), format!("{HOLE} | 2 | 0 | 0 | 0"));
    assert_eq!(
        pr.status("stackgate/plan").description,
        "2 members: 2 to change, 0 to destroy or replace; 1 with holes"
    );
    assert_eq!(w.aws.calls_to("CreateChangeSet").len(), 1, "none is made for the hole");

    pr.approve("reviewer").await;
    let reply = pr.says("author", "/apply").await;

    assert_eq!(w.aws.executed(), ["network", "app"], "{reply}");
    assert_eq!(w.aws.outputs("app").await["SubscribedTo"], topic(&w).await);
    assert_eq!(pr.status("stackgate/apply").state, "success");
    w.finish().await;
}

#[tokio::test]
async fn a_replaced_topic_is_a_hole_downstream_and_one_approval_applies_both() {
    let w = with_both().await;
    let pr = w.open([("stackgate.yml", both().replace("orders", "events"))]).await;

    assert_eq!(pr.row("network"), "planned | 0 | 0 | 1 | 0");
    assert_eq!(pr.row("app"), format!("{HOLE} | 0 | 0 | ≤1 | 0"));
    assert_eq!(planned_topics(&w), [""; 0]);

    pr.approve_destructive("reviewer").await;
    let reply = pr.says("author", "/apply").await;

    assert_eq!(w.aws.executed(), ["network", "app"], "{reply}");
    let new_topic = topic(&w).await;
    assert!(new_topic.ends_with(":events"), "{new_topic}");
    assert_eq!(w.aws.outputs("app").await["SubscribedTo"], new_topic);
    assert_eq!(planned_topics(&w), [new_topic], "it was never planned with the old topic");
    assert_eq!(pr.status("stackgate/apply").state, "success");
    w.finish().await;
}

#[tokio::test]
async fn a_new_chain_four_stacks_deep_needs_one_approval() {
    let link = "\
Parameters:
  Upstream: {Type: String}
Resources:
  Topic: {Type: AWS::SNS::Topic}
  Note:
    Type: AWS::SSM::Parameter
    Properties: {Type: String, Value: !Ref Upstream}
Outputs:
  TopicArn: {Value: !Ref Topic}
  Upstream: {Value: !Ref Upstream}
";
    let names = ["network", "second", "third", "fourth"];
    let mut config = NETWORK_ONLY.to_owned();
    for [upstream, name] in names.array_windows() {
        config += &format!("  {name}:\n    template: link.yaml\n");
        config += &format!("    parameters:\n      Upstream: {{output: {upstream}.TopicArn}}\n");
    }
    let w = repository(NOTHING_YET).start().await;
    let pr = w.open([("stackgate.yml", config.as_str()), ("link.yaml", link)]).await;
    assert_mentions(&pr.status("stackgate/plan").description, "3 with holes");

    pr.approve("reviewer").await;
    let reply = pr.says("author", "/apply").await;

    assert_eq!(w.aws.executed(), names, "{reply}");
    for [upstream, name] in names.array_windows() {
        assert_eq!(
            w.aws.outputs(name).await["Upstream"],
            w.aws.outputs(upstream).await["TopicArn"]
        );
    }
    assert_eq!(pr.status("stackgate/apply").state, "success");
    w.finish().await;
}

#[tokio::test]
async fn a_change_set_that_exceeds_its_forecast_pauses_until_it_is_approved() {
    let w = with_both().await;
    let pr = w.open([("stackgate.yml", both().replace("orders", "events"))]).await;
    pr.approve_destructive("reviewer").await;
    w.aws.alter_changes("app", |changes| {
        changes.push(json!({"Action": "Remove", "LogicalResourceId": "Queue", "ResourceType": "AWS::SQS::Queue"}));
    });

    let reply = pr.says("author", "/apply").await;
    assert_eq!(w.aws.executed(), ["network"], "{reply}");
    assert_mentions(&pr.row("app"), "paused");
    assert_mentions(&pr.row("app"), "0 | 0 | 1 | 1");
    let paused = format!("stackgate paused app: commit {}, it would delete `Queue`", pr.head());
    assert_mentions(&w.audit_log().await.join("\n"), &paused);
    assert_ne!(pr.status("stackgate/apply").state, "success");

    let reply = pr.says("author", "/apply").await;
    assert_eq!(w.aws.executed(), ["network"], "the first approval does not cover it: {reply}");

    pr.approve_destructive("reviewer").await;
    let reply = pr.says("author", "/apply").await;
    assert_eq!(w.aws.executed(), ["network", "app"], "{reply}");
    assert_eq!(pr.status("stackgate/apply").state, "success");
    w.finish().await;
}

#[tokio::test]
async fn a_failure_blocks_only_its_dependents_and_names_the_resource() {
    let w = repository(NOTHING_YET).start().await;
    let other = "  other:\n    template: network.yaml\n    parameters: {TopicName: other}\n";
    let pr = w.open([("stackgate.yml", both() + other)]).await;
    pr.approve("reviewer").await;
    w.aws.fail_execution("network", "Topic", "The topic limit is reached");

    pr.says("author", "/apply").await;

    assert_mentions(&pr.row("network"), "failed");
    assert_mentions(&pr.row("app"), "blocked");
    assert_mentions(&pr.row("other"), "applied");
    assert_mentions(&pr.plan_comment(), "`Topic`");
    assert_mentions(&pr.plan_comment(), "The topic limit is reached");
    assert_eq!(w.aws.status("app").await, None);
    assert_eq!(pr.status("stackgate/apply").state, "failure");
    w.finish().await;
}
