//! The database: SQLite for one server, PostgreSQL for several. The schema is in `migrations/`.
//!
//! Every statement runs on both: `$1` for values, only `TEXT` and `BIGINT` columns, ids made here.

mod answers;
mod approvals;
mod audit;
mod audit_export;
mod builds;
mod claims;
mod commit_reports;
mod connection;
mod examine;
mod issues;
mod job;
mod jobs;
mod journal;
mod leases;
mod notifications;
mod pages;
mod pulls;
mod recoveries;
mod replies;
mod sql;
mod stacks;
#[cfg(test)]
mod tests;
mod transfer;
mod upkeep;

pub use answers::AnswerRow;
pub use approvals::PushRecord;
pub use audit::{AuditEntry, AuditLine, NOT_COUNTED};
pub use audit_export::AuditedRepository;
pub use builds::{PlanBuilds, Uploads, UsedBuild, WatchedRuns};
pub use claims::{Claim, ClaimKind, Holder, Locks};
pub use commit_reports::ReportPlace;
pub use connection::Store;
pub use issues::{IssueFindings, IssueRecord};
pub use job::{Job, JobKind};
pub use jobs::{Class, NewJob, Route};
pub use journal::{ApplyEnd, ApplyEvent, ApplyRecord, EmergencyRecord};
pub use leases::{
    AttemptEnd, JobStore, Lane, Lease, LeaseLost, LeaseState, LeasedJob, WritePermit, millis,
};
pub use notifications::Outgoing;
pub use pages::{PageRevision, RunningApply, Standing};
pub use pulls::{LatestPlan, PlanComment, PullKey, PullSighting, PullState, PullStore};
pub use recoveries::RecoveryRecord;
pub use replies::PostedReply;
pub use stacks::{StackApply, StackCheck, StackFact, StackRecord};
pub use transfer::{backup, copy, restore};
pub use upkeep::{Backlog, TaskRun};

use connection::Tx;
