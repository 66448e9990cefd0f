//! What needs the flag under `protect`, from the comment to the execution.

use serde_json::json;
use testkit::aws::{Aws, Replacement};
use testkit::cli::Project;
use testkit::github::Verdict;

use super::*;

fn version_2(rules: &str, components: &str) -> String {
    config(rules, components).replace("version: 1", "version: 2")
}

/// A queue, and a topic that is named after it: CloudFormation says that any edit may replace that.
fn echoing(delay: u32) -> String {
    format!(
        "Resources:
  Queue: {{Type: AWS::SQS::Queue, Properties: {{QueueName: work, DelaySeconds: {delay}}}}}
  Topic: {{Type: AWS::SNS::Topic, Properties: {{TopicName: !GetAtt Queue.QueueName}}}}
"
    )
}

fn task(image: &str) -> String {
    format!(
        "Resources:
  Task:
    Type: AWS::ECS::TaskDefinition
    Properties: {{Family: web, ContainerDefinitions: [{{Name: web, Image: '{image}', Memory: 128}}]}}
"
    )
}

fn bucket(id: &str, name: &str) -> String {
    format!("  {id}: {{Type: AWS::S3::Bucket, Properties: {{BucketName: {name}}}}}\n")
}

async fn applied(files: &[(&str, String)]) -> (Aws, Project) {
    let aws = Aws::start().await;
    let project = Project::new(files.to_vec()).on(&aws);
    project.plan().await.ok();
    project.apply().await.ok();
    (aws, project)
}

