//! The stored form of a review. Values are kept as they are shown, so no secret is among them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Address, Digest};

pub const MASKED: &str = "(masked)";
pub const UNKNOWN: &str = "(known after apply)";

/// The detail that reviewers are shown of a member's plan. The digest does not bind it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    pub resources: BTreeMap<Address, Detail>,
    /// The marked ones first.
    pub security: Vec<SecurityChange>,
    /// How many more security changes there are than are kept.
    pub security_omitted: usize,
    pub renames: Vec<Rename>,
    /// The changing resources under each value that other stacks can read, by the name of the
    /// output or SSM parameter.
    pub feeds: BTreeMap<String, BTreeSet<Address>>,
    /// The construct path of each entry that CDK made, below its stack. The author chooses it, so it
    /// is shown only beside the type and the logical id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub constructs: BTreeMap<Address, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub assets: Vec<AssetChange>,
}

/// What changes in one resource, and why.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    /// Where the new template has the resource, or the property that forces its replacement.
    pub place: Option<SourceLine>,
    pub changes: Vec<PropertyChange>,
    /// How many more changes there are than are kept.
    pub omitted: usize,
    /// The one that explains most comes first.
    pub causes: Vec<Cause>,
}

/// A CDK asset that the stack does not run on yet. Only the names of its files are kept.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AssetChange {
    /// What CDK calls it, such as `Handler/Code`.
    pub name: String,
    /// `s3://BUCKET/KEY`, or `REPOSITORY:TAG`.
    pub destination: String,
    /// Of its contents.
    pub digest: Digest,
    /// Such as `a zip of 5 files`.
    pub summary: String,
    /// The files that differ from those of the zip that it takes the place of.
    pub files: BTreeMap<String, FileChange>,
    /// How many more differ than are kept.
    pub omitted: usize,
}

/// How a file of an asset differs. `Changed` is in its bytes or its executable bit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileChange {
    Added,
    Changed,
    Removed,
}

/// A line of a file in the repository.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
}

/// A property's value before and after. A side is `None` where the property is absent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PropertyChange {
    /// Such as `Tags[0].Value`.
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl PropertyChange {
    /// Whether both sides are the same expression, whose value may be another after the apply.
    pub fn is_same_expression(&self) -> bool {
        let after = self.after.as_ref().filter(|after| after.contains(UNKNOWN));
        after.is_some_and(|after| Some(after.replace(&format!(" {UNKNOWN}"), "")) == self.before)
    }

    /// The top-level property.
    pub fn attribute(&self) -> &str {
        self.path.split(['.', '[', ' ']).next().unwrap_or_default()
    }
}

/// Why an attribute changes, where that is not simply an edit of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub attribute: String,
    pub origin: CauseOrigin,
}

/// The resource or input whose change makes an attribute change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CauseOrigin {
    Resource(Address),
    Parameter(String),
    /// The name of an export, an SSM parameter or another stack's output.
    Lookup(String),
}

/// A permission or network rule that is added or removed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecurityChange {
    pub address: Address,
    /// Else it is removed.
    pub added: bool,
    /// Such as `IAM statement`.
    pub kind: String,
    /// A sentence.
    pub rule: String,
    /// What makes it broad, such as `any action` or `open to the internet`.
    pub marks: Vec<String>,
}

/// A delete and a create that look like one resource under a new logical id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rename {
    pub from: Address,
    pub to: Address,
}
