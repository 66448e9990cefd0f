//! Why the gate says no. Each reason ends with the next step.

use std::collections::BTreeSet;
use std::fmt;

use indexmap::IndexSet;

use crate::impact::Risk;
use crate::model::prose::{and_list, code, short_list};
use crate::model::{Login, MemberName};

/// The most clauses in one reason. More would bury the next step.
const CLAUSES_SHOWN: usize = 5;

/// One reason against an apply, with the member that it is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    /// `None` where the reason holds for the whole pull request.
    pub member: Option<MemberName>,
    pub reason: Reason,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.member {
            Some(member) => write!(f, "`{member}` {}", self.reason),
            None => self.reason.fmt(f),
        }
    }
}

/// Why the gate refuses. A reason about one member reads on from that member's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error("The pull request is a draft. Mark it ready for review.")]
    Draft,
    #[error("The pull request is closed. Reopen it.")]
    Closed,
    #[error("The plan has errors. Fix them first.")]
    Broken,
    #[error("could not be planned. Fix that, or name only the other stacks.")]
    Unplanned,
    #[error("was only checked offline, so it has no plan to apply. The plan comment says why.")]
    Offline,
    #[error("applies only from a pull request into `{0}`.")]
    Branch(String),
    #[error("is applied when the pull request is merged. Have it approved, then merge.")]
    AfterMerge,
    #[error("has {have} of {need} approvals{}.{}", from(.approvers), .notes.concat())]
    Approvals { have: usize, need: usize, approvers: BTreeSet<String>, notes: Vec<String> },
    #[error("needs approval by a code owner of `{path}`: {}.", any_of(.owners))]
    CodeOwner { path: String, owners: BTreeSet<String> },
    #[error(
        "must be approved by a code owner, but the default branch's CODEOWNERS names none for \
         its files or `stackgate.yml`. Merge a CODEOWNERS line for them first."
    )]
    Unowned,
    #[error(
        "must be approved by a code owner, but CODEOWNERS named none for it when this was merged. \
         Merge a line for it, then say `/plan all` on a newer pull request."
    )]
    UnownedAtMerge,
    #[error("{}. That needs `/approve` with `--destructive`.{}", clauses(.0), protect(.0))]
    Destructive(Vec<Risk>),
    #[error("{}. Run again with `--destructive` to allow that.{}", clauses(.0), protect(.0))]
    DestructiveSaved(Vec<Risk>),
    #[error("is blocked by {}. Fix that{}.{}", clauses(.findings), or_override(.owners), .notes.concat())]
    Findings { findings: Vec<String>, owners: BTreeSet<String>, notes: Vec<String> },
    #[error("is blocked by {}. Fix that, or run again with `--override`.", clauses(.0))]
    FindingsSaved(Vec<String>),
    #[error("has no plan that can be applied here. Plan again.")]
    UnplannedSaved,
    #[error("was planned anew after that command. Read the plan, then `/apply` again.")]
    Unseen,
    #[error("waits for `{0}`, which is not applied yet. Apply that first.")]
    Waits(MemberName),
    #[error(
        "waits for `{first}`, which applies only from `{branch}`. Apply the same change from a pull \
         request into that branch, then say `/plan` here."
    )]
    WaitsElsewhere { first: MemberName, branch: String },
    #[error(
        "comes `after` `{0}`, which the default branch names and this plan lacks. Update the \
         branch, or say `/plan {0}`. To remove or move that stack, use a pull request of its own."
    )]
    TwinUnplanned(MemberName),
    #[error(
        "comes `after` the app `{0}`, and this plan has no stack of that. Keep its stacks in the \
         assembly. If it has none there, first merge `environments` for it that say so."
    )]
    AppUnplanned(MemberName),
    #[error(
        "comes `after` the app `{0}`, whose deployed stacks this plan could not list. Give the plan \
         role `cloudformation:ListStacks`, then say `/plan`."
    )]
    AppUnlisted(MemberName),
    #[error(
        "comes `after` the app `{app}`, and this plan lacks its deployed stack `{stack}`. Keep that \
         in the assembly, delete it by a component with `destroy: true`, or first merge `stacks` \
         that leave it out."
    )]
    LeftApp { app: MemberName, stack: String },
    #[error(
        "is linked to `{other}`, which has changed on `{branch}` in a way that this plan does not \
         know of. Update the branch."
    )]
    Linked { branch: String, other: MemberName },
    #[error(
        "has changes on `{0}` that this pull request lacks, and applying would revert them. \
         Update the branch."
    )]
    Behind(String),
    #[error(
        "has changed again on `{0}` since this was merged, and applying would revert that. Say \
         `/plan all` on a newer pull request."
    )]
    Overtaken(String),
    #[error("has changed on `{0}` since this plan was made. Say `/plan`.")]
    BranchMoved(String),
    #[error("is in an environment without `{0}` under `automation`. A person must say `/apply`.")]
    Unautomated(Login),
    #[error(
        "is locked by {0}. Merge or close that pull request, or say `/unlock` there. If it is \
         deleted, or stackgate no longer serves its repository, say `/unlock` here. An issue holds \
         a lock only until its apply ends."
    )]
    Locked(String),
    #[error(
        "The plan has changed since the digest that the emergency names. Read the plan comment, \
         and repeat the command with `{0}`."
    )]
    EmergencyOutdated(String),
    #[error(
        "falls under `{environment}`, whose `emergency` list on the default branch does not have \
         `{login}`. {}{}", ask(.listed), .notes.concat()
    )]
    NotInEmergency {
        login: Login,
        environment: String,
        listed: BTreeSet<String>,
        notes: Vec<String>,
    },
    #[error("{}. To allow that, end the command with `--destructive`.", clauses(.0))]
    DestructiveEmergency(Vec<Risk>),
    #[error("would have resources skipped. That needs `/approve` with `--destructive`.")]
    Skipping,
    #[error(
        "would be left with resources that do not match its template. Run again with \
         `--destructive` to allow that."
    )]
    SkippingInTerminal,
}

