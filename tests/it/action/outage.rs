//! What the Action answers while AWS cannot be used.

use super::*;

#[tokio::test]
async fn an_apply_that_aws_denies_has_failed_and_is_not_refused() {
    let runner = Runner::with_topic(ONE).await;
    let pull = runner.planned("new").await;
    approve(&pull);

    // The first denial meets the plan that the gate reads, and the second the engine's own.
    for when in [
        When::named("DescribeStacks"),
        When::named("CreateChangeSet").containing("stackgate-apply-"),
    ] {
        let denial = runner.aws.faults().add(when, Fault::Deny);
        runner.says(&pull, "author", "/apply").await.ends("failed", 1);
        assert_replied(&pull, "could not be planned");
        denial.release();
    }
    assert!(runner.aws.executed().is_empty());
    runner.says(&pull, "author", "/apply").await.ends("applied", 0);
}
