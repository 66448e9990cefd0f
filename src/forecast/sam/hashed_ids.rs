//! The logical ids that SAM ends with a hash, where that hash is not known while planning.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::catalog::{Effect, Fact};
use crate::model::{Action, Address, Entry, OPEN_HASH};
use crate::template::{EvaluatedStack, Kind, Node, Origin, StackInputs, Template};

const DEPLOYMENT: &str = "AWS::ApiGateway::Deployment";

/// Whether an API has `AlwaysDeploy`, under which its deployment's id is a hash of the time.
fn always_deploys(template: &Template) -> bool {
    let mut found = false;
    template.root().walk(&mut |node| {
        found |= node.get("AlwaysDeploy").is_some_and(|it| it.boolean() != Some(false));
    });
    found
}

/// Leaves the hash open in each of a change set's new deployments that would have another id in the
/// next change set. No approval could otherwise be applied.
pub fn open_redeployments(side: &StackInputs, entries: &mut [Entry]) {
    for entry in entries.iter_mut() {
        let stack = entry.address.parent();
        let own = side.children.get(&stack).or(stack.is_root().then_some(&side.template));
        let logical_id = entry.address.rsplit('/').next().unwrap_or_default();
        if entry.action == Action::Create
            && entry.resource_type == DEPLOYMENT
            && let Some(template) = side.assembled.get(&stack).or(own)
            && template.resource_type(logical_id).is_none()
            && always_deploys(template)
            && let Some(open) = entry.address.with_open_hash()
        {
            entry.address = open;
        }
    }
    entries.sort_by(|a, b| a.address.cmp(&b.address));
}

/// Leaves open each hash in a processed template that may be of the time or, with `has_stand_ins`,
/// of a stand-in. An id that is deployed already is of neither.
pub(super) fn open(
    root: &mut Node,
    written: &Template,
    deployed: Option<&Template>,
    has_stand_ins: bool,
) {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[A-Za-z0-9]+").expect("the pattern is valid"));
    let (always_deploys, mut words) = (always_deploys(written), HashMap::new());
    for resource in root.get_mut("Resources").map_or(&mut [][..], Node::fields_mut) {
        let kind = resource.value.get("Type").and_then(Node::text).unwrap_or_default();
        let is_new = |template: &Template| template.resource_type(&resource.key).is_none();
        let is_open = (has_stand_ins || (always_deploys && kind == DEPLOYMENT))
            && Fact::of(kind).any(|row| row.effect == Effect::HashedId)
            && is_new(written)
            && deployed.is_none_or(is_new);
        let Some(open) = Address::from(&resource.key).with_open_hash().filter(|_| is_open) else {
            continue;
        };
        // A deployment's description ends with the whole of the hash.
        let hash = &resource.key[open.len() - OPEN_HASH.len()..];
        let description = resource.value.get("Properties").and_then(|it| it.get("Description"));
        let whole = description.and_then(|it| it.text()?.rsplit(' ').next());
        words.extend(
            whole.filter(|it| it.starts_with(hash)).map(|it| (it.to_owned(), OPEN_HASH.into())),
        );
        words.insert(std::mem::replace(&mut resource.key, open.to_string()), open.to_string());
    }
    if words.is_empty() {
        return;
    }
    root.walk_mut(&mut |node| {
        if let Kind::Scalar(text, _) = &mut node.kind {
            let opened = |word: &Captures| words.get(&word[0]).map_or(&word[0], |it| it).to_owned();
            *text = WORD.replace_all(text, opened).into_owned();
        }
    });
}

/// An open hash may come out as the deployed one. Then neither its resource, nor the one that it
/// would take over from, nor their readers change.
pub(super) fn doubt(entries: &mut [Entry], after: &EvaluatedStack) {
    let removed = entries.iter().filter(|it| it.action == Action::Delete);
    let mut open = BTreeSet::from_iter(removed.filter_map(|it| it.address.with_open_hash()));
    open.retain(|address| after.resources.contains_key(address));
    for entry in entries {
        let resource = after.resources.get(&entry.address);
        let reads_one = |name: &String| {
            let reads = resource.and_then(|it| it.field(name)).into_iter().flat_map(|it| &it.reads);
            reads.filter_map(Origin::resource).any(|it| open.contains(it))
        };
        let is_one = entry.address.with_open_hash().is_some_and(|it| open.contains(&it));
        if is_one || (!entry.attributes.is_empty() && entry.attributes.iter().all(reads_one)) {
            entry.certain = false;
        }
    }
}
