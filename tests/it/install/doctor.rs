//! `doctor` names each failure, with its fix.

use std::process::Stdio;

use serde_json::json;
use testkit::aws::{Aws, new_account};
use testkit::cli::{Project, Run};
use testkit::faults::{Fault, When};
use tokio::process::Command;

/// Asserts a failure or warning that starts with `line`, and ends with this fix.
#[track_caller]
fn assert_finding(run: &Run, line: &str, fix: &str) {
    let rest = run.stdout.lines().skip_while(|it| !it.starts_with(line)).skip(1);
    let last = rest.take_while(|it| it.starts_with(' ')).last();
    assert!(last.is_some_and(|it| it.contains("Fix: ") && it.contains(fix)), "{line}: {run}");
}

#[tokio::test]
async fn each_environment_is_tested_and_nothing_is_left() {
    let aws = Aws::start().await;
    let roles = |name: &str| {
        let [plan, apply] = ["plan", "apply"].map(|it| aws.role(&format!("{name}-{it}")));
        format!("plan_role: '{plan}', apply_role: '{apply}'")
    };
    let environments = [
        ("sound", format!("{}, artifact_bucket: {}", roles("sound"), aws.make_bucket().await)),
        ("untrusted", roles("untrusted")),
        ("weak", roles("weak")),
        ("untidy", roles("untidy")),
        ("unstocked", format!("{}, artifact_bucket: no-such-bucket", roles("unstocked"))),
        ("elsewhere", format!("account: '{}'", new_account())),
    ];
    let environments = environments.map(|(name, keys)| format!("  {name}: {{{keys}}}\n")).concat();
    let config = format!("version: 1\nenvironments:\n{environments}components: {{}}");
    for (action, role) in [
        ("AssumeRole", "untrusted-apply"),
        ("CreateChangeSet", "weak-plan"),
        ("DeleteStack", "untidy-plan"),
    ] {
        aws.faults().add(When::named(action).containing(role), Fault::Deny);
    }

    let run = Project::new([("stackgate.yml", config)]).on(&aws).run("doctor").await.exits(1);
    assert_finding(&run, "FAIL  untrusted: apply_role: assuming", "ApplyPrincipals");
    assert_finding(&run, "FAIL  weak: plan_role: a trial plan failed", "planning policy");
    assert_finding(&run, "FAIL  untidy: plan_role: a trial plan failed", "planning policy");
    assert_finding(&run, "FAIL  unstocked: plan_role: uploading", "artifacts.yaml");
    assert_finding(&run, "FAIL  elsewhere: credentials: reaches account", "that account's");
    assert_finding(&run, "warn  elsewhere: roles", "roles.yaml");
    assert_eq!(run.stdout.matches("ok    sound: ").count(), 4, "{run}");
    run.says("6 of ");
    assert_eq!(aws.litter().await.len(), 1, "only the stack that `untidy` may not delete");
    assert!(aws.executed().is_empty());
}

#[tokio::test]
async fn what_is_missing_on_this_machine_is_named() {
    let project = Project::new([("README.md", "")]).with_env("PATH", "/nonexistent");
    let run = project.run("doctor").await.exits(1);
    assert_finding(&run, "FAIL  git: it did not start", "on PATH");
    assert_finding(&run, "FAIL  stackgate.yml: there is none", "stackgate init");

    project.write("stackgate.yml", "version: 1\ncomponent: {}");
    let run = project.run("doctor --config none.yml").await.exits(1);
    assert_finding(&run, "FAIL  stackgate.yml: stackgate.yml:2", "stackgate check");
    assert_finding(&run, "FAIL  server settings: reading none.yml", "operations.md");

    project.write("stackgate.yml", "version: 1\ncomponents: {}");
    let run = project.with_env("AWS_REGION", "us-east-1").run("doctor").await.exits(1);
    assert_finding(&run, "FAIL  default: credentials: finding AWS credentials", "AWS_PROFILE");
}

