//! Stacks that another tool deployed, then `init`, then a plan without changes.

use serde_json::json;
use testkit::cli::Project;
use testkit::tools;

use super::*;

const WORKER: &str = "\
Parameters:
  Size: {Type: String, Default: small}
  Zones: {Type: CommaDelimitedList, Default: a}
  Token: {Type: String, NoEcho: true}
Resources:
  Setting:
    Type: AWS::SSM::Parameter
    Properties: {Type: String, Value: !Join [' ', [!Ref Size, !Join ['+', !Ref Zones]]]}
";

const POLICY: &str =
    r#"{"Statement":[{"Effect":"Deny","Action":"Update:Replace","Principal":"*","Resource":"*"}]}"#;

/// Plans, and returns the names of the members, none of which may have a change.
async fn unchanged_members(project: &Project) -> Vec<String> {
    let config = project.read("stackgate.yml");
    project.run("check").await.ok();
    let plan = project.run("plan").await.ok();
    assert!(plan.stdout.contains("Plan: no changes"), "{plan}\n{config}");
    let members = members(&project.run("check --format json").await);
    members.iter().map(|it| it["member"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn stacks_of_the_aws_cli_are_read_and_then_planned_without_changes() {
    let aws = Aws::start().await;
    let project = Project::new([
        ("stacks/worker.yaml", WORKER),
        ("stacks/topic.yaml", LABELLED),
        ("policy.json", POLICY),
        ("params/topic.json", r#"[{"ParameterKey": "Label", "ParameterValue": "pages"}]"#),
    ])
    .on(&aws);
    let topic = format!("arn:aws:sns:{}:{}:events", aws.region(), aws.account());
    let worker = format!(
        "cloudformation create-stack --stack-name shop-Worker --template-body file://stacks/worker.yaml \
         --parameters ParameterKey=Size,ParameterValue=0123$HOME ParameterKey=Token,ParameterValue=hunter2 \
         --tags Key=team,Value=web --enable-termination-protection --stack-policy-body file://policy.json \
         --notification-arns {topic} --rollback-configuration MonitoringTimeInMinutes=5 --role-arn {}",
        aws.role("deployer")
    );
    let alerts = "cloudformation create-stack --stack-name alerts --template-body file://stacks/topic.yaml \
                  --parameters file://params/topic.json";
    let (worker, alerts) = tokio::join!(project.aws_cli(&worker), project.aws_cli(alerts));
    drop((worker.ok(), alerts.ok()));
    aws.deploy("orders", LABELLED, &[("Label", "${orders}")]).await;
    aws.deploy("foreign", "Resources: {Queue: {Type: AWS::SQS::Queue}}", &[]).await;
    for stack in ["shop-Worker", "alerts"] {
        aws.wait_for_status(stack, "CREATE_COMPLETE").await;
    }

    let before = aws.calls().len();
    let init = project.run("init --from-aws").await.ok().says("stack foreign in");
    let reads = |action: &str| ["List", "Describe", "Get"].iter().any(|it| action.starts_with(it));
    assert!(aws.calls()[before..].iter().all(|call| reads(&call.action)));
    let config = project.read("stackgate.yml");
    assert!(!format!("{init}{config}").contains("hunter2"));
    for part in [
        "params/topic.json",
        "team: web",
        "termination_protection: true",
        "Update:Replace",
        &topic,
        "monitoring_minutes: 5",
        ":role/deployer",
    ] {
        assert_has(&config, part);
    }
    assert_eq!(
        unchanged_members(&project).await,
        ["default/alerts", "default/orders", "deployer/worker"]
    );
}

const FUNCTION: &str = "\
Resources:
  Function:
    Type: AWS::Lambda::Function
    Properties:
      Code: src
      Handler: app.handler
      Runtime: python3.13
      Role: !Sub arn:aws:iam::${AWS::AccountId}:role/function
";

#[tokio::test]
async fn a_stack_that_the_aws_cli_packaged_is_updated_once() {
    let aws = Aws::start().await;
    let bucket = aws.make_bucket().await;
    let project = Project::new([("api.yaml", FUNCTION), ("src/app.py", "version = 1")]).on(&aws);
    let package = format!(
        "cloudformation package --template-file api.yaml --s3-bucket {bucket} \
         --output-template-file ../packaged.yaml"
    );
    project.aws_cli(&package).await.ok();
    let create =
        "cloudformation create-stack --stack-name shop --template-body file://../packaged.yaml";
    project.aws_cli(create).await.ok();
    aws.wait_for_status("shop", "CREATE_COMPLETE").await;

    project.run("init --from-aws").await.ok();
    assert_has(&project.read("stackgate.yml"), &format!("artifact_bucket: {bucket}"));
    project.run("plan --out ../plan.json").await.ok().says("Plan: 1 to update");
    project.apply().await.ok();
    assert_eq!(unchanged_members(&project).await, ["api"]);
}

#[tokio::test]
async fn nothing_is_drafted_from_an_account_that_cannot_be_read_whole() {
    use testkit::faults::{Fault, When};
    let aws = Aws::start().await;
    aws.deploy("alerts", LABELLED, &[("Label", "pages")]).await;
    aws.faults().add(When::named("GetStackPolicy"), Fault::Deny);
    let project = Project::new([("topic.yaml", LABELLED)]).on(&aws);
    project.run("init --from-aws").await.exits(1).says("GetStackPolicy");
    assert!(!project.path().join("stackgate.yml").exists());
}

const TOPICS: &str = "\
Resources:
{%- for name in sceptre_user_data.names %}
  {{ name }}:
    Type: AWS::SNS::Topic
    Properties: {DisplayName: '{{ name | lower }}'}
{%- endfor %}
";

const SCEPTRE_ROOT: &str = "\
project_code: shop
region: {{ var.region | default('us-east-1') }}
tags: {team: web, tier: 1}
";

const SCEPTRE_WORKER: &str = "\
template: {path: worker.yaml}
stack_name: worker-{{ stage }}
dependencies: ['{{ stage }}/topics.yaml']
parameters:
  Size: 1.10
  Token: hunter2
  Zones:
    - !stack_output {{ stage }}/base/label.yaml::Label
    - !stack_output_external foreign::Label
    - 010
stack_tags: {{ stack_group_config.tags }}
hooks:
  after_create:
    - !cmd echo created
";

#[tokio::test]
#[ignore = "needs Sceptre: run scripts/check-sceptre"]
async fn stacks_of_the_real_sceptre_are_planned_without_changes() {
    let aws = Aws::start().await;
    aws.deploy("foreign", LABELLED, &[("Label", "theirs")]).await;
    let sceptre = tools::program("sceptre").unwrap();
    let path =
        format!("{}:{}", sceptre.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let project = Project::new([
        ("config/config.yaml", SCEPTRE_ROOT),
        ("templates/label.yaml", LABELLED),
        ("templates/worker.yaml", WORKER),
        ("templates/topics.j2", TOPICS),
    ])
    .on(&aws)
    .with_env("PATH", &path);
    for stage in ["blue", "green"] {
        let topics = json!({"template": {"path": "topics.j2"}, "sceptre_user_data": {"names": ["A", stage]}});
        for (file, text) in [
            ("config.yaml", &*format!("stage: {stage}")),
            (
                "base/label.yaml",
                "template_path: label.yaml\nparameters:\n  Label: {{ stage | upper }}",
            ),
            ("topics.yaml", &format!("{topics:#}")),
            ("worker.yaml", SCEPTRE_WORKER),
        ] {
            project.write(format!("config/{stage}/{file}"), text);
        }
        Run::of(project.command(&sceptre).args(["launch", "--yes", stage])).await.ok();
    }

    project.run("init").await.ok().says("config/blue/worker.yaml:14: the `after_create` hook");
    assert!(!project.read("stackgate.yml").contains("hunter2"));
    assert_eq!(unchanged_members(&project).await.len(), 6);

    // The build, which has no credentials, makes what `init` rendered.
    let rendered = project.read(".sceptre-build/green/topics.yaml");
    std::fs::remove_dir_all(project.path().join(".sceptre-build")).unwrap();
    let mut build = project.command("sh");
    build
        .arg("stackgate-build.sh")
        .env_remove("AWS_ACCESS_KEY_ID")
        .env_remove("AWS_SECRET_ACCESS_KEY");
    Run::of(&mut build).await.ok();
    assert_eq!(project.read(".sceptre-build/green/topics.yaml"), rendered);

    std::fs::remove_file(project.path().join("stackgate.yml")).unwrap();
    project.run("init --from-aws").await.ok();
    assert_has(&project.read("stackgate.yml"), "{output: base-label.Label}");
    assert_has(&unchanged_members(&project).await.join(" "), "default/label green/base-label");
}
