//! `stackgate forecast`, against change sets that AWS recorded and that the emulator makes.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use testkit::aws::Aws;
use testkit::cli::{Project, Run};
use testkit::tools::test_data;

const TOPIC: &str = "\
Parameters:
  Name: {Type: String}
  Token: {Type: String, NoEcho: true, Default: first-secret}
Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties: {TopicName: !Ref Name, DisplayName: !Sub 'key ${Token}'}
  Sub:
    Type: AWS::SNS::Subscription
    Properties: {TopicArn: !Ref Topic, Protocol: sqs}
";
const UPDATE: &str = "forecast --before t.yaml --before-parameters old.json --after t.yaml";

fn topic() -> Project {
    Project::new([
        ("t.yaml", TOPIC),
        ("old.json", r#"[{"ParameterKey": "Name", "ParameterValue": "orders"}]"#),
        ("new.yaml", "Name: sales\nToken: second-secret\n"),
    ])
}

#[tokio::test]
async fn it_shows_values_and_bounds_but_no_secret() {
    let project = topic();
    let known = project.run(&format!("{UPDATE} --parameters new.yaml")).await.ok();
    insta::assert_snapshot!("known", known.stdout);
    let open = project.run(&format!("{UPDATE} --unknown Name")).await.ok();
    insta::assert_snapshot!("open", open.stdout);
    project.run(UPDATE).await.ok().says("No resource changes.");
}

#[tokio::test]
async fn its_json_is_the_documented_one() {
    let json = topic().run(&format!("{UPDATE} --unknown Name --format json")).await.ok().json();
    assert_eq!((&json["source"], &json["problems"]), (&json!("forecast"), &json!([])));
    assert_eq!(json["counts"], json!({"create": 0, "update": 0, "replace": 2, "delete": 0}));
    let entry = json!({
        "address": "Sub", "type": "AWS::SNS::Subscription", "action": "replace", "certain": false,
        "attributes": ["TopicArn"], "forced_by": ["TopicArn"], "fate": "deleted", "impact": "replacement",
    });
    assert_eq!(json["entries"][0], entry);
}

#[tokio::test]
async fn bad_input_is_named_and_fails() {
    let project = topic();
    project.write("extra.yaml", "Name: a\nSize: 3\n");
    let extra = project.run("forecast --after t.yaml --parameters extra.yaml").await;
    extra.ok().says("extra.yaml:2: Parameters: [Size] do not exist");
    project.write(
        "self.yaml",
        "Resources: {A: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: self.yaml}}}",
    );
    project.write("broken.yaml", "Resources:\n  A: [\n");
    for (arguments, says) in [
        ("--after t.yaml", "t.yaml:2: Parameters: [Name] must have values"),
        ("--after self.yaml", "`self.yaml` is nested in itself"),
        ("--after t.yaml --unknown Name --unknown Nmae", "`--unknown Nmae` names no parameter"),
        ("--after broken.yaml", "This is not valid YAML or JSON"),
        ("--after t.yaml --before absent.yaml", "absent.yaml: The file cannot be read"),
    ] {
        project.run(&format!("forecast {arguments}")).await.exits(1).says(says);
    }
}

#[tokio::test]
async fn local_children_are_followed_and_others_leave_the_counts_open() {
    let parent = "Resources: {Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: ../t.yaml, Parameters: {Name: a}}}}";
    let project = topic();
    project.write("stacks/local.yaml", parent);
    project.write("stacks/remote.yaml", parent.replace("..", "https://example.com"));
    project
        .run("forecast --after stacks/local.yaml")
        .await
        .ok()
        .says("+ Child/Topic")
        .says("3 to create");
    project
        .run("forecast --after stacks/remote.yaml")
        .await
        .ok()
        .says("? to create")
        .says("not at hand");
}

/// A resource, its action and its attributes.
type Change = (String, String, BTreeSet<String>);

fn text(value: &Value) -> String {
    value.as_str().expect("text").to_owned()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn changes(entries: &Value) -> BTreeSet<Change> {
    let change = |it: &Value| {
        (text(&it["address"]), text(&it["action"]), list(&it["attributes"]).map(text).collect())
    };
    list(entries).map(change).collect()
}

fn recorded(change: &Value) -> Change {
    let action = match (change["action"].as_str(), change["replacement"].as_str()) {
        (Some("Add"), _) => "create",
        (Some("Remove"), _) => "delete",
        (_, Some("False")) => "update",
        _ => "replace",
    };
    (
        text(&change["logical_id"]),
        action.to_owned(),
        list(&change["attributes"]).map(text).collect(),
    )
}

fn is_within(real: &Change, forecast: &BTreeSet<Change>) -> bool {
    forecast.iter().any(|(address, action, attributes)| {
        let as_bad = *action == real.1 || (action == "replace" && real.1 == "update");
        *address == real.0 && as_bad && attributes.is_superset(&real.2)
    })
}

async fn forecast_case(project: &Project, case: &Value) -> Run {
    let mut line = "forecast --format json --region us-east-1".to_owned();
    for (side, flag) in [("before", "before-parameters"), ("after", "parameters")] {
        if let Some(template) = case[side]["template"].as_str() {
            project.write(side, template);
            project.write(flag, case[side]["parameters"].to_string());
            line += &format!(" --{side} {side} --{flag} {flag}");
        }
    }
    project.run(&line).await
}

#[tokio::test]
#[ignore = "needs STACKGATE_TEST_DATA"]
async fn no_change_that_aws_recorded_is_missing_and_nearly_all_are_exact() {
    let folder = test_data("recorded/cases");
    let project = topic();
    let (mut cases, mut unlisted, mut plain, mut inexact) = (0, 0, 0, Vec::new());
    for file in fs::read_dir(folder).unwrap() {
        let case: Value = serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        let (id, json) = (text(&case["id"]), forecast_case(&project, &case).await.ok().json());
        let (real, forecast) = (
            list(&case["expected"]).map(recorded).collect::<BTreeSet<_>>(),
            changes(&json["entries"]),
        );
        let is_listed = json["source"] == "forecast";
        assert!(
            !is_listed || real.iter().all(|it| is_within(it, &forecast)),
            "{id}: {real:?} is not within {forecast:?}"
        );
        cases += 1;
        unlisted += usize::from(!is_listed);
        if case["needs"] == json!([]) {
            plain += 1;
            inexact.extend((!is_listed || real != forecast).then_some(id));
        }
    }
    println!(
        "{cases} cases, {unlisted} without a forecast; {} of {plain} exact",
        plain - inexact.len()
    );
    assert!(plain > 0 && inexact.len() * 100 <= plain * 3, "{inexact:?}");
}

const SERVICES: &str = "
Parameters: {Suffix: {Type: String, Default: one}}
Resources:
  Vpc: {Type: AWS::EC2::VPC, Properties: {CidrBlock: 10.0.0.0/16}}
  Subnet: {Type: AWS::EC2::Subnet, Properties: {VpcId: !Ref Vpc, CidrBlock: 10.0.1.0/24}}
  Group: {Type: AWS::EC2::SecurityGroup, Properties: {VpcId: !Ref Vpc, GroupDescription: orders}}
  Database:
    Type: AWS::RDS::DBInstance
    Properties: {Engine: postgres, DBName: shop, DBInstanceClass: db.t3.micro, AllocatedStorage: '20', MasterUsername: app, MasterUserPassword: not-a-password}
  Table:
    Type: AWS::DynamoDB::Table
    Properties:
      TableName: !Sub table-${Suffix}
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}]
  Bucket:
    Type: AWS::S3::Bucket
    Properties: {BucketName: !Sub 'files-${AWS::AccountId}'}
  Role:
    Type: AWS::IAM::Role
    Properties:
      Path: /old/
      MaxSessionDuration: 3600
      AssumeRolePolicyDocument: {Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]}
  Function:
    Type: AWS::Lambda::Function
    Properties:
      FunctionName: worker
      Role: !GetAtt Role.Arn
      Runtime: python3.12
      Handler: index.run
      Timeout: 5
      Code: {ZipFile: 'def run(event, context): pass'}
      Environment: {Variables: {TABLE: !Ref Table, BUCKET: !Ref Bucket, HOST: !GetAtt Database.Endpoint.Address}}