impl Reason {
    pub fn of(self, member: &MemberName) -> Refusal {
        Refusal { member: Some(member.clone()), reason: self }
    }

    /// What would lift this reason. Returns `None` where that is a matter of counting approvals.
    fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::Approvals { .. } | Self::Destructive(_) | Self::DestructiveSaved(_) => {
                return None;
            }
            Self::Skipping | Self::SkippingInTerminal => return None,
            Self::EmergencyOutdated(_)
            | Self::NotInEmergency { .. }
            | Self::DestructiveEmergency(_) => "another emergency, or its approvals".to_owned(),
            Self::Findings { owners, .. } if owners.is_empty() => "its findings fixed".to_owned(),
            Self::Findings { .. } | Self::FindingsSaved(_) => {
                "its findings fixed or overridden".to_owned()
            }
            Self::Draft => "to be marked ready for review".to_owned(),
            Self::Closed => "to be reopened".to_owned(),
            Self::Broken | Self::Unplanned => "its errors fixed".to_owned(),
            Self::Offline | Self::Unseen | Self::UnplannedSaved => "a new plan".to_owned(),
            Self::Branch(branch) => format!("`{branch}` as its base"),
            Self::AfterMerge => "to be merged".to_owned(),
            Self::CodeOwner { .. } | Self::Unowned => "a code owner's approval".to_owned(),
            Self::Waits(_) | Self::WaitsElsewhere { .. } => {
                "the stacks before it applied".to_owned()
            }
            Self::TwinUnplanned(twin) | Self::AppUnplanned(twin) => format!("`{twin}` in its plan"),
            Self::AppUnlisted(app) => format!("a list of the stacks of `{app}`"),
            Self::LeftApp { stack, .. } => format!("the stack `{stack}` in its plan"),
            Self::Behind(_) | Self::Linked { .. } => "an update of the branch".to_owned(),
            Self::Overtaken(_) | Self::UnownedAtMerge => "a newer pull request".to_owned(),
            Self::BranchMoved(_) => "a new plan".to_owned(),
            Self::Unautomated(_) => "a person's `/apply`".to_owned(),
            Self::Locked(holder) => format!("{holder} to release its locks"),
        })
    }

    /// Whether an owner's `/approve` with `--override` could remove it.
    pub fn wants_override(&self) -> bool {
        matches!(self, Self::Findings { owners, .. } if !owners.is_empty())
    }

    /// Whether one more approval could remove it.
    pub fn wants_approval(&self) -> bool {
        matches!(self, Self::Approvals { .. } | Self::CodeOwner { .. } | Self::Destructive(_))
            || *self == Self::Skipping
    }
}

/// What would lift all of the refusals, such as `1 approval and an update of the branch`.
pub fn remedy(refusals: &[Refusal]) -> Option<String> {
    let reasons = || refusals.iter().map(|refusal| &refusal.reason);
    let lacking = reasons().filter_map(|reason| match reason {
        Reason::Approvals { have, need, .. } => Some((need - have, *have)),
        _ => None,
    });
    let destructive = reasons().any(|reason| matches!(reason, Reason::Destructive(_)));
    let approvals = lacking.max().or(destructive.then_some((1, 0))).map(|(lacking, have)| {
        let more = if have > 0 { " more" } else { "" };
        match (lacking, destructive) {
            (1, false) => format!("1{more} approval"),
            (1, true) => format!("1{more} approval with `--destructive`"),
            (_, false) => format!("{lacking}{more} approvals"),
            (_, true) => format!("{lacking}{more} approvals (one with `--destructive`)"),
        }
    });
    let mut needs: IndexSet<String> = approvals.into_iter().collect();
    needs.extend(reasons().filter_map(Reason::remedy));
    (!needs.is_empty()).then(|| and_list(&Vec::from_iter(needs)))
}

/// Tells of `on_replace: protect`, where `block` is what asks about a replacement.
fn protect(risks: &[Risk]) -> &'static str {
    let is_routine = |risk: &Risk| matches!(risk, Risk::Blocked { is_routine: true, .. });
    if risks.iter().all(is_routine) {
        " Under `on_replace: protect` it would need no flag."
    } else if risks.iter().any(|risk| matches!(risk, Risk::Blocked { .. })) {
        " `on_replace: protect` would still ask about this, but not about routine replacements."
    } else {
        ""
    }
}

fn or_override(owners: &BTreeSet<String>) -> String {
    match owners.is_empty() {
        true => ": the policy names no `owners` who could override it".to_owned(),
        false => format!(", or have {} say `/approve` with `--override`", any_of(owners)),
    }
}

fn any_of(names: &BTreeSet<String>) -> String {
    Vec::from_iter(names.iter().map(code)).join(" or ")
}

fn ask(listed: &BTreeSet<String>) -> String {
    match listed.is_empty() {
        true => "It has nobody, so have the plan approved.".to_owned(),
        false => format!("Ask {}, or have the plan approved.", any_of(listed)),
    }
}

fn from(approvers: &BTreeSet<String>) -> String {
    if approvers.is_empty() { String::new() } else { format!(" from {}", any_of(approvers)) }
}

/// Joins the first few clauses with semicolons.
pub fn clauses(all: &[impl ToString]) -> String {
    short_list(&Vec::from_iter(all.iter().map(ToString::to_string)), CLAUSES_SHOWN, "; ", "; and ")
}
