//! An update that begins a replacement which the gate did not allow.

use super::*;

#[tokio::test]
async fn an_unapproved_replacement_is_cancelled_and_the_remedy_works() {
    let (aws, project) = changed_to(&relabelled()).await;
    assert_eq!(project.plan().await.ok().entries("app"), ["update Topic"]);
    hold_executions(&aws);
    aws.replace_unplanned("app", "Orders", Replacement::CreateFirst);

    // The flag allows what the plan shows, and nothing else.
    let cancelled = outcome(&project.apply_destructive().await.exits(1));
    assert_eq!(aws.status("app").await.unwrap(), "UPDATE_ROLLBACK_COMPLETE");
    assert_eq!(cancelled["failure"]["address"], "Orders");
    let reason = cancelled["failure"]["reason"].as_str().unwrap();
    assert_mentions(reason, "cancelled, because CloudFormation began to replace `Orders`");
    assert_mentions(reason, "add `AWS::SQS::Queue` to the environment's `replace_freely`");
    assert_eq!(cancelled["unapproved_replacements"][0]["result"], "stopped");
    assert_eq!(changes(&cancelled), [""; 0]);

    let rules = "environments: {prod: {replace_freely: ['AWS::SQS::Queue']}}";
    project.write("stackgate.yml", format!("{CONFIG}{rules}"));
    project.plan().await.ok();
    aws.replace_unplanned("app", "Orders", Replacement::CreateFirst);
    let applied = outcome(&tokio::join!(project.apply(), finish_after_a_look(&aws)).0.ok());
    assert_eq!(changes(&applied), ["replace Orders unplanned", "update Topic"]);
    assert_eq!(applied["unapproved_replacements"], json!([]));
    assert_eq!(aws.calls_to("CancelUpdateStack").len(), 1);
}

#[tokio::test]
async fn a_replacement_in_the_plan_goes_on() {
    let (aws, project) = changed_to(&APP.replace("orders", "sales")).await;
    project.plan().await.ok();
    hold_executions(&aws);
    aws.replace_unplanned("app", "Orders", Replacement::CreateFirst);

    let run = tokio::join!(project.apply_destructive(), finish_after_a_look(&aws)).0.ok();
    assert_eq!(changes(&outcome(&run)), ["replace Orders"]);
    assert_eq!(aws.calls_to("CancelUpdateStack").len(), 0);
}

#[tokio::test]
async fn one_in_a_nested_stack_is_cancelled_and_what_the_rollback_leaves_is_named() {
    let (aws, project) = nested_changed_to(&relabelled()).await;
    project.plan().await.ok();
    hold_executions(&aws);
    let logs = "Child/ChildOfChild/Logs";
    aws.replace_unplanned("app", logs, Replacement::ByProvider);
    aws.fail_clean_up("app", logs, "It is in use");

    let outcome = outcome(&project.apply().await.exits(1));
    assert_eq!(outcome["failure"]["address"], logs);
    assert_mentions(outcome["failure"]["reason"].as_str().unwrap(), "was cancelled");
    let orphan = json!({
        "address": logs, "type": "AWS::Logs::LogGroup", "physical_id": "app-logs-new", "reason": "It is in use",
    });
    assert_eq!(outcome["orphans"], json!([orphan]));
}

#[tokio::test]
async fn a_resource_that_is_deleted_first_is_not_said_to_be_saved() {
    let (aws, project) = changed_to(&relabelled()).await;
    project.plan().await.ok();
    hold_executions(&aws);
    aws.replace_unplanned("app", "Logs", Replacement::DeleteFirst);

    let run = project.run("apply --plan ../plan.json").await.exits(1);
    run.says("in order to replace it, before the update could be stopped")
        .says("1 replacement not approved");
}

#[tokio::test]
async fn a_lost_race_is_reported() {
    let w = service().await;
    let pr = w.open([("app.yaml", relabelled())]).await;
    pr.approve("reviewer").await;
    hold_executions(&w.aws);
    w.aws.replace_unplanned("app", "Orders", Replacement::CreateFirst);
    let late = w.faults.add(When::named("CancelUpdateStack").once(), Fault::HoldBefore);

    pr.now().says("author", "/apply");
    late.reached().await;
    w.aws.finish_execution("app");
    w.aws.wait_for_status("app", "UPDATE_COMPLETE").await;
    late.release();
    w.idle().await;
    let lost =
        "`Orders` (`AWS::SQS::Queue`) was replaced. The update could not be cancelled in time";
    assert_mentions(&pr.replies().pop().unwrap(), lost);
    assert_mentions(&pr.plan_comment(), lost);
    assert_mentions(&pr.plan_comment(), "🔴 Applied: 1 updated, 1 replaced; 1 replacement not");
    w.finish().await;
}

#[tokio::test]
async fn a_restarted_service_cancels_what_was_not_allowed_and_only_that() {
    let config =
        format!("{CONFIG}environments: {{prod: {{replace_freely: ['AWS::Logs::LogGroup']}}}}");
    let w = world([("stackgate.yml", config.as_str()), ("app.yaml", APP)]);
    let w = w.env("STACKGATE_LEASE", "3s").start().await;
    w.aws.deploy("app", APP, &[]).await;
    let pr = w.open([("app.yaml", relabelled())]).await;
    pr.approve("reviewer").await;
    hold_executions(&w.aws);
    for address in ["Logs", "Orders"] {
        w.aws.replace_unplanned("app", address, Replacement::CreateFirst);
    }
    let sent = w.faults.add(When::named("ExecuteChangeSet").once(), Fault::HoldAfter);

    pr.now().says("author", "/apply");
    sent.reached().await;
    w.service().kill();
    sent.discard();
    w.start_service().await;
    w.idle().await;
    let reply = pr.replies().pop().unwrap();
    assert_mentions(&reply, "cancelled, because CloudFormation began to replace `Orders`");
    assert!(!reply.contains("`Logs`"), "{reply}");
    assert_eq!(pr.status("stackgate/apply").state, "failure");
    w.finish().await;
}

#[tokio::test]
async fn a_look_stops_at_the_events_that_it_has_seen() {
    let (aws, project) = changed_to(&relabelled()).await;
    project.plan().await.ok();
    hold_executions(&aws);
    aws.set_page_size(2);
    let is_first_page = || -> Vec<bool> {
        let calls = aws.calls_to("DescribeStackEvents");
        calls.iter().map(|call| call.parameters["NextToken"].is_null()).collect()
    };
    let looking = async {
        let looks = || is_first_page().into_iter().filter(|first| *first).count();
        until("three looks", async || looks() >= 3).await;
        let pages = is_first_page();
        aws.finish_execution("app");
        pages
    };
    let (run, pages) = tokio::join!(project.apply(), looking);
    assert!(!pages[1] && pages.ends_with(&[true, true]), "{pages:?}");
    assert_eq!(changes(&outcome(&run.ok())), ["update Topic"]);
}
