//! Templates in S3, and nested stacks at computed URLs.

use testkit::cli::Project;
use testkit::faults::{Fault, When};

use super::*;
use crate::world;

const BASE: &str = "\
Parameters: {Name: {Type: String}}
Resources: {Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Ref Name}}}
Outputs: {Name: {Value: !Ref Name}}
";

/// Nests `parts/leaf.yaml` of the bucket that it is given.
const ROOT: &str = "\
Parameters:
  Bucket: {Type: String}
  Label: {Type: String, Default: one}
Resources:
  Child:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: !Sub https://${Bucket}.s3.${AWS::Region}.${AWS::URLSuffix}/parts/leaf.yaml
      Parameters: {Label: !Ref Label}
";

fn leaf(name: &str) -> String {
    format!(
        "Parameters: {{Label: {{Type: String}}}}\nResources:\n  Setting:\n    \
         Type: AWS::SSM::Parameter\n    Properties: {{Name: {name}, Type: String, Value: !Ref Label}}\n"
    )
}

/// A config whose environment has both roles, and may read `parts/` of the platform's bucket.
fn config(aws: &Aws, [artifacts, platform]: [&str; 2], more: &str, components: &str) -> String {
    let [plan, apply] = ["plan", "apply"].map(|name| aws.role(name));
    format!(
        "environments:\n  main: {{artifact_bucket: {artifacts}, plan_role: '{plan}', apply_role: \
         '{apply}', template_sources: ['s3://{platform}/parts'], {more}}}\ncomponents:\n{components}"
    )
}

#[tokio::test]
async fn a_template_in_s3_is_wired_and_forecast_and_only_its_approved_bytes_run() {
    let (aws, artifacts) = aws_with_bucket().await;
    let platform = aws.make_versioned_bucket("platform", "eu-north-1").await;
    let version = aws.put_object(&platform, "parts/root v1.yaml", ROOT).await.unwrap();
    aws.put_object(&platform, "parts/root v1.yaml", "a later version").await;
    aws.put_object(&platform, "parts/leaf.yaml", leaf("/first")).await;
    let components = format!(
        "  base: {{template: base.yaml}}\n  tree:\n    template: {{url: \
         'https://s3.amazonaws.com/{platform}/parts/root+v1.yaml', version: '{version}'}}\n    \
         parameters: {{Bucket: {platform}, Label: {{output: base.Arn}}}}\n  \
         reader: {{template: reader.yaml, parameters: {{Name: {{ssm: /first}}}}}}\n"
    );
    let config = config(&aws, [&artifacts, &platform], "", &components);
    let base = "Resources: {Topic: {Type: AWS::SNS::Topic}}\nOutputs: {Arn: {Value: !Ref Topic}}";
    let files = [("stackgate.yml", config.as_str()), ("base.yaml", base), ("reader.yaml", BASE)];
    let project = Project::new(files).on(&aws);

    project.run("check").await.ok().says("is not checked offline. A plan reads it from S3.");
    assert!(aws.calls().is_empty());
    project.run("doctor").await.ok().says("main: template_sources: can read 2 templates in S3");

    let plan = project.plan().await.ok();
    assert_eq!(plan.member("tree")["source"], "forecast");
    assert_eq!(plan.entries("tree"), ["create Child", "create Child/Setting"]);
    assert_eq!(plan.member("reader")["depends_on"], serde_json::json!(["tree"]));

    aws.put_object(
        &platform,
        "parts/leaf.yaml",
        leaf("/first") + "  More: {Type: AWS::SQS::Queue}",
    )
    .await;
    assert_has(
        &project.apply().await.exits(3).to_string(),
        "the template or one of its files changed",
    );
    assert_eq!(aws.executed(), [""; 0]);

    aws.put_object(&platform, "parts/leaf.yaml", leaf("/first")).await;
    project.apply().await.ok();
    assert_eq!(aws.parameter("/first").await.as_ref(), aws.outputs("base").await.get("Arn"));
    for call in aws.calls().iter().filter(|call| call.parameters["Bucket"] == *platform) {
        assert_eq!(
            (call.action.as_str(), &call.caller.role),
            ("GetObject", &Some(aws.role("plan")))
        );
    }
    for call in aws.calls_to("CreateChangeSet") {
        let sent = format!("{}{}", call.parameters["TemplateBody"], call.parameters["TemplateURL"]);
        assert!(!sent.contains("leaf.yaml") && !sent.contains(&platform), "{sent}");
    }
}

