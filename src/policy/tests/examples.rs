//! The rules in `examples/policies/`.

use super::*;
use crate::model::{Action, Fate};

const ENCRYPTED: &str = include_str!("../../../examples/policies/encrypted-databases.guard");
const KEEP_DATA: &str = include_str!("../../../examples/policies/keep-data-in-prod.guard");
const OWNER_TAG: &str = include_str!("../../../examples/policies/owner-tag.guard");

#[test]
fn the_rules_on_resources_stop_what_they_name_and_nothing_else() {
    let statement = |fields: &str| format!("PolicyDocument: {{Statement: [{{{fields}}}]}}");
    let open = |fields: &str| format!("SecurityGroupIngress: [{{CidrIp: 0.0.0.0/0, {fields}}}]");
    let blocked = |last: &str| {
        let three = "BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: 'true'";
        format!("PublicAccessBlockConfiguration: {{{three}, RestrictPublicBuckets: {last}}}")
    };
    let all = [NO_PUBLIC_BUCKETS, NO_OPEN_PORTS, ENCRYPTED].join("\n");
    for (resource_type, properties, fails) in [
        ("SNS::Topic", String::new(), false),
        ("S3::Bucket", String::new(), false),
        ("S3::Bucket", "AccessControl: Private".into(), false),
        ("S3::Bucket", "AccessControl: PublicRead".into(), true),
        ("S3::Bucket", blocked("true"), false),
        ("S3::Bucket", blocked("'false'"), true),
        ("S3::BucketPolicy", statement("Effect: Allow, Principal: '*'"), true),
        ("S3::BucketPolicy", statement("Effect: Allow, Principal: {AWS: [a, '*']}"), true),
        (
            "S3::BucketPolicy",
            "PolicyDocument: {Statement: {Effect: Allow, Principal: '*'}}".into(),
            true,
        ),
        ("S3::BucketPolicy", statement("Effect: Allow, Principal: {AWS: !GetAtt Role.Arn}"), false),
        ("S3::BucketPolicy", statement("Effect: Deny, Principal: '*'"), false),
        ("EC2::SecurityGroup", "GroupDescription: none".into(), false),
        ("EC2::SecurityGroup", open("IpProtocol: tcp, FromPort: 443, ToPort: 443"), false),
        ("EC2::SecurityGroup", open("IpProtocol: tcp, FromPort: '22', ToPort: '22'"), true),
        ("EC2::SecurityGroup", open("IpProtocol: TCP, FromPort: 22, ToPort: 22"), true),
        ("EC2::SecurityGroup", open("IpProtocol: 6, FromPort: 1024, ToPort: 65535"), true),
        ("EC2::SecurityGroupIngress", "CidrIpv6: '::/0', IpProtocol: -1".into(), true),
        ("EC2::SecurityGroupIngress", "CidrIp: 10.0.0.0/8, IpProtocol: -1".into(), false),
        ("RDS::DBInstance", "Engine: postgres".into(), true),
        ("RDS::DBInstance", "DBClusterIdentifier: !Ref Cluster".into(), false),
        ("RDS::DBCluster", "DBClusterIdentifier: main".into(), true),
        ("RDS::DBCluster", "StorageEncrypted: true".into(), false),
    ] {
        let verdict = Change::to(one(&format!("AWS::{resource_type}"), &properties)).verdict(&all);
        assert_eq!(
            verdict,
            if fails { "Violation It" } else { "" },
            "{resource_type} {properties}"
        );
    }
    assert_eq!(Change::to(side("Resources: {}")).verdict(&all), "");
}

#[test]
fn the_rules_on_the_plan_read_its_tags_and_entries() {
    let tags = [("team".to_owned(), "orders".to_owned())].into();
    assert_eq!(Change::to(StackInputs { tags, ..bucket("") }).verdict(OWNER_TAG), "");
    assert_eq!(Change::to(bucket("")).verdict(OWNER_TAG), "Violation");
    for (resource_type, action, fate, expected) in [
        ("AWS::DynamoDB::Table", Action::Delete, Some(Fate::Deleted), "Violation Old"),
        ("AWS::DynamoDB::Table", Action::Replace, Some(Fate::Deleted), "Violation Old"),
        ("Custom::Ledger", Action::Delete, None, "Violation Old"),
        ("AWS::DynamoDB::Table", Action::Delete, Some(Fate::Retained), ""),
        ("AWS::DynamoDB::Table", Action::Update, None, ""),
        ("AWS::IAM::Role", Action::Delete, Some(Fate::Deleted), ""),
    ] {
        let entries = vec![Entry { fate, ..Entry::new("Old", resource_type, action) }];
        let change = Change { entries, ..Change::to(bucket("")) };
        assert_eq!(change.verdict(KEEP_DATA), expected, "{resource_type} {action}");
    }
}
