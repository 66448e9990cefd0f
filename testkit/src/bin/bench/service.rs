//! `stackgate serve`, with its default settings, on SQLite.

use std::process::Command;
use std::time::{Duration, Instant};

use futures::future::join_all;
use testkit::background::until;
use testkit::faults::{Fault, Side, When};
use testkit::github::{Files, Pull, signature};
use testkit::tools;
use testkit::world::World;

use crate::fleet::{Edit, Fleet, ONE_CHANGE_SET, TIMING, TWELVE};
use crate::report::{Base, Measured, Row, peak_megabytes, profile};

const WEBHOOKS_A_SECOND: u32 = 200;
const WEBHOOK_SECONDS: u32 = 60;

/// Serves a repository with `fleet` in it, of which `deployed` exists.
pub async fn serve(fleet: Fleet, deployed: Fleet) -> World {
    serve_with(fleet, deployed, &[]).await
}

/// As [`serve`], with these settings.
pub async fn serve_with(fleet: Fleet, deployed: Fleet, settings: &[(&str, &str)]) -> World {
    let builder = World::builder(tools::stackgate(), fleet.files(Edit::None)).default_pauses();
    let world =
        settings.iter().fold(builder, |it, (name, value)| it.env(name, value)).start().await;
    deployed.deploy(&world.aws).await;
    world.faults.add(When::any().on(Side::GitHub), Fault::Delay(TIMING.request));
    world
}

/// From the webhook of a new pull request to the comment that has its plan.
async fn open(world: &World, files: impl Into<Files>) -> Measured {
    let (calls, pull) = (world.aws.calls().len(), world.repo.open(files));
    until_commented(world, &pull, "/approve ", calls).await
}

/// From now until a comment has these words. It counts the calls to AWS after the first `calls`.
pub async fn until_commented(world: &World, pull: &Pull, words: &str, calls: usize) -> Measured {
    let start = Instant::now();
    let posted =
        || async { pull.comments().iter().any(|it| it.body.contains(words)).then_some(()) };
    until("the plan's comment", posted)
        .await
        .unwrap_or_else(|error| panic!("{error}: {:#?}", pull.comments()));
    let time = start.elapsed();
    world.finish().await;
    assert_eq!(pull.status("stackgate/plan").state, "success");
    Measured {
        cpu: Duration::ZERO,
        time,
        calls: world.aws.calls().len() - calls,
        megabytes: peak_megabytes(world.service().pid()),
    }
}

pub async fn comment() -> Vec<Row> {
    let world = serve(TWELVE, TWELVE).await;
    let before = world.github.requests().len();
    let measured = open(&world, TWELVE.templates(Edit::Update)).await;
    let (all, writes) = requests_since(&world, before, "A first plan");

    let pull = world.open([TWELVE.stacks()[0].file(Edit::Update)]).await;
    let before = world.github.requests().len();
    pull.push(TWELVE.templates(Edit::Update)).await;
    let (again, rewrites) = requests_since(&world, before, "A second push");

    let row = Row::new("The same, from webhook to comment", measured);
    vec![
        row.within(1.4, &ONE_CHANGE_SET)
            .figure(format!("{all} GitHub requests, {writes} of them writes"))
            .figure(format!("{again} and {rewrites} for a second push"))
            .target("≤ 12 requests", all.max(again) <= 12)
            .target("≤ 6 writes", writes.max(rewrites) <= 6),
    ]
}

/// Counts the requests to GitHub's API after the first `before`, and the writes among them.
fn requests_since(world: &World, before: usize, work: &str) -> (usize, usize) {
    let mut requests = world.github.requests().split_off(before);
    requests.retain(|request| request.operation != "git");
    profile(work, requests.iter().map(|it| it.operation));
    (requests.len(), requests.iter().filter(|it| it.method != "GET").count())
}

