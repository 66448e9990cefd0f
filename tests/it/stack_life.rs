//! A stack from creation to deletion, with its settings, from the command line.

use serde_json::{Value, json};
use testkit::aws::{Aws, Loose};
use testkit::cli::Project;

const TOPIC: &str = "
Parameters:
  Label: {Type: String, Default: none}
Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties: {DisplayName: !Ref Label}
Outputs:
  Arn: {Value: !Ref Topic}
  Label: {Value: !Ref Label}
";
const CHAIN: &str = "version: 1
components:
  network: {template: topic.yaml}
  app:
    template: topic.yaml
    parameters:
      Label: {output: network.Arn}
";
const ALARM: &str = "arn:aws:cloudwatch:us-east-1:111111111111:alarm:errors";
const NOTIFIED: &str = "arn:aws:sns:us-east-1:111111111111:events";
const POLICY: &str =
    r#"{"Statement":[{"Effect":"Allow","Action":"Update:Modify","Principal":"*","Resource":"*"}]}"#;

fn config(settings: &str) -> String {
    format!("version: 1\ncomponents:\n  app: {{template: topic.yaml, {settings}}}\n")
}

fn project(aws: &Aws, config: &str) -> Project {
    Project::new([("stackgate.yml", config), ("topic.yaml", TOPIC)]).on(aws)
}

/// The settings of the stack `app`.
async fn settings(aws: &Aws) -> Value {
    let stack = aws.describe("app").await;
    let policy = aws.call("GetStackPolicy", json!({"StackName": "app"})).await.unwrap();
    json!({
        "tags": stack.list("Tags"),
        "protected": stack["EnableTerminationProtection"],
        "notified": stack.list("NotificationARNs"),
        "alarm": stack["RollbackConfiguration"]["RollbackTriggers"][0]["Arn"],
        "role": stack["RoleARN"],
        "policy": serde_json::from_str::<Value>(policy.text("StackPolicyBody")).ok(),
    })
}

/// `scripts/check-install` runs this one, by name, with each installed binary.
#[tokio::test]
async fn a_chain_is_created_and_updated() {
    let aws = Aws::start().await;
    let project = project(&aws, CHAIN);

    project.run("plan --format markdown --out ../plan.json").await.ok().says("| `network` |");
    project.apply().await.ok();
    assert_eq!(aws.outputs("app").await["Label"], aws.outputs("network").await["Arn"]);

    project.edit("topic.yaml", "Default: none", "Default: orders");
    let plan = project.plan().await.ok();
    assert_eq!(
        (plan.entries("network"), plan.entries("app")),
        (vec!["update Topic".to_owned()], vec![])
    );
    project.apply().await.ok();
    assert_eq!(aws.executed(), ["network", "app", "network"]);
    assert_eq!(aws.litter().await, [""; 0]);
}

#[tokio::test]
async fn each_setting_is_shown_digested_and_applied() {
    let policy: Value = serde_json::from_str(POLICY).unwrap();
    let rows = [
        (
            "tags: {team: orders}".to_owned(),
            "team",
            "tags",
            json!([{"Key": "team", "Value": "orders"}]),
        ),
        (
            "termination_protection: true".to_owned(),
            "termination protection",
            "protected",
            json!(true),
        ),
        (format!("stack_policy: {POLICY}"), "stack policy", "policy", policy),
        (format!("notification_arns: ['{NOTIFIED}']"), NOTIFIED, "notified", json!([NOTIFIED])),
        (
            format!("rollback: {{alarms: ['{ALARM}'], monitoring_minutes: 5}}"),
            ALARM,
            "alarm",
            json!(ALARM),
        ),
    ];
    for (setting, shown, key, value) in rows {
        let aws = Aws::start().await;
        aws.deploy("app", TOPIC, &[]).await;
        let mut expected = settings(&aws).await;
        let project = project(&aws, &config(""));
        let unchanged = project.plan().await.ok().json()["digest"].clone();

        project.write("stackgate.yml", config(&setting));
        assert_eq!(settings(&aws).await, expected, "a plan sets nothing");
        project.run("plan --out ../plan.json").await.ok().says(shown);
        let applied = project.apply().await.ok();
        assert_ne!(applied.json()["digest"], unchanged, "{setting}");
        expected[key] = value;
        assert_eq!(settings(&aws).await, expected, "{setting}");

        let executions = aws.executions();
        project.run("plan --out ../plan.json").await.ok().says("no changes");
        project.apply().await.ok();
        assert_eq!(aws.executions(), executions, "{setting}");
    }
}

