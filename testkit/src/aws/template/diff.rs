//! The entries between two versions of a stack.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Resolved, Version, types};
use crate::aws::wire::Loose;

const ATTRIBUTES: [&str; 5] =
    ["Metadata", "CreationPolicy", "UpdatePolicy", "DeletionPolicy", "UpdateReplacePolicy"];

#[derive(Clone)]
pub struct Change {
    /// A `ResourceChange`, with what `IncludePropertyValues` adds.
    pub entry: Value,
    /// A nested stack's own changes.
    pub children: Option<Vec<Change>>,
}

/// How the nested stacks are looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nesting {
    /// With their parameters' real values, as an execution has them.
    Exact,
    /// As by a change set that includes them: each placeholder differs from the deployed value.
    Placeholders { certain: bool },
    /// As by a change set that does not include them, which always lists each as changed.
    Flat,
}

pub struct Diff<'a> {
    nesting: Nesting,
    old: &'a Version,
    new: &'a Version,
    /// Parameters that the parent fills from a resource that changes, and whether that is certain.
    moving: BTreeMap<String, bool>,
    /// Once a stack changes at all, AWS lists every nested stack in it.
    updating: bool,
    changes: BTreeMap<String, Change>,
}

impl<'a> Diff<'a> {
    pub fn new(old: &'a Version, new: &'a Version) -> Self {
        Self::with_nesting(old, new, Nesting::Exact)
    }

    pub fn with_nesting(old: &'a Version, new: &'a Version, nesting: Nesting) -> Self {
        Self::with_moving(old, new, nesting, BTreeMap::new())
    }

    fn with_moving(
        old: &'a Version,
        new: &'a Version,
        nesting: Nesting,
        moving: BTreeMap<String, bool>,
    ) -> Self {
        let updating = nesting == Nesting::Flat;
        let diff = Self { nesting, old, new, moving, updating, changes: BTreeMap::new() }.settle();
        if diff.is_empty() || new.children.is_empty() {
            diff
        } else {
            Self { updating: true, ..diff }.settle()
        }
    }

    /// A change spreads through references, so entries are redone until none differs.
    fn settle(mut self) -> Self {
        let (old, new) = (self.old.active("Resources"), self.new.active("Resources"));
        let ids: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let mut settled = false;
        while !settled {
            settled = true;
            for id in &ids {
                let change = match (old.get(**id), new.get(**id)) {
                    (Some(old), Some(new)) => self.modify(id, old, new),
                    (Some(old), None) => Some(self.remove(id, old)),
                    (None, new) => new.map(|new| self.add(id, new)),
                };
                if let Some(change) = change {
                    settled &=
                        self.changes.get(**id).is_some_and(|last| last.entry == change.entry);
                    self.changes.insert(id.to_string(), change);
                }
            }
        }
        self
    }

    pub fn changes(&self) -> Vec<Change> {
        self.changes.values().cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        let outputs = |version: &Version| -> Vec<_> {
            version
                .outputs()
                .into_iter()
                .map(|(name, output)| (name.clone(), output.value))
                .collect()
        };
        self.changes.is_empty()
            && self.old.tags == self.new.tags
            && outputs(self.old) == outputs(self.new)
    }

    /// Whether executing certainly gives this value from a resource that it replaces.
    pub fn replaces(&self, value: &Resolved) -> bool {
        value.references.iter().any(|reference| self.moves(reference) == Some(true))
    }

    /// Whether a `Ref` or `Fn::GetAtt` may give another value, and if so whether it certainly does.
    fn moves(&self, reference: &str) -> Option<bool> {
        let (id, attribute) = reference.split_once('.').unwrap_or((reference, ""));
        match self.changes.get(id)?.entry["Replacement"].as_str()? {
            "True" => Some(true),
            "False" if attribute.is_empty() => None,
            _ => Some(false),
        }
    }

