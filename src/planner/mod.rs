//! Works out each member's plan, as a pure function of what has been fetched from AWS.
//!
//! [`pass`] is the way in. Where it lacks something it returns queries, and the engine answers them
//! and runs it again.

mod affected;
mod cdk;
mod changes;
pub mod context;
mod foreign;
mod inputs;
pub mod live;
mod member;
mod names;
mod offline;
pub mod pass;
pub mod promotion;
pub mod queries;
mod removals;
pub mod reuse;
mod upstream;

pub use inputs::unassigned;
pub use offline::undeclared;
