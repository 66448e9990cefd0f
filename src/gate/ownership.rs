//! What `codeowners` among an environment's `approvers` means for one member.
//!
//! A pull request chooses its own paths, so those can add an owner who must approve, but never one
//! whose approval is enough.

use std::collections::{BTreeMap, BTreeSet};

use super::rules::{Rule, Rules};
use super::{CodeOwners, Facts};
use crate::config::FILE;
use crate::model::{MemberName, MemberPlan, S3Object};

/// One version of the default branch's CODEOWNERS, with the files that its members are made from.
#[derive(Debug, Clone, Default)]
pub struct Ownership {
    pub codeowners: CodeOwners,
    /// Nested templates and code are included. A folder is written as `folder/.`, which has the
    /// owners of the folder as a whole and not those of any one file in it.
    pub files: BTreeMap<MemberName, BTreeSet<String>>,
}

/// The code owners of one member.
#[derive(Default)]
pub(super) struct Owners {
    /// Those whose approvals count towards `approvals`.
    pub eligible: BTreeSet<String>,
    /// Each changed file that has owners needs the approval of one of them.
    pub required: BTreeMap<String, BTreeSet<String>>,
}

pub(super) fn owners(member: &MemberPlan, rule: Rule, rules: &Rules, facts: &Facts) -> Owners {
    let Some(Ownership { codeowners, files }) = rule.ownership else { return Owners::default() };
    let mut known: BTreeSet<&str> = BTreeSet::new();
    if let Some(owner) = rule.owner {
        let paths = owner.files.iter().chain([&owner.template]);
        known.extend(paths.chain(files.get(&owner.name).into_iter().flatten()).map(String::as_str));
    }
    // A template in S3 is chosen by the config, and no pattern of CODEOWNERS is about its URL.
    known.retain(|path| !S3Object::is_named_by(path));
    let is_unowned = known.iter().all(|path| codeowners.of(path).is_empty());
    if is_unowned || rules.is_among(&facts.reconfigured) {
        known.insert(FILE);
    }
    let chosen = member.files.iter().chain([&member.template]).map(String::as_str);
    let paths = known.iter().copied().chain(chosen).filter(|path| !path.is_empty());
    let changed = paths.flat_map(|path| facts.changes.affecting(path));
    let required = changed.map(|path| (path.to_owned(), codeowners.of(path)));
    Owners {
        required: required.filter(|(_, owners)| !owners.is_empty()).collect(),
        eligible: known.iter().flat_map(|path| codeowners.of(path)).collect(),
    }
}
