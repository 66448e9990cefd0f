use serde_json::json;
use testkit::aws::{Aws, Timing};
use testkit::cli::Project;
use testkit::faults::{Fault, When};

use super::*;
use crate::action::runner::Runner;

const STUCK: &str = "UPDATE_ROLLBACK_FAILED";
const RECOVERED: &str = "UPDATE_ROLLBACK_COMPLETE";

/// What each `ContinueUpdateRollback` skipped. None may have sent a role.
fn skipped(aws: &Aws) -> Vec<serde_json::Value> {
    let calls = aws.calls_to("ContinueUpdateRollback");
    assert!(calls.iter().all(|call| call.parameters.get("RoleARN").is_none()), "{calls:#?}");
    calls.into_iter().map(|call| call.parameters["ResourcesToSkip"].clone()).collect()
}

#[tokio::test]
async fn a_failed_rollback_is_continued_under_the_lock_and_skips_only_what_was_approved() {
    let w = started("", |it| it).await;
    let pr = w.open(app("two")).await;
    assert_says(&pr.says("author", "/recover app").await, "is `CREATE_COMPLETE`, and only one in");
    pr.approve("reviewer").await;
    w.aws.fail_execution("app", "Topic", "Limit exceeded");
    w.aws.obstruct_rollback("app", &[("Topic", "Topic is gone")]);
    assert_says(&pr.says("author", "/apply").await, "To finish it, say `/recover app`.");

    let other = w.open(app("three")).await;
    assert_says(&other.plan_comment(), "`/recover app`");
    assert_says(&other.says("reviewer", "/recover app").await, "is locked by #1");
    assert_eq!(skipped(&w.aws).len(), 0);

    let reply = pr.says("author", "/recover app").await;
    assert_says(&reply, "- `Topic` (`AWS::SNS::Topic`): Topic is gone\n\nContinuing the rollback.");
    assert_says(&reply, "The rollback failed again.");
    let skip = "/recover app --skip Topic";
    assert_says(&reply, skip);
    let approve = offered(&pr.says("author", skip).await);
    pr.says("author", &approve).await;
    pr.says("reviewer", approve.trim_end_matches(" --destructive")).await;
    assert_says(&pr.says("author", skip).await, "That needs `/approve` with `--destructive`");
    assert_eq!(skipped(&w.aws), [json!(null)]);

    // The pull request that broke it has let go, so the recovery takes the lock for itself.
    pr.says("reviewer", &approve).await;
    pr.says("author", "/unlock").await;
    w.aws
        .set_timing(Timing { execution: std::time::Duration::from_secs(600), ..Timing::default() });
    let held = w.faults.add(When::named("ContinueUpdateRollback").once(), Fault::HoldAfter);
    let said = pr.now().says("author", skip);
    held.reached().await;
    w.restart().await;
    held.release();
    pr.now().says("author", "/unlock");
    let is_kept = async || pr.replies_after(said).concat().contains("Not unlocked");
    testkit::world::until("the lock is kept", is_kept).await;
    w.aws.finish_execution("app");
    w.idle().await;
    assert_says(
        &pr.replies().pop().unwrap(),
        "Recovered `app`, which is now `UPDATE_ROLLBACK_COMPLETE`.",
    );
    assert_eq!(skipped(&w.aws), [json!(null), json!(["Topic"])]);
    assert_says(&pr.says("author", "/unlock").await, "holds no locks");

    w.aws.wedge("app", &[("Topic", "Gone again")]);
    assert_ne!(offered(&pr.says("author", skip).await), approve);
    assert_eq!(w.aws.status("app").await.unwrap(), STUCK);
    let audit = w.audit_log().await;
    for line in [
        "author failed to recover app: ",
        "author recovered app: skipping Topic, approved by reviewer",
    ] {
        assert!(audit.iter().any(|it| it == line), "{audit:#?}");
    }
    w.finish().await;
}

#[tokio::test]
async fn the_action_reads_the_approval_of_a_skip_from_the_comments() {
    let runner = Runner::start(files("")).await;
    runner.aws.deploy("app", &topic("one"), &[]).await;
    runner.aws.wedge("app", &[("Topic", "Topic is gone")]);
    let pull = runner.repo.open([("README.md", "An incident")]);
    let skip = "/recover app --skip Topic";
    pull.says("author", skip);
    runner.run().await.ends("refused", 3);
    pull.says("reviewer", &offered(&pull.replies().concat()));
    runner.run().await.ends("noted", 0);

    pull.says("author", skip);
    runner.run().await.ends("recovered", 0);
    assert_eq!(skipped(&runner.aws), [json!(["Topic"])]);
    assert_eq!(runner.aws.status("app").await.unwrap(), RECOVERED);
}

#[tokio::test]
async fn a_terminal_names_nested_resources_and_withholds_what_could_quote_a_secret() {
    const ROOT: &str = "
Parameters: {Key: {Type: String, NoEcho: true}}
Resources:
  Holder: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Ref Key}}
  Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: child.yaml}}
