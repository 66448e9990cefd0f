//! The Action finds edits of its comments in GitHub's history of them.

use testkit::github::ACTIONS_LOGIN;

use super::runner::Runner;
use super::{ONE, approve, assert_replied};

#[tokio::test]
async fn an_approval_given_while_a_comment_of_the_action_was_altered_is_void() {
    let runner = Runner::with_topic(ONE).await;
    let pull = runner.planned("unreviewed").await;
    let (plan, command) = (pull.plan(), format!("/approve {}", pull.digest()));
    let forged = plan.body.replace("unreviewed", "harmless");
    runner.says(&pull, "author", "/help").await.ends("noted", 0);
    let reply = pull.comments().pop().unwrap();

    pull.edit_comment("author", reply.id, &forged);
    runner.says(&pull, "reviewer", &command).await.ends("refused", 3);
    assert!(pull.comments().iter().all(|comment| !comment.body.contains("harmless")));
    assert!(pull.replies().concat().contains("Someone altered a comment"));

    pull.edit_comment("author", plan.id, "Nothing changes.");
    pull.says("second-reviewer", &command);
    pull.edit_comment("author", plan.id, &plan.body);
    runner.says(&pull, "author", "/apply").await.ends("refused", 3);
    assert_replied(&pull, "has 0 of 1 approvals");
    assert_eq!((pull.plan().id, pull.row("topic")), (plan.id, "planned | 0 | 1 | 0 | 0".into()));

    // Another workflow's comment is none of stackgate's business.
    let list = pull.says(ACTIONS_LOGIN, "- [ ] Tell the team");
    pull.edit_comment("author", list, "- [x] Tell the team");
    approve(&pull);
    runner.says(&pull, "author", "/apply").await.ends("applied", 0);
    assert!(pull.replies().contains(&"- [x] Tell the team".to_owned()));
}

#[tokio::test]
async fn a_history_that_is_withheld_is_an_error_and_no_missing_approval() {
    let runner = Runner::with_topic(ONE).await;
    let pull = runner.planned("new").await;
    approve(&pull);
    for (error, said) in [("FORBIDDEN", "not accessible"), ("NOT_FOUND", "but not its edits")] {
        runner.github.withhold_histories(Some(error));
        runner.says(&pull, "author", "/apply").await.ends("failed", 1);
        assert_replied(&pull, said);
    }
    runner.github.withhold_histories(None);
    runner.says(&pull, "author", "/apply").await.ends("applied", 0);
}
