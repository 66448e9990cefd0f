//! While and after a stack executes: replacements that nobody allowed, and what the result says.

mod cancelling;
mod results;

use std::time::Duration;

use serde_json::{Value, json};
use testkit::aws::{Aws, Replacement, Timing};
use testkit::cli::{Project, Run};
use testkit::faults::{Fault, When};
use testkit::world::{World, until};

use crate::main_job::assert_mentions;
use crate::world;

const CONFIG: &str = "version: 1\ncomponents: {app: {template: app.yaml}}\n";

const APP: &str = "\
Resources:
  Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: one}}
  Orders: {Type: AWS::SQS::Queue, Properties: {QueueName: orders}}
  Logs: {Type: AWS::Logs::LogGroup, Properties: {LogGroupName: app-logs}}
";

/// `APP` with only its topic changed, in place.
fn relabelled() -> String {
    APP.replace("one", "two")
}

fn without_logs() -> &'static str {
    APP.split("  Logs:").next().unwrap()
}

/// `APP` is deployed, and the working tree has this template in its place.
async fn changed_to(template: &str) -> (Aws, Project) {
    let aws = Aws::start().await;
    aws.deploy("app", APP, &[]).await;
    let project = Project::new([("stackgate.yml", CONFIG), ("app.yaml", template)]).on(&aws);
    (aws, project)
}

/// `APP` is deployed as `Child/ChildOfChild`, and the working tree has this template in its place.
async fn nested_changed_to(template: &str) -> (Aws, Project) {
    let aws = Aws::start().await;
    let bucket = aws.make_bucket().await;
    let config = format!("{CONFIG}environments: {{prod: {{artifact_bucket: {bucket}}}}}");
    let parent = |id: &str, file: &str| {
        let stack =
            format!("Type: AWS::CloudFormation::Stack, Properties: {{TemplateURL: {file}}}");
        format!("Resources: {{{id}: {{{stack}}}}}")
    };
    let project = Project::new([
        ("stackgate.yml", config),
        ("app.yaml", parent("Child", "child.yaml")),
        ("child.yaml", parent("ChildOfChild", "leaf.yaml")),
        ("leaf.yaml", APP.to_owned()),
    ])
    .on(&aws);
    project.plan().await.ok();
    let created = outcome(&project.apply().await.ok());
    assert_eq!(created["counts"]["create"], 5, "{created:#}");
    project.write("leaf.yaml", template);
    (aws, project)
}

async fn service() -> World {
    let w = world([("stackgate.yml", CONFIG), ("app.yaml", APP)]).start().await;
    w.aws.deploy("app", APP, &[]).await;
    w
}

/// Executions last until they are cancelled or finished.
pub fn hold_executions(aws: &Aws) {
    aws.set_timing(Timing { execution: Duration::from_secs(3600), ..Timing::default() });
}

/// Holds the execution until its events have been looked at, and what they showed was acted on.
async fn finish_after_a_look(aws: &Aws) {
    let looks = || aws.calls_to("DescribeStackEvents").len();
    let earlier = looks();
    until("a second look", async || looks() >= earlier + 2).await;
    aws.finish_execution("app");
}

fn outcome(run: &Run) -> Value {
    run.member("app")["outcome"].clone()
}

/// Such as `replace Orders`, and then ` unplanned` if it was not in the plan.
fn changes(outcome: &Value) -> Vec<String> {
    let line = |it: &Value| {
        let mark = if it["planned"] == true { "" } else { " unplanned" };
        format!("{} {}{mark}", it["action"], it["address"]).replace('"', "")
    };
    outcome["changes"].as_array().unwrap().iter().map(line).collect()
}
