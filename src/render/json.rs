//! The JSON that the commands print. Its names are a contract: add to them, but rename none.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::impact::impact_of;
use crate::model::impact::Impacts;
use crate::model::review::{PropertyChange, Review, SecurityChange};
use crate::model::{
    Address, Counts, Entry, EntrySource, Finding, MASK, MemberName, MemberPlan, Outcome, Plan,
    Shown, Status, ValueChange,
};

/// Writes a document for people and programs to read, with its keys sorted. A [`Value`] keeps them in
/// the order of insertion, since Guard's evaluator turns on `serde_json`'s `preserve_order`.
pub fn pretty(mut document: Value) -> String {
    document.sort_all_objects();
    format!("{document:#}")
}

/// What `plan` and `apply` print.
pub fn plan(plan: &Plan) -> Value {
    let members: Vec<_> = plan.members.iter().map(planned_member).collect();
    json!({"version": 1, "digest": plan.digest(), "members": members, "problems": plan.problems})
}

/// What `check` prints: the same, without what only AWS can tell.
pub fn check(plan: &Plan) -> Value {
    let members: Vec<_> = plan.members.iter().map(checked_member).collect();
    json!({"version": 1, "members": members, "problems": plan.problems})
}

fn checked_member(member: &MemberPlan) -> Value {
    let holes = member.spec().into_iter().flat_map(|spec| spec.holes());
    json!({
        "member": member.name,
        "environment": member.environment,
        "component": member.component,
        "stack": member.stack.name,
        "status": if member.status() == Status::Checked { Status::Planned } else { member.status() },
        "depends_on": member.depends_on(),
        "edges": member.edges,
        "parameters": values(&member.parameters),
        "holes": holes.map(|(input, hole)| json!({"input": input, "from": hole.from})).collect::<Vec<_>>(),
        "source": member.spec().map_or(EntrySource::None, |spec| spec.source),
        "problems": member.problems,
        "findings": member.findings.iter().map(finding).collect::<Value>(),
    })
}

fn finding(finding: &Finding) -> Value {
    let Finding { kind, rule, level, address, message, file, line, new, .. } = finding;
    json!({
        "rule": rule, "level": level, "address": address, "message": message, "file": file,
        "line": line, "new": new, "kind": kind, "blocks": finding.blocks(),
    })
}

fn planned_member(member: &MemberPlan) -> Value {
    let (spec, mut json) = (member.spec(), checked_member(member));
    let no_outputs = BTreeMap::new();
    json["digest"] = json!(member.digest());
    json["account"] = json!(member.stack.account);
    json["region"] = json!(member.stack.region);
    json["operation"] = json!(spec.map(|spec| spec.operation));
    json["capabilities"] =
        json!(spec.iter().flat_map(|spec| &spec.settings.capabilities).collect::<Vec<_>>());
    json["counts"] = counts(spec.and_then(|spec| spec.counts()));
    json["entries"] = entries(spec.map_or(&[], |spec| &spec.entries), &member.impacts);
    let listed = json["entries"].as_array_mut().into_iter().flatten();
    for (json, entry) in listed.zip(spec.into_iter().flat_map(|spec| &spec.entries)) {
        if let Some(path) = member.review.constructs.get(&entry.address) {
            json["construct_path"] = json!(path);
        }
    }
    json["destructive"] = json!(member.impacts.destructive);
    json["parameter_changes"] = changes(&member.parameter_changes);
    json["output_changes"] = changes(spec.map_or(&no_outputs, |spec| &spec.outputs));
    json["setting_changes"] = changes(&member.setting_changes);
    let review = &member.review;
    json["property_changes"] = property_changes(review);
    json["property_changes_omitted"] =
        json!(review.resources.values().map(|it| it.omitted).sum::<usize>());
    json["security_changes"] = review.security.iter().map(security_change).collect();
    json["security_changes_omitted"] = json!(review.security_omitted);
    if !review.assets.is_empty() {
        json["assets"] = json!(review.assets);
    }
    json["blocked_by"] = json!(member.blocked_by());
    json["outcome"] = member.outcome().map_or(Value::Null, outcome);
    json
}

