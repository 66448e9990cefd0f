//! Drift detection.

use std::time::Duration;

use aws_sdk_cloudformation::types::{self as sdk, StackDriftDetectionStatus as Detection};

use super::call::filled;
use super::{AwsClients, AwsError, Polling};
use crate::model::Shown;
use crate::model::drift::{Drifted, PropertyDrift};

pub(super) const PATIENCE: Duration = Duration::from_mins(20);

const NO_REASON: &str = "No reason was given.";

/// What a detection found in one stack.
#[derive(Default)]
pub struct DriftResults {
    pub drifted: Vec<Drifted>,
    /// The logical id of each resource that could not be read, and why.
    pub unchecked: Vec<(String, String)>,
}

impl AwsClients {
    /// Has CloudFormation look at a stack's own resources, and waits for it. Gives the reason where
    /// some of them could not be checked.
    pub async fn detect_drift(&self, stack_id: &str) -> Result<Option<String>, AwsError> {
        let request = self.cloudformation.detect_stack_drift().stack_name(stack_id);
        let started = self.call("DetectStackDrift", || request.clone().send()).await?;
        let id = started.stack_drift_detection_id;
        let id = id.ok_or_else(|| AwsError::incomplete("DetectStackDrift", "detection id"))?;
        let request = self.cloudformation.describe_stack_drift_detection_status();
        let send = || request.clone().stack_drift_detection_id(&id).send();
        let polling = Polling::for_up_to(PATIENCE);
        loop {
            let reply = self.call("DescribeStackDriftDetectionStatus", send).await?;
            let reason = filled(reply.detection_status_reason);
            match reply.detection_status {
                Some(Detection::DetectionComplete) => {
                    let verdict = reply.stack_drift_status.as_ref().map_or("", |it| it.as_str());
                    let is_known = ["IN_SYNC", "DRIFTED", "NOT_CHECKED"].contains(&verdict);
                    let unknown = || "CloudFormation calls its drift unknown.".to_owned();
                    return Ok((!is_known).then(|| reason.unwrap_or_else(unknown)));
                }
                Some(Detection::DetectionInProgress) if polling.pause().await => {}
                Some(Detection::DetectionInProgress) => break,
                _ => return Ok(reason.or(Some(NO_REASON.to_owned()))),
            }
        }
        Ok(Some(format!("It was still running after {} minutes.", PATIENCE.as_secs() / 60)))
    }

    /// What the last detection found, whoever started it. The values are not masked yet.
    pub async fn drift_results(&self, stack_id: &str) -> Result<DriftResults, AwsError> {
        use sdk::StackResourceDriftStatus::{Deleted, Modified, UnknownValue};
        let request = self.cloudformation.describe_stack_resource_drifts().stack_name(stack_id);
        let wanted = vec![Modified, Deleted, UnknownValue];
        let request = request.set_stack_resource_drift_status_filters(Some(wanted));
        let send = |token| request.clone().set_next_token(token).send();
        let drifts = self.all_pages("DescribeStackResourceDrifts", send, |page| {
            (page.stack_resource_drifts, page.next_token)
        });
        let mut results = DriftResults::default();
        for drift in drifts.await? {
            if matches!(drift.stack_resource_drift_status, Some(Modified | Deleted)) {
                results.drifted.push(convert(drift));
            } else {
                let reason =
                    filled(drift.drift_status_reason).unwrap_or_else(|| NO_REASON.to_owned());
                results.unchecked.push((drift.logical_resource_id.unwrap_or_default(), reason));
            }
        }
        Ok(results)
    }
}

fn convert(drift: sdk::StackResourceDrift) -> Drifted {
    let difference = |it: sdk::PropertyDifference| {
        let side = |value: Option<String>, absent| {
            value.filter(|_| it.difference_type != Some(absent)).map(Shown::Text)
        };
        PropertyDrift {
            path: it.property_path.unwrap_or_default().trim_start_matches('/').to_owned(),
            expected: side(it.expected_value, sdk::DifferenceType::Add),
            actual: side(it.actual_value, sdk::DifferenceType::Remove),
        }
    };
    Drifted {
        address: drift.logical_resource_id.unwrap_or_default().into(),
        resource_type: drift.resource_type.unwrap_or_default(),
        deleted: drift.stack_resource_drift_status == Some(sdk::StackResourceDriftStatus::Deleted),
        differences: drift.property_differences.into_iter().flatten().map(difference).collect(),
        seen: drift.timestamp.and_then(|time| jiff::Timestamp::from_second(time.secs()).ok()),
    }
}
