use super::{entries, summary};
use crate::catalog::Schemas;
use crate::forecast::{deletion, forecast, hazards};
use crate::impact::ImpactRule;
use crate::impact::tests::judged;
use crate::model::Fate;
use crate::template::tests::{hole, side};
use crate::template::{Given, Lookup, StackInputs};

fn one(resource_type: &str, rest: &str) -> StackInputs {
    side(&format!("Resources: {{R: {{Type: '{resource_type}', {rest}}}}}"))
}

#[test]
fn the_schema_decides_what_replaces() {
    for (resource_type, properties, expected) in [
        ("AWS::RDS::DBInstance", "DBInstanceClass: @", "update"),
        ("AWS::RDS::DBInstance", "DBName: @", "replace"),
        ("AWS::RDS::DBInstance", "Engine: @", "replace?"),
        ("AWS::RDS::DBCluster", "KmsKeyId: @", "replace"),
        ("AWS::DynamoDB::Table", "BillingMode: @", "update"),
        ("AWS::DynamoDB::Table", "TableName: @", "replace"),
        ("AWS::DynamoDB::Table", "KeySchema: [{AttributeName: @}]", "replace?"),
        ("AWS::S3::Bucket", "VersioningConfiguration: {Status: @}", "update"),
        ("AWS::S3::Bucket", "BucketName: @", "replace"),
        ("AWS::EC2::Instance", "ImageId: @", "replace"),
        ("AWS::EC2::Instance", "UserData: !Base64 @", "replace?"),
        ("AWS::EC2::SecurityGroup", "GroupDescription: @", "replace"),
        ("AWS::IAM::Role", "Description: @", "update"),
        ("AWS::IAM::Role", "Path: @", "replace"),
        ("AWS::Lambda::Function", "Code: {ZipFile: @}", "update"),
        ("AWS::Lambda::Function", "FunctionName: @", "replace"),
        ("AWS::MSK::Replicator", "ReplicationInfoList: [{TargetCompressionType: @}]", "replace"),
        (
            "AWS::MSK::Replicator",
            "ReplicationInfoList: [{TargetCompressionType: x, Other: @}]",
            "update",
        ),
        ("AWS::SNS::Topic", "NewProperty: @", "replace?"),
        ("AWS::New::Thing", "Size: @", "replace?"),
        ("Custom::Thing", "Size: @", "replace?"),
    ] {
        let with = |value| {
            one(resource_type, &format!("Properties: {{{}}}", properties.replace('@', value)))
        };
        let (name, _) = properties.split_once(':').unwrap();
        assert_eq!(
            summary(&with("a"), &with("b")),
            format!("{expected} R {name}"),
            "{resource_type} {properties}"
        );
    }
}

#[test]
fn what_counts_as_a_change() {
    for (case, before, after, expected) in [
        (
            "a create-only property at its default",
            "",
            "Properties: {FifoQueue: false}",
            "replace R FifoQueue",
        ),
        (
            "policies",
            "",
            "DeletionPolicy: Retain, UpdateReplacePolicy: Retain",
            "update R DeletionPolicy UpdateReplacePolicy",
        ),
        ("metadata", "Metadata: {a: 1}", "Metadata: {a: 2}", "update R Metadata"),
        ("DependsOn", "", "DependsOn: []", ""),
        ("quotes", "Properties: {DelaySeconds: 5}", "Properties: {DelaySeconds: '5'}", ""),
        ("no value", "", "Properties: {QueueName: !Ref 'AWS::NoValue'}", ""),
        (
            "an equal value",
            "Properties: {QueueName: app-a}",
            "Properties: {QueueName: !Sub '${AWS::StackName}-a'}",
            "",
        ),
        (
            "text that GetTemplate mangled",
            "Metadata: {'k?': !Base64 'caf? ?'}",
            "Metadata: {ké: !Base64 'café 🙂'}",
            "",
        ),
        ("text beside that", "Metadata: {a: 'caf?'}", "Metadata: {a: cafe}", "update R Metadata"),
        (
            "a number that YAML may bend",
            "Properties: {QueueName: 0755}",
            "Properties: {QueueName: '0755'}",
            "replace? R QueueName",
        ),
        (
            "an import that stays",
            "Properties: {QueueName: !ImportValue a}",
            "Properties: {QueueName: !ImportValue a}",
            "",
        ),
        (
            "another import",
            "Properties: {QueueName: !ImportValue a}",
            "Properties: {QueueName: !ImportValue b}",
            "replace? R QueueName",
        ),
    ] {
        assert_eq!(
            summary(&one("AWS::SQS::Queue", before), &one("AWS::SQS::Queue", after)),
            expected,
            "{case}"
        );
    }
}

