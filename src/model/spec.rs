//! Everything that a member's digest binds.
//!
//! The serialised form of these types is the digest's input. A new field must be left out of the
//! JSON while it has its default, or every stored approval stops matching.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Counts, Digest, Entry, LookupKey, MemberName};

/// A stack's identity. Offline, an account or region that the config leaves out is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StackKey {
    pub account: String,
    pub region: String,
    pub name: String,
}

impl fmt::Display for StackKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.account, self.region, self.name)
    }
}

/// What applying a member does, which is exactly what its digest binds. The commit, the time and
/// the change set's name stay out, so that a rebase which changes nothing keeps its approvals.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    pub stack: StackKey,
    pub operation: Operation,
    /// `None` where there is no stack, or only an empty `REVIEW_IN_PROGRESS` one.
    pub deployed: Option<Deployed>,
    /// The template's bytes, with its nested templates and artifacts.
    pub template: Digest,
    pub parameters: BTreeMap<String, Input>,
    /// What CloudFormation looks up itself: exports, SSM parameters, other stacks' outputs.
    pub lookups: BTreeMap<LookupKey, Input>,
    pub settings: StackSettings,
    pub source: EntrySource,
    /// Sorted by address. Empty where `source` is `None`.
    pub entries: Vec<Entry>,
    pub outputs: BTreeMap<String, ValueChange>,
}

impl Spec {
    pub fn digest(&self) -> Digest {
        Digest::of("stackgate.member.v1", self)
    }

    /// Whether applying does anything. A member with holes always may.
    pub fn has_changes(&self) -> bool {
        self.operation != Operation::Nothing
    }

    /// The inputs that are not known yet, by name. A list is there once for each such item.
    pub fn holes(&self) -> impl Iterator<Item = (&str, &Hole)> {
        let parameters = self.parameters.iter().map(|(name, input)| (name.as_str(), input));
        let lookups = self.lookups.iter().map(|(key, input)| (key.as_ref(), input));
        parameters.chain(lookups).flat_map(|(name, input)| input.holes().map(move |it| (name, it)))
    }

    pub fn has_holes(&self) -> bool {
        self.holes().next().is_some()
    }

    /// Counts the entries by action. Returns `None` where the resources cannot be listed.
    pub fn counts(&self) -> Option<Counts> {
        (self.source != EntrySource::None).then(|| Counts::of(&self.entries))
    }
}

/// What is done to a stack as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    Nothing,
    Create,
    /// Deletes the stack whose first creation failed, then creates it.
    Recreate,
    /// With no entries, outputs or tags change.
    Update,
    /// Only settings that no change set carries: termination protection, the stack policy.
    Settings,
    /// Deletes the stack.
    Destroy,
}

/// Where a spec's entries come from. With `None`, they cannot be listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EntrySource {
    ChangeSet,
    Forecast,
    None,
}

/// The deployed stack that a spec was planned against.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deployed {
    pub stack_id: String,
    /// Of the deployed template, parameters and settings.
    pub fingerprint: Digest,
}

/// The value of a parameter, or of something that CloudFormation looks up.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Input {
    Known(String),
    /// A `NoEcho` value, or one made from it: only a salted hash is kept.
    Masked(Digest),
    /// A deployed `NoEcho` value, which is kept and never read.
    Kept,
    Hole(Hole),
    /// The items of a list that takes values from elsewhere. None is a list.
    List(Vec<Input>),
}

impl Input {
    /// The items of a list, or else the input itself.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// What is not known yet of it.
    pub fn holes(&self) -> impl Iterator<Item = &Hole> {
        self.items()
            .iter()
            .filter_map(|it| if let Self::Hole(hole) = it { Some(hole) } else { None })
    }

    /// Whether all of it is known and in clear.
    pub fn is_known(&self) -> bool {
        self.items().iter().all(|item| matches!(item, Self::Known(_)))
    }
}

/// An input whose value is unknown until the member `from` is applied.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hole {
    pub from: MemberName,
    /// The stack that will fill it.
    pub stack: StackKey,
    pub reads: SharedValue,
}

/// A value that a stack offers to others, by its name. It is stored as `output TopicArn`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum SharedValue {
    Output(String),
    /// An export of a nested stack. One of the stack itself is named by its output.
    Export(String),
    Ssm(String),
}

impl SharedValue {
    pub fn name(&self) -> &str {
        let (Self::Output(name) | Self::Export(name) | Self::Ssm(name)) = self;
        name
    }

    /// Digests bind these words.
    fn prefix(&self) -> &'static str {
        match self {
            Self::Output(_) => "output ",
            Self::Export(_) => "export ",
            Self::Ssm(_) => "SSM parameter ",
        }
    }
}

impl From<SharedValue> for String {
    fn from(value: SharedValue) -> Self {
        format!("{}{}", value.prefix(), value.name())
    }
}

impl TryFrom<String> for SharedValue {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let read = |kind: fn(String) -> Self| {
            text.strip_prefix(kind(String::new()).prefix()).map(|name| kind(name.to_owned()))
        };
        let found = [Self::Output, Self::Export, Self::Ssm].into_iter().find_map(read);
        found.ok_or_else(|| format!("`{text}` names no output, export or SSM parameter"))
    }
}

/// The settings of a stack besides its template and parameters. One that is `None` keeps what is
/// deployed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackSettings {
    pub tags: Option<BTreeMap<String, String>>,
    pub capabilities: BTreeSet<String>,
    pub service_role: Option<String>,
    pub termination_protection: Option<bool>,
    /// JSON.
    pub stack_policy: Option<String>,
    pub notification_arns: Option<BTreeSet<String>>,
    pub rollback: Option<Rollback>,
    /// Existing resources to take into the stack, by logical id.
    pub imports: BTreeMap<String, ResourceImport>,
}

/// The alarms that roll an update back, and for how long they are watched.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollback {
    /// CloudWatch alarm ARNs.
    pub alarms: BTreeSet<String>,
    /// Those of `alarms` that are known to be composite, which an ARN does not tell.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub composite: BTreeSet<String>,
    pub monitoring_minutes: u32,
}

/// An existing resource to take into a stack.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceImport {
    /// Such as `BucketName` to the bucket's name.
    pub identifier: BTreeMap<String, String>,
}

/// A value as people may see it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shown {
    Text(String),
    Masked,
    /// Known after apply.
    Unknown,
    /// In AWS, which an offline check does not ask.
    Unread,
    /// A parameter that an offline check finds no value for.
    Unset,
}

/// A value before and after. A side is `None` where the value is absent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueChange {
    pub before: Option<Shown>,
    pub after: Option<Shown>,
}
