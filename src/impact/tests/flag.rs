//! Each kind of change, with its impact and whether it needs the flag under each rule.

use super::*;
use crate::config::Version;
use crate::impact::stack_protections_removed;
use crate::model::StackSettings;

fn it(resource_type: &str, rest: &str) -> String {
    format!("It: {{Type: {resource_type}, {rest}}}")
}

fn removed(resource_type: &str, rest: &str) -> String {
    format!("«{}¦»", it(resource_type, rest))
}

fn group(policy: &str) -> String {
    format!(
        "It:
    Type: AWS::AutoScaling::AutoScalingGroup
    UpdatePolicy: {policy}
    Properties: {{LaunchTemplate: {{LaunchTemplateId: !Ref Lt, Version: !GetAtt Lt.LatestVersionNumber}}}}
  Lt: {{Type: AWS::EC2::LaunchTemplate, Properties: {{LaunchTemplateData: {{ImageId: «a¦b»}}}}}}
  Policy: {{Type: AWS::AutoScaling::ScalingPolicy, Properties: {{AutoScalingGroupName: !Ref It}}}}"
    )
}

#[test]
fn parts_of_a_resource_and_its_readers_are_judged_on_their_own() {
    let replicas = |second: &str| {
        let first = "{Region: a, DeletionProtectionEnabled: true}";
        it("AWS::DynamoDB::GlobalTable", &format!("Properties: {{Replicas: [{first}{second}]}}"))
    };
    let streaming = |properties: &str| {
        let mapping = "{Type: AWS::Lambda::EventSourceMapping, Properties: {EventSourceArn: !GetAtt It.StreamArn}}";
        format!(
            "{}\n  Reader: {mapping}",
            it("AWS::DynamoDB::Table", &format!("Properties: {{{properties}}}"))
        )
    };
    let version = |of: &str| {
        format!(
            "FunctionVersion«A1¦B2»: {{Type: AWS::Lambda::Version, Properties: {{FunctionName: {of}}}}}"
        )
    };
    for (resources, expected) in [
        (replicas("«, {Region: b}¦»"), "It data-loss!"),
        (replicas("«¦, {Region: b}»"), "It change"),
        (replicas(", {Region: b, DeletionProtectionEnabled: «true¦false»}"), "It change!"),
        (replicas(", {Region: b, DeletionProtectionEnabled: «false¦true»}"), "It change"),
        (streaming("TableClass: «a¦b»"), "It change; Reader echo"),
        (
            streaming("StreamSpecification: {StreamViewType: «a¦b»}"),
            "It change; Reader replacement!",
        ),
        (version("one"), "FunctionVersionA1 routine; FunctionVersionB2 routine"),
        (version("«one¦two»"), "FunctionVersionA1 removal; FunctionVersionB2 change"),
        (it("AWS::EC2::Instance", "Properties: {InstanceType: «t2¦t3».micro}"), "It interruption"),
    ] {
        assert_eq!(edited(&resources, rule(OnReplace::Protect)), expected, "{resources}");
    }
}