const CHAIN: &str = "
Parameters: {Name: {Type: String, Default: a}, Label: {Type: String, Default: a}}
Resources:
  Topic: {Type: AWS::SNS::Topic, Properties: {TopicName: !Ref Name, DisplayName: !Ref Label}}
  Sub: {Type: AWS::SNS::Subscription, Properties: {TopicArn: !Ref Topic}}
  Note: {Type: AWS::SSM::Parameter, Properties: {Value: !Ref Sub}}
  Copy: {Type: AWS::SSM::Parameter, Properties: {Value: !GetAtt Topic.TopicName}}
  Again: {Type: AWS::SSM::Parameter, Properties: {Value: !Sub '${Copy.Value}'}}
";

#[test]
fn changes_spread_through_references() {
    let before = side(CHAIN);
    for (case, after, expected) in [
        (
            "a replacement",
            side(CHAIN).given("Name", "b"),
            "update? Again Value; update Copy Value; update Note Value; replace Sub TopicArn; replace Topic TopicName",
        ),
        (
            "a hole",
            side(CHAIN).given("Name", hole()),
            "update? Again Value; update? Copy Value; update? Note Value; replace? Sub TopicArn; replace? Topic TopicName",
        ),
        (
            "an update",
            side(CHAIN).given("Label", "b"),
            "update? Again Value; update? Copy Value; update Topic DisplayName",
        ),
    ] {
        assert_eq!(summary(&before, &after), expected, "{case}");
    }
}

#[test]
fn an_unknown_condition_keeps_both_branches() {
    let text = "
Parameters: {On: {Type: String}}
Conditions: {C: !Equals [!Ref On, 'y']}
Resources:
  Optional: {Type: AWS::SQS::Queue, Condition: C}
  Either: {Type: AWS::SQS::Queue, Properties: !If [C, {QueueName: a}, {DelaySeconds: 1}]}";
    let on = |value: Given| side(text).given("On", value);
    let either = "replace? Either DelaySeconds QueueName";
    assert_eq!(summary(&on("y".into()), &on(hole())), format!("{either}; delete? Optional"));
    assert_eq!(summary(&on("n".into()), &on(hole())), format!("{either}; create? Optional"));
    assert_eq!(summary(&on(Given::Kept), &on("y".into())), format!("{either}; create? Optional"));
    assert_eq!(
        summary(&on(Given::Kept), &on(hole())),
        format!("{either}; create/delete? Optional")
    );
    assert_eq!(summary(&on(Given::Kept), &on(Given::Kept)), "");
}

#[test]
fn lookups_move_as_cloudformation_reads_them() {
    let text = "
Parameters: {Image: {Type: 'AWS::SSM::Parameter::Value<String>', Default: /image}, Label: {Type: String, Default: a}}
Resources:
  Host: {Type: AWS::EC2::Instance, Properties: {ImageId: !Ref Image}}
  Topic: {Type: AWS::SNS::Topic, Properties: {TopicName: '{{resolve:ssm:/name}}', DisplayName: !Ref Label}}";
    let with = |image: &str, name: &str| {
        side(text)
            .finding(Lookup::Ssm("/image".into()), image)
            .finding(Lookup::Ssm("/name".into()), name)
    };
    assert_eq!(summary(&with("a", "a"), &with("b", "a")), "replace Host ImageId");
    assert_eq!(summary(&with("a", "a"), &with("a", "b")), "", "a dynamic reference alone");
    assert_eq!(
        summary(&with("a", "a"), &with("a", "b").given("Label", "b")),
        "replace? Topic DisplayName TopicName"
    );
    assert_eq!(summary(&side(text), &side(text)), "replace? Host ImageId", "offline");
}

#[test]
fn stack_tags_reach_every_resource_that_may_take_them() {
    let before = side(
        "Resources: {A: {Type: AWS::S3::Bucket}, B: {Type: AWS::SNS::Subscription}, C: {Type: Custom::X}}",
    );
    let after = StackInputs { tags: [("team".into(), "orders".into())].into(), ..before.clone() };
    assert_eq!(summary(&before, &after), "update A Tags; update? B Tags");
}

const PARENT: &str = "
Parameters: {Name: {Type: String, Default: a}, Team: {Type: String, Default: a}}
Resources:
  Child: {Type: AWS::CloudFormation::Stack, Properties: {Parameters: {Name: !Ref Name}}}
  Idle: {Type: AWS::CloudFormation::Stack, Properties: {Tags: [{Key: team, Value: !Ref Team}]}}
  Sub: {Type: AWS::SNS::Subscription, Properties: {TopicArn: !GetAtt Child.Outputs.Arn}}";
const CHILD: &str = "
Parameters: {Name: {Type: String, Default: a}}
Resources: {Topic: {Type: AWS::SNS::Topic, Properties: {TopicName: !Ref Name}}}
Outputs: {Arn: {Value: !Ref Topic}}";