    fn entry(&self, action: &str, id: &str, resource: &Value) -> Value {
        json!({
            "Action": action, "LogicalResourceId": id, "ResourceType": resource["Type"],
            "PhysicalResourceId": self.old.physical_ids.get(id), "Scope": [], "Details": [],
        })
    }

    fn add(&self, id: &str, new: &Value) -> Change {
        let mut entry = self.entry("Add", id, new);
        entry["AfterContext"] = context(self.new, new);
        let child = self.new.children.get(id);
        Change {
            entry,
            children: child.map(|child| Diff::new(&Version::default(), child).changes()),
        }
    }

    fn remove(&self, id: &str, old: &Value) -> Change {
        let mut entry = self.entry("Remove", id, old);
        let default = match (old.text("Type"), old["Properties"].get("DBClusterIdentifier")) {
            ("AWS::RDS::DBCluster", _) | ("AWS::RDS::DBInstance", None) => "Snapshot",
            _ => "Delete",
        };
        let policy = self.old.resolve(&old["DeletionPolicy"]).value;
        entry["PolicyAction"] =
            policy.as_str().unwrap_or(default).replace("ExceptOnCreate", "").into();
        entry["BeforeContext"] = context(self.old, old);
        Change { entry, children: None }
    }

    fn modify(&self, id: &str, old: &Value, new: &Value) -> Option<Change> {
        let mut details = self.details(old, new);
        let child = self.nested(id, new);
        if child.as_ref().is_some_and(|child| self.updating || !child.is_empty()) {
            let target = json!({"Attribute": "Properties", "RequiresRecreation": "Never"});
            details.push(
                json!({"Target": target, "Evaluation": "Dynamic", "ChangeSource": "Automatic"}),
            );
        }
        if details.is_empty() {
            return None;
        }
        let mut entry = self.entry("Modify", id, new);
        let replacement = replacement(&details);
        if replacement == "True" {
            let policy = self.new.resolve(&new["UpdateReplacePolicy"]).value;
            entry["PolicyAction"] =
                format!("ReplaceAnd{}", policy.as_str().unwrap_or("Delete")).into();
        }
        let scope: BTreeSet<_> =
            details.iter().map(|item| item["Target"].text("Attribute")).collect();
        entry["Scope"] = json!(scope);
        entry["Replacement"] = replacement.into();
        entry["Details"] = details.into();
        entry["BeforeContext"] = context(self.old, old);
        entry["AfterContext"] = context(self.new, new);
        Some(Change { entry, children: child.map(|child| child.changes()) })
    }

    fn nested(&self, id: &str, resource: &Value) -> Option<Self> {
        let (old, new) = (self.old.children.get(id)?, self.new.children.get(id)?);
        let moving =
            resource["Properties"].entries("Parameters").filter_map(|(name, expression)| {
                let causes = self.causes(&self.new.resolve(expression));
                let placeholder = match self.nesting {
                    Nesting::Placeholders { certain } if new.placeholders.contains(name) => {
                        Some(certain)
                    }
                    _ => None,
                };
                Some((
                    name.clone(),
                    causes.iter().map(|cause| cause.certain).chain(placeholder).max()?,
                ))
            });
        Some(Self::with_moving(old, new, self.nesting, moving.collect()))
    }

    fn details(&self, old: &Value, new: &Value) -> Vec<Value> {
        let kind = new.text("Type");
        let mut details = Vec::new();
        if self.old.tags != self.new.tags && types::takes_tags(kind) {
            let target = json!({"Attribute": "Tags", "RequiresRecreation": "Never"});
            details.push(json!({"Target": target, "Evaluation": "Static"}));
        }
        let properties = old.entries("Properties").chain(new.entries("Properties"));
        for name in properties.map(|(name, _)| name).collect::<BTreeSet<_>>() {
            let mut target = match name.as_str() {
                "Tags" => json!({"Attribute": "Tags"}),
                _ => json!({"Attribute": "Properties", "Name": name}),
            };
            target["RequiresRecreation"] = types::recreation(kind, name).into();
            target["Path"] = format!("/Properties/{name}").into();
            details.extend(self.compare(
                target,
                &old["Properties"][name],
                &new["Properties"][name],
            ));
        }
        for name in ATTRIBUTES {
            let target = json!({"Attribute": name, "RequiresRecreation": "Never", "Path": format!("/{name}")});
            details.extend(self.compare(target, &old[name], &new[name]));
        }
        details
    }

