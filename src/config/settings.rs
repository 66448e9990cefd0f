//! A stack's settings besides its template and parameters, and what it means to leave one out.

use std::collections::{BTreeMap, BTreeSet};

use super::reader::{ANY, Format, Reader, given};
use super::{Environment, Member, Version};
use crate::model::{ResourceImport, Rollback, StackSettings};
use crate::template::{Field, Kind, Node};

/// What stands for an empty stack policy while a member is being read.
pub const NO_POLICY: &str = "{}";

const ARN: Format =
    Format { expected: "ARNs, or `keep`", accepts: |text| text.starts_with("arn:") };

/// A stack setting that can be left out. It is displayed as its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Setting {
    Tags,
    TerminationProtection,
    StackPolicy,
    NotificationArns,
    Rollback,
}

impl Setting {
    pub const ALL: [Self; 5] = [
        Self::Tags,
        Self::TerminationProtection,
        Self::StackPolicy,
        Self::NotificationArns,
        Self::Rollback,
    ];

    /// How the config says that there is none of it.
    pub fn empty(self) -> &'static str {
        match self {
            Self::Tags | Self::StackPolicy | Self::Rollback => "{}",
            Self::TerminationProtection => "false",
            Self::NotificationArns => "[]",
        }
    }

    /// Whether the settings mention it, if only to say that there is none.
    fn is_given(self, settings: &StackSettings) -> bool {
        match self {
            Self::Tags => settings.tags.is_some(),
            Self::TerminationProtection => settings.termination_protection.is_some(),
            Self::StackPolicy => settings.stack_policy.is_some(),
            Self::NotificationArns => settings.notification_arns.is_some(),
            Self::Rollback => settings.rollback.is_some(),
        }
    }

    /// Whether the settings have something of it that could be cleared.
    pub fn is_on(self, settings: &StackSettings) -> bool {
        match self {
            Self::Tags => settings.tags.as_ref().is_some_and(|it| !it.is_empty()),
            Self::TerminationProtection => settings.termination_protection == Some(true),
            Self::StackPolicy => settings.stack_policy.as_deref().is_some_and(|it| !is_open(it)),
            Self::NotificationArns => settings.notification_arns.iter().any(|it| !it.is_empty()),
            Self::Rollback => settings.rollback.iter().any(|it| *it != Rollback::default()),
        }
    }

    /// Makes the settings say that there is none of it.
    pub fn clear(self, settings: &mut StackSettings) {
        match self {
            Self::Tags => settings.tags = Some(BTreeMap::new()),
            Self::TerminationProtection => settings.termination_protection = Some(false),
            Self::StackPolicy => settings.stack_policy = Some(OPEN_POLICY.to_owned()),
            Self::NotificationArns => settings.notification_arns = Some(BTreeSet::new()),
            Self::Rollback => settings.rollback = Some(Rollback::default()),
        }
    }
}

/// A stack policy cannot be deleted, so it is cleared by one that allows every update.
const OPEN_POLICY: &str =
    r#"{"Statement":[{"Effect":"Allow","Action":"Update:*","Principal":"*","Resource":"*"}]}"#;

/// Whether a stack policy is as good as none: it only has statements that allow every update.
fn is_open(policy: &str) -> bool {
    let policy: serde_json::Value = serde_json::from_str(policy).unwrap_or_default();
    let listed = &policy["Statement"];
    let statements = listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice);
    let allows_all = |statement: &serde_json::Value| {
        let is =
            |key, all: &str| statement[key] == all || statement[key] == serde_json::json!([all]);
        is("Effect", "Allow")
            && is("Action", "Update:*")
            && is("Resource", "*")
            && statement["Condition"].is_null()
    };
    !statements.is_empty() && statements.iter().all(allows_all)
}

/// Why a member has no value for a setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unset {
    /// Its config, which has this version, does not mention it.
    LeftOut(Version),
    Keep,
    /// It is written as empty. Only a stack policy has no value that says so.
    Cleared,
}

impl Member {
    /// Whether the stack is to lose what it has of a setting for which the config has no value.
    /// Leaving one out clears it only where the file and the environment's rules both say version 2.
    pub fn clears(&self, setting: Setting, environment: &Environment) -> bool {
        self.asks_to_clear(setting)
            && (environment.version == Version::Two || self.unset[&setting] == Unset::Cleared)
    }

    /// Like [`Self::clears`], by the member's own file alone.
    pub fn asks_to_clear(&self, setting: Setting) -> bool {
        let asks =
            matches!(self.unset.get(&setting), Some(Unset::Cleared | Unset::LeftOut(Version::Two)));
        // A deletion needs `termination_protection: false` in so many words.
        asks && !self.destroy
    }

