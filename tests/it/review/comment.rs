use testkit::world::until;

use super::*;

#[tokio::test]
async fn the_comment_explains_follows_a_push_and_shows_the_apply() {
    let w = deployed(repository()).await;
    let pr = w.open([renamed_topic()]).await;
    for expected in [
        "Plan: ≤2 to replace",
        "**Replaces** `Topic` (`AWS::SNS::Topic`) in `network` because `TopicName` changes",
        "because `TopicArn` comes from `network`, whose `Topic` is replaced",
        "-     TopicName: \"orders\"\n+     TopicName: \"events\"  # forces replacement",
        "m1[\"network\"] --> m0[\"app\"]",
        &format!("```\n/approve {} --destructive\n```", pr.digest()),
    ] {
        assert_mentions(&pr.plan_comment(), expected);
    }

    pr.approve_destructive("reviewer").await;
    let extra = "Resources:\n  Extra:\n    Type: AWS::SQS::Queue\n";
    pr.push([("app.yaml", APP.replace("Resources:\n", extra))]).await;
    for expected in
        ["- `app` now creates `Extra`", "- The same: `network`", "- `reviewer` for `network`"]
    {
        assert_mentions(&pr.plan_comment(), expected);
    }

    start_a_long_apply(&w, &pr).await;
    until("progress is shown", async || pr.row("network").starts_with("executing")).await;
    assert_mentions(&pr.plan_comment(), "Applying: ");
    assert_mentions(&pr.row("app"), "waiting");
    w.aws.finish_execution("network");
    w.idle().await;
    let topic = format!("`TopicArn` = `{}`", w.aws.outputs("network").await["TopicArn"]);
    for expected in
        ["Applied: 1 created, 2 replaced", "`network` applied in ", "[console](", &topic]
    {
        assert_mentions(&pr.plan_comment(), expected);
    }
    w.finish().await;
}

#[tokio::test]
async fn the_check_run_marks_lines_and_its_button_plans_again() {
    let w = deployed(repository()).await;
    let pr = w.open([renamed_topic()]).await;
    let marks = || {
        let mark = |it: &serde_json::Value| {
            format!("{}:{} {}", it["path"], it["start_line"], it["annotation_level"])
                .replace('"', "")
        };
        pr.check_runs().last().unwrap().annotations.iter().map(mark).collect::<Vec<_>>()
    };
    assert_eq!(marks(), ["network.yaml:7 warning", "app.yaml:9 warning"]);

    w.aws.deploy("network", NETWORK, &[("TopicName", "by-hand")]).await;
    pr.rerun_check("reviewer").await;
    assert_mentions(&pr.plan_comment(), "-     TopicName: \"by-hand\"");
    assert_mentions(&pr.check_runs().last().unwrap().summary.clone().unwrap(), "by-hand");

    pr.push([("network.yaml", NETWORK.replace("one", "!Ref Nothing"))]).await;
    assert_eq!(marks(), ["network.yaml:8 failure"]);
    assert_eq!(pr.check_runs().last().unwrap().conclusion.as_deref(), Some("failure"));
    w.finish().await;
}
