//! How long a job waits for GitHub or AWS to come back, without using up its attempts. Pure.

use std::time::Duration;

/// GitHub may always fail one request, such as for a comparison that is too large, and the pull
/// request's other jobs wait behind it.
const PARTIAL_LIMIT: Duration = Duration::from_hours(1);

/// How late a job may notice that the service is back.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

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
    pub fn patience(self, limit: Duration, cancelled: bool) -> Duration {
        match self {
            // A cancelled job still has to say so.
            Self::GitHub => limit,
            Self::PartOfGitHub | Self::Aws if cancelled => Duration::ZERO,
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
        for (outage, cancelled, hours) in [
            (Outage::GitHub, false, 24),
            (Outage::GitHub, true, 24),
            (Outage::PartOfGitHub, false, 1),
            (Outage::PartOfGitHub, true, 0),
            (Outage::Aws, false, 24),
            (Outage::Aws, true, 0),
        ] {
            let patience = outage.patience(Duration::from_hours(24), cancelled);
            assert_eq!(patience, Duration::from_hours(hours), "{outage:?}, cancelled: {cancelled}");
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
