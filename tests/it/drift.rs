//! Drift: the command, the warning in a plan, and the service's issue.

use serde_json::json;
use testkit::aws::Aws;
use testkit::cli::Project;
use testkit::faults::{Fault, When};
use testkit::github::Issue;
use testkit::world::until;

const CONFIG: &str = "version: 1\ncomponents: {app: {template: app.yaml}}";
const APP: &str = "
Parameters: {Key: {Type: String, NoEcho: true, Default: first-hunter2}}
Resources:
  Size: {Type: AWS::SSM::Parameter, Properties: {Name: /size, Type: String, Value: small}}
  Login: {Type: AWS::SSM::Parameter, Properties: {Name: /login, Type: String, Value: !Ref Key}}
  Colour: {Type: AWS::SSM::Parameter, Properties: {Name: /colour, Type: String, Value: red}}
";

async fn deployed() -> (Aws, Project) {
    let aws = Aws::start().await;
    aws.deploy("app", APP, &[]).await;
    let project = Project::new([("stackgate.yml", CONFIG), ("app.yaml", APP)]).on(&aws);
    (aws, project)
}

#[tokio::test]
async fn both_kinds_of_drift_are_reported_without_secrets() {
    let (aws, project) = deployed().await;
    project.run("drift --fail-on-drift").await.ok().says("No drift in 1 stack");

    aws.put_parameter("/size", "@everyone `large`").await;
    aws.put_parameter("/login", "second-hunter2").await;
    aws.call_json("ssm", "AmazonSSM.DeleteParameter", json!({"Name": "/colour"})).await.unwrap();
    project.edit("app.yaml", "Value: red", "Value: blue");
    project.write("new.yaml", "Resources: {Topic: {Type: AWS::SNS::Topic}}");
    project.edit("stackgate.yml", "{app:", "{new: {template: new.yaml}, app:");

    insta::assert_snapshot!("text", project.run("drift --fail-on-drift").await.exits(1).stdout);
    insta::assert_snapshot!("markdown", project.run("drift --format markdown").await.ok().stdout);
    let run = project.run("drift --format json").await.ok();
    let app = run.member("app");
    assert_eq!([&run.json()["drifted"], &app["differs"], &app["complete"]], [true; 3]);
    assert_eq!(app["resources"][0]["status"], "deleted");
    let masked = json!([{"path": "Value", "expected": "****", "actual": "****"}]);
    assert_eq!(app["resources"][1]["differences"], masked);
    assert!(!run.to_string().contains("hunter2"));
    assert!(aws.litter().await.is_empty() && aws.executed().is_empty());
}

#[tokio::test]
async fn nested_stacks_are_checked_too() {
    let aws = Aws::start().await;
    let parent = "Resources: {Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: app.yaml}}}";
    let config = format!(
        "version: 1\nenvironments: {{default: {{artifact_bucket: {}}}}}\ncomponents: {{app: {{template: parent.yaml}}}}",
        aws.make_bucket().await
    );
    let project =
        Project::new([("stackgate.yml", &*config), ("parent.yaml", parent), ("app.yaml", APP)])
            .on(&aws);
    project.plan().await.ok();
    project.apply().await.ok();
    aws.put_parameter("/size", "large").await;
    project.run("drift").await.ok().says("Child/Size (AWS::SSM::Parameter) was changed by hand");
}

#[tokio::test]
async fn a_check_that_fails_is_never_read_as_no_drift() {
    let (aws, project) = deployed().await;
    for action in [
        "DetectStackDrift",
        "DescribeStackDriftDetectionStatus",
        "DescribeStackResourceDrifts",
        "CreateChangeSet",
    ] {
        let rule = aws.faults().add(When::named(action), Fault::Deny);
        project.run("drift").await.exits(1).says("1 not fully checked").says(action);
        rule.discard();
    }
}

