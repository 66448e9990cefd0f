//! What the Action spends of the 1,000 requests an hour that a repository's workflows share.

use std::time::Duration;

use serde_json::json;
use testkit::github::{NewPull, NewRun, Pull, Request};
use testkit::world::until;

use super::runner::{Runner, script};
use super::{ONE, approve, assert_replied, topic};
use crate::builds::{CONFIG, built};

/// The requests to GitHub's API so far. Git and the artifact storage are not limited.
fn spent(runner: &Runner) -> Vec<Request> {
    let requests = runner.github.requests().into_iter();
    requests.filter(|it| !["git", "web/storage"].contains(&it.operation)).collect()
}

/// Runs the newest event, which must end as `result`. Looking for `/cancel` is part of waiting.
async fn run_within_60(runner: &Runner, result: &str) {
    let before = spent(runner).len();
    runner.run().await.ends(result, 0);
    let own = spent(runner).into_iter().skip(before).filter(|it| !it.query.contains_key("since"));
    let operations = Vec::from_iter(own.map(|it| it.operation));
    println!("{result}: {} requests", operations.len());
    assert!(operations.len() <= 60, "{}: {operations:#?}", operations.len());
}

async fn approve_and_apply(runner: &Runner, pull: &Pull, approver: &str) {
    pull.says(approver, &format!("/approve {}", pull.digest()));
    run_within_60(runner, "noted").await;
    pull.says("author", "/apply");
    run_within_60(runner, "applied").await;
}

#[tokio::test]
async fn a_command_for_one_stack_takes_at_most_60_requests() {
    let runner = Runner::with_topic(ONE).await;
    runner.repo.overwrite("refs/stackgate/locks", [("state.json", "{}")]);
    let pull = runner.repo.open(topic("new"));
    run_within_60(&runner, "planned").await;
    pull.says("author", "/plan");
    run_within_60(&runner, "planned").await;
    approve_and_apply(&runner, &pull, "reviewer").await;
    pull.merge("author");
    run_within_60(&runner, "noted").await;
}

#[tokio::test]
async fn so_does_one_for_a_stack_that_is_built_or_applied_after_its_merge() {
    for rules in ["prod: {}", "prod: {apply: after-merge}"] {
        let runner = Runner::start([("stackgate.yml", CONFIG.replace("prod: {}", rules))]).await;
        runner.repo.overwrite("refs/stackgate/locks", [("state.json", "{}")]);
        let pull = runner.repo.open([("src/app", "1")]);
        let build = |run| runner.repo.start_build(run).succeed("site", built("one"));
        build(pull.new_run("build.yml"));
        run_within_60(&runner, "planned").await;
        approve(&pull);
        if rules.contains("after-merge") {
            let (commit, branch) = (pull.squash("author"), "main".to_owned());
            build(NewRun { commit, branch, ..pull.new_run("build.yml") });
            run_within_60(&runner, "noted").await;
        }
        pull.says("author", "/apply");
        run_within_60(&runner, "applied").await;
    }
}

#[tokio::test]
async fn an_approvers_many_pushes_cost_few_requests_and_each_still_counts() {
    let runner = Runner::with_topic(ONE).await;
    let pull = runner.repo.open_as(NewPull::by("author"), topic("new"));
    for push in 0..24 {
        pull.push_as("reviewer", [("notes.txt", push.to_string())]);
        if push == 10 {
            runner.repo.push("main", [("README.md", "")]);
            pull.update_branch("reviewer");
            pull.push_as("second-reviewer", topic("newer"));
        }
    }
    run_within_60(&runner, "planned").await;
    approve_and_apply(&runner, &pull, "reviewer").await;

    pull.push(topic("newest"));
    runner.run().await.ends("planned", 0);
    let command = format!("/approve {}", pull.digest());
    runner.says(&pull, "second-reviewer", &command).await.ends("refused", 3);
    assert_replied(&pull, "`second-reviewer` pushed a change to it");
}

#[tokio::test]
async fn a_run_that_waits_asks_once_after_each_pause_and_stops_when_told_to() {
    let mut runner = Runner::with_topic(ONE).await;
    let pull = runner.planned("new").await;
    let turn = json!({"turn": {"id": runner.repo.start_run(), "attempt": 1}});
    runner.repo.overwrite("refs/stackgate/pulls/1", [("state.json", turn.to_string())]);
    let (pid_file, program) = (runner.bin.join("pid"), testkit::tools::stackgate());
    let start = format!("echo $$ >'{}'; exec '{}' \"$@\"", pid_file.display(), program.display());
    script(&runner.bin.join("stackgate"), &start);
    runner.context.insert("inputs.install".to_owned(), "path".to_owned());
    approve(&pull);
    pull.says("author", "/apply");

    let stop = async {
        let looks = |it: &Request| it.operation == "actions/get-workflow-run";
        until("it waits", async || spent(&runner).iter().any(looks)).await;
        let before = spent(&runner).len();
        // The pauses are of 2, 4 and 8 seconds. `pace.rs` adds up a whole hour of them.
        tokio::time::sleep(Duration::from_secs(8)).await;
        let waiting = Vec::from_iter(spent(&runner)[before..].iter().map(|it| it.operation));
        assert!(waiting.len() <= 3, "{waiting:?}");
        let kill = format!("kill -s TERM {}", std::fs::read_to_string(&pid_file).unwrap());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    };
    let run = tokio::time::timeout(Duration::from_secs(120), runner.run());
    let job = tokio::join!(run, stop).0.expect("the run ends").ends("failed", 1);
    job.step.says("cancelled while it waited for its turn");
    assert!(runner.aws.executed().is_empty());
}
