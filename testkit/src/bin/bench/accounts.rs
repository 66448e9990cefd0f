//! One component in many accounts and regions, each with a role of its own.

use testkit::aws::{Aws, new_account};
use testkit::cli::Project;

use crate::commands::{planned, stackgate};
use crate::fleet::{Edit, ONE_CHANGE_SET, Stack, TIMING};
use crate::report::Row;

const ACCOUNTS: usize = 20;
const REGIONS: [&str; 2] = ["eu-west-1", "us-east-1"];
const MOST_LINES: usize = 30;

/// The config, but for the accounts' ids, which follow it.
const CONFIG: &str = "\
version: 2
components:
  baseline: {template: templates/baseline.yaml}
environments:
  prod:
    regions: [eu-west-1, us-east-1]
    plan_role: arn:aws:iam::${account}:role/stackgate-plan
    apply_role: arn:aws:iam::${account}:role/stackgate-apply
    service_role: arn:aws:iam::${account}:role/stackgate-service
    artifact_bucket: artifacts-${account}-${region}
    accounts:
";

pub async fn plan() -> Vec<Row> {
    let aws = Aws::start().await;
    let stack = Stack { name: "baseline".to_owned(), level: 0, inputs: Vec::new() };
    let mut config = CONFIG.to_owned();
    for n in 1..=ACCOUNTS {
        let account = new_account();
        config += &format!("      team{n}: \"{account}\"\n");
        for region in REGIONS {
            aws.at(&account, region).deploy(&stack.name, &stack.file(Edit::None).1, &[]).await;
        }
    }
    aws.set_timing(TIMING);
    let lines = config.lines().count() - ACCOUNTS;
    let files = [("stackgate.yml".to_owned(), config), stack.file(Edit::Update)];
    let (run, measured) =
        stackgate(&aws, &Project::new(files).on(&aws), "plan --format json").await;
    assert_eq!(planned(&run.ok()), ACCOUNTS * REGIONS.len());
    let row = Row::new("Plan one component in 20 accounts and 2 regions", measured)
        .within(1.25, &ONE_CHANGE_SET)
        .figure(format!("{lines} lines of config besides the ids"));
    vec![row.target(format!("≤ {MOST_LINES} lines"), lines <= MOST_LINES)]
}
