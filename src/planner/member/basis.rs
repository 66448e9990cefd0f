//! Gathers what a member's change set is made from, so that a later plan can tell that it is the same.

use std::sync::Arc;

use super::deployed::DeployedState;
use crate::model::Digest;
use crate::planner::queries::ChangeSetRequest;
use crate::planner::reuse;
use crate::template::StackInputs;

/// Gives a request its [`ChangeSetRequest::basis`], where answers are kept and it has none yet.
pub fn with_basis(
    request: ChangeSetRequest,
    deployed: &DeployedState,
    after: &StackInputs,
    looked_up: Option<Digest>,
) -> ChangeSetRequest {
    let DeployedState { cx, node, stack, definition, .. } = deployed;
    let is_answered = cx.queries.fetched.answers.contains_key(&request.key);
    let looked_up =
        looked_up.filter(|_| !is_answered && reuse::is_self_contained(after, *definition));
    let basis = looked_up.and_then(|looked_up| {
        // All are asked for at once, and before any change set is. One that cannot be read fails
        // nothing: it only leaves the request without a basis.
        let ids = definition.iter().flat_map(|it| &it.nested_ids);
        let nested = Vec::from_iter(ids.map(|id| cx.queries.stack_now_at(node.site(), id).ok()?));
        let stacks = stack.map(Some).into_iter().chain(nested).map(|it| it.map(Arc::as_ref));
        reuse::basis(&request, looked_up, &stacks.collect::<Option<Vec<_>>>()?)
    });
    ChangeSetRequest { basis, ..request }
}
