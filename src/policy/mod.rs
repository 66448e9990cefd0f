//! Judges a member's plan by CloudFormation Guard rules.
//!
//! A [`Subject`] turns both sides of a change into [`Document`]s. [`guard::run`] evaluates the rules
//! on them, in a process that the engine starts, and [`findings`] weighs its verdicts.

mod document;
mod findings;
pub mod guard;
mod probes;
mod rule_set;
mod subject;
#[cfg(test)]
mod tests;
mod typing;

pub use document::Document;
pub use findings::{Judgement, findings, finish};
pub use rule_set::RuleSet;
pub use subject::{Sides, Subject};
