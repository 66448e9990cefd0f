use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use testkit::aws::{Aws, Recording, Timing};
use testkit::cli::Project;
use testkit::faults::{Fault, When};

use super::*;

#[tokio::test]
async fn check_is_offline_and_prints_members_parameters_and_edges() {
    let aws = Aws::start().await;
    let run = chain(&aws).run("check --format json").await.ok();
    let app = run.member("app");
    assert_eq!(app["depends_on"], json!(["network"]));
    assert_eq!(app["edges"][0]["reason"], "takes `TopicArn` from output `TopicArn`");
    assert_eq!(app["parameters"], json!({"TopicArn": null}));
    assert_eq!(run.member("network")["parameters"], json!({"TopicName": "orders"}));
    assert!(["digest", "counts", "entries"].iter().all(|key| app.get(key).is_none()), "{app}");
    assert_eq!(aws.calls().len(), 0);
}

#[tokio::test]
async fn check_names_the_file_and_line_of_a_mistake() {
    let aws = Aws::start().await;
    for (from, to, code, expected) in [
        (
            "network.TopicArn",
            "network.Topic",
            1,
            "stackgate.yml:9`: `network` has no output `Topic`",
        ),
        ("{TopicName: orders}", "{Topicname: orders}", 1, "Did you mean `TopicName`?"),
        (
            "{TopicName: orders}",
            "{}",
            0,
            "stackgate.yml:3`: Parameters: [TopicName] must have values",
        ),
        ("orders}", "{output: app.SubscribedTo}}", 1, "Dependency cycle: app -> network -> app"),
        ("app.yaml", "gone.yaml", 1, "gone.yaml"),
    ] {
        let project = chain(&aws);
        project.edit("stackgate.yml", from, to);
        project.run("check").await.exits(code).says(expected);
    }
    Project::new([("README", "")]).run("check").await.exits(1).says("stackgate init");
    chain(&aws).run("plan --format yaml").await.exits(2);
}

#[tokio::test]
async fn a_new_chain_has_a_change_set_and_a_forecast() {
    let aws = Aws::start().await;
    let run = chain(&aws).plan().await.ok();

    let (network, app) = (run.member("network"), run.member("app"));
    assert_eq!((&network["source"], &app["source"]), (&json!("change-set"), &json!("forecast")));
    assert_eq!(app["holes"], json!([{"input": "TopicArn", "from": "network"}]));
    assert_eq!(app["counts"], json!({"create": 2, "update": 0, "replace": 0, "delete": 0}));
    let created = aws.calls_to("CreateChangeSet");
    assert_eq!(created.len(), 1);
    assert!(created[0].stack().unwrap().starts_with("stackgate-plan-"));
    assert_eq!(aws.litter().await, NONE);
}

#[tokio::test]
async fn a_dependent_is_planned_only_when_its_input_moves() {
    let (_aws, project) = deployed_chain().await;
    let plan = async || members(&project.run("plan --base main --format json").await.ok());
    assert_eq!(plan().await, NONE);

    project.edit("network.yaml", "DisplayName: one", "DisplayName: two");
    assert_eq!(plan().await, ["network planned"]);

    project.edit("stackgate.yml", "version: 1", "version: 1\ndependents: always");
    assert_eq!(plan().await, ["app planned", "network planned"]);

    project.edit("stackgate.yml", "dependents: always", "");
    project.edit("stackgate.yml", "TopicName: orders", "TopicName: sales");
    assert_eq!(plan().await, ["app planned", "network planned"]);
}

#[tokio::test]
async fn all_change_sets_start_before_any_has_an_answer() {
    let (aws, project) = deployed_chain().await;
    project.edit("network.yaml", "DisplayName: one", "DisplayName: two");
    project.edit("app.yaml", "Protocol: sqs", "Protocol: sqs\n      RawMessageDelivery: true");
    let answers = aws.faults().add(When::named("DescribeChangeSet"), Fault::HoldBefore);
    let second = aws.faults().add(When::named("CreateChangeSet").nth(2), Fault::HoldAfter);

    let (run, ()) = tokio::join!(project.plan(), async {
        second.reached().await;
        second.release();
        answers.release();
    });
    assert_eq!(run.ok().entries("app"), ["update Sub"]);
}

