//! A digest names one state of the files and the stacks, and an approval holds for no other.

use super::*;

#[tokio::test]
async fn the_same_state_gives_the_same_digest() {
    let w = with_network(repository(NETWORK_ONLY)).await;
    let change = [("stackgate.yml", both()), ("network.yaml", relabelled("two"))];
    let pr = w.open(change.clone()).await;
    let digest = pr.digest();

    pr.says("author", "/plan").await;
    assert_eq!(pr.digest(), digest, "planned again");
    w.repo.push("main", [("README.md", "Hello")]);
    pr.rebase("author").await;
    assert_eq!(pr.digest(), digest, "rebased");
    w.restart().await;
    assert_eq!(w.open(change).await.digest(), digest, "another pull request and process");
    assert_eq!(w.aws.calls_to("CreateChangeSet").len(), 6, "AWS was asked, but for the rebase");
    w.finish().await;
}

#[tokio::test]
async fn a_changed_byte_or_parameter_voids_the_approval() {
    let w = with_network(repository(NETWORK_ONLY)).await;
    let pr = w.open([("network.yaml", relabelled("two"))]).await;

    for (file, text, difference) in [
        ("network.yaml", relabelled("two") + "\n", "template"),
        ("stackgate.yml", NETWORK_ONLY.replace("orders", "events"), "TopicName"),
    ] {
        let approved = pr.digest();
        pr.approve_destructive("reviewer").await;
        pr.push([(file, text)]).await;
        assert_ne!(pr.digest(), approved, "{file}");

        let reply = pr.says("author", "/apply").await;
        assert_eq!(w.aws.executed(), [""; 0], "{file}");
        assert_mentions(&reply, "`network`");
        assert_mentions(&reply, difference);
    }
    w.finish().await;
}

#[tokio::test]
async fn a_stack_that_changed_after_the_approval_is_not_applied() {
    let w = with_network(repository(NETWORK_ONLY)).await;
    let pr = w.open([("network.yaml", relabelled("two"))]).await;
    let approved = pr.digest();
    pr.approve("reviewer").await;
    w.aws.deploy("network", &relabelled("by-hand"), &[("TopicName", "orders")]).await;

    let reply = pr.says("author", "/apply").await;
    assert_eq!(w.aws.executed(), [""; 0]);
    assert_mentions(&reply, "`network`");
    assert_mentions(&reply, "deployed");
    assert_ne!(pr.digest(), approved);

    pr.approve("reviewer").await;
    let reply = pr.says("author", "/apply").await;
    assert_eq!(w.aws.executed(), ["network"], "{reply}");
    w.finish().await;
}
