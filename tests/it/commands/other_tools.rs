//! What `plan` hands to a scanner or a cost estimator.

use serde_json::{Value, json};

use super::*;

const PARENT: &str = "\
Parameters:
  Key: {Type: String, NoEcho: true, Default: default-hunter2}
Resources:
  Login: {Type: AWS::SSM::Parameter, Properties: {Name: /login, Type: String, Value: !Ref Key}}
  Access:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument: {Statement: [{Effect: Allow, Action: '*', Resource: !Sub 'arn:aws:s3:::${Key}'}]}
  Child:
    Type: AWS::CloudFormation::Stack
    Properties: {TemplateURL: child.yaml, Parameters: {Token: nested-hunter2}}
";

const CHILD: &str = "\
Parameters:
  Token: {Type: String, NoEcho: true}
Resources:
  Run:
    Type: AWS::Lambda::Function
    Properties: {Code: ., Handler: a.b, Runtime: python3.13, Role: 'arn:aws:iam::111111111111:role/r'}
";

#[tokio::test]
async fn the_json_and_the_templates_have_the_values_and_no_secret() {
    let aws = Aws::start().await;
    aws.deploy("network", NETWORK, &[("TopicName", "orders")]).await;
    let config = format!(
        "version: 2\nenvironments: {{prod: {{artifact_bucket: {}}}}}\ncomponents:
  app: {{template: parent.yaml, parameters: {{Key: given-hunter2}}}}
  network: {{template: network.yaml, parameters: {{TopicName: orders}}}}",
        aws.make_bucket().await
    );
    let network = NETWORK.replace("DisplayName: one", "DisplayName: two");
    let files = [("parent.yaml", PARENT), ("child.yaml", CHILD), ("network.yaml", &network)];
    let project = Project::new(files.into_iter().chain([("stackgate.yml", &*config)])).on(&aws);
    let read =
        |name: &str| serde_json::from_str::<Value>(&project.read(&format!("out/{name}"))).unwrap();

    let run = project.run("plan --format json --templates-out out").await.ok();
    let renamed = json!([{"address": "Topic", "path": "DisplayName", "before": "\"one\"", "after": "\"two\""}]);
    assert_eq!(run.member("network")["property_changes"], renamed);
    let app = run.member("app");
    let masked = json!({"address": "Login", "path": "Value", "after": "(masked)"});
    assert!(app["property_changes"].as_array().unwrap().contains(&masked), "{app:#}");
    let granted = &app["security_changes"][0];
    assert_eq!([&granted["address"], &granted["change"]], ["Access", "added"]);
    assert!(granted["marks"].as_array().unwrap().contains(&json!("any action")), "{granted}");

    let (index, parent, child) =
        (read("index.json"), read("app.template.json"), read("app.Child.template.json"));
    assert_eq!(index["digest"], run.json()["digest"]);
    assert_eq!(index["members"][0]["nested"], json!({"Child": "app.Child.template.json"}));
    assert_eq!(index["members"][1]["parameters"], json!({"TopicName": "orders"}));
    assert!(child["Resources"]["Run"]["Properties"]["Code"]["S3Key"].is_string(), "{child}");
    let seen = format!("{run}{index}{parent}{child}");
    assert!(!seen.contains("hunter2"), "{seen}");

    // The folder lies among the function's code, and is not zipped with it.
    let again = project.run("plan --format json --only app --templates-out out").await.ok();
    assert_eq!(again.member("app")["digest"], app["digest"]);
    assert!(!project.path().join("out/network.template.json").exists());
    project.run("plan --templates-out .").await.exits(1).says("Name a new or empty folder");
}
