//! Commands on an issue, where nothing that the Action has recorded can be trusted.

use serde_json::json;
use testkit::world::until;

use super::*;

const BOT: &str = "deployer[bot]";

/// Takes what the Action remembers of the issue out of its ref, as any writer can.
fn forget_the_issue(runner: &Runner) {
    let text = runner.repo.git(&["show", "refs/stackgate/pulls/1:state.json"]);
    let mut record: Value = serde_json::from_str(&text).unwrap();
    record["issue"] = json!({"unsettled": ["topic"]});
    runner.repo.overwrite("refs/stackgate/pulls/1", [("state.json", record.to_string())]);
}

#[tokio::test]
async fn a_rewritten_ref_neither_hides_who_asked_nor_revives_an_approval() {
    let config = format!("{ONE}\nenvironments: {{prod: {{automation: deployer}}}}");
    let runner = Runner::with_topic(&config).await;
    runner.repo.push("main", topic("new"));
    let issue = runner.repo.open_issue("reader");
    let asked = issue.says("reviewer", "/plan topic");
    runner.run().await.ends("planned", 0);
    approve(&issue);
    issue.says(BOT, &format!("/approve {}", issue.digest()));
    forget_the_issue(&runner);
    runner.says(&issue, BOT, "/apply").await.ends("refused", 3);
    assert_replied(&issue, "0 of 1 approvals. `reviewer` said `/plan`");
    issue.delete_comment("reviewer", asked);
    forget_the_issue(&runner);
    runner.says(&issue, "reviewer", "/apply").await.ends("refused", 3);
    assert_replied(&issue, "1 of 2 approvals");

    runner.says(&issue, BOT, "/plan topic").await.ends("planned", 0);
    let second = jiff::Timestamp::now().as_second();
    until("the next second", async || jiff::Timestamp::now().as_second() > second).await;
    runner.aws.fail_execution("topic", "Topic", "It does not start");
    runner.says(&issue, BOT, "/apply").await.ends("failed", 1);
    forget_the_issue(&runner);
    runner.says(&issue, BOT, "/apply").await.ends("refused", 3);
    assert_replied(&issue, "has spent that approval");

    approve(&issue);
    runner.says(&issue, BOT, "/apply").await.ends("applied", 0);
    assert_eq!(runner.aws.executed(), ["topic", "topic"]);
    let locks = runner.repo.git(&["show", "refs/stackgate/locks:state.json"]);
    assert!(!locks.contains("topic"), "{locks}");
    assert!(runner.repo.statuses(&runner.repo.tip("main")).is_empty());
}

#[tokio::test]
async fn the_end_of_a_build_plans_the_issue_that_waits_for_it() {
    let runner = Runner::start([("stackgate.yml", crate::builds::CONFIG)]).await;
    let other = runner.repo.open([("README.md", "")]).new_run("build.yml");
    let issue = runner.repo.open_issue("author");
    runner.says(&issue, "author", "/plan app").await.ends("noted", 0);

    let run = NewRun { commit: runner.repo.tip("main"), branch: "main".to_owned(), ..other };
    runner.repo.start_build(run).succeed("site", crate::builds::built("one"));
    runner.run().await.ends("planned", 0);
    assert_eq!(issue.row("app"), "planned | 1 | 0 | 0 | 0");
}
