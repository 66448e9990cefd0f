//! What a plan is, and the pure decisions that make one.

mod changes;
mod cover;
mod digest;
mod draft;
pub mod drift;
pub mod effects;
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
mod outcome;
mod provenance;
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
pub use model::{Edge, EdgeKind, MemberName, MemberPlan, Plan, Status};
pub use outcome::{Failure, Outcome, Snapshot};
pub use provenance::{Provenance, Receipt, ValueHash, ValueOrigin};
pub use spec::{
    Deployed, Hole, Input, Operation, ResourceImport, Rollback, Settings, SharedValue, Shown,
    Source, Spec, StackKey, ValueChange,
};