";

/// The emulator has no rules for EC2 and S3, and takes any edit there as a possible replacement. So
/// only edits that do replace are compared for those.
#[tokio::test]
async fn the_emulators_change_sets_equal_the_forecast() {
    let aws = Aws::start().await;
    aws.use_emulator_entries();
    aws.deploy("shop", SERVICES, &[]).await;
    let config = "version: 1\ncomponents: {shop: {template: new.yaml}}";
    let project = Project::new([("stackgate.yml", config), ("old.yaml", SERVICES)]).on(&aws);
    let mut replaced = BTreeSet::new();
    for (from, to) in [
        ("10.0.0.0/16", "10.0.0.0/17"),
        ("GroupDescription: orders", "GroupDescription: sales"),
        ("DBName: shop", "DBName: store"),
        ("db.t3.micro", "db.t3.large"),
        ("Engine: postgres", "Engine: mysql"),
        ("Default: one", "Default: two"),
        ("AttributeName: pk", "AttributeName: id"),
        ("files-", "blobs-"),
        ("/old/", "/new/"),
        ("3600", "7200"),
        ("worker", "runner"),
        ("Timeout: 5", "Timeout: 9"),
    ] {
        project.write("new.yaml", SERVICES.replace(from, to));
        let real = project.plan().await.ok().member("shop");
        let forecast = project
            .run("forecast --before old.yaml --after new.yaml --format json")
            .await
            .ok()
            .json();
        let found = changes(&real["entries"]);
        assert!(real["source"] == "change-set" && !found.is_empty(), "{to}: {real}");
        assert_eq!(changes(&forecast["entries"]), found, "{to}");
        replaced.extend(found.into_iter().filter(|it| it.1 == "replace").map(|it| it.0));
    }
    assert_eq!(replaced.len(), 8, "every resource is replaced by some edit: {replaced:?}");
}

