//! No job can hurt another: each has a budget, and an unvetted fork's has a process of its own.

use testkit::faults::{Fault, When};
use testkit::github::{NewPull, Verdict, Webhooks};
use testkit::hostile;

use super::*;

const OF_FORKS: &str = "which is the limit for a fork that nobody has vetted";

fn stranger() -> NewPull<'static> {
    NewPull { fork: true, ..NewPull::by("stranger") }
}

#[track_caller]
fn is_refused(pull: &Pull, words: &[&str]) {
    let comment = pull.plan_comment();
    assert!(words.iter().all(|it| comment.contains(it)), "{words:?} in {comment}");
    assert_eq!(state(pull, "stackgate/plan"), "failure");
    assert_ne!(state(pull, "stackgate/apply"), "success");
}

#[tokio::test]
async fn a_fork_past_its_budget_is_refused_while_another_repository_applies() {
    let settings = world(1).env("STACKGATE_JOB_MEMORY", "16MiB").env("STACKGATE_JOB_FETCH", "1MiB");
    let w = settings.env("STACKGATE_ATTEMPTS", "1").start().await;
    let pr = w.open(change(0, "second")).await;
    pr.approve("reviewer").await;
    let held = w.faults.add(When::named("ExecuteChangeSet").once(), Fault::HoldAfter);
    pr.now().says("author", "/apply");
    held.reached().await;

    let public = w.github.repo("acme/website", [("README.md", "It does not use stackgate.")]);
    let fork = w.watch(public.open_as(stranger(), hostile::symlinks(5000)));
    let is_shown =
        async || !fork.comments().is_empty() && state(&fork, "stackgate/plan") == "failure";
    until("it is refused", is_shown).await;
    is_refused(&fork, &["more than 16 MiB of memory", OF_FORKS]);
    held.release();
    w.idle().await;
    assert_eq!(state(&pr, "stackgate/apply"), "success");

    // What comes later does not read the commit again, and can make nothing of it.
    let overruns = || logged(&w.service(), "message", "passed its budget").len();
    fork.review("reviewer", Verdict::Approved).await;
    let reply = fork.says("admin", "/apply").await;
    assert!(reply.contains("Not applied"), "{reply}");
    assert_eq!(overruns(), 1);
    fork.says("admin", "/plan").await;
    is_refused(&fork, &["more than 16 MiB of memory", "limit for one job", "`job_memory`"]);

    let noisy = fork.force_push("stranger", hostile::noise(2)).await;
    is_refused(&fork, &["more than 1 MiB of commits and builds", OF_FORKS]);
    fork.force_push("stranger", components(1)).await;
    assert!(!fork.plan_comment().contains("the limit"), "{}", fork.plan_comment());
    assert!(fork.row("c0").starts_with("checked"), "{}", fork.plan_comment());

    // The stranger goes back just after the maintainer has asked. Its refusal must not vet it.
    w.github.set_webhooks(Webhooks::Held);
    fork.now().says("admin", "/plan");
    fork.now().reset("stranger", &noisy);
    w.github.release_webhooks(|_| ());
    w.idle().await;
    is_refused(&fork, &[OF_FORKS]);
    assert_eq!(w.aws.executed(), ["c0"]);
    w.finish().await;
}

#[tokio::test]
async fn a_forks_process_is_confined_and_its_death_costs_nobody_a_worker_or_an_attempt() {
    let w = world(1).env("STACKGATE_WORKERS", "1").env("STACKGATE_ATTEMPTS", "1").start().await;
    let compare = When::named("repos/compare-commits-with-basehead");
    let stopped = w.faults.add(compare.clone().once(), Fault::HoldBefore);
    let first = w.repo.open_as(stranger(), change(0, "first fork"));
    stopped.reached().await;
    let held = w.faults.add(compare.once(), Fault::HoldBefore);
    w.service().job_processes()[0].signal("TERM");
    held.reached().await;
    let second = w.repo.open_as(stranger(), hostile::repeated_keys(101, 11));
    succeeds(&w.repo.open(change(0, "ordinary")), "stackgate/plan").await;

    let [process] = w.service().job_processes()[..] else { panic!("one fork runs at a time") };
    let limits =
        ["Max data size", "Max cpu time", "Max core file size"].map(|it| process.limit(it));
    assert_eq!(limits, [Some(352 << 20), Some(17), Some(0)]);
    process.signal("XCPU");
    w.finish().await;
    is_refused(&first, &["more than 10s of computing", OF_FORKS]);
    is_refused(&second, &["more than 1000 errors and warnings", OF_FORKS]);
    let caches = std::fs::read_dir(w.folder()).unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(caches.filter(|it| it.to_string_lossy().starts_with("stackgate-git-")).count(), 1);
}

#[tokio::test]
async fn a_push_and_a_shutdown_stop_a_plan_that_would_compute_for_long() {
    let settings = world(1).env("STACKGATE_LOG", "debug").env("STACKGATE_JOB_WORK", "24h");
    let w = settings.env("STACKGATE_SHUTDOWN_GRACE", "0s").start().await;
    let computes = async |service: &Service| {
        until("it computes", async || !logged(service, "message", "Evaluated `h").is_empty()).await;
    };
    let (pull, first) = (w.repo.open(hostile::loops(3000, 4)), w.service());
    computes(&first).await;
    assert!(first.stop().await.success());
    assert!(!logged(&first, "result", "handed-back").is_empty(), "{}", first.log());

    computes(&w.start_service().await).await;
    pull.force_push("author", change(0, "second"));
    succeeds(&pull, "stackgate/plan").await;
    w.finish().await;
}
