//! The values that a member's apply left for other members to read. Only these may fill a hole.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use itertools::Itertools;

use crate::aws::{AwsClients, AwsError, StackEvent};
use crate::catalog::{SSM_PARAMETER, cdk};
use crate::engine::Execution;
use crate::engine::session::EngineSession;
use crate::graph::EnvironmentRegion;
use crate::model::{SharedValue, StackKey, ValueHash};
use crate::planner::live::LiveStack;

/// How far SSM's clock may be behind CloudFormation's. A write just before the resource's own is
/// overwritten by it, so only the start of its time is widened.
const CLOCK_SKEW_MILLIS: i64 = 1000;

/// Reads the values that an execution left. `stack` must have been read before `events`, which are
/// the execution's own and any later ones, oldest first, with those of nested stacks.
///
/// A value that cannot be read is left out, so a member that waits for it pauses.
pub async fn values_left(
    clients: &AwsClients,
    key: &StackKey,
    stack: &LiveStack,
    nested_exports: &BTreeSet<String>,
    events: &[StackEvent],
) -> BTreeSet<ValueHash> {
    if was_changed_again(&stack.id, events) {
        return BTreeSet::new();
    }
    let mut values = ValueHash::of_outputs(key, &stack.outputs);
    let (exports, parameters) =
        tokio::join!(exports(clients, nested_exports), ssm_parameters(clients, events));
    for read in [exports, parameters] {
        match read {
            Ok(read) => values.extend(read.iter().map(|(name, it)| ValueHash::new(key, name, it))),
            Err(error) => tracing::warn!("Could not read all that stack `{key}` offers: {error}"),
        }
    }
    values
}

/// Reads the SSM parameters that an execution left in other regions, as [`values_left`] does in its own.
/// One counts only if it was last written while one of CDK's writers was at work.
pub async fn values_left_abroad(
    session: &EngineSession<'_>,
    execution: &Execution,
    events: &[StackEvent],
) -> BTreeSet<ValueHash> {
    let (member, mut values) = (&execution.member, BTreeSet::new());
    if was_changed_again(&execution.stack_id, events) {
        return values;
    }
    let times = write_times(events, cdk::EXPORT_WRITER);
    let names = execution.ssm_regions.iter().map(|(name, region)| (region.clone(), name.clone()));
    for (region, names) in names.into_group_map() {
        let site = EnvironmentRegion { environment: member.environment.clone(), region };
        let read =
            async { anyhow::Ok(session.clients(&site).await?.ssm_parameters(&names).await?) };
        let found = read.await.unwrap_or_else(|error| {
            tracing::warn!(
                "Could not read what `{}` offers in {}: {error:#}",
                member.stack,
                site.region
            );
            Vec::new()
        });
        let own = found
            .iter()
            .filter(|it| times.iter().any(|(_, time)| time.contains(&it.written_millis)));
        values.extend(own.map(|it| {
            ValueHash::new(&member.stack, &SharedValue::Ssm(it.name.clone()), &it.value)
        }));
    }
    values
}

type Values = Vec<(SharedValue, String)>;

async fn exports(clients: &AwsClients, names: &BTreeSet<String>) -> Result<Values, AwsError> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let own = clients.exports().await?.into_iter().filter(|(name, _)| names.contains(name));
    Ok(own.map(|(name, value)| (SharedValue::Export(name), value)).collect())
}

/// Anyone with `ssm:PutParameter` can overwrite a stack's parameter, so one counts only if it was
/// last written while CloudFormation was working on that very resource.
async fn ssm_parameters(clients: &AwsClients, events: &[StackEvent]) -> Result<Values, AwsError> {
    let times = ssm_write_times(events);
    let found = clients.ssm_parameters(&Vec::from_iter(times.keys().cloned())).await?;
    let is_own = |name, written| times.get(name).is_some_and(|time| time.contains(written));
    let own = found.iter().filter(|it| is_own(&it.name, &it.written_millis));
    Ok(own.map(|it| (SharedValue::Ssm(it.name.clone()), it.value.clone())).collect())
}

/// When each SSM parameter that the events show to be created or updated was worked on, by name.
fn ssm_write_times(events: &[StackEvent]) -> BTreeMap<String, RangeInclusive<i64>> {
    write_times(events, SSM_PARAMETER).into_iter().collect()
}

/// When each resource of a type was created or updated, after its physical id.
fn write_times(events: &[StackEvent], resource_type: &str) -> Vec<(String, RangeInclusive<i64>)> {
    let (mut starts, mut times) = (BTreeMap::new(), Vec::new());
    for event in events.iter().filter(|event| event.resource_type == resource_type) {
        let resource = (&event.stack_id, &event.logical_id);
        match (event.status.as_str(), &event.physical_id) {
            ("CREATE_IN_PROGRESS" | "UPDATE_IN_PROGRESS", _) => {
                starts.entry(resource).or_insert(event.millis);
            }
            ("CREATE_COMPLETE" | "UPDATE_COMPLETE", Some(name)) => {
                let start = starts.remove(&resource).unwrap_or(event.millis);
                times.push((name.clone(), start - CLOCK_SKEW_MILLIS..=event.millis));
            }
            _ => {}
        }
    }
    times
}

/// Whether another operation began on the stack after the first one among the events had ended.
fn was_changed_again(stack_id: &str, events: &[StackEvent]) -> bool {
    let own = events.iter().filter(|event| event.physical_id.as_deref() == Some(stack_id));
    own.skip_while(|event| event.status.ends_with("_IN_PROGRESS")).nth(1).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(millis: i64, logical_id: &str, physical_id: &str, status: &str) -> StackEvent {
        StackEvent {
            millis,
            logical_id: logical_id.into(),
            resource_type: SSM_PARAMETER.into(),
            physical_id: Some(physical_id.into()),
            status: status.into(),
            ..StackEvent::default()
        }
    }

    #[test]
    fn an_ssm_parameter_has_only_its_own_part_of_the_execution() {
        let times = ssm_write_times(&[
            event(10_000, "A", "/old", "UPDATE_IN_PROGRESS"),
            event(11_000, "A", "/a", "UPDATE_IN_PROGRESS"),
            event(11_500, "B", "/b", "CREATE_IN_PROGRESS"),
            event(12_000, "A", "/a", "UPDATE_COMPLETE"),
            event(90_000, "B", "/b", "CREATE_FAILED"),
            event(95_000, "A", "/old", "DELETE_COMPLETE"),
        ]);
        assert_eq!(times, [("/a".to_owned(), 9_000..=12_000)].into());
    }

    #[test]
    fn a_later_operation_shows_in_the_events() {
        let (start, cleanup) = ("UPDATE_IN_PROGRESS", "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS");
        for (case, statuses, expected) in [
            ("one update", &[start, cleanup, "UPDATE_COMPLETE"][..], false),
            ("its end is not listed yet", &[start], false),
            ("another has begun", &[start, "UPDATE_COMPLETE", start], true),
        ] {
            let events: Vec<_> = statuses.iter().map(|it| event(0, "app", "id", it)).collect();
            assert_eq!(was_changed_again("id", &events), expected, "{case}");
        }
    }
}