#[test]
fn nested_stacks_are_forecast_with_their_parent() {
    let family = || side(PARENT).nesting("Child", CHILD).nesting("Idle", CHILD);
    assert_eq!(summary(&family(), &family()), "");
    assert_eq!(
        summary(&family(), &family().given("Name", "b")),
        "update Child Parameters Properties; replace Child/Topic TopicName; update? Idle Properties; replace Sub TopicArn"
    );
    assert_eq!(
        summary(&family(), &family().given("Team", "b")),
        "update? Child Properties; update Idle Properties Tags; update Idle/Topic Tags; replace? Sub TopicArn"
    );
}

#[test]
fn there_is_no_forecast_where_the_resources_cannot_be_listed() {
    let plain = side(CHAIN);
    let family = side(PARENT).nesting("Child", CHILD).nesting("Idle", CHILD);
    let transformed = side(&format!("Transform: AWS::Serverless-2016-10-31{CHAIN}"));
    for (case, before, after) in [
        ("a transform", &plain, &transformed),
        ("a deployed transform", &transformed, &plain),
        ("a macro", &plain, &one("A::B::C", "Properties: {A: !Transform {Name: Mine}}")),
        ("a module", &plain, &one("My::Own::Thing::MODULE", "")),
        ("a remote child", &plain, &side(PARENT)),
        ("a deployed child that was not read", &side(PARENT), &family),
    ] {
        let forecast = forecast(Some(before), after, &Schemas::default());
        assert!(forecast.entries.is_none() && !forecast.problems[0].is_error(), "{case}");
    }
    let removed = entries(&side(PARENT), &plain);
    assert!(removed.iter().any(|entry| entry.address == "Child" && entry.opaque));
}

#[test]
fn policies_decide_the_fate() {
    use Fate::*;
    for (resource_type, rest, deleted, replaced) in [
        ("AWS::RDS::DBInstance", "", Snapshotted, Deleted),
        (
            "AWS::RDS::DBInstance",
            "UpdateReplacePolicy: Snapshot, DeletionPolicy: Delete,",
            Deleted,
            Snapshotted,
        ),
        (
            "AWS::S3::Bucket",
            "UpdateReplacePolicy: Snapshot, DeletionPolicy: RetainExceptOnCreate,",
            Retained,
            Deleted,
        ),
        (
            "AWS::S3::Bucket",
            "UpdateReplacePolicy: Retain, DeletionPolicy: !If [Unknown, Retain, Delete],",
            Deleted,
            Retained,
        ),
    ] {
        let with = |name| {
            one(
                resource_type,
                &format!("{rest} Properties: {{DBName: {name}, BucketName: {name}}}"),
            )
        };
        assert_eq!(deletion(&with("a")).unwrap()[0].fate, Some(deleted), "{rest}");
        assert_eq!(entries(&with("a"), &with("b"))[0].fate, Some(replaced), "{rest}");
    }
    let kept = one("AWS::CloudFormation::Stack", "DeletionPolicy: Retain").nesting("R", CHILD);
    assert_eq!(deletion(&kept).unwrap()[1].fate, Some(Retained));
}

#[test]
fn a_new_type_under_the_same_logical_id_is_an_error() {
    let changed = forecast(
        Some(&one("AWS::SNS::Topic", "")),
        &one("AWS::SQS::Queue", ""),
        &Schemas::default(),
    );
    assert!(
        changed.problems[0].is_error()
            && changed.problems[0].message.contains("type is not permitted")
    );
}

#[test]
fn a_replacement_under_the_same_name_is_caught() {
    for (resource_type, properties, expected) in [
        ("AWS::IAM::Role", "RoleName: r, Path: @", Some("Error")),
        (
            "AWS::RDS::DBInstance",
            "DBInstanceIdentifier: !Sub '${AWS::StackName}', DBName: @",
            Some("Error"),
        ),
        ("AWS::DynamoDB::Table", "TableName: t, KeySchema: @", Some("Warning")),
        ("AWS::EC2::SecurityGroup", "GroupName: g, VpcId: @", Some("Warning")),
        ("Custom::Thing", "ServiceToken: @", Some("Warning")),
        ("AWS::IAM::Role", "RoleName: @, Path: @", None),
        ("AWS::IAM::Role", "Path: @", None),
        ("AWS::RDS::DBInstance", "DBInstanceIdentifier: d, MultiAZ: @", None),
        ("AWS::IAM::Role", "RoleName: r, Description: @", None),
        ("AWS::ECS::TaskDefinition", "Family: f, Cpu: @", None),
    ] {
        let with = |value| {
            one(resource_type, &format!("Properties: {{{}}}", properties.replace('@', value)))
        };
        let (before, after) = (with("a"), with("b"));
        let (entries, impacts) = judged(&before, &after, ImpactRule::default());
        let found = hazards(&before, &after, &entries, &impacts);
        let is_harmless = !found.iter().any(|it| it.message.contains("too, or remove it"));
        assert!(
            is_harmless || resource_type.contains("IAM") || resource_type.contains("EC2"),
            "{found:?}"
        );
        assert_eq!(
            found.first().map(|it| format!("{:?}", it.severity)).as_deref(),
            expected,
            "{properties}"
        );
    }
}
