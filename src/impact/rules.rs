//! What an environment's rules make of an assessment: its impact, and whether it needs the flag.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Risk;
use crate::catalog::{
    Effect, Fact, Holds, NESTED_STACK, SnapshotKind, has_snapshot_policy, is_custom,
};
use crate::config::{Environment, OnReplace, Version};
use crate::model::impact::{Assessment, Impact, Impacts, Judgement, StackSetChange};
use crate::model::{Action, Address, Entry, Fate, Operation, Spec};

/// One environment's rules on what may be replaced or deleted. This is also the stored form.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ImpactRule {
    pub on_replace: OnReplace,
    pub replace_freely: BTreeSet<String>,
    /// In lower case.
    pub stateful: BTreeSet<String>,
    pub version: Version,
}

/// All the rules that one member must meet. With none, no replacement is free.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ImpactRules(pub Vec<ImpactRule>);

impl ImpactRules {
    /// Gives each entry its impact under the strictest of the rules, and lists the addresses that
    /// need `--destructive`.
    pub fn judge(&self, spec: &Spec, impacts: &mut Impacts) {
        self.judge_entries(&spec.entries, impacts);
        impacts.destructive = self.risks(spec, impacts).iter().map(Risk::address).collect();
    }

    /// Does as [`Self::judge`], for entries that belong to no spec.
    pub fn judge_entries(&self, entries: &[Entry], impacts: &mut Impacts) {
        for entry in entries {
            self.judge_one(entry, impacts.entries.entry(entry.address.clone()).or_default());
        }
        impacts.destructive = self.entry_risks(entries, impacts).map(|it| it.address()).collect();
    }

    fn judge_one(&self, entry: &Entry, assessment: &mut Assessment) {
        let inside = assessment.stack_set.iter_mut().flat_map(|it| it.entries.iter_mut().flatten());
        inside.for_each(|(entry, assessment)| self.judge_one(entry, assessment));
        let impact = self.0.iter().map(|rule| rule.impact(entry, assessment)).max();
        let is_settled = self.0.iter().all(|rule| rule.settles(entry));
        assessment.judgement = impact.map(|impact| Judgement { impact, is_settled });
    }

    /// Lists what needs `--destructive` in a member's plan.
    pub fn risks(&self, spec: &Spec, impacts: &Impacts) -> Vec<Risk> {
        let mut risks = Vec::new();
        if spec.operation == Operation::Destroy {
            risks.push(Risk::DeletesStack(spec.stack.name.clone()));
        }
        if self.0.iter().any(ImpactRule::is_wary) {
            risks.extend(impacts.unprotects.iter().map(|it| Risk::Unprotects(None, *it)));
        }
        risks.extend(self.entry_risks(&spec.entries, impacts));
        // The worst come first, since a long list is cut.
        risks.sort_by_key(|risk| matches!(risk, Risk::Blocked { is_routine: true, .. }));
        risks
    }

    fn entry_risks(&self, entries: &[Entry], impacts: &Impacts) -> impl Iterator<Item = Risk> {
        entries.iter().flat_map(|entry| {
            let mut each = self.0.iter().map(|rule| rule.risks(entry, impacts.of(&entry.address)));
            each.find(|risks| !risks.is_empty()).unwrap_or_default()
        })
    }

    /// The addresses to snapshot first, if they turn out to be replaced or deleted.
    pub fn snapshots(&self, entries: &[Entry]) -> BTreeSet<Address> {
        let wanted = self.0.iter().any(|rule| rule.on_replace == OnReplace::SnapshotFirst);
        let at_risk =
            |it: &&Entry| keeps_no_copy(it) && SnapshotKind::of(&it.resource_type).is_some();
        entries.iter().filter(|_| wanted).filter(at_risk).map(|it| it.address.clone()).collect()
    }

