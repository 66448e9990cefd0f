use std::time::Duration;

use testkit::aws::Timing;
use testkit::faults::{Fault, When};

use super::*;

/// Executions run until the test ends them.
fn slow_executions(w: &World) {
    w.aws.set_timing(Timing { execution: Duration::from_hours(1), ..Timing::default() });
}

#[tokio::test]
async fn a_long_apply_holds_up_no_plan_and_a_shutdown_hands_it_on() {
    let settings = world(2).env("STACKGATE_WORKERS", "1").env("STACKGATE_ATTEMPTS", "1");
    let w = settings.env("STACKGATE_SHUTDOWN_GRACE", "1500ms").start().await;
    w.aws.deploy("c0", "Resources: {Topic: {Type: AWS::SNS::Topic}}", &[]).await;
    let pr = w.open(change(0, "second")).await;
    pr.approve("reviewer").await;
    slow_executions(&w);
    pr.now().says("author", "/apply");
    w.aws.wait_for_status("c0", "UPDATE_IN_PROGRESS").await;
    succeeds(&w.repo.open(change(1, "second")), "stackgate/plan").await;

    let first = w.service();
    assert!(first.stop().await.success());
    assert!(!logged(&first, "result", "handed-back").is_empty());
    w.start_service().await;
    w.aws.finish_execution("c0");
    succeeds(&pr, "stackgate/apply").await;
    assert_eq!(w.aws.executed(), ["c0"]);
    assert!(w.aws.calls_to("CancelUpdateStack").is_empty());
    w.finish().await;
}

#[tokio::test]
async fn a_busy_repository_does_not_starve_a_quiet_one() {
    let w = world(1).env("STACKGATE_WORKERS", "2").start().await;
    let held = w.faults.add(When::named("pulls/get").containing("acme/infra"), Fault::HoldBefore);
    let busy: Vec<_> = (0..3).map(|n| w.repo.open([("README", n.to_string())])).collect();
    held.reached().await;
    let quiet = w.github.repo("acme/quiet", components(1)).open([("README", "text")]);
    succeeds(&quiet, "stackgate/plan").await;
    // Had it waited for a worker, a held request would have timed out first.
    assert_eq!(held.hits().len(), 1);

    held.release();
    w.finish().await;
    assert!(busy.iter().all(|pull| state(pull, "stackgate/plan") == "success"));
}

#[tokio::test]
async fn a_job_that_keeps_failing_says_so_and_frees_its_queue() {
    let w = world(1).env("STACKGATE_ATTEMPTS", "2").start().await;
    let broken = w.faults.add(When::named("repos/compare-commits-with-basehead"), Fault::Deny);
    // The report fails too, at first.
    w.faults.add(When::named("issues/create-comment").once(), Fault::FailBefore);
    let pr = w.open(change(0, "second")).await;
    assert_eq!(broken.hits().len(), 2);
    assert!(matches!(state(&pr, "stackgate/plan").as_str(), "error" | "failure"));
    let [report] = &pr.comments()[..] else { panic!("{:#?}", pr.comments()) };
    assert!(report.body.contains("GitHub answered 403"), "{}", report.body);
    let failed = r#"stackgate_job_attempts_total{class="plan",result="failed"}"#;
    until("the failure is counted", async || w.service().metric(failed).await == Some(1.)).await;

    broken.release();
    pr.says("author", "/plan").await;
    assert_eq!(state(&pr, "stackgate/plan"), "success");
    w.finish().await;
}

#[tokio::test]
async fn a_job_that_kills_the_server_goes_on_in_a_process_of_its_own_and_not_for_ever() {
    let w = world(1).env("STACKGATE_ATTEMPTS", "1").start().await;
    let held = w.faults.add(When::named("repos/compare-commits-with-basehead"), Fault::HoldBefore);
    let pull = w.repo.open(change(0, "second"));
    for (run, processes) in [(1, 0), (2, 0), (3, 1)] {
        until("the job runs", async || held.hits().len() == run).await;
        let apart = w.service().job_processes();
        assert_eq!(apart.len(), processes, "run {run}");
        w.service().kill();
        until("they end with their server", async || !apart.iter().any(|it| it.is_running())).await;
        w.start_service().await;
    }
    w.finish().await;
    assert_eq!(held.hits().len(), 3);
    assert!(pull.comments()[0].body.contains("the server stopped during each attempt"));
}

#[tokio::test]
async fn a_push_and_a_cancel_reach_a_job_on_another_replica() {
    let w = world(1).postgres().start().await;
    let first = w.service();
    w.aws.deploy("c0", "Resources: {Topic: {Type: AWS::SNS::Topic}}", &[]).await;
    let held =
        w.faults.add(When::named("repos/compare-commits-with-basehead").once(), Fault::HoldBefore);
    let pr = w.watch(w.repo.open(change(0, "second")));
    held.reached().await;

    let second = w.start_service().await;
    w.github.send_webhooks_to(&format!("{}/webhook", second.url()));
    pr.now().push(change(0, "third"));
    until("the plan is told", async || !logged(&first, "message", "is cancelled").is_empty()).await;
    held.release();
    w.idle().await;
    assert_eq!(state(&pr, "stackgate/plan"), "success");

    pr.approve("reviewer").await;
    slow_executions(&w);
    second.stop().await;
    w.github.send_webhooks_to(&format!("{}/webhook", first.url()));
    pr.now().says("author", "/apply");
    w.aws.wait_for_status("c0", "UPDATE_IN_PROGRESS").await;
    let third = w.start_service().await;
    w.github.send_webhooks_to(&format!("{}/webhook", third.url()));
    first.freeze();
    pr.now().says("author", "/cancel");
    until("the command is done", async || !logged(&third, "class", "quick").is_empty()).await;
    first.wake();
    w.finish().await;
    assert_eq!(w.aws.calls_to("CancelUpdateStack").len(), 1);
}
