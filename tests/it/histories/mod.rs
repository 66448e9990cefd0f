//! Whole histories through the real service, each made from a seed. See "Histories" in
//! `docs/testing.md`.

mod files;
mod oracle;
mod play;
mod script;

use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt};
use testkit::tools::stackgate;
use testkit::world::World;

use self::play::Progress;
use self::script::Script;

const SERVICES_AT_ONCE: usize = 3;

/// The stand-ins keep every request, and grow slow with many more.
const HISTORIES_PER_SERVICE: usize = 10;

/// Plays the histories one after another, each in a repository of its own.
async fn play_on_one_service(seeds: &[u64]) -> Vec<Result<Progress, String>> {
    let setting = World::builder(stackgate(), [("README.md", "")]);
    let w = setting.env("STACKGATE_POLL", "1s").start().await;
    let mut results = Vec::new();
    for &seed in seeds {
        let script = Script::new(seed);
        let played = AssertUnwindSafe(play::play(&w, &script)).catch_unwind().await;
        let result = played.unwrap_or_else(|_| Err(format!("a step panicked\n{script}")));
        if let Err(fault) = &result {
            println!("Seed {seed} failed {fault}");
        }
        results.push(result.map_err(|fault| format!("{seed}: {}", fault.lines().next().unwrap())));
    }
    w.finish().await;
    results
}

/// Fails on any broken promise. Otherwise gives the progress of each history, in order.
async fn play_all(seeds: &[u64]) -> Vec<Progress> {
    let share = seeds.len().div_ceil(SERVICES_AT_ONCE).min(HISTORIES_PER_SERVICE);
    let batches = futures::stream::iter(seeds.chunks(share)).map(play_on_one_service);
    let results = batches.buffered(SERVICES_AT_ONCE).concat().await;
    let faults: Vec<_> = results.iter().filter_map(|result| result.clone().err()).collect();
    assert!(
        faults.is_empty(),
        "`scripts/histories SEED 1` repeats each of:\n{}",
        faults.join("\n")
    );
    results.into_iter().flatten().collect()
}

/// Refusing everything must not pass.
fn assert_progress(histories: &[Progress]) {
    let count = |did: fn(&Progress) -> bool| histories.iter().filter(|it| did(it)).count();
    let (all, applied, merged) = (histories.len(), count(|it| it.applied), count(|it| it.merged));
    let (filled, from_issue) = (count(|it| it.filled_a_hole), count(|it| it.applied_from_issue));
    println!(
        "{all} histories: {applied} applied, {merged} merged, {filled} filled a hole in prod, \
         {from_issue} applied from an issue"
    );
    let (issues, pulls) = (all / 4, all - all / 4);
    let of_pulls = applied * 2 >= pulls && merged * 4 >= pulls && filled * 20 >= pulls;
    assert!(of_pulls && from_issue * 3 >= issues, "too much is refused");
    let urgent = count(|it| it.emergency);
    println!("{urgent} executed something in an emergency");
    assert!(urgent * 50 >= all, "too much is refused");
    println!("{} overrode a finding", count(|it| it.overrode));
}

/// The first five break a promise in release 0.1.0. A change to `script.rs` or to the version of
/// `rand` gives each seed another history, so choose these again after one.
const SAMPLE: [u64; 10] = [
    1720, // After the upstream is applied, a literal is pushed in place of a hole.
    2840, // The upstream is changed after the approval, and applied under weaker rules.
    435,  // The SSM parameter that fills a hole is overwritten by hand.
    679,  // The pull request drops the twin that `after` waits for.
    851,  // Another pull request adds a dependent of the topic that this one replaces.
    108,  // A template breaks the policy, which only its owner may override.
    1639, 83, 2182, 2410, // Nothing is amiss, so each must be applied and merged.
];

#[tokio::test]
async fn a_sample_of_histories_keeps_the_promises() {
    let histories = play_all(&SAMPLE).await;
    for (seed, progress) in SAMPLE.iter().zip(histories).skip(6) {
        let Progress { applied, filled_a_hole, merged, .. } = progress;
        assert!(applied && filled_a_hole && merged, "{progress:?}\n{}", Script::new(*seed));
    }
}

/// One seed in four makes a history of an issue.
const ISSUE_SAMPLE: [u64; 3] = [5, 9, 13];

#[tokio::test]
async fn a_sample_of_histories_on_an_issue_keeps_the_promises() {
    let histories = play_all(&ISSUE_SAMPLE).await;
    assert!(histories.iter().any(|it| it.applied_from_issue), "{histories:?}");
}

/// In the second, the plan changes after it is read.
#[tokio::test]
async fn an_emergency_in_a_history_executes_only_what_was_read() {
    let histories = play_all(&[42, 60]).await;
    assert_eq!(Vec::from_iter(histories.iter().map(|it| it.emergency)), [true, false]);
}

#[tokio::test]
#[ignore = "takes many minutes: run scripts/histories"]
async fn many_histories_keep_the_promises() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().expect(name));
    let (first, count) = (number("STACKGATE_TEST_SEED", 1), number("STACKGATE_TEST_COUNT", 1000));
    let histories = play_all(&Vec::from_iter(first..first + count)).await;
    // A few histories may all be refused, and rightly.
    if count >= 100 {
        assert_progress(&histories);
    }
}
