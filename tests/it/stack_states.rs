//! A stack in each state that CloudFormation has, planned and applied from the command line.

use std::time::Duration;

use serde_json::json;
use testkit::aws::{Aws, Finding, Loose, Timing};
use testkit::background::until;
use testkit::cli::Project;
use testkit::faults::{Fault, When};

const CONFIG: &str = "version: 1\ncomponents:\n  app: {template: app.yaml}\n";
const OLD: &str = "
Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties: {DisplayName: old}
";

fn project(aws: &Aws, config: &str) -> Project {
    Project::new([("stackgate.yml", config), ("app.yaml", &OLD.replace("old", "new"))]).on(aws)
}

/// Plans one deployed stack for each status. A member is named after its status.
async fn in_statuses(aws: &Aws, statuses: &[&str]) -> Project {
    let mut config = "version: 1\ncomponents:\n".to_owned();
    for status in statuses {
        let stack = status.replace('_', "-");
        aws.deploy(&stack, OLD, &[]).await;
        aws.force_status(&stack, status).await;
        config += &format!("  {status}: {{template: app.yaml, stack: {stack}}}\n");
    }
    project(aws, &config)
}

#[tokio::test]
async fn a_missing_stack_is_planned_under_a_scratch_name() {
    let aws = Aws::start().await;
    let project = project(&aws, CONFIG);

    assert_eq!(project.plan().await.ok().entries("app"), ["create Topic"]);
    let created = aws.calls_to("CreateChangeSet");
    assert!(
        created.iter().all(|call| call.stack().unwrap().starts_with("stackgate-plan-")),
        "{created:#?}"
    );
    assert_eq!((aws.litter().await, aws.executed()), (vec![], vec![]));

    project.apply().await.ok();
    assert_eq!(aws.status("app").await.unwrap(), "CREATE_COMPLETE");
    assert_eq!(aws.litter().await, [""; 0]);
}

#[tokio::test]
async fn an_empty_stack_of_someone_elses_is_left_alone_and_then_filled() {
    let aws = Aws::start().await;
    let project = project(&aws, CONFIG);
    let without_it = project.plan().await.ok().json()["digest"].clone();
    let theirs = json!({"StackName": "app", "ChangeSetName": "theirs", "ChangeSetType": "CREATE", "TemplateBody": OLD});
    let id = aws.call("CreateChangeSet", theirs).await.unwrap()["StackId"].clone();
    let before = aws.litter().await;

    assert_eq!(project.plan().await.ok().json()["digest"], without_it);
    assert_eq!(aws.litter().await, before);

    project.apply().await.ok();
    let stack = aws.describe("app").await;
    assert_eq!((&stack["StackId"], stack.text("StackStatus")), (&id, "CREATE_COMPLETE"));
}

#[tokio::test]
async fn a_failed_first_creation_is_reported_then_deleted_and_made_again() {
    let aws = Aws::start().await;
    let project = project(&aws, CONFIG);
    let first = project.plan().await.ok().json()["digest"].clone();
    aws.fail_execution("app", "Topic", "Topic quota exceeded");
    project.apply().await.exits(1).says("Topic quota exceeded");
    assert_eq!(aws.status("app").await.unwrap(), "ROLLBACK_COMPLETE");

    project.run("plan").await.ok().says("deletes the failed stack first");
    let again = project.plan().await.ok();
    assert_eq!(again.entries("app"), ["create Topic"]);
    assert_ne!(again.json()["digest"], first, "the deletion is digested");
    assert_eq!(aws.status("app").await.unwrap(), "ROLLBACK_COMPLETE", "a plan deletes nothing");

    project.apply().await.ok();
    let verbs: Vec<_> = aws.executions().into_iter().map(|execution| execution.verb).collect();
    assert_eq!(verbs, ["CREATE", "DELETE", "CREATE"]);
    assert_eq!(aws.status("app").await.unwrap(), "CREATE_COMPLETE");
    assert_eq!(aws.litter().await, [""; 0]);
}

#[tokio::test]
async fn a_stack_whose_name_is_in_a_condition_is_forecast_instead() {
    let aws = Aws::start().await;
    let template = "
Conditions:
  IsApp: !Equals [!Ref AWS::StackName, app]
Resources:
  Always: {Type: AWS::SNS::Topic}
  OnlyInApp: {Type: AWS::SNS::Topic, Condition: IsApp}
";
    let project = Project::new([("stackgate.yml", CONFIG), ("app.yaml", template)]).on(&aws);

    let plan = project.plan().await.ok();
    assert_eq!(plan.member("app")["source"], "forecast");
    assert_eq!(plan.entries("app"), ["create Always", "create OnlyInApp"]);
    assert!(aws.calls_to("CreateChangeSet").is_empty());
    project.apply().await.ok();
    assert_eq!(aws.executed(), ["app"]);
}

