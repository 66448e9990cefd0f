//! The snapshots that `on_replace: snapshot-first` takes before an execution.

use anyhow::{Context, Result};
use futures::future::join_all;

use super::session::Session;
use super::unique_id;
use crate::aws::Cloud;
use crate::gate::Cleared;
use crate::plan::walk::Planned;
use crate::plan::{Entry, Snapshot, Source};

/// Takes the snapshots that the gate asked for, and waits until they are available.
pub async fn take(
    session: &Session<'_>,
    cloud: &Cloud,
    cleared: &Cleared,
    planned: &Planned,
) -> Result<Vec<Snapshot>> {
    let spec = planned.plan.spec.as_ref().context("it has no plan")?;
    let stack = planned.draft.as_ref().and_then(|draft| draft.stack.as_ref());
    let Some(stack) = stack.filter(|_| spec.source != Source::None) else { return Ok(Vec::new()) };
    let wanted = |entry: &&Entry| {
        entry.destroys_or_replaces() && cleared.snapshots().contains(&entry.address)
    };
    let taken = spec.entries.iter().filter(wanted).map(|entry| {
        session.stage(&planned.plan.name, format!("taking a snapshot of {}", entry.address));
        snapshot(cloud, &stack.id, entry)
    });
    join_all(taken).await.into_iter().collect()
}

async fn snapshot(cloud: &Cloud, stack_id: &str, entry: &Entry) -> Result<Snapshot> {
    let take = async {
        let (mut physical_id, mut logical_id) = (stack_id.to_owned(), "");
        for part in entry.address.split('/') {
            let resource = cloud
                .resources(&physical_id)
                .await?
                .into_iter()
                .find(|resource| resource.logical_id == part);
            physical_id = resource
                .and_then(|resource| resource.physical_id)
                .context("it is not in the stack")?;
            logical_id = part;
        }
        // Always a new one: a snapshot from an earlier attempt would lack what was written since.
        let name = format!("stackgate-{logical_id:.100}-{}", unique_id()).to_lowercase();
        cloud.snapshot(&entry.resource_type, &physical_id, &name).await
    };
    let id = take.await.with_context(|| {
        format!("Nothing was executed, since no snapshot of `{}` was taken", entry.address)
    })?;
    Ok(Snapshot { address: entry.address.clone(), id })
}
