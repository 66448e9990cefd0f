//! The twelve stacks as a CDK app, beside the CDK's own `diff` and `deploy`. No tool's time has a synth in it.

use std::path::Path;

use testkit::aws::{Aws, Timing};
use testkit::cli::Project;

use crate::commands::{planned, stackgate};
use crate::fleet::{Fleet, ONE_CHANGE_SET, TIMING, TWELVE};
use crate::report::{Base, Measured, Row, measure};

const CONFIG: &str = "components: {fleet: {cdk: cdk.out, stacks: ['Fleet-*']}}";
const DEPLOY: &str = "deploy --all --require-approval never --concurrency 12";

/// Each stack has a topic, and a parameter that reads two topics of the level above.
fn app(Fleet { levels, width }: Fleet) -> String {
    format!(
        "const cdk = require('aws-cdk-lib');
const app = new cdk.App();
let above = [];
for (let level = 0; level < {levels}; level++) {{
  above = Array.from({{length: {width}}}, (_, column) => {{
    const stack = new cdk.Stack(app, `Fleet-${{level}}-${{column}}`);
    const inputs = level ? [above[column], above[(column + 1) % {width}]] : [];
    const stringValue = ['old', ...inputs.map((topic) => topic.topicArn)].join(' ');
    new cdk.aws_ssm.StringParameter(stack, 'Setting', {{stringValue}});
    return new cdk.aws_sns.Topic(stack, 'Topic');
  }});
}}"
    )
}

/// A new account in which the CDK has deployed the app, and a checkout in which every stack is edited.
async fn edited() -> (Aws, Project) {
    let (aws, app) = (Aws::start().await, app(TWELVE));
    let files =
        [("app.js", &*app), ("cdk.json", r#"{"app": "node app.js"}"#), ("stackgate.yml", CONFIG)];
    let project = Project::new(files).with_cdk().on(&aws);
    project.synth().await.expect("the first synth");
    project.bootstrap().await;
    project.cdk(&format!("{DEPLOY} --app cdk.out")).await.ok();
    project.edit("app.js", "'old'", "'new'");
    project.synth().await.expect("the second synth");
    aws.set_timing(TIMING);
    (aws, project)
}

/// Runs the CDK CLI, which must call `action` once for each stack.
async fn cdk(aws: &Aws, project: &Project, line: &str, action: &str) -> Measured {
    let line = format!("--no-notices {line} --app cdk.out");
    let (arguments, before) = (Vec::from_iter(line.split(' ')), aws.calls_to(action).len());
    let (run, measured) = measure(project, Some(aws), Path::new("cdk"), &arguments).await;
    assert_eq!(aws.calls_to(action).len() - before, 12, "{}", run.ok());
    measured
}

pub async fn rows(with_peer: bool) -> Vec<Row> {
    let (aws, project) = edited().await;
    let (run, plan) = stackgate(&aws, &project, "plan --format json --out ../plan.json").await;
    assert_eq!(planned(&run.ok()), 12);
    let before = aws.executed().len();
    let (run, apply) = stackgate(&aws, &project, "apply --plan ../plan.json").await;
    assert_eq!(aws.executed().len() - before, 12, "{}", run.ok());

    let (mut diffs, mut deploys) = (Vec::new(), Vec::new());
    if with_peer {
        let (aws, project) = edited().await;
        diffs.push(("`cdk diff`", cdk(&aws, &project, "diff", "CreateChangeSet").await));
        deploys.push(("`cdk deploy`", cdk(&aws, &project, DEPLOY, "ExecuteChangeSet").await));
    }
    let Timing { change_set, execution, .. } = TIMING;
    let path =
        Base { name: "the critical path", time: change_set + execution * TWELVE.levels as u32 };
    let plan = Row::new("Plan the 12 as a CDK app", plan).within(1.25, &ONE_CHANGE_SET);
    let apply = Row::new("Apply that app", apply).within(1.1, &path);
    plan.beside(&ONE_CHANGE_SET, diffs).into_iter().chain(apply.beside(&path, deploys)).collect()
}