";
    let aws = Aws::start().await;
    let (bucket, role) = (aws.make_bucket().await, aws.role("service"));
    let config = format!(
        "version: 2\nenvironments: {{prod: {{artifact_bucket: {bucket}, service_role: '{role}'}}}}\n\
         components: {{app: {{template: app.yaml, parameters: {{Key: hunter2-old}}}}}}"
    );
    let child = topic("one");
    let project =
        Project::new([("stackgate.yml", &*config), ("app.yaml", ROOT), ("child.yaml", &child)])
            .on(&aws);
    project.run("apply --yes").await.ok();
    project.edit("stackgate.yml", "hunter2-old", "hunter2-new");
    aws.wedge(
        "app",
        &[("Holder", "Cannot go back to hunter2-old"), ("Child/Topic", "Topic is gone")],
    );

    let named = project
        .run("recover app")
        .await
        .exits(3)
        .says("Child/Topic (AWS::SNS::Topic): Topic is gone");
    assert!(
        !named
            .says("Holder (AWS::SNS::Topic): The reason is withheld")
            .to_string()
            .contains("hunter2")
    );
    project
        .run("recover app --yes --skip Child --destructive")
        .await
        .exits(3)
        .says("is not a stuck resource");
    project.run("recover app --yes --skip Child/Topic").await.exits(3).says("--destructive");
    assert_eq!(skipped(&aws).len(), 0);
    project.run("status").await.says("`stackgate recover app`");
    aws.faults().add(When::named("ContinueUpdateRollback").once(), Fault::Deny);
    project.run("recover app --yes").await.exits(1).says("deploy/aws/roles.yaml");
    let denied = skipped(&aws).len();

    let again = project.run("recover app --yes --skip Child/Topic --destructive").await.exits(1);
    assert!(!again.says("add `--skip Holder --destructive`").to_string().contains("hunter2"));
    aws.obstruct_rollback("app", &[]);
    project.run("recover app --yes").await.ok().says("Recovered app");
    let [nested, _] = &skipped(&aws)[denied..] else { panic!() };
    assert!(
        nested[0].as_str().is_some_and(|it| it.starts_with("app-Child") && it.ends_with(".Topic")),
        "{nested}"
    );
    assert_eq!(aws.status("app").await.unwrap(), RECOVERED);
}

#[tokio::test]
async fn an_issue_recovers_a_stack_and_applies_the_default_branch_in_an_emergency() {
    let w = started("emergency: '@maintainer'", |it| it).await;
    w.aws.wedge("app", &[("Topic", "Topic is gone")]);
    w.repo.push("main", app("two"));
    let (issue, skip) = (w.issue(), "/recover app --skip Topic");
    let approve = offered(&issue.says("maintainer", skip).await);
    assert_says(&issue.says("reviewer", &approve).await, "approved the skipping in `app`.");
    assert_says(&issue.says("maintainer", skip).await, "Recovered `app`");
    assert_says(&issue.says("maintainer", "/unlock").await, "holds no locks");

    issue.says("maintainer", "/plan app").await;
    let outdated = emergency(&issue, "down");
    w.repo.push("main", app("three"));
    assert_says(&issue.says("maintainer", &outdated).await, "The plan has changed");
    assert!(w.aws.executed().is_empty());
    let reply = issue.says("maintainer", &emergency(&issue, "down")).await;
    assert_says(&reply, "Applied `app`.\n\nThis was an emergency. Review it in #2.");
    assert_eq!(w.aws.executed(), ["app"]);
    w.finish().await;
}

#[tokio::test]
async fn a_secret_that_only_the_pull_requests_build_has_is_not_quoted() {
    const CONFIG: &str = "version: 2
builds: {app: {workflow: build.yml, artifact: out, path: out, sources: [src]}}
components: {app: {template: app.yaml}}
";
    const BUILT: &str = "
Parameters: {Key: {Type: String, NoEcho: true, Default: hunter2-new}}
Resources:
  Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Ref Key}}
";
    let plain = topic("one");
    let base = [("stackgate.yml", CONFIG), ("app.yaml", plain.as_str()), ("src/app.ts", "0")];
    let w = world(base).start().await;
    w.aws.deploy("app", &plain, &[]).await;
    w.aws.wedge("app", &[("Topic", "Cannot undo hunter2-new")]);
    let pr = w.open([("stackgate.yml", CONFIG.replace("app.yaml", "out/app.yaml"))]).await;
    w.repo.start_build(pr.new_run("build.yml")).succeed("out", [("app.yaml", BUILT)]);
    w.idle().await;

    let reply = pr.says("author", "/recover app").await;
    assert_says(&reply, "The reason is withheld");
    assert!(!reply.contains("hunter2"), "{reply}");
    w.finish().await;
}
