//! The repositories that teams already have: parameter files, nested templates and local code.

mod adoption;
mod fetching;
mod init;
mod migrations;
mod packaging;
mod urls;
mod values;

use serde_json::Value;
use testkit::aws::Aws;
use testkit::cli::Run;

/// Shows its one parameter in a topic and an output.
const LABELLED: &str = "\
Parameters:
  Label: {Type: String}
Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties: {DisplayName: !Ref Label}
Outputs:
  Label: {Value: !Ref Label}
";

/// A config with these components, in an environment that has a bucket.
fn with_bucket(bucket: &str, components: &str) -> String {
    format!("environments:\n  main: {{artifact_bucket: {bucket}}}\ncomponents:\n{components}")
}

async fn aws_with_bucket() -> (Aws, String) {
    let aws = Aws::start().await;
    let bucket = aws.make_bucket().await;
    (aws, bucket)
}

fn members(run: &Run) -> Vec<Value> {
    run.json()["members"].as_array().cloned().unwrap_or_default()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