#[test]
fn each_rule_asks_for_what_it_says() {
    let database =
        |properties: &str| it("AWS::RDS::DBInstance", &format!("Properties: {{{properties}}}"));
    let table =
        |properties: &str| it("AWS::DynamoDB::Table", &format!("Properties: {{{properties}}}"));
    let domain = |policy| {
        it(
            "AWS::OpenSearchService::Domain",
            &format!("UpdatePolicy: {policy}, Properties: {{EngineVersion: «a¦b»}}"),
        )
    };
    let balancer = "Properties: {LoadBalancerAttributes: [{Key: a, Value: b}, {Key: deletion_protection.enabled, Value: «true¦false»}]}";
    let keyed = "AttributeDefinitions: [{AttributeName: id, AttributeType: «S¦N»}]";
    let indexed = "AttributeDefinitions: [«¦{AttributeName: by, AttributeType: N}, »{AttributeName: id, AttributeType: S}]";
    // The impact under `protect`, and the rules that ask: protect, block, allow and snapshot-first
    // of version 1, in capitals for version 2.
    for (case, resources, impact, asking) in [
        (
            "a queue's delay",
            it("AWS::SQS::Queue", "Properties: {DelaySeconds: «1¦2»}"),
            "change",
            "",
        ),
        (
            "a task definition",
            it("AWS::ECS::TaskDefinition", "Properties: {Cpu: «1¦2»}"),
            "routine",
            "bB",
        ),
        (
            "a renamed topic",
            it("AWS::SNS::Topic", "Properties: {TopicName: «a¦b»}"),
            "replacement",
            "pbPB",
        ),
        ("a rolled group", group("{AutoScalingRollingUpdate: {}}"), "interruption", "bB"),
        ("a group that is left running", group("{}"), "change", "bB"),
        (
            "a replaced group",
            group("{AutoScalingReplacingUpdate: {WillReplace: True}}"),
            "replacement",
            "pbPB",
        ),
        (
            "an instance's image",
            it("AWS::EC2::Instance", "Properties: {ImageId: «a¦b»}"),
            "data-loss",
            "pbsPBS",
        ),
        ("longer backups", database("BackupRetentionPeriod: «7¦14»"), "change", "bB"),
        ("another engine", database("Engine: «mysql¦postgres»"), "data-loss", "pbPB"),
        (
            "longer backups and a new name",
            database("BackupRetentionPeriod: «7¦14», DBInstanceIdentifier: «a¦b»"),
            "data-loss",
            "pbPB",
        ),
        (
            "a key schema",
            table("KeySchema: [{AttributeName: «a¦b», KeyType: HASH}]"),
            "data-loss",
            "pbPB",
        ),
        ("a key's type", table(keyed), "data-loss", "pbPB"),
        ("one more attribute", table(indexed), "change", ""),
        ("an engine with no upgrade policy", domain("{}"), "data-loss", "pbsPBS"),
        ("an engine with one", domain("{EnableVersionUpgrade: true}"), "change", ""),
        (
            "a custom resource",
            it("Custom::Ledger", "Properties: {Size: «1¦2»}"),
            "data-loss",
            "pbPBS",
        ),
        ("a removed role", removed("AWS::IAM::Role", ""), "removal", ""),
        ("a removed bucket", removed("AWS::S3::Bucket", ""), "data-loss", "pbasPBAS"),
        ("a retained bucket", removed("AWS::S3::Bucket", "DeletionPolicy: Retain"), "removal", ""),
        ("a removed unknown type", removed("Acme::Orders::Ledger", ""), "data-loss", "pPBAS"),
        ("a lost Retain", it("AWS::S3::Bucket", "«DeletionPolicy: Retain¦»"), "change", "pPBAS"),
        (
            "Retain to Snapshot",
            it("AWS::EC2::Volume", "UpdateReplacePolicy: «Retain¦Snapshot»"),
            "change",
            "pPBAS",
        ),
        ("a gained Retain", it("AWS::S3::Bucket", "«¦DeletionPolicy: Retain»"), "change", ""),
        ("deletion protection off", table("«DeletionProtectionEnabled: true¦»"), "change", "pPBAS"),
        ("deletion protection on", table("DeletionProtectionEnabled: «false¦true»"), "change", ""),
        (
            "the same in a list",
            it("AWS::ElasticLoadBalancingV2::LoadBalancer", balancer),
            "change",
            "pPBAS",
        ),
    ] {
        let modes = [
            ('p', OnReplace::Protect),
            ('b', OnReplace::Block),
            ('a', OnReplace::Allow),
            ('s', OnReplace::SnapshotFirst),
        ];
        let mut asked = String::new();
        for (version, (letter, mode)) in itertools::iproduct!([Version::One, Version::Two], modes) {
            let summary = edited(&resources, ImpactRule { version, ..rule(mode) });
            assert!(
                letter != 'p' || summary.starts_with(&format!("It {impact}")),
                "{case}: {summary}"
            );
            let letter = if version == Version::Two { letter.to_ascii_uppercase() } else { letter };
            asked.extend(summary.contains('!').then_some(letter));
        }
        assert_eq!(asked, asking, "{case}");
    }
}

