//! A plan without its values, for readers who should see none.

use super::review::MASKED;
use super::{MemberPlan, MemberState, Outcome, Plan, Shown, Spec, ValueChange};

impl Plan {
    /// Returns a copy that only says what changes. It is for showing: its digest may be another.
    pub fn with_every_value_masked(&self) -> Self {
        let mut plan = self.clone();
        plan.members.iter_mut().for_each(mask_member);
        plan
    }
}

fn mask_member(member: &mut MemberPlan) {
    member.parameters.values_mut().for_each(mask);
    let changes = member.parameter_changes.values_mut().chain(member.setting_changes.values_mut());
    changes.for_each(mask_change);
    for change in member.review.resources.values_mut().flat_map(|it| &mut it.changes) {
        change.before.iter_mut().chain(&mut change.after).for_each(|it| *it = MASKED.to_owned());
    }
    member.review.security.iter_mut().for_each(|it| it.rule = MASKED.to_owned());
    member.findings.iter_mut().for_each(|it| it.message = MASKED.to_owned());
    let mask_spec = |spec: &mut Spec| spec.outputs.values_mut().for_each(mask_change);
    match &mut member.state {
        MemberState::Checked | MemberState::PlanFailed | MemberState::PlanBlocked { .. } => {}
        MemberState::Planned(spec) | MemberState::Blocked { spec, .. } => mask_spec(spec),
        MemberState::Executing { spec, outcome: Outcome { outputs, .. } }
        | MemberState::Paused { spec, outcome: Outcome { outputs, .. } }
        | MemberState::Failed { spec, outcome: Outcome { outputs, .. } }
        | MemberState::Applied { spec, outcome: Outcome { outputs, .. } } => {
            mask_spec(spec);
            outputs.values_mut().for_each(mask);
        }
    }
}

fn mask_change(change: &mut ValueChange) {
    change.before.iter_mut().chain(&mut change.after).for_each(mask);
}

fn mask(value: &mut Shown) {
    if matches!(value, Shown::Text(_)) {
        *value = Shown::Masked;
    }
}
