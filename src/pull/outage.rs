//! Telling an outage from a job's own faults.

use crate::github;
use crate::source::GitOutage;

/// Whether `error` came of GitHub's API or git server being down, unreachable or rate-limited.
pub fn is_github_outage(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        cause.is::<GitOutage>() || cause.downcast_ref().is_some_and(github::Error::is_outage)
    })
}
