//! What to ask CloudFormation about a new stack, which is planned under a scratch name.

use std::sync::Arc;

use crate::model::Digest;
use crate::planner::queries::{Answer, Facts, Proposal};
use crate::template::{Side, Wiring};

/// The change set whose entries are those that the stack will have under its real name. `None`
/// where the forecast stands in.
pub fn true_to_name(
    scratch: Proposal,
    name: &str,
    after: &Side,
    wiring: &Wiring,
    facts: &Facts,
) -> Option<Proposal> {
    let has_forecast = || after.evaluate().gaps.is_empty();
    if wiring.needs_real_name && has_forecast() {
        return None;
    }
    let is_rejected =
        matches!(facts.answers.get(&scratch.key).map(Arc::as_ref), Some(Answer::Rejected(_)));
    // With the language extensions, the name can also reach loops and logical ids.
    let may_mislead = wiring.needs_real_name || after.template.has_extensions() || is_rejected;
    match may_mislead.then(|| scratch.package.named(name)).flatten() {
        Some(package) => {
            let key = Digest::of("stackgate.named.v1", &scratch.key);
            Some(Proposal { key, package: Arc::new(package), ..scratch })
        }
        None => Some(scratch),
    }
}
