//! The command line is upgraded between `plan --out` and `apply --plan`.

use testkit::aws::REGION;
use testkit::cli::Project;

use super::*;

const FIXTURE: &str = "plan.json";

/// With an update, a new stack and a hole to plan.
async fn project() -> (Aws, Project) {
    let aws = Aws::start().await.at("100000000003", REGION);
    deploy(&aws).await;
    let project = Project::new(default_branch()).on(&aws);
    project.write("locked.yaml", topic("locked", "new"));
    chain("saved").into_iter().for_each(|(path, text)| project.write(path, text));
    project.commit();
    (aws, project)
}

#[tokio::test]
#[ignore = "rewrites the fixture: see docs/testing.md"]
async fn record() {
    let (_aws, project) = project().await;
    project.plan().await.ok();
    std::fs::write(fixture::path(FIXTURE), project.read("../plan.json")).unwrap();
}

#[tokio::test]
async fn a_plan_that_the_release_saved_is_applied() {
    let (aws, project) = project().await;
    let saved = std::fs::read(fixture::path(FIXTURE)).unwrap();
    let digest = serde_json::from_slice::<serde_json::Value>(&saved).unwrap()["digest"].take();
    assert_eq!(project.plan().await.ok().json()["digest"], digest);

    project.write("../plan.json", saved);
    project.apply().await.ok();
    assert_eq!(aws.outputs("locked").await["Label"], "new");
    assert_chain_is_applied(&aws, "saved").await;
    assert_eq!(aws.executed().len(), 3);
}
