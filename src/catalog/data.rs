//! Which types hold data, and how a copy of it can be kept.

const SNAPSHOT_POLICY: [&str; 8] = [
    "AWS::DocDB::DBCluster",
    "AWS::EC2::Volume",
    "AWS::ElastiCache::CacheCluster",
    "AWS::ElastiCache::ReplicationGroup",
    "AWS::Neptune::DBCluster",
    "AWS::RDS::DBCluster",
    "AWS::RDS::DBInstance",
    "AWS::Redshift::Cluster",
];

/// The stateful types that cannot have a snapshot: those that cfn-lint calls stateful, and more.
const OTHER_STATEFUL: &[&str] = &[
    "AWS::APS::Workspace",
    "AWS::AmazonMQ::Broker",
    "AWS::Backup::BackupVault",
    "AWS::Backup::LogicallyAirGappedBackupVault",
    "AWS::Cassandra::Keyspace",
    "AWS::Cassandra::Table",
    "AWS::CloudFormation::Stack",
    "AWS::CloudTrail::EventDataStore",
    "AWS::CodeArtifact::Domain",
    "AWS::CodeArtifact::Repository",
    "AWS::CodeCommit::Repository",
    "AWS::Cognito::IdentityPool",
    "AWS::Cognito::UserPool",
    "AWS::DSQL::Cluster",
    "AWS::DirectoryService::MicrosoftAD",
    "AWS::DirectoryService::SimpleAD",
    "AWS::DocDB::DBInstance",
    "AWS::DocDBElastic::Cluster",
    "AWS::DynamoDB::GlobalTable",
    "AWS::ECR::PublicRepository",
    "AWS::ECR::Repository",
    "AWS::EFS::FileSystem",
    "AWS::EMR::Cluster",
    "AWS::ElastiCache::ServerlessCache",
    "AWS::Elasticsearch::Domain",
    "AWS::Events::Archive",
    "AWS::FSx::FileSystem",
    "AWS::FSx::Volume",
    "AWS::KMS::Key",
    "AWS::KMS::ReplicaKey",
    "AWS::Kinesis::Stream",
    "AWS::KinesisVideo::Stream",
    "AWS::Lightsail::Bucket",
    "AWS::Lightsail::Database",
    "AWS::Lightsail::Disk",
    "AWS::Logs::LogGroup",
    "AWS::MSK::Cluster",
    "AWS::MSK::ServerlessCluster",
    "AWS::MemoryDB::Cluster",
    "AWS::Neptune::DBInstance",
    "AWS::NeptuneGraph::Graph",
    "AWS::OpenSearchServerless::Collection",
    "AWS::OpenSearchService::Domain",
    "AWS::Organizations::Account",
    "AWS::QLDB::Ledger",
    "AWS::RDS::GlobalCluster",
    "AWS::RedshiftServerless::Namespace",
    "AWS::Route53::HostedZone",
    "AWS::S3::Bucket",
    "AWS::S3Express::DirectoryBucket",
    "AWS::S3Tables::Table",
    "AWS::S3Tables::TableBucket",
    "AWS::S3Vectors::Index",
    "AWS::S3Vectors::VectorBucket",
    "AWS::SDB::Domain",
    "AWS::SQS::Queue",
    "AWS::SecretsManager::Secret",
    "AWS::Serverless::Application",
    "AWS::Serverless::SimpleTable",
    "AWS::Timestream::Database",
    "AWS::Timestream::InfluxDBInstance",
    "AWS::Timestream::Table",
];

/// A kind of snapshot that stackgate can take itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SnapshotKind {
    DbInstance,
    DbCluster,
    Table,
}

impl SnapshotKind {
    /// The snapshot that stackgate can take of a resource of this type, if any.
    pub fn of(resource_type: &str) -> Option<Self> {
        match resource_type {
            "AWS::RDS::DBInstance" => Some(Self::DbInstance),
            "AWS::RDS::DBCluster" => Some(Self::DbCluster),
            "AWS::DynamoDB::Table" => Some(Self::Table),
            _ => None,
        }
    }
}

/// Whether deleting or replacing a resource of this type loses data.
pub fn holds_data(resource_type: &str) -> bool {
    SnapshotKind::of(resource_type).is_some()
        || has_snapshot_policy(resource_type)
        || OTHER_STATEFUL.contains(&resource_type)
}

/// Whether CloudFormation honours a `Snapshot` policy on this type. On others it means `Delete`.
pub fn has_snapshot_policy(resource_type: &str) -> bool {
    SNAPSHOT_POLICY.contains(&resource_type)
}

/// Whether CloudFormation snapshots a deleted resource that has no `DeletionPolicy`. `cluster` is
/// its [`CLUSTER_PROPERTY`].
pub fn snapshots_by_default<T>(resource_type: &str, cluster: Option<T>) -> bool {
    match SnapshotKind::of(resource_type) {
        Some(SnapshotKind::DbCluster) => true,
        Some(SnapshotKind::DbInstance) => cluster.is_none(),
        Some(SnapshotKind::Table) | None => false,
    }
}

/// The property by which a database instance joins a cluster, which then holds its data.
pub const CLUSTER_PROPERTY: &str = "DBClusterIdentifier";

/// Whether a resource of this type can be an instance of a database cluster.
pub fn is_db_instance(resource_type: &str) -> bool {
    ["AWS::DocDB::DBInstance", "AWS::Neptune::DBInstance", "AWS::RDS::DBInstance"]
        .contains(&resource_type)
}
