//! What a reviewer needs beyond the list of entries: values, causes, security changes, renames.
//! It is for display only, and no digest binds it.

mod model;

use std::collections::BTreeMap;

pub use model::{
    Cause, Change, Detail, MASKED, Origin, Place, Rename, Review, SecurityChange, UNKNOWN,
};

use super::Entry;
use crate::template::Side;

/// A resource as the values view of a change set has it: `BeforeContext` and `AfterContext`.
/// It may hold `NoEcho` values in clear.
#[derive(Debug, Clone, Default)]
pub struct Reported {
    pub before: Option<serde_json::Value>,
    pub after: Option<serde_json::Value>,
}

/// `after` is `None` where the stack is deleted. `reported` is by address, and empty for a forecast.
pub fn review(
    before: Option<&Side>,
    after: Option<&Side>,
    entries: &[Entry],
    reported: &BTreeMap<String, Reported>,
) -> Review {
    Review::default()
}