#[tokio::test]
async fn the_app_and_the_database_are_tested_beside_a_running_server() {
    let w = crate::world([("README.md", "")]).start().await;
    let doctor = async |variables: &[(&str, &str)]| {
        Run::of(Command::from(w.command()).arg("doctor").envs(variables.iter().copied())).await
    };
    let run = doctor(&[]).await.ok().says("ok    database").says("ok    App installations: 1");
    assert_finding(&run, "warn  App deliveries: none yet", "Open a pull request");
    assert_finding(&run, "warn  server settings", "`roles`");

    let database = ("STACKGATE_DATABASE_URL", "sqlite://no/such/folder/x.db");
    let run = doctor(&[("STACKGATE_GITHUB_APP_ID", "1"), database]).await.exits(1);
    assert_finding(&run, "FAIL  App key: GitHub answered 401", "github_app_id");
    assert_finding(&run, "FAIL  database: writing in", "database_url");

    w.github.withhold_permission("statuses");
    w.github.withhold_permission("members");
    w.github.withhold_writing("issues");
    w.github.unsubscribe("push");
    w.github.set_webhook_secret("another");
    w.open([("README.md", "changed")]).await;
    let run = doctor(&[("STACKGATE_PUBLIC_URL", "https://gate.example.com")]).await.exits(1);
    assert_finding(&run, "FAIL  App permissions: `statuses: write`", "Permissions & events");
    assert_finding(&run, "warn  App permissions: `members: read`", "Permissions & events");
    assert_finding(&run, "warn  App permissions: `issues: write`", "Permissions & events");
    assert!(!run.stdout.contains("App events"), "{run}");
    assert_finding(&run, "warn  App webhook: it goes to", "public_url");
    assert_finding(&run, "FAIL  App deliveries", "webhook secret");
}

/// A project whose one environment has all three roles and a bucket.
async fn deployable() -> (Aws, Project) {
    let aws = Aws::start().await;
    let roles = ["plan", "apply", "service"].map(|it| format!("{it}_role: '{}'", aws.role(it)));
    let keys = format!("{}, artifact_bucket: {}", roles.join(", "), aws.make_bucket().await);
    let config = format!("version: 2\nenvironments: {{prod: {{{keys}}}}}\ncomponents: {{}}");
    let project = Project::new([("stackgate.yml", config)]).on(&aws);
    (aws, project)
}

async fn assert_nothing_is_left(aws: &Aws) {
    let stacks = aws.call("DescribeStacks", json!({})).await.unwrap();
    assert_eq!((&stacks["Stacks"], aws.litter().await), (&json!([]), Vec::new()));
}

#[tokio::test]
async fn a_trial_stack_is_created_tagged_updated_and_deleted_when_that_is_asked_for() {
    let (aws, project) = deployable().await;
    let run = project.run("doctor --deploy").await.ok();
    assert_eq!(run.stdout.matches("ok    prod: trial stack").count(), 3, "{run}");

    let executions = aws.executions();
    assert_eq!(
        Vec::from_iter(executions.iter().map(|it| &it.verb)),
        ["CREATE", "UPDATE", "DELETE"]
    );
    assert!(executions.iter().all(|it| it.caller.role == Some(aws.role("apply"))));
    let sent = aws.calls_to("CreateChangeSet").pop().unwrap().parameters;
    assert_eq!(sent["RoleARN"], aws.role("service"));
    assert_eq!(sent["Tags"], json!([{"Key": "stackgate-doctor", "Value": "updated"}]));
    let body = sent["TemplateBody"].as_str().unwrap();
    assert!(body.contains("AWS::LanguageExtensions") && body.contains(aws.endpoint()), "{body}");
    assert_nothing_is_left(&aws).await;
}

#[tokio::test]
async fn the_trial_stack_is_deleted_after_a_failure_or_else_named() {
    let (aws, project) = deployable().await;
    aws.fail_execution("stackgate-doctor-*", "Child", "not authorized to perform: CreateStack");
    let run = project.run("doctor --deploy").await.exits(1).says("perform: CreateStack");
    assert_finding(&run, "FAIL  prod: trial stack: cannot create and tag it", "ServicePolicies");
    assert_nothing_is_left(&aws).await;

    aws.faults().add(When::named("CreateChangeSet").containing("=updated"), Fault::Deny);
    project.run("doctor --deploy").await.exits(1).says("cannot update and retag it");
    assert_nothing_is_left(&aws).await;

    aws.faults().add(When::named("DeleteStack").containing("stackgate-doctor-"), Fault::Deny);
    let run = project.run("doctor --deploy").await.exits(1);
    assert_finding(&run, "FAIL  prod: trial stack: `stackgate-doctor-", "delete-stack");
}

#[tokio::test]
async fn the_trial_stack_is_deleted_after_an_interrupt() {
    let (aws, project) = deployable().await;
    let held = aws.faults().add(When::named("ExecuteChangeSet").once(), Fault::HoldAfter);
    let mut command = project.command(testkit::tools::stackgate());
    let child = command.args(["doctor", "--deploy"]).stdout(Stdio::piped()).spawn().unwrap();
    held.reached().await;
    let pid = child.id().unwrap().to_string();
    Run::of(project.command("sh").args(["-c", "kill -INT $0", &pid])).await.ok();
    held.release();

    let output = child.wait_with_output().await.unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("cancelled"), "{output:?}");
    assert_nothing_is_left(&aws).await;
}
