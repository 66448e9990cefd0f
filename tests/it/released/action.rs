//! The Action is upgraded between an approval and its apply, while another pull request has a lock.

use testkit::aws::REGION;

use super::fixture::Line;
use super::*;
use crate::action::runner::{Job, Runner};
use crate::main_job::assert_mentions;

const FIXTURE: &str = "action.jsonl";

async fn runner() -> Runner {
    let mut runner = Runner::start(default_branch()).await;
    runner.aws = runner.aws.at("100000000002", REGION);
    deploy(&runner.aws).await;
    runner
}

async fn says(runner: &Runner, pull: &Pull, login: &str, text: &str) -> Job {
    pull.says(login, text);
    runner.run().await
}

/// Runs the plan of a pull request that was just opened, and approves it.
async fn approve(runner: &Runner, pull: &Pull) {
    runner.run().await.ends("planned", 0);
    says(runner, pull, "reviewer", &format!("/approve {}", pull.digest())).await.ends("noted", 0);
}

#[tokio::test]
#[ignore = "rewrites the fixture: see docs/testing.md"]
async fn record() {
    let runner = runner().await;
    let locked = runner.repo.open(relabel(&["locked"], "new"));
    approve(&runner, &locked).await;
    says(&runner, &locked, "author", "/apply").await.ends("applied", 0);
    let approved = runner.repo.open(chain("approved"));
    approve(&runner, &approved).await;

    let refs = runner.repo.refs("refs/stackgate/").into_iter().map(|name| {
        let state = runner.repo.git(&["show", &format!("{name}:state.json")]);
        Line::Ref { name, state: serde_json::from_str(&state).unwrap() }
    });
    fixture::write(FIXTURE, &runner.aws, &[&locked, &approved], refs.collect());
}

#[tokio::test]
async fn the_action_carries_on_from_the_released_refs() {
    let runner = runner().await;
    let locked = runner.repo.open(relabel(&["locked"], "new"));
    let approved = runner.repo.open(chain("approved"));
    let lines = fixture::read(FIXTURE, &[&locked, &approved]);
    fixture::restore(&lines, &runner.aws, &runner.repo).await;

    says(&runner, &approved, "author", "/apply").await.ends("applied", 0);
    assert_chain_is_applied(&runner.aws, "approved").await;

    let rival = runner.repo.open(relabel(&["locked"], "rival"));
    approve(&runner, &rival).await;
    says(&runner, &rival, "author", "/apply").await.ends("refused", 3);
    assert_mentions(&rival.replies().pop().unwrap(), &format!("#{}", locked.number()));
    assert_eq!(runner.aws.executed(), ["locked", "approved-up", "approved-down"]);
}