#[tokio::test]
#[ignore = "needs STACKGATE_TEST_DATA"]
async fn seven_real_stacks_are_wired_by_their_imports_alone() {
    let folder = test_data("templates/widdix");
    let stacks = [
        ("alert", "operations/alert.yaml", "", ""),
        (
            "app",
            "fargate/service-cluster-alb.yaml",
            "ParentVPCStack: vpc, ParentClusterStack: cluster, ParentClientStack1: client, ParentAlertStack: alert",
            "alert client cluster vpc",
        ),
        ("client", "state/client-sg.yaml", "ParentVPCStack: vpc", "vpc"),
        (
            "cluster",
            "fargate/cluster.yaml",
            "ParentVPCStack: vpc, ParentAlertStack: alert",
            "alert vpc",
        ),
        (
            "db",
            "state/rds-postgres.yaml",
            "ParentVPCStack: vpc, ParentClientStack: client, ParentKmsKeyStack: key, ParentAlertStack: alert, EngineVersion: 13.10",
            "alert client key vpc",
        ),
        ("key", "security/kms-key.yaml", "ParentAlertStack: alert", "alert"),
        ("vpc", "vpc/vpc-2azs.yaml", "", ""),
    ];
    let project =
        Project::new(stacks.map(|(_, path, ..)| (path, fs::read(folder.join(path)).unwrap())));
    let components = stacks.map(|(name, path, parameters, _)| {
        format!("  {name}: {{template: {path}, parameters: {{{parameters}}}}}\n")
    });
    project.write("stackgate.yml", format!("version: 1\ncomponents:\n{}", components.concat()));
    let check = project.run("check --format json").await.ok();
    for (name, _, _, upstreams) in stacks {
        let member = check.member(name);
        assert_eq!(
            Vec::from_iter(list(&member["depends_on"]).map(text)).join(" "),
            upstreams,
            "{name}"
        );
        assert!(list(&member["edges"]).all(|edge| edge["kind"] == "import"), "{member}");
    }
}

#[tokio::test]
#[ignore = "needs STACKGATE_TEST_DATA"]
async fn real_edits_need_the_flag_only_where_they_can_hurt() {
    let (project, mut mild, mut flagged) = (topic(), 0, Vec::new());
    for edit in fs::read_dir(test_data("edits"))
        .unwrap()
        .map(|it| it.unwrap().path())
        .filter(|it| it.is_dir())
    {
        let mut command = project.command(testkit::tools::stackgate());
        let line = "forecast --region us-east-1 --format json --on-replace protect --before before.yaml \
                    --before-parameters before-parameters.json --after after.yaml --parameters after-parameters.json";
        let json = Run::of(command.current_dir(&edit).args(line.split_whitespace())).await.json();
        let is_sure = |it: &&Value| {
            it["certain"] == true && ["replace", "delete"].contains(&&*text(&it["action"]))
        };
        for entry in list(&json["entries"]).filter(is_sure) {
            let is_stateful =
                ["AWS::EC2::Instance", "AWS::S3::Bucket"].contains(&&*text(&entry["type"]));
            let is_flagged = list(&json["destructive"]).any(|it| *it == entry["address"]);
            assert!(is_flagged || !is_stateful || entry["fate"] == "retained", "{edit:?}: {entry}");
        }
        if list(&json["entries"]).count() > 0 && !list(&json["entries"]).any(|it| is_sure(&it)) {
            mild += 1;
            flagged.extend(list(&json["destructive"]).next().map(|it| (edit, it.clone())));
        }
    }
    assert!(mild >= 44 && flagged.len() <= 3, "of {mild}: {flagged:#?}");
}

#[tokio::test]
#[ignore = "needs STACKGATE_TEST_DATA"]
async fn everyday_edits_of_real_templates_need_no_flag_and_say_what_happens() {
    for (path, old, new, happens) in [
        (
            "fargate/service-cluster-alb.yaml",
            "widdix/hello:v1",
            "widdix/hello:v2",
            "Rolls the tasks of Service",
        ),
        ("ecs/cluster.yaml", "ami-0", "ami-1", "Rolls the instances of AutoScalingGroup"),
    ] {
        let before = fs::read_to_string(test_data("templates/widdix").join(path)).unwrap();
        let values = "ParentVPCStack=vpc\nParentClusterStack=cluster".to_owned();
        let project = Project::new([
            ("after", before.replace(old, new)),
            ("before", before),
            ("values", values),
        ]);
        let line = "forecast --region us-east-1 --on-replace protect --before before --after after \
                    --before-parameters values --parameters values";
        let said = project.run(line).await.ok().stdout;
        assert!(said.contains(happens) && !said.contains("--destructive"), "{path}: {said}");
    }
}
