//! The stand-ins behave as `docs/assumptions.md` says that the real services do.

use std::collections::BTreeSet;

use regex::Regex;
use testkit::aws::Aws;
use tokio::process::Command;

fn conformance() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_conformance"));
    command.env_remove("GITHUB_TOKEN").kill_on_drop(true);
    command
}

/// The names in the first column of each table.
fn probes(markdown: &str) -> BTreeSet<&str> {
    let name = Regex::new(r"(?m)^\| `([a-z-]+)` \|").unwrap();
    name.captures_iter(markdown).map(|it| it.get(1).unwrap().as_str()).collect()
}

#[tokio::test]
async fn the_stand_ins_pass_every_probe_that_the_manual_lists() {
    let done = conformance().output().await.unwrap();
    let table = String::from_utf8(done.stdout).unwrap();
    assert!(done.status.success(), "{table}{}", String::from_utf8_lossy(&done.stderr));
    assert_eq!(probes(&table), probes(include_str!("../../docs/assumptions.md")));
}

#[tokio::test]
async fn a_named_account_is_checked_first_and_left_clean_after_a_failure() {
    let aws = Aws::start().await;
    let run = async |account: &str| {
        let arguments =
            ["--account", account, "--region", aws.region(), "--only", "nested-removal"];
        conformance().envs(aws.env()).args(arguments).output().await.unwrap()
    };
    assert!(!run("111111111111").await.status.success());
    assert_eq!(Vec::from_iter(aws.calls().into_iter().map(|it| it.action)), ["GetCallerIdentity"]);

    aws.fail_execution("stackgate-probe-*", "Topic", "The limit is reached");
    let done = run(aws.account()).await;
    let table = String::from_utf8(done.stdout).unwrap();
    assert!(
        !done.status.success() && table.contains("FAIL | a stack ended as ROLLBACK_COMPLETE |"),
        "{table}"
    );
    let stacks = aws.call("DescribeStacks", serde_json::json!({})).await.unwrap();
    assert_eq!(stacks["Stacks"], serde_json::json!([]));
    assert!(aws.calls_to("DeleteBucket").iter().any(|it| it.took_effect));
}