#[tokio::test]
async fn a_template_that_cannot_be_read_fails_its_member_and_is_not_taken_for_empty() {
    let (aws, artifacts) = aws_with_bucket().await;
    let platform = aws.make_versioned_bucket("platform", aws.region()).await;
    let components = format!(
        "  app: {{template: app.yaml, parameters: {{Name: one}}}}\n  \
         gone: {{template: {{url: 's3://{platform}/parts/gone.yaml'}}}}\n"
    );
    let config = config(&aws, [&artifacts, &platform], "", &components);
    let project = Project::new([("stackgate.yml", config.as_str()), ("app.yaml", BASE)]).on(&aws);
    project.commit();
    let plan = project.plan().await.exits(1).says("NoSuchKey").says("Check the URL");
    assert_eq!(
        [&plan.member("app")["status"], &plan.member("gone")["status"]],
        ["planned", "failed"]
    );

    project.edit("stackgate.yml", "Name: one", "Name: two");
    let unseen = "It is not known whether `gone` is tied to this stack";
    aws.faults().add(When::named("GetObject"), Fault::Deny);
    project.run("plan --base HEAD").await.ok().says(unseen).says("`TemplateSources`");
    project.run("doctor").await.exits(1).says("FAIL  main: template_sources: `s3://");

    // Whatever no known member publishes may be a secret of the one that cannot be read.
    aws.deploy("gone", &leaf("/key"), &[("Label", "correct-horse")]).await;
    project.edit("stackgate.yml", "Name: two", "Name: {ssm: /key}");
    let plan = project.run("plan --base HEAD --format json").await.ok();
    assert_eq!(plan.member("app")["parameters"]["Name"], "****");

    aws.faults().clear();
    aws.faults().add(When::named("GetObject"), Fault::FailBefore);
    project.run("plan --base HEAD").await.exits(1).says(unseen).says("Try again");
}

#[tokio::test]
async fn a_plan_of_one_environment_reads_no_template_in_another_account() {
    let (aws, artifacts) = aws_with_bucket().await;
    let platform = aws.make_versioned_bucket("platform", aws.region()).await;
    aws.put_object(&platform, "parts/app.yaml", BASE).await;
    let app = format!(
        "  app: {{template: {{url: 's3://{platform}/parts/app.yaml'}}, parameters: {{Name: one}}}}\n"
    );
    let other = testkit::aws::new_account();
    let prod = format!(
        "  prod: {{plan_role: 'arn:aws:iam::{other}:role/plan', template_sources: ['s3://{platform}/parts']}}\ncomponents:"
    );
    let config = config(&aws, [&artifacts, &platform], "", &app).replace("components:", &prod);
    Project::new([("stackgate.yml", config)]).on(&aws).run("plan --only main").await.ok();
    assert!(!format!("{:?}", aws.calls()).contains(&other));
}

#[tokio::test]
async fn a_mapped_child_selects_and_is_owned_and_a_pull_request_cannot_add_a_source() {
    let (aws, artifacts) = aws_with_bucket().await;
    let tree = "  tree:\n    template: root.yaml\n    parameters: {Bucket: acme}\n    \
                template_urls: {'https://acme.s3.amazonaws.com/parts/': parts/}\n";
    let config = config(&aws, [&artifacts, "platform"], "approvers: [codeowners]", tree);
    let w = world([
        ("stackgate.yml", config.as_str()),
        ("root.yaml", ROOT),
        ("parts/leaf.yaml", &leaf("/first")),
        (".github/CODEOWNERS", "/root.yaml @maintainer\n/parts/ @reviewer"),
    ]);
    let w = w.aws(&aws).start().await;

    let pr = w.open([("parts/leaf.yaml", leaf("/second"))]).await;
    assert_eq!(pr.row("tree"), "planned | 2 | 0 | 0 | 0", "{}", pr.plan_comment());
    pr.approve("maintainer").await;
    assert_has(&pr.says("author", "/apply").await, "parts/leaf.yaml");
    assert_eq!(aws.executed(), [""; 0]);
    pr.approve("reviewer").await;
    let reply = pr.says("author", "/apply").await;
    assert_eq!(aws.parameter("/second").await.as_deref(), Some("one"), "{reply}");

    let private = aws.make_versioned_bucket("private", aws.region()).await;
    aws.put_object(&private, "parts/a.yaml", leaf("/third")).await;
    let widened = config.replace("s3://platform/", &format!("s3://{private}/"))
        + &format!(
            "  more: {{template: {{url: 's3://{private}/parts/a.yaml'}}, parameters: {{Label: a}}}}\n"
        );
    let pr = w.open([("stackgate.yml", widened)]).await;
    assert_has(&pr.plan_comment(), "is not under the `template_sources` of environment `main`");
    assert!(aws.calls().iter().all(|call| call.parameters["Bucket"] != *private));
    w.finish().await;
}
