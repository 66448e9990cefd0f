//! `check`, `plan`, `apply` and `status` on a working tree.

mod applying;
mod asking;
mod credentials;
mod endings;
mod key_order;
mod links;
mod network;
mod only;
mod other_tools;
mod planning;
mod secrets;
mod status;

use testkit::aws::Aws;
use testkit::cli::Project;

use crate::main_job::{APP, NETWORK};

const CHAIN: &str = "\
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

fn chain(aws: &Aws) -> Project {
    Project::new([("stackgate.yml", CHAIN), ("network.yaml", NETWORK), ("app.yaml", APP)]).on(aws)
}

async fn deployed_chain() -> (Aws, Project) {
    let aws = Aws::start().await;
    aws.deploy("network", NETWORK, &[("TopicName", "orders")]).await;
    aws.deploy("app", APP, &[("TopicArn", &aws.outputs("network").await["TopicArn"])]).await;
    let project = chain(&aws);
    (aws, project)
}

fn members(run: &testkit::cli::Run) -> Vec<String> {
    let json = run.json();
    let line = |member: &serde_json::Value| {
        format!("{} {}", member["member"].as_str().unwrap(), member["status"].as_str().unwrap())
    };
    json["members"].as_array().unwrap().iter().map(line).collect()
}

const NONE: [&str; 0] = [];
