//! SAM applications: their forecasts, their routine changes and their wiring.

mod own_templates;
mod real_cli;

use testkit::aws::Aws;
use testkit::cli::{Project, Run};
use testkit::faults::{Fault, When};

use crate::world;

const EVENTS: &str = "\
Resources:
  Topic: {Type: AWS::SNS::Topic, Properties: {TopicName: first}}
Outputs:
  Arn: {Value: !Ref Topic}
  Name: {Value: !GetAtt Topic.TopicName}
";

/// SAM copies `Name` into the code, and hashes that into the id of the function's version.
const API: &str = "\
Transform: AWS::Serverless-2016-10-31
Parameters:
  Arn: {Type: String, AllowedPattern: 'arn:.*'}
  Name: {Type: String}
Globals:
  Function: {Runtime: python3.13, Environment: {Variables: {TOPIC: !Ref Arn}}}
Resources:
  Web:
    Type: AWS::Serverless::Function
    Properties:
      InlineCode: !Sub 'handler = lambda *_: print(1, \"${Name}\")'
      Handler: index.handler
      AutoPublishAlias: live
      Events:
        Get: {Type: Api, Properties: {Path: /orders, Method: get}}
";

const CHAIN: &str = "\
components:
  events: {template: events.yaml, on_replace: allow}
  api: {template: api.yaml, parameters: {Arn: {output: events.Arn}, Name: {output: events.Name}}}
";

/// Whether an entry of a member starts so.
fn lists(plan: &Run, member: &str, start: &str) -> bool {
    plan.entries(member).iter().any(|entry| entry.starts_with(start))
}

#[tokio::test]
async fn a_sam_member_with_holes_needs_one_approval() {
    let config = format!("version: 2\n{CHAIN}");
    // Neither this export nor this SSM parameter exists while the trial is made.
    let shared =
        "  Shared: {Type: AWS::SSM::Parameter, Properties: {Name: /id, Type: String, Value: a}}
Outputs:\n  Id: {Value: !Ref Shared, Export: {Name: id}}";
    let events = EVENTS.replace("Outputs:", shared);
    let api = API.replace("TOPIC:", "A: !ImportValue id, B: '{{resolve:ssm:/id}}', TOPIC:");
    let w = world([("stackgate.yml", "version: 2\ncomponents: {}\n")]).start().await;
    let pr =
        w.open([("stackgate.yml", &*config), ("events.yaml", &events), ("api.yaml", &api)]).await;
    assert!(
        pr.row("api").ends_with("re-checked on apply | 8 | 0 | 0 | 0"),
        "{}",
        pr.plan_comment()
    );
    pr.approve("reviewer").await;
    let reply = pr.says("author", "/apply").await;
    assert_eq!(w.aws.executed(), ["events", "api"], "{reply}");
    pr.merge("maintainer").await;

    let pr = w.open([("events.yaml", events.replace("first", "second"))]).await;
    let comment = pr.plan_comment();
    assert!(
        comment.contains("WebVersion<hash>") && comment.contains("known after apply"),
        "{comment}"
    );
    assert!(!comment.contains("--destructive"), "{comment}");
    let stand_in = regex::Regex::new("hole[0-9a-f]{12}n").unwrap();
    assert!(!stand_in.is_match(&comment), "{comment}");
    pr.approve("reviewer").await;
    let reply = pr.says("author", "/apply").await;
    assert_eq!(w.aws.executed(), ["events", "api", "events", "api"], "{reply}");
    let deployed = w.aws.describe("api").await["Parameters"].to_string();
    assert!(deployed.contains(":second") && !stand_in.is_match(&deployed), "{deployed}");
    w.finish().await;
}

#[tokio::test]
async fn a_wrong_forecast_or_none_costs_a_second_approval() {
    let aws = Aws::start().await;
    let files = [("stackgate.yml", CHAIN), ("events.yaml", EVENTS), ("api.yaml", API)];
    let project = Project::new(files).on(&aws);
    assert_eq!(project.plan().await.ok().member("api")["source"], "forecast");
    // The change set with the real values has a resource that the trial had not.
    aws.alter_changes("api", |changes| {
        let mut extra = changes[0].clone();
        extra["LogicalResourceId"] = "WebVersion0000000000".into();
        extra["ResourceType"] = "AWS::Lambda::Version".into();
        changes.push(extra);
    });
    project.apply().await.exits(4).says("which the forecast did not list");
    assert_eq!(aws.executed(), ["events"]);

    project.edit("events.yaml", "first", "second");
    project.edit("api.yaml", "AutoPublishAlias: live", "Tracing: !Ref Name");
    let plan = project.plan().await.ok().says("A transform reads `Name` here");
    assert_eq!(plan.member("api")["source"], "none");
    assert_eq!(aws.litter().await, Vec::<String>::new());
}