#[tokio::test]
async fn every_stable_status_is_updated() {
    let aws = Aws::start().await;
    let stable = [
        "CREATE_COMPLETE",
        "UPDATE_COMPLETE",
        "UPDATE_ROLLBACK_COMPLETE",
        "IMPORT_COMPLETE",
        "IMPORT_ROLLBACK_COMPLETE",
    ];
    let project = in_statuses(&aws, &stable).await;

    let plan = project.plan().await.ok();
    for status in stable {
        assert_eq!(plan.entries(status), ["update Topic"], "{status}");
    }
    project.apply().await.ok();
    assert_eq!(aws.executed().len(), stable.len());
}

#[tokio::test]
async fn every_stuck_status_fails_with_its_remedy_and_spares_the_others() {
    let aws = Aws::start().await;
    let remedies = [
        ("UPDATE_ROLLBACK_FAILED", "continue-update-rollback"),
        ("DELETE_FAILED", "delete-stack"),
        ("ROLLBACK_FAILED", "delete-stack"),
        ("CREATE_FAILED", "rollback-stack"),
        ("UPDATE_FAILED", "rollback-stack"),
        ("IMPORT_ROLLBACK_FAILED", "console"),
    ];
    let statuses: Vec<_> = remedies.iter().map(|row| row.0).chain(["CREATE_COMPLETE"]).collect();

    let plan = in_statuses(&aws, &statuses).await.plan().await.exits(1);
    for (status, remedy) in remedies {
        let member = plan.member(status);
        let message = member["problems"][0].text("message");
        assert_eq!(member["status"], "failed", "{status}");
        assert!(message.contains(status) && message.contains(remedy), "{message}");
    }
    assert_eq!(plan.entries("CREATE_COMPLETE"), ["update Topic"]);
    assert_eq!(aws.calls_to("CreateChangeSet").len(), 1);
}

#[tokio::test]
async fn an_operation_is_waited_for() {
    let aws = Aws::start().await;
    aws.deploy("app", OLD, &[]).await;
    aws.force_status("app", "UPDATE_IN_PROGRESS").await;
    let project = project(&aws, CONFIG);

    let (plan, ()) = tokio::join!(project.plan(), async {
        let asked_again = || async { (aws.calls_to("DescribeStacks").len() > 1).then_some(()) };
        until("a second look at the stack", asked_again).await.unwrap();
        assert!(aws.calls_to("CreateChangeSet").is_empty());
        aws.force_status("app", "UPDATE_COMPLETE").await;
    });
    assert_eq!(plan.ok().entries("app"), ["update Topic"]);
}

#[tokio::test]
async fn every_operation_that_outlasts_the_wait_fails_the_member() {
    let aws = Aws::start().await;
    let busy = "CREATE UPDATE DELETE IMPORT ROLLBACK UPDATE_ROLLBACK IMPORT_ROLLBACK \
                UPDATE_COMPLETE_CLEANUP UPDATE_ROLLBACK_COMPLETE_CLEANUP";
    let busy: Vec<_> =
        busy.split(' ').map(|operation| format!("{operation}_IN_PROGRESS")).collect();
    let project = in_statuses(&aws, &busy.iter().map(String::as_str).collect::<Vec<_>>()).await;

    let plan = project.with_env("STACKGATE_BUSY_WAIT_SECONDS", "1").plan().await.exits(1);
    for status in &busy {
        let member = plan.member(status);
        assert!(member["problems"][0].text("message").contains(status), "{member:#}");
    }
    assert!(aws.calls_to("CreateChangeSet").is_empty());
}

#[tokio::test]
async fn a_stack_that_cannot_be_read_is_not_taken_for_a_missing_one() {
    for fault in [Fault::Deny, Fault::FailBefore] {
        let aws = Aws::start().await;
        aws.faults().add(When::named("DescribeStacks"), fault);

        let plan = project(&aws, CONFIG).plan().await.exits(1);
        assert_eq!(plan.member("app")["status"], "failed", "{fault:?}");
        assert!(aws.calls_to("CreateChangeSet").is_empty(), "{fault:?}");
    }
}

