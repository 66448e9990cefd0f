//! `stackgate plan` and `stackgate apply`.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::join_all;
use testkit::aws::{Aws, Loose, Timing};
use testkit::cli::{Project, Run};
use testkit::tools;

use crate::fleet::{Edit, Fleet, ONE_CHANGE_SET, TIMING, TWELVE};
use crate::peers::Peer;
use crate::report::{Base, Measured, Row, measure, profile};

const RATE_LIMIT: u32 = 10;
const EVEN: [u64; 12] = [10; 12];
const UNEVEN: [u64; 12] = [5, 12, 30, 18, 7, 9, 6, 25, 14, 21, 8, 11];

/// Runs that overlap spend nearly all their time waiting. They start this far apart, so that their
/// bursts of work do not meet.
const STAGGER: Duration = Duration::from_secs(3);

pub async fn stackgate(aws: &Aws, project: &Project, line: &str) -> (Run, Measured) {
    let arguments: Vec<_> = line.split(' ').collect();
    let finished = measure(project, Some(aws), &tools::stackgate(), &arguments).await;
    assert_eq!(aws.litter().await, [""; 0], "{}", finished.0);
    finished
}

/// The number of members for which a change set showed the edit.
pub fn planned(run: &Run) -> usize {
    let plan = run.json();
    plan.list("members")
        .iter()
        .filter(|it| it["source"] == "change-set" && it["counts"]["update"] == 1)
        .count()
}

pub async fn plan(peers: &[Peer]) -> Vec<Row> {
    let (aws, project) = TWELVE.edited(Edit::Update).await;
    let (run, measured) = stackgate(&aws, &project, "plan --format json").await;
    assert_eq!(planned(&run.ok()), 12);
    let mut others = Vec::new();
    for peer in peers {
        let (aws, project) = TWELVE.edited(Edit::Update).await;
        others.push((peer.name(), peer.preview(TWELVE, &aws, &project).await));
    }
    let row = Row::new("Plan 12 changed stacks in 4 levels", measured);
    row.within(1.25, &ONE_CHANGE_SET).beside(&ONE_CHANGE_SET, others)
}

pub async fn throttled() -> Vec<Row> {
    let (aws, project) = Fleet { levels: 4, width: 25 }.edited(Edit::Update).await;
    aws.set_rate_limit(RATE_LIMIT);
    let (run, measured) = stackgate(&aws, &project, "plan --format json").await;
    let served = aws
        .calls()
        .iter()
        .filter(|call| call.service == "cloudformation" && call.took_effect)
        .count();
    let base = Base {
        name: "what the served calls need",
        time: Duration::from_secs(served as u64) / RATE_LIMIT,
    };
    let row = Row::new("Plan 100 stacks, throttled above 10 requests a second", measured)
        .within(1.3, &base);
    vec![
        row.target("no failure", planned(&run) == 100)
            .target("≤ 10 calls a stack", measured.calls <= 1000),
    ]
}

#[derive(Clone, Copy)]
struct Rollout {
    work: &'static str,
    edit: Edit,
    /// Each stack's execution.
    seconds: [u64; 12],
    /// The most calls to AWS, where that is a target.
    calls: Option<usize>,
    /// Whether the rules forbid replacements, as they do by default.
    is_watched: bool,
}

impl Rollout {
    async fn prepare(self) -> (Aws, Project) {
        let (aws, project) = TWELVE.edited(self.edit).await;
        if self.is_watched {
            let config = project.read("stackgate.yml").replace("on_replace: allow, ", "");
            project.write("stackgate.yml", config);
        }
        aws.set_timing(Timing::default());
        project.plan().await.ok();
        aws.set_timing(TIMING);
        for (stack, seconds) in TWELVE.stacks().iter().zip(self.seconds) {
            aws.set_stack_timing(
                &stack.name,
                Timing { execution: Duration::from_secs(seconds), ..TIMING },
            );
        }
        (aws, project)
    }

    /// One round of change sets, then the longest chain of executions, with a change set more
    /// before each stack that has a hole.
    fn critical_path(self) -> Base {
        let hole = if self.edit == Edit::Replace { TIMING.change_set } else { Duration::ZERO };
        let mut ends: HashMap<String, Duration> = HashMap::new();
        for (stack, seconds) in TWELVE.stacks().into_iter().zip(self.seconds) {
            let start = stack.inputs.iter().map(|(_, from)| ends[from] + hole).max();
            ends.insert(
                stack.name,
                start.unwrap_or(TIMING.change_set) + Duration::from_secs(seconds),
            );
        }
        Base { name: "the critical path", time: ends.into_values().max().unwrap_or_default() }
    }

    async fn rows(self, peers: &[Peer], place: u32, ready: Vec<(Aws, Project)>) -> Vec<Row> {
        let turn = |tool: usize| tokio::time::sleep(STAGGER * (place + 4 * tool as u32));
        let ours = async {
            let (aws, project) = &ready[0];
            turn(peers.len()).await;
            let (run, measured) = stackgate(aws, project, "apply --plan ../plan.json").await;
            assert_eq!(aws.executed().len(), 12, "{}", run.ok());
            let calls = aws.calls();
            profile(self.work, calls.iter().rev().take(measured.calls).map(|it| &*it.action));
            measured
        };
        let theirs =
            peers.iter().zip(&ready[1..]).enumerate().map(async |(n, (peer, (aws, project)))| {
                turn(peers.len() - 1 - n).await;
                (peer.name(), peer.deploy(TWELVE, aws, project).await)
            });
        let (ours, theirs) = tokio::join!(ours, join_all(theirs));
        let base = self.critical_path();
        let mut row = Row::new(self.work, ours).within(1.1, &base);
        if let Some(most) = self.calls {
            row = row.target(format!("≤ {most} calls"), ours.calls <= most);
        }
        row.beside(&base, theirs)
    }
}

pub async fn apply(peers: &[Peer]) -> Vec<Row> {
    let plain = Rollout {
        work: "Apply those 12",
        edit: Edit::Update,
        seconds: EVEN,
        calls: None,
        is_watched: false,
    };
    let rollouts = [
        (Rollout { calls: Some(240), ..plain }, peers),
        (
            Rollout { work: "Apply them, with executions of 5 to 30 s", seconds: UNEVEN, ..plain },
            peers,
        ),
        (
            Rollout { work: "Apply them, with holes at every level", edit: Edit::Replace, ..plain },
            &[],
        ),
        (
            Rollout {
                work: "Apply them, each watched for replacements",
                is_watched: true,
                ..plain
            },
            &[],
        ),
    ];
    let mut runs = Vec::new();
    for (place, (rollout, peers)) in (0..).zip(rollouts) {
        let ready = join_all((0..=peers.len()).map(|_| rollout.prepare())).await;
        runs.push(rollout.rows(peers, place, ready));
    }
    join_all(runs).await.into_iter().flatten().collect()
}