/// The values are the comment's, which were masked before they were stored. A side that is absent
/// has no key.
fn property_changes(review: &Review) -> Value {
    let change = |address: &Address, it: &PropertyChange| -> Value {
        let sides = [("before", &it.before), ("after", &it.after)];
        let sides = sides.into_iter().filter_map(|(side, text)| Some((side, text.as_deref()?)));
        [("address", address.as_str()), ("path", &it.path)].into_iter().chain(sides).collect()
    };
    let resources = review.resources.iter();
    resources.flat_map(|(at, detail)| detail.changes.iter().map(move |it| change(at, it))).collect()
}

fn security_change(change: &SecurityChange) -> Value {
    json!({
        "address": change.address,
        "change": if change.added { "added" } else { "removed" },
        "kind": change.kind,
        "rule": change.rule,
        "marks": change.marks,
    })
}

/// What `plan --templates-out` writes beside the templates. `files` has each member's, by the
/// address of the stack.
pub fn template_index(
    plan: &Plan,
    files: &BTreeMap<&MemberName, BTreeMap<Address, String>>,
) -> Value {
    let member = |member: &MemberPlan| {
        let mut nested = files.get(&member.name).cloned().unwrap_or_default();
        json!({
            "member": member.name,
            "environment": member.environment,
            "account": member.stack.account,
            "region": member.stack.region,
            "stack": member.stack.name,
            "operation": member.spec().map(|spec| spec.operation),
            "parameters": values(&member.parameters),
            "template": nested.remove(&Address::default()),
            "nested": nested,
        })
    };
    let members: Value = plan.members.iter().map(member).collect();
    json!({"version": 1, "digest": plan.digest(), "failed": plan.failed(), "members": members})
}

pub fn counts(counts: Option<Counts>) -> Value {
    counts.map_or(Value::Null, |Counts { create, update, replace, delete }| {
        json!({"create": create.most, "update": update.most, "replace": replace.most, "delete": delete.most})
    })
}

pub fn entries(entries: &[Entry], impacts: &Impacts) -> Value {
    let entry = |entry: &Entry| {
        json!({
            "address": entry.address,
            "type": entry.resource_type,
            "action": entry.action,
            "certain": entry.certain,
            "attributes": entry.attributes,
            "forced_by": entry.forced_by,
            "fate": entry.fate,
            "impact": impact_of(entry, impacts.of(&entry.address)),
        })
    };
    entries.iter().map(entry).collect()
}

fn outcome(outcome: &Outcome) -> Value {
    let effects = outcome.effects.clone().unwrap_or_default();
    let is_known = outcome.effects.is_some() && effects.events_error.is_none();
    let [create, update, replace, delete] = effects.counts();
    let counts = json!({"create": create, "update": update, "replace": replace, "delete": delete});
    json!({
        "executed": outcome.executed,
        "seconds": outcome.seconds,
        "outputs": values(&outcome.outputs),
        "snapshots": outcome.snapshots,
        "failure": outcome.failure,
        "differences": outcome.differences,
        "counts": is_known.then_some(counts),
        "changes": effects.changes,
        "orphans": effects.orphans,
        "retained": effects.retained,
        "unapproved_replacements": effects.unapproved_replacements,
        "cancel_error": effects.cancel_error,
        "events_error": effects.events_error,
    })
}

fn value(shown: &Shown) -> Value {
    match shown {
        Shown::Text(text) => json!(text),
        Shown::Masked => json!(MASK),
        Shown::Unknown | Shown::Unread | Shown::Unset => Value::Null,
    }
}

pub(super) fn values(all: &BTreeMap<String, Shown>) -> Value {
    all.iter().map(|(name, shown)| (name.clone(), value(shown))).collect()
}

/// A side that is absent has no key.
fn changes(all: &BTreeMap<String, ValueChange>) -> Value {
    let change = |change: &ValueChange| -> Value {
        let sides = [("before", &change.before), ("after", &change.after)];
        sides.into_iter().filter_map(|(side, shown)| Some((side, value(shown.as_ref()?)))).collect()
    };
    all.iter().map(|(name, both)| (name.clone(), change(both))).collect()
}
