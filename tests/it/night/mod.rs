//! Running production at night: emergencies, failed rollbacks and notifications.

mod emergencies;
mod notifications;
mod recoveries;

use testkit::github::Pull;
use testkit::world::{Builder, World};

use crate::world;

fn topic(label: &str) -> String {
    format!(
        "Resources:\n  Topic:\n    Type: AWS::SNS::Topic\n    Properties:\n      DisplayName: {label}\n"
    )
}

fn app(label: &str) -> [(&'static str, String); 1] {
    [("app.yaml", topic(label))]
}

/// The component `app` in the environment `prod`, which has these rules.
fn files(rules: &str) -> [(&'static str, String); 2] {
    let config = format!(
        "version: 2\nenvironments:\n  prod: {{{rules}}}\ncomponents: {{app: {{template: app.yaml}}}}\n"
    );
    [("stackgate.yml", config), ("app.yaml", topic("one"))]
}

/// Starts the service, with `app` deployed.
async fn started(rules: &str, settings: impl FnOnce(Builder) -> Builder) -> World {
    let w = settings(world(files(rules))).start().await;
    w.aws.deploy("app", &topic("one"), &[]).await;
    w
}

fn emergency(pull: &Pull, reason: &str) -> String {
    format!("/apply {} --emergency {reason}", pull.digest())
}

/// The issues that ask for the review of an emergency.
fn reviews(repo: &testkit::github::Repo) -> Vec<testkit::github::Issue> {
    repo.issues().into_iter().filter(|it| it.title.starts_with("Review the emergency")).collect()
}

/// The `/approve` that a reply offers.
#[track_caller]
fn offered(reply: &str) -> String {
    let command = reply.split('`').find(|it| it.starts_with("/approve ") && it.len() > 40);
    command.unwrap_or_else(|| panic!("no `/approve` in:\n{reply}")).to_owned()
}

/// All that the database holds.
pub fn stored(w: &World) -> String {
    let file = w.folder().join(format!("backup-{}.db", rand::random::<u32>()));
    assert!(w.command().args(["db", "backup"]).arg(&file).output().unwrap().status.success());
    String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned()
}

#[track_caller]
fn assert_says(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}
