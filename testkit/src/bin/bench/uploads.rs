//! Planning one large Lambda folder in many environments.

use rand::prelude::*;
use testkit::aws::{Aws, Loose};
use testkit::cli::Project;

use crate::commands::stackgate;
use crate::report::{Measured, Row};

const MEGABYTES: usize = 200;
const ENVIRONMENTS: usize = 16;

const TEMPLATE: &str = "\
Resources:
  Function:
    Type: AWS::Lambda::Function
    Properties:
      Code: code
      Handler: app.handler
      Runtime: python3.13
      Role: !Sub arn:aws:iam::${AWS::AccountId}:role/function
";

pub async fn rows() -> Vec<Row> {
    let aws = Aws::start().await;
    let project = Project::new([("app.yaml", TEMPLATE)]).on(&aws);
    let (mut rng, mut bytes) = (StdRng::seed_from_u64(1), vec![0; 1_000_000]);
    rng.fill_bytes(&mut bytes);
    for n in 0..MEGABYTES {
        project.write(format!("code/{n}.bin"), &bytes);
    }
    let (mut one, mut many) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        one.push(plan(&aws, &project, 1).await);
        many.push(plan(&aws, &project, ENVIRONMENTS).await);
    }
    let [one, many] = [one, many].map(|mut runs| {
        runs.sort_by_key(|run| run.cpu);
        runs[1]
    });
    let (ratio, seconds) = (many.cpu.div_duration_f64(one.cpu), one.cpu.as_secs_f64());
    let row =
        Row::new(format!("Plan a {MEGABYTES} MB folder in {ENVIRONMENTS} environments"), many)
            .figure(format!("{ratio:.2} × the CPU time of one ({seconds:.1} s)"))
            .target("≤ 1.2 ×", ratio <= 1.2)
            .target("≤ 150 MB", many.megabytes <= 150.0);
    vec![row]
}

/// Plans into an empty bucket, so that the zip has to be uploaded.
async fn plan(aws: &Aws, project: &Project, environments: usize) -> Measured {
    let bucket = format!("artifacts-{}-{}", aws.account(), aws.calls().len());
    aws.put_object(&bucket, "", Vec::new()).await;
    let mut config =
        "version: 2\ncomponents:\n  app: {template: app.yaml, stack: 'app-${env}'}\nenvironments:\n"
            .to_owned();
    config.extend((0..environments).map(|n| format!("  e{n}: {{artifact_bucket: {bucket}}}\n")));
    project.write("stackgate.yml", config);
    let earlier = aws.calls_to("PutObject").len();
    let (run, measured) = stackgate(aws, project, "plan --format json").await;
    let plan = run.ok().json();
    let created = plan.list("members").iter().filter(|it| it["counts"]["create"] == 1).count();
    assert_eq!(created, environments);
    assert!(aws.calls_to("PutObject").len() > earlier);
    measured
}
