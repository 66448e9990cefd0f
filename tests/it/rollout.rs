//! The shipped workflow that rolls out an image, with its own shell steps, against the service.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;
use testkit::cli::Run;
use testkit::tools::{self, checkout};
use testkit::world::World;
use tokio::process::Command;

use crate::world;

const BOT: &str = "deployer[bot]";
const CONFIG: &str = "
version: 2
environments:
  staging: {approvals: 0, automation: deployer}
  prod: {after: staging, automation: deployer}
components:
  app: {template: app.yaml, stack: 'app-${env}', parameters: {Image: {ssm: '/${env}/app/image'}}}
";
const APP: &str = "Parameters: {Image: {Type: String}}
Resources: {Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Ref Image}}}
Outputs: {Image: {Value: !Ref Image}}";

/// Runs the steps that have a script, as a runner does, and returns the last that ran. `given` has
/// the values of their expressions. The steps that fetch a token and AWS's keys are not run.
async fn run(w: &World, event: &str, given: &[(&str, &str)]) -> Run {
    let text = fs::read_to_string(checkout().join("deploy/workflows/stackgate-rollout.yml"));
    let workflow: Value = serde_saphyr::from_str(&text.unwrap()).unwrap();
    let mut context: BTreeMap<_, _> =
        given.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    context.insert("steps.app.outputs.token".to_owned(), w.repo.app_token(BOT, &["issues"]));
    let (folder, aws) = (tempfile::tempdir().unwrap(), tools::program("aws").unwrap());
    let path = format!("{}:{}", aws.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let (mut last, condition) = (None, format!("github.event_name == '{event}'"));
    for step in workflow["jobs"]["rollout"]["steps"].as_array().unwrap() {
        let applies = step["if"].as_str().is_none_or(|it| it == condition);
        let Some(code) = step["run"].as_str().filter(|_| applies) else { continue };
        assert!(!code.contains("${{"), "a step puts an expression into a shell");
        let value =
            |text: &str| match text.strip_prefix("${{ ").and_then(|it| it.strip_suffix(" }}")) {
                Some(either) => {
                    either.split(" || ").find_map(|it| context.get(it)).cloned().unwrap_or_default()
                }
                None => text.to_owned(),
            };
        let own =
            [&workflow["env"], &step["env"]].into_iter().flat_map(|it| it.as_object().unwrap());
        let output = folder.path().join("output");
        fs::write(&output, "").unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-e", "-c", code]).env_clear().envs(w.aws.env()).kill_on_drop(true);
        bash.envs(own.map(|(name, it)| (name, value(it.as_str().unwrap()))))
            .env("POLL_SECONDS", "0.1");
        bash.env("PATH", &path).env("HOME", folder.path()).env("RUNNER_TEMP", folder.path());
        bash.env("GITHUB_API_URL", w.github.api_url()).env("GITHUB_REPOSITORY", w.repo.name());
        bash.env("GITHUB_EVENT_NAME", event).env("GITHUB_OUTPUT", &output);
        if last.insert(Run::of(&mut bash).await).code != 0 {
            break;
        }
        for (name, value) in
            fs::read_to_string(output).unwrap().lines().filter_map(|it| it.split_once('='))
        {
            context.insert(
                format!("steps.{}.outputs.{name}", step["id"].as_str().unwrap()),
                value.into(),
            );
        }
    }
    last.unwrap()
}

#[tokio::test]
async fn an_image_goes_to_staging_by_itself_and_to_prod_after_one_approval() {
    let w = world([("stackgate.yml", CONFIG), ("app.yaml", APP)]).start().await;
    for stack in ["app-staging", "app-prod"] {
        w.aws.deploy(stack, APP, &[("Image", "app:1")]).await;
    }
    let dispatch = async |image| run(&w, "workflow_dispatch", &[("inputs.image", image)]).await;
    for image in ["file:///image", "app:2; true", ""] {
        dispatch(image).await.exits(1).says("not the name of an image");
    }

    w.aws.fail_execution("app-staging", "Topic", "The image does not start");
    dispatch("app:2").await.exits(1).says("Staging was not applied. Issue #1 says why");
    assert_eq!(w.aws.parameter("/prod/app/image").await, None);
    // An approval there is of staging, and prod was never planned.
    let given =
        [("github.event.issue.number", "1"), ("github.event.comment.user.login", "reviewer")];
    run(&w, "issue_comment", &given).await.ok().says("Prod is not applied yet. Issue #1");
    assert!(w.repo.thread(1).issue().closed_at.is_none());

    dispatch("app:3").await.ok().says("Prod is not applied yet. Issue #2");
    assert_eq!(w.aws.outputs("app-staging").await["Image"], "app:3");
    let issue = w.watch(w.repo.thread(2));
    assert!(
        issue.plan_comment().contains("`prod/app` has 0 of 1 approvals"),
        "{}",
        issue.plan_comment()
    );
    for (login, image) in [("reader", "app:1"), ("reviewer", "app:3")] {
        issue.approve(login).await;
        let given =
            [("github.event.issue.number", "2"), ("github.event.comment.user.login", login)];
        run(&w, "issue_comment", &given).await.ok();
        assert_eq!(w.aws.outputs("app-prod").await["Image"], image, "{:#?}", issue.replies());
    }
    assert!(issue.issue().closed_at.is_some());
    w.finish().await;
}
