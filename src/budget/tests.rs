use std::hint::black_box;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use testkit::limits::holds;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::*;

const SMALL: Budget = Budget { memory: 8 * MIB, ..Budget::DEFAULT };

fn block(mebibytes: u64) -> Vec<u8> {
    black_box(vec![0; (mebibytes * MIB) as usize])
}

async fn passed<T>(budget: Budget, job: impl Future<Output = T>) -> Option<Resource> {
    match within(budget, &MemoryPool::default(), job).await {
        Ok(_) => None,
        Err(Halt::Overrun(overrun)) => Some(overrun.resource),
        Err(Halt::Crowded) => panic!("it is alone"),
    }
}

fn spin() {
    loop {
        checkpoint();
    }
}

#[test]
fn each_limit_is_allowed_and_one_more_is_refused_with_its_cause() {
    use Resource::*;
    let (job, fork) = (Budget::DEFAULT, Budget::DEFAULT.for_forks());
    for (row, budget, resource, figure, cause) in [
        ("A job's memory", job, Memory, 1 << 30, "1024 MiB of memory…one job…`job_memory`"),
        ("A job's CPU time", job, Work, 300, "5m of computing…`job_work`"),
        ("A job's time on the clock", job, Time, 10_800, "longer than 3h…`job_time`"),
        ("A job's downloads", job, Fetched, 8 << 30, "8192 MiB of commits…`job_fetch`"),
        ("A stored plan", job, Stored, 64 << 20, "a plan of more than 64 MiB…Split"),
        ("A plan's errors, warnings and notes", job, Problems, 50_000, "50000 errors…check"),
        ("A fork's memory", fork, Memory, 128 << 20, "128 MiB of memory…for a fork…`/plan`"),
        ("A fork's CPU time", fork, Work, 10, "10s of computing"),
        ("A fork's time on the clock", fork, Time, 300, "longer than 5m"),
        ("A fork's downloads", fork, Fetched, 128 << 20, "128 MiB of commits"),
        ("A fork's stored plan", fork, Stored, 2 << 20, "a plan of more than 2 MiB"),
        ("A fork's errors, warnings and notes", fork, Problems, 1000, "1000 errors"),
    ] {
        let unit = if matches!(resource, Work | Time) { 1000 } else { 1 };
        holds(row, figure, cause, |used| budget.allows(resource, used as u64 * unit));
    }
    assert_eq!(SMALL.for_forks().memory, SMALL.memory);
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_is_what_a_job_holds_at_once_on_any_thread() {
    let one_after_another = async {
        for _ in 0..10 {
            drop(spawn_blocking(|| block(6)).await.unwrap());
            block_in_place(checkpoint);
        }
    };
    assert_eq!(passed(SMALL, one_after_another).await, None);
    let together = async {
        let _held = (block(3), spawn_blocking(|| block(3)).await, spawn(async { block(3) }).await);
        spawn(spawn_blocking(checkpoint)).await
    };
    assert_eq!(passed(SMALL, together).await, Some(Resource::Memory));
    let made_elsewhere = block(20);
    let after_freeing = async move {
        drop(made_elsewhere);
        block_in_place(checkpoint);
        let _held = block(9);
        block_in_place(checkpoint);
    };
    assert_eq!(passed(SMALL, after_freeing).await, Some(Resource::Memory));
}

#[tokio::test(flavor = "multi_thread")]
async fn computing_waiting_and_fetching_each_end_at_their_limit() {
    let brief = Duration::from_millis(5);
    let computes = async { block_in_place(spin) };
    assert_eq!(passed(Budget { work: brief, ..SMALL }, computes).await, Some(Resource::Work));
    let waits = std::future::pending::<()>();
    assert_eq!(passed(Budget { time: brief, ..SMALL }, waits).await, Some(Resource::Time));
    for (last, expected) in [(5, None), (6, Some(Resource::Fetched))] {
        let fetches = async { [5, last].map(fetched) };
        assert_eq!(passed(Budget { fetched: 10, ..SMALL }, fetches).await, expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unlimited_part_is_never_stopped_and_what_follows_is() {
    let mut reached = false;
    let job = async {
        let _held = unlimited(async { (block(20), block_in_place(checkpoint)) }).await;
        block_in_place(checkpoint);
        reached = true;
        let _more = block(9);
        block_in_place(checkpoint);
    };
    assert_eq!(passed(SMALL, job).await, Some(Resource::Memory));
    assert!(reached);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_job_makes_way_when_all_together_hold_too_much() {
    let (pool, done) = (MemoryPool::default(), CancellationToken::new());
    let job = async |bytes: usize| {
        let _held = black_box(vec![0_u8; bytes]);
        block_in_place(checkpoint);
    };
    let holder = || {
        within(SMALL, &pool, async {
            let _held = block(9);
            done.cancelled().await;
        })
    };
    let others = async {
        let ends =
            (within(SMALL, &pool, job(1000)).await, within(SMALL, &pool, job(1 << 20)).await);
        done.cancel();
        ends
    };
    let (.., ends) = tokio::join!(biased; holder(), holder(), others);
    assert_eq!(ends, (Ok(()), Err(Halt::Crowded)));
    assert_eq!(within(SMALL, &pool, job(1 << 20)).await, Ok(()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_stops_only_computing_and_only_its_own_part() {
    let (outer, inner) = (CancellationToken::new(), CancellationToken::new());
    inner.cancel();
    assert_eq!(until(&inner, async { checkpoint() }).await, Some(()));
    assert_eq!(
        until(&outer, until(&inner, spawn_blocking(spin))).await.map(|it| it.is_none()),
        Some(true)
    );
    assert!(until(&inner, until(&outer, spawn_blocking(spin))).await.is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_is_dropped_leaves_no_thread_computing() {
    let ((start, started), (end, ended)) = (oneshot::channel(), oneshot::channel::<()>());
    let computes = spawn_blocking(move || {
        let _dropped_at_the_end = end;
        start.send(()).unwrap();
        spin();
    });
    tokio::select! {
        _ = passed(SMALL, computes) => panic!("it ended by itself"),
        _ = started => {}
    }
    assert!(tokio::time::timeout(Duration::from_mins(1), ended).await.is_ok());
}

#[tokio::test]
async fn a_panic_stays_a_panic() {
    let job = passed(SMALL, spawn_blocking(|| panic!("a bug")));
    let why = AssertUnwindSafe(job).catch_unwind().await.unwrap_err();
    assert!(!is_stop(&*why) && why.downcast_ref() == Some(&"a bug"));
}
