//! The time limits that environment variables can change.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result};

/// How long the engine waits.
pub struct TimeLimits {
    /// For one request to AWS.
    pub request: Duration,
    /// For a stack or a database that is in an operation.
    pub busy: Duration,
    /// For one policy's rules on one member.
    pub rules: Duration,
}

impl TimeLimits {
    /// Reads the limits. A value that is not a number of seconds is an error, and an empty one is unset.
    pub fn from_env() -> Result<Self> {
        let read = |name: &str, default| {
            seconds(std::env::var_os(name).unwrap_or_default(), default)
                .with_context(|| format!("{name} must be a number of seconds, such as `{default}`"))
        };
        Ok(Self {
            request: read("STACKGATE_AWS_TIMEOUT_SECONDS", 30)?,
            busy: read("STACKGATE_BUSY_WAIT_SECONDS", 600)?,
            rules: read("STACKGATE_POLICY_TIMEOUT_SECONDS", 60)?,
        })
    }
}

fn seconds(value: OsString, default: u64) -> Option<Duration> {
    match value.to_str()?.trim() {
        "" => Some(Duration::from_secs(default)),
        text => Duration::try_from_secs_f64(text.parse().ok()?).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_empty_value_falls_back_to_the_default() {
        let (good, bad) = (["", "0", "1.5", " 2 "], ["10m", "-1", "inf", "NaN"]);
        let millis = |text: &str| seconds(text.into(), 30).map(|it| it.as_millis());
        assert_eq!(good.map(millis), [30_000, 0, 1500, 2000].map(Some));
        assert_eq!(bad.map(millis), [None; 4]);
    }
}