#[tokio::test]
async fn a_new_image_needs_a_review_alone_once_the_default_branch_says_protect() {
    let w = world([("stackgate.yml", config("", APP)), ("app.yaml", task("web:1"))]).start().await;
    deploy(&w, "app", &task("web:1")).await;
    let own = "{app: {template: app.yaml, on_replace: protect}}";
    let pr = w.open([("stackgate.yml", version_2("", own)), ("app.yaml", task("web:2"))]).await;
    pr.review("reviewer", Verdict::Approved).await;
    assert_says(&pr.plan_comment(), "**Replaces** `Task`");
    assert_refused(&w, &pr, "Under `on_replace: protect` it would need no flag").await;

    w.open([("stackgate.yml", version_2("", own))]).await.merge("admin").await;
    pr.update_branch("author").await;
    let comment = pr.plan_comment();
    assert_says(&comment, "🟢 Plan: 1 to replace");
    assert_says(&comment, "**Registers a new revision of** `Task`");
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn the_flag_allows_only_the_members_that_it_names_and_the_addresses_that_were_shown() {
    let (old, new) = (format!("{}{}", topic("one"), bucket("Files", "@")), topic("one"));
    let note = "  Note: {Type: AWS::SSM::Parameter, Properties: {Type: String, Value: v}}\n";
    let [app, db] = ["app", "db"].map(|name| old.replace('@', &format!("{name}-flag")) + note);
    let files = [
        ("stackgate.yml", version_2("", APP_AND_DB)),
        ("app.yaml", app.clone()),
        ("db.yaml", db.clone()),
    ];
    let w = world(files).start().await;
    deploy(&w, "app", &app).await;
    deploy(&w, "db", &db).await;
    let pr = w.open([("app.yaml", new.clone()), ("db.yaml", new)]).await;
    let approve = |names: &str| format!("/approve {} {names} --destructive", pr.digest());

    assert_says(
        &pr.says("reviewer", &approve("cache")).await,
        "`cache` names no stack of that plan",
    );
    pr.says("reviewer", &approve("app")).await;
    assert_refused(&w, &pr, "`db` deletes `Files`").await;
    assert!(!last_reply(&pr).contains("`app` deletes"), "{}", last_reply(&pr));

    // The digest stays, and one more address is destructive.
    let stricter = version_2("stateful: [aws::ssm::parameter]", APP_AND_DB);
    w.open([("stackgate.yml", stricter)]).await.merge("admin").await;
    assert_refused(&w, &pr, "`app` deletes `Note` (`AWS::SSM::Parameter`). That needs").await;
    pr.approve_destructive("reviewer").await;
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn an_echo_needs_no_flag_and_is_cancelled_if_it_is_replaced_after_all() {
    let (aws, project) =
        applied(&[("stackgate.yml", config("", APP)), ("app.yaml", echoing(1))]).await;
    project.write("app.yaml", echoing(2));
    let app = project.plan().await.ok().member("app");
    assert_eq!(
        (&app["entries"][1]["impact"], &app["counts"]["replace"]),
        (&json!("echo"), &json!(1))
    );
    assert_eq!(app["destructive"], json!([]));
    project.run("plan").await.ok().says("Plan: 1 to update\n").says("stays the same: `Topic`");

    crate::watching::hold_executions(&aws);
    aws.replace_unplanned("app", "Topic", Replacement::CreateFirst);
    project.apply().await.exits(1).says("began to replace `Topic`");
    assert_eq!(aws.calls_to("CancelUpdateStack").len(), 1);
}

#[tokio::test]
async fn a_change_that_is_destructive_only_by_the_time_of_its_apply_pauses() {
    let (aws, project) =
        applied(&[("stackgate.yml", version_2("", APP)), ("app.yaml", echoing(1))]).await;
    project.write("app.yaml", echoing(2).replace("work", "jobs"));
    project.run("plan --out ../plan.json").await.ok();
    // No digest binds the assessments, so a saved plan can claim anything of them.
    let mut saved: serde_json::Value = serde_json::from_str(&project.read("../plan.json")).unwrap();
    for id in ["Queue", "Topic"] {
        saved["saved"]["members"][0]["impacts"]["entries"][id] =
            json!({"proved": "nothing", "documented": "nothing"});
    }
    project.write("../plan.json", saved.to_string());
    project.run("apply --plan ../plan.json").await.exits(3).says("it replaces `Queue`");
    assert_eq!(aws.executed(), ["app"]);
}

#[tokio::test]
async fn an_edit_that_the_change_set_leaves_out_is_shown_counted_and_gated() {
    let (aws, project) =
        applied(&[("stackgate.yml", version_2("", APP)), ("app.yaml", topic("one"))]).await;
    aws.alter_changes("app", Vec::clear);
    project.write("app.yaml", topic("two"));
    let run = project.run("plan").await.ok().says("Plan: 1 to update").says("DisplayName: \"two\"");
    run.says("leaves out a change to `Topic`");

    project.write("app.yaml", topic("one") + "      TopicName: other\n");
    assert_eq!(project.plan().await.ok().member("app")["destructive"], json!(["Topic"]));
    project.apply().await.exits(3);
    project.apply_destructive().await.ok();
}

#[tokio::test]
async fn switching_termination_protection_off_is_a_risk_and_version_2_asks_for_the_flag() {
    let component =
        |on: bool| format!("{{app: {{template: app.yaml, termination_protection: {on}}}}}");
    let (_aws, project) =
        applied(&[("stackgate.yml", config("", &component(true))), ("app.yaml", topic("one"))])
            .await;
    project.write("stackgate.yml", config("", &component(false)));
    project.run("plan").await.ok().says("Turns off the termination protection of `app`");
    assert_eq!(project.plan().await.ok().member("app")["destructive"], json!([]));

    project.write("stackgate.yml", version_2("on_replace: block", &component(false)));
    project.run("plan --out ../plan.json").await.ok();
    project
        .run("apply --plan ../plan.json")
        .await
        .exits(3)
        .says("weakens the termination protection");
    project.run("apply --plan ../plan.json --destructive=nobody").await.exits(1).says("`nobody`");
    let run = project.run("apply --plan ../plan.json --destructive=app").await.ok();
    assert!(!run.says("`app` applied in").stdout.contains("Stack settings"));
}

#[tokio::test]
async fn a_name_passes_to_another_stack_only_if_its_old_owner_goes_first() {
    let role = "  Jobs:
    Type: AWS::IAM::Role
    Properties:
      RoleName: jobs
      AssumeRolePolicyDocument: {Statement: [{Effect: Allow, Action: 'sts:AssumeRole', Principal: {Service: ec2.amazonaws.com}}]}
";
    let (with, without) = (topic("one") + role, topic("one"));
    let files = [
        ("stackgate.yml", version_2("", APP_AND_DB)),
        ("app.yaml", without.clone()),
        ("db.yaml", with.clone()),
    ];
    let (aws, project) = applied(&files).await;
    project.write("db.yaml", with.replace("Jobs:", "Renamed:"));
    project.plan().await.exits(1).says("keep the logical id `Jobs`");

    aws.check_existence();
    project.write("app.yaml", &with);
    project.run("plan --only app").await.exits(1).says("ResourceExistenceCheck");
    project.write("db.yaml", &without);
    project.plan().await.exits(1).says("add `db` to the `depends_on` of `app`");
    project.edit("stackgate.yml", "app.yaml}", "app.yaml, depends_on: [db]}");
    // CloudFormation would refuse a change set while the name is taken.
    assert_eq!(project.plan().await.ok().member("app")["source"], "forecast");
    project.apply().await.ok();
    assert_eq!(aws.executed()[2..], ["db", "app"]);

    project.write("db.yaml", &with);
    project
        .write("stackgate.yml", version_2("", "{app: {destroy: true}, db: {template: db.yaml}}"));
    assert_eq!(project.plan().await.ok().member("db")["depends_on"], json!(["app"]));
    project.apply_destructive().await.ok();
    assert_eq!(aws.status("app").await, None);
}
