//! Parameters, from the file to the stack.

use std::collections::BTreeMap;

use serde_json::json;
use testkit::cli::Project;

use super::*;

const TYPED: [(&str, &str); 11] = [
    ("Account", "098765432109"),
    ("Commit", "1234e567"),
    ("Date", "2031-01-02"),
    ("Empty", ""),
    ("Flag", "true"),
    ("Greeting", "Grüße"),
    ("Mode", "0123"),
    ("Query", "x=1"),
    ("Title", "two words"),
    ("Version", "13.10"),
    ("Zones", "a,b"),
];

fn each(line: impl Fn(&str, &str) -> String, between: &str) -> String {
    TYPED.map(|(name, value)| line(name, value)).join(between)
}

/// JSON indented with tabs. Each parameter has a default, and an output that shows it.
fn echoing() -> String {
    let declared = each(
        |name, _| format!("\t\t\"{name}\": {{\"Type\": \"String\", \"Default\": \"default\"}}"),
        ",\n",
    );
    let outputs = each(
        |name, _| format!("\t\t\"{name}\": {{\"Value\": {{\"Fn::Sub\": \"<${{{name}}}>\"}}}}"),
        ",\n",
    );
    let topic = r#""Topic": {"Type": "AWS::SNS::Topic", "Properties": {"DisplayName": "Grüße"}}"#;
    format!(
        "{{\n\t\"Parameters\": {{\n{declared}\n\t}},\n\t\"Resources\": {{{topic}}},\n\
         \t\"Outputs\": {{\n{outputs}\n\t}}\n}}\n"
    )
}

fn as_windows_saves(text: &str) -> String {
    format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))
}

fn assert_unchanged(plan: &Run) {
    for member in members(plan) {
        assert_eq!(
            (&member["status"], &member["entries"]),
            (&json!("planned"), &json!([])),
            "{plan}"
        );
    }
}

#[tokio::test]
async fn values_arrive_as_typed_from_every_format() {
    let yaml = each(|k, v| format!("      {k}: {}", if v.is_empty() { "''" } else { v }), "\n");
    let cli = each(|k, v| json!({"ParameterKey": k, "ParameterValue": v}).to_string(), ",\n");
    let formats = [
        ("cli", format!("[{cli}]")),
        (
            "pipeline",
            format!("{{\"Parameters\": {{{}}}}}", each(|k, v| format!("\"{k}\": \"{v}\""), ",\n")),
        ),
        ("strings", format!("[{}]", each(|k, v| format!("\"{k}={v}\""), ",\n"))),
        ("lines", each(|k, v| format!("{k}={v}"), "\n")),
        ("sync", format!("template-file-path: app.template\nparameters:\n{yaml}")),
        ("rain", format!("Parameters:\n{yaml}")),
        ("flat", yaml.replace("a,b", "[a, b]")),
    ];
    let mut config = format!(
        "components:\n  inline: &app\n    template: app.template\n    parameters:\n{yaml}\n"
    );
    for (name, _) in &formats {
        config += &format!(
            "  {name}: {{<<: *app, parameters: {{}}, parameter_files: [earlier, {name}]}}\n"
        );
    }
    let others = [
        ("stackgate.yml", config),
        ("app.template", echoing()),
        ("earlier", "Mode=loses\nDropped=x".into()),
    ];
    let files = formats.iter().chain(&others).map(|(path, text)| (path, as_windows_saves(text)));
    let aws = Aws::start().await;
    let project = Project::new(files).on(&aws);

    project.plan().await.ok().says("Dropped");
    project.apply().await.ok();
    let expected =
        BTreeMap::from(TYPED.map(|(name, value)| (name.to_owned(), format!("<{value}>"))));
    for stack in formats.iter().map(|(name, _)| *name).chain(["inline"]) {
        assert_eq!(aws.outputs(stack).await, expected, "{stack}");
    }

    assert_unchanged(&project.plan().await.ok());
    project.apply().await.ok();
    assert_eq!(aws.executed().len(), 8, "`Gr??e` from GetTemplate is no change");
}

