//! What a policy of 50 rules adds to a plan.

use std::time::Duration;

use testkit::aws::{Aws, Loose};
use testkit::cli::Project;

use crate::commands::{planned, stackgate};
use crate::fleet::{Edit, TWELVE};
use crate::report::{Measured, Row};

const RULES: usize = 50;
const MOST_ADDED: Duration = Duration::from_millis(500);

/// Each rule selects a resource of every stack. One in five fails, on both sides of the change.
fn rule(n: usize) -> String {
    let (resource_type, check) = match n % 5 {
        0 => ("AWS::SNS::Topic", "KmsMasterKeyId exists"),
        1 => ("AWS::SNS::Topic", "TopicName == /^[a-z0-9-]+$/"),
        2 => ("AWS::SNS::Topic", "FifoTopic not exists or FifoTopic == false"),
        3 => ("AWS::SSM::Parameter", "Type in ['String', 'StringList']"),
        _ => ("AWS::SSM::Parameter", "Value != /password/"),
    };
    format!(
        "let chosen = Resources.*[ Type == '{resource_type}' ]\n\
         rule rule_{n} when %chosen !empty {{\n  %chosen.Properties {{ {check} <<Fix it.>> }}\n}}\n"
    )
}

/// The median of three plans, in each of which every member has so many findings.
async fn median(aws: &Aws, project: &Project, findings: usize) -> Measured {
    let mut all = Vec::new();
    for _ in 0..3 {
        let (run, measured) = stackgate(aws, project, "plan --format json").await;
        let run = run.ok();
        assert_eq!(planned(&run), 12);
        assert!(run.json().list("members").iter().all(|it| it.list("findings").len() == findings));
        all.push(measured);
    }
    all.sort_by_key(|it| it.time);
    all[1]
}

pub async fn plan() -> Vec<Row> {
    let (aws, project) = TWELVE.edited(Edit::Update).await;
    let without = median(&aws, &project, 0).await;
    (0..RULES).for_each(|n| project.write(format!("policies/{n}.guard"), rule(n)));
    let policy = "environments: {default: {policies: {files: policies}}}\n";
    project.write("stackgate.yml", project.read("stackgate.yml") + policy);
    let with = median(&aws, &project, RULES / 5).await;
    let added = with.time.saturating_sub(without.time);
    let row = Row::new("Plan 12 changed stacks under 50 rules", with)
        .figure(format!("{:.2} s more than without", added.as_secs_f64()));
    vec![row.target("≤ 0.5 s more", added <= MOST_ADDED)]
}
