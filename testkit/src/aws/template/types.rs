//! What AWS's resource schemas say of the types that the tests use. Any other type updates in place.

use serde_json::Value;

use crate::aws::wire::Loose;

pub const NESTED_STACK: &str = "AWS::CloudFormation::Stack";

/// The type, whether it takes tags, and its create-only properties; `?` marks a conditional one.
const TYPES: &[(&str, bool, &str)] = &[
    (
        "AWS::CertificateManager::Certificate",
        true,
        "DomainName SubjectAlternativeNames ValidationMethod",
    ),
    (NESTED_STACK, true, ""),
    ("AWS::CloudWatch::Alarm", true, "AlarmName"),
    ("AWS::DynamoDB::Table", true, "TableName KeySchema?"),
    (
        "AWS::EC2::Instance",
        true,
        "ImageId KeyName SubnetId AvailabilityZone InstanceType? UserData?",
    ),
    ("AWS::EC2::SecurityGroup", true, "GroupDescription GroupName VpcId"),
    ("AWS::EC2::Subnet", true, "VpcId CidrBlock AvailabilityZone"),
    ("AWS::EC2::VPC", true, "CidrBlock InstanceTenancy?"),
    ("AWS::ECR::Repository", true, "RepositoryName"),
    (
        "AWS::ECS::TaskDefinition",
        true,
        "Family ContainerDefinitions Cpu Memory NetworkMode TaskRoleArn",
    ),
    ("AWS::IAM::ManagedPolicy", false, "ManagedPolicyName Description Path"),
    ("AWS::IAM::Role", true, "RoleName Path"),
    ("AWS::Kinesis::Stream", true, "Name"),
    ("AWS::Lambda::EventSourceMapping", true, "EventSourceArn StartingPosition"),
    ("AWS::Lambda::Function", true, "FunctionName PackageType"),
    ("AWS::Lambda::Permission", false, "Action FunctionName Principal SourceAccount SourceArn"),
    ("AWS::Logs::LogGroup", true, "LogGroupName"),
    (
        "AWS::RDS::DBCluster",
        true,
        "DBClusterIdentifier DatabaseName StorageEncrypted KmsKeyId Engine?",
    ),
    (
        "AWS::RDS::DBInstance",
        true,
        "DBInstanceIdentifier DBName MasterUsername StorageEncrypted KmsKeyId Engine?",
    ),
    ("AWS::S3::Bucket", true, "BucketName"),
    ("AWS::S3::BucketPolicy", false, "Bucket"),
    ("AWS::SecretsManager::Secret", true, "Name"),
    ("AWS::SNS::Subscription", false, "Endpoint Protocol TopicArn"),
    ("AWS::SNS::Topic", true, "TopicName FifoTopic"),
    ("AWS::SQS::Queue", true, "QueueName FifoQueue"),
    ("AWS::SSM::Parameter", true, "Name"),
];

pub fn recreation(kind: &str, property: &str) -> &'static str {
    let row = TYPES.iter().find(|row| row.0 == kind);
    let mut listed = row.into_iter().flat_map(|row| row.2.split(' '));
    match listed
        .find_map(|name| name.strip_prefix(property).filter(|mark| matches!(*mark, "" | "?")))
    {
        Some("") => "Always",
        Some(_) => "Conditionally",
        None if kind.starts_with("Custom::") => "Conditionally",
        None => "Never",
    }
}

pub fn takes_tags(kind: &str) -> bool {
    TYPES.iter().any(|row| row.0 == kind && row.1)
}

pub fn capability(resource: &Value) -> Option<&'static str> {
    let kind = resource.text("Type").strip_prefix("AWS::IAM::")?;
    let named = kind != "Policy" && resource["Properties"].get(format!("{kind}Name")).is_some();
    let listed =
        "AccessKey Group InstanceProfile ManagedPolicy Policy Role User UserToGroupAddition";
    let needed = listed.split(' ').any(|listed| listed == kind);
    needed.then_some(if named { "CAPABILITY_NAMED_IAM" } else { "CAPABILITY_IAM" })
}
