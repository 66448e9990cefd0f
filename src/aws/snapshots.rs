//! Snapshots of RDS databases and DynamoDB tables.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::call::or_none;
use super::{AwsClients, AwsError, Polling};
use crate::catalog::SnapshotKind;

pub(super) const SNAPSHOT_LIMIT: Duration = Duration::from_secs(6 * 60 * 60);

impl AwsClients {
    /// Returns the snapshot's id once it is available, or `None` for an instance whose data is its
    /// cluster's. `name` must be new. A resource that is busy is waited for, up to `patience`.
    pub async fn snapshot(
        &self,
        kind: SnapshotKind,
        physical_id: &str,
        name: &str,
        patience: Duration,
    ) -> Result<Option<String>> {
        let polling = Polling::for_up_to(patience);
        loop {
            let taken = match kind {
                SnapshotKind::DbInstance => self.snapshot_instance(physical_id, name).await,
                SnapshotKind::DbCluster => self.snapshot_cluster(physical_id, name).await,
                SnapshotKind::Table => self.back_up_table(physical_id, name).await,
            };
            match taken.as_ref().err().and_then(|error| error.downcast_ref::<AwsError>()) {
                Some(error) if is_cluster_member(error) => return Ok(None),
                Some(error) if is_busy(error) && polling.pause().await => {}
                _ => return taken.map(Some),
            }
        }
    }

    async fn snapshot_instance(&self, instance: &str, name: &str) -> Result<String> {
        let rds = aws_sdk_rds::Client::new(&self.config);
        let create =
            rds.create_db_snapshot().db_instance_identifier(instance).db_snapshot_identifier(name);
        or_none(self.call_other("CreateDBSnapshot", || create.clone().send()).await, is_repeat)?;
        let describe = rds.describe_db_snapshots().db_snapshot_identifier(name);
        until_available(name, || async {
            let reply = self.call_other("DescribeDBSnapshots", || describe.clone().send()).await?;
            Ok(reply.db_snapshots().first().and_then(|snapshot| snapshot.status.clone()))
        })
        .await
    }

    async fn snapshot_cluster(&self, cluster: &str, name: &str) -> Result<String> {
        let rds = aws_sdk_rds::Client::new(&self.config);
        let create = rds.create_db_cluster_snapshot().db_cluster_identifier(cluster);
        let create = create.db_cluster_snapshot_identifier(name);
        let created = self.call_other("CreateDBClusterSnapshot", || create.clone().send()).await;
        or_none(created, is_repeat)?;
        let describe = rds.describe_db_cluster_snapshots().db_cluster_snapshot_identifier(name);
        until_available(name, || async {
            let reply =
                self.call_other("DescribeDBClusterSnapshots", || describe.clone().send()).await?;
            Ok(reply.db_cluster_snapshots().first().and_then(|snapshot| snapshot.status.clone()))
        })
        .await
    }

    async fn back_up_table(&self, table: &str, name: &str) -> Result<String> {
        let dynamodb = aws_sdk_dynamodb::Client::new(&self.config);
        let create = dynamodb.create_backup().table_name(table).backup_name(name);
        let created = self.call_other("CreateBackup", || create.clone().send()).await?;
        let arn = created.backup_details.context("CreateBackup named no backup")?.backup_arn;
        let describe = dynamodb.describe_backup().backup_arn(&arn);
        until_available(&arn, || async {
            let reply = self.call_other("DescribeBackup", || describe.clone().send()).await?;
            let details = reply.backup_description.and_then(|backup| backup.backup_details);
            Ok(details.map(|details| details.backup_status.as_str().to_owned()))
        })
        .await
    }
}

/// RDS has no code for this refusal.
fn is_cluster_member(error: &AwsError) -> bool {
    error.is("InvalidParameterValue") && error.message.contains("is a member of a cluster")
}

/// The resource is being backed up, modified or the like, which ends by itself.
fn is_busy(error: &AwsError) -> bool {
    error.is("BackupInUseException")
        || error.is("ContinuousBackupsUnavailableException")
        || error.is("InvalidDBClusterSnapshotStateFault")
        || error.is("InvalidDBClusterStateFault")
        || error.is("InvalidDBInstanceState")
        || error.is("TableInUseException")
}

/// The name is new, so a clash is with our own request, sent again.
fn is_repeat(error: &AwsError) -> bool {
    error.is("DBSnapshotAlreadyExists") || error.is("DBClusterSnapshotAlreadyExistsFault")
}

async fn until_available<F>(id: &str, status: impl Fn() -> F) -> Result<String>
where
    F: Future<Output = Result<Option<String>, AwsError>>,
{
    let polling = Polling::for_up_to(SNAPSHOT_LIMIT);
    loop {
        match status().await?.map(|status| status.to_lowercase()).as_deref() {
            Some("available") => return Ok(id.to_owned()),
            None | Some("creating" | "pending") => {}
            Some(other) => bail!("snapshot `{id}` is `{other}`"),
        }
        ensure!(polling.pause().await, "snapshot `{id}` was not available after six hours");
    }
}
