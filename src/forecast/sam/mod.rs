//! Forecasts for stacks that SAM expands.
//!
//! Only CloudFormation runs SAM's transform, and only while it makes a change set. So a member with
//! holes gets a *trial* change set, with a stand-in for each parameter that is a hole. Its entries are
//! ignored. Its processed template, with the holes put back, is forecast like any other.

mod hashed_ids;
mod processed;
mod stand_ins;
#[cfg(test)]
mod tests;

pub use hashed_ids::open_redeployments;
pub use stand_ins::StandIns;

use super::Forecast;
use crate::catalog::{SAM_TRANSFORM, Schemas};
use crate::template::{StackInputs, Template};

/// Whether a template has SAM's transform, and beside it only those whose treatment of a stand-in is
/// known. A macro could do anything with one.
pub fn is_expandable(template: &Template) -> bool {
    let names = || template.transforms().iter().map(|(name, _)| name.as_str());
    let is_known = |name: &str| {
        matches!(name, SAM_TRANSFORM | "AWS::Include" | "AWS::LanguageExtensions")
            || name.starts_with("AWS::SecretsManager-")
    };
    names().any(|name| name == SAM_TRANSFORM) && names().all(is_known)
}

/// Forecasts the change between two processed sides. `after` is from [`StandIns::processed_side`].
pub fn forecast(before: Option<&StackInputs>, after: &StackInputs, schemas: &Schemas) -> Forecast {
    let mut forecast = super::forecast(before, after, schemas);
    if let Some(entries) = forecast.entries.as_mut().filter(|_| before.is_some()) {
        hashed_ids::doubt(entries, &after.evaluate());
    }
    forecast
}
