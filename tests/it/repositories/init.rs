//! `stackgate init`.

use std::fs;
use std::path::Path;

use testkit::cli::Project;
use testkit::tools::test_data;

use super::*;

const SAM: &str = "\
Transform: AWS::Serverless-2016-10-31
Parameters: {Title: {Type: String}, Zones: {Type: String}, Token: {Type: String}}
Resources:
  Hello:
    Type: AWS::Serverless::Function
    Properties: {CodeUri: src, Handler: app.handler, Runtime: python3.13}
";

const SAMCONFIG: &str = r#"
version = 0.1
[prod.global.parameters]
stack_name = "shop-api"
[prod.deploy.parameters]
region = "eu-west-1"
s3_bucket = "shop-artifacts"
parameter_overrides = 'Title="two \"words\"" Zones=a,b Token="" Dropped=1'
tags = 'team="web shop"'
[dev.deploy.parameters]
stack_name = "shop-api-dev"
parameter_overrides = ["ParameterKey=Title,ParameterValue=x=1", "Zones=0123"]
"#;

const PARENT: &str = "\
Resources:
  Child:
    Type: AWS::CloudFormation::Stack
    Properties: {TemplateURL: child.yaml, Parameters: {Label: x}}
";

#[tokio::test]
async fn init_drafts_a_config_from_what_is_there_and_lists_what_is_not() {
    let project = Project::new([
        ("api/template.yaml", SAM),
        ("api/samconfig.toml", SAMCONFIG),
        ("api/src/app.py", "version = 1"),
        ("built/template.yaml", SAM),
        ("built/src/requirements.txt", "requests"),
        ("stacks/alerts.yaml", LABELLED),
        ("stacks/queue.yaml", LABELLED),
        ("stacks/parent.yaml", PARENT),
        ("stacks/child.yaml", LABELLED),
        ("params/dev/alerts.json", r#"["Label=dev"]"#),
        ("params/prod/alerts.json", r#"["Label=prod"]"#),
        ("params/whose.json", r#"["Label=x"]"#),
        (
            "sync/orders-prod.yaml",
            "template-file-path: ./stacks/queue.yaml\nparameters: {Label: a}",
        ),
        ("sync/refunds-prod.yaml", "template-file-path: stacks/queue.yaml\ntags: {team: web}"),
        ("package.json", r#"{"name": "shop"}"#),
        ("node_modules/tool/template.yaml", LABELLED),
    ]);
    let report = project.run("init").await.ok().stdout;
    let config = project.read("stackgate.yml");
    insta::assert_snapshot!(format!("{report}\n{config}"));

    let check = project.run("check --format json").await.ok();
    let parameters = serde_json::json!({"Title": "two \"words\"", "Zones": "a,b", "Token": ""});
    assert_eq!(check.member("prod/api")["parameters"], parameters);
    assert_eq!(check.member("dev/api")["parameters"]["Zones"], "0123");

    project.write("stackgate.yml", "mine: [");
    project.run("init").await.exits(1).says("never overwritten");
    assert_eq!(project.read("stackgate.yml"), "mine: [");
}

#[tokio::test]
async fn a_draft_passes_its_check_before_its_build_and_with_shared_files() {
    let sized = LABELLED.replace("Label", "Size");
    let project = Project::new([
        ("api/template.yaml", SAM),
        ("api/src/requirements.txt", "requests"),
        ("stacks/alerts.yaml", LABELLED),
        ("stacks/queue.yaml", &sized),
        ("params/prod.json", r#"{"Label": "a", "Size": "b", "Colour": "c"}"#),
    ]);
    project.run("init").await.ok().says("Run `sh stackgate-build.sh` now");
    let check = project.run("check").await.ok().says("template.yaml` is not built yet");
    assert_has(&check.stdout, "[Colour] do not exist");
    assert!(!check.stdout.contains("[Size] do not exist"), "{check}");

    let aws = Aws::start().await;
    project.on(&aws).run("plan --only api").await.exits(1).says("template.yaml` does not exist");
}

#[tokio::test]
#[ignore = "needs STACKGATE_TEST_DATA"]
async fn init_then_check_works_on_each_folder_of_real_templates() {
    let root = test_data("templates");
    let expected = fs::read_to_string(root.join("expected.json")).unwrap();
    let expected: serde_json::Map<String, Value> = serde_json::from_str(&expected).unwrap();
    for folder in ["widdix", "aws-cloudformation", "cfn101"] {
        let inside = expected.keys().filter_map(|path| Path::new(path).strip_prefix(folder).ok());
        let files: Vec<_> =
            inside.map(|it| (it, fs::read(root.join(folder).join(it)).unwrap())).collect();
        let project = Project::new(files.clone());
        let nested = project.run("init").await.ok().stdout.matches("no stack of its own").count();
        let check = project.run("check --format json").await.ok();
        assert_eq!(members(&check).len() + nested, files.len(), "{folder}");
    }
}
