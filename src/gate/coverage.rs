//! Which of a plan's members each approval extends to.
//!
//! An approval is of one plan, and is weighed on its own. A member with holes takes values from
//! others, so it is approved only together with the plans of those others that stood beside it.

use std::collections::{BTreeMap, BTreeSet};

use super::refusal::clauses;
use super::{Approval, Facts};
use crate::model::{
    Digest, MemberName, MemberPlan, Plan, Provenance, Receipt, Spec, StackKey, ValueHash, covers,
};

/// How an approval relates to a member's present plan. In order from best to worst.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It is of this very plan.
    Exact,
    /// It is of a forecast with holes, and this plan is within that.
    WithinForecast,
    /// It is of a plan without holes, which this one does not exceed.
    Replanned,
    /// It is of another plan of the stack. The text says how this one differs.
    Outdated(String),
}

impl Verdict {
    /// Whether the approver has seen the most that the stack may do, and so what it may produce.
    fn vouches(&self) -> bool {
        !matches!(self, Self::Outdated(_))
    }
}

/// Each standing approval's verdict on each member of a plan.
pub struct Coverage<'a> {
    verdicts: Vec<(&'a Approval, BTreeMap<&'a MemberName, Verdict>)>,
    approved: Approved<'a>,
}

/// The specs that people have approved, with their digests, by stack.
type Approved<'a> = BTreeMap<&'a StackKey, Vec<(Digest, &'a Spec)>>;

impl<'a> Coverage<'a> {
    pub fn new(plan: &'a Plan, facts: &'a Facts) -> Self {
        let mut approved = Approved::new();
        for spec in &facts.specs {
            approved.entry(&spec.stack).or_default().push((spec.digest(), spec));
        }
        let weigh = |approval| (approval, verdicts(approval, plan, facts, &approved));
        Self { verdicts: facts.approvals.iter().map(weigh).collect(), approved }
    }

    /// The plan of a stack that an approval was of, if it was of any and that is stored.
    pub fn approved(&self, approval: &Approval, stack: &StackKey) -> Option<&'a Spec> {
        let mut specs = self.approved.get(stack)?.iter();
        specs.find(|(digest, _)| approval.digests.contains(digest)).map(|(_, spec)| *spec)
    }

    /// The approvals that were of some plan of the member's stack, oldest first.
    pub fn of(&self, member: &MemberName) -> impl Iterator<Item = (&'a Approval, &Verdict)> {
        self.verdicts
            .iter()
            .filter_map(|(approval, verdicts)| Some((*approval, verdicts.get(member)?)))
    }
}

fn verdicts<'a>(
    approval: &Approval,
    plan: &'a Plan,
    facts: &Facts,
    approved: &Approved,
) -> BTreeMap<&'a MemberName, Verdict> {
    let mut trusted = trusted_values(approval, facts, approved);
    let (mut verdicts, mut due) = (BTreeMap::new(), Vec::from_iter(&plan.members));
    while !due.is_empty() {
        verdicts.extend(due.iter().filter_map(|member| {
            let spec = member.spec()?;
            Some((&member.name, verdict(approval, approved, spec, &member.provenance, &trusted)?))
        }));
        // A value that follows from an approved plan is as good as one that its apply left. The
        // engine reads it again before it is used.
        let vouched = |name: &MemberName| verdicts.get(name).is_some_and(Verdict::vouches);
        let doubtful = plan.members.iter().filter(|member| !vouched(&member.name));
        let computed = |member: &'a MemberPlan| {
            let origins = member.provenance.parameters.values();
            origins.filter(|it| it.is_computed && vouched(&it.source.from)).map(|it| it.value)
        };
        due = doubtful.filter(|it| computed(it).any(|value| !trusted.contains(&value))).collect();
        trusted.extend(due.iter().flat_map(|member| computed(member)));
    }
    while let Some((member, why)) = with_unapproved_source(plan, &verdicts) {
        verdicts.insert(member, Verdict::Outdated(why));
    }
    verdicts
}

/// The values that were left by applies which the approval covers. Trusting one apply can fill the
/// holes of the next, so this goes on until no more are found.
fn trusted_values(approval: &Approval, facts: &Facts, approved: &Approved) -> BTreeSet<ValueHash> {
    let (mut trusted, mut doubtful) = (BTreeSet::new(), Vec::from_iter(&facts.receipts));
    // Only a receipt whose inputs have gained trust is worth another look.
    let mut gained: Option<BTreeSet<ValueHash>> = None;
    while gained.as_ref().is_none_or(|values| !values.is_empty()) {
        let covered = doubtful.extract_if(.., |Receipt { spec, provenance, .. }| {
            gained
                .as_ref()
                .is_none_or(|values| provenance.origins().any(|it| values.contains(&it.value)))
                && verdict(approval, approved, spec, provenance, &trusted)
                    .is_some_and(|it| it.vouches())
        });
        let values: BTreeSet<_> = covered.flat_map(|receipt| &receipt.values).copied().collect();
        trusted.extend(&values);
        gained = Some(values);
    }
    trusted
}

/// Returns `None` where the approval is not known to be of any plan of this stack.
fn verdict(
    approval: &Approval,
    approved: &Approved,
    spec: &Spec,
    provenance: &Provenance,
    trusted: &BTreeSet<ValueHash>,
) -> Option<Verdict> {
    if approval.digests.contains(&spec.digest()) {
        return Some(Verdict::Exact);
    }
    let earlier = approved.get(&spec.stack)?.iter();
    let earlier = earlier.filter(|(digest, _)| approval.digests.contains(digest));
    let verdicts = earlier.map(|(_, earlier)| match covers(earlier, spec, provenance, trusted) {
        Ok(()) if earlier.has_holes() => Verdict::WithinForecast,
        Ok(()) => Verdict::Replanned,
        Err(differences) => Verdict::Outdated(clauses(&differences)),
    });
    verdicts.min()
}

/// Finds a member that the approval seems to cover, but whose open hole would be filled by a plan
/// that the approval does not cover.
fn with_unapproved_source<'a>(
    plan: &'a Plan,
    verdicts: &BTreeMap<&MemberName, Verdict>,
) -> Option<(&'a MemberName, String)> {
    let vouched = |member: &MemberName| verdicts.get(member).is_some_and(Verdict::vouches);
    plan.members.iter().filter(|member| vouched(&member.name)).find_map(|member| {
        let (input, hole) = member.spec()?.holes().find(|(_, it)| !vouched(&it.from))?;
        let from = &hole.from;
        let why =
            format!("`{input}` comes from `{from}`, whose plan is not the one approved with it");
        Some((&member.name, why))
    })
}
