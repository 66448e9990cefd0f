//! Which types hold data, and how a copy of it can be kept.

use std::collections::HashMap;
use std::sync::LazyLock;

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

static HOLDINGS: LazyLock<HashMap<&str, Holds>> = LazyLock::new(|| {
    let rows = super::rows(include_str!("holds.tsv")).filter_map(|row| row.split_once('\t'));
    rows.filter_map(|(name, label)| Some((name, label.parse().ok()?))).collect()
});

/// Whether deleting or replacing a resource loses data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Holds {
    /// All of it is in its template.
    #[strum(serialize = "none")]
    Nothing,
    Unknown,
    Data,
}

impl Holds {
    /// Looks a type up in `holds.tsv`. One that is not there is unknown.
    pub fn of(resource_type: &str) -> Self {
        HOLDINGS.get(resource_type).copied().unwrap_or(Self::Unknown)
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::rows;

    #[test]
    fn every_bundled_type_is_sorted_and_what_can_be_snapshotted_holds_data() {
        for row in rows(include_str!("schemas.tsv")) {
            let name = row.split('\t').next().unwrap();
            assert!(HOLDINGS.contains_key(name), "add {name} to holds.tsv");
        }
        let once_missed = [
            "AWS::ACMPCA::CertificateAuthority",
            "AWS::CloudFormation::StackSet",
            "AWS::DynamoDB::Table",
            "AWS::EC2::Instance",
            "AWS::Glue::Database",
            "AWS::MSK::Topic",
        ];
        for name in SNAPSHOT_POLICY.into_iter().chain(once_missed) {
            assert_eq!(Holds::of(name), Holds::Data, "{name}");
        }
        assert_eq!(Holds::of("Acme::Orders::Ledger"), Holds::Unknown);
    }
}
