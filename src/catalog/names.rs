//! The properties that give a resource a name which no second resource can have.

use super::Schema;

/// Names that are unique within their [`NameScope`].
const UNIQUE_NAMES: [(&str, &str); 33] = [
    ("AWS::AutoScaling::AutoScalingGroup", "AutoScalingGroupName"),
    ("AWS::AutoScaling::LaunchConfiguration", "LaunchConfigurationName"),
    ("AWS::DynamoDB::GlobalTable", "TableName"),
    ("AWS::DynamoDB::Table", "TableName"),
    ("AWS::ECR::Repository", "RepositoryName"),
    ("AWS::EKS::Cluster", "Name"),
    ("AWS::ElastiCache::CacheCluster", "ClusterName"),
    ("AWS::ElastiCache::ReplicationGroup", "ReplicationGroupId"),
    ("AWS::ElasticLoadBalancing::LoadBalancer", "LoadBalancerName"),
    ("AWS::ElasticLoadBalancingV2::LoadBalancer", "Name"),
    ("AWS::ElasticLoadBalancingV2::TargetGroup", "Name"),
    ("AWS::Elasticsearch::Domain", "DomainName"),
    ("AWS::IAM::Group", "GroupName"),
    ("AWS::IAM::InstanceProfile", "InstanceProfileName"),
    ("AWS::IAM::ManagedPolicy", "ManagedPolicyName"),
    ("AWS::IAM::Role", "RoleName"),
    ("AWS::IAM::User", "UserName"),
    ("AWS::KMS::Alias", "AliasName"),
    ("AWS::Kinesis::Stream", "Name"),
    ("AWS::KinesisFirehose::DeliveryStream", "DeliveryStreamName"),
    ("AWS::Lambda::Function", "FunctionName"),
    ("AWS::Logs::LogGroup", "LogGroupName"),
    ("AWS::OpenSearchService::Domain", "DomainName"),
    ("AWS::RDS::DBCluster", "DBClusterIdentifier"),
    ("AWS::RDS::DBClusterParameterGroup", "DBClusterParameterGroupName"),
    ("AWS::RDS::DBInstance", "DBInstanceIdentifier"),
    ("AWS::RDS::DBParameterGroup", "DBParameterGroupName"),
    ("AWS::Redshift::Cluster", "ClusterIdentifier"),
    ("AWS::S3::Bucket", "BucketName"),
    ("AWS::SNS::Topic", "TopicName"),
    ("AWS::SQS::Queue", "QueueName"),
    ("AWS::SecretsManager::Secret", "Name"),
    ("AWS::StepFunctions::StateMachine", "StateMachineName"),
];

/// Names that are unique only within a VPC, a cluster or a bus, and that no schema calls an identifier.
const SCOPED_NAMES: [(&str, &str); 3] = [
    ("AWS::EC2::SecurityGroup", "GroupName"),
    ("AWS::ECS::Service", "ServiceName"),
    ("AWS::Events::Rule", "Name"),
];

/// How far a unique name reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NameScope {
    Region,
    Account,
    Everywhere,
}

impl NameScope {
    /// Returns the scope of a type's names.
    pub fn of(resource_type: &str) -> Self {
        match resource_type {
            "AWS::S3::Bucket" => Self::Everywhere,
            _ if resource_type.starts_with("AWS::IAM::") => Self::Account,
            _ => Self::Region,
        }
    }
}

/// The property that names a resource, and whether a second one of that name is sure to be refused.
pub fn name_property(resource_type: &str) -> Option<(&'static str, bool)> {
    let listed = |table: &[(&str, &'static str)]| {
        table.iter().find(|it| it.0 == resource_type).map(|it| it.1)
    };
    if let Some(property) = listed(&UNIQUE_NAMES) {
        return Some((property, true));
    }
    let from_schema = || {
        let schema = Schema::bundled(resource_type)
            .filter(|it| !it.deletes_first && it.identifier.len() == 1)?;
        schema.identifier.first().filter(|it| schema.create_only.contains(*it)).map(String::as_str)
    };
    Some((listed(&SCOPED_NAMES).or_else(from_schema)?, false))
}