#[test]
fn only_protect_believes_the_documentation_and_then_its_readers_are_echoes() {
    let rolled = group("{AutoScalingRollingUpdate: {}}");
    assert_eq!(
        edited(&rolled, rule(OnReplace::Protect)),
        "It interruption; Lt change; Policy echo"
    );
    assert_eq!(
        edited(&rolled, rule(OnReplace::Block)),
        "It replacement!; Lt change; Policy replacement!"
    );
}

#[test]
fn an_environment_adds_stateful_types_and_free_ones() {
    let stateful = ["aws::ssm::parameter".to_owned(), "aws::ecs::*".to_owned()].into();
    let replace_freely = ["AWS::SQS::Queue".to_owned()].into();
    let rule = ImpactRule { stateful, replace_freely, ..rule(OnReplace::Protect) };
    for (resources, expected) in [
        (removed("AWS::SSM::Parameter", ""), "It data-loss!"),
        (it("AWS::ECS::TaskDefinition", "Properties: {Cpu: «1¦2»}"), "It data-loss!"),
        (it("AWS::SQS::Queue", "Properties: {QueueName: «a¦b»}"), "It routine"),
        (removed("AWS::SQS::Queue", ""), "It data-loss!"),
    ] {
        assert_eq!(edited(&resources, rule.clone()), expected, "{resources}");
    }
}

#[test]
fn a_hashed_logical_id_is_routine_only_for_the_types_that_have_one() {
    for (resource_type, expected) in [
        ("AWS::Lambda::Version", "FnVersion1a routine; FnVersion2b routine"),
        ("AWS::S3::Bucket", "FnVersion1a data-loss!; FnVersion2b change"),
    ] {
        let resources = format!("FnVersion«1a¦2b»: {{Type: {resource_type}}}");
        assert_eq!(edited(&resources, rule(OnReplace::Block)), expected);
    }
}

#[test]
fn a_custom_resource_of_the_cdk_is_known_while_its_provider_stays() {
    let resources = |code: &str, token: &str| {
        format!(
            "It: {{Type: Custom::AWSCDKCfnJson, Properties: {{ServiceToken: {token}, Value: «1¦2»}}}}
  Provider: {{Type: AWS::Lambda::Function, Properties: {{Code: {{ZipFile: {code}}}}}}}"
        )
    };
    for (code, token, expected) in [
        ("a", "!GetAtt Provider.Arn", "It change"),
        ("«a¦b»", "!GetAtt Provider.Arn", "It data-loss!; Provider change"),
        ("a", "'arn:aws:lambda:elsewhere'", "It data-loss!"),
    ] {
        assert_eq!(edited(&resources(code, token), rule(OnReplace::Protect)), expected);
    }
}

#[test]
fn a_stack_policy_is_weakened_unless_it_surely_is_not() {
    let [all, one, deny] =
        [("Allow", "*"), ("Allow", "LogicalResourceId/A"), ("Deny", "LogicalResourceId/Db")].map(
            |(effect, on)| {
                format!(r#"{{"Effect": "{effect}", "Action": "Update:*", "Resource": "{on}"}}"#)
            },
        );
    let settings = |statements: &[&String]| StackSettings {
        stack_policy: (!statements.is_empty())
            .then(|| format!(r#"{{"Statement": [{}]}}"#, statements.iter().join(","))),
        ..StackSettings::default()
    };
    for (case, was, is, weakened) in [
        ("the first policy", &[][..], &[&one][..], false),
        ("one more denial", &[&all], &[&deny, &all], false),
        ("less is allowed", &[&all], &[&one], false),
        ("a denial goes", &[&all, &deny], &[&all], true),
        ("more is allowed", &[&one], &[&all], true),
    ] {
        let removed = stack_protections_removed(&settings(was), &settings(is));
        assert_eq!(!removed.is_empty(), weakened, "{case}");
    }
}
