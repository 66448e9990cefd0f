use super::*;
use crate::aws::AwsAccess;
use crate::engine::PendingChangeSet;

#[tokio::test]
async fn replicas_take_turns_at_a_chore_and_a_failed_turn_covers_nothing() {
    let Fixture { store, .. } = &Fixture::new().await;
    let first = store.begin_task("chore", LONG).await.unwrap().unwrap();
    assert!(store.begin_task("chore", LONG).await.unwrap().is_none());
    let failed = store.begin_task("chore", Duration::ZERO).await.unwrap().unwrap();
    assert_eq!(failed.done_until, first.now);

    store.finish_task("chore", TaskRun { now: first.now + 7, ..first }).await.unwrap();
    let next = store.begin_task("chore", Duration::ZERO).await.unwrap().unwrap();
    assert_eq!(next.done_until, first.now + 7);
}

#[tokio::test]
async fn the_janitor_gets_only_the_litter_of_jobs_that_have_ended() {
    let db = Fixture::new().await;
    let (_running, waiting) = (db.leased("running").await, db.leased("waiting").await);
    db.end(&db.leased("failed").await, AttemptEnd::Failed { error: "no".to_owned() }).await;
    db.end(&waiting, AttemptEnd::HandedBack).await;
    for name in ["running", "waiting", "failed", "pruned"] {
        let access = AwsAccess { session: name.to_owned(), ..AwsAccess::default() };
        let (change_set, stack) = (name.to_owned(), "app".to_owned());
        let pending = PendingChangeSet { change_set, stack, made_stack: false, access };
        let add =
            sqlx::query("INSERT INTO litter (change_set, job_id, litter) VALUES ($1, $1, $2)");
        let add = add.bind(name).bind(serde_json::to_string(&pending).unwrap());
        add.execute(&db.store.writer).await.unwrap();
    }
    let pending = db.store.abandoned_change_sets().await.unwrap();
    let mut names: Vec<_> = pending.iter().map(|pending| &pending.change_set).collect();
    names.sort();
    assert_eq!(names, ["failed", "pruned"]);
}

#[tokio::test]
async fn retention_spares_unfinished_jobs_and_never_lets_a_command_run_again() {
    let db = Fixture::new().await;
    db.end(&db.leased("done").await, AttemptEnd::Done).await;
    let running = db.leased("running").await;
    db.add(command("command", 1)).await;
    db.end(&db.take(Class::Quick).await.unwrap().lease, AttemptEnd::Done).await;
    let after = db.store.now().await.unwrap() + 1;

    db.store.prune_jobs(after).await.unwrap();
    assert!(db.store.has_delivery("done").await.unwrap(), "GitHub can still send it again");
    db.execute("UPDATE deliveries SET received_at = 0").await;
    db.store.prune_jobs(after).await.unwrap();
    assert!(!db.store.has_delivery("done").await.unwrap());
    assert!(db.store.has_delivery("running").await.unwrap());
    assert_eq!(db.store.lease_state(&running).await.unwrap(), LeaseState::Held);
    assert!(!db.add(command("replayed", 1)).await);
}
