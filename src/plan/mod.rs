//! What a plan is, and the pure decisions that make one.

mod changes;
mod cover;
mod digest;
mod draft;
pub mod drift;
mod entry;
pub mod facts;
pub mod forecast;
pub mod graph;
mod handover;
mod inputs;
pub mod live;
mod model;
mod offline;
mod order;
pub mod review;
pub mod secrets;
pub mod select;
mod spec;
mod taint;
mod upstream;
pub mod walk;

pub use cover::{Difference, covers};
pub use digest::Digest;
pub use entry::{Action, Counts, Entry, Fate, NESTED_STACK};
pub use model::{Edge, EdgeKind, Failure, MemberName, MemberPlan, Outcome, Plan, Snapshot, Status};
pub use spec::{
    Deployed, Hole, Input, Operation, ResourceImport, Rollback, Settings, Shown, Source, Spec,
    StackKey, ValueChange,
};
