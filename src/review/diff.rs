//! The differences between two trees, each at the deepest path that holds it.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::tree::{Fields, ValueTree};
use crate::model::prose::clip;
use crate::model::review::{MASKED, PropertyChange};

/// 300, and an ellipsis.
const VALUE_CHARACTERS: usize = 301;
/// A new or removed map that is longer than this is spread over several lines.
const LINE_CHARACTERS: usize = 80;
/// What is kept of the start that two long values share.
const CONTEXT_CHARACTERS: usize = 20;
/// Two texts of 5,000 lines. Longer ones are shown as replaced whole, which takes no time to find.
const COMPARED_PAIRS: usize = 25_000_000;

/// Lists the differences between a resource's values before and after.
pub fn diff(before: &Fields, after: &Fields) -> Vec<PropertyChange> {
    let mut changes = PropertyChanges::default();
    changes.fields("", before, after);
    changes.0
}

#[derive(Default)]
struct PropertyChanges(Vec<PropertyChange>);

impl PropertyChanges {
    fn fields(&mut self, path: &str, before: &Fields, after: &Fields) {
        for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            self.compare(&path, before.get(key), after.get(key));
        }
    }

    fn compare(&mut self, path: &str, before: Option<&ValueTree>, after: Option<&ValueTree>) {
        let is_long = |tree: &ValueTree| tree.show().len() > LINE_CHARACTERS;
        match (before, after) {
            (Some(was), Some(is)) if was.stays(is) => {}
            (Some(ValueTree::Map(was)), Some(ValueTree::Map(is))) => self.fields(path, was, is),
            (Some(ValueTree::List(was)), Some(ValueTree::List(is))) => self.items(path, was, is),
            (Some(was), Some(is)) if was.has_secret() || is.has_secret() => {
                self.push(path, Some(MASKED.to_owned()), Some(MASKED.to_owned()));
            }
            (None, Some(all @ ValueTree::Map(is))) if is_long(all) => {
                self.fields(path, &Fields::new(), is);
            }
            (Some(all @ ValueTree::Map(was)), None) if is_long(all) => {
                self.fields(path, was, &Fields::new());
            }
            (None, Some(all @ ValueTree::List(is))) if is_long(all) => self.items(path, &[], is),
            (Some(all @ ValueTree::List(was)), None) if is_long(all) => self.items(path, was, &[]),
            _ => self.values(path, before, after),
        }
    }

    /// Items that both sides have are passed over, so that an insertion is one change.
    fn items(&mut self, path: &str, before: &[ValueTree], after: &[ValueTree]) {
        let (gone, new) = unmatched(before, after, ValueTree::stays);
        let kept = before.len() - gone.len();
        if kept == before.len().max(after.len()) || kept > kept_in_order(before, after) {
            let show = |items: &[ValueTree]| Some(ValueTree::List(items.to_vec()).show());
            self.push(&format!("{path} (order)"), show(before), show(after));
        }
        // An item without a partner may be the other side's secret in another position.
        let secret = gone.iter().chain(&new).any(|(_, item)| matches!(item, ValueTree::Masked(_)));
        for at in 0..gone.len().max(new.len()) {
            let (was, is) = (gone.get(at), new.get(at));
            let path = format!("{path}[{}]", is.or(was).map_or(0, |(index, _)| *index));
            let side = |item: Option<&(usize, &ValueTree)>| {
                item.map(|(_, tree)| if secret { tree.mask() } else { (*tree).clone() })
            };
            self.compare(&path, side(was).as_ref(), side(is).as_ref());
        }
    }

    fn values(&mut self, path: &str, before: Option<&ValueTree>, after: Option<&ValueTree>) {
        let (was, is) = (lines(before), lines(after));
        if let (Some(was), Some(is)) = (was, is)
            && was.len().max(is.len()) > 1
        {
            // A line that moves is taken out at one place and put in at another.
            let (edits, count) = (edits(&was, &is), self.0.len());
            let quote = |line: &str| Some(serde_json::Value::from(line).to_string());
            for (gone, new) in edits {
                for at in gone {
                    self.push(&format!("{path} line {}", at + 1), quote(was[at]), None);
                }
                for at in new {
                    self.push(&format!("{path} line {}", at + 1), None, quote(is[at]));
                }
            }
            if self.0.len() > count {
                return;
            }
        }
        self.push(path, before.map(ValueTree::show), after.map(ValueTree::show));
    }

    fn push(&mut self, path: &str, before: Option<String>, after: Option<String>) {
        let shared = match (&before, &after) {
            (Some(was), Some(is)) if was.len().max(is.len()) > VALUE_CHARACTERS => {
                was.chars().zip(is.chars()).take_while(|(a, b)| a == b).count()
            }
            _ => 0,
        };
        let shorten = |text: String| match shared.saturating_sub(CONTEXT_CHARACTERS) {
            0 => clip(&text, VALUE_CHARACTERS),
            skip => clip(
                &String::from_iter(['…'].into_iter().chain(text.chars().skip(skip))),
                VALUE_CHARACTERS,
            ),
        };
        self.0.push(PropertyChange {
            path: clip(path, VALUE_CHARACTERS),
            before: before.map(shorten),
            after: after.map(shorten),
        });
    }
}

/// The positions that each edit takes out of `before` and puts into `after`.
fn edits<T: Hash + Ord>(before: &[T], after: &[T]) -> Vec<(Range<usize>, Range<usize>)> {
    if before.len().saturating_mul(after.len()) > COMPARED_PAIRS && before != after {
        return vec![(0..before.len(), 0..after.len())];
    }
    let steps = capture_diff_slices(Algorithm::Myers, before, after).into_iter();
    let edits = steps.filter(|step| step.tag() != DiffTag::Equal);
    edits.map(|step| (step.old_range(), step.new_range())).collect()
}

/// How many items of `before` are in `after` in the same order.
fn kept_in_order(before: &[ValueTree], after: &[ValueTree]) -> usize {
    let first_like = |item| before.iter().position(|old| old == item || old.stays(item));
    let [was, is] = [before, after].map(|items| Vec::from_iter(items.iter().map(first_like)));
    before.len() - edits(&was, &is).iter().map(|(gone, _)| gone.len()).sum::<usize>()
}

/// Splits a value into lines. Returns `None` where it is not text.
fn lines(tree: Option<&ValueTree>) -> Option<Vec<&str>> {
    match tree {
        None => Some(Vec::new()),
        Some(ValueTree::Text(text)) => Some(text.lines().collect()),
        Some(ValueTree::Pending { text, .. }) if text.contains('\n') => {
            Some(text.lines().collect())
        }
        Some(_) => None,
    }
}

type WithPositions<'a, T> = Vec<(usize, &'a T)>;

/// The items of each side that the other lacks, with their positions.
pub fn unmatched<'a, T>(
    before: &'a [T],
    after: &'a [T],
    same: impl Fn(&T, &T) -> bool,
) -> (WithPositions<'a, T>, WithPositions<'a, T>) {
    let mut gone: std::collections::VecDeque<_> = before.iter().enumerate().collect();
    let mut new = Vec::new();
    for (at, item) in after.iter().enumerate() {
        match gone.iter().position(|(_, old)| same(old, item)) {
            Some(twin) => drop(gone.remove(twin)),
            None => new.push((at, item)),
        }
    }
    (gone.into(), new)
}
