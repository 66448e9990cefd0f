//! The database: SQLite for one server, PostgreSQL for several. The schema is in `migrations/`.
//!
//! Every statement runs on both: `$1` for values, only `TEXT` and `BIGINT` columns, ids made here.

mod approvals;
mod audit;
mod builds;
mod claims;
mod connection;
mod examine;
mod job;
mod jobs;
mod journal;
mod leases;
mod pages;
mod pulls;
mod replies;
mod sql;
#[cfg(test)]
mod tests;
mod transfer;
mod upkeep;

pub use approvals::PushRecord;
pub use audit::{AuditEntry, AuditLine};
pub use builds::{PlanBuilds, Uploads, UsedBuild, WatchedRuns};
pub use claims::{Claim, ClaimKind, Holder, Locks};
pub use connection::Store;
pub use job::{Job, JobKind};
pub use jobs::{Class, NewJob, Route};
pub use journal::{ApplyEnd, ApplyEvent, ApplyRecord};
pub use leases::{
    AttemptEnd, JobStore, Lease, LeaseLost, LeaseState, LeasedJob, WritePermit, millis,
};
pub use pages::PageRevision;
pub use pulls::{LatestPlan, PlanComment, PullKey, PullSighting, PullState, PullStore};
pub use replies::PostedReply;
pub use transfer::{backup, copy, restore};
pub use upkeep::{Backlog, TaskRun};

use connection::Tx;