    /// Whether [`Self::replaces_freely`] holds for every type.
    pub fn replaces_all_freely(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|rule| rule.on_replace == OnReplace::Allow)
    }

    /// Whether any resource of this type may be replaced with neither the flag nor a snapshot.
    pub fn replaces_freely(&self, resource_type: &str) -> bool {
        let entry = Entry::new("", resource_type, Action::Replace);
        let allows = |rule: &ImpactRule| {
            let holds = rule.holds(&entry, &Assessment::default());
            rule.replace_freely.contains(resource_type)
                || match rule.on_replace {
                    OnReplace::Allow => true,
                    OnReplace::SnapshotFirst => !rule.loses_data(holds),
                    OnReplace::Protect => {
                        let is_whole = |row: &Fact| row.is_about("*") && row.conditions.is_empty();
                        let mut rows = Fact::of(resource_type).filter(|row| is_whole(row));
                        holds == Holds::Nothing && rows.any(|row| row.effect == Effect::ByDesign)
                    }
                    OnReplace::Block => false,
                }
        };
        !self.0.is_empty() && self.0.iter().all(allows)
    }
}

impl ImpactRule {
    /// Takes the rule from an environment, for a member with this `on_replace`.
    pub fn new(environment: &Environment, on_replace: OnReplace) -> Self {
        let Environment { replace_freely, stateful, version, .. } = environment.clone();
        Self { on_replace, replace_freely, stateful, version }
    }

    /// Whether a removed protection, and the end of a resource of an unknown type, need the flag.
    fn is_wary(&self) -> bool {
        self.on_replace == OnReplace::Protect || self.version >= Version::Two
    }

    fn lists_as_stateful(&self, entry: &Entry) -> bool {
        let name = entry.resource_type.to_lowercase();
        self.stateful
            .iter()
            .any(|it| it.strip_suffix('*').map_or(*it == name, |start| name.starts_with(start)))
    }

    /// What an entry's resource holds, with the environment's `stateful` types.
    pub fn holds(&self, entry: &Entry, assessment: &Assessment) -> Holds {
        if self.lists_as_stateful(entry) { Holds::Data } else { holds(entry, assessment) }
    }

    fn loses_data(&self, holds: Holds) -> bool {
        match holds {
            Holds::Data => true,
            Holds::Unknown => self.is_wary(),
            Holds::Nothing => false,
        }
    }

    /// Whether the documentation is believed. Its rows for types that hold no data ask less proof,
    /// so they do not count for a type that the environment says holds some.
    fn settles(&self, entry: &Entry) -> bool {
        self.on_replace == OnReplace::Protect
            && (!self.lists_as_stateful(entry) || Holds::of(&entry.resource_type) == Holds::Data)
    }

    fn expected<'a>(&self, entry: &'a Entry, assessment: &'a Assessment) -> Option<&'a Entry> {
        if self.settles(entry) { &assessment.documented } else { &assessment.proved }.of(entry)
    }

    fn impact(&self, listed: &Entry, assessment: &Assessment) -> Impact {
        let Some(entry) = self.expected(listed, assessment) else { return Impact::Echo };
        let may_hold_data = self.holds(entry, assessment) != Holds::Nothing;
        let documented = assessment.behaviour.as_ref().map(|it| it.impact);
        let is_routine = documented == Some(Impact::Routine) && !may_hold_data;
        let of_action = |action: &Action| match action {
            Action::Import => Impact::Change,
            Action::Create | Action::Replace | Action::Delete if is_routine => Impact::Routine,
            Action::Create => Impact::Change,
            Action::Update
                if documented == Some(Impact::Interruption) && entry.action == Action::Update =>
            {
                Impact::Interruption
            }
            Action::Update => Impact::Change,
            Action::Replace if self.replace_freely.contains(&entry.resource_type) => {
                Impact::Routine
            }
            Action::Delete if entry.fate == Some(Fate::Retained) => Impact::Removal,
            Action::Replace | Action::Delete if may_hold_data => Impact::DataLoss,
            Action::Replace => Impact::Replacement,
            Action::Delete => Impact::Removal,
        };
        let of_instances = assessment.stack_set.as_ref().map(|change| match change {
            StackSetChange { entries: Some(entries), drops_instances: false, .. } => {
                let each = entries.iter().map(|(entry, assessment)| self.impact(entry, assessment));
                each.fold(Impact::Interruption, Impact::max)
            }
            StackSetChange { entries: None, .. } | StackSetChange { drops_instances: true, .. } => {
                Impact::DataLoss
            }
        });
        let unreadable = entry.opaque.then_some(Impact::DataLoss);
        let others = entry.milder.iter().map(of_action).chain(of_instances).chain(unreadable);
        others.fold(of_action(&entry.action), Impact::max)
    }

