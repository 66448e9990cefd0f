//! What a plan is, and the pure decisions that make one.

mod changes;
mod cover;
mod draft;
pub mod facts;
pub mod graph;
mod handover;
mod inputs;
pub mod live;
mod offline;
mod order;
pub mod secrets;
pub mod select;
mod upstream;
pub mod walk;
mod digest;
mod entry;
pub mod forecast;
mod model;
pub mod review;
mod spec;

pub use cover::{Difference, breaches, covers};
pub use digest::Digest;
pub use entry::{Action, Count, Counts, Entry, Fate, NESTED_STACK};
pub use model::{Edge, EdgeKind, Failure, MemberName, MemberPlan, Outcome, Plan, Snapshot, Status};
pub use spec::{
    Deployed, Hole, Input, Operation, OutputChange, ResourceImport, Rollback, Settings, Shown,
    Source, Spec, StackKey, ValueChange,
};
