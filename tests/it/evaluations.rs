//! How often a template is evaluated, and its code uploaded.

use std::time::Duration;

use testkit::aws::{Aws, Timing};
use testkit::cli::Project;

#[tokio::test]
async fn a_plan_evaluates_each_side_of_a_change_once() {
    let template = |label: &str| {
        format!("Resources: {{T: {{Type: AWS::SNS::Topic, Properties: {{DisplayName: {label}}}}}}}")
    };
    let config = "version: 1\ncomponents: {app: {template: app.yaml}}".to_owned();
    let files = [("stackgate.yml", config), ("app.yaml", template("one"))];
    let w = crate::world(files).env("STACKGATE_LOG", "debug").start().await;
    w.aws.deploy("app", &template("one"), &[]).await;

    let pr = w.open([("app.yaml", template("two"))]).await;
    assert!(pr.plan_comment().contains("two"));
    let logs = w.logs();
    let counts = ["app.yaml", "the deployed template"]
        .map(|file| logs.matches(&format!("Evaluated `{file}`")).count());
    assert_eq!(counts, [1, 1], "{logs}");
    w.finish().await;
}

/// `check` evaluates each member as it loads it, before the members are linked.
#[tokio::test]
async fn a_check_says_what_a_later_evaluation_would() {
    let config = "version: 2
environments:
  prod: {parameters: {Size: {export: size}}}
components:
  maker: {template: maker.yaml}
  reader: {template: reader.yaml, parameters: {Keys: 'first-secret,other', Size: {output: maker.Gone}}}";
    let maker = "Parameters: {Size: {Type: Number, Default: big}}
Resources: {T: {Type: AWS::SNS::Topic}}
Outputs: {Size: {Value: 1, Export: {Name: size}}}";
    let reader =
        "Parameters: {Size: {Type: Number}, Keys: {Type: CommaDelimitedList, NoEcho: true}}
Resources: {T: {Type: AWS::SNS::Topic, Properties: {first-secret: 1}}}";
    let files = [("stackgate.yml", config), ("maker.yaml", maker), ("reader.yaml", reader)];
    let run = Project::new(files).run("check").await.exits(1);
    // Its own export is not handed back to it, so its default counts.
    run.says("Parameter 'Size' must be a number")
        .says("`maker` has no output `Gone`. Add it to `maker.yaml`, or use one of `Size`.")
        .says("`****` is not a property");
}

#[tokio::test]
async fn environments_that_share_a_bucket_upload_their_code_once() {
    let aws = Aws::start().await;
    let bucket = aws.make_bucket().await;
    let environments = ["a", "b", "c"].map(|it| format!("{it}: {{artifact_bucket: {bucket}}}"));
    let config = format!(
        "environments: {{{}}}\ncomponents: {{app: {{template: app.yaml, stack: '${{env}}'}}}}",
        environments.join(", ")
    );
    let template =
        "Resources: {F: {Type: AWS::Lambda::Function, Properties: {Code: code, Role: r}}}";
    let files = [("stackgate.yml", &*config), ("app.yaml", template), ("code/app.py", "pass")];
    aws.set_timing(Timing { request: Duration::from_millis(50), ..Timing::default() });
    Project::new(files).on(&aws).plan().await.ok();
    assert_eq!(aws.calls_to("PutObject").len(), 1);
}