    fn risks(&self, listed: &Entry, assessment: &Assessment) -> Vec<Risk> {
        let Some(entry) = self.expected(listed, assessment) else { return Vec::new() };
        let address = || entry.address.clone();
        let opaque = || Risk::Opaque { address: address(), on_replace: self.on_replace };
        let mut risks = Vec::from_iter(if entry.opaque {
            Some(opaque())
        } else {
            self.loss(listed, entry, assessment)
        });
        let unprotects = assessment.unprotects.iter().filter(|_| self.is_wary());
        risks.extend(unprotects.map(|it| Risk::Unprotects(Some(address()), *it)));
        if let Some(StackSetChange { entries, drops_instances, instances: _ }) =
            &assessment.stack_set
        {
            risks.extend(drops_instances.then(|| Risk::DropsInstances(address())));
            risks.extend(entries.is_none().then(opaque));
            let inside = entries.iter().flatten().flat_map(|(entry, it)| self.risks(entry, it));
            risks.extend(inside.map(|risk| Risk::InInstances(address(), Box::new(risk))));
        }
        risks
    }

    /// The risk of deleting or replacing the resource. `entry` is what may happen of `listed`.
    fn loss(&self, listed: &Entry, entry: &Entry, assessment: &Assessment) -> Option<Risk> {
        let Entry { resource_type, action, fate, .. } = entry;
        let loses_data = self.loses_data(self.holds(entry, assessment));
        let deletes = *action == Action::Delete;
        let replaces = entry.may(Action::Replace) && !self.replace_freely.contains(resource_type);
        let under_protect = Self { on_replace: OnReplace::Protect, ..self.clone() };
        let is_harmless = || under_protect.impact(listed, assessment) < Impact::Replacement;
        // What a deleted nested stack holds has entries of its own.
        let is_unsaved = keeps_no_copy(entry)
            && SnapshotKind::of(resource_type).is_none()
            && !(deletes && resource_type == NESTED_STACK);
        let risk: fn(Entry) -> Risk = match self.on_replace {
            OnReplace::SnapshotFirst if loses_data && is_unsaved && (deletes || replaces) => {
                Risk::NoSnapshot
            }
            _ if deletes && loses_data && *fate != Some(Fate::Retained) => Risk::Destroys,
            OnReplace::Block if replaces => {
                return Some(Risk::Blocked { entry: entry.clone(), is_routine: is_harmless() });
            }
            OnReplace::Protect if replaces && !is_harmless() => Risk::Destroys,
            OnReplace::Block | OnReplace::Protect | OnReplace::SnapshotFirst | OnReplace::Allow => {
                return None;
            }
        };
        Some(risk(entry.clone()))
    }
}

/// Says what an entry's resource holds, whatever an environment adds.
pub fn holds(entry: &Entry, assessment: &Assessment) -> Holds {
    match Holds::of(&entry.resource_type) {
        _ if assessment.in_cluster => Holds::Nothing,
        Holds::Nothing if is_custom(&entry.resource_type) && !assessment.keeps_provider => {
            Holds::Unknown
        }
        listed => listed,
    }
}

/// Returns an entry's impact as it was judged, or under the default rules if it never was.
pub fn impact_of(entry: &Entry, assessment: &Assessment) -> Impact {
    let judged = assessment.judgement.map(|it| it.impact);
    judged.unwrap_or_else(|| ImpactRule::default().impact(entry, assessment))
}

/// Whether the entry may delete or replace its resource, with no copy kept by CloudFormation.
fn keeps_no_copy(entry: &Entry) -> bool {
    let kept = match entry.fate {
        Some(Fate::Retained) => true,
        Some(Fate::Snapshotted) => has_snapshot_policy(&entry.resource_type),
        Some(Fate::Deleted) | None => false,
    };
    entry.destroys_or_replaces() && !kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rules_that_all_allow_replacements_need_no_watch() {
        use OnReplace::{Allow, Block, Protect, SnapshotFirst};
        let rules = |all: &[OnReplace]| {
            let rule = |it: &OnReplace| ImpactRule { on_replace: *it, ..ImpactRule::default() };
            ImpactRules(all.iter().map(rule).collect())
        };
        assert!(rules(&[Allow, Allow]).replaces_all_freely());
        for strict in [&[][..], &[Block], &[Protect], &[SnapshotFirst], &[Allow, Protect]] {
            assert!(!rules(strict).replaces_all_freely(), "{strict:?}");
        }
    }
}
