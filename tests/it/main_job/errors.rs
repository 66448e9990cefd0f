//! A plan that cannot be made says why, and where.

use testkit::faults::{Fault, When};
use testkit::github::Files;

use super::*;

#[tokio::test]
async fn a_broken_file_is_named_with_its_line_in_the_comment_and_the_status() {
    let w = with_network(repository(NETWORK_ONLY)).await;
    let pr = w.open([("README.md", "Hello")]).await;

    for (file, text, place) in [
        ("stackgate.yml", NETWORK_ONLY.replace("parameters:", "params:"), "stackgate.yml:5"),
        ("network.yaml", NETWORK.replace("one", "one: two"), "network.yaml:8"),
        ("network.yaml", NETWORK.replace("!Ref TopicName", "!Ref Nothing"), "network.yaml:7"),
    ] {
        pr.force_push("author", [(file, text)]).await;
        let status = pr.status("stackgate/plan");
        assert_eq!(status.state, "failure", "{place}");
        assert_mentions(&status.description, place);
        assert_mentions(&pr.plan_comment(), place);
        assert_ne!(pr.status("stackgate/apply").state, "success", "{place}");
    }

    pr.force_push("author", Files::new().without("network.yaml")).await;
    assert_eq!(pr.status("stackgate/plan").state, "failure", "a deleted template");
    assert_mentions(&pr.plan_comment(), "`network.yaml` does not exist");

    pr.force_push("author", [("network.yaml", relabelled("two"))]).await;
    assert_eq!(pr.status("stackgate/plan").state, "success", "once it is mended");
    w.finish().await;
}

#[tokio::test]
async fn a_stack_that_cannot_be_read_is_never_planned_as_new() {
    let unreadable = async |fault, cause: &str| {
        let w =
            with_network(repository(NETWORK_ONLY).env("STACKGATE_AWS_TIMEOUT_SECONDS", "1")).await;
        w.faults.add(When::named("DescribeStacks"), fault);
        let pr = w.open([("network.yaml", relabelled("two"))]).await;

        assert_mentions(&pr.row("network"), "failed");
        assert_mentions(&pr.plan_comment(), cause);
        assert_eq!(pr.status("stackgate/plan").state, "failure");
        assert!(w.aws.calls_to("CreateChangeSet").is_empty(), "{fault:?}");
        w.finish().await;
    };
    tokio::join!(unreadable(Fault::Deny, "not authorized"), unreadable(Fault::Hang, "time"));
}