    fn compare(&self, mut target: Value, old: &Value, new: &Value) -> Vec<Value> {
        let (before, after) = (self.old.resolve(old), self.new.resolve(new));
        let edited = before.value != after.value;
        let mut causes = self.causes(&after);
        if edited {
            let changed = after.parameters.iter().filter(|name| {
                let differs = self.old.values.get(*name) != self.new.values.get(*name);
                differs && !self.new.is_from_ssm(name)
            });
            causes.extend(changed.map(|name| Cause::new("ParameterReference", name, true)));
            let certain = causes.is_empty();
            causes.push(Cause { source: "DirectModification", entity: None, certain });
        }
        if causes.is_empty() {
            return Vec::new();
        }
        target["BeforeValue"] = display(self.old.shown(old));
        target["AfterValue"] = if edited { display(self.new.shown(new)) } else { UNKNOWN.into() };
        target["AttributeChangeType"] = match (before.value, after.value) {
            (Value::Null, _) => "Add",
            (_, Value::Null) => "Remove",
            _ => "Modify",
        }
        .into();
        let detail = |Cause { source, entity, certain }| {
            let evaluation = if certain { "Static" } else { "Dynamic" };
            json!({"Target": target, "Evaluation": evaluation, "ChangeSource": source, "CausingEntity": entity})
        };
        causes.into_iter().map(detail).collect()
    }

    /// Why a value may differ although its expression does not.
    fn causes(&self, value: &Resolved) -> Vec<Cause> {
        let resources = value.references.iter().filter_map(|name| {
            let source = if name.contains('.') { "ResourceAttribute" } else { "ResourceReference" };
            Some(Cause::new(source, name, self.moves(name)?))
        });
        let parameters = value.parameters.iter().filter_map(|name| {
            Some(Cause::new("ParameterReference", name, *self.moving.get(name)?))
        });
        resources.chain(parameters).collect()
    }
}

struct Cause {
    source: &'static str,
    entity: Option<String>,
    certain: bool,
}

impl Cause {
    fn new(source: &'static str, entity: &str, certain: bool) -> Self {
        Self { source, entity: Some(entity.to_owned()), certain }
    }
}

fn replacement(details: &[Value]) -> &'static str {
    let recreation = |detail: &Value| detail["Target"].text("RequiresRecreation").to_owned();
    if details.iter().any(|item| recreation(item) == "Always" && item["Evaluation"] == "Static") {
        "True"
    } else if details.iter().any(|item| recreation(item) != "Never") {
        "Conditional"
    } else {
        "False"
    }
}

const UNKNOWN: &str = "{{changeSet:KNOWN_AFTER_APPLY}}";

fn context(version: &Version, resource: &Value) -> Value {
    let properties = version.shown(&resource["Properties"]);
    display(json!({"Properties": if properties.is_null() { json!({}) } else { properties }}))
}

/// A value as the text that a reply holds.
fn display(value: Value) -> Value {
    fn hide_calls(value: Value) -> Value {
        let is_call = |key: &String| key == "Ref" || key == "Parent" || key.starts_with("Fn::");
        match value {
            Value::Object(map) if map.keys().any(is_call) => UNKNOWN.into(),
            Value::Object(map) => {
                map.into_iter().map(|(key, item)| (key, hide_calls(item))).collect()
            }
            Value::Array(items) => items.into_iter().map(hide_calls).collect(),
            scalar => scalar,
        }
    }
    match hide_calls(value) {
        tree @ (Value::Object(_) | Value::Array(_)) => tree.to_string().into(),
        scalar => scalar,
    }
}
