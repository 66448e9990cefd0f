//! One stack as the rules see it: its evaluated template, with one more key, `Plan`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::model::{Address, Digest};

/// The input of the rules. Paths are Guard's, such as `/Resources/Db/Properties/Tags/0`.
/// It has no `Debug`, since it may hold secrets.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Document {
    pub json: Json,
    /// The places at which `json` has only a stand-in.
    pub unknowns: BTreeMap<String, UnknownValue>,
    /// What the evaluator need not be told.
    #[serde(skip)]
    pub(super) notes: Notes,
}

/// A value that is not known.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct UnknownValue {
    /// There may turn out to be no value at all.
    pub may_be_absent: bool,
    /// The stand-in is the `{{resolve:…}}` that stands for it.
    pub is_reference: bool,
    /// It will be known before the member executes.
    pub is_pending: bool,
    /// Reads on from "it", such as ``comes from `network` ``.
    pub why: String,
}

#[derive(Clone, Default)]
pub(super) struct Notes {
    /// The stack's address.
    pub stack: Address,
    /// It is a template before SAM has expanded it, and the expansion has a document of its own.
    pub is_superseded: bool,
    /// Booleans, numbers and choices that are not made from a secret.
    pub harmless: BTreeSet<String>,
    /// The texts that were parsed as JSON.
    pub parsed: BTreeSet<String>,
    /// What CloudFormation reads from SSM again whenever it updates the resource.
    pub reread: BTreeSet<String>,
    /// The resources that a hole may yet take out of the stack.
    pub provisional: BTreeSet<Address>,
}

/// One step into a value.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Step {
    Key(String),
    Item(usize),
}

/// Where a path leads in a document.
pub(super) struct Spot<'a> {
    /// The resource or entry that it is in, or else the stack.
    pub address: Address,
    pub part: Part,
    /// From that resource or entry, or else from the top.
    pub steps: Vec<Step>,
    /// How many of the steps are surely not keys of a text that was parsed.
    pub written_steps: usize,
    /// `None` where the path goes beyond the document, into the result of a function.
    pub value: Option<&'a Json>,
    /// Of the outermost item of a list that holds it, by which it is known again once it has moved.
    pub item: Option<Digest>,
}

/// The part of a document that something is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Part {
    Resource,
    Entry,
    /// The rest of `Plan`.
    Plan,
    /// The rest of the template.
    Template,
}

impl Document {
    /// Follows a path as far as it goes.
    pub(super) fn spot(&self, path: &str) -> Spot<'_> {
        let (mut rest, mut steps, mut values) = (path, Vec::new(), vec![&self.json]);
        let mut written = usize::MAX;
        while let Some((step, value, after)) = step_into(values[steps.len()], rest) {
            if self.notes.parsed.contains(&path[..path.len() - rest.len()]) {
                written = written.min(steps.len());
            }
            steps.push(step);
            values.push(value);
            rest = after;
        }
        let stack = &self.notes.stack;
        let (address, part, skipped) = match &steps[..] {
            [Step::Key(top), Step::Key(id), ..] if top == "Resources" => {
                (stack.child(id), Part::Resource, 2)
            }
            [Step::Key(top), _, Step::Item(_), ..]
                if top == "Plan"
                    && let Some(address) = values[3]["Address"].as_str() =>
            {
                (address.into(), Part::Entry, 3)
            }
            // Nested stacks share it with their root.
            [Step::Key(top), ..] if top == "Plan" => (Address::default(), Part::Plan, 0),
            _ => (stack.clone(), Part::Template, 0),
        };
        let item = steps.iter().position(|step| matches!(step, Step::Item(_)));
        Spot {
            address,
            part,
            written_steps: written.min(steps.len()).saturating_sub(skipped),
            value: rest.is_empty().then(|| values[steps.len()]),
            item: item.map(|at| Digest::of_bytes(comparable(values[at + 1]))),
            steps: steps.split_off(skipped),
        }
    }
}

/// Takes the next step of a path. A key may itself have a `/`.
fn step_into<'a, 'p>(json: &'a Json, path: &'p str) -> Option<(Step, &'a Json, &'p str)> {
    let path = path.strip_prefix('/')?;
    let mut ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
    ends.find_map(|end| {
        let (name, rest) = path.split_at(end);
        match json {
            Json::Array(items) => {
                let at: usize = name.parse().ok()?;
                Some((Step::Item(at), items.get(at)?, rest))
            }
            _ => Some((Step::Key(name.to_owned()), json.get(name)?, rest)),
        }
    })
}

/// Whether `path` leads to something inside the value at `outer`.
pub(super) fn is_under(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'))
}

/// Spells a value alike on both sides of a change: a deployed template has `?` for all but ASCII.
pub(super) fn comparable(json: &Json) -> String {
    let mut json = json.clone();
    json.sort_all_objects();
    json.to_string().replace(|c: char| !c.is_ascii(), "?")
}