    /// Works out [`Self::unset`] once all of its settings are read. `kept` are those written as `keep`.
    pub(super) fn note_unset(&mut self, kept: &BTreeSet<Setting>, version: Version) {
        if self.settings.stack_policy.take_if(|policy| policy == NO_POLICY).is_some() {
            self.unset.insert(Setting::StackPolicy, Unset::Cleared);
        }
        for setting in Setting::ALL.into_iter().filter(|it| !it.is_given(&self.settings)) {
            let why = if kept.contains(&setting) { Unset::Keep } else { Unset::LeftOut(version) };
            self.unset.entry(setting).or_insert(why);
        }
    }
}

/// Whether a setting is written as `{}`, `[]` or `false`, any of which clears it.
pub fn is_empty(node: &Node) -> bool {
    match &node.kind {
        Kind::Map(fields) => fields.is_empty(),
        Kind::List(items) => items.is_empty(),
        Kind::Scalar(..) => node.boolean() == Some(false),
    }
}

impl Reader<'_> {
    /// Whether a setting is written as `keep`.
    pub fn is_keep(&mut self, field: &Field) -> bool {
        let text = field.value.text().and_then(|text| self.expand(text, field.value.line));
        text.is_some_and(|text| text.eq_ignore_ascii_case("keep"))
    }

    pub fn termination_protection(&mut self, field: &Field) -> Option<bool> {
        let choices = [("true", true), ("false", false), ("keep", false)];
        let written = field.value.boolean().or(is_empty(&field.value).then_some(false));
        written.or_else(|| self.choice(field, &choices))
    }

    pub fn arns(&mut self, field: &Field) -> BTreeSet<String> {
        if is_empty(&field.value) {
            return BTreeSet::new();
        }
        let arns: BTreeSet<_> = self.texts(field, &ARN);
        if arns.len() > 5 {
            self.error(
                field.line,
                format!("CloudFormation takes at most 5 `{}`. Remove some.", field.key),
            );
        }
        arns
    }

    pub fn rollback(&mut self, field: &Field) -> Rollback {
        if is_empty(&field.value) {
            return Rollback::default();
        }
        let fields = self.map(field);
        self.only(fields, &["alarms", "composite_alarms", "monitoring_minutes"]);
        let minutes = given(&field.value, "monitoring_minutes").and_then(|it| self.number(it, 180));
        let [metric, composite] = ["alarms", "composite_alarms"].map(|key| {
            let alarms = given(&field.value, key).filter(|alarms| {
                let is_keep = self.is_keep(alarms);
                if is_keep {
                    self.error(alarms.line, "Write `rollback: keep`, which keeps the alarms.");
                }
                !is_keep
            });
            alarms.map(|it| self.arns(it)).unwrap_or_default()
        });
        let alarms = &metric | &composite;
        if alarms.len() > 5 && metric.len().max(composite.len()) <= 5 {
            self.error(
                field.line,
                "CloudFormation takes at most 5 alarms, of both kinds together. Join some in a composite alarm.",
            );
        }
        Rollback { alarms, composite, monitoring_minutes: minutes.unwrap_or_default() }
    }

    pub fn import(&mut self, field: &Field) -> ResourceImport {
        let (id, fields) = (&field.key, field.value.fields());
        if fields.is_empty() {
            let message =
                format!("Say which resource to import, as in `{id}: {{BucketName: my-bucket}}`.");
            self.error(field.line, message);
        }
        let pairs = fields.iter().filter_map(|it| Some((it.key.clone(), self.text(it, &ANY)?)));
        ResourceImport { identifier: pairs.collect() }
    }

    /// Reads a stack policy and returns it as JSON. An empty one is [`NO_POLICY`].
    pub fn stack_policy(&mut self, node: &Node) -> Option<String> {
        if is_empty(node) {
            return Some(NO_POLICY.to_owned());
        }
        if node.get("Statement").is_none() {
            return self.fail(node.line, "A stack policy needs a `Statement` list.");
        }
        let mut policy = node.clone();
        if self.variables.is_version_2() {
            self.expand_all(&mut policy)?;
        }
        Some(policy.to_json())
    }

    fn expand_all(&mut self, node: &mut Node) -> Option<()> {
        match &mut node.kind {
            Kind::Scalar(text, _) => self.expand(text, node.line).map(|filled| *text = filled),
            Kind::List(items) => items.iter_mut().try_for_each(|it| self.expand_all(it)),
            Kind::Map(fields) => {
                fields.iter_mut().try_for_each(|it| self.expand_all(&mut it.value))
            }
        }
    }
}