#[tokio::test]
async fn a_trial_that_finds_no_changes_does_not_hide_an_edited_branch() {
    let aws = Aws::start().await;
    let api = "\
Transform: AWS::Serverless-2016-10-31
Parameters: {Name: {Type: String}}
Conditions: {IsFirst: !Equals [!Ref Name, first]}
Resources:
  Queue: {Type: AWS::SQS::Queue, Properties: {DelaySeconds: !If [IsFirst, 5, 1]}}
";
    aws.deploy("api", api, &[("Name", "other")]).await;
    aws.faults().add(When::named("GetTemplate").containing("ChangeSetName"), Fault::Deny);
    let config = CHAIN.replace("Arn: {output: events.Arn}, ", "");
    let api = api.replace("IsFirst, 5", "IsFirst, 9");
    let files = [("stackgate.yml", &*config), ("events.yaml", EVENTS), ("api.yaml", &api)];
    let project = Project::new(files).on(&aws);
    let plan = project.plan().await.ok().says("did not return the processed template");
    assert_eq!(plan.member("api")["source"], "none");
}

/// Under `AlwaysDeploy`, SAM names a deployment by the time in seconds, so within one it makes no other.
async fn next_second() {
    let second = || jiff::Timestamp::now().as_second();
    let now = second();
    while second() == now {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
}

#[tokio::test]
async fn new_code_and_a_new_route_need_no_flag_even_where_every_replacement_does() {
    let aws = Aws::start().await;
    let tick = "        Tick: {Type: Schedule, Properties: {Schedule: rate(1 hour)}}\n";
    let api = API.replace("Globals:\n", "Globals:\n  Api: {AlwaysDeploy: true}\n") + tick;
    let config = "components: {api: {template: api.yaml, parameters: {Arn: 'arn:a', Name: a}}}";
    let project = Project::new([("stackgate.yml", config), ("api.yaml", &api)]).on(&aws);
    project.plan().await.ok();
    project.apply().await.ok();

    next_second().await;
    project.edit("api.yaml", "print(1", "print(2");
    let put = "        Put: {Type: Api, Properties: {Path: /orders, Method: put}}\n";
    project.write("api.yaml", project.read("api.yaml") + put);
    let plan = project.plan().await.ok();
    assert!(lists(&plan, "api", "create ServerlessRestApiDeployment<hash>"), "{plan}");
    assert!(lists(&plan, "api", "delete WebVersion"), "{plan}");
    for entry in plan.member("api")["entries"].as_array().unwrap() {
        let is_hashed =
            ["::Version", "::Deployment"].map(|end| entry["type"].as_str().unwrap().ends_with(end));
        let harmless =
            if is_hashed.contains(&true) { &["routine"][..] } else { &["change", "echo"] };
        assert!(harmless.contains(&entry["impact"].as_str().unwrap()), "{entry}");
    }
    next_second().await;
    let applied = project.apply().await.ok();
    let changes = applied.member("api")["outcome"]["changes"].as_array().unwrap().clone();
    let deployments = changes.iter().filter(|it| it["type"] == "AWS::ApiGateway::Deployment");
    assert_eq!(Vec::from_iter(deployments.map(|it| &it["planned"])), [true, true], "{applied}");
}

#[tokio::test]
async fn a_secret_that_sam_copied_into_the_deployed_template_is_not_shown() {
    let aws = Aws::start().await;
    let api = API.replace("Name: {Type: String}", "Name: {Type: String, NoEcho: true}");
    aws.deploy("api", &api, &[("Arn", "arn:a"), ("Name", "hunter2-secret")]).await;
    let config = CHAIN.replace(", Name: {output: events.Name}", "");
    let api = api.replace("print(1", "print(2");
    let files = [("stackgate.yml", &*config), ("events.yaml", EVENTS), ("api.yaml", &api)];
    let project = Project::new(files).on(&aws);
    let plan = project.run("plan --out ../plan.json").await.ok().says("WebVersion");
    let shown = format!("{plan}{}", project.read("../plan.json"));
    assert!(!shown.contains("hunter2"), "{shown}");
    project.apply().await.ok();
}

#[tokio::test]
async fn an_import_in_a_part_that_cannot_be_read_is_not_taken_for_dropped() {
    let aws = Aws::start().await;
    let bucket = aws.make_bucket().await;
    let base = EVENTS.replace("!Ref Topic}", "!Ref Topic, Export: {Name: topic}}");
    let part = r#"{"Stored": {"Type": "AWS::SSM::Parameter",
        "Properties": {"Type": "String", "Value": {"Fn::ImportValue": "topic"}}}}"#;
    aws.put_object(&bucket, "part.json", part).await;
    let app = format!(
        "Resources:\n  Queue: {{Type: AWS::SQS::Queue, Properties: {{DelaySeconds: 1}}}}\n  \
         Fn::Transform: {{Name: AWS::Include, Parameters: {{Location: 's3://{bucket}/part.json'}}}}\n"
    );
    aws.deploy("base", &base, &[]).await;
    aws.deploy("app", &app, &[]).await;
    let config = "environments: {main: {macros: [remote-templates]}}\n\
                  components: {base: {template: base.yaml}, app: {template: app.yaml}}";
    let app = app.replace("DelaySeconds: 1", "DelaySeconds: 2");
    let project =
        Project::new([("stackgate.yml", config), ("base.yaml", EVENTS), ("app.yaml", &app)]);
    let plan = project.on(&aws).plan().await.exits(1);
    plan.says("while it is imported by `app`").says("may import, export or read more than is seen");
}
