//! What an execution does to each resource, by AWS's rules.
//!
//! The emulator reports every resource of a stack as updated, new ones too, and deletes in silence.
//! So only the times, the physical ids and the failed deletions are taken from it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::aws::Replacement;
use crate::aws::script::Surprises;
use crate::aws::template::{Change, Diff, Version};
use crate::aws::wire::Loose;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Create,
    Update,
    Replace(Replacement),
    Remove,
}

/// One resource's part in an execution.
pub struct Step {
    pub work: Work,
    pub address: String,
    pub logical_id: String,
    pub resource_type: String,
    /// The physical ids before and after. One that does not exist is empty.
    pub old: String,
    pub new: String,
    /// When the emulator began and ended its work on the resource.
    pub began: Value,
    pub ended: Value,
    /// Whether a policy keeps the old resource.
    pub retained: bool,
    /// Why a clean-up cannot delete it.
    pub undeletable: Option<String>,
    /// The steps inside a nested stack.
    pub children: Vec<Step>,
}

/// What the steps are worked out from, beside the two versions of the stack.
pub struct Evidence<'a> {
    /// The emulator's events, by the start of their addresses: empty, or such as `Child/`.
    pub emulated: &'a BTreeMap<String, Vec<Value>>,
    pub surprises: &'a Surprises,
}

impl Evidence<'_> {
    /// The steps from one deployed version to the next, in the order that the emulator took them.
    pub fn steps(&self, old: &Version, new: &Version) -> Vec<Step> {
        self.within("", old, new, &Diff::new(old, new).changes())
    }

    fn within(&self, path: &str, old: &Version, new: &Version, changes: &[Change]) -> Vec<Step> {
        let ids: BTreeSet<_> = old.physical_ids.keys().chain(new.physical_ids.keys()).collect();
        let step = |id: &String| {
            let change = changes.iter().find(|change| change.entry["LogicalResourceId"] == **id);
            self.step(path, id, old, new, change)
        };
        let mut steps: Vec<_> = ids.into_iter().filter_map(step).collect();
        steps.sort_by_key(|step| [&step.began, &step.ended].map(Value::to_string));
        steps
    }

    fn step(
        &self,
        path: &str,
        id: &str,
        old: &Version,
        new: &Version,
        change: Option<&Change>,
    ) -> Option<Step> {
        let address = format!("{path}{id}");
        let events = self.emulated.get(path).into_iter().flatten();
        let events: Vec<_> = events.filter(|event| event["LogicalResourceId"] == id).collect();
        let ending = |end: &str| events.iter().find(|it| it.text("ResourceStatus").ends_with(end));
        let time = |end| ending(end).map(|event| event["Timestamp"].clone()).unwrap_or_default();

        let absent = Version::default();
        let [before, after] = [old, new].map(|it| it.children.get(id).unwrap_or(&absent));
        let inside = change.and_then(|change| change.children.as_deref()).unwrap_or_default();
        let children = self.within(&format!("{address}/"), before, after, inside);

        let (was, is) = (old.physical_ids.get(id), new.physical_ids.get(id));
        let scripted = self.surprises.replacements.get(&address);
        let work = match (was, is, scripted) {
            (None, _, _) => Work::Create,
            (_, None, _) => Work::Remove,
            (_, _, Some(how)) => Work::Replace(*how),
            _ if change.is_some_and(|it| it.entry["Action"] == "Remove") => Work::Remove,
            _ if was != is || change.is_some_and(|it| it.entry["Replacement"] == "True") => {
                Work::Replace(Replacement::CreateFirst)
            }
            _ if change.is_some() || !children.is_empty() => Work::Update,
            _ => return None,
        };
        let (version, policy) = match work {
            Work::Remove => (old, "DeletionPolicy"),
            _ => (new, "UpdateReplacePolicy"),
        };
        let resource = &version.template["Resources"][id];
        let policy = version.resolve(&resource[policy]).value;
        let emulated_type = events.first().map_or("", |event| event.text("ResourceType"));
        let failure = ending("DELETE_FAILED").map(|it| it.text("ResourceStatusReason").to_owned());
        let [was, is] = [was, is].map(|id| id.cloned().unwrap_or_default());
        Some(Step {
            work,
            logical_id: id.to_owned(),
            resource_type: resource["Type"].as_str().unwrap_or(emulated_type).to_owned(),
            new: if scripted.is_some() { format!("{was}-new") } else { is },
            old: was,
            began: time("_IN_PROGRESS"),
            ended: time("_COMPLETE"),
            retained: policy.as_str().is_some_and(|policy| policy.starts_with("Retain")),
            undeletable: self.surprises.undeletable.get(&address).cloned().or(failure),
            address,
            children,
        })
    }
}