#[tokio::test]
async fn a_new_stack_gets_every_setting() {
    let aws = Aws::start().await;
    let all = format!(
        "tags: {{team: orders}}, termination_protection: true, stack_policy: {POLICY}, \
         notification_arns: ['{NOTIFIED}'], rollback: {{alarms: ['{ALARM}']}}"
    );
    let project = project(&aws, &config(&all));
    project.plan().await.ok();
    project.apply().await.ok();

    let expected = json!({
        "tags": [{"Key": "team", "Value": "orders"}], "protected": true, "notified": [NOTIFIED], "alarm": ALARM,
        "role": null, "policy": serde_json::from_str::<Value>(POLICY).unwrap(),
    });
    assert_eq!(settings(&aws).await, expected);
}

#[tokio::test]
async fn settings_that_the_config_leaves_out_are_kept_and_empty_ones_clear() {
    let aws = Aws::start().await;
    let by_hand = json!({
        "TemplateBody": TOPIC, "Tags": [{"Key": "team", "Value": "orders"}], "NotificationARNs": [NOTIFIED],
        "RollbackConfiguration": {"RollbackTriggers": [{"Arn": ALARM, "Type": "AWS::CloudWatch::Alarm"}]},
        "RoleARN": aws.role("cloudformation"), "EnableTerminationProtection": "true",
    });
    aws.deploy_with("app", by_hand).await;
    aws.call("SetStackPolicy", json!({"StackName": "app", "StackPolicyBody": POLICY}))
        .await
        .unwrap();
    let mut expected = settings(&aws).await;

    let project = project(&aws, &config("parameters: {Label: new}"));
    project.plan().await.ok();
    project.apply().await.ok();
    assert_eq!(aws.outputs("app").await["Label"], "new");
    assert_eq!(settings(&aws).await, expected);

    project.edit(
        "stackgate.yml",
        "new}",
        "new}, tags: {}, notification_arns: [], termination_protection: false",
    );
    project.plan().await.ok();
    project.apply().await.ok();
    (expected["tags"], expected["notified"], expected["protected"]) =
        (json!([]), json!([]), json!(false));
    assert_eq!(settings(&aws).await, expected);
}

#[tokio::test]
async fn a_revert_clears_settings_in_version_2_and_warns_in_version_1() {
    let aws = Aws::start().await;
    let all = format!(
        "tags: {{team: orders}}, termination_protection: true, stack_policy: {POLICY}, \
         notification_arns: ['{NOTIFIED}'], rollback: {{alarms: ['{ALARM}']}}"
    );
    let project = project(&aws, &config(&all));
    project.plan().await.ok();
    project.apply().await.ok();
    let set = settings(&aws).await;
    let keys = ["tags", "termination_protection", "stack_policy", "notification_arns", "rollback"];
    let in_version_2 = |settings: &str| config(settings).replace("version: 1", "version: 2");

    project.write("stackgate.yml", config(""));
    let plan = project.run("plan --base main").await.ok().says("no changes");
    keys.iter().fold(plan, |plan, key| plan.says(&format!("`{key}` was removed from `app`")));

    project
        .write("stackgate.yml", in_version_2(&keys.map(|key| format!("{key}: keep")).join(", ")));
    project.run("plan --base main").await.ok().says("no changes");

    project.write("stackgate.yml", in_version_2("destroy: true"));
    project.plan().await.exits(1).says("also set `termination_protection: false`");

    project.write("stackgate.yml", in_version_2(""));
    project.run("plan --base main --out ../plan.json").await.ok().says("tag team");
    project.apply().await.exits(3).says("--destructive");
    assert_eq!(settings(&aws).await, set);
    project.apply_destructive().await.ok();
    let open = json!({"Effect": "Allow", "Action": "Update:*", "Principal": "*", "Resource": "*"});
    let cleared = json!({
        "tags": [], "protected": false, "notified": [], "alarm": null, "role": null,
        "policy": {"Statement": [open]},
    });
    assert_eq!(settings(&aws).await, cleared);
    project.run("plan").await.ok().says("no changes");
}

