//! Who may do what, and who can reach what: the rules that a change adds and removes.

mod network;
mod policy;

use super::diff::unmatched;
use super::sides::Pair;
use super::tree::{Fields, ValueTree};
use crate::model::prose::{self, clip, short_list};
use crate::model::review::SecurityChange;
use crate::model::{Action, Entry, Fate};

// Each has room for an ellipsis.
const RULE_CHARACTERS: usize = 601;
const CODE_CHARACTERS: usize = 201;
const LABELS: usize = 12;

/// One grant, or one restriction.
#[derive(PartialEq)]
struct SecurityRule {
    kind: &'static str,
    /// A sentence.
    text: String,
    /// What makes a grant broad.
    marks: Vec<&'static str>,
    /// Then it is its removal that needs a look.
    restricts: bool,
    /// All that it was made from: the text is shortened, and masks secrets.
    source: String,
}

impl SecurityRule {
    fn new(kind: &'static str, text: String, source: &ValueTree) -> Self {
        let marks = if source.has_secret() { vec!["has a masked value"] } else { Vec::new() };
        let source = canonical(source) + &source.secret_key();
        Self { kind, text, marks, restricts: false, source }
    }

    fn mark(mut self, applies: bool, mark: &'static str) -> Self {
        self.marks.extend(applies.then_some(mark));
        self
    }

    fn restricting(self, restricts: bool) -> Self {
        Self { restricts, ..self }
    }
}

/// Lists the grants and restrictions that one entry adds and removes.
pub fn changes(entry: &Entry, pair: Option<&Pair>) -> Vec<SecurityChange> {
    if entry.action == Action::Delete && entry.fate == Some(Fate::Retained) {
        return Vec::new();
    }
    let Some(pair) = pair else { return unseen(entry).into_iter().collect() };
    let (before, after) = (rules(entry, &pair.before), rules(entry, &pair.after));
    let (gone, new) = unmatched(&before, &after, |a, b| (a.kind, &a.source) == (b.kind, &b.source));
    let change = |rule: &SecurityRule, added: bool| {
        let marks = match (added, rule.restricts) {
            (true, false) => rule.marks.clone(),
            (false, true) => vec!["lifts a restriction"],
            _ => Vec::new(),
        };
        SecurityChange {
            address: entry.address.clone(),
            added,
            kind: rule.kind.to_owned(),
            rule: clip(&rule.text, RULE_CHARACTERS),
            marks: marks.into_iter().map(str::to_owned).collect(),
        }
    };
    let gone = gone.into_iter().map(|(_, rule)| change(rule, false));
    gone.chain(new.into_iter().map(|(_, rule)| change(rule, true))).collect()
}

/// Silence would read as "nothing to see" where only the values are missing.
fn unseen(entry: &Entry) -> Option<SecurityChange> {
    let kind = &entry.resource_type;
    let matters = kind.starts_with("AWS::IAM::")
        || kind.starts_with("AWS::EC2::SecurityGroup")
        || ["BucketPolicy", "QueuePolicy", "TopicPolicy", "ResourcePolicy", "Permission"]
            .iter()
            .any(|end| kind.ends_with(end));
    matters.then(|| SecurityChange {
        address: entry.address.clone(),
        added: entry.action != Action::Delete,
        kind: "unknown".to_owned(),
        rule: format!("The rules of this {} are not known", code(kind)),
        marks: vec!["cannot be read".to_owned()],
    })
}

fn rules(entry: &Entry, fields: &Fields) -> Vec<SecurityRule> {
    let mut properties = fields.clone();
    for attribute in ["Metadata", "DeletionPolicy", "UpdateReplacePolicy"] {
        properties.remove(attribute);
    }
    if properties.is_empty() {
        return Vec::new();
    }
    let resource = ValueTree::Map(properties);
    let mut rules = policy::rules(&entry.resource_type, &resource);
    rules.extend(network::rules(&entry.resource_type, &resource));
    // A block on public access that comes or goes with its bucket changes nobody's access.
    if matches!(entry.action, Action::Create | Action::Delete) {
        rules.retain(|rule| !(rule.restricts && rule.kind == network::PUBLIC));
    }
    rules
}

/// Order, labels, and one value for a list of one, change nothing about a rule.
fn canonical(tree: &ValueTree) -> String {
    let one = |tree: &ValueTree| match tree {
        ValueTree::Map(fields) => {
            let fields =
                fields.iter().filter(|(key, _)| !["Sid", "Description"].contains(&key.as_str()));
            fields.map(|(key, it)| format!("{key:?}:[{}]", canonical(it))).collect()
        }
        leaf => format!("{:?}", leaf.label()),
    };
    let mut each: Vec<String> = tree.each().into_iter().map(one).collect();
    each.sort();
    each.concat()
}

/// Calls `visit` with every key at any depth, its value, and the top-level key that it is under.
fn walk<'a>(resource: &'a ValueTree, visit: &mut impl FnMut(&'a str, &'a str, &'a ValueTree)) {
    fn descend<'a>(
        top: Option<&'a str>,
        tree: &'a ValueTree,
        visit: &mut impl FnMut(&'a str, &'a str, &'a ValueTree),
    ) {
        for one in tree.each() {
            let ValueTree::Map(fields) = one else { continue };
            for (key, value) in fields {
                let top = top.unwrap_or(key);
                visit(top, key, value);
                descend(Some(top), value, visit);
            }
        }
    }
    descend(None, resource, visit);
}

fn labels(tree: Option<&ValueTree>) -> Vec<String> {
    tree.into_iter().flat_map(ValueTree::each).map(ValueTree::label).collect()
}

/// Wildcards come first, so that a long list cannot hide one.
fn codes(mut labels: Vec<String>) -> String {
    labels.sort_by_key(|label| !label.contains('*'));
    short_list(&Vec::from_iter(labels.iter().map(|label| code(label))), LABELS, ", ", ", ")
}

fn code(label: &str) -> String {
    prose::code(clip(label, CODE_CHARACTERS))
}
