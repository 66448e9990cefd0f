//! One repository's plan and apply, while another is sent each pull request of [`hostile`].

use std::path::Path;
use std::time::{Duration, Instant};

use testkit::github::{Files, NewPull, Pull, Webhooks};
use testkit::hostile;
use testkit::world::{Process, World};

use crate::fleet::{Edit, TWELVE};
use crate::report::{Base, Measured, Row};
use crate::service::serve_with;

const CAP_MEGABYTES: f64 = 512.0;
/// Each is opened so many times, so that they last through the other repository's work.
const ROUNDS: usize = 2;

fn cases() -> Vec<Files> {
    vec![
        hostile::aliases(400),
        hostile::loops(10_000, 6),
        hostile::long_names(1_000_000),
        hostile::repeated_keys(100, 20_000),
        hostile::shared_code(16, 200),
        hostile::symlinks(50_000),
        hostile::noise(140),
    ]
}

/// What was seen of the service from outside.
#[derive(Default)]
struct Vitals {
    megabytes: f64,
    slowest_answer: Duration,
    unanswered: usize,
}

pub async fn rows() -> Vec<Row> {
    // It is what the server chooses by itself in a container of that size.
    let world = serve_with(TWELVE, TWELVE, &[("STACKGATE_JOB_MEMORY", "128MiB")]).await;
    let public = world.github.repo("acme/website", [("README.md", "It does not use stackgate.")]);
    public.make_public();
    let (_, quiet) = plan(&world).await;
    world.idle().await;

    // Making the commits takes the stand-in a while, which must not count against the service.
    world.github.set_webhooks(Webhooks::Held);
    let fork = || NewPull { fork: true, ..NewPull::by("stranger") };
    let mut sent = vec![public.open(hostile::aliases(400))];
    for _ in 0..ROUNDS {
        sent.extend(cases().into_iter().map(|files| public.open_as(fork(), files)));
    }

    let (calls, mut vitals) = (world.aws.calls().len(), Vitals::default());
    let work = async {
        world.github.release_webhooks(|_| {});
        let (pull, time) = plan(&world).await;
        pull.says("reviewer", &format!("/approve {}", pull.digest()));
        pull.says("author", "/apply");
        let was_busy = !sent.iter().all(has_ended);
        wait(|| pull.replies().len() >= 2 && sent.iter().all(has_ended)).await;
        (pull, time, was_busy)
    };
    let (pull, time, was_busy) = tokio::select! {
        done = work => done,
        () = watch(&world, &mut vitals) => panic!("the service took {:.0} MB", vitals.megabytes),
    };
    assert!(was_busy, "the forks were done before the plan was");
    world.finish().await;

    let is_applied =
        pull.status("stackgate/apply").state == "success" && world.aws.executed().len() == 12;
    let refused = sent.iter().filter(|it| it.plan_comment().contains("which is the limit")).count();
    let Vitals { megabytes, slowest_answer, unanswered } = vitals;
    let measured =
        Measured { time, calls: world.aws.calls().len() - calls, megabytes, ..Measured::default() };
    let row = Row::new("Plan the 12, then apply them, beside hostile pull requests", measured)
        .within(2.0, &Base { name: "the quiet plan", time: quiet })
        .figure(format!("{refused} of {} refused for their budget", sent.len()))
        .figure(format!("slowest `/healthz` {} ms", slowest_answer.as_millis()))
        .target("≤ 512 MB in all", megabytes <= CAP_MEGABYTES)
        .target("applied", is_applied)
        .target("no attempt lost", !world.logs().contains(r#""result":"retry""#))
        .target("`/healthz` answers", unanswered == 0);
    vec![row]
}

/// Opens a pull request that changes every stack, and times it to its comment.
async fn plan(world: &World) -> (Pull, Duration) {
    let pull = world.repo.open(TWELVE.templates(Edit::Update));
    let start = Instant::now();
    wait(|| pull.comments().iter().any(|it| it.body.contains("/approve "))).await;
    (pull, start.elapsed())
}

fn has_ended(pull: &Pull) -> bool {
    !pull.comments().is_empty()
}

async fn wait(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(5);
    while !condition() {
        assert!(Instant::now() < deadline, "the service has not got that far");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Returns once the service is past the cap, with its children and its git caches.
async fn watch(world: &World, vitals: &mut Vitals) {
    let service = world.service();
    while vitals.megabytes <= CAP_MEGABYTES {
        let bytes = Process(service.pid()).resident() + size_of_git_caches(world.folder());
        vitals.megabytes = vitals.megabytes.max(bytes as f64 / 1e6);
        let asked = Instant::now();
        let is_healthy = service.get("/healthz").await.is_ok_and(|(status, _)| status == 200);
        vitals.unanswered += usize::from(!is_healthy);
        vitals.slowest_answer = vitals.slowest_answer.max(asked.elapsed());
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// A container often has them on a tmpfs, which is memory.
fn size_of_git_caches(temporary: &Path) -> u64 {
    let list = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let packs = list(temporary).flat_map(|cache| list(&cache.path().join("objects/pack")));
    packs.filter_map(|pack| pack.metadata().ok()).map(|about| about.len()).sum()
}
