//! How often one plan evaluates a template.

#[tokio::test]
async fn a_plan_evaluates_each_side_of_a_change_once() {
    let template = |label: &str| {
        format!("Resources: {{T: {{Type: AWS::SNS::Topic, Properties: {{DisplayName: {label}}}}}}}")
    };
    let config = "version: 1\ncomponents: {app: {template: app.yaml}}".to_owned();
    let files = [("stackgate.yml", config), ("app.yaml", template("one"))];
    let w = crate::world(files).env("STACKGATE_LOG", "debug").start().await;
    w.aws.deploy("app", &template("one"), &[]).await;

    let pr = w.open([("app.yaml", template("two"))]).await;
    assert!(pr.plan_comment().contains("two"));
    let logs = w.logs();
    let counts = ["app.yaml", "the deployed template"]
        .map(|file| logs.matches(&format!("Evaluated `{file}`")).count());
    assert_eq!(counts, [1, 1], "{logs}");
    w.finish().await;
}
