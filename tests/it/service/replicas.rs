use testkit::faults::{Fault, When};
use testkit::github::Verdict;
use testkit::postgres::Postgres;

use super::*;

fn apply(pulls: &[Pull]) {
    for pull in pulls {
        pull.says("author", "/apply");
    }
}

/// `scripts/replica-soak` runs this with 200 pull requests.
#[tokio::test(flavor = "multi_thread")]
async fn every_pull_request_ends_right_through_a_kill_a_freeze_and_a_database_restart() {
    let count = std::env::var("STACKGATE_TEST_PULLS").map_or(5, |count| count.parse().unwrap());
    // A repository may use all but a quarter of a replica's workers.
    let (workers, applies_each, lease) = if count < 20 { ("2", 1, "4s") } else { ("4", 3, "15s") };
    let postgres = Postgres::start().await;
    let settings = [
        ("STACKGATE_DATABASE_URL", postgres.database().await),
        ("STACKGATE_WORKERS", workers.to_owned()),
        ("STACKGATE_LEASE", lease.to_owned()),
        ("STACKGATE_UPKEEP_INTERVAL", "1s".to_owned()),
    ];
    let w =
        settings.iter().fold(world(count), |w, (name, value)| w.env(name, value)).prepare().await;
    let (killed, frozen, steady) =
        tokio::join!(w.start_service(), w.start_service(), w.start_service());

    let pulls: Vec<_> = (0..count).map(|n| w.repo.open(change(n, "second"))).collect();
    for pull in &pulls {
        succeeds(pull, "stackgate/plan").await;
    }
    for some in pulls.chunks(20) {
        for pull in some {
            pull.review("reviewer", Verdict::Approved);
        }
        w.idle().await;
    }

    // Every worker that can apply is caught at its execution, some before the effect and some after.
    let before = w.faults.add(When::named("ExecuteChangeSet").every(2), Fault::HoldBefore);
    let after = w.faults.add(When::named("ExecuteChangeSet"), Fault::HoldAfter);
    let (early, late) = pulls.split_at(count - count / 4);
    apply(early);
    let caught = || before.hits().len() + after.hits().len();
    until("each replica is executing", async || caught() >= 3 * applies_each).await;
    w.github.webhooks_sent().await;
    killed.kill();
    frozen.freeze();
    before.release();
    after.release();
    let job = |line: Value| line["spans"][0]["delivery"].clone();
    let begun = [&killed, &frozen].into_iter().flat_map(|it| logged(it, "message", "begins"));
    let begun = Vec::from_iter(begun.map(job));
    let taken_over = || {
        let ended = logged(&steady, "class", "apply").into_iter().map(job);
        ended.filter(|job| begun.contains(job)).count()
    };
    until("their jobs are taken over", async || taken_over() >= 2 * applies_each).await;
    frozen.wake();
    w.start_service().await;

    // The database goes while a job executes, and the other commands come while it is away.
    let executing = w.faults.add(When::named("ExecuteChangeSet").once(), Fault::HoldAfter);
    apply(&late[..1]);
    executing.reached().await;
    postgres.stop().await;
    executing.release();
    apply(&late[1..]);
    assert_eq!(steady.get("/readyz").await.unwrap().0, 503);
    assert_eq!(steady.get("/healthz").await.unwrap().0, 200);
    postgres.resume().await;

    for pull in &pulls {
        succeeds(pull, "stackgate/apply").await;
    }
    w.idle().await;
    until("the janitor is done", async || w.aws.litter().await.is_empty()).await;
    w.finish().await;
    assert_eq!(steady.get("/readyz").await.unwrap().0, 200);
    let mut executed = w.aws.executed();
    executed.sort_by_key(|stack| stack[1..].parse::<usize>().unwrap());
    assert_eq!(executed, (0..count).map(|n| format!("c{n}")).collect::<Vec<_>>());
    assert!(w.aws.calls_to("CancelUpdateStack").is_empty());
    for (n, pull) in pulls.iter().enumerate() {
        assert_eq!(w.aws.status(&format!("c{n}")).await.unwrap(), "CREATE_COMPLETE");
        assert_eq!(state(pull, "stackgate/apply"), "success");
        assert!(pull.row(&format!("c{n}")).starts_with("applied"), "{}", pull.plan_comment());
    }
}