#[tokio::test]
async fn an_existing_resource_is_imported_once() {
    let aws = Aws::start().await;
    aws.deploy("app", TOPIC, &[]).await;
    let bucket = aws.make_bucket().await;
    let project = project(&aws, &config(&format!("import: {{Files: {{BucketName: {bucket}}}}}")));
    let files = format!(
        "  Files: {{Type: AWS::S3::Bucket, DeletionPolicy: Retain, Properties: {{BucketName: {bucket}}}}}"
    );
    project.edit("topic.yaml", "Resources:", &format!("Resources:\n{files}"));

    let plan = project.plan().await.ok();
    assert_eq!(plan.entries("app"), ["import Files"]);
    let shown = project.run("plan").await.ok().says("Plan: 1 to import");
    shown.says(&format!("It is the existing resource whose `BucketName` is `{bucket}`"));
    assert_eq!(
        plan.member("app")["counts"],
        json!({"create": 0, "update": 0, "replace": 0, "delete": 0})
    );
    project.apply().await.ok();
    assert_eq!(aws.status("app").await.unwrap(), "IMPORT_COMPLETE");

    project.edit("topic.yaml", "Default: none", "Default: later");
    assert_eq!(
        project.plan().await.ok().entries("app"),
        ["update Topic"],
        "`import:` may stay in the config"
    );
    assert_eq!(aws.litter().await, [""; 0]);
}

#[tokio::test]
async fn an_import_that_would_add_a_role_or_tags_fails_with_the_way_out() {
    let aws = Aws::start().await;
    let bucket = aws.make_bucket().await;
    let import = format!("import: {{Files: {{BucketName: {bucket}}}}}");
    let environment =
        format!("environments: {{prod: {{service_role: '{}'}}}}", aws.role("service"));
    let configured = |settings: &str| config(&format!("tags: {{a: b}}, {settings}")) + &environment;
    let files = format!(
        "Resources:\n  Files: {{Type: AWS::S3::Bucket, DeletionPolicy: Retain, Properties: {{BucketName: {bucket}}}}}"
    );
    let (importing, project) =
        (TOPIC.replace("Resources:", &files), project(&aws, &configured(&import)));
    project.write("topic.yaml", &importing);
    project.plan().await.exits(1).says("First create the stack without the resource");
    aws.deploy("app", TOPIC, &[]).await;
    project.plan().await.exits(1).says("[RoleArn, Tags]").says("First apply the other changes");

    for (settings, template) in [("", TOPIC), (&import, &importing)] {
        project.write("stackgate.yml", configured(settings));
        project.write("topic.yaml", template);
        project.run("apply --yes").await.ok();
    }
    assert_eq!(aws.status("app").await.unwrap(), "IMPORT_COMPLETE");
}

