//! What each entry will really do, and which of them need `--destructive`.
//!
//! An assessment follows from the templates alone. An environment's rules then judge it: the planner
//! does that for what it shows, and the gate does it again with the rules that count.

mod assess;
mod protections;
mod risk;
mod rules;
mod stack_sets;
#[cfg(test)]
pub mod tests;

pub use assess::assess;
pub use protections::of_stack as stack_protections_removed;
pub use risk::Risk;
pub use rules::{ImpactRule, ImpactRules, holds, impact_of};
