//! Drift detection.

use std::time::Duration;

use aws_sdk_cloudformation::types::{self as sdk, StackDriftDetectionStatus as Detection};

use super::call::filled;
use super::{AwsClients, AwsError, Polling};
use crate::model::Shown;
use crate::model::drift::{Drifted, PropertyDrift};

const PATIENCE: Duration = Duration::from_mins(20);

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
                Some(Detection::DetectionComplete) => return Ok(None),
                Some(Detection::DetectionInProgress) if polling.pause().await => {}
                Some(Detection::DetectionInProgress) => break,
                _ => return Ok(reason.or(Some("No reason was given.".to_owned()))),
            }
        }
        Ok(Some(format!("It was still running after {} minutes.", PATIENCE.as_secs() / 60)))
    }

    /// What the last detection found, whoever started it. The values are not masked yet.
    pub async fn drifted(&self, stack_id: &str) -> Result<Vec<Drifted>, AwsError> {
        let request = (self.cloudformation.describe_stack_resource_drifts())
            .stack_name(stack_id)
            .stack_resource_drift_status_filters(sdk::StackResourceDriftStatus::Modified)
            .stack_resource_drift_status_filters(sdk::StackResourceDriftStatus::Deleted);
        let send = |token| request.clone().set_next_token(token).send();
        let drifts = self.all_pages("DescribeStackResourceDrifts", send, |page| {
            (page.stack_resource_drifts, page.next_token)
        });
        Ok(drifts.await?.into_iter().map(convert).collect())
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
