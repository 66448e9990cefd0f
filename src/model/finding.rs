//! What an environment's policies say against a member's plan. This is also the stored form.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::prose::code;
use super::{Address, Digest};

/// The ids of blocking findings, by the digest of their member. No set is empty.
pub type FindingIds = BTreeMap<Digest, BTreeSet<Digest>>;

/// Whether a policy's new findings stop an apply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Block,
    Warn,
}

/// How far a rule got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FindingKind {
    /// The rules cannot be read, or crashed, or ran out of time.
    Broken,
    /// The rule fails.
    Violation,
    /// The rule needs a value or a template that cannot be had.
    Unjudged,
    /// The rule needs what is not known yet. It is judged before the member executes.
    Pending,
}

/// All that one rule has of one kind against one resource.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// What an override names. It binds the stack, the policy's owners, the rule and each check that
    /// failed. The values are bound by the member's digest, so no secret is hashed here.
    pub id: Digest,
    pub kind: FindingKind,
    /// The rule's name, or else the file or pattern of the rules.
    pub rule: String,
    pub level: Level,
    /// Who may override it: `@person` or `@org/team`, in lower case.
    pub owners: BTreeSet<String>,
    /// Empty where it is about the stack as a whole.
    pub address: Address,
    /// Sentences, with no secret in them.
    pub message: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The deployed stack does not have it already. False while it is pending.
    pub new: bool,
    /// An override holds for it. This is only for display: the gate goes by the approvals.
    #[serde(skip)]
    pub is_overridden: bool,
}

impl Finding {
    /// Whether an apply needs it overridden.
    pub fn blocks(&self) -> bool {
        self.level == Level::Block && self.new
    }

    /// Whether it is a rule that can block, and must still be judged.
    pub fn is_owed(&self) -> bool {
        self.level == Level::Block && self.kind == FindingKind::Pending
    }

    /// Names it in a few words, such as `` `no_public_buckets` for `Logs` ``.
    pub fn title(&self) -> String {
        match self.address.is_root() {
            true => code(&self.rule),
            false => format!("{} for {}", code(&self.rule), code(&self.address)),
        }
    }
}