#[tokio::test]
async fn early_validation_is_shown_with_its_details() {
    let aws = Aws::start().await;
    aws.deploy("app", OLD, &[]).await;
    aws.set_page_size(1);
    aws.set_timing(Timing { change_set: Duration::from_millis(300), ..Timing::default() });
    let path = "/Resources/Topic/Properties/DisplayName";
    for reason in ["Unsupported property [Colour]", "expected maxLength: 100"] {
        aws.add_finding("app", Finding { resource: "Topic", path, reason, fatal: true });
    }

    let plan = project(&aws, CONFIG).plan().await.exits(1);
    let plan = plan.says("Unsupported property [Colour]").says("expected maxLength: 100");
    let member = plan.member("app");
    assert!(
        member
            .list("problems")
            .iter()
            .any(|problem| problem["file"] == "app.yaml" && problem["line"].is_u64()),
        "{member:#}"
    );
    assert_eq!(aws.litter().await, [""; 0]);
}

#[tokio::test]
async fn early_validations_warnings_are_shown_and_never_as_errors() {
    let aws = Aws::start().await;
    aws.deploy("app", &format!("{OLD}  Files: {{Type: AWS::S3::Bucket}}"), &[]).await;
    let (path, reason) = ("/Resources/Files", "The bucket is not empty");
    aws.add_finding("app", Finding { resource: "Files", path, reason, fatal: false });
    let project = project(&aws, CONFIG);
    let plan = project.plan().await.ok().says(reason);
    assert_eq!(plan.member("app")["problems"][0]["severity"], "warning");

    aws.add_finding("app", Finding { resource: "Topic", path, reason: "Too long", fatal: true });
    assert!(!project.plan().await.exits(1).says("Too long").stdout.contains(reason));
}

#[tokio::test]
async fn a_hook_that_stops_an_execution_or_a_change_set_gives_its_reason() {
    let aws = Aws::start().await;
    aws.deploy("app", OLD, &[]).await;
    let project = project(&aws, CONFIG);
    aws.fail_resource_hook("app", "Topic", "Acme::Topics::Encrypted", "It has no key");
    project.run("apply --yes").await.exits(1).says("said: It has no key");

    aws.fail_change_set_hook("app", "Acme::Calendar::Freeze", "Not on a Friday");
    project.plan().await.exits(1).says("`Acme::Calendar::Freeze` said: Not on a Friday");
}

#[tokio::test]
async fn a_write_whose_repeat_is_refused_has_taken_effect() {
    let aws = Aws::start().await;
    aws.deploy("app", OLD, &[]).await;
    aws.refuse_repeats();
    let project = project(&aws, &CONFIG.replace("app.yaml", "app.yaml, destroy: true"));
    aws.faults().add(When::named("DeleteStack").once(), Fault::FailAfter);
    project.run("apply --yes --destructive").await.ok();
    assert_eq!(aws.status("app").await, None);

    project.write("stackgate.yml", CONFIG);
    for action in ["CreateChangeSet", "ExecuteChangeSet"] {
        aws.faults().add(When::named(action).every(2), Fault::FailAfter);
    }
    project.run("apply --yes").await.ok();
    assert_eq!((aws.executed().len(), aws.litter().await.len()), (2, 0));
}

#[tokio::test]
async fn an_execution_ends_although_its_change_set_never_says_so() {
    let aws = Aws::start().await;
    aws.deploy("app", OLD, &[]).await;
    aws.leave_execution_status();
    let project = project(&aws, CONFIG);
    let apply = async || {
        let run = tokio::time::timeout(Duration::from_secs(60), project.run("apply --yes"));
        run.await.expect("the apply ends")
    };
    aws.fail_execution("app", "Topic", "Limit exceeded");
    apply().await.exits(1).says("Limit exceeded");
    apply().await.ok();
}

#[tokio::test]
async fn change_sets_and_empty_stacks_may_take_a_while_to_go() {
    let aws = Aws::start().await;
    aws.set_deletion_time(Duration::from_secs(1));
    let project = project(&aws, CONFIG);
    project.plan().await.ok();
    project.edit("app.yaml", "new", "newer");
    // The refused apply deletes its change set, and the empty stack under the real name.
    project.apply().await.exits(3);
    project.run("apply --yes").await.ok();
    until("no litter", || async { aws.litter().await.is_empty().then_some(()) }).await.unwrap();
    assert_eq!(aws.executed(), ["app"]);
}
