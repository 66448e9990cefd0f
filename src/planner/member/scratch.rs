//! What to ask CloudFormation about a new stack, which is planned under a scratch name.

use std::sync::Arc;

use crate::model::Digest;
use crate::planner::queries::{ChangeSetRequest, ChangeSetResult, Fetched};
use crate::template::{CrossStackRefs, StackInputs};

/// The change set whose entries are those that the stack will have under its real name. `None`
/// where the forecast stands in.
pub fn true_to_name(
    scratch: ChangeSetRequest,
    name: &str,
    after: &StackInputs,
    refs: &CrossStackRefs,
    fetched: &Fetched,
) -> Option<ChangeSetRequest> {
    let has_forecast = || after.evaluate().gaps.is_empty();
    if refs.needs_real_name && has_forecast() {
        return None;
    }
    let is_rejected = matches!(
        fetched.answers.get(&scratch.key).map(Arc::as_ref),
        Some(ChangeSetResult::Rejected(_) | ChangeSetResult::Unanswered(_))
    );
    // With the language extensions, the name can also reach loops and logical ids.
    let may_mislead = refs.needs_real_name || after.template.has_extensions() || is_rejected;
    match may_mislead.then(|| scratch.package.named(name)).flatten() {
        Some(package) => {
            let key = Digest::of("stackgate.named.v1", &scratch.key);
            Some(ChangeSetRequest { key, package: Arc::new(package), ..scratch })
        }
        None => Some(scratch),
    }
}
