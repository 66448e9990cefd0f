//! Bringing a whole repository over.

use std::collections::BTreeSet;

use testkit::cli::Project;
use testkit::github::Files;

use super::*;
use crate::world;

#[tokio::test]
async fn on_the_first_day_the_config_merges_and_the_stacks_are_unchanged() {
    let files = [
        ("stacks/alerts.yaml", LABELLED),
        ("stacks/orders.yaml", LABELLED),
        ("params/alerts.json", r#"[{"ParameterKey": "Label", "ParameterValue": "pages"}]"#),
        ("params/orders.properties", "Label=orders\n"),
    ];
    let w = world(files).start().await;
    w.aws.deploy("alerts", LABELLED, &[("Label", "pages")]).await;
    w.aws.deploy("orders", LABELLED, &[("Label", "orders")]).await;
    let checkout = Project::new(files);
    checkout.run("init").await.ok();

    let pr = w.open([("stackgate.yml", checkout.read("stackgate.yml"))]).await;
    for context in ["stackgate/plan", "stackgate/apply"] {
        assert_eq!(pr.status(context).state, "success", "{}", pr.plan_comment());
    }
    assert!(w.aws.calls_to("CreateChangeSet").is_empty(), "its rules are not merged yet");
    pr.merge("maintainer").await;

    let pr = w.open([("README.md", "Hello")]).await;
    pr.says("author", "/plan all").await;
    for member in ["alerts", "orders"] {
        assert!(pr.row(member).ends_with("| 0 | 0 | 0 | 0"), "{}", pr.plan_comment());
    }
    assert_has(&pr.status("stackgate/plan").description, "2 members: 0 to change");
    assert_eq!(pr.status("stackgate/apply").state, "success");
    w.finish().await;
}

#[tokio::test]
async fn a_pull_request_of_3500_files_among_20000_selects_the_right_members() {
    let (mut files, mut config) = (Files::new(), "components:\n".to_owned());
    for n in 0..1_000 {
        config +=
            &format!("  s{n}: {{template: stacks/{n}.yaml, parameter_files: [params/{n}]}}\n");
        files =
            files.with(format!("stacks/{n}.yaml"), LABELLED).with(format!("params/{n}"), "Label=a");
    }
    let source = |n: usize| format!("source/{}/{n}.txt", n / 100);
    let files =
        (0..17_999).fold(files.with("stackgate.yml", &config), |all, n| all.with(source(n), "1"));
    let w = world(files).start().await;

    // The three that matter sort before and after the 3,000 files that GitHub's API would list.
    let changes = (0..3_497)
        .fold(Files::new(), |all, n| all.with(source(n * 5), "2"))
        .with("params/7", "Label=b")
        .with("stacks/999.yaml", format!("{LABELLED}Description: Changed\n"))
        .with("stackgate.yml", config.replace("s500: {", "s500: {tags: {team: web}, "));
    let before = w.github.requests().len();
    let pr = w.open(changes).await;

    let comment = pr.plan_comment();
    let planned: BTreeSet<_> =
        (0..1_000).filter(|n| comment.contains(&format!("| `s{n}` |"))).collect();
    assert_eq!(planned, BTreeSet::from([7, 500, 999]), "{comment}");
    assert_has(&pr.status("stackgate/plan").description, "3 members: 3 to change");
    let requests: Vec<_> = w.github.requests()[before..].iter().map(|it| it.operation).collect();
    assert!(requests.len() < 30, "{requests:?}");
    w.finish().await;
}