#[tokio::test]
async fn a_resource_that_detection_cannot_read_is_never_clean() {
    let (aws, project) = deployed().await;
    aws.hide_from_drift_detection("app", "Colour", "Access denied");
    let run = project.run("drift --fail-on-drift").await.exits(1).says("1 not fully checked");
    run.says("could not be checked for drift").says("Colour");

    // The stack is then `DRIFTED`, and only the resource is `UNKNOWN`.
    aws.put_parameter("/size", "large").await;
    let app = project.run("drift --format json").await.exits(1).member("app");
    assert_eq!(
        (&app["complete"], &app["resources"][0]["address"]),
        (&json!(false), &json!("Size"))
    );
}

#[tokio::test]
async fn a_plan_warns_only_where_it_touches_a_resource_known_to_have_drifted() {
    let (aws, project) = deployed().await;
    let warnings = async || project.plan().await.ok().member("app")["problems"].to_string();
    aws.put_parameter("/size", "large").await;
    project.edit("app.yaml", "Value: small", "Value: medium");
    assert!(!warnings().await.contains("outside CloudFormation"), "nothing has detected it yet");
    assert!(aws.calls().iter().all(|call| !call.action.contains("Drift")));

    project.run("drift").await.ok();
    let asked = aws.calls_to("DescribeStackResourceDrifts").len();
    assert!(warnings().await.contains("`Size` was changed outside CloudFormation (`Value`)"));
    assert_eq!(aws.calls_to("DescribeStackResourceDrifts").len(), asked + 1);
    assert_eq!(aws.calls_to("DetectStackDrift").len(), 1);

    project.write("app.yaml", APP.replace("Value: red", "Value: blue"));
    assert!(!warnings().await.contains("outside CloudFormation"), "another resource");
}

#[tokio::test]
async fn the_service_keeps_one_issue_up_to_date() {
    let (aws, _) = deployed().await;
    let files = [("stackgate.yml", CONFIG), ("app.yaml", APP)];
    let world =
        crate::world(files).aws(&aws).env("STACKGATE_DRIFT_INTERVAL", "1500ms").start().await;
    let issue_says = async |open: bool, text: &str| {
        let is_so = |issue: &Issue| issue.closed_at.is_none() == open && issue.body.contains(text);
        until(text, async || world.repo.issues().iter().any(is_so)).await;
    };
    until("a second check", async || aws.calls_to("DetectStackDrift").len() > 1).await;
    assert!(world.repo.issues().is_empty(), "a clean repository gets no issue");

    aws.put_parameter("/size", "large").await;
    issue_says(true, "`Value` is `large`, and should be `small`").await;
    world.repo.make_public();
    world.github.rename_app("deployer");
    issue_says(true, "`Value` is (masked)").await;
    aws.put_parameter("/size", "small").await;
    issue_says(false, "No drift in 1 stack").await;
    world.repo.push("main", [("app.yaml", APP.replace("red", "blue"))]);
    issue_says(true, "Applying would update `Colour`").await;
    assert_eq!(world.repo.issues().len(), 1);
    assert!(aws.executed().is_empty());
}

#[tokio::test]
async fn with_issues_turned_off_the_report_is_on_the_commit() {
    let (aws, _) = deployed().await;
    aws.put_parameter("/size", "large").await;
    let files = [("stackgate.yml", CONFIG), ("app.yaml", APP)];
    let setting = crate::world(files).aws(&aws).env("STACKGATE_DRIFT_INTERVAL", "1500ms");
    let world = setting.prepare().await;
    world.repo.turn_issues_off();
    world.start_service().await;
    until("a second check", async || aws.calls_to("DetectStackDrift").len() > 1).await;
    let tip = world.repo.tip("main");
    let states = || Vec::from_iter(world.repo.statuses(&tip).into_iter().map(|it| it.state));
    assert_eq!(states(), ["failure"]);
    let report = world.repo.check_runs(&tip).remove(0).summary.unwrap();
    assert!(report.contains("`Value` is `large`"), "{report}");

    aws.put_parameter("/size", "small").await;
    until("the status is lifted", async || states() == ["failure", "success"]).await;
}
