//! The main job on real input: seven stacks from widdix/aws-cf-templates, wired by their imports.

use testkit::github::Files;
use testkit::tools::test_data;

use crate::world;

/// Each stack, its template, its parameters, and the stacks that it imports from.
const STACKS: [(&str, &str, &str, &[&str]); 7] = [
    ("vpc", "vpc/vpc-2azs.yaml", "", &[]),
    ("alert", "operations/alert.yaml", "", &[]),
    ("key", "security/kms-key.yaml", "ParentAlertStack: alert", &["alert"]),
    ("client", "state/client-sg.yaml", "ParentVPCStack: vpc", &["vpc"]),
    (
        "cluster",
        "fargate/cluster.yaml",
        "ParentVPCStack: vpc, ParentAlertStack: alert",
        &["vpc", "alert"],
    ),
    (
        "db",
        "state/rds-postgres.yaml",
        "ParentVPCStack: vpc, ParentClientStack: client, ParentKmsKeyStack: key, \
         ParentAlertStack: alert, EngineVersion: 13.10, DBMasterUserPassword: dummy-password",
        &["vpc", "client", "key", "alert"],
    ),
    (
        "app",
        "fargate/service-cluster-alb.yaml",
        "ParentVPCStack: vpc, ParentClusterStack: cluster, ParentClientStack1: client, \
         ParentAlertStack: alert",
        &["vpc", "cluster", "client", "alert"],
    ),
];

#[tokio::test]
#[ignore = "needs STACKGATE_TEST_DATA"]
async fn seven_real_stacks_are_applied_on_one_approval() {
    let folder = test_data("templates/widdix");
    let templates = STACKS.map(|(_, path, ..)| (path, std::fs::read(folder.join(path)).unwrap()));
    let components = STACKS.map(|(name, path, parameters, _)| {
        format!("  {name}: {{template: {path}, parameters: {{{parameters}}}}}\n")
    });
    let config = format!("version: 1\ncomponents:\n{}", components.concat());
    let w = world([("stackgate.yml", "version: 1\ncomponents: {}\n")]).start().await;

    let pr = w.open(Files::from(templates).with("stackgate.yml", config)).await;
    assert_eq!(pr.status("stackgate/plan").state, "success", "{}", pr.plan_comment());
    assert!(w.aws.executed().is_empty());
    pr.approve("reviewer").await;
    let reply = pr.says("author", "/apply").await;

    let (executed, shown) = (w.aws.executed(), format!("{reply}\n{}", pr.plan_comment()));
    assert_eq!(pr.status("stackgate/apply").state, "success", "{shown}");
    assert_eq!(executed.len(), STACKS.len(), "{shown}");
    let turn = |name: &str| executed.iter().position(|stack| stack == name).expect(name);
    for (name, _, _, upstreams) in STACKS {
        assert_eq!(w.aws.status(name).await.unwrap(), "CREATE_COMPLETE", "{name}");
        assert!(upstreams.iter().all(|upstream| turn(upstream) < turn(name)), "{executed:?}");
    }
    assert!(!shown.contains("dummy-password"));

    pr.says("author", "/plan").await;
    assert_eq!(pr.status("stackgate/apply").state, "success", "{}", pr.plan_comment());
    w.finish().await;
}
