//! The figures of a budget, and what is said when one is passed.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Bytes in a mebibyte.
pub const MIB: u64 = 1 << 20;

/// The most that one attempt at a job may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget {
    /// Bytes held at one time.
    pub memory: u64,
    /// CPU time.
    pub work: Duration,
    /// Time on the clock.
    pub time: Duration,
    /// Bytes of commits and builds that it downloads.
    pub fetched: u64,
    /// Bytes of its plan in the database.
    pub stored: u64,
    /// Errors, warnings and notes in its plan.
    pub problems: u64,
    /// Whether it is that of a fork which nobody has vetted.
    pub is_forks: bool,
}

/// One of the things that a [`Budget`] limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Memory,
    Work,
    Time,
    Fetched,
    Stored,
    Problems,
}

/// A job has passed its budget.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub struct Overrun {
    pub resource: Resource,
    /// As [`Budget::limit`] gives it.
    limit: u64,
    /// Whether the budget was that of a fork which nobody has vetted.
    pub is_forks: bool,
}

impl Budget {
    /// What a job gets unless the server's settings say otherwise.
    pub const DEFAULT: Self = Self {
        memory: 1024 * MIB,
        work: Duration::from_mins(5),
        time: Duration::from_hours(3),
        fetched: 8192 * MIB,
        stored: 64 * MIB,
        problems: 50_000,
        is_forks: false,
    };

    /// The budget of a fork that nobody has vetted, which is only checked offline. It is never the larger.
    pub fn for_forks(self) -> Self {
        Self {
            memory: self.memory.min(128 * MIB),
            work: self.work.min(Duration::from_secs(10)),
            time: self.time.min(Duration::from_mins(5)),
            fetched: self.fetched.min(128 * MIB),
            stored: self.stored.min(2 * MIB),
            problems: self.problems.min(1000),
            is_forks: true,
        }
    }

    /// The limit on a resource, in bytes, milliseconds or problems.
    fn limit(&self, resource: Resource) -> u64 {
        let millis = |time: Duration| time.as_millis().try_into().unwrap_or(u64::MAX);
        match resource {
            Resource::Memory => self.memory,
            Resource::Work => millis(self.work),
            Resource::Time => millis(self.time),
            Resource::Fetched => self.fetched,
            Resource::Stored => self.stored,
            Resource::Problems => self.problems,
        }
    }

    /// Says whether so much of a resource is within the budget.
    pub(super) fn allows(&self, resource: Resource, used: u64) -> Result<(), Overrun> {
        if used <= self.limit(resource) { Ok(()) } else { Err(self.overrun(resource)) }
    }

    /// The error for passing the limit on a resource.
    pub fn overrun(&self, resource: Resource) -> Overrun {
        Overrun { resource, limit: self.limit(resource), is_forks: self.is_forks }
    }
}

impl fmt::Display for Overrun {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (limit, mib) = (self.limit, self.limit / MIB);
        let time = jiff::SignedDuration::from_millis(limit.try_into().unwrap_or(i64::MAX));
        let raise = |key| format!("Make the change smaller, or have the server's `{key}` raised");
        let (need, remedy) = match self.resource {
            Resource::Memory => {
                (format!("needs more than {mib} MiB of memory"), raise("job_memory"))
            }
            Resource::Work => (format!("needs more than {time:#} of computing"), raise("job_work")),
            Resource::Time => (format!("takes longer than {time:#}"), raise("job_time")),
            Resource::Fetched => {
                (format!("needs more than {mib} MiB of commits and builds"), raise("job_fetch"))
            }
            Resource::Stored => (
                format!("gives a plan of more than {mib} MiB"),
                "Split the change into several pull requests".to_owned(),
            ),
            Resource::Problems => (
                format!("gives more than {limit} errors and warnings"),
                "Run `stackgate check` to see them, and mend some".to_owned(),
            ),
        };
        match self.is_forks {
            true => write!(
                f,
                "This commit {need}, which is the limit for a fork that nobody has vetted. Someone \
                 with write access can read it and say `/plan`, which has higher limits."
            ),
            false => write!(
                f,
                "This commit {need}, which is the limit for one job. {remedy}, then say `/plan`."
            ),
        }
    }
}
