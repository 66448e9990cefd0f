//! Any writer can edit a comment or a ref. Neither gets anything applied.

use serde_json::{Value, json};
use testkit::github::Verdict;

use super::runner::Runner;
use super::{ONE, approve, assert_replied, topic};

const MEMORY: &str = "refs/stackgate/pulls/1";

fn memory(runner: &Runner) -> Value {
    serde_json::from_str(&runner.repo.git(&["show", &format!("{MEMORY}:state.json")])).unwrap()
}

#[tokio::test]
async fn only_an_unedited_approve_comment_by_someone_else_counts() {
    let runner = Runner::with_topic(ONE).await;
    let pull = runner.planned("new").await;
    let command = format!("/approve {}", pull.digest());

    pull.edit_comment("author", pull.says("reviewer", "Please don't"), &command);
    pull.edit_comment_at_once(pull.says("second-reviewer", "Nor do I like it"), &command);
    pull.review("maintainer", Verdict::Approved);
    pull.says("author", &command);
    pull.says("reader", &command);
    pull.says("admin", &command);
    pull.review("admin", Verdict::ChangesRequested);
    runner.says(&pull, "author", "/apply").await.ends("refused", 3);
    assert_replied(&pull, "has 0 of 1 approvals");

    approve(&pull);
    let calls = runner.aws.calls().len();
    runner.says(&pull, "reader", "/apply").await.ends("refused", 3);
    assert_eq!(runner.aws.calls().len(), calls, "a reader's command reaches no AWS");
    assert!(runner.aws.executed().is_empty());
    runner.says(&pull, "author", "/apply").await.ends("applied", 0);
}

#[tokio::test]
async fn a_tampered_stored_plan_applies_nothing() {
    let runner = Runner::with_topic(ONE).await;
    let pull = runner.planned("harmless").await;
    let approved = pull.digest();
    approve(&pull);
    pull.push(topic("harmful"));
    runner.run().await.ends("planned", 0);

    // The approved plan is made to list the harmful member, under the approved digest.
    let mut forged = memory(&runner);
    forged["plans"][0]["members"] = forged["plans"][1]["members"].clone();
    forged["plans"][0]["digest"] = json!(format!("sha256:{approved}{}", "0".repeat(32)));
    for text in [forged.to_string(), "not JSON".to_owned()] {
        runner.repo.overwrite(MEMORY, [("state.json", text)]);
        runner.says(&pull, "author", "/apply").await.ends("refused", 3);
        assert_replied(&pull, "has 0 of 1 approvals");
    }
    assert!(runner.aws.executed().is_empty());
}

#[tokio::test]
async fn an_approval_outlives_a_push_to_another_member_but_not_the_pushers_own() {
    let config = ONE.replace("}}", "}, other: {template: other.yaml}}");
    let other = |label| topic(label).map(|(_, template)| ("other.yaml", template));
    let runner = Runner::with_topic(&config).await;
    runner.repo.push("main", other("base"));
    let pull = runner.planned("new").await;
    approve(&pull);
    pull.push_as("second-reviewer", other("new"));
    runner.run().await.ends("planned", 0);
    pull.says("second-reviewer", &format!("/approve {}", pull.digest()));

    runner.says(&pull, "author", "/apply other").await.ends("refused", 3);
    assert_replied(&pull, "`second-reviewer` pushed a change to it");
    pull.review("second-reviewer", Verdict::ChangesRequested);
    runner.says(&pull, "author", "/apply topic").await.ends("applied", 0);
    assert_eq!(runner.aws.executed(), ["topic"]);
}
