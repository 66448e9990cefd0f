//! How stacks have moved away from their files: by hand, or by changes that were never applied.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Action, Address, Entry, MemberPlan, Problem, Shown, Spec, any_error};

/// The result of a drift check of some members.
#[derive(Debug, Clone, Default)]
pub struct Drift {
    /// Sorted by name.
    pub members: Vec<MemberDrift>,
    pub problems: Vec<Problem>,
}

/// How one member's stack differs from its files.
#[derive(Debug, Clone)]
pub struct MemberDrift {
    /// What applying the files would do. Its problems include those of the detection.
    pub plan: MemberPlan,
    /// Sorted by address.
    pub resources: Vec<Drifted>,
    /// A pull request that was applied to the stack and is not merged, such as `#12`.
    pub applied_from: Option<String>,
}

/// A resource that was changed or deleted outside CloudFormation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Drifted {
    pub address: Address,
    pub resource_type: String,
    pub deleted: bool,
    pub differences: Vec<PropertyDrift>,
    pub seen: Option<Timestamp>,
}

/// A property whose real value is not the template's. A side is `None` where the property is
/// absent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PropertyDrift {
    /// Such as `Tags/0/Value`.
    pub path: String,
    pub expected: Option<Shown>,
    pub actual: Option<Shown>,
}

impl Drift {
    pub fn found(&self) -> bool {
        self.members.iter().any(MemberDrift::found)
    }

    /// Masks all values, for readers who should see none.
    pub fn mask_every_value(&mut self) {
        let resources = self.members.iter_mut().flat_map(|member| &mut member.resources);
        resources.flat_map(|resource| &mut resource.differences).for_each(PropertyDrift::mask);
    }

    /// Something could not be checked, so there may be more.
    pub fn failed(&self) -> bool {
        any_error(&self.problems) || self.members.iter().any(MemberDrift::failed)
    }
}

impl PropertyDrift {
    pub fn mask(&mut self) {
        self.expected.iter_mut().chain(&mut self.actual).for_each(|it| *it = Shown::Masked);
    }
}

impl MemberDrift {
    /// The plan, where the stack is not what the files say.
    pub fn unapplied(&self) -> Option<&Spec> {
        self.plan.spec().filter(|spec| spec.has_changes())
    }

    pub fn found(&self) -> bool {
        !self.resources.is_empty() || self.unapplied().is_some()
    }

    pub fn failed(&self) -> bool {
        self.plan.spec().is_none() || any_error(&self.plan.problems)
    }
}

/// One warning for each drifted resource that the entries touch. It names no value.
pub fn warnings(entries: &[Entry], drifted: &[Drifted]) -> Vec<Problem> {
    let is_touched = |it: &&Drifted| {
        entries.iter().any(|entry| entry.address == it.address && entry.action >= Action::Update)
    };
    let warning = |resource: &Drifted| {
        let names = BTreeSet::from_iter(
            resource.differences.iter().filter_map(|it| it.path.split('/').next()),
        );
        let (what, risk) = match resource.deleted {
            true => ("was deleted outside CloudFormation".to_owned(), "a change to it may fail"),
            false => (
                format!(
                    "was changed outside CloudFormation (`{}`)",
                    Vec::from_iter(names).join("`, `")
                ),
                "applying may undo that, although the plan does not show it",
            ),
        };
        let when = resource
            .seen
            .map_or(String::new(), |seen| format!(", as of {}", seen.strftime("%Y-%m-%d")));
        Problem::warning(format!("`{}` {what}{when}: {risk}.", resource.address))
    };
    drifted.iter().filter(is_touched).map(warning).collect()
}
