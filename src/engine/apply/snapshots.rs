//! The snapshots that `on_replace: snapshot-first` takes before an execution.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;

use crate::aws::AwsClients;
use crate::catalog::SnapshotKind;
use crate::engine::session::EngineSession;
use crate::engine::unique_id;
use crate::gate::Cleared;
use crate::model::{Activity, Entry, Snapshot};
use crate::planner::context::Planned;

/// RDS's limit for the name of a cluster's snapshot, which is the shortest of the limits.
const LONGEST_NAME: usize = 63;

/// Takes the snapshots that the gate asked for, and waits until they are available. It stops waiting
/// if the run is cancelled, after which nothing is executed.
pub async fn take(
    session: &EngineSession<'_>,
    cleared: &Cleared,
    planned: &Planned,
) -> Result<Vec<Snapshot>> {
    let clients = session.clients_for(&planned.plan).await?;
    let spec = planned.plan.spec().context("it has no plan")?;
    let Some(stack) = &planned.analysis.stack else { return Ok(Vec::new()) };
    let wanted = |entry: &&Entry| {
        let assessment = planned.plan.impacts.of(&entry.address);
        assessment.proved.of(entry).is_some_and(Entry::destroys_or_replaces)
            && cleared.snapshots().contains(&entry.address)
            && !assessment.in_cluster
    };
    let taken = spec.entries.iter().filter(wanted).map(async |entry| {
        let address = entry.address.clone();
        session.stage(&planned.plan.name, Activity::Snapshotting(address.clone()));
        let id = snapshot(&clients, &stack.id, entry, session.engine.limits.busy).await;
        let failure = format!("Nothing was executed, since no snapshot of `{address}` was taken");
        Ok(id.context(failure)?.map(|id| Snapshot { address, id }))
    });
    let taken = session.run.cancel.run_until_cancelled(join_all(taken)).await;
    taken.into_iter().flatten().filter_map(Result::transpose).collect()
}

/// Returns the snapshot's id, or `None` where it turns out that there is no data to save.
async fn snapshot(
    clients: &AwsClients,
    stack_id: &str,
    entry: &Entry,
    patience: Duration,
) -> Result<Option<String>> {
    let (mut physical_id, mut logical_id) = (stack_id.to_owned(), "");
    for part in entry.address.split('/') {
        let resources = clients.resources(&physical_id).await?;
        physical_id = match resources.into_iter().find(|resource| resource.logical_id == part) {
            Some(resource) => resource.physical_id.context("it has no physical id")?,
            // A forecast lists what a condition that it cannot decide may have made.
            None if !entry.certain => return Ok(None),
            None => bail!("it is not in the stack"),
        };
        logical_id = part;
    }
    // Always a new one: a snapshot from an earlier attempt would lack what was written since.
    let unique = unique_id();
    let room = LONGEST_NAME - "stackgate--".len() - unique.len();
    let name = format!("stackgate-{logical_id:.room$}-{unique}").to_lowercase();
    let kind = SnapshotKind::of(&entry.resource_type).context("its type cannot have one")?;
    clients.snapshot(kind, &physical_id, &name, patience).await
}
