//! What release 0.1.0 stored is opened by today's program, which carries on from it.
//!
//! Each module has an ignored test that records its fixture with the released program, and a test
//! that needs only the fixture. See "What a release stored" in `docs/testing.md`.

mod action;
mod database;
mod fixture;
mod saved_plan;
mod service;

use testkit::aws::Aws;
use testkit::github::{Files, Pull, Repo};

/// The stacks that exist before any pull request, each from a template of its own name.
const DEPLOYED: [&str; 4] = ["locked", "running", "waiting", "littered"];

/// Every physical name is given, so that the outputs are the same in each run.
fn topic(name: &str, label: &str) -> String {
    format!(
        "Resources:
  Topic: {{Type: AWS::SNS::Topic, Properties: {{TopicName: {name}, DisplayName: {label}}}}}
Outputs:
  Arn: {{Value: !Ref Topic}}
  Label: {{Value: {label}}}
"
    )
}

const READER: &str = "\
Parameters:
  Arn: {Type: String}
Resources:
  Copy: {Type: AWS::SSM::Parameter, Properties: {Type: String, Value: !Ref Arn}}
Outputs:
  Holds: {Value: !Ref Arn}
";

const CONFIG: &str = "\
version: 1
components:
  locked: {template: locked.yaml}
  running: {template: running.yaml}
  waiting: {template: waiting.yaml, depends_on: [running]}
  littered: {template: littered.yaml}
";

fn default_branch() -> Vec<(String, String)> {
    let templates = DEPLOYED.map(|name| (format!("{name}.yaml"), topic(name, "old")));
    [("stackgate.yml".to_owned(), CONFIG.to_owned())].into_iter().chain(templates).collect()
}

async fn deploy(aws: &Aws) {
    for name in DEPLOYED {
        aws.deploy(name, &topic(name, "old"), &[]).await;
    }
}

/// An update in place of each of these stacks.
fn relabel(names: &[&str], label: &str) -> Files {
    names.iter().map(|name| (format!("{name}.yaml"), topic(name, label))).collect()
}

/// Two new stacks: `NAME-up`, and `NAME-down` with a hole that it fills.
fn chain(name: &str) -> [(&'static str, String); 3] {
    let config = format!(
        "{CONFIG}  {name}-up: {{template: up.yaml}}
  {name}-down: {{template: down.yaml, parameters: {{Arn: {{output: {name}-up.Arn}}}}}}\n"
    );
    [("stackgate.yml", config), ("up.yaml", topic(name, "new")), ("down.yaml", READER.to_owned())]
}

async fn assert_chain_is_applied(aws: &Aws, name: &str) {
    let arn = &aws.outputs(&format!("{name}-up")).await["Arn"];
    assert_eq!(&aws.outputs(&format!("{name}-down")).await["Holds"], arn);
}

/// The commits that a fixture may name, in an order that is the same in each run.
fn commits(repo: &Repo, pulls: &[&Pull]) -> Vec<String> {
    let of = |pull: &&Pull| repo.git(&["rev-list", &pull.head()]);
    pulls.iter().map(of).flat_map(|list| Vec::from_iter(list.lines().map(str::to_owned))).collect()
}
