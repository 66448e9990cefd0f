//! What a plan is: names, digests, specs, entries, outcomes, and whether an approval covers a plan.
//!
//! These types are also the stored forms. They depend on nothing else in the crate.

mod address;
pub mod bootstrap;
pub mod cover;
pub mod deployment;
mod digest;
pub mod drift;
pub mod effects;
mod entry;
mod finding;
mod ids;
pub mod impact;
mod lookup;
mod masked;
pub mod notification;
mod outcome;
mod plan;
mod problem;
mod progress;
pub mod prose;
mod provenance;
pub mod recovery;
mod region;
pub mod review;
mod s3;
mod spec;
pub mod spelling;
mod state;
mod text;
mod trace;

pub use address::{Address, OPEN_HASH};
pub use cover::{Difference, covers};
pub use digest::Digest;
pub use entry::{Action, Counts, Entry, Fate};
pub use finding::{Finding, FindingIds, FindingKind, Level};
pub use ids::{ACTIONS_BOT, BOT_SUFFIX, CommitSha, Login, PullNumber};
pub use lookup::LookupKey;
pub use outcome::{Failure, Outcome, Snapshot};
pub use plan::{AppStacks, Edge, EdgeKind, MemberName, MemberPlan, Plan, source_stacks};
pub use problem::{MAX_PROBLEMS, Problem, Severity, any_error, capped, first_errors};
pub use progress::{Activity, ProgressEvent};
pub use provenance::{Provenance, Receipt, ValueHash, ValueOrigin};
pub use region::partition;
pub use s3::{S3Object, S3Prefix, after_prefix};
pub use spec::{
    Deployed, EntrySource, Hole, Input, Operation, ResourceImport, Rollback, SharedValue, Shown,
    Spec, StackKey, StackSettings, ValueChange,
};
pub use state::{MemberState, Status};
pub use text::{MASK, reads_as};
pub use trace::{Starter, Trace};
