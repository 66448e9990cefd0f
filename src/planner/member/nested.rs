//! Nested stacks that CloudFormation cannot plan, or plans with placeholders for their parameters.

use std::sync::Arc;

use super::change::{MemberChange, is_carried};
use crate::catalog::{NESTED_STACK, Schemas};
use crate::forecast::{forecast, lists_only_placeholders, may_pass_placeholders, may_update};
use crate::model::{Action, Digest, Entry, MemberPlan};
use crate::planner::queries::{ChangeSetRequest, ChangeSetResult, Fetched};
use crate::template::StackInputs;

/// Leaves the nested stacks out of a request that has failed in one of them, if a placeholder may
/// be the cause. Such a stack deploys all the same, since an execution has the real values.
pub fn flat_after_failure(
    request: ChangeSetRequest,
    after: &StackInputs,
    fetched: &Fetched,
) -> ChangeSetRequest {
    let answer = fetched.answers.get(&request.key).map(Arc::as_ref);
    let Some(ChangeSetResult::Rejected(reasons)) = answer else { return request };
    let says = |words: &str| reasons.iter().any(|it| it.message.contains(words));
    let is_nested = reasons.iter().any(|it| it.nested_change_set().is_some());
    // What a hook or early validation refuses must not get past it unexamined.
    let is_objection = says("hook(s)") || says("AWS::EarlyValidation");
    let is_suspect = says("{{IntrinsicFunction:") || (is_nested && !is_objection);
    if !is_suspect || !may_pass_placeholders(&after.evaluate()) {
        return request;
    }
    let key = Digest::of("stackgate.flat.v1", &request.key);
    ChangeSetRequest { key, nested_failure: reasons.last().cloned(), ..request }
}

impl MemberChange<'_> {
    /// Whether a change set has entries only because of its nested stacks, while the templates prove
    /// that nothing changes. Such a stack would otherwise never be without changes.
    pub(super) fn is_idle(&self, entries: &[Entry], plan: &MemberPlan) -> bool {
        let Some(before) = self.before.filter(|_| !entries.is_empty()) else { return false };
        let (was, is) = (before.evaluate(), self.after.evaluate());
        was.gaps.is_empty()
            && is.gaps.is_empty()
            && may_pass_placeholders(&is)
            && self.readers.moved.is_empty()
            && !plan.setting_changes.keys().any(|name| is_carried(name))
            && lists_only_placeholders(&is, entries)
            && !may_update(before, self.after, &Schemas::default())
    }

    /// Adds the forecast of each nested stack to a change set that left them out. Where there is no
    /// forecast, they stay opaque.
    pub(super) fn forecast_children(&self, entries: &mut Vec<Entry>, plan: &mut MemberPlan) {
        if self.deployed.definition.is_some() && self.before.is_none() {
            return;
        }
        // A live schema may be at hand for the plan and not for its apply, and the two must agree.
        let local = forecast(self.before, self.after, &Schemas::default());
        plan.problems.extend(local.problems);
        let Some(foreseen) = local.entries else { return };
        // What an SSM-typed parameter of a deployed child came to is not known, so it may have moved.
        let reads_ssm = |parent: &Entry| {
            let own = self
                .after
                .children
                .iter()
                .filter(|(at, _)| **at == parent.address || at.is_inside(&parent.address));
            parent.action == Action::Update
                && own.flat_map(|(_, it)| it.parameters().values()).any(|it| it.is_ssm())
        };
        let is_unread = |it: &&mut Entry| {
            it.opaque
                && !reads_ssm(it)
                && it.resource_type == NESTED_STACK
                && matches!(it.action, Action::Create | Action::Update)
        };
        let mut inside = Vec::new();
        for parent in entries.iter_mut().filter(is_unread) {
            (parent.opaque, parent.certain) = (false, true);
            inside.extend(
                foreseen.iter().filter(|it| it.address.is_inside(&parent.address)).cloned(),
            );
        }
        entries.extend(inside);
        entries.sort_by(|a, b| a.address.cmp(&b.address));
    }
}