#[tokio::test]
async fn stacks_that_the_aws_cli_deployed_plan_as_unchanged() {
    let cli = each(|k, v| json!({"ParameterKey": k, "ParameterValue": v}).to_string(), ",");
    // The shell would split the value with a space.
    let lines = each(|k, v| format!("{k}={}", v.replace(' ', "-")), "\n");
    let mut config = "components:\n".to_owned();
    for name in ["strings", "lines", "list"] {
        config += &format!("  {name}: {{template: app.json, parameter_files: [{name}]}}\n");
    }
    let aws = Aws::start().await;
    let project = Project::new([
        ("stackgate.yml", config),
        ("app.json", echoing()),
        ("strings", format!("[{}]", each(|k, v| format!("\"{k}={v}\""), ","))),
        ("lines", lines.clone()),
        ("list", format!("[{cli}]")),
    ])
    .on(&aws);
    let deploy = "cloudformation deploy --template-file app.json --tags team=web --stack-name";
    let commands = [
        format!("{deploy} strings --parameter-overrides file://strings"),
        format!("{deploy} lines --parameter-overrides {lines}"),
        "cloudformation create-stack --template-body file://app.json --stack-name list --parameters file://list".into(),
    ];
    for run in futures::future::join_all(commands.iter().map(|line| project.aws_cli(line))).await {
        run.ok();
    }
    aws.wait_for_status("list", "CREATE_COMPLETE").await;

    let plan = project.plan().await.ok();
    assert_eq!(members(&plan).len(), 3);
    assert_unchanged(&plan);
    project.apply().await.ok();
    assert_eq!(aws.executed().len(), 3, "only the AWS CLI executed anything");
}

const SOURCES: &str = "\
Parameters:
  Reset: {Type: String, Default: default}
  Kept: {Type: String}
  Previous: {Type: String, Default: default}
  Image: {Type: String, Default: default}
  Password: {Type: String, Default: default, NoEcho: true}
Resources:
  Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Ref Image}}
  Secret: {Type: AWS::SSM::Parameter, Properties: {Name: /copy, Type: String, Value: !Ref Password}}
Outputs:
  All: {Value: !Sub '${Reset} ${Kept} ${Previous} ${Image}'}
";

const SOURCES_CONFIG: &str = "\
components:
  app:
    template: app.yaml
    parameter_files: [params.json]
    parameters: {Image: {ssm: /image}}
";

fn with_sources(aws: &Aws) -> Project {
    let params = r#"[{"ParameterKey": "Previous", "UsePreviousValue": true}]"#;
    Project::new([
        ("stackgate.yml", SOURCES_CONFIG),
        ("app.yaml", SOURCES),
        ("params.json", params),
    ])
    .on(aws)
}

#[tokio::test]
async fn a_parameter_without_a_value_takes_its_default_or_keeps_what_is_deployed() {
    let aws = Aws::start().await;
    let old = [("Reset", "old"), ("Kept", "old"), ("Previous", "old"), ("Password", "hunter2")];
    aws.deploy("app", SOURCES, &old).await;
    aws.put_parameter("/image", "v1").await;
    let project = with_sources(&aws);

    let plan = project.plan().await.ok().says("`Reset` has no value").says("`Kept` has no value");
    assert_eq!(plan.member("app")["parameters"]["Password"], "****");
    aws.put_parameter("/image", "v2").await;
    project.apply().await.exits(3);
    project.plan().await.ok();
    project.apply().await.ok();
    assert_eq!(aws.outputs("app").await["All"], "default old old v2");
    assert_eq!(aws.parameter("/copy").await.unwrap(), "hunter2");

    let made = aws.calls_to("CreateChangeSet").len();
    project.edit("app.yaml", ", Default: default, NoEcho: true", "");
    project.plan().await.exits(1).says("would print it");
    assert_eq!(aws.calls_to("CreateChangeSet").len(), made);
}

#[tokio::test]
async fn a_new_stack_needs_its_values_and_shows_no_secret() {
    let aws = Aws::start().await;
    let project = with_sources(&aws);
    project.run("check").await.ok().says("Parameters: [Kept] must have values");
    project.plan().await.exits(1).says("/image");
    aws.put_parameter("/image", "v1").await;
    project.plan().await.exits(1).says("Parameters: [Kept] must have values");

    project.edit("params.json", "[", r#"["Kept=given", "Password=hunter2", "#);
    let runs = [
        project.run("check").await,
        project.run("plan").await,
        project.plan().await,
        project.apply().await,
    ];
    for text in
        runs.map(|run| run.ok().to_string()).into_iter().chain([project.read("../plan.json")])
    {
        assert!(!text.contains("hunter2"), "{text}");
    }
    assert_eq!(aws.outputs("app").await["All"], "default given default v1");
    assert_eq!(aws.parameter("/copy").await.unwrap(), "hunter2");
}
