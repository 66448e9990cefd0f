//! How a member's parameters, outputs and stack settings differ from the deployed ones.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::inputs::Previous;
use super::live::LiveStack;
use crate::forecast::{OutputPredictions, Prediction};
use crate::masking::Secrets;
use crate::model::{Shown, StackSettings, ValueChange, reads_as};

/// Changed values, by name.
pub type ValueChanges = BTreeMap<String, ValueChange>;

pub const TERMINATION_PROTECTION: &str = "termination protection";
pub const STACK_POLICY: &str = "stack policy";

/// Two masked values cannot be compared, and are not listed.
fn differences(before: BTreeMap<String, Shown>, after: BTreeMap<String, Shown>) -> ValueChanges {
    let names: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let change = |name: &String| {
        let (before, after) = (before.get(name).cloned(), after.get(name).cloned());
        match (&before, &after) {
            (Some(Shown::Text(live)), Some(Shown::Text(text))) if reads_as(text, live) => None,
            (Some(_), Some(Shown::Masked)) => None,
            _ => Some((name.clone(), ValueChange { before, after })),
        }
    };
    names.into_iter().filter_map(change).collect()
}

/// Lists the parameters that differ from the deployed ones.
pub fn parameters(
    previous: &Previous,
    now: &BTreeMap<String, Shown>,
    secrets: &Secrets,
) -> ValueChanges {
    let shown = previous.iter().map(|(name, it)| (name.clone(), secrets.parameter(it.as_ref())));
    differences(shown.collect(), now.clone())
}

/// Lists the outputs that may differ from the deployed ones.
pub fn outputs(
    deployed: &BTreeMap<String, String>,
    predicted: &OutputPredictions,
    secrets: &Secrets,
) -> ValueChanges {
    let Some(predictions) = &predicted.outputs else { return ValueChanges::new() };
    let names: BTreeSet<&String> = deployed.keys().chain(predictions.keys()).collect();
    let change = |name: &String| {
        let live = deployed.get(name);
        let after = match (predictions.get(name), live) {
            (Some(Prediction::Unchanged), Some(_)) => return None,
            (Some(Prediction::Known(text)), Some(live)) if reads_as(text, live) => return None,
            (Some(Prediction::Known(text)), _) => Some(secrets.output(name, text)),
            (Some(_), _) => Some(Shown::Unknown),
            (None, _) => None,
        };
        let before = live.map(|live| secrets.output(name, live));
        Some((name.clone(), ValueChange { before, after }))
    };
    names.into_iter().filter_map(change).collect()
}

/// A stack's settings as they are deployed.
pub fn deployed_settings(stack: &LiveStack, stack_policy: Option<String>) -> StackSettings {
    StackSettings {
        tags: Some(stack.tags.clone()).filter(|tags| !tags.is_empty()),
        service_role: stack.service_role.clone(),
        termination_protection: Some(stack.termination_protection),
        stack_policy,
        notification_arns: Some(stack.notification_arns.clone()).filter(|arns| !arns.is_empty()),
        rollback: Some(stack.rollback.clone()).filter(|rollback| *rollback != Default::default()),
        ..StackSettings::default()
    }
}

/// Returns the settings that the stack will have. What the config does not mention keeps its
/// deployed value.
pub fn effective_settings(wanted: &StackSettings, deployed: &StackSettings) -> StackSettings {
    let (wanted, deployed) = (wanted.clone(), deployed.clone());
    StackSettings {
        tags: wanted.tags.or(deployed.tags),
        service_role: wanted.service_role.or(deployed.service_role),
        termination_protection: wanted.termination_protection.or(deployed.termination_protection),
        stack_policy: wanted.stack_policy.or(deployed.stack_policy),
        notification_arns: wanted.notification_arns.or(deployed.notification_arns),
        rollback: wanted.rollback.or(deployed.rollback),
        ..wanted
    }
}

/// Returns the settings to send with a change set. CloudFormation keeps what a request leaves out,
/// and to send a role again would take the right to pass it. Tags are sent all the same, since
/// nothing promises that a change set keeps them.
pub fn settings_to_send(wanted: &StackSettings, stack: Option<&LiveStack>) -> StackSettings {
    let mut settings = wanted.clone();
    let Some(stack) = stack else { return settings };
    settings.tags = settings.tags.or(Some(stack.tags.clone()).filter(|tags| !tags.is_empty()));
    if let Some(rollback) = &mut settings.rollback {
        rollback.composite.extend(&rollback.alarms & &stack.composite_alarms);
    }
    settings
}

/// Lists the stack settings that differ from the deployed ones.
pub fn settings(deployed: &StackSettings, effective: &StackSettings) -> ValueChanges {
    differences(in_words(deployed), in_words(effective))
}

fn in_words(settings: &StackSettings) -> BTreeMap<String, Shown> {
    let protection = if settings.termination_protection == Some(true) { "on" } else { "" };
    let rollback = settings.rollback.clone().unwrap_or_default();
    let minutes = rollback.monitoring_minutes;
    let others = [
        ("service role", settings.service_role.clone().unwrap_or_default()),
        (TERMINATION_PROTECTION, protection.to_owned()),
        (STACK_POLICY, settings.stack_policy.as_deref().map(canonical_json).unwrap_or_default()),
        ("notification ARNs", settings.notification_arns.iter().flatten().join(", ")),
        ("rollback alarms", rollback.alarms.iter().join(", ")),
        ("rollback monitoring", if minutes > 0 { format!("{minutes} min") } else { String::new() }),
    ];
    let others = others.map(|(name, text)| (name.to_owned(), text));
    let others = others.into_iter().filter(|(_, text)| !text.is_empty());
    let tags = settings.tags.iter().flatten().map(|(key, it)| (format!("tag {key}"), it.clone()));
    others.chain(tags).map(|(name, text)| (name, Shown::Text(text))).collect()
}

fn canonical_json(text: &str) -> String {
    let Ok(mut json) = serde_json::from_str::<serde_json::Value>(text) else {
        return text.to_owned();
    };
    json.sort_all_objects();
    json.to_string()
}
