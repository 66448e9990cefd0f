//! SIGKILL at each call to AWS or GitHub, before the request and after its effect.
//!
//! An undisturbed run lists the calls of each step. Each further run then kills the service once in
//! every step that still has an untried call.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use testkit::aws::Timing;
use testkit::faults::{Fault, When};

use super::*;

/// The `nth` call of this name within a step. Calls overlap, so their overall order is not fixed.
#[derive(Clone, Debug)]
struct Point {
    call: String,
    nth: usize,
    moment: Fault,
}

/// Where to crash, for each step.
type Run = [Option<Point>; STEPS.len()];

fn crashing() -> Builder {
    setting().env("STACKGATE_LEASE", "3s")
}

async fn points_of_each_step() -> Vec<Vec<Point>> {
    let mut story = Story::start(crashing()).await;
    let mut points = Vec::new();
    for step in STEPS {
        let earlier = story.w.faults.seen().len();
        story.begin(step);
        story.verify(step).await;
        let mut calls: Vec<_> =
            story.w.faults.seen().drain(earlier..).map(|(_, call)| call).collect();
        // Upkeep runs on a timer, and belongs to no step.
        calls.retain(|call| call != "apps/list-webhook-deliveries");
        calls.sort();
        let numbered =
            calls.chunk_by(|one, next| one == next).flat_map(|same| same.iter().zip(1..));
        let both_moments = numbered.flat_map(|(call, nth)| {
            [Fault::HoldBefore, Fault::HoldAfter].map(|moment| Point {
                call: call.clone(),
                nth,
                moment,
            })
        });
        points.push(both_moments.collect());
    }
    points
}

/// Runs that cover every point between them, in an order that the seed fixes.
async fn all_runs() -> Vec<Run> {
    let seed =
        std::env::var("STACKGATE_TEST_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    let mut random = StdRng::seed_from_u64(seed);
    let mut points = points_of_each_step().await;
    for (step, points) in STEPS.iter().zip(&mut points) {
        println!("{step:?}: {} calls", points.len() / 2);
        points.shuffle(&mut random);
    }
    let longest = points.iter().map(Vec::len).max().unwrap_or_default();
    (0..longest).map(|_| std::array::from_fn(|step| points[step].pop())).collect()
}

/// Returns how many of the points were reached: a poll may be needed less often than in the first run.
async fn crash_at(run: &Run) -> usize {
    let mut story = Story::start(crashing()).await;
    let mut crashes = 0;
    for (step, point) in STEPS.into_iter().zip(run) {
        let hold = |point: &Point| {
            story.w.faults.add(When::named(&point.call).nth(point.nth), point.moment)
        };
        let held = point.as_ref().map(hold);
        story.begin(step);
        if let Some(held) = held {
            let reached = tokio::select! {
                _ = held.reached() => true,
                () = story.w.idle() => false,
            };
            if reached {
                story.w.service().kill();
                held.discard();
                story.w.start_service().await;
                crashes += 1;
            } else {
                held.release();
            }
        }
        story.verify(step).await;
    }
    crashes
}

async fn crash_at_all(runs: &[Run]) {
    let attempt = async |run| (run, AssertUnwindSafe(crash_at(run)).catch_unwind().await);
    let results: Vec<_> =
        futures::stream::iter(runs).map(attempt).buffer_unordered(6).collect().await;
    let failed: Vec<_> = results
        .iter()
        .filter(|(_, result)| result.is_err())
        .map(|(run, _)| format!("{run:?}"))
        .collect();
    assert!(failed.is_empty(), "these runs ended wrongly:\n{}", failed.join("\n"));

    let crashes: usize = results.into_iter().flat_map(|(_, result)| result).sum();
    let points = runs.iter().flatten().flatten().count();
    println!("{} runs, with {crashes} crashes at {points} points, all ended right", runs.len());
    assert!(crashes * 2 > points, "most points were never reached");
}

#[tokio::test]
async fn a_sample_of_crashes() {
    let mut runs = all_runs().await;
    runs.truncate(2);
    let execution = |moment| Point { call: "ExecuteChangeSet".to_owned(), nth: 1, moment };
    let scratch = Point { call: "CreateChangeSet".to_owned(), nth: 2, moment: Fault::HoldAfter };
    runs.push([Some(scratch), None, None, Some(execution(Fault::HoldBefore))]);
    runs.push([None, None, None, Some(execution(Fault::HoldAfter))]);
    crash_at_all(&runs).await;
}

#[tokio::test]
#[ignore = "takes minutes: run scripts/crash-sweep"]
async fn every_crash() {
    crash_at_all(&all_runs().await).await;
}

#[tokio::test]
async fn a_restart_watches_the_execution_that_is_still_running() {
    let mut story = Story::start(crashing()).await;
    for step in [Step::Open, Step::ApplyTooEarly, Step::Approve] {
        story.begin(step);
        story.verify(step).await;
    }
    let endless = Timing { execution: Duration::from_hours(1), ..Timing::default() };
    story.w.aws.set_stack_timing("alerts", endless);
    story.begin(Step::Apply);
    let w = &story.w;
    w.aws.wait_for_status("alerts", "CREATE_IN_PROGRESS").await;

    w.service().kill();
    let watching = When::named("DescribeChangeSet");
    let watching = w.faults.add(watching, Fault::HoldAfter);
    w.start_service().await;
    watching.reached().await;
    assert_eq!(w.aws.status("app").await, None, "its dependent still waits");
    watching.release();
    w.aws.finish_execution("alerts");
    story.verify(Step::Apply).await;
}
