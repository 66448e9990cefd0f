//! The gate, through the service: who may apply what, and what happens around an apply.

mod approvals;
mod comments;
mod destructive;
mod environments;
mod groups;
mod holders;
mod holes;
mod impact;
mod issues;
mod lag;
mod merges;
mod moves;
mod pulls;
mod races;
mod rule_sets;
mod secrets;
mod trust;

use testkit::world::{PullRequest, World};

use crate::world;

const PLAN: &str = "stackgate/plan";
const APPLY: &str = "stackgate/apply";

const APP: &str = "{app: {template: app.yaml}}";
const APP_AND_DB: &str = "{app: {template: app.yaml}, db: {template: db.yaml}}";

/// A topic whose label changes in place. Its first and last lines can be merged apart.
fn topic(label: &str) -> String {
    format!(
        "Description: first\nResources:\n  Topic:\n    Type: AWS::SNS::Topic\n    \
         Properties:\n      DisplayName: {label}\n"
    )
}

fn app(label: &str) -> [(&'static str, String); 1] {
    [("app.yaml", topic(label))]
}

/// One environment, `prod`, with these rules.
fn config(rules: &str, components: &str) -> String {
    format!("version: 1\nenvironments:\n  prod: {{{rules}}}\ncomponents: {components}\n")
}

/// The components `app` and `db`, of which `app` is deployed.
async fn deployed(rules: &str) -> World {
    let config = config(rules, APP_AND_DB);
    let files = [("stackgate.yml", config), ("app.yaml", topic("one")), ("db.yaml", topic("one"))];
    let w = world(files).start().await;
    deploy(&w, "app", &topic("one")).await;
    w
}

async fn deploy(w: &World, stack: &str, template: &str) {
    w.aws.deploy(stack, template, &[]).await;
}

/// The stacks that stackgate has executed, in order.
fn executed(w: &World) -> Vec<String> {
    let ours = w.aws.executions().into_iter().filter(|it| it.token.is_some());
    ours.map(|execution| execution.stack).collect()
}

async fn label_of(w: &World, stack: &str) -> String {
    let reply = w.aws.call("GetTemplate", serde_json::json!({ "StackName": stack })).await.unwrap();
    let template = reply["TemplateBody"].as_str().unwrap();
    template.rsplit("DisplayName: ").next().unwrap().trim().to_owned()
}

#[track_caller]
fn assert_says(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

#[track_caller]
fn assert_status(pr: &PullRequest, context: &str, state: &str, expected: &str) {
    let status = pr.status(context);
    assert!(status.state == state && status.description.contains(expected), "{status:#?}");
}

#[track_caller]
fn last_reply(pr: &PullRequest) -> String {
    pr.replies().pop().expect("the bot has not replied")
}

/// `/apply` executes nothing, and says why.
async fn assert_refused(w: &World, pr: &PullRequest<'_>, why: &str) {
    let before = executed(w);
    let reply = pr.says("author", "/apply").await;
    assert_eq!(executed(w), before, "{reply}");
    assert_says(&reply, "Not applied");
    assert_says(&reply, why);
}

async fn assert_applied(w: &World, pr: &PullRequest<'_>) -> String {
    let before = executed(w);
    let reply = pr.says("author", "/apply").await;
    assert_ne!(executed(w), before, "{reply}");
    assert_eq!(pr.status(APPLY).state, "success", "{reply}");
    reply
}
