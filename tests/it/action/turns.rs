//! Several runs at once: turns, locks and `/cancel`.

use std::time::Duration;

use testkit::aws::Timing;
use testkit::faults::{Fault, When};
use testkit::world::until;

use super::runner::Runner;
use super::{ONE, approve, assert_replied, topic};

#[tokio::test]
async fn each_queued_command_gets_its_turn() {
    let runner = Runner::with_topic(ONE).await;
    let pull = runner.planned("new").await;
    approve(&pull);
    let [first, second, third] = ["/apply", "/apply", "/plan"].map(|command| {
        pull.says("author", command);
        runner.event()
    });
    let held = runner.aws.faults().add(When::named("ExecuteChangeSet").once(), Fault::HoldBefore);

    let queued = async {
        held.reached().await;
        let calls = runner.aws.calls().len();
        let release = async {
            let looks = || {
                let requests = runner.github.requests().into_iter();
                requests.filter(|it| it.operation == "actions/get-workflow-run").count()
            };
            until("both have waited and looked again", async || {
                assert_eq!(runner.aws.calls().len(), calls, "a run jumped the queue");
                looks() >= 4
            })
            .await;
            held.release();
        };
        tokio::join!(runner.run_event(&second), runner.run_event(&third), release)
    };
    let (first, (second, third, ())) = tokio::join!(runner.run_event(&first), queued);
    first.ends("applied", 0);
    second.ends("applied", 0);
    third.ends("planned", 0);
    assert_eq!(runner.aws.executed(), ["topic"]);
    assert_eq!(pull.replies().len(), 3, "{:#?}", pull.replies());
}

#[tokio::test]
async fn a_killed_apply_passes_its_turn_on_and_is_not_forgotten() {
    let runner = Runner::with_topic(ONE).await;
    let pull = runner.planned("new").await;
    approve(&pull);
    pull.says("author", "/apply");
    let (event, id) = (runner.event(), runner.repo.start_run());
    let held = runner.aws.faults().add(When::named("ExecuteChangeSet").once(), Fault::HoldAfter);
    tokio::select! {
        _ = runner.run_as(id, &event) => panic!("the run ended by itself"),
        _ = held.reached() => {}
    }
    runner.repo.finish_run(id);

    pull.push(topic("base"));
    runner.run().await.ends("planned", 0);
    assert_eq!(pull.row("topic"), "planned | 0 | 1 | 0 | 0");
    assert_eq!(pull.status("stackgate/apply").state, "pending");
}

#[tokio::test]
async fn of_two_pull_requests_that_apply_one_stack_at_once_one_gets_its_lock() {
    let runner = Runner::with_topic(ONE).await;
    let pulls = [runner.planned("one").await, runner.planned("two").await];
    let events = pulls.each_ref().map(|pull| {
        approve(pull);
        pull.says("author", "/apply");
        runner.event()
    });
    // Both have seen the stack free before either takes it.
    let taking = When::named("git/create-ref").containing("stackgate/locks");
    let held = runner.aws.faults().add(taking, Fault::HoldBefore);
    let release = async {
        until("both ask for the lock", async || held.hits().len() == 2).await;
        held.release();
    };
    let (one, two, ()) =
        tokio::join!(runner.run_event(&events[0]), runner.run_event(&events[1]), release);
    let [holder, other] =
        if one.step.code == 0 { [&pulls[0], &pulls[1]] } else { [&pulls[1], &pulls[0]] };
    assert_eq!(one.step.code + two.step.code, 3, "{}\n{}", one.step, two.step);
    assert_eq!(runner.aws.executed(), ["topic"]);

    runner.says(other, "author", "/apply").await.ends("refused", 3);
    assert_replied(other, "is locked by");
    holder.close("author");
    runner.run().await.ends("noted", 0);
    assert_eq!(holder.status("stackgate/apply").state, "pending");
    runner.says(other, "author", "/plan").await.ends("planned", 0);
    assert!(other.plan_comment().contains("is diverged by"), "{}", other.plan_comment());
    approve(other);
    runner.says(other, "author", "/apply").await.ends("applied", 0);
}

#[tokio::test]
async fn two_runs_that_write_the_locks_at_once_lose_none() {
    let config = ONE.replace("}}", "}, other: {template: other.yaml}}");
    let other = |label| topic(label).map(|(_, template)| ("other.yaml", template));
    let runner = Runner::with_topic(&config).await;
    runner.repo.push("main", other("base"));
    runner.repo.overwrite("refs/stackgate/locks", [("state.json", "{}")]);
    let (first, second) = (runner.planned("new").await, runner.repo.open(other("new")));
    runner.run().await.ends("planned", 0);
    let events = [&first, &second].map(|pull| {
        approve(pull);
        pull.says("author", "/apply");
        runner.event()
    });
    // Both have read the locks before either writes them.
    let writing = When::named("git/create-tree").containing("diverged");
    let held = runner.aws.faults().add(writing, Fault::HoldBefore);
    let release = async {
        until("both write their lock", async || held.hits().len() == 2).await;
        held.release();
    };
    let (one, two, ()) =
        tokio::join!(runner.run_event(&events[0]), runner.run_event(&events[1]), release);
    one.ends("applied", 0);
    two.ends("applied", 0);
    let locks = runner.repo.git(&["show", "refs/stackgate/locks:state.json"]);
    assert!(locks.contains("topic") && locks.contains("other"), "{locks}");
}

#[tokio::test]
async fn cancel_stops_a_running_apply_and_one_that_has_not_started() {
    let runner = Runner::with_topic(ONE).await;
    let pull = runner.planned("new").await;
    runner.aws.set_timing(Timing { execution: Duration::from_secs(600), ..Timing::default() });
    approve(&pull);
    let [running, queued] = [(); 2].map(|()| {
        pull.says("author", "/apply");
        runner.event()
    });
    let cancel = async {
        until("it executes", async || !runner.aws.executed().is_empty()).await;
        runner.says(&pull, "reviewer", "/cancel").await.ends("noted", 0);
    };
    tokio::join!(runner.run_event(&running), cancel).0.ends("failed", 1);
    assert_eq!(runner.aws.calls_to("CancelUpdateStack").len(), 1);

    runner.run_event(&queued).await.ends("refused", 3);
    assert_replied(&pull, "cancelled");
    assert_eq!(runner.aws.executed(), ["topic"]);
}