#[tokio::test]
async fn a_composite_alarm_keeps_its_type_and_a_new_one_can_be_named() {
    let aws = Aws::start().await;
    let trigger = |arn: &str| json!({"Arn": arn, "Type": "AWS::CloudWatch::CompositeAlarm"});
    let rollback = json!({"RollbackTriggers": [trigger(ALARM)]});
    aws.deploy_with("app", json!({"TemplateBody": TOPIC, "RollbackConfiguration": rollback})).await;

    let (project, other) = (project(&aws, ""), format!("{ALARM}-2"));
    for (label, rollback, expected) in [
        ("kept", String::new(), vec![trigger(ALARM)]),
        ("named", format!("rollback: {{alarms: ['{ALARM}']}}"), vec![trigger(ALARM)]),
        ("new", format!("rollback: {{composite_alarms: ['{other}']}}"), vec![trigger(&other)]),
    ] {
        project
            .write("stackgate.yml", config(&format!("parameters: {{Label: {label}}}, {rollback}")));
        project.run("apply --yes").await.ok();
        assert_eq!(
            aws.describe("app").await["RollbackConfiguration"].list("RollbackTriggers"),
            expected
        );
    }
}

#[tokio::test]
async fn stacks_are_destroyed_in_reverse_order_and_only_when_that_is_confirmed() {
    let aws = Aws::start().await;
    let project = project(&aws, CHAIN);
    project.edit(
        "topic.yaml",
        "Resources:",
        "Resources:\n  Kept: {Type: AWS::SQS::Queue, DeletionPolicy: Retain}",
    );
    project.plan().await.ok();
    project.apply().await.ok();

    project.edit(
        "stackgate.yml",
        "{template: topic.yaml}",
        "{template: topic.yaml, destroy: true}",
    );
    project.edit("stackgate.yml", "  app:\n", "  app:\n    destroy: true\n");
    project.run("plan").await.ok().says("Kept").says("retained");
    assert_eq!(project.plan().await.ok().entries("app"), ["delete Kept", "delete Topic"]);
    project.apply().await.exits(3).says("--destructive");
    assert_eq!(aws.executed(), ["network", "app"]);

    project.apply_destructive().await.ok();
    assert_eq!(aws.executed(), ["network", "app", "app", "network"]);
    assert_eq!((aws.status("app").await, aws.status("network").await), (None, None));
    assert_eq!(project.plan().await.ok().entries("app"), [""; 0], "it is gone already");
}

#[tokio::test]
async fn a_stack_that_is_protected_or_still_read_is_not_destroyed() {
    let aws = Aws::start().await;
    let project = project(&aws, CHAIN);
    project.plan().await.ok();
    project.apply().await.ok();

    project.edit(
        "stackgate.yml",
        "{template: topic.yaml}",
        "{template: topic.yaml, destroy: true}",
    );
    project.plan().await.exits(1).says("network");

    project.write("stackgate.yml", config("destroy: true"));
    let protect = json!({"StackName": "app", "EnableTerminationProtection": "true"});
    aws.call("UpdateTerminationProtection", protect).await.unwrap();
    project.plan().await.exits(1).says("termination_protection");
    assert!(
        aws.calls_to("DeleteStack")
            .iter()
            .all(|call| call.stack().unwrap().starts_with("stackgate-plan-"))
    );
}

#[tokio::test]
async fn a_removed_component_or_a_renamed_stack_is_left_alone_with_a_warning() {
    let aws = Aws::start().await;
    let project =
        project(&aws, &format!("{}  cache: {{template: topic.yaml}}\n", config("stack: old-app")));
    for stack in ["old-app", "cache"] {
        aws.deploy(stack, TOPIC, &[]).await;
    }
    project.write("stackgate.yml", config("stack: new-app"));

    let plan = project.run("plan --base main --format json --out ../plan.json").await.ok();
    assert_eq!(plan.entries("app"), ["create Topic"]);
    let document = plan.json();
    let problems = [document.list("problems"), document["members"][0].list("problems")].concat();
    for stack in ["`old-app`", "`cache`"] {
        let warns = |problem: &Value| {
            problem["severity"] == "warning" && problem.text("message").contains(stack)
        };
        assert!(problems.iter().any(warns), "{stack}: {problems:#?}");
    }
    project.apply().await.ok();
    assert_eq!(aws.executed(), ["new-app"]);
}
