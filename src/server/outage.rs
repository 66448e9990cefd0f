//! How long a job waits for GitHub or AWS to come back, without using up its attempts. Pure.

use std::time::Duration;

use crate::store::LeaseState;

/// GitHub may always fail one request, such as for a comparison that is too large, and the pull
/// request's other jobs wait behind it.
const PARTIAL_LIMIT: Duration = Duration::from_hours(1);

/// How late a job may notice that the service is back.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

/// What is down.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outage {
    /// Not even the repository can be read, so no other job of it could do anything.
    GitHub,
    /// A request or a fetch fails, while the repository can be read.
    PartOfGitHub,
    /// An apply found AWS unreachable.
    Aws,
}

impl Outage {
    /// How long a job outlasts this, from its first wait. After that, each failure is an attempt.
    pub fn patience(self, limit: Duration, job: LeaseState) -> Duration {
        match self {
            // A cancelled job still has to say so.
            Self::GitHub => limit,
            Self::PartOfGitHub | Self::Aws if job == LeaseState::Cancelled => Duration::ZERO,
            Self::PartOfGitHub => limit.min(PARTIAL_LIMIT),
            Self::Aws => limit,
        }
    }
}

/// The pause before the next try, which grows with the outage.
pub fn pause(waited: Duration, shortest: Duration) -> Duration {
    (waited / 4).min(LONGEST_PAUSE).max(shortest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_waits_longest_where_nothing_else_could_run() {
        use LeaseState::{Cancelled, Held};
        for (outage, job, hours) in [
            (Outage::GitHub, Held, 24),
            (Outage::GitHub, Cancelled, 24),
            (Outage::PartOfGitHub, Held, 1),
            (Outage::PartOfGitHub, Cancelled, 0),
            (Outage::Aws, Held, 24),
            (Outage::Aws, Cancelled, 0),
        ] {
            let patience = outage.patience(Duration::from_hours(24), job);
            assert_eq!(patience, Duration::from_hours(hours), "{outage:?}, {job:?}");
        }
    }

    #[test]
    fn the_pause_grows_with_the_outage_up_to_five_minutes() {
        for (waited, seconds) in [(0, 5), (120, 30), (86_400, 300)] {
            let pause = pause(Duration::from_secs(waited), Duration::from_secs(5));
            assert_eq!(pause.as_secs(), seconds, "after {waited} s");
        }
    }
}
