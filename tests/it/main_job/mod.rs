//! The main job, through the service: a pull request is planned, approved and applied.

mod chains;
mod digests;
mod errors;
mod events;
mod planning;

use testkit::world::{Builder, World};

use crate::world;

pub const NETWORK: &str = "\
Parameters:
  TopicName: {Type: String}
Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: !Ref TopicName
      DisplayName: one
Outputs:
  TopicArn:
    Value: !Ref Topic
";

pub const APP: &str = "\
Parameters:
  TopicArn: {Type: String}
Resources:
  Queue:
    Type: AWS::SQS::Queue
  Sub:
    Type: AWS::SNS::Subscription
    Properties:
      TopicArn: !Ref TopicArn
      Protocol: sqs
      Endpoint: !GetAtt Queue.Arn
Outputs:
  SubscribedTo:
    Value: !Ref TopicArn
";

const NOTHING_YET: &str = "version: 1\ncomponents: {}\n";

const NETWORK_ONLY: &str = "\
version: 1
components:
  network:
    template: network.yaml
    parameters: {TopicName: orders}
";

/// `app` takes the topic of `network`.
fn both() -> String {
    let app = "  app:\n    template: app.yaml\n";
    format!("{NETWORK_ONLY}{app}    parameters:\n      TopicArn: {{output: network.TopicArn}}\n")
}

/// `network`, updated in place.
fn relabelled(label: &str) -> String {
    NETWORK.replace("DisplayName: one", &format!("DisplayName: {label}"))
}

fn repository(config: &str) -> Builder {
    world([("stackgate.yml", config), ("network.yaml", NETWORK), ("app.yaml", APP)])
}

async fn with_network(repository: Builder) -> World {
    let w = repository.start().await;
    w.aws.deploy("network", NETWORK, &[("TopicName", "orders")]).await;
    w
}

async fn with_both() -> World {
    let w = with_network(repository(&both())).await;
    w.aws.deploy("app", APP, &[("TopicArn", &topic(&w).await)]).await;
    w
}

async fn topic(w: &World) -> String {
    w.aws.outputs("network").await["TopicArn"].clone()
}

#[track_caller]
pub fn assert_mentions(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

#[tokio::test]
async fn the_demo_applies_three_stacks_with_one_approval() {
    let stackgate = std::path::Path::new(env!("CARGO_BIN_EXE_stackgate"));
    let (w, pull) = testkit::demo::open(stackgate, Default::default()).await.unwrap();
    testkit::demo::play(&w, pull).await.unwrap();
}
