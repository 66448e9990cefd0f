//! What a plan is, and the pure decisions that make one.

mod cover;
mod digest;
mod entry;
pub mod forecast;
mod model;
pub mod review;
mod spec;

pub use cover::{Difference, breaches, covers};
pub use digest::Digest;
pub use entry::{Action, Count, Counts, Entry, Fate};
pub use model::{Edge, EdgeKind, Failure, MemberName, MemberPlan, Outcome, Plan, Snapshot, Status};
pub use spec::{
    Deployed, Hole, Input, Operation, OutputChange, ResourceImport, Rollback, Settings, Shown,
    Source, Spec, StackKey, ValueChange,
};
