//! What CloudFormation plans without complaint, and then fails to execute.

use super::compare::{Differs, compare};
use crate::catalog::{Schema, is_custom};
use crate::model::{Action, Entry, Problem};
use crate::template::{EvaluatedStack, Resource, StackInputs};

/// Names that are unique in an account and region. For these the failure is certain.
const UNIQUE_NAMES: [(&str, &str); 27] = [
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
    ("AWS::IAM::InstanceProfile", "InstanceProfileName"),
    ("AWS::IAM::ManagedPolicy", "ManagedPolicyName"),
    ("AWS::IAM::Role", "RoleName"),
    ("AWS::KinesisFirehose::DeliveryStream", "DeliveryStreamName"),
    ("AWS::Lambda::Function", "FunctionName"),
    ("AWS::OpenSearchService::Domain", "DomainName"),
    ("AWS::RDS::DBCluster", "DBClusterIdentifier"),
    ("AWS::RDS::DBClusterParameterGroup", "DBClusterParameterGroupName"),
    ("AWS::RDS::DBInstance", "DBInstanceIdentifier"),
    ("AWS::RDS::DBParameterGroup", "DBParameterGroupName"),
    ("AWS::Redshift::Cluster", "ClusterIdentifier"),
    ("AWS::S3::Bucket", "BucketName"),
    ("AWS::SNS::Topic", "TopicName"),
    ("AWS::SQS::Queue", "QueueName"),
    ("AWS::StepFunctions::StateMachine", "StateMachineName"),
];

/// Names that are unique only within a VPC, a cluster or a bus, and that no schema calls an identifier.
const SCOPED_NAMES: [(&str, &str); 3] = [
    ("AWS::EC2::SecurityGroup", "GroupName"),
    ("AWS::ECS::Service", "ServiceName"),
    ("AWS::Events::Rule", "Name"),
];

/// What CloudFormation would find only while executing, such as a custom-named resource that is
/// replaced under the same name: an error where it is certain, else a warning.
pub fn hazards(before: &StackInputs, after: &StackInputs, entries: &[Entry]) -> Vec<Problem> {
    let mut replaced = entries.iter().filter(|entry| entry.may(Action::Replace)).peekable();
    if replaced.peek().is_none() {
        return Vec::new();
    }
    let (before, after) = (before.evaluate(), after.evaluate());
    replaced.filter_map(|entry| hazard(&before, &after, entry)).collect()
}

fn hazard(before: &EvaluatedStack, after: &EvaluatedStack, entry: &Entry) -> Option<Problem> {
    let (was, is) = (before.resources.get(&entry.address)?, after.resources.get(&entry.address)?);
    let address = &entry.address;
    if is_custom(&entry.resource_type) {
        let token = is.properties.get("ServiceToken")?;
        let differs = compare(was.property("ServiceToken")?, &token.value, &|_| Differs::No);
        let message = format!(
            "CloudFormation cannot change the `ServiceToken` of `{address}`. Give the resource a new logical id."
        );
        return (differs == Differs::Yes)
            .then(|| Problem::warning(message).at(&is.file, token.line));
    }
    let (property, is_unique) = name_property(&entry.resource_type)?;
    if entry.attributes.contains(property) || !keeps(was, is, property) {
        return None;
    }
    let causes = Vec::from_iter(entry.forced_by.iter().map(String::as_str)).join("`, `");
    let cause = if causes.is_empty() { String::new() } else { format!(" (by `{causes}`)") };
    let name = is.property(property)?;
    let verb = if entry.certain { "is" } else { "may be" };
    let message = format!(
        "`{address}` {verb} replaced{cause} under the same name, `{name}`, and CloudFormation cannot \
         update a stack when a custom-named resource requires replacing. Change `{property}` too, or remove it."
    );
    let problem = if entry.certain && is_unique {
        Problem::error(message)
    } else {
        Problem::warning(message)
    };
    Some(problem.at(&is.file, is.properties.get(property)?.line))
}

fn keeps(before: &Resource, after: &Resource, property: &str) -> bool {
    let names = before.property(property).zip(after.property(property));
    names.is_some_and(|(was, is)| {
        is.text() != Some("") && compare(was, is, &|_| Differs::No) == Differs::No
    })
}

/// The property that names a resource, and whether a second one of that name is sure to be refused.
fn name_property(resource_type: &str) -> Option<(&'static str, bool)> {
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