pub async fn large_repository() -> Vec<Row> {
    let ten = Fleet { levels: 2, width: 5 };
    let second_pull = async |fleet| {
        let world = serve(fleet, ten).await;
        open(&world, [ten.stacks()[1].file(Edit::Update)]).await;
        open(&world, [ten.stacks()[2].file(Edit::Update)]).await
    };
    let (small, large) =
        (second_pull(ten).await, second_pull(Fleet { levels: 2, width: 500 }).await);
    let base = Base { name: "1 of 10", time: small.time };
    vec![
        Row::new("A pull request that touches 1 of 10 components", small),
        Row::new("One that touches 1 of 1,000", large).within(1.25, &base),
    ]
}

/// Sends pushes to ten pull requests, each of which is stored as a job while the workers run, then
/// kills the service and counts what its database holds.
pub async fn webhooks() -> Vec<Row> {
    let world = serve(TWELVE, Fleet { levels: 0, width: 0 }).await;
    let mut signed = Vec::new();
    for _ in 0..10 {
        world.open([("README.md", "first")]).await.push([("README.md", "second")]).await;
        let events = world.github.take_events();
        let push =
            events.iter().rfind(|event| event.name == "pull_request").expect("a push's event");
        let body = axum::body::Bytes::from(push.payload.to_string());
        signed.push((signature(&world.github.webhook_secret(), &body), body));
    }
    let client = reqwest::Client::builder().no_proxy().build().expect("an HTTP client");
    let (url, start) = (format!("{}/webhook", world.service().url()), Instant::now());
    let mut answers = Vec::new();
    for (n, (signature, body)) in
        (0..WEBHOOKS_A_SECOND * WEBHOOK_SECONDS).zip(signed.iter().cycle())
    {
        // Times count from when a request was due, so that a slow answer hides no later one.
        let due = start + Duration::from_secs(n.into()) / WEBHOOKS_A_SECOND;
        tokio::time::sleep_until(due.into()).await;
        let post = client.post(&url).header("content-type", "application/json").body(body.clone());
        let post =
            post.header("x-github-event", "pull_request").header("x-hub-signature-256", signature);
        let sent = post.header("x-github-delivery", format!("flood-{n}")).send();
        answers.push(tokio::spawn(async move {
            (sent.await.is_ok_and(|reply| reply.status() == 202), due.elapsed())
        }));
    }
    let answers: Vec<_> =
        join_all(answers).await.into_iter().map(|answer| answer.expect("no panic")).collect();
    let measured = Measured {
        cpu: Duration::ZERO,
        time: start.elapsed(),
        calls: world.aws.calls().len(),
        megabytes: peak_megabytes(world.service().pid()),
    };
    world.service().kill();

    let mut times: Vec<_> = answers.iter().map(|(_, time)| time.as_secs_f64() * 1000.0).collect();
    times.sort_by(f64::total_cmp);
    let (median, p99) = (times[times.len() / 2], times[times.len() * 99 / 100]);
    let (accepted, stored) =
        (answers.iter().filter(|(accepted, _)| *accepted).count(), stored_jobs(&world));
    let row = Row::new("200 signed webhooks a second for 60 s", measured)
        .figure(format!(
            "median {median:.1} ms, p99 {p99:.1} ms; {stored} of {} stored",
            answers.len()
        ))
        .target("p99 < 50 ms", p99 < 50.0)
        .target("none lost", accepted == answers.len() && stored == answers.len())
        .target("< 100 MB", measured.megabytes < 100.0);
    vec![row]
}

fn stored_jobs(world: &World) -> usize {
    let count =
        "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchone())";
    let file = world.database_url().trim_start_matches("sqlite://");
    let query = "SELECT count(*) FROM jobs WHERE id LIKE 'flood-%'";
    let output =
        Command::new("python3").args(["-c", count, file, query]).output().expect("running Python");
    String::from_utf8_lossy(&output.stdout)
        .trim()
        .parse()
        .unwrap_or_else(|_| panic!("counting jobs: {output:?}"))
}
