//! Telling an outage from a job's own faults.

use super::lag::ReadLag;
use super::{PullRequest, Trigger};
use crate::source::GitOutage;
use crate::{aws, github};

/// The outage that a merge's apply should wait for, since nobody is there to repeat a command.
pub fn outage_of_aws(pull: &PullRequest) -> Option<anyhow::Error> {
    let waits = matches!(pull.trigger, Trigger::Merged(_)) && !pull.cx.cancel.is_cancelled();
    aws::outage::seen().filter(|_| waits).map(|it| anyhow::Error::new(it).context("AWS is down"))
}

/// Whether `error` came of GitHub's API or git server being down, unreachable, rate-limited or
/// lagging.
pub fn is_github_outage(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        cause.is::<GitOutage>()
            || cause.is::<ReadLag>()
            || cause.downcast_ref().is_some_and(github::Error::is_outage)
    })
}
