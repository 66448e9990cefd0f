use std::collections::BTreeSet;

use super::*;

#[tokio::test]
async fn a_repeat_is_dropped_by_its_delivery_or_by_its_comment() {
    let db = Fixture::new().await;
    let batch = [command("a", 1), command("a", 1), command("b", 1), command("c", 2)];
    assert_eq!(db.store.enqueue(&batch).await.unwrap(), [true, false, false, true]);
    assert!(db.add(job("d", "one", Class::Plan)).await);
    assert!(db.add(job("e", "one", Class::Plan)).await);
    assert!(!db.add(job("d", "one", Class::Plan)).await);
    assert_eq!(db.store.backlog().await.unwrap().pending, 4);
    assert_eq!(db.take(Class::Quick).await.unwrap().job().unwrap(), batch[0].job);
}

#[tokio::test]
async fn a_queue_runs_one_job_at_a_time_in_order_whatever_their_classes() {
    let db = Fixture::new().await;
    let together = [job("z", "one", Class::Plan), job("y", "one", Class::Apply)];
    db.store.enqueue(&together).await.unwrap();
    db.add(job("x", "one", Class::Plan)).await;
    db.add(job("w", "two", Class::Plan)).await;

    assert!(db.take(Class::Apply).await.is_none(), "it overtook a queued job");
    let first = db.take(Class::Plan).await.unwrap().lease;
    assert_eq!(first.job, "z");
    assert!(db.take(Class::Apply).await.is_none(), "it ran beside another");
    assert_eq!(db.take(Class::Plan).await.unwrap().lease.job, "w");
    db.end(&first, AttemptEnd::Done).await;
    assert!(db.take(Class::Plan).await.is_none());
    assert_eq!(db.take(Class::Apply).await.unwrap().lease.job, "y");
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_workers_get_each_job_once() {
    let db = Fixture::new().await;
    let jobs: Vec<_> =
        (0..100).map(|n| job(&format!("{n:03}"), &(n % 20).to_string(), Class::Plan)).collect();
    db.store.enqueue(&jobs).await.unwrap();
    let worker = async || {
        let mut done = Vec::new();
        while let Some(leased) = db.take(Class::Plan).await {
            assert_eq!(leased.attempt, 1);
            db.end(&leased.lease, AttemptEnd::Done).await;
            done.push(leased.lease.job.clone());
        }
        done
    };
    let done = futures::future::join_all((0..8).map(|_| worker())).await.concat();
    assert_eq!((done.len(), BTreeSet::from_iter(&done).len()), (100, 100));
}

#[tokio::test]
async fn a_worker_that_was_taken_over_can_change_nothing() {
    let db = Fixture::new().await;
    let old = db.leased("a").await;
    assert!(db.take(Class::Apply).await.is_none(), "a live lease was taken");
    assert!(db.store.renew(&old, Duration::ZERO).await.unwrap());
    let new = db.take(Class::Apply).await.unwrap();
    assert_eq!((new.lease.job.as_str(), new.attempt), ("a", 1));

    assert!(db.store.fenced(&old).await.unwrap_err().is::<LeaseLost>());
    assert!(!db.store.renew(&old, LONG).await.unwrap());
    assert_eq!(db.store.lease_state(&old).await.unwrap(), LeaseState::Lost);
    db.end(&old, AttemptEnd::Done).await;
    assert_eq!(db.store.lease_state(&new.lease).await.unwrap(), LeaseState::Held);
    db.store.fenced(&new.lease).await.unwrap().commit().await.unwrap();
}

#[tokio::test]
async fn a_failure_waits_and_counts_but_a_shutdown_does_neither() {
    let db = Fixture::new().await;
    db.end(&db.leased("a").await, AttemptEnd::HandedBack).await;
    let again = db.take(Class::Apply).await.unwrap();
    assert_eq!((again.attempt, &again.error), (1, &None));

    db.end(&again.lease, AttemptEnd::Retry { error: "no\0".to_owned(), after: Duration::ZERO })
        .await;
    let retry = db.take(Class::Apply).await.unwrap();
    assert_eq!((retry.attempt, retry.error.as_deref()), (2, Some("no?")));

    db.end(&retry.lease, AttemptEnd::Retry { error: "no".to_owned(), after: LONG }).await;
    db.add(job("b", "a", Class::Apply)).await;
    assert!(db.take(Class::Apply).await.is_none(), "the queue did not wait");
}

#[tokio::test]
async fn two_crashes_are_free_and_make_a_job_a_suspect() {
    let db = Fixture::new().await;
    let mut lease = db.leased("a").await;
    for expected in [(1, false), (1, true), (2, true), (3, true)] {
        assert!(db.store.renew(&lease, Duration::ZERO).await.unwrap());
        let next = db.take(Class::Apply).await.unwrap();
        assert_eq!((next.attempt, next.is_suspect), expected);
        lease = next.lease;
    }
}

#[tokio::test]
async fn a_job_moves_to_the_workers_for_forks_and_back_at_no_cost() {
    let db = Fixture::new().await;
    let of_forks = async || db.store.lease(Lane::Forks, REPOSITORY, LONG).await.unwrap();
    db.add(job("a", "one", Class::Plan)).await;
    db.add(job("b", "one", Class::Plan)).await;
    assert!(of_forks().await.is_none());
    db.end(&db.take(Class::Plan).await.unwrap().lease, AttemptEnd::Moved).await;
    assert!(db.take(Class::Plan).await.is_none(), "it stayed, or was overtaken");
    assert_eq!(db.store.waiting_repositories(Lane::Forks).await.unwrap(), [REPOSITORY]);

    db.end(&of_forks().await.unwrap().lease, AttemptEnd::PutOff { after: Duration::ZERO }).await;
    let moved = of_forks().await.unwrap();
    assert_eq!((moved.lease.job.as_str(), moved.attempt, moved.is_fork), ("a", 1, true));
    db.end(&moved.lease, AttemptEnd::Moved).await;
    let back = db.take(Class::Plan).await.unwrap();
    assert_eq!((back.lease.job.as_str(), back.attempt, back.is_fork), ("a", 1, false));
}

#[tokio::test]
async fn a_push_supersedes_plans_and_never_an_apply() {
    let db = Fixture::new().await;
    let apply = db.leased("one").await;
    db.add(job("plan", "two", Class::Plan)).await;
    let plan = db.take(Class::Plan).await.unwrap().lease;
    db.add(job("elsewhere", "one", Class::Plan)).await;
    assert_eq!(db.store.lease_state(&apply).await.unwrap(), LeaseState::Held);
    assert_eq!(db.store.lease_state(&plan).await.unwrap(), LeaseState::Held);

    db.end(&plan, AttemptEnd::Retry { error: "no".to_owned(), after: LONG }).await;
    db.add(job("push", "two", Class::Plan)).await;
    let plan = db.take(Class::Plan).await.expect("the push waits for no backoff").lease;
    assert_eq!(db.store.lease_state(&plan).await.unwrap(), LeaseState::Cancelled);
    db.end(&plan, AttemptEnd::Done).await;
    let push = db.take(Class::Plan).await.unwrap().lease;
    assert_eq!(db.store.lease_state(&push).await.unwrap(), LeaseState::Held);
}

#[tokio::test]
async fn a_cancel_reaches_the_jobs_that_came_before_it() {
    let db = Fixture::new().await;
    let (mut running, other) = (db.leased("one").await, db.leased("two").await);
    db.add(job("before", "one", Class::Apply)).await;
    db.add(command("cancel", 1)).await;
    db.add(job("after", "one", Class::Apply)).await;
    let cancel = db.take(Class::Quick).await.unwrap().lease;
    assert_eq!(db.store.cancel(REPOSITORY, "one", &cancel).await.unwrap(), 2);

    assert_eq!(db.store.lease_state(&other).await.unwrap(), LeaseState::Held);
    for _ in 0..2 {
        assert_eq!(db.store.lease_state(&running).await.unwrap(), LeaseState::Cancelled);
        db.end(&running, AttemptEnd::Done).await;
        running = db.take(Class::Apply).await.unwrap().lease;
    }
    assert_eq!(db.store.lease_state(&running).await.unwrap(), LeaseState::Held);
}

#[tokio::test]
async fn a_cancel_goes_by_when_a_command_was_said_not_when_it_arrived() {
    let db = Fixture::new().await;
    let apply =
        |id, comment| NewJob { route: job(id, "one", Class::Apply).route, ..command(id, comment) };
    db.store
        .enqueue(&[apply("later", 10), command("cancel", 9), apply("earlier", 8)])
        .await
        .unwrap();
    let cancel = db.take(Class::Quick).await.unwrap().lease;
    assert_eq!(db.store.cancel(REPOSITORY, "one", &cancel).await.unwrap(), 1);
    for expected in [LeaseState::Held, LeaseState::Cancelled] {
        let lease = db.take(Class::Apply).await.unwrap().lease;
        assert_eq!(db.store.lease_state(&lease).await.unwrap(), expected, "{}", lease.job);
        db.end(&lease, AttemptEnd::Done).await;
    }
}
