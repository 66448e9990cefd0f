//! What a reviewer sees: the comment, the check run and the web pages.

mod browser;
mod comment;
mod history;
mod navigation;
mod pictures;
pub mod sign_in;

use std::time::Duration;

use testkit::aws::Timing;
use testkit::world::{Builder, PullRequest, World};

use crate::main_job::{APP, NETWORK, assert_mentions};
use crate::world;

const CONFIG: &str = "\
version: 1
components:
  network:
    template: network.yaml
    parameters: {TopicName: orders}
  app:
    template: app.yaml
    parameters:
      TopicArn: {output: network.TopicArn}
";

fn repository() -> Builder {
    world([("stackgate.yml", CONFIG), ("network.yaml", NETWORK), ("app.yaml", APP)])
}

async fn deployed(repository: Builder) -> World {
    let w = repository.start().await;
    w.aws.deploy("network", NETWORK, &[("TopicName", "orders")]).await;
    let topic = w.aws.outputs("network").await["TopicArn"].clone();
    w.aws.deploy("app", APP, &[("TopicArn", &topic)]).await;
    w
}

fn plan_page(pr: &PullRequest<'_>) -> String {
    pr.status("stackgate/plan").target_url.unwrap()
}

/// Replaces the topic, and so the subscription in `app`.
fn renamed_topic() -> (&'static str, String) {
    ("stackgate.yml", CONFIG.replace("orders", "events"))
}

/// `network` goes on executing until the test calls `finish_execution`.
async fn start_a_long_apply(w: &World, pr: &PullRequest<'_>) {
    pr.approve_destructive("reviewer").await;
    let endless = Timing { execution: Duration::from_secs(3600), ..Timing::default() };
    w.aws.set_stack_timing("network", endless);
    pr.now().says("author", "/apply");
    w.aws.wait_for_status("network", "UPDATE_IN_PROGRESS").await;
}
