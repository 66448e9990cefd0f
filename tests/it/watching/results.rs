//! The result of an apply says what happened, not what was planned.

use super::*;

const NOT_EMPTY: &str = "The log group is not empty";

#[tokio::test]
async fn an_orphan_is_named_and_not_counted_as_destroyed() {
    let w = service().await;
    let pr = w.open([("app.yaml", without_logs())]).await;
    pr.approve_destructive("reviewer").await;
    w.aws.fail_clean_up("app", "Logs", NOT_EMPTY);

    let reply = pr.says("author", "/apply").await;
    for text in [&reply, &pr.plan_comment()] {
        assert_mentions(
            text,
            "`Logs` (`AWS::Logs::LogGroup`, physical id `app-logs`) could not be",
        );
        assert_mentions(text, NOT_EMPTY);
    }
    assert_mentions(
        &pr.plan_comment(),
        "Applied: no resource was created, changed or destroyed; 1 orphan left",
    );
    assert_mentions(&pr.row("app"), "applied | 0 | 0 | 0 | 0");
    w.finish().await;
}

#[tokio::test]
async fn the_events_of_nested_stacks_are_in_the_result() {
    let extra = "  Extra: {Type: AWS::SNS::Topic}\n";
    let template = without_logs().replace("orders", "sales") + extra;
    let (aws, project) = nested_changed_to(&template).await;
    project.plan().await.ok();
    aws.fail_clean_up("app", "Child/ChildOfChild/Orders", "It is in use");

    let outcome = outcome(&project.apply_destructive().await.ok());
    let expected = [
        "update Child",
        "update Child/ChildOfChild",
        "create Child/ChildOfChild/Extra",
        "delete Child/ChildOfChild/Logs",
        "replace Child/ChildOfChild/Orders",
    ];
    assert_eq!(changes(&outcome), expected);
    assert!(outcome["orphans"][0]["physical_id"].as_str().unwrap().ends_with("/orders"));
}

#[tokio::test]
async fn a_retained_resource_is_not_counted_as_destroyed() {
    let (aws, project) = changed_to(without_logs()).await;
    aws.deploy("app", &APP.replace("Logs: {", "Logs: {DeletionPolicy: Retain, "), &[]).await;
    project.plan().await.ok();
    let run = project.run("apply --plan ../plan.json").await.ok();
    run.says("Applied: no resource was created, changed or destroyed\n")
        .says("retained outside the stack")
        .says("app-logs");
}

#[tokio::test]
async fn events_that_cannot_be_read_give_no_counts() {
    let (aws, project) = changed_to(without_logs()).await;
    project.plan().await.ok();
    aws.faults().add(When::named("DescribeStackEvents"), Fault::Deny);

    let run = project.run("apply --plan ../plan.json --destructive").await.ok();
    assert!(!run.stdout.contains("destroyed"), "{run}");
    run.says("Applied: no counts").says("its events could not all be read").says("AccessDenied");
}

#[tokio::test]
async fn one_nested_stack_that_cannot_be_read_leaves_the_counts_unknown() {
    let (aws, project) = nested_changed_to(without_logs()).await;
    project.plan().await.ok();
    aws.faults().add(When::named("DescribeStackEvents").containing("ChildOfChild"), Fault::Deny);

    let outcome = outcome(&project.apply_destructive().await.ok());
    assert_eq!(outcome["counts"], Value::Null);
    assert_mentions(outcome["events_error"].as_str().unwrap(), "AccessDenied");
    assert_eq!(changes(&outcome), ["update Child", "update Child/ChildOfChild"]);
}

#[tokio::test]
async fn an_orphan_that_was_named_with_a_secret_does_not_give_it_away() {
    let secret = "marked-secret";
    let parameter = "Parameters: {Name: {Type: String, NoEcho: true}}\n";
    let (aws, project) = changed_to(without_logs()).await;
    let deployed = format!("{parameter}{}", APP.replace("app-logs", "!Ref Name"));
    aws.deploy("app", &deployed, &[("Name", secret)]).await;
    project.plan().await.ok();
    aws.fail_clean_up("app", "Logs", &format!("{secret} is not empty"));

    let run = project.apply_destructive().await.ok();
    assert_eq!(outcome(&run)["orphans"][0]["physical_id"], "****");
    assert!(!run.to_string().contains(secret), "{run}");
}

#[tokio::test]
async fn an_aws_failure_at_apply_is_not_called_a_changed_plan() {
    let w = service().await;
    let pr = w.open([("app.yaml", relabelled())]).await;
    pr.approve("reviewer").await;
    let denial = w.faults.add(When::named("DescribeStacks"), Fault::Deny);

    let reply = pr.says("author", "/apply").await;
    assert_mentions(&reply, "Not applied: it could not be planned again.");
    assert_mentions(&reply, "AccessDenied");
    denial.release();
    assert_mentions(&pr.says("author", "/apply").await, "Applied `app`.");
    w.finish().await;
}