#[tokio::test]
async fn a_change_set_whose_input_turns_out_to_move_is_discarded() {
    let (aws, project) = deployed_chain().await;
    project.edit("network.yaml", "DisplayName: one", "DisplayName: two");
    aws.alter_changes("network", |changes| changes[0]["Replacement"] = json!("Conditional"));

    let app = project.plan().await.ok().member("app");
    assert_eq!(
        (&app["source"], &app["parameters"]["TopicArn"]),
        (&json!("forecast"), &json!(null))
    );
    assert_eq!(aws.calls_to("CreateChangeSet").len(), 2);
    assert_eq!(aws.litter().await, NONE);
}

#[tokio::test]
async fn an_output_made_from_parameters_is_no_hole() {
    let aws = Aws::start().await;
    let project = chain(&aws);
    let arn = "!Sub arn:aws:sns:${AWS::Region}:${AWS::AccountId}:${TopicName}";
    project.edit("network.yaml", "Value: !Ref Topic", &format!("Value: {arn}"));

    let app = project.plan().await.ok().member("app");
    assert_eq!(app["source"], "change-set");
    assert_eq!(
        app["parameters"]["TopicArn"],
        format!("arn:aws:sns:us-east-1:{}:orders", aws.account())
    );
    project.apply().await.ok();
    assert_eq!(aws.executed(), ["network", "app"]);
}

#[tokio::test]
async fn a_removed_component_and_an_unclaimed_template_are_mentioned() {
    let (aws, project) = deployed_chain().await;
    project.write("stackgate.yml", CHAIN.split("  app:").next().unwrap());
    project.write("other.yaml", NETWORK);

    let run = project.run("plan --base main").await.ok();
    run.says("`app` was removed. Its stack `app` is left as it is").says("other.yaml");
    assert_eq!(aws.calls().len(), 0);
}

#[tokio::test]
async fn an_interrupted_plan_leaves_nothing() {
    let aws = Aws::start().await;
    aws.set_timing(Timing { change_set: Duration::from_millis(300), ..Timing::default() });
    let created = aws.faults().add(When::named("CreateChangeSet"), Fault::HoldAfter);
    let project = chain(&aws);
    let mut command = project.command(testkit::tools::stackgate());
    let child = command.arg("plan").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();

    created.reached().await;
    let pid = child.id().unwrap().to_string();
    assert!(
        project.command("sh").args(["-c", "kill -INT $0", &pid]).status().await.unwrap().success()
    );
    created.release();
    let output = child.wait_with_output().await.unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("cancelled"), "{output:?}");
    assert_eq!((output.status.code(), aws.litter().await.len()), (Some(1), 0));
}

#[tokio::test]
async fn a_failed_clean_up_is_a_warning() {
    let (aws, project) = deployed_chain().await;
    aws.faults().add(When::named("DeleteChangeSet"), Fault::Deny);
    project.plan().await.ok().says("may be left behind");
}

#[tokio::test]
async fn a_nested_change_set_that_fails_gives_its_own_reason() {
    let (aws, project) = deployed_chain().await;
    let child = format!("arn:aws:cloudformation:us-east-1:{}:changeSet/child/1", aws.account());
    let reason =
        format!("Nested change set {child} was not successfully created: Currently in FAILED.");
    let plain = json!({"Status": "FAILED", "StatusReason": reason});
    let children =
        vec![json!({"ChangeSetId": child, "Status": "FAILED", "StatusReason": "No such mapping"})];
    aws.replay("app", Recording { with_values: plain.clone(), plain, children });

    project.plan().await.exits(1).says("No such mapping");
    assert_eq!(aws.litter().await, NONE);
}
